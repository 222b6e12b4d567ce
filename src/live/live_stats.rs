//! The figures of the last second, and a little history.

use std::collections::VecDeque;

use lagswarm_metrics::{Interval, Measurements, ProcessUsage, RunPhase, Samples, catalogue, names};
use lagswarm_report::RunInfo;
use lagswarm_report::format::{self, or_none, percent, printable, time};

const HISTORY_SECONDS: usize = 40;
const MAX_LATENCIES: usize = 2;

#[derive(Default)]
pub(super) struct LiveStats {
    pub(super) info: RunInfo,
    /// The metrics shown for each profile.
    pub(super) latencies: Vec<String>,
    pub(super) elapsed_s: f64,
    phase: Option<RunPhase>,
    stage: usize,
    pub(super) bots: u32,
    /// The bots that the server has dropped, ignored or refused so far.
    pub(super) bots_lost: u64,
    pub(super) profiles: Vec<LiveProfileStats>,
    pub(super) all: LiveProfileStats,
    /// Inputs, shots, bytes up and bytes down.
    pub(super) per_second: [f64; 4],
    pub(super) has_telemetry: bool,
    has_coarse_ticks: bool,
    pub(super) tick_ns: RecentValues,
    pub(super) tick_budget_ns: Option<f64>,
    pub(super) tick_overruns: u64,
    pub(super) lag_p99_ns: Option<f64>,
    pub(super) swarm: ProcessLoad,
    pub(super) server: ProcessLoad,
}

#[derive(Default)]
pub(super) struct LiveProfileStats {
    pub(super) name: String,
    /// The median and p99 of each of the latencies.
    pub(super) latencies_ns: Vec<[Option<f64>; 2]>,
    /// The first latency's p99.
    pub(super) trend: RecentValues,
    seen_hit: u64,
    confirmed: u64,
}

/// The latest values, the newest last.
#[derive(Default)]
pub(super) struct RecentValues(pub(super) VecDeque<Option<f64>>);

/// A process's use of its machine.
#[derive(Default)]
pub(super) struct ProcessLoad {
    /// In cores.
    pub(super) cpu: Option<f64>,
    pub(super) usage: Option<ProcessUsage>,
    read_at_s: f64,
}

impl LiveStats {
    pub(super) fn new(info: &RunInfo) -> Self {
        let named = |name: &str| LiveProfileStats {
            name: name.into(),
            ..LiveProfileStats::default()
        };
        let latencies = info.latencies().into_iter().take(MAX_LATENCIES);
        let profiles = info.profiles.iter().map(|profile| named(&profile.name));
        Self {
            latencies: latencies.map(String::from).collect(),
            profiles: profiles.collect(),
            all: named("all"),
            info: info.clone(),
            ..Self::default()
        }
    }

    pub(super) fn update(&mut self, interval: &Interval) {
        (self.phase, self.stage, self.bots) = (Some(interval.phase), interval.stage, interval.bots);
        self.elapsed_s = interval.end.as_micros() as f64 / 1e6;
        // The drain is short and thin, and would only make the figures jump.
        if interval.phase == RunPhase::Drain {
            return;
        }
        let everyone: Vec<_> = interval.profiles.values().collect();
        self.all.update(&everyone, &self.latencies);
        for profile in &mut self.profiles {
            let own = interval.profiles.get(&profile.name);
            profile.update(own.as_slice(), &self.latencies);
        }
        let counters = everyone.iter().flat_map(|measured| &measured.counters);
        let losses = counters.filter(|(name, _)| {
            matches!(name.as_str(), names::BOTS_DROPPED | names::BOTS_IGNORED)
                || catalogue::member_of(names::CONNECT_FAILURES, name).is_some()
        });
        self.bots_lost += losses.map(|(_, count)| count).sum::<u64>();
        let seconds = (interval.end - interval.start).as_secs_f64().max(1e-6);
        let rates = [
            names::INPUTS_SENT,
            names::SHOTS_FIRED,
            names::BYTES_SENT,
            names::BYTES_RECEIVED,
        ];
        self.per_second = rates.map(|name| counter(&everyone, name) as f64 / seconds);
        [_, self.lag_p99_ns] = percentiles(&everyone, names::GENERATOR_LAG);
        self.swarm.update(interval.swarm_process, self.elapsed_s);
        self.update_server(interval);
    }

