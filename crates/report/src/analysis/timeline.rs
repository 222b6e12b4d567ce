//! A run over time, in a bounded number of points.

use std::collections::BTreeMap;

use lagswarm_metrics::Phase;

use crate::slice::Slice;
use crate::tally::{Tally, member_of};
use crate::threshold::Span;

/// Past this, neighbouring points are joined. A chart is not much wider in pixels.
const MAX_POINTS: usize = 400;
const MAX_TRACKS: usize = 40;
const COUNTERS: [&str; 2] = ["bytes_sent", "bytes_received"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Timeline {
    pub(crate) points: Vec<Point>,
    /// Each point holds up to 2 to this power of slices.
    halvings: u32,
    /// Each tracked metric's place in a point.
    tracks: BTreeMap<String, usize>,
    pub(crate) ramp: Option<Span>,
}

#[derive(Clone, Debug)]
pub(crate) struct Point {
    pub(crate) span: Span,
    pub(crate) bots: u32,
    slices: u64,
    metrics: Vec<Extremes>,
    counters: [f64; COUNTERS.len()],
}

/// One metric at one point. Percentiles cannot be merged, so a point that covers several slices
/// keeps those of the worst; a spike stays visible however long the run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Extremes {
    pub(crate) p50_ns: f64,
    pub(crate) p99_ns: f64,
    pub(crate) total_ns: f64,
    pub(crate) count: f64,
}

impl Timeline {
    pub(super) fn add(&mut self, slice: &Slice, overall: &Tally) {
        // The drain is a few stragglers in a short time, which would end each curve on a cliff.
        if slice.phase == Phase::Drain {
            return;
        }
        let point = self.point(slice, overall);
        if slice.phase == Phase::Ramp {
            self.ramp.get_or_insert(point.span).to_s = point.span.to_s;
        }
        match self.points.last_mut() {
            Some(last) if last.slices < 1 << self.halvings => last.join(&point),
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

    fn point(&mut self, slice: &Slice, overall: &Tally) -> Point {
        let mut metrics = Vec::new();
        // A weapon's or a depth's share of the rewind is never drawn over time.
        let drawn = overall
            .metrics
            .iter()
            .filter(|(name, _)| member_of("rewind", name).is_none());
        for (name, samples) in drawn {
            let Some(track) = self.track(name) else {
                continue;
            };
            metrics.resize(self.tracks.len(), Extremes::default());
            metrics[track] = Extremes {
                p50_ns: samples.percentile(50.0).unwrap_or(0.0),
                p99_ns: samples.percentile(99.0).unwrap_or(0.0),
                total_ns: samples.total_ns(),
                count: samples.count() as f64,
            };
        }
        Point {
            span: Span {
                from_s: slice.start_us as f64 / 1e6,
                to_s: slice.end_us as f64 / 1e6,
            },
            bots: slice.bots,
            slices: 1,
            metrics,
            counters: COUNTERS.map(|name| overall.counter(name) as f64),
        }
    }

    fn track(&mut self, metric: &str) -> Option<usize> {
        let next = self.tracks.len();
        // However many metrics a driver has, the tick keeps its place.
        if !self.tracks.contains_key(metric) && (next < MAX_TRACKS || metric == "tick") {
            self.tracks.insert(metric.into(), next);
        }
        self.tracks.get(metric).copied()
    }

    /// `None` where the metric had no samples.
    pub(crate) fn metric<'a>(&self, point: &'a Point, name: &str) -> Option<&'a Extremes> {
        let found = point.metrics.get(*self.tracks.get(name)?);
        found.filter(|extremes| extremes.count > 0.0)
    }

    /// How many slices a point stands for.
    pub(crate) fn slices_per_point(&self) -> u64 {
        1 << self.halvings
    }
}

impl Point {
    /// The gain of one of [`COUNTERS`].
    pub(crate) fn counter(&self, name: &str) -> Option<f64> {
        Some(self.counters[COUNTERS.iter().position(|known| *known == name)?])
    }

    fn join(&mut self, next: &Self) {
        self.span.to_s = next.span.to_s;
        self.bots = next.bots;
        self.slices += next.slices;
        self.metrics.resize(
            self.metrics.len().max(next.metrics.len()),
            Extremes::default(),
        );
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
