//! How many snapshots the server promised, and what became of them.

use std::mem::{replace, take};

use lagswarm_base::time::{FixedRateSchedule, Time};
use lagswarm_bots::driver::Context;
use lagswarm_metrics::names;

#[derive(Debug)]
pub(crate) struct SnapshotCounts {
    /// When snapshots should come, and how many of those have been counted.
    promised: FixedRateSchedule,
    expected: u64,
    /// These two are not counted yet.
    pub(crate) received: u64,
    lost: u64,
    /// The snapshots and pongs that the server sent since the newest snapshot, but that never came.
    pub(crate) missed_messages: u64,
    /// Over UDP, only the next snapshot tells whether those after this time were lost or never sent.
    known_until: Option<Time>,
}

impl SnapshotCounts {
    pub(crate) fn new(start: Time, rate: u32, is_lossy: bool) -> Self {
        Self {
            promised: FixedRateSchedule::new(start, rate),
            expected: 0,
            received: 0,
            lost: 0,
            missed_messages: 0,
            known_until: is_lossy.then_some(start),
        }
    }

    /// Takes a snapshot that has come over UDP, so many turns after the last one. Returns whether
    /// any lay between. Those that the server skipped are not lost.
    #[inline]
    pub(crate) fn handle_step(&mut self, turns: u64, due: Time) -> bool {
        self.known_until = Some(due);
        self.lost += take(&mut self.missed_messages).min(turns.saturating_sub(1));
        turns > 1
    }

    /// Takes the first snapshot over UDP. Those that were promised before it may have been lost.
    pub(crate) fn handle_first(&mut self, due: Time) {
        self.handle_step(self.promised.index_at(due) + 1, due);
    }

    /// The counters move together, and not for each message, so any interval can compare them.
    pub(crate) fn count(&mut self, cx: &mut Context<'_>) {
        let expected = self
            .promised
            .index_at(self.known_until.unwrap_or(cx.due()))
            .max(self.expected);
        cx.count(
            names::SNAPSHOTS_EXPECTED,
            expected - replace(&mut self.expected, expected),
        );
        cx.count(names::SNAPSHOTS_RECEIVED, take(&mut self.received));
        cx.count(names::SNAPSHOTS_LOST, take(&mut self.lost));
    }
}
