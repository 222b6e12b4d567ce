//! An interval in the form that is stored, merged and judged.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use lagswarm_metrics::catalogue::member_of;
use lagswarm_metrics::names::{CONNECT_TIME, JOIN_TIME, LOGIN_TIME};
use lagswarm_metrics::{
    DenseSamples, MachineLoad, Measurements, ProcessUsage, RunPhase, Samples, ShotSample,
};
use serde::{Deserialize, Serialize};

use crate::time_range::TimeRange;

/// The metrics that time a bot's joining. Only these are measured during the ramp.
pub(crate) const RAMP_METRICS: [&str; 3] = [LOGIN_TIME, CONNECT_TIME, JOIN_TIME];

/// About a second of a run. Times count from its start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredInterval {
    pub(crate) start_us: u64,
    pub(crate) end_us: u64,
    pub(crate) phase: RunPhase,
    pub(crate) stage: usize,
    pub(crate) bots: u32,
    /// It is 0 in a folder that was written without it.
    #[serde(default)]
    pub(crate) peak_bots: u32,
    #[serde(rename = "tallies")]
    pub(crate) by_source: MeasurementsBySource,
    pub(crate) tick_budget_ns: Option<u64>,
    pub(crate) swarm_process: Option<ProcessUsage>,
    pub(crate) server_process: Option<ProcessUsage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) machine: Option<MachineLoad>,
    pub(crate) shots: Vec<ShotSample>,
    pub(crate) causes: BTreeMap<String, String>,
}

impl StoredInterval {
    pub(crate) fn length_us(&self) -> u64 {
        self.end_us.saturating_sub(self.start_us)
    }

    pub(crate) fn time_range(&self) -> TimeRange {
        let [from_s, to_s] = [self.start_us, self.end_us].map(|micros| micros as f64 / 1e6);
        TimeRange { from_s, to_s }
    }

    /// Its share of the measured time.
    pub(crate) fn measured_us(&self) -> u64 {
        match self.phase {
            RunPhase::Measured => self.length_us(),
            RunPhase::Ramp | RunPhase::Drain => 0,
        }
    }

    /// Whether a metric's samples in this interval count toward the results.
    pub(crate) fn measures(&self, metric: &str) -> bool {
        self.phase != RunPhase::Ramp || RAMP_METRICS.contains(&metric)
    }
}

/// The measurements of each profile, and the server's if it reported any.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct MeasurementsBySource {
    pub(crate) profiles: BTreeMap<String, Measurements>,
    pub(crate) server: Option<Measurements>,
    /// The readings of each of the server's gauges, in the order of time.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) gauges: BTreeMap<String, Vec<f64>>,
}

impl MeasurementsBySource {
    /// Calls `add` on each of `other`'s measurements and its counterpart here. It leaves gauges out.
    pub(crate) fn join(&mut self, other: &Self, add: fn(&mut Measurements, &Measurements)) {
        join_by_name(&mut self.profiles, &other.profiles, add);
        if let Some(measured) = &other.server {
            add(self.server.get_or_insert_default(), measured);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Measurements> {
        self.profiles.values().chain(&self.server)
    }

    pub(crate) fn join_gauges(&mut self, other: &Self) {
        join_by_name(&mut self.gauges, &other.gauges, |all, more| {
            all.extend(more)
        });
    }

    /// Whether the server gave this counter, or a member of this family.
    pub(crate) fn has_server_counter(&self, counter: &str) -> bool {
        let mut names = self.server.iter().flat_map(|it| it.counters.keys());
        names.any(|name| name == counter || member_of(counter, name).is_some())
    }

    /// The sum over all profiles and the server.
    pub(crate) fn overall(&self) -> Measurements {
        self.overall_using(&mut DenseSamples::default())
    }

    /// The same sum, made in an empty histogram that the caller keeps for the next time.
    pub(crate) fn overall_using(&self, scratch: &mut DenseSamples) -> Measurements {
        let mut overall = Measurements::default();
        let mut parts = BTreeMap::<_, Vec<&Samples>>::new();
        for measured in self.iter() {
            add_counters(&mut overall, measured);
            for (name, samples) in &measured.metrics {
                parts.entry(name).or_default().push(samples);
            }
        }
        let sums = parts.into_iter().map(|(name, parts)| {
            if let [only] = parts[..] {
                return (name.clone(), only.clone());
            }
            parts.iter().for_each(|part| scratch.add(part));
            (name.clone(), scratch.take())
        });
        overall.metrics = sums.collect();
        overall
    }
}

/// Adds the counters of `gains` to those of `sums`.
pub(crate) fn add_counters(sums: &mut Measurements, gains: &Measurements) {
    join_by_name(&mut sums.counters, &gains.counters, |sum, &gain| {
        *sum = sum.saturating_add(gain);
    });
    sums.merge_shifts(gains);
}

/// Calls `add` on each of `parts` and the sum of its name, which is made if need be. The names
/// rise in both, so one walk finds them all.
pub(crate) fn join_by_name<'a, S: Default, P: 'a>(
    sums: &mut BTreeMap<String, S>,
    parts: impl IntoIterator<Item = (&'a String, &'a P)>,
    add: impl Fn(&mut S, &P),
) {
    let (mut known, mut new) = (sums.iter_mut().peekable(), Vec::new());
    for (name, part) in parts {
        loop {
            match known.peek_mut().map(|(own, sum)| ((*own).cmp(name), sum)) {
                Some((Ordering::Less, _)) => drop(known.next()),
                Some((Ordering::Equal, sum)) => {
                    add(sum, part);
                    known.next();
                    break;
                }
                _ => break new.push((name, part)),
            }
        }
    }
    for (name, part) in new {
        add(sums.entry(name.clone()).or_default(), part);
    }
}
