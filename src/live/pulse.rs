//! The figures of the last second, and a little history.

use std::collections::VecDeque;

use lagswarm_metrics::{Interval, Measurements, Phase, ProcessUsage, Samples};
use lagswarm_report::RunInfo;
use lagswarm_report::format::{self, or_none, percent, printable, time};

const HISTORY_SECONDS: usize = 40;
const MAX_LATENCIES: usize = 2;

pub(super) struct Pulse {
    pub(super) info: RunInfo,
    /// The metrics shown for each profile.
    pub(super) latencies: Vec<String>,
    pub(super) elapsed_s: f64,
    phase: Option<Phase>,
    stage: usize,
    pub(super) bots: u32,
    /// Dropped, ignored and turned away, so far.
    pub(super) bots_lost: u64,
    pub(super) profiles: Vec<ProfilePulse>,
    pub(super) all: ProfilePulse,
    /// Inputs, shots, bytes up and bytes down.
    pub(super) per_second: [f64; 4],
    pub(super) has_telemetry: bool,
    pub(super) tick_p99_ns: Trend,
    pub(super) tick_budget_ns: Option<f64>,
    pub(super) tick_overruns: u64,
    pub(super) lag_p99_ns: Option<f64>,
    pub(super) swarm: Load,
    pub(super) server: Load,
}

#[derive(Default)]
pub(super) struct ProfilePulse {
    pub(super) name: String,
    /// The median and p99 of each of the latencies.
    pub(super) latencies_ns: Vec<[Option<f64>; 2]>,
    /// The first latency's p99.
    pub(super) trend: Trend,
    seen_hit: u64,
    confirmed: u64,
}

/// The latest values, the newest last.
#[derive(Default)]
pub(super) struct Trend(pub(super) VecDeque<Option<f64>>);

/// A process's use of its machine.
#[derive(Default)]
pub(super) struct Load {
    /// In cores.
    pub(super) cpu: Option<f64>,
    pub(super) usage: Option<ProcessUsage>,
    read_at_s: f64,
}

impl Pulse {
    pub(super) fn new(info: &RunInfo) -> Self {
        let named = |name: &str| ProfilePulse {
            name: name.into(),
            ..ProfilePulse::default()
        };
        Self {
            latencies: info
                .latencies()
                .into_iter()
                .take(MAX_LATENCIES)
                .map(String::from)
                .collect(),
            profiles: info
                .profiles
                .iter()
                .map(|profile| named(&profile.name))
                .collect(),
            all: named("all"),
            info: info.clone(),
            elapsed_s: 0.0,
            phase: None,
            stage: 0,
            bots: 0,
            bots_lost: 0,
            per_second: [0.0; 4],
            has_telemetry: false,
            tick_p99_ns: Trend::default(),
            tick_budget_ns: None,
            tick_overruns: 0,
            lag_p99_ns: None,
            swarm: Load::default(),
            server: Load::default(),
        }
    }

    pub(super) fn update(&mut self, interval: &Interval) {
        (self.phase, self.stage, self.bots) = (Some(interval.phase), interval.stage, interval.bots);
        self.elapsed_s = interval.end.as_micros() as f64 / 1e6;
        // The drain is short and thin, and would only make the figures jump.
        if interval.phase == Phase::Drain {
            return;
        }
        let everyone: Vec<_> = interval.profiles.values().collect();
        self.all.update(&everyone, &self.latencies);
        for profile in &mut self.profiles {
            let own = interval.profiles.get(&profile.name);
            profile.update(own.as_slice(), &self.latencies);
        }
        let counters = everyone.iter().flat_map(|measured| &measured.counters);
        let is_loss = |name: &str| {
            matches!(name, "bots_dropped" | "bots_ignored") || name.starts_with("connect_failures.")
        };
        self.bots_lost += counters
            .filter(|counter| is_loss(counter.0))
            .map(|counter| counter.1)
            .sum::<u64>();
        let seconds = (interval.end - interval.start).as_secs_f64().max(1e-6);
        let rates = ["inputs_sent", "shots_fired", "bytes_sent", "bytes_received"];
        self.per_second = rates.map(|name| counter(&everyone, name) as f64 / seconds);
        [_, self.lag_p99_ns] = percentiles(&everyone, "generator_lag");
        self.swarm.update(interval.swarm_process, self.elapsed_s);
        self.update_server(interval);
    }

