//! A tree whose root is a shell, with a second shell that ends it even if this process is killed.

use std::io::{self, BufRead, BufReader, ErrorKind, PipeWriter};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

use super::usage_meter::TreeFigures;
use super::{KILL_WAIT, wait_until};
use crate::figures::{process_figures, process_parents};

const SUPERVISOR: &str = include_str!("supervisor.sh");
const WATCHDOG: &str = include_str!("watchdog.sh");
/// Many Linux containers have no `ps`.
const LIST_PROCESSES: &str = if cfg!(target_os = "linux") {
    r"grep -s ^PPid: /proc/[0-9]*/status | tr -c '0-9\n' ' '"
} else {
    "exec ps -A -o pid= -o ppid= -o pgid="
};

#[derive(Debug)]
pub(super) struct Processes {
    supervisor: Child,
    supervisor_status: Option<ExitStatus>,
    watchdog_id: u32,
    /// Brings the command's exit code. The watchdog acts when it closes.
    socket: BufReader<UnixStream>,
    grace: Duration,
}

impl Processes {
    pub(super) fn spawn(
        shell_command: &str,
        folder: &Path,
        output: PipeWriter,
        grace: Duration,
    ) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let grace_s = grace.as_secs_f64().to_string();
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", SUPERVISOR, "supervisor", shell_command])
            .args([WATCHDOG, &grace_s, LIST_PROCESSES])
            .current_dir(folder)
            .process_group(0)
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(output);
        #[cfg(target_os = "linux")]
        adopt_orphans(&mut command);
        let mut processes = Self {
            supervisor: command.spawn()?,
            supervisor_status: None,
            watchdog_id: 0,
            socket: BufReader::new(ours),
            grace,
        };
        // It holds the other end of the socket open.
        drop(command);
        processes.await_start().inspect_err(|_| processes.end())?;
        Ok(processes)
    }

    fn await_start(&mut self) -> io::Result<()> {
        self.socket.get_ref().set_read_timeout(Some(KILL_WAIT))?;
        let id = self.read_number()?;
        self.watchdog_id = id.ok_or_else(|| io::Error::other("the shell did not start"))?;
        self.socket.get_ref().set_nonblocking(true)
    }

    fn read_number(&mut self) -> io::Result<Option<u32>> {
        let mut line = String::new();
        match self.socket.read_line(&mut line) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(line.trim().parse().ok()),
        }
    }

    pub(super) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        let supervisor_status = self.reap_supervisor();
        let status = self.read_number()?.map(|code| match code as i32 {
            code @ 129..160 => ExitStatus::from_raw(code - 128),
            code => ExitStatus::from_raw(code << 8),
        });
        Ok(status.or(supervisor_status))
    }

    fn reap_supervisor(&mut self) -> Option<ExitStatus> {
        if self.supervisor_status.is_none() {
            self.supervisor_status = Some(self.supervisor.try_wait().ok()??);
            // If somebody killed it, its orphans are out of the watchdog's sight.
            self.kill_group();
        }
        self.supervisor_status
    }

    fn kill_group(&self) {
        let _ = kill_process_group(Pid::from_child(&self.supervisor), Signal::KILL);
    }

    pub(super) fn figures(&self) -> Option<TreeFigures> {
        let root = self.supervisor.id();
        let mut others = process_parents().filter(|_| self.supervisor_status.is_none())?;
        others.retain(|&(id, _)| id != root && id != self.watchdog_id);
        let mut ids = vec![root];
        let mut next = 0;
        while let Some(&id) = ids.get(next) {
            let children = others.extract_if(.., |&mut (_, parent)| parent == id);
            ids.extend(children.map(|(child, _)| child));
            next += 1;
        }
        // Parents are read first, so a child that ends meanwhile is not counted twice.
        let mut living = process_figures(&ids);
        let cpu_s = living.iter().map(|it| it.cpu_s + it.ended_cpu_s).sum();
        living.retain(|it| it.id != root);
        Some(TreeFigures { living, cpu_s })
    }

    pub(super) fn end(&mut self) {
        let _ = self.socket.get_ref().shutdown(Shutdown::Write);
        if !wait_until(self.grace + KILL_WAIT, || self.reap_supervisor().is_some()) {
            self.kill_group();
            wait_until(KILL_WAIT, || self.reap_supervisor().is_some());
        }
    }
}

/// Makes the child the parent of any descendant that loses its own, so none can leave its tree.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn adopt_orphans(command: &mut Command) {
    use rustix::process::{getpid, set_child_subreaper};
    // SAFETY: the closure makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(|| Ok(set_child_subreaper(Some(getpid()))?)) };
}
