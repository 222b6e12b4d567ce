//! The user's server, which `[launch]` starts before a run and ends after it.

mod readiness;
mod server_output;

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use lagswarm_base::units::format_duration;
use lagswarm_bots::engine::Network;
use lagswarm_metrics::{Interval, ProcessUsage};
use lagswarm_report::RunWriter;
use lagswarm_scenario::LaunchConfig;
use lagswarm_system::ProcessTree;

use self::readiness::ServerAddresses;
use self::server_output::ServerOutput;
use crate::output::print_stderr;

/// The file in a run's folder that keeps the server's output.
const LOG: &str = "server.log";
const READY_POLL: Duration = Duration::from_millis(20);

/// A running server. Dropping it ends all its processes.
pub(crate) struct LaunchedServer {
    tree: ProcessTree,
    output: ServerOutput,
    log: PathBuf,
    /// The CPU time that it took to start, which is no part of the run.
    start_cpu_s: f64,
}

impl LaunchedServer {
    /// Starts the server and waits until it is ready, or until `stop` is set. Log telemetry without
    /// a file is pointed at its output, which goes into `dir`.
    pub(crate) fn start(
        config: &LaunchConfig,
        network: &mut Network,
        (dir, secrets): (&Path, &[String]),
        stop: &AtomicBool,
    ) -> Result<Self> {
        let addresses = ServerAddresses::of(network);
        addresses.check(config.ready.is_some())?;
        let log = dir.join(LOG);
        let mut patterns = Vec::new();
        for rule in (network.telemetry.logs.iter_mut()).filter(|rule| rule.file.is_none()) {
            rule.file = Some(log.clone());
            patterns.push(rule.pattern.clone());
        }
        let spawned = ProcessTree::spawn(&config.command, &config.folder);
        let (tree, pipe) = spawned.context("cannot start a shell for the server")?;
        let output = ServerOutput::follow(
            pipe,
            &log,
            (config.ready.clone(), patterns),
            secrets.to_vec(),
        );
        let mut server = Self {
            tree,
            output: output.with_context(|| format!("cannot write {}", log.display()))?,
            log,
            start_cpu_s: 0.0,
        };
        let deadline = Instant::now() + config.ready_timeout;
        while !stop.load(Ordering::SeqCst) {
            let missing = match &config.ready {
                Some(_) if server.output.has_said_ready() => break,
                Some(pattern) => format!("no line of its output matched `{pattern}`"),
                None => match addresses.first_closed() {
                    Some(address) => format!("nothing listened on {address}"),
                    None => break,
                },
            };
            let why = match server.exit_status() {
                Some(status) if status.success() => {
                    "ended before it was ready; its command must stay in the foreground".into()
                }
                Some(status) => format!("ended before it was ready ({status})"),
                None if Instant::now() > deadline => format!(
                    "was not ready within {} (launch.ready_timeout): {missing}",
                    format_duration(config.ready_timeout)
                ),
                None => {
                    thread::sleep(READY_POLL);
                    continue;
                }
            };
            return Err(anyhow!("the server {why}\n{}", server.last_output()));
        }
        Ok(server)
    }

    /// Call it as the run begins.
    pub(crate) fn start_measuring(&mut self) {
        self.start_cpu_s = self.tree.usage().map_or(0.0, |usage| usage.cpu_s);
    }

    /// Telemetry tells of one process, and the tree misses a server in a container. So the larger
    /// of the two figures is taken.
    pub(crate) fn measure(&mut self, interval: &mut Interval) {
        let Some(tree) = self.tree.usage() else {
            return;
        };
        let told = interval.server_process.unwrap_or_default();
        interval.server_process = Some(ProcessUsage {
            cpu_s: told.cpu_s.max(tree.cpu_s - self.start_cpu_s),
            rss_bytes: told.rss_bytes.max(tree.rss_bytes),
            peak_rss_bytes: told.peak_rss_bytes.max(tree.peak_rss_bytes),
        });
    }

    /// How the server ended, if it has.
    pub(crate) fn exit_status(&mut self) -> Option<ExitStatus> {
        self.tree.try_wait().ok().flatten()
    }

    /// Ends the server after a run. If it had ended by itself, this says so and prints its last output.
    pub(crate) fn finish(mut self, writer: &mut RunWriter) -> Option<String> {
        let status = self.exit_status();
        self.end().into_iter().for_each(|it| writer.warn(it));
        let exit = format!("the server ended during the run ({})", status?);
        print_stderr(format_args!("error: {exit}\n{}", self.last_output()));
        Some(exit)
    }

    /// Ends the server, and returns the last lines that it wrote, under a heading.
    fn last_output(&mut self) -> String {
        self.end();
        let lines = self.output.last_lines();
        if lines.is_empty() {
            return "It wrote nothing.".into();
        }
        let (log, lines) = (self.log.display(), lines.join("\n  | "));
        format!("Its last output, from {log}:\n  | {lines}")
    }

    /// Ends all its processes, and returns a warning if some of their output could not be kept.
    fn end(&mut self) -> Option<String> {
        self.tree.end();
        let error = self.output.finish()?;
        let log = self.log.display();
        Some(format!(
            "{log} is incomplete, as is any telemetry from it: {error}"
        ))
    }
}