    fn update_server(&mut self, interval: &Interval) {
        let told = interval.server.as_ref();
        self.has_telemetry |= told.is_some();
        self.tick_p99_ns
            .push(percentiles(told.as_slice(), "tick")[1]);
        self.tick_budget_ns = interval
            .tick_budget_ns
            .map(|budget| budget as f64)
            .or(self.tick_budget_ns);
        self.tick_overruns = self
            .tick_overruns
            .saturating_add(counter(told.as_slice(), "tick_overruns"));
        self.server.update(interval.server_process, self.elapsed_s);
    }

    /// What the run is doing.
    pub(super) fn activity(&self) -> String {
        let stage = self
            .info
            .stages
            .get(self.stage)
            .filter(|_| self.info.stages.len() > 1);
        match (self.phase, stage) {
            (None, _) => "starting".into(),
            (Some(Phase::Ramp), _) => "ramp".into(),
            (Some(Phase::Drain), _) => "finishing".into(),
            (Some(Phase::Measured), Some(stage)) => printable(stage),
            (Some(Phase::Measured), None) => "measuring".into(),
        }
    }

    pub(super) fn clock(&self) -> String {
        let planned_s = self.info.planned.as_secs_f64();
        let kind = if self.info.is_virtual {
            ", virtual"
        } else {
            ""
        };
        format!(
            "{} of {}{kind}",
            format::seconds(self.elapsed_s.min(planned_s)),
            format::seconds(planned_s)
        )
    }

    /// Everything in one line, for a log.
    pub(super) fn line(&self) -> String {
        let mut parts = vec![format!("{} bots", format::count(self.bots.into()))];
        if self.bots_lost > 0 {
            parts.push(format!("{} lost", format::count(self.bots_lost)));
        }
        parts.push(format!("{} inputs/s", format::number(self.per_second[0])));
        if let Some((name, &[p50, p99])) = self.latencies.first().zip(self.all.latencies_ns.first())
        {
            parts.push(format!(
                "{} p50 {} p99 {}",
                printable(name),
                or_none(p50, time),
                or_none(p99, time)
            ));
        }
        parts.extend(
            self.tick_p99_ns
                .latest()
                .map(|p99| format!("tick p99 {}", time(p99))),
        );
        parts.extend(
            self.all
                .agreement()
                .map(|share| format!("hit agreement {}", percent(share))),
        );
        let lag = self.lag_p99_ns.filter(|_| !self.info.is_virtual);
        parts.extend(lag.map(|p99| format!("swarm lag p99 {}", time(p99))));
        format!(
            "[{}] {}: {}",
            self.clock(),
            self.activity(),
            parts.join(", ")
        )
    }
}

impl ProfilePulse {
    fn update(&mut self, measured: &[&Measurements], latencies: &[String]) {
        self.latencies_ns = latencies
            .iter()
            .map(|name| percentiles(measured, name))
            .collect();
        self.trend
            .push(self.latencies_ns.first().and_then(|first| first[1]));
        self.seen_hit = self
            .seen_hit
            .saturating_add(counter(measured, "shots_seen_hit"));
        self.confirmed = self
            .confirmed
            .saturating_add(counter(measured, "shots_confirmed"));
    }

    /// Over the run so far: one second has too few hits.
    pub(super) fn agreement(&self) -> Option<f64> {
        (self.seen_hit > 0).then(|| self.confirmed as f64 / self.seen_hit as f64)
    }
}

impl Trend {
    fn push(&mut self, value: Option<f64>) {
        if self.0.len() == HISTORY_SECONDS {
            self.0.pop_front();
        }
        self.0.push_back(value);
    }

    pub(super) fn latest(&self) -> Option<f64> {
        *self.0.back()?
    }
}

impl Load {
    fn update(&mut self, usage: Option<ProcessUsage>, now_s: f64) {
        let Some(usage) = usage.filter(|_| now_s > self.read_at_s) else {
            return;
        };
        let before_s = self.usage.map_or(0.0, |before| before.cpu_s);
        self.cpu = Some((usage.cpu_s - before_s).max(0.0) / (now_s - self.read_at_s));
        (self.usage, self.read_at_s) = (Some(usage), now_s);
    }
}

fn counter(measured: &[&Measurements], name: &str) -> u64 {
    measured
        .iter()
        .fold(0, |sum, one| sum.saturating_add(one.counter(name)))
}

/// The median and p99 of a metric, in nanoseconds.
fn percentiles(measured: &[&Measurements], metric: &str) -> [Option<f64>; 2] {
    let found = measured.iter().filter_map(|one| one.metrics.get(metric));
    let samples = Samples::from_pairs(found.flat_map(Samples::pairs).copied().collect());
    [0.5, 0.99].map(|quantile| samples.quantile(quantile).map(|nanos| nanos as f64))
}
