//! When the swarm ran late, its kernel dropped datagrams or its machine was busy, and which later
//! seconds that can have affected.

use std::collections::VecDeque;
use std::time::Duration;

use lagswarm_metrics::names::{GENERATOR_LAG, KERNEL_DROPPED, LINK_DELAY};
use lagswarm_metrics::{MachineLoad, Measurements, RunPhase, Samples};

use super::seconds::SecondSet;
use crate::format::{counted, number, time};
use crate::info::LagLimits;
use crate::store::interval::StoredInterval;
use crate::vocabulary::Vocabulary;

/// Lag of this length is a stall, which can trip a time-out at either end of a connection.
const STALL_NS: f64 = 200e6;
/// Working off a stall's backlog may take as long as the stall did, up to this.
const MAX_RECOVERY_NS: f64 = 2e9;
/// What the kernel dropped is made up for within this time.
const DROP_RECOVERY_NS: f64 = 1e9;
/// The most late intervals whose effects are followed at once.
const MAX_RECENT: usize = 64;
/// A scenario that accepts this much lag also accepts a busy machine.
const LAG_THAT_ACCEPTS_BUSY: Duration = Duration::from_secs(1);
/// Other processes keep a machine busy if they take this share of it, and leave too little idle.
const BUSY_SHARE: f64 = 0.2;
/// Too little is under this share of the machine, or under one core.
const IDLE_SHARE: f64 = 0.1;
/// Steal time stops a thread even beside an idle core, so less of it is enough.
const STOLEN_SHARE: f64 = 0.05;

/// Follows the swarm's lag and the machine's load through a run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lateness {
    limits: LagLimits,
    recent: VecDeque<IntervalLag>,
    /// The latest interval's start, less the longest time for which a link held a message in it.
    reaches_back_to_ns: f64,
    /// The machine's load in the last two intervals, where it was busy. A tick that overran in one
    /// may be reported in the next.
    recent_load: [Option<MachineLoad>; 2],
    last_bots: u32,
    /// The most bots that stayed in the game through an interval that was on time.
    pub(crate) bots_on_time: u32,
    /// The intervals with a stall, or with a lag p99 over the limit.
    pub(crate) late: LateSeconds,
    /// Their share of the measured time.
    pub(crate) late_us: u64,
    /// The intervals in which the machine was busy.
    pub(crate) busy: LateSeconds,
    /// The intervals in which the swarm's kernel dropped datagrams.
    pub(crate) dropping: LateSeconds,
    drops_recovered_ns: Option<f64>,
}

#[derive(Clone, Debug)]
struct IntervalLag {
    lag: Samples,
    /// When the swarm and the server had caught up at the latest.
    recovered_ns: f64,
}

impl Lateness {
    pub(crate) fn new(limits: LagLimits) -> Self {
        Self {
            limits,
            ..Self::default()
        }
    }

    /// `overall` is the sum of the interval's measurements. The queries below are about the
    /// interval that was added last.
    pub(crate) fn add(&mut self, interval: &StoredInterval, overall: &Measurements) {
        let lag = overall.metric(GENERATOR_LAG).cloned().unwrap_or_default();
        let [max, p99] = [lag.max(), lag.percentile(99.0)].map(|nanos| nanos.unwrap_or(0.0));
        let held = overall.metric(LINK_DELAY).and_then(Samples::max);
        self.reaches_back_to_ns = interval.start_us as f64 * 1e3 - held.unwrap_or(0.0);
        let tolerated = self.tolerated_ns(f64::INFINITY);
        self.recent
            .pop_back_if(|last| last.lag.max() <= Some(tolerated));
        if self.recent.len() == MAX_RECENT {
            self.recent.pop_front();
        }
        // An interval holds what was due in it, which a late swarm did after the interval's end.
        let recovered_ns = interval.end_us as f64 * 1e3 + max + max.min(MAX_RECOVERY_NS);
        self.recent.push_back(IntervalLag { lag, recovered_ns });
        let counts = |load: &_| is_busy(load) && self.limits.invalid < LAG_THAT_ACCEPTS_BUSY;
        self.recent_load = [interval.machine.filter(counts), self.recent_load[0]];

        if p99 > self.invalid_ns() || max > self.stall_ns() {
            self.late.add(interval, max, self.recent_load[0]);
            self.late_us = self.late_us.saturating_add(interval.measured_us());
        } else if p99 <= STALL_NS {
            self.bots_on_time = self.bots_on_time.max(self.last_bots.min(interval.bots));
        }
        if let drops @ 1.. = overall.counter(KERNEL_DROPPED) {
            self.dropping.add(interval, 0.0, None);
            self.dropping.kernel_drops = self.dropping.kernel_drops.saturating_add(drops);
            self.drops_recovered_ns = Some(interval.end_us as f64 * 1e3 + DROP_RECOVERY_NS);
        }
        self.last_bots = interval.bots;
        if self.recent_load[0].is_some() {
            self.busy.add(interval, 0.0, self.recent_load[0]);
        }
    }

