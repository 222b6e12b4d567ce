//! What the threads of a live run share.

use std::time::Instant;

use lagswarm_base::time::Time;
use lagswarm_net::Connector;

use super::reachability::Reachability;
use super::transcript::Transcript;
use crate::engine::assignment::BotSlot;
use crate::engine::planner::BotPlanner;

pub(super) struct RunContext<'a> {
    pub(super) planner: BotPlanner<'a>,
    pub(super) clock: RunClock,
    pub(super) connector: Connector,
    pub(super) connect_runtime: tokio::runtime::Handle,
    pub(super) reachability: Reachability<'a>,
    pub(super) transcript: Option<Transcript<'a>>,
}

impl RunContext<'_> {
    /// Adds a line to the transcript, if this is the first bot of a dry run.
    pub(super) fn note(&self, slot: BotSlot, mark: &str, text: impl FnOnce() -> String) {
        if let Some(transcript) = self.transcript.filter(|_| slot.is_first()) {
            transcript.note(self.clock.now(), mark, &text());
        }
    }
}

/// Counts the run's time from its start, on the monotonic clock.
#[derive(Clone, Copy)]
pub(super) struct RunClock(pub(super) Instant);

impl RunClock {
    #[inline]
    pub(super) fn now(self) -> Time {
        Time::ZERO + self.0.elapsed()
    }

    pub(super) fn instant(self, time: Time) -> Instant {
        self.0 + (time - Time::ZERO)
    }
}
