//! Decides whose failure a lost connection is.
//!
//! A server that closes an idle connection looks just like one that has crashed. So a connection
//! that is lost around a pause of the swarm or the link is the server's failure only if the server
//! also fails a bot that had no such pause.

use std::mem::replace;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::names;

use super::assignment::BotSlot;
use super::failure::BotFailure;
use super::stats::ThreadStats;

/// What a bot carries from one session to the next.
#[derive(Clone, Copy, Default)]
pub(super) struct JoinHistory {
    pub(super) has_joined: bool,
    /// Whether the bot counts in `bots_ignored` already.
    pub(super) was_ignored: bool,
}

/// What a server does this soon after a pause may be its reaction to it.
pub(super) const REACTION_TIME: Duration = Duration::from_secs(1);
/// How long an ambiguous failure waits for the server to fail another bot. By default, that is long
/// enough for its own bot to try again.
pub(super) const EVIDENCE_WAIT: Duration = Duration::from_secs(2);

/// A failure that a stall of the swarm or an outage of the link may have provoked.
#[derive(Clone)]
pub(super) struct AmbiguousFailure {
    pub(super) time: Time,
    pub(super) has_joined: bool,
    /// What it counts as if the server is at fault.
    pub(super) failure: BotFailure,
    /// What it counts as otherwise.
    pub(super) local: BotFailure,
}

impl AmbiguousFailure {
    /// Takes the last time that the server failed a bot beyond doubt.
    pub(super) fn resolve(&self, server_failed_at: Option<Time>) -> &BotFailure {
        match server_failed_at >= Some(self.time - REACTION_TIME) {
            true => &self.failure,
            false => &self.local,
        }
    }
}

/// Counts the failure of an open connection.
pub(super) fn count_failure(
    failure: &BotFailure,
    has_joined: bool,
    history: &mut JoinHistory,
    slot: BotSlot,
    now: Time,
    stats: &mut ThreadStats<'_>,
) {
    let mut count = |counter| stats.count_with_cause(slot, now, counter, &failure.detail);
    count(&failure.counter);
    match (failure.is_local(), has_joined) {
        (false, true) => count(names::BOTS_DROPPED),
        (false, false) if failure.is_failure_to_connect() => {}
        (false, false) if !replace(&mut history.was_ignored, true) => count(names::BOTS_IGNORED),
        _ => {}
    }
}
