//! Turns the growing totals of one mapping's series into what they gained since the last scrape.

use std::collections::BTreeMap;

use lagswarm_metrics::telemetry::TelemetryRecord;
use lagswarm_metrics::{SampleRange, Samples, SeriesKind, catalogue};

use super::page::{Distribution, Labels, MAX_SERIES, MetricFamily, MetricsPage};
use crate::config::SeriesMapping;

/// The ends of a name that tell its unit, with that unit in nanoseconds.
const UNITS: [(&[&str], f64); 4] = [
    (&["_seconds", "_secs", "_sec"], 1e9),
    (&["_milliseconds", "_millis", "_ms"], 1e6),
    (&["_microseconds", "_micros", "_us"], 1e3),
    (&["_nanoseconds", "_nanos", "_ns"], 1.0),
];

/// A sum over several workers wavers in its last digits, with the order of adding.
const SUM_SLACK: f64 = 1e-9;

pub(super) struct SeriesDeltas {
    mapping: SeriesMapping,
    /// The totals at the last scrape that had each series. A counter is one bucket.
    totals: BTreeMap<Labels, Distribution>,
    /// Until then, a new series may hold what was measured before the run.
    has_baseline: bool,
    has_matched: bool,
    is_listed: bool,
    /// Whether the name has had any series, matching or not.
    has_had_series: bool,
    /// Whether a total has fallen, which loses what it gained between its last scrape and then.
    pub(super) was_reset: bool,
    problem: Option<String>,
}

impl SeriesDeltas {
    pub(super) fn new(mapping: SeriesMapping) -> Self {
        Self {
            mapping,
            totals: BTreeMap::new(),
            has_baseline: false,
            has_matched: false,
            is_listed: false,
            has_had_series: false,
            was_reset: false,
            problem: None,
        }
    }

    /// After a restart every total counts from 0, even one that is higher than before.
    pub(super) fn restart(&mut self) {
        self.totals.clear();
    }

    pub(super) fn add_to(&mut self, record: &mut TelemetryRecord, page: &MetricsPage<'_>) {
        let family = page.family(&self.mapping.selector.name);
        let added = family.and_then(|family| family.map_or(Ok(()), |it| self.add(record, it)));
        match added {
            Ok(()) => self.has_baseline = true,
            Err(problem) => drop(self.problem.get_or_insert(problem)),
        }
    }

    fn add(&mut self, record: &mut TelemetryRecord, family: MetricFamily) -> Result<(), String> {
        self.is_listed = true;
        self.check_kind(&family)?;
        let name = self.mapping.name.clone();
        match family {
            MetricFamily::Gauge(levels) => {
                // A room that is gone has no players, so a series that has vanished counts as 0.
                let sum = self.selected(levels).into_values().fold(0.0, |a, b| a + b);
                if self.has_matched && sum.is_finite() {
                    record.gauges.insert(name, sum);
                }
            }
            MetricFamily::Counter(totals) => {
                // If other series exist but none of ours, a label may be misspelt, so it is not 0.
                let is_unused = totals.is_empty();
                let as_bucket = |(labels, total): (_, f64)| {
                    let buckets = vec![(f64::INFINITY, total.floor())];
                    total.is_finite().then_some((
                        labels,
                        Distribution {
                            buckets,
                            sum: total,
                        },
                    ))
                };
                let totals = totals.into_iter().filter_map(as_bucket).collect();
                let gains = self.gains(totals);
                let gain: f64 = gains.iter().map(|gain| gain.buckets[0].1).sum();
                if self.has_matched || is_unused {
                    record.measurements.count(&name, gain as u64);
                }
            }
            MetricFamily::Distribution(totals) => {
                let samples = to_samples(&self.gains(totals), self.unit_ns());
                if !samples.is_empty() {
                    record.measurements.metrics.insert(name, samples);
                }
            }
        }
        Ok(())
    }

