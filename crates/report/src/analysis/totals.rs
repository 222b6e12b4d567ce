//! A run's sums: in all, by profile and by stage.

use std::collections::BTreeMap;

use lagswarm_metrics::names::{TICK_OVERRUNS, TICKS};
use lagswarm_metrics::{DenseSamples, Measurements, ProcessUsage, RunPhase, Samples};
use serde::Serialize;

use super::offset::{NoOffset, RewindOffset};
use super::rates::RateMonitor;
use crate::store::interval::{MeasurementsBySource, StoredInterval, add_counters, join_by_name};

/// Histograms by name, while they are being added up.
#[derive(Clone, Debug, Default)]
struct OpenMetrics(BTreeMap<String, DenseSamples>);

impl OpenMetrics {
    /// Adds those of the metrics that count toward the results in `interval`.
    fn add(&mut self, measured: &Measurements, interval: &StoredInterval) {
        let counted = measured.metrics.iter().filter(|it| interval.measures(it.0));
        join_by_name(&mut self.0, counted, DenseSamples::add);
    }

    fn take(&mut self) -> BTreeMap<String, Samples> {
        let sums = std::mem::take(&mut self.0).into_iter();
        sums.map(|(name, mut sum)| (name, sum.take())).collect()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RunTotals {
    /// Counters of the whole run; metrics and gauges without the ramp. It is incomplete until `close`.
    pub(crate) by_source: MeasurementsBySource,
    profile_metrics: BTreeMap<String, OpenMetrics>,
    server_metrics: OpenMetrics,
    /// The sum over all profiles and the server. It is empty until `close`.
    pub(crate) overall: Measurements,
    /// Counters of the measured time alone, for rates.
    pub(crate) measured_counters: MeasurementsBySource,
    pub(crate) measured_us: u64,
    pub(crate) elapsed_us: u64,
    /// Bots in the game, summed over the seconds of measured time.
    bot_seconds: f64,
    /// The longest stretch of measured time without telemetry.
    pub(crate) longest_silence_us: u64,
    silence_us: u64,
    pub(crate) tick_budget_ns: Option<u64>,
    pub(crate) rates: RateMonitor,
    pub(crate) swarm_process: Option<ProcessUsage>,
    pub(crate) server_process: Option<ProcessUsage>,
    /// The first explanation given for each counter.
    pub(crate) causes: BTreeMap<String, String>,
    /// Empty for a run of one stage.
    pub(crate) stages: Vec<StageTotals>,
    /// The last stage's histograms. Earlier stages keep only their figures.
    stage_metrics: OpenMetrics,
    stage_counters: Measurements,
}

/// One stage, as `summary.json` gives it.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct StageTotals {
    #[serde(skip)]
    index: usize,
    pub(crate) name: String,
    pub(crate) start_s: f64,
    pub(crate) end_s: f64,
    pub(crate) peak_bots: u32,
    pub(crate) metrics: BTreeMap<String, MetricSummary>,
    pub(crate) counters: BTreeMap<String, u64>,
}

/// A metric in milliseconds. A figure is `None` without samples, and if only its range is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct MetricSummary {
    pub(crate) count: u64,
    pub(crate) min: Option<f64>,
    pub(crate) mean: Option<f64>,
    pub(crate) p50: Option<f64>,
    pub(crate) p90: Option<f64>,
    pub(crate) p99: Option<f64>,
    #[serde(rename = "p99.9")]
    pub(crate) p99_9: Option<f64>,
    pub(crate) max: Option<f64>,
    /// Where samples are coarse, the two ends of each figure that they leave open.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) ranges: BTreeMap<&'static str, [f64; 2]>,
}

impl MetricSummary {
    fn of(samples: &Samples) -> Self {
        let millis = |nanos: Option<f64>| nanos.map(|nanos| nanos / 1e6);
        let mut ranges = BTreeMap::new();
        let mut figure = |name, percent| {
            let [low, high] = samples.percentile_range(percent, 0)?.map(|it| it / 1e6);
            if low < high {
                ranges.insert(name, [low, high]);
            }
            (low == high).then_some(low)
        };
        Self {
            count: samples.count(),
            min: figure("min", 0.0).and(millis(samples.min())),
            mean: millis(samples.mean()),
            p50: figure("p50", 50.0),
            p90: figure("p90", 90.0),
            p99: figure("p99", 99.0),
            p99_9: figure("p99.9", 99.9),
            max: figure("max", 100.0),
            ranges,
        }
    }

    /// The two ends of its p99, in nanoseconds.
    pub(crate) fn p99_range(&self) -> Option<[f64; 2]> {
        let range = self.p99.map(|p99| [p99; 2]);
        Some((range.or(self.ranges.get("p99").copied())?).map(|millis| millis * 1e6))
    }

    pub(crate) fn of_each(measured: &Measurements) -> BTreeMap<String, Self> {
        let summarise = |(name, samples): (&String, _)| (name.clone(), Self::of(samples));
        measured.metrics.iter().map(summarise).collect()
    }
}

