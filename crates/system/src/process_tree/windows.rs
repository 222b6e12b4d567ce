//! A tree in a job object, which Windows ends when this process does.
#![allow(unsafe_code)]

use std::io::{self, PipeWriter};
use std::os::windows::io::{AsRawHandle, RawHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use win32job::{ExtendedLimitInfo, Job};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, GenerateConsoleCtrlEvent};
use windows_sys::Win32::System::JobObjects::TerminateJobObject;
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_SUSPENDED};

use super::usage_meter::TreeFigures;
use super::{KILL_WAIT, wait_until};
use crate::figures::process_figures;

// The standard library does not give the handle of a child's thread, which `ResumeThread` needs.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtResumeProcess(process: RawHandle) -> i32;
}

#[derive(Debug)]
pub(super) struct Processes {
    shell: Child,
    job: Job,
    grace: Duration,
}

impl Processes {
    pub(super) fn spawn(
        shell_command: &str,
        folder: &Path,
        output: PipeWriter,
        grace: Duration,
    ) -> io::Result<Self> {
        let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
        // With /S, cmd takes off the outer quotes and leaves the command's own alone.
        let mut shell = Command::new("cmd")
            .raw_arg(format!("/D /S /C \"{shell_command}\""))
            .current_dir(folder)
            .creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_SUSPENDED)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()?;
        resume_in(&job, &shell).inspect_err(|_| drop(shell.kill()))?;
        Ok(Self { shell, job, grace })
    }

    pub(super) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.shell.try_wait()
    }

    pub(super) fn figures(&self) -> Option<TreeFigures> {
        // The total is read first, so that it holds nothing that the next reading would add again.
        let total = self.job.query_basic_and_io_accounting_info().ok()?;
        let ids = self.job.query_process_id_list().ok()?;
        let ids: Vec<u32> = ids.into_iter().map(|id| id as u32).collect();
        Some(TreeFigures {
            living: process_figures(&ids),
            cpu_s: (total.total_user_time + total.total_kernel_time).as_secs_f64(),
        })
    }

    pub(super) fn end(&mut self) {
        let is_empty = || {
            self.job
                .query_process_id_list()
                .is_ok_and(|ids| ids.is_empty())
        };
        // SAFETY: the call takes no pointers. It fails if this process has no console.
        let ask = || unsafe { GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, self.shell.id()) } != 0;
        // An event for a group that is gone may reach the whole console.
        let has_shell = self.job.query_process_id_list();
        let has_shell = has_shell.is_ok_and(|ids| ids.contains(&(self.shell.id() as usize)));
        if !(has_shell && ask() && wait_until(self.grace, is_empty)) {
            // SAFETY: the job's handle is open for as long as `self.job` lives.
            unsafe { TerminateJobObject(self.job.handle() as RawHandle, 1) };
            wait_until(KILL_WAIT, is_empty);
        }
        wait_until(KILL_WAIT, || !matches!(self.shell.try_wait(), Ok(None)));
    }
}

/// The shell has not run yet, so it has started nothing outside the job.
fn resume_in(job: &Job, shell: &Child) -> io::Result<()> {
    job.assign_process(shell.as_raw_handle() as isize)?;
    // SAFETY: the handle is open for as long as `shell` lives.
    match unsafe { NtResumeProcess(shell.as_raw_handle()) } {
        0.. => Ok(()),
        status => Err(io::Error::other(format!("cmd did not start: {status:#x}"))),
    }
}