    /// The largest `figure` of the lags that can have affected this interval, in nanoseconds.
    pub(crate) fn lag(&self, figure: impl Fn(&Samples) -> Option<f64>) -> f64 {
        let recent = self.recent.iter();
        let affecting = recent.filter(|it| it.recovered_ns > self.reaches_back_to_ns);
        (affecting.filter_map(|it| figure(&it.lag))).fold(0.0, f64::max)
    }

    /// The longest of those lags, if it is over the limit.
    pub(crate) fn lag_over_limit(&self) -> Option<f64> {
        Some(self.lag(Samples::max)).filter(|&lag| lag > self.invalid_ns())
    }

    /// The longest of those lags, if it is a stall.
    pub(crate) fn stall(&self) -> Option<f64> {
        Some(self.lag(Samples::max)).filter(|&lag| lag > self.stall_ns())
    }

    /// Whether datagrams that the kernel dropped can have affected this interval.
    pub(crate) fn has_recent_drops(&self) -> bool {
        self.drops_recovered_ns > Some(self.reaches_back_to_ns)
    }

    /// Whether the load was applied as planned, on a machine with time for the server.
    pub(crate) fn is_on_time(&self) -> bool {
        let is_behind = self.lag(|lag| lag.percentile(99.0)) > self.invalid_ns();
        !is_behind
            && self.stall().is_none()
            && self.busy_load().is_none()
            && !self.has_recent_drops()
    }

    /// The machine's load, if it was busy.
    pub(crate) fn busy_load(&self) -> Option<MachineLoad> {
        self.recent_load[0].or(self.recent_load[1])
    }

    /// The lag that is still on time for a latency that must stay under `limit_ns`. A scenario
    /// that raises its limit on lag has accepted all lag up to it.
    pub(crate) fn tolerated_ns(&self, limit_ns: f64) -> f64 {
        if self.limits.invalid > LagLimits::default().invalid {
            return self.invalid_ns();
        }
        let least = self.limits.warn.min(self.limits.invalid);
        (least.as_nanos() as f64).min(limit_ns / 4.0)
    }

    fn invalid_ns(&self) -> f64 {
        self.limits.invalid.as_nanos() as f64
    }

    fn stall_ns(&self) -> f64 {
        self.invalid_ns().max(STALL_NS)
    }
}

fn is_busy(load: &MachineLoad) -> bool {
    let cores = f64::from(load.cores);
    let is_full = load.idle < (cores * IDLE_SHARE).max(1.0);
    is_full && load.others >= cores * BUSY_SHARE || load.stolen >= cores * STOLEN_SHARE
}

/// Some seconds that were not on time, and why.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LateSeconds {
    seconds: SecondSet,
    /// The longest lag, or 0 if only the machine was at fault.
    pub(crate) lag_ns: f64,
    /// The machine's load in its busiest interval, if it was busy.
    pub(crate) load: Option<MachineLoad>,
    pub(crate) kernel_drops: u64,
    pub(crate) is_past_ramp: bool,
}

impl LateSeconds {
    pub(crate) fn add(
        &mut self,
        interval: &StoredInterval,
        lag_ns: f64,
        load: Option<MachineLoad>,
    ) {
        self.seconds.add(interval.time_range());
        self.lag_ns = self.lag_ns.max(lag_ns);
        self.load = MachineLoad::busier(self.load, load);
        self.is_past_ramp |= interval.phase != RunPhase::Ramp;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.seconds.is_empty()
    }

    /// A clause for a finding.
    pub(crate) fn describe(&self, words: &Vocabulary) -> String {
        let generator = words.generator;
        let busy = self.load.map(|load| {
            let who = match load.others >= load.stolen {
                true => "other processes",
                false => "other virtual machines",
            };
            let (taken, cores) = (number(load.others + load.stolen), load.cores);
            format!("this machine was busy ({who} took up to {taken} of {cores} cores)")
        });
        let late = (self.lag_ns > 0.0)
            .then(|| format!("the {generator} ran up to {} late", time(self.lag_ns)));
        let drops = (self.kernel_drops > 0).then(|| {
            format!(
                "the {generator}'s kernel dropped {}",
                counted(self.kernel_drops, "datagram")
            )
        });
        let causes: Vec<_> = busy.into_iter().chain(late).chain(drops).collect();
        let phase = if self.is_past_ramp {
            ""
        } else {
            " in the ramp,"
        };
        format!("{}{phase} at {}", causes.join(" and "), self.seconds)
    }
}
