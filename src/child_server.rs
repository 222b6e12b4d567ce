//! The reference server as a child process that cannot outlive its run.
//!
//! The parent writes the configuration and the trace's path to the child's standard input, as one
//! line of JSON. The child answers with its URL, and exits when that pipe closes for any reason.

use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result};
use lagswarm_rewind::trace::TraceRecorder;
use lagswarm_scenario::{ReferenceServerConfig, TOKEN_VARIABLE};
use lagswarm_server::match_manager::MatchManager;
use lagswarm_system::{SIGINT, SIGTERM, end_with_parent, ending_signal, shield_from_ctrl_c};

use crate::exit::CliExit;
use crate::output::print_stderr;
use crate::record;

const FINISH_TIMEOUT: Duration = Duration::from_secs(10);
const START_TIMEOUT: Duration = Duration::from_secs(30);

/// Makes the matches of one worker. Only the first worker gets the trace recorder.
pub(crate) fn match_manager(
    config: &ReferenceServerConfig,
    recorder: &Option<TraceRecorder>,
    worker: u32,
) -> MatchManager {
    let recorder = recorder.clone().filter(|_| worker == 0);
    MatchManager::new(config.settings.clone(), config.seed, worker).with_trace_recorder(recorder)
}

/// A running server, which ends when this is dropped.
pub(crate) struct ChildServer {
    process: Child,
    pub(crate) url: String,
}

impl ChildServer {
    pub(crate) fn start(config: &ReferenceServerConfig, trace: Option<&Path>) -> Result<Self> {
        let line = serde_json::to_string(&(config, trace))?;
        let mut server = Self::spawn()?;
        match server.configure(&line) {
            // A signal meant for the run also ends a child that has not yet left our process group.
            Err(_) if matches!(server.kill(), Some(SIGINT | SIGTERM)) => {
                server = Self::spawn()?;
                server.configure(&line)?;
            }
            outcome => outcome?,
        }
        Ok(server)
    }

    fn spawn() -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command
            .args(["serve", "--listen", "127.0.0.1:0", "--child"])
            .env_remove(TOKEN_VARIABLE)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        // Ctrl-C goes to a whole group, and the server must live on to give its last figures.
        Ok(Self {
            process: shield_from_ctrl_c(&mut command).spawn()?,
            url: String::new(),
        })
    }

    fn configure(&mut self, line: &str) -> Result<()> {
        let stdin = self.process.stdin.as_mut().expect("it was piped");
        writeln!(stdin, "{line}")?;
        let stdout = self.process.stdout.take().expect("it was piped");
        let (sender, receiver) = mpsc::sync_channel(1);
        // A user's binary may print lines of its own, before the URL and after it.
        thread::Builder::new().spawn(move || {
            let lines = BufReader::new(stdout).lines().map_while(Result::ok);
            for url in lines.filter(|line| line.starts_with("ws://")) {
                let _ = sender.try_send(url);
            }
        })?;
        let url = receiver.recv_timeout(START_TIMEOUT).ok();
        self.url = url.context("it did not begin to listen")?;
        Ok(())
    }

    /// Closes the pipe, and waits for the server to write the rest of its trace.
    pub(crate) fn finish_trace(&mut self) -> Result<()> {
        drop(self.process.stdin.take());
        let deadline = Instant::now() + FINISH_TIMEOUT;
        while self.exit_status().is_none() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
        let is_whole = self.exit_status().is_some_and(|status| status.success());
        anyhow::ensure!(is_whole, "the reference server could not finish the trace");
        Ok(())
    }

    /// How the server ended, if it has.
    pub(crate) fn exit_status(&mut self) -> Option<process::ExitStatus> {
        self.process.try_wait().ok().flatten()
    }

    /// Kills the server, and returns the signal that ended it, which may be an earlier one.
    fn kill(&mut self) -> Option<i32> {
        // It stores nothing, and a frozen server would not heed a gentler signal.
        let _ = self.process.kill();
        ending_signal(self.process.wait().ok()?)
    }
}

impl Drop for ChildServer {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The child's side: reads its configuration, and arranges to exit with the parent.
pub(crate) fn attach_to_parent() -> Result<(ReferenceServerConfig, Option<TraceRecorder>)> {
    // This also ends a child that is stopped, and so cannot see its pipe close.
    end_with_parent()?;
    let mut line = String::new();
    if io::stdin().read_line(&mut line)? == 0 {
        process::exit(0);
    }
    let (config, trace): (_, Option<PathBuf>) = serde_json::from_str(&line)?;
    let (recording, recorder) = record::start(trace.as_deref())?.unzip();
    thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        if let Err(error) = record::finish(recording) {
            print_stderr(format_args!("error: {error:#}"));
            process::exit(CliExit::Invalid.code().into());
        }
        process::exit(0);
    })?;
    Ok((config, recorder))
}
