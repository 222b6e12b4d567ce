//! How much of a threshold's figure, in one interval, can be due to the swarm or its machine.

use lagswarm_metrics::catalogue::member_of;
use lagswarm_metrics::names::{
    BOTS_DROPPED, BOTS_IGNORED, BOTS_JOINED, CONNECT_FAILURES, DISCONNECTS, GENERATOR_LAG,
    LINK_DELAY, MESSAGES_UNREADABLE, REJOINS, REPLIES_LATE, REQUESTS_TIMED_OUT,
    RULE_BREAKS_ACCEPTED, SERVER_DISCONNECTS, SHOTS_DENIED_MISMATCH, TICK_OVERRUNS, TICKS,
    TICKS_SKIPPED, UNANSWERED,
};
use lagswarm_metrics::{MachineLoad, Samples};

use super::condition::Threshold;
use super::quantity::{MeasuredName, Quantity, QuantitySums, Statistic};
use crate::analysis::lateness::Lateness;
use crate::store::interval::RAMP_METRICS;

/// How long a busy machine may keep a thread waiting.
const BUSY_WAIT_NS: f64 = 50e6;
/// A round trip is four events of the swarm, and any one of them can be late.
const EVENTS_PER_SAMPLE: f64 = 4.0;
/// Lateness never excuses these.
const NEVER_EXCUSED: [&str; 6] = [
    GENERATOR_LAG,
    LINK_DELAY,
    SHOTS_DENIED_MISMATCH,
    "shots_mismatched",
    RULE_BREAKS_ACCEPTED,
    MESSAGES_UNREADABLE,
];
/// These follow from time-outs, so only a stall excuses them.
const EXCUSED_BY_STALL: [&str; 10] = [
    BOTS_JOINED,
    BOTS_DROPPED,
    BOTS_IGNORED,
    REJOINS,
    CONNECT_FAILURES,
    DISCONNECTS,
    SERVER_DISCONNECTS,
    REQUESTS_TIMED_OUT,
    REPLIES_LATE,
    UNANSWERED,
];
/// The counters that a busy machine excuses.
const EXCUSED_BY_LOAD: [&str; 3] = [TICKS, TICK_OVERRUNS, TICKS_SKIPPED];

/// What kept an interval from being on time, as far as one threshold is concerned.
pub(super) struct Allowance {
    /// The longest lag, or 0 if the lag does not matter to this threshold.
    pub(super) lag_ns: f64,
    pub(super) load: Option<MachineLoad>,
    /// How much longer that can have made a time. A count cannot be corrected, so it has `None`.
    delay_ns: Option<f64>,
    is_stall: bool,
    /// How many missing answers the kernel's drops can explain.
    lost: u64,
    /// Whether the figure counts missing answers.
    counts_losses: bool,
    pub(super) has_drops: bool,
}

impl Allowance {
    /// Returns `None` if the latest interval was on time. `spare_drops` are the datagrams that the
    /// kernel has dropped, and that have not explained a missing answer yet.
    pub(super) fn of(threshold: &Threshold, lateness: &Lateness, spare_drops: u64) -> Option<Self> {
        let quantity = &threshold.selector.quantity;
        let name = quantity.subject().name.as_str();
        let is_among = |families: &[&str]| {
            // A weapon's counters have the weapon's name in front.
            let mut tails = name.match_indices('.').map(|(dot, _)| &name[dot + 1..]);
            let is_in = |name| {
                families
                    .iter()
                    .any(|&it| it == name || member_of(it, name).is_some())
            };
            is_in(name) || !quantity.is_time() && tails.any(is_in)
        };
        let (mut lag, mut load, mut delay_ns) = (lateness.lag_over_limit(), None, None);
        match quantity {
            _ if is_among(&NEVER_EXCUSED) => return None,
            // Lateness moves samples in time, but adds none.
            Quantity::Metric(_, Statistic::Count)
                if threshold.selector.window_us.is_none() && threshold.holds(0.0) =>
            {
                return None;
            }
            Quantity::Metric(source, statistic) if quantity.is_time() => {
                let own_ns = swarm_delay_ns(source, *statistic, threshold.limit * 1e6, lateness);
                lag = own_ns.map(|_| lateness.lag(Samples::max));
                load = lateness.busy_load();
                delay_ns = Some(own_ns.unwrap_or(0.0) + load.map_or(0.0, |_| BUSY_WAIT_NS));
            }
            Quantity::Gauge(..) => return None,
            _ if is_among(&EXCUSED_BY_STALL) => lag = lateness.stall(),
            _ if is_among(&EXCUSED_BY_LOAD) => load = lateness.busy_load(),
            _ => {}
        }
        let is_of_bots = !quantity.subject().on_server;
        // An answer is missed only when it times out, which may be long after its drop.
        let counts_losses = is_among(&[REQUESTS_TIMED_OUT, UNANSWERED]);
        let lost = match is_of_bots && (quantity.is_time() || counts_losses) {
            true => spare_drops,
            false => 0,
        };
        let is_dropping = is_of_bots && lateness.has_recent_drops();
        if is_dropping {
            delay_ns = None;
        } else if counts_losses && lag.is_none() {
            delay_ns = Some(0.0);
        }
        let has_drops = is_dropping || lost > 0;
        (lag.is_some() || load.is_some() || has_drops).then(|| Self {
            lag_ns: lag.unwrap_or(0.0),
            load,
            delay_ns,
            is_stall: lateness.stall().is_some() && (lag.is_some() || load.is_some()),
            lost,
            counts_losses,
            has_drops,
        })
    }

    /// How many of the interval's missing answers the kernel's drops explain.
    pub(super) fn explained_losses(&self, sums: &QuantitySums) -> u64 {
        self.lost.min(if self.counts_losses {
            sums.part
        } else {
            sums.unanswered
        })
    }

    /// The best that the interval can have looked on time. `None` means that it says nothing.
    pub(super) fn apply(&self, sums: &QuantitySums) -> Option<QuantitySums> {
        let mut best = sums.clone();
        for times in [&mut best.samples, &mut best.silences] {
            *times = times.shortened(self.delay_ns? as u64);
        }
        match self.counts_losses {
            true => best.part -= self.explained_losses(sums),
            false => best.unanswered -= self.explained_losses(sums),
        }
        if self.is_stall {
            best.unanswered = 0;
        }
        Some(best)
    }
}

/// How much the swarm's lag can have added to a statistic. A rare lag moves a maximum, but not a
/// median, so the lag is taken at a matching percentile.
fn swarm_delay_ns(
    source: &MeasuredName,
    statistic: Statistic,
    limit_ns: f64,
    lateness: &Lateness,
) -> Option<f64> {
    let matching = |percent: f64| 100.0 - (100.0 - percent) / EVENTS_PER_SAMPLE;
    let lag_ns = lateness.lag(|lag| match statistic {
        Statistic::Min => lag.percentile(matching(0.0)),
        Statistic::Percentile(percent) => lag.percentile(matching(percent)),
        Statistic::Mean => Some(lag.max()?.min(lag.mean()? * EVENTS_PER_SAMPLE)),
        Statistic::Max | Statistic::Count => lag.max(),
    });
    // The server's own times feel only the burst of messages that follows a long lag.
    let matters = match source.on_server {
        true => lateness.lag_over_limit().is_some(),
        false => lag_ns > lateness.tolerated_ns(limit_ns),
    };
    // A latency runs from a schedule, so it can meet the lag on its way out and on its way back.
    let is_scheduled = !RAMP_METRICS.contains(&&*source.name);
    matters.then_some(lag_ns * if is_scheduled { 2.0 } else { 1.0 })
}
