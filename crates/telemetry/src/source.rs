//! One source of telemetry: what it has reported, and which flushes it has answered.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::FutureExt;
use lagswarm_metrics::telemetry::TelemetryRecord;
use lagswarm_metrics::{Measurements, ProcessUsage};
use tokio::sync::Notify;

use crate::config::TelemetryConfig;

/// A reading that takes longer than an interval lands in the wrong one.
const SLOW_READING: Duration = Duration::from_secs(1);

/// A source that is read on each flush, as a page or a log is.
pub(crate) trait PolledSource: Send {
    /// What was measured since the last call.
    fn read(&mut self) -> impl Future<Output = Result<TelemetryRecord, String>> + Send;

    /// What the user should know about everything that was read so far.
    fn remarks(&self) -> Vec<String>;
}

/// What a source's task shares with the collector.
pub(crate) struct TelemetrySource {
    /// A URL without secrets, or a path.
    pub(crate) name: String,
    state: Mutex<TelemetryState>,
    changed: Condvar,
    pub(crate) flush_wanted: Notify,
}

#[derive(Default)]
pub(crate) struct TelemetryState {
    pub(crate) is_tried: bool,
    pub(crate) is_connected: bool,
    pub(crate) has_reported: bool,
    pub(crate) answers_flushes: bool,
    pub(crate) unanswered_flushes: u32,
    /// Whether an answer has come since the latest flush was asked for.
    has_answered: bool,
    /// Whether the next record covers the time before the drain.
    pub(crate) is_behind: bool,
    pub(crate) waiting: Vec<Measurements>,
    pub(crate) waiting_bytes: usize,
    pub(crate) tick_budget_ns: Option<u64>,
    /// The server's last report of its process.
    pub(crate) process: Option<ProcessUsage>,
    /// The part of its CPU time that fell in this run.
    pub(crate) cpu_s: f64,
    pub(crate) gauges: BTreeMap<String, f64>,
    pub(crate) has_new_gauges: bool,
    pub(crate) is_reading: bool,
    /// Whether the last reading failed, so that the next covers its time too.
    pub(crate) has_failed: bool,
    /// How long the slowest reading of a page or a log took, of those that succeeded.
    pub(crate) slowest_reading: Duration,
    pub(crate) remarks: Vec<String>,
    /// The first thing that went wrong.
    pub(crate) problem: Option<String>,
}

impl TelemetrySource {
    pub(crate) fn new(name: String) -> Self {
        Self {
            name,
            state: Mutex::default(),
            changed: Condvar::new(),
            flush_wanted: Notify::new(),
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, TelemetryState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn wait_while(
        &self,
        deadline: Instant,
        condition: impl FnMut(&mut TelemetryState) -> bool,
    ) -> MutexGuard<'_, TelemetryState> {
        let timeout = deadline.saturating_duration_since(Instant::now());
        let waited = self
            .changed
            .wait_timeout_while(self.state(), timeout, condition);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut TelemetryState)) {
        change(&mut self.state());
        self.changed.notify_all();
    }

    /// Answers each flush with a reading. One that fails loses nothing, since the next covers it.
    pub(crate) async fn poll(
        self: Arc<Self>,
        mut polled: impl PolledSource,
        config: Arc<TelemetryConfig>,
    ) {
        self.update(|state| (state.is_tried, state.is_connected) = (true, true));
        loop {
            self.flush_wanted.notified().await;
            self.state().is_reading = true;
            let start = Instant::now();
            let reading = polled.read().await.map(|mut record| {
                record.tick_budget_ns = config.tick_budget.map(|it| it.as_nanos() as u64);
                record.count_ticks(|counter| config.names().any(|name| name == counter));
                record.flushed = true;
                record
            });
            // It answers the flushes that came meanwhile too. Each reading then begins at the end
            // of an interval, and so covers whole ones.
            self.flush_wanted.notified().now_or_never();
            self.update(|state| {
                if reading.is_ok() {
                    state.slowest_reading = state.slowest_reading.max(start.elapsed());
                }
                (state.is_reading, state.has_failed) = (false, reading.is_err());
                match reading {
                    Ok(record) => state.add(record),
                    Err(problem) => state.discard(problem),
                }
                if start.elapsed() > SLOW_READING {
                    state.note_problem(format!(
                        "a reading took {:.1} s, so figures count that much late",
                        start.elapsed().as_secs_f64()
                    ));
                }
                (state.unanswered_flushes, state.remarks) = (0, polled.remarks());
            });
        }
    }
}

impl TelemetryState {
    pub(crate) fn add(&mut self, mut record: TelemetryRecord) {
        self.has_reported = true;
        self.waiting.push(take(&mut record.measurements));
        self.tick_budget_ns = record.tick_budget_ns.or(self.tick_budget_ns);
        self.has_new_gauges |= !record.gauges.is_empty();
        self.gauges = take(&mut record.gauges);
        if record.flushed {
            self.answers_flushes = true;
            self.note_answer();
        }
        if let Some(new) = record.process
            && let Some(old) = self.process.replace(new)
        {
            let restarted = new.cpu_s < old.cpu_s;
            self.cpu_s += new.cpu_s - if restarted { 0.0 } else { old.cpu_s };
        }
    }

    /// A record that is not read may have been the answer to a flush, so none is awaited for it.
    pub(crate) fn discard(&mut self, problem: String) {
        self.note_answer();
        self.note_problem(problem);
    }

    pub(crate) fn begin_flush(&mut self) {
        self.unanswered_flushes += 1;
        self.has_answered = false;
    }

    fn note_answer(&mut self) {
        self.unanswered_flushes = self.unanswered_flushes.saturating_sub(1);
        self.has_answered = true;
    }

    /// A server that answers again, but not every flush, has skipped the others for good.
    pub(crate) fn end_flush(&mut self) {
        if self.has_answered {
            self.unanswered_flushes = 0;
        }
    }

    pub(crate) fn note_problem(&mut self, problem: String) {
        self.problem.get_or_insert(problem);
    }
}
