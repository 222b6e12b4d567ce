//! Turns the intervals that the swarm hands over into the form that is stored.

use std::collections::{BTreeMap, BTreeSet};

use lagswarm_base::time::Time;
use lagswarm_metrics::names::{
    NAMES_OVER_LIMIT, SERVER_CORES, SERVER_MEMORY_MB, TICK_OVERRUNS, TICKS,
};
use lagswarm_metrics::shots::make_storable;
use lagswarm_metrics::{Interval, Measurements, ProcessUsage};

use super::interval::{MeasurementsBySource, StoredInterval};
use crate::info::RunInfo;
use crate::naming::{ServerNames, sanitised};

/// The most names of metrics and counters in a run, beyond those declared. What comes under
/// further ones is counted as `names_over_limit`.
const MAX_UNDECLARED_NAMES: usize = 512;
const MAX_CAUSE_CHARS: usize = 300;
/// A CPU time that has stood still for this long is that of an idle server.
const MAX_REPEATED_S: f64 = 2.5;
/// A server that uses this much never gains exactly no CPU time.
const BUSY_CORES: f64 = 0.1;

/// Converts intervals, and bounds the number of names that a server or a driver can add.
#[derive(Debug)]
pub(crate) struct IntervalConverter {
    server_names: ServerNames,
    names: BTreeSet<String>,
    max_names: usize,
    /// When the server's CPU time was last read, and what it was.
    last_cpu: Option<(Time, f64)>,
    was_busy: bool,
}

impl IntervalConverter {
    pub(crate) fn new(info: &RunInfo) -> Self {
        let server_names = ServerNames::new(info);
        let of_bots = info.metrics.iter().chain(&info.counters);
        let names: BTreeSet<_> = (of_bots.map(|name| sanitised(name)))
            .chain(info.server_metrics.iter().map(|n| server_names.metric(n)))
            .chain(info.server_counters.iter().map(|n| server_names.counter(n)))
            .collect();
        Self {
            server_names,
            max_names: names.len() + MAX_UNDECLARED_NAMES,
            names,
            last_cpu: None,
            was_busy: false,
        }
    }

    pub(crate) fn convert(&mut self, interval: &Interval) -> StoredInterval {
        let mut by_source = MeasurementsBySource {
            gauges: self.gauges(interval),
            ..MeasurementsBySource::default()
        };
        for (profile, measured) in &interval.profiles {
            let renamed = self.rename(measured, false);
            by_source.profiles.insert(profile.clone(), renamed);
        }
        if let Some(reported) = &interval.server {
            let server = by_source.server.insert(self.rename(reported, true));
            // If ticks and a budget are reported, a missing `tick_overruns` means 0.
            if server.total(TICKS) > 0 && interval.tick_budget_ns.is_some() {
                server.count(TICK_OVERRUNS, 0);
            }
        }
        let causes = interval.causes.iter().filter_map(|(counter, cause)| {
            let cause = cause.chars().take(MAX_CAUSE_CHARS).collect();
            Some((self.admit(sanitised(counter))?, cause))
        });
        // JSON has no NaN, so such a figure would spoil the line that held it.
        let is_finite = |usage: &ProcessUsage| usage.cpu_s.is_finite();
        let mut shots = interval.shots.clone();
        shots.iter_mut().for_each(make_storable);
        StoredInterval {
            start_us: interval.start.as_micros(),
            end_us: interval.end.as_micros(),
            phase: interval.phase,
            stage: interval.stage,
            bots: interval.bots,
            peak_bots: interval.peak_bots,
            by_source,
            tick_budget_ns: interval.tick_budget_ns.filter(|&budget| budget > 0),
            swarm_process: interval.swarm_process.filter(is_finite),
            server_process: interval.server_process.filter(is_finite),
            machine: interval.machine,
            shots,
            causes: causes.collect(),
        }
    }

    /// The server's own gauges, and those that follow from the figures of its process.
    fn gauges(&mut self, interval: &Interval) -> BTreeMap<String, Vec<f64>> {
        let mut levels = interval.server_gauges.clone();
        if let Some(usage) = interval.server_process {
            levels.insert(SERVER_MEMORY_MB.into(), usage.rss_bytes as f64 / 1e6);
            // A server that reports late repeats its last figure, and then makes up for it.
            let (since, before_s) = self.last_cpu.unwrap_or((interval.start, 0.0));
            let is_repeated =
                usage.cpu_s == before_s && (interval.server.is_none() || self.was_busy);
            let seconds = (interval.end - since).as_secs_f64();
            if !is_repeated || seconds > MAX_REPEATED_S {
                let cores = (usage.cpu_s - before_s) / seconds;
                levels.insert(SERVER_CORES.into(), cores);
                self.was_busy = cores > BUSY_CORES;
                self.last_cpu = Some((interval.end, usage.cpu_s));
            }
        }
        let finite = levels.into_iter().filter(|level| level.1.is_finite());
        (finite.map(|(name, level)| (sanitised(&name), vec![level]))).collect()
    }

    /// Copies measurements under the names that they have in results.
    fn rename(&mut self, measured: &Measurements, from_server: bool) -> Measurements {
        let mut copy = Measurements::default();
        if !from_server {
            copy.merge_shifts(measured);
        }
        for (name, samples) in &measured.metrics {
            let name = match from_server {
                true => self.server_names.metric(name),
                false => sanitised(name),
            };
            match self.admit(name) {
                Some(name) => copy
                    .metrics
                    .entry(name)
                    .or_default()
                    .merge(&samples.rounded()),
                None => copy.count(NAMES_OVER_LIMIT, 1),
            }
        }
        for (name, &gain) in &measured.counters {
            let name = match from_server {
                true => self.server_names.counter(name),
                false => sanitised(name),
            };
            match self.admit(name) {
                Some(name) => copy.count(&name, gain),
                None => copy.count(NAMES_OVER_LIMIT, 1),
            }
        }
        copy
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