    fn update_server(&mut self, interval: &Interval) {
        let server = interval.server.as_ref();
        self.has_telemetry |= server.is_some();
        let tick = server.and_then(|server| server.metric(names::TICK));
        self.has_coarse_ticks |= tick.is_some_and(Samples::is_coarse);
        let tick_ns = match self.has_coarse_ticks {
            true => tick.and_then(Samples::mean),
            false => percentiles(server.as_slice(), names::TICK)[1],
        };
        self.tick_ns.push(tick_ns);
        let budget = interval.tick_budget_ns.map(|budget| budget as f64);
        self.tick_budget_ns = budget.or(self.tick_budget_ns);
        add_counter(
            &mut self.tick_overruns,
            server.as_slice(),
            names::TICK_OVERRUNS,
        );
        self.server.update(interval.server_process, self.elapsed_s);
    }

    /// What `tick_ns` holds. Of coarse samples, only the mean is exact.
    pub(super) fn tick_figure(&self) -> &'static str {
        if self.has_coarse_ticks { "mean" } else { "p99" }
    }

    /// What the run is doing.
    pub(super) fn activity(&self) -> String {
        let stages = &self.info.stages;
        let stage = stages.get(self.stage).filter(|_| stages.len() > 1);
        match (self.phase, stage) {
            (None, _) => "starting".into(),
            (Some(RunPhase::Ramp), _) => "ramp".into(),
            (Some(RunPhase::Drain), _) => "finishing".into(),
            (Some(RunPhase::Measured), Some(stage)) => printable(stage),
            (Some(RunPhase::Measured), None) => "measuring".into(),
        }
    }

    pub(super) fn clock(&self) -> String {
        let planned_s = self.info.planned.as_secs_f64();
        let [elapsed, planned] = [self.elapsed_s.min(planned_s), planned_s].map(format::seconds);
        match self.info.is_virtual {
            true => format!("{elapsed} of {planned}, virtual"),
            false => format!("{elapsed} of {planned}"),
        }
    }

    /// Everything in one line, for a log.
    pub(super) fn line(&self) -> String {
        let mut parts = vec![format!("{} bots", format::count(self.bots.into()))];
        if self.bots_lost > 0 {
            parts.push(format!("{} lost", format::count(self.bots_lost)));
        }
        parts.push(format!("{} inputs/s", format::number(self.per_second[0])));
        if let Some((name, pair)) = self.latencies.first().zip(self.all.latencies_ns.first()) {
            let [p50, p99] = pair.map(|value| or_none(value, time));
            parts.push(format!("{} p50 {p50} p99 {p99}", printable(name)));
        }
        let (tick, agreement) = (self.tick_ns.latest(), self.all.agreement());
        parts.extend(tick.map(|tick| format!("tick {} {}", self.tick_figure(), time(tick))));
        parts.extend(agreement.map(|share| format!("hit agreement {}", percent(share))));
        let lag = self.lag_p99_ns.filter(|_| !self.info.is_virtual);
        parts.extend(lag.map(|p99| format!("swarm lag p99 {}", time(p99))));
        let (clock, activity) = (self.clock(), self.activity());
        format!("[{clock}] {activity}: {}", parts.join(", "))
    }
}

impl LiveProfileStats {
    fn update(&mut self, measured: &[&Measurements], latencies: &[String]) {
        let latencies = latencies.iter().map(|name| percentiles(measured, name));
        self.latencies_ns = latencies.collect();
        let first_p99 = self.latencies_ns.first().and_then(|first| first[1]);
        self.trend.push(first_p99);
        add_counter(&mut self.seen_hit, measured, names::SHOTS_SEEN_HIT);
        add_counter(&mut self.confirmed, measured, names::SHOTS_CONFIRMED);
    }

    /// The hit agreement of the whole run so far, because one second has too few hits.
    pub(super) fn agreement(&self) -> Option<f64> {
        (self.seen_hit > 0).then(|| self.confirmed as f64 / self.seen_hit as f64)
    }
}

impl RecentValues {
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

impl ProcessLoad {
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
    let counts = measured.iter().map(|one| one.counter(name));
    counts.fold(0, u64::saturating_add)
}

fn add_counter(total: &mut u64, measured: &[&Measurements], name: &str) {
    *total = total.saturating_add(counter(measured, name));
}

/// The median and p99 of a metric, in nanoseconds.
fn percentiles(measured: &[&Measurements], metric: &str) -> [Option<f64>; 2] {
    let found = measured.iter().filter_map(|one| one.metrics.get(metric));
    let samples = Samples::from_pairs(found.flat_map(Samples::pairs).copied().collect());
    [0.5, 0.99].map(|quantile| samples.quantile(quantile).map(|nanos| nanos as f64))
}
