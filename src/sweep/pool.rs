//! Carries out a sweep's runs, several at a time if they are virtual.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use lagswarm_report::format::printable;
use lagswarm_report::{Report, SweepResults};

use super::plan::SweepPlan;
use crate::exit::CliError;
use crate::output::print_stderr;
use crate::runner::{self, RunOptions};
use crate::signals::Signals;

/// A sweep that is killed loses at most this much from its files. Saving after every run would
/// take longer than the runs of a large sweep.
const SAVE_EVERY: Duration = Duration::from_secs(5);
/// Settings that deny most hits would otherwise fill hundreds of folders with 10 MB each.
const SHOTS_PER_INTERVAL: usize = 1;

pub(crate) struct SweepPool<'a> {
    pub(crate) plan: &'a SweepPlan<'a>,
    pub(crate) dir: &'a Path,
    pub(crate) quiet: bool,
    pub(crate) signals: &'a Signals,
}

struct EndedRun {
    setting: usize,
    repeat: usize,
    report: Result<Report, String>,
}

impl SweepPool<'_> {
    /// Runs until the end or a signal, and returns the path of the page.
    pub(crate) fn run(&self, results: &mut SweepResults) -> Result<PathBuf, CliError> {
        let next = &AtomicUsize::new(0);
        let save = |results: &SweepResults| results.save(self.dir).map_err(CliError::invalid);
        save(results)?;
        thread::scope(|scope| {
            // When this returns early, the channel closes, and no thread begins another run.
            let (sender, receiver) = sync_channel(self.plan.parallel_runs);
            for sender in vec![sender; self.plan.parallel_runs] {
                let thread = thread::Builder::new().name("sweep".into());
                let spawned = thread.spawn_scoped(scope, move || self.work(next, &sender));
                spawned.map_err(CliError::invalid)?;
            }
            let (mut saved_at, mut is_saved) = (Instant::now(), true);
            loop {
                match receiver.recv_timeout(SAVE_EVERY.saturating_sub(saved_at.elapsed())) {
                    Ok(ended) => {
                        let report = ended.report.as_ref().map_err(String::clone);
                        results.record(ended.setting, ended.repeat, report);
                        is_saved = false;
                    }
                    Err(RecvTimeoutError::Timeout) => {
                        if !is_saved {
                            save(results)?;
                        }
                        (saved_at, is_saved) = (Instant::now(), true);
                    }
                    Err(RecvTimeoutError::Disconnected) => return save(results),
                }
            }
        })
    }

    /// Every setting runs once before any runs again. So an interrupted sweep has the whole
    /// curve, and a machine that slows down widens the error bars instead of bending it.
    fn work(&self, next: &AtomicUsize, ended: &SyncSender<EndedRun>) {
        let settings = self.plan.grid.settings();
        loop {
            let signals = self.signals.with_own_stop();
            let index = next.fetch_add(1, Ordering::Relaxed);
            if index >= self.plan.runs() || signals.received().is_some() {
                return;
            }
            let (setting, repeat) = (index % settings, index / settings + 1);
            let report = self.run_one(index, setting, repeat, &signals);
            let run = EndedRun {
                setting,
                repeat,
                report: report.map_err(|failure| format!("{:#}", failure.error)),
            };
            self.show_progress(index, &run);
            if ended.send(run).is_err() {
                return;
            }
        }
    }

    fn run_one(
        &self,
        index: usize,
        setting: usize,
        repeat: usize,
        signals: &Signals,
    ) -> Result<Report, CliError> {
        let run = self.plan.resolve(setting, repeat)?;
        let digits = self.plan.runs().to_string().len();
        let options = RunOptions {
            out: Some(self.dir.join(format!("run-{:0digits$}", index + 1))),
            // A live run's panel erases itself, so it may show between the lines of progress.
            quiet: self.quiet || run.info.is_virtual || !io::stderr().is_terminal(),
            shares_process: self.plan.parallel_runs > 1,
            max_shots: Some(SHOTS_PER_INTERVAL),
            ..RunOptions::default()
        };
        // Runs follow each other in one process, and none should report the peak of an earlier one.
        lagswarm_system::forget_peak_memory();
        runner::run(run, self.plan.custom, &options, signals, &mut |_| {})
    }

    fn show_progress(&self, index: usize, run: &EndedRun) {
        if self.quiet {
            return;
        }
        let (verdict, reason) = match &run.report {
            Ok(report) => (
                report.verdict().name(),
                report.reasons().first().map(|it| &it.text),
            ),
            Err(error) => ("invalid", Some(error)),
        };
        let place = format!("{}/{}", index + 1, self.plan.runs());
        let setting = self.plan.grid.describe(run.setting);
        let reason = reason.map_or(String::new(), |reason| {
            format!(": {}", reason.replace('\n', " "))
        });
        print_stderr(printable(&format!(
            "{place:>9}  {verdict:<7}  {setting}{reason}"
        )));
    }
}