impl RunTotals {
    pub(crate) fn add(&mut self, interval: &StoredInterval) {
        let sources = &interval.by_source;
        join_by_name(
            &mut self.profile_metrics,
            &sources.profiles,
            |sums, measured| {
                sums.add(measured, interval);
            },
        );
        if let Some(measured) = &sources.server {
            self.server_metrics.add(measured, interval);
        }
        match interval.phase {
            RunPhase::Measured => self.add_measured(interval),
            RunPhase::Ramp | RunPhase::Drain => self.by_source.join(sources, add_counters),
        }
        self.elapsed_us = self.elapsed_us.max(interval.end_us);
        self.tick_budget_ns = interval.tick_budget_ns.or(self.tick_budget_ns);
        self.swarm_process = interval.swarm_process.or(self.swarm_process);
        self.server_process = interval.server_process.or(self.server_process);
        for (counter, cause) in &interval.causes {
            self.causes.entry(counter.clone()).or_insert(cause.clone());
        }
    }

    fn add_measured(&mut self, interval: &StoredInterval) {
        self.by_source.join_gauges(&interval.by_source);
        self.measured_counters
            .join(&interval.by_source, add_counters);
        self.measured_us = self.measured_us.saturating_add(interval.length_us());
        self.bot_seconds += f64::from(interval.bots) * interval.length_us() as f64 / 1e6;
        self.silence_us = match interval.by_source.server {
            Some(_) => 0,
            None => self.silence_us.saturating_add(interval.length_us()),
        };
        self.longest_silence_us = self.longest_silence_us.max(self.silence_us);
    }

    /// `overall` is the sum of the interval's measurements that count toward the results.
    pub(crate) fn add_to_stage(
        &mut self,
        interval: &StoredInterval,
        overall: &Measurements,
        names: &[String],
    ) {
        let (index, range) = (interval.stage, interval.time_range());
        if self.stages.last().is_none_or(|last| last.index < index) {
            self.close_stage();
            let unnamed = || format!("stage {}", index.saturating_add(1));
            self.stages.push(StageTotals {
                index,
                name: names.get(index).cloned().unwrap_or_else(unnamed),
                start_s: range.from_s,
                ..StageTotals::default()
            });
        }
        self.stage_metrics.add(overall, interval);
        add_counters(&mut self.stage_counters, overall);
        if interval.phase != RunPhase::Drain
            && let Some(stage) = self.stages.last_mut()
        {
            stage.end_s = range.to_s;
            stage.peak_bots = stage.peak_bots.max(interval.peak_bots).max(interval.bots);
        }
    }

    /// Call this once, after the last interval.
    pub(crate) fn close(&mut self) {
        self.close_stage();
        self.by_source.join(&self.measured_counters, add_counters);
        for (name, mut metrics) in std::mem::take(&mut self.profile_metrics) {
            self.by_source.profiles.entry(name).or_default().metrics = metrics.take();
        }
        if let Some(server) = &mut self.by_source.server {
            server.metrics = self.server_metrics.take();
        }
        self.overall = self.by_source.overall();
    }

    fn close_stage(&mut self) {
        let mut measured = std::mem::take(&mut self.stage_counters);
        measured.metrics = self.stage_metrics.take();
        if let Some(stage) = self.stages.last_mut() {
            stage.metrics = MetricSummary::of_each(&measured);
            stage.counters = measured.counters;
        }
    }

    pub(crate) fn rewind_offset(&self) -> Result<RewindOffset, NoOffset> {
        RewindOffset::of_profiles(self.by_source.profiles.values())
    }

    pub(crate) fn has_telemetry(&self) -> bool {
        self.by_source.server.is_some()
    }

    pub(crate) fn counter(&self, name: &str) -> u64 {
        self.overall.total(name)
    }

    /// A percentile of a metric over the whole run, in nanoseconds.
    pub(crate) fn percentile(&self, metric: &str, percent: f64) -> Option<f64> {
        self.overall.metric(metric)?.percentile(percent)
    }

    /// The two ends of that percentile.
    pub(crate) fn percentile_range(&self, metric: &str, percent: f64) -> Option<[f64; 2]> {
        self.overall.metric(metric)?.percentile_range(percent, 0)
    }

    /// Returns `None` when the server did not report its ticks or their budget.
    pub(crate) fn overrun_rate(&self) -> Option<f64> {
        self.share(TICK_OVERRUNS, TICKS)
            .filter(|_| self.by_source.has_server_counter(TICK_OVERRUNS))
    }

    /// A counter's gain for each bot and second of the measured time.
    pub(crate) fn per_bot_second(&self, counter: &str) -> Option<f64> {
        let gain = self.measured_counters.overall().total(counter);
        (self.bot_seconds > 0.0).then(|| gain as f64 / self.bot_seconds)
    }

    /// `None` when `whole` is 0.
    pub(crate) fn share(&self, part: &str, whole: &str) -> Option<f64> {
        let whole = self.counter(whole);
        (whole > 0).then(|| self.counter(part) as f64 / whole as f64)
    }
}
