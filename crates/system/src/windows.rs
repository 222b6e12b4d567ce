//! Console events, children, clocks and files on Windows.
//!
//! No well-kept crate wraps the three calls that need `unsafe`.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::Once;
use std::time::Duration;
use std::{io, thread};

use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
use windows_sys::Win32::Foundation::{ERROR_SHARING_VIOLATION, FILETIME, STATUS_CONTROL_C_EXIT};
use windows_sys::Win32::Media::timeBeginPeriod;
use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_DELETE, FILE_SHARE_READ};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, GetCurrentProcess, GetSystemTimes,
    PROCESS_POWER_THROTTLING_CURRENT_VERSION, PROCESS_POWER_THROTTLING_EXECUTION_SPEED,
    PROCESS_POWER_THROTTLING_IGNORE_TIMER_RESOLUTION, PROCESS_POWER_THROTTLING_STATE,
    ProcessPowerThrottling, SetProcessInformation,
};

use crate::{CoreTimes, SIGINT, SIGTERM};

/// The longest timeout with which a poll call returns within `left`. It waits for the system's next
/// tick, while the standard library sleeps on a finer timer.
pub fn longest_poll(left: Duration) -> Duration {
    left.saturating_sub(Duration::from_millis(1))
}

/// Makes this process's timeouts tick each millisecond, and not each 15.6, until it ends.
pub fn sharpen_timers() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // Windows 11 slows a process whose window is hidden, and takes its fine timers back.
        let unthrottled = PROCESS_POWER_THROTTLING_STATE {
            Version: PROCESS_POWER_THROTTLING_CURRENT_VERSION,
            ControlMask: PROCESS_POWER_THROTTLING_EXECUTION_SPEED
                | PROCESS_POWER_THROTTLING_IGNORE_TIMER_RESOLUTION,
            StateMask: 0,
        };
        let (state, size) = ((&raw const unthrottled).cast(), size_of_val(&unthrottled));
        // If either call fails, a run shows the cost as its own lateness.
        // SAFETY: `state` points to a live value of the type that this class names, `size` is its
        // size, and the call only reads it. The other two calls take no pointers.
        unsafe {
            SetProcessInformation(
                GetCurrentProcess(),
                ProcessPowerThrottling,
                state,
                size as u32,
            );
            timeBeginPeriod(1);
        }
    });
}

/// The time for which this thread has run, if the system counts it finely. Windows counts whole
/// ticks, so most short spans would read as 0.
pub fn thread_cpu_time() -> Option<Duration> {
    None
}

pub(crate) fn core_times() -> Option<CoreTimes> {
    let mut times = [FILETIME::default(); 3];
    let [idle, kernel, user] = &mut times;
    // SAFETY: each pointer comes from a unique reference to the type that the call writes.
    if unsafe { GetSystemTimes(idle, kernel, user) } == 0 {
        return None;
    }
    let [idle, kernel, user] =
        times.map(|it| (u64::from(it.dwHighDateTime) << 32 | u64::from(it.dwLowDateTime)) as f64);
    // The kernel's time includes the idle time.
    Some(CoreTimes {
        cores: thread::available_parallelism().ok()?.get() as u32,
        processes: kernel + user - idle,
        stolen: 0.0,
        idle,
        all: kernel + user,
    })
}

/// Calls `on_signal` on a thread of its own: with [`SIGINT`] for Ctrl-C, and with [`SIGTERM`] for
/// Ctrl-Break and for a console that is being closed.
///
/// # Errors
/// The process has no thread or handle left.
pub fn watch_signals(mut on_signal: impl FnMut(i32) + Send + 'static) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let (mut interrupts, mut breaks, mut closes) = {
        let _context = runtime.enter();
        (ctrl_c()?, ctrl_break()?, ctrl_close()?)
    };
    let watch = async move {
        loop {
            on_signal(tokio::select! {
                _ = interrupts.recv() => SIGINT,
                _ = breaks.recv() => SIGTERM,
                _ = closes.recv() => SIGTERM,
            });
        }
    };
    let thread = thread::Builder::new().name("signals".into());
    thread.spawn(move || runtime.block_on(watch))?;
    Ok(())
}

/// Ends the process without waiting for anything.
pub fn exit_at_once(code: i32) -> ! {
    std::process::exit(code)
}

/// Keeps the console's Ctrl-C from a child. Its other events still reach it.
pub fn shield_from_ctrl_c(command: &mut Command) -> &mut Command {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP)
}

/// The signal that ended a process, if one did.
pub fn ending_signal(status: ExitStatus) -> Option<i32> {
    (status.code() == Some(STATUS_CONTROL_C_EXIT)).then_some(SIGINT)
}

/// Does nothing: a child sees its parent end when their pipe closes.
///
/// # Errors
/// None on this system.
pub fn end_with_parent() -> io::Result<()> {
    Ok(())
}

/// The process's arguments, with wildcards expanded, which no shell of Windows does.
pub fn command_line() -> impl Iterator<Item = OsString> {
    wild::args_os()
}

/// Does nothing: a file that is open for writing is claimed, and a lock would shut readers out.
pub fn claim_file(_: &File) -> bool {
    true
}

/// Whether somebody has this regular file open for writing.
pub fn is_file_claimed(path: &Path) -> bool {
    let mut beside_no_writer = File::options();
    beside_no_writer.share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE);
    let error = beside_no_writer.read(true).open(path).err();
    error.and_then(|error| error.raw_os_error()) == Some(ERROR_SHARING_VIOLATION as i32)
}
