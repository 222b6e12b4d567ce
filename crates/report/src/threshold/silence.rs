//! Finds the stretches in which a latency had no samples, although bots were waiting for one.

use lagswarm_metrics::catalogue::{member, member_of};
use lagswarm_metrics::names::{
    INPUT_LATENCY, INPUTS_SENT, LINK_DROPPED, MESSAGES_RECEIVED, MESSAGES_SENT, REPLIES_DROPPED,
    REPLY, REQUESTS_ANSWERED, REQUESTS_DROPPED, REQUESTS_IN_FLIGHT, REQUESTS_SENT,
    REQUESTS_TIMED_OUT, RTT, SHOT_LATENCY, SNAPSHOT_GAP,
};
use lagswarm_metrics::saturating_sum;

use crate::store::interval::StoredInterval;

#[derive(Debug, Default)]
pub(super) struct SilenceTimer {
    /// How many samples were owed at the end of the last interval.
    owed: u64,
    /// Whether the driver records acknowledgements or snapshots, whose absence then means silence.
    has_seen_play: bool,
    /// How many of them have been owed for a whole interval or more.
    pub(super) overdue: u64,
    /// The length of the whole intervals in a row through which samples were owed and none came.
    pub(super) silent_us: u64,
}

impl SilenceTimer {
    pub(super) fn add(&mut self, interval: &StoredInterval, metric: &str, profile: Option<&str>) {
        let profiles = interval.by_source.profiles.iter();
        let in_scope = profiles.filter(|(name, _)| profile.is_none_or(|only| only == *name));
        let count = |name: &str| saturating_sum(in_scope.clone().map(|it| it.1.counter(name)));
        let has = |name: &str| in_scope.clone().any(|it| it.1.metric(name).is_some());
        self.has_seen_play |= has(INPUT_LATENCY) || has(SNAPSHOT_GAP);
        let [dropped, sent, received] = [LINK_DROPPED, MESSAGES_SENT, MESSAGES_RECEIVED].map(count);
        // The link carried next to nothing in one direction, so no sample could have come.
        let is_cut =
            dropped > 0 && (dropped >= sent - sent / 10 || (1..=dropped).contains(&received));
        let mut still_owed = self.owed;
        let owed = match (metric, member_of(REPLY, metric)) {
            (_, Some(send)) => {
                let count = |family| count(&member(family, send));
                let settled = [
                    REQUESTS_ANSWERED,
                    REQUESTS_TIMED_OUT,
                    REQUESTS_IN_FLIGHT,
                    REQUESTS_DROPPED,
                    REPLIES_DROPPED,
                ];
                still_owed = still_owed.saturating_sub(count(REPLIES_DROPPED));
                let sent = self.owed.saturating_add(count(REQUESTS_SENT));
                sent.saturating_sub(saturating_sum(settled.map(count)))
            }
            _ if is_cut => 0,
            (SNAPSHOT_GAP, _) if profile.is_none() => u64::from(interval.bots > 0),
            _ if count(INPUTS_SENT) == 0 => 0,
            (SNAPSHOT_GAP, _) => 1,
            // Pings and shots may be rare, so they are owed only while inputs go unanswered too.
            _ if has(INPUT_LATENCY) => 0,
            (INPUT_LATENCY, _) => self.owed.saturating_add(count(INPUTS_SENT)),
            (RTT | SHOT_LATENCY, _) if has(SNAPSHOT_GAP) => 0,
            (RTT | SHOT_LATENCY, _) => self.has_seen_play.into(),
            _ => 0,
        };
        self.overdue = if has(metric) { 0 } else { still_owed.min(owed) };
        self.silent_us = match self.overdue {
            0 => 0,
            _ => self.silent_us.saturating_add(interval.measured_us()),
        };
        self.owed = owed;
    }
}