    fn check_kind(&self, family: &MetricFamily) -> Result<(), String> {
        let SeriesMapping { name, selector, .. } = &self.mapping;
        let kind = match family {
            MetricFamily::Distribution(_) => SeriesKind::Metric,
            MetricFamily::Counter(_) => SeriesKind::Counter,
            MetricFamily::Gauge(_) => SeriesKind::Gauge,
        };
        let word = |kind| match kind {
            SeriesKind::Metric => "a histogram or a summary",
            SeriesKind::Counter => "a counter",
            SeriesKind::Gauge => "a gauge",
        };
        let with_unit = self.mapping.unit.map(|_| SeriesKind::Metric);
        match catalogue::find(name).map(|entry| entry.kind).or(with_unit) {
            Some(needed) if needed != kind => Err(format!(
                "`{name}` needs {}, but `{selector}` is {}",
                word(needed),
                word(kind)
            )),
            _ => Ok(()),
        }
    }

    fn unit_ns(&mut self) -> f64 {
        let SeriesMapping {
            name,
            selector,
            unit,
        } = &self.mapping;
        let is_named = |ends: &[&str]| ends.iter().any(|end| selector.name.ends_with(end));
        let named = UNITS.iter().find(|it| is_named(it.0)).map(|it| it.1);
        let unit_ns = unit.map(|unit| unit.as_nanos() as f64).or(named);
        unit_ns.unwrap_or_else(|| {
            self.problem.get_or_insert_with(|| {
                format!("`{name}` is read as seconds, since its series names no unit; give `unit`")
            });
            1e9
        })
    }

    fn selected<T>(&mut self, mut all: BTreeMap<Labels, T>) -> BTreeMap<Labels, T> {
        self.has_had_series |= !all.is_empty();
        all.retain(|labels, _| self.mapping.selector.matches(labels));
        self.has_matched |= !all.is_empty();
        all
    }

    /// What each selected series gained. Each is followed alone, since one may be reset alone.
    fn gains(&mut self, totals: BTreeMap<Labels, Distribution>) -> Vec<Distribution> {
        let totals = self.selected(totals);
        if self.totals.len() > MAX_SERIES {
            self.totals.retain(|labels, _| totals.contains_key(labels));
        }
        let mut gains = Vec::new();
        for (labels, now) in totals {
            let gain = match self.totals.get(&labels).map(|before| gain(before, &now)) {
                // A library without locks may show a sample's time before its count.
                Some(Some(gain)) if gain.buckets.iter().all(|bucket| bucket.1 == 0.0) => continue,
                Some(Some(gain)) => gain,
                Some(None) => {
                    self.was_reset = true;
                    now.clone()
                }
                None => now.clone(),
            };
            gains.extend(self.has_baseline.then_some(gain));
            self.totals.insert(labels, now);
        }
        gains
    }

    pub(super) fn remark(&self) -> Option<String> {
        let SeriesMapping { name, selector, .. } = &self.mapping;
        let why = match (self.is_listed, self.has_matched) {
            _ if self.problem.is_some() => return self.problem.clone(),
            (false, _) => format!("the page has no `{}`", selector.name),
            (true, false) if self.has_had_series => format!("no series matched `{selector}`"),
            (true, _) => return None,
        };
        Some(format!("`{name}` has no data, because {why}"))
    }
}

/// Returns `None` if the series has been reset.
fn gain(before: &Distribution, now: &Distribution) -> Option<Distribution> {
    let pairs = before.buckets.iter().zip(&now.buckets);
    let gains = pairs
        .map(|(old, new)| (old.0 == new.0 && old.1 <= new.1).then_some((new.0, new.1 - old.1)));
    let is_same =
        before.buckets.len() == now.buckets.len() && before.sum <= now.sum * (1.0 + SUM_SLACK);
    Some(Distribution {
        buckets: gains.collect::<Option<_>>().filter(|_| is_same)?,
        sum: (now.sum - before.sum).max(0.0),
    })
}

fn to_samples(gains: &[Distribution], unit_ns: f64) -> Samples {
    let nanos = |value: f64| (value * unit_ns).round() as u64;
    let mut ranges = Vec::new();
    for gain in gains {
        let (mut low, mut below) = (0, 0);
        let total = gain.buckets.last().map_or(0.0, |all| all.1);
        for &(edge, count) in &gain.buckets {
            let high = (edge < f64::INFINITY).then(|| nanos(edge));
            let count = (count.min(total) as u64).max(below);
            ranges.push((SampleRange::new(low, high), count - below));
            (low, below) = (nanos(edge), count);
        }
    }
    Samples::from_ranges(ranges, nanos(gains.iter().map(|gain| gain.sum).sum()))
}
