//! Signals, children, clocks and files on Linux and macOS.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use rustix::time::{ClockId, clock_gettime};
use signal_hook::consts::SIGXFSZ;
use signal_hook::{flag, iterator, low_level};

use crate::{SIGINT, SIGTERM};

/// The longest timeout with which a poll call returns within `left`. To gather wake-ups, macOS lets
/// it overrun by up to a quarter.
pub fn longest_poll(left: Duration) -> Duration {
    match cfg!(target_os = "macos") {
        true => left / 4 * 3,
        false => left,
    }
}

/// Makes this process's timeouts as precise as they can be, which they are already.
pub fn sharpen_timers() {}

/// The time for which this thread has run, if the system counts it finely.
pub fn thread_cpu_time() -> Option<Duration> {
    clock_gettime(ClockId::ThreadCPUTime).try_into().ok()
}

/// Calls `on_signal` with each [`SIGINT`] and [`SIGTERM`], on a thread of its own.
///
/// # Errors
/// The process has no thread or file descriptor left.
pub fn watch_signals(on_signal: impl FnMut(i32) + Send + 'static) -> io::Result<()> {
    // A limit on file size then fails a write, as a full disk does, and ends nothing.
    flag::register(SIGXFSZ, Arc::default())?;
    let mut incoming = iterator::Signals::new([SIGINT, SIGTERM])?;
    let watch = move || incoming.forever().for_each(on_signal);
    thread::Builder::new().name("signals".into()).spawn(watch)?;
    Ok(())
}

/// Ends the process without waiting for anything.
pub fn exit_at_once(code: i32) -> ! {
    low_level::exit(code)
}

/// Keeps the terminal's Ctrl-C from a child.
pub fn shield_from_ctrl_c(command: &mut Command) -> &mut Command {
    command.process_group(0)
}

/// The signal that ended a process, if one did.
pub fn ending_signal(status: ExitStatus) -> Option<i32> {
    status.signal()
}

/// On Linux, has this process killed when its parent ends, even while it is stopped.
///
/// # Errors
/// The system refused.
pub fn end_with_parent() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    Ok(())
}

/// The process's arguments, in which the shell has expanded any wildcards.
pub fn command_line() -> impl Iterator<Item = OsString> {
    std::env::args_os()
}

/// Shows others that the file is being written, for as long as it is open. They can still read it.
/// Returns false if another has claimed it. On a file system without locks, nobody has.
pub fn claim_file(file: &File) -> bool {
    !matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

/// Whether somebody has claimed this regular file.
pub fn is_file_claimed(path: &Path) -> bool {
    let locked = File::open(path).map(|file| file.try_lock_shared());
    matches!(locked, Ok(Err(TryLockError::WouldBlock)))
}
