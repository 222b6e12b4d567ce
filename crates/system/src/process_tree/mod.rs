//! A shell command and every process that comes of it.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
#[cfg(test)]
#[cfg_attr(unix, path = "unix_tests.rs")]
#[cfg_attr(windows, path = "windows_tests.rs")]
mod tests;
mod usage_meter;

use std::io::{self, PipeReader};
use std::path::Path;
use std::process::ExitStatus;
use std::thread;
use std::time::{Duration, Instant};

use lagswarm_metrics::ProcessUsage;

use usage_meter::TreeMeter;

/// How long processes have to end by themselves, once they are asked to.
const END_GRACE: Duration = Duration::from_secs(5);
/// How long to wait for processes that were killed.
const KILL_WAIT: Duration = Duration::from_secs(10);
const END_POLL: Duration = Duration::from_millis(5);

/// A shell command with all its descendants, none of which outlives this value or this process.
///
/// macOS alone can lose one: a daemon that has left both its parent and its process group.
#[derive(Debug)]
pub struct ProcessTree {
    /// `None` once they have ended.
    processes: Option<os::Processes>,
    status: Option<ExitStatus>,
    meter: TreeMeter,
}

impl ProcessTree {
    /// Runs the command in `folder` with `sh -c`, or with `cmd /C` on Windows, out of Ctrl-C's reach.
    /// It gets no input. The pipe carries its output and its errors, and must be read or it stalls.
    ///
    /// # Errors
    /// The folder is missing, or the shell cannot start. An unknown command shows in the exit status.
    pub fn spawn(shell_command: &str, folder: &Path) -> io::Result<(Self, PipeReader)> {
        Self::spawn_with_grace(shell_command, folder, END_GRACE)
    }

    fn spawn_with_grace(
        shell_command: &str,
        folder: &Path,
        grace: Duration,
    ) -> io::Result<(Self, PipeReader)> {
        let (reader, writer) = io::pipe()?;
        let tree = Self {
            processes: Some(os::Processes::spawn(shell_command, folder, writer, grace)?),
            status: None,
            meter: TreeMeter::default(),
        };
        Ok((tree, reader))
    }

    /// The command's exit status, if it has exited. Its descendants may live on.
    /// On Unix a code from 129 to 159 is taken for a signal, as shells report those.
    ///
    /// # Errors
    /// The system refused.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        if let (None, Some(processes)) = (self.status, &mut self.processes) {
            self.status = processes.try_wait()?;
        }
        Ok(self.status)
    }

    /// The CPU time of all its processes so far, which never falls, and their resident memory, in
    /// which a shared page counts for each. The peak is the highest of these readings.
    ///
    /// This may take milliseconds. Returns `None` after [`end`](Self::end).
    pub fn usage(&mut self) -> Option<ProcessUsage> {
        let figures = self.processes.as_ref()?.figures()?;
        Some(self.meter.add(&figures))
    }

    /// Asks every process to end, with SIGTERM or Ctrl-Break, and kills what is left after 5 s.
    /// Returns when they are gone. Dropping the tree does the same.
    pub fn end(&mut self) {
        if let Some(mut processes) = self.processes.take() {
            processes.end();
            self.status = self.status.or_else(|| processes.try_wait().ok()?);
        }
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        self.end();
    }
}

/// Returns whether the condition came true within the limit.
fn wait_until(limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !is_done() {
        if Instant::now() >= deadline {
            return false;
        }
        thread::sleep(END_POLL);
    }
    true
}
