//! The reference server as a child process that cannot outlive its run.
//!
//! The parent writes one line of [`Setup`] to the child's standard input and holds the pipe open.
//! The child answers with its URL, and exits when the pipe closes, however the parent ended.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{self, Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result};
use lagswarm_rewind::trace::Recorder;
use lagswarm_server::match_manager::MatchManager;
use lagswarm_shared::settings::Settings;
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::exit::{Exit, note};
use crate::record;

const FINISH_TIMEOUT: Duration = Duration::from_secs(10);
const START_TIMEOUT: Duration = Duration::from_secs(30);
/// Read by `serve` in place of `--token`.
pub(crate) const TOKEN_VARIABLE: &str = "LAGSWARM_TOKEN";

/// What a reference server is made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(crate) settings: Settings,
    pub(crate) seed: u64,
    pub(crate) workers: u32,
    pub(crate) max_connections: Option<u32>,
    pub(crate) expected_bots: u32,
    /// Where the first match's trace goes.
    pub(crate) record: Option<PathBuf>,
    #[serde(skip)]
    pub(crate) recorder: Option<Recorder>,
}

impl Setup {
    pub(crate) fn tick_budget(&self) -> Duration {
        Duration::from_secs(1) / self.settings.rules.tick_rate
    }

    /// The matches of one worker.
    pub(crate) fn hall(&self, worker: u32) -> MatchManager {
        let recorder = self.recorder.clone().filter(|_| worker == 0);
        MatchManager::new(self.settings.clone(), self.seed, worker).recording(recorder)
    }
}

/// A running server, which ends when this is dropped.
pub(crate) struct ChildServer {
    process: Child,
    pub(crate) url: String,
}

impl ChildServer {
    pub(crate) fn start(setup: &Setup) -> Result<Self> {
        let mut server = Self::spawn()?;
        match server.set_up(setup) {
            // A signal to our group reaches a child that has yet to leave it. It was meant for the run.
            Err(_) if matches!(server.end(), Some(SIGINT | SIGTERM)) => {
                server = Self::spawn()?;
                server.set_up(setup)?;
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
            process: command.process_group(0).spawn()?,
            url: String::new(),
        })
    }

    fn set_up(&mut self, setup: &Setup) -> Result<()> {
        let stdin = self.process.stdin.as_mut().expect("it was piped");
        writeln!(stdin, "{}", serde_json::to_string(setup)?)?;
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

    /// Gives the signal that ended it, be that this one or an earlier.
    fn end(&mut self) -> Option<i32> {
        // It stores nothing, and a frozen server would not heed a gentler signal.
        let _ = self.process.kill();
        self.process.wait().ok()?.signal()
    }
}

impl Drop for ChildServer {
    fn drop(&mut self) {
        self.end();
    }
}

/// The child's side: reads its setup, and arranges to exit with the parent.
pub(crate) fn attach_to_parent() -> Result<Setup> {
    // This also ends a child that is stopped, and so cannot see its pipe close.
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    let mut line = String::new();
    if io::stdin().read_line(&mut line)? == 0 {
        process::exit(0);
    }
    let mut setup = serde_json::from_str(&line)?;
    let recording = record::start(&mut setup)?;
    thread::Builder::new().spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        if let Err(error) = record::finish(recording) {
            note(format_args!("error: {error:#}"));
            process::exit(Exit::Invalid.code().into());
        }
        process::exit(0);
    })?;
    Ok(setup)
}
