//! An interval in the form that is stored, merged and judged.

use std::collections::{BTreeMap, BTreeSet};

use lagswarm_metrics::{Interval, Measurements, Phase, ProcessUsage, ShotSample};
use serde::{Deserialize, Serialize};

use crate::info::RunInfo;
use crate::naming::{ServerNames, plain_name};
use crate::tally::{Tallies, Tally};

/// The most names of metrics and counters in a run, beyond those declared. What comes under
/// further ones is counted as `names_over_limit`.
const MAX_UNDECLARED_NAMES: usize = 512;
const MAX_CAUSE_CHARS: usize = 300;
/// The metrics of joining, which is what the ramp is for.
pub(crate) const RAMP_METRICS: [&str; 3] = ["login_time", "connect_time", "join_time"];

/// About a second of a run. Times count from its start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slice {
    pub(crate) start_us: u64,
    pub(crate) end_us: u64,
    pub(crate) phase: Phase,
    pub(crate) stage: usize,
    pub(crate) bots: u32,
    pub(crate) tallies: Tallies,
    pub(crate) tick_budget_ns: Option<u64>,
    pub(crate) swarm_process: Option<ProcessUsage>,
    pub(crate) server_process: Option<ProcessUsage>,
    pub(crate) shots: Vec<ShotSample>,
    pub(crate) causes: BTreeMap<String, String>,
}

impl Slice {
    pub(crate) fn length_us(&self) -> u64 {
        self.end_us.saturating_sub(self.start_us)
    }

    /// Its share of the measured time.
    pub(crate) fn measured_us(&self) -> u64 {
        match self.phase {
            Phase::Measured => self.length_us(),
            Phase::Ramp | Phase::Drain => 0,
        }
    }

    /// Whether a metric's samples in this slice count toward the results.
    pub(crate) fn measures(&self, metric: &str) -> bool {
        self.phase != Phase::Ramp || RAMP_METRICS.contains(&metric)
    }
}

/// Turns intervals into slices, and bounds the names that a server or a driver can bring.
#[derive(Debug)]
pub(crate) struct Intake {
    server_names: ServerNames,
    names: BTreeSet<String>,
    max_names: usize,
}

impl Intake {
    pub(crate) fn new(info: &RunInfo) -> Self {
        let server_names = ServerNames::new(info);
        let of_bots = info.metrics.iter().chain(&info.counters);
        let names: BTreeSet<_> = (of_bots.map(|name| plain_name(name)))
            .chain(info.server_metrics.iter().map(|n| server_names.metric(n)))
            .chain(info.server_counters.iter().map(|n| server_names.counter(n)))
            .collect();
        Self {
            server_names,
            max_names: names.len() + MAX_UNDECLARED_NAMES,
            names,
        }
    }

    pub(crate) fn slice(&mut self, interval: &Interval) -> Slice {
        let mut tallies = Tallies::default();
        for (profile, measured) in &interval.profiles {
            tallies
                .profiles
                .insert(profile.clone(), self.tally(measured, false));
        }
        tallies.server = interval.server.as_ref().map(|told| self.tally(told, true));
        // A server that counts its ticks against a budget has said, by silence, that none overran.
        if let Some(told) = &mut tallies.server
            && told.counter("ticks") > 0
            && interval.tick_budget_ns.is_some()
        {
            told.count("tick_overruns", 0);
        }
        let causes = interval.causes.iter().filter_map(|(counter, cause)| {
            let cause = cause.chars().take(MAX_CAUSE_CHARS).collect();
            Some((self.admit(plain_name(counter))?, cause))
        });
        // JSON has no NaN, so such a figure would spoil the line that held it.
        let sound = |usage: &ProcessUsage| usage.cpu_s.is_finite();
        Slice {
            start_us: interval.start.as_micros(),
            end_us: interval.end.as_micros(),
            phase: interval.phase,
            stage: interval.stage,
            bots: interval.bots,
            tallies,
            tick_budget_ns: interval.tick_budget_ns.filter(|&budget| budget > 0),
            swarm_process: interval.swarm_process.filter(sound),
            server_process: interval.server_process.filter(sound),
            shots: interval.shots.clone(),
            causes: causes.collect(),
        }
    }

    fn tally(&mut self, measured: &Measurements, from_server: bool) -> Tally {
        let mut tally = Tally::default();
        for (name, samples) in &measured.metrics {
            let name = match from_server {
                true => self.server_names.metric(name),
                false => plain_name(name),
            };
            match self.admit(name) {
                Some(name) => tally.metrics.entry(name).or_default().add(&samples.into()),
                None => tally.count("names_over_limit", 1),
            }
        }
        for (name, &gain) in &measured.counters {
            let name = match from_server {
                true => self.server_names.counter(name),
                false => plain_name(name),
            };
            match self.admit(name) {
                Some(name) => tally.count(&name, gain),
                None => tally.count("names_over_limit", 1),
            }
        }
        tally
    }

    fn admit(&mut self, name: String) -> Option<String> {
        if !self.names.contains(&name) {
            if self.names.len() >= self.max_names {
                return None;
            }
            self.names.insert(name.clone());
        }
        Some(name)
    }
}
