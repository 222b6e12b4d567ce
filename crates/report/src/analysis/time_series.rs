//! A run over time, in a bounded number of points.

use std::collections::BTreeMap;

use lagswarm_metrics::catalogue::member_of;
use lagswarm_metrics::names::{BYTES_RECEIVED, BYTES_SENT, REWIND, TICK};
use lagswarm_metrics::{Measurements, RunPhase};

use crate::store::interval::StoredInterval;
use crate::time_range::TimeRange;

/// Past this, neighbouring points are joined. A chart is not much wider in pixels.
const MAX_POINTS: usize = 400;
const MAX_TRACKS: usize = 40;
const COUNTERS: [&str; 2] = [BYTES_SENT, BYTES_RECEIVED];

#[derive(Clone, Debug, Default)]
pub(crate) struct TimeSeries {
    pub(crate) points: Vec<TimeSeriesPoint>,
    /// Each point holds up to 2 to this power of intervals.
    halvings: u32,
    /// Each tracked metric's place in a point.
    tracks: BTreeMap<String, usize>,
    pub(crate) ramp: Option<TimeRange>,
}

#[derive(Clone, Debug)]
pub(crate) struct TimeSeriesPoint {
    pub(crate) range: TimeRange,
    pub(crate) bots: u32,
    intervals: u64,
    metrics: Vec<MetricPoint>,
    counters: [f64; COUNTERS.len()],
}

/// One metric at one point. Percentiles cannot be merged, so a point that covers several intervals
/// keeps those of the worst; a spike stays visible however long the run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MetricPoint {
    pub(crate) p50_ns: f64,
    pub(crate) p99_ns: f64,
    /// It is 0 except for the phases of a tick, whose means are drawn.
    pub(crate) total_ns: f64,
    pub(crate) count: f64,
}

impl TimeSeries {
    pub(crate) fn add(&mut self, interval: &StoredInterval, overall: &Measurements) {
        // The drain has few samples in a short time, so it would end each curve with a false drop.
        if interval.phase == RunPhase::Drain {
            return;
        }
        let point = self.point(interval, overall);
        if interval.phase == RunPhase::Ramp {
            self.ramp.get_or_insert(point.range).to_s = point.range.to_s;
        }
        match self.points.last_mut() {
            Some(last) if last.intervals < 1 << self.halvings => last.join(&point),
            _ => self.points.push(point),
        }
        if self.points.len() > MAX_POINTS {
            let joined = self.points.chunks(2).map(|pair| {
                let mut first = pair[0].clone();
                pair[1..].iter().for_each(|second| first.join(second));
                first
            });
            self.points = joined.collect();
            self.halvings += 1;
        }
    }

    fn point(&mut self, interval: &StoredInterval, overall: &Measurements) -> TimeSeriesPoint {
        let mut metrics = Vec::new();
        // A weapon's or a depth's share of the rewind is never drawn over time.
        for (name, samples) in &overall.metrics {
            if member_of(REWIND, name).is_some() {
                continue;
            }
            let Some(track) = self.track(name) else {
                continue;
            };
            metrics.resize(self.tracks.len(), MetricPoint::default());
            let is_phase = member_of(TICK, name).is_some();
            if !is_phase && !samples.has_shape() {
                continue;
            }
            metrics[track] = MetricPoint {
                p50_ns: samples.percentile(50.0).unwrap_or(0.0),
                p99_ns: samples.percentile(99.0).unwrap_or(0.0),
                total_ns: if is_phase { samples.total_ns() } else { 0.0 },
                count: samples.count() as f64,
            };
        }
        TimeSeriesPoint {
            range: interval.time_range(),
            bots: interval.bots,
            intervals: 1,
            metrics,
            counters: COUNTERS.map(|name| overall.total(name) as f64),
        }
    }

    fn track(&mut self, metric: &str) -> Option<usize> {
        let next = self.tracks.len();
        // However many metrics a driver has, the tick keeps its place.
        if !self.tracks.contains_key(metric) && (next < MAX_TRACKS || metric == TICK) {
            self.tracks.insert(metric.into(), next);
        }
        self.tracks.get(metric).copied()
    }

    /// `None` where the metric had no samples.
    pub(crate) fn metric<'a>(
        &self,
        point: &'a TimeSeriesPoint,
        name: &str,
    ) -> Option<&'a MetricPoint> {
        let found = point.metrics.get(*self.tracks.get(name)?);
        found.filter(|extremes| extremes.count > 0.0)
    }

    /// When the last point ends.
    pub(crate) fn end_s(&self) -> f64 {
        self.points.last().map_or(0.0, |last| last.range.to_s)
    }

    /// How many intervals a point stands for.
    pub(crate) fn intervals_per_point(&self) -> u64 {
        1 << self.halvings
    }
}

impl TimeSeriesPoint {
    /// The gain of one of [`COUNTERS`].
    pub(crate) fn counter(&self, name: &str) -> Option<f64> {
        Some(self.counters[COUNTERS.iter().position(|known| *known == name)?])
    }

    fn join(&mut self, next: &Self) {
        self.range.to_s = next.range.to_s;
        self.bots = next.bots;
        self.intervals += next.intervals;
        let tracks = self.metrics.len().max(next.metrics.len());
        self.metrics.resize(tracks, MetricPoint::default());
        for (mine, theirs) in self.metrics.iter_mut().zip(&next.metrics) {
            mine.p50_ns = mine.p50_ns.max(theirs.p50_ns);
            mine.p99_ns = mine.p99_ns.max(theirs.p99_ns);
            mine.total_ns += theirs.total_ns;
            mine.count += theirs.count;
        }
        for (mine, theirs) in self.counters.iter_mut().zip(next.counters) {
            *mine += theirs;
        }
    }
}
