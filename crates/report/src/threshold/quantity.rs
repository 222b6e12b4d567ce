//! The figures that a threshold can name, and how each is read from measurements.

use std::collections::BTreeMap;

use lagswarm_metrics::names::{
    BOTS_DROPPED, BOTS_JOINED, BOTS_STARTED, HITS_BEHIND_COVER, HITS_COVER_CHECKED,
    INPUTS_SCHEDULED, INPUTS_SENT, POSSIBLE_OVERRUNS, SHOTS_CONFIRMED, SHOTS_DENIED_MISMATCH,
    SHOTS_SEEN_HIT, TICK_OVERRUNS, TICKS, UNANSWERED, VIEW_FROZEN_US, VIEW_US,
};
use lagswarm_metrics::shifts::ShiftCounts;
use lagswarm_metrics::{Measurements, Samples, catalogue, saturating_sum};

use crate::analysis::offset::{NoOffset, RewindOffset};
use crate::format;
use crate::store::interval::MeasurementsBySource;

/// Ratios with names of their own: the name, the part and the whole.
pub(crate) const RATIOS: [(&str, &str, &str); 8] = [
    ("hit_agreement", SHOTS_CONFIRMED, SHOTS_SEEN_HIT),
    ("mismatch_rate", SHOTS_DENIED_MISMATCH, SHOTS_SEEN_HIT),
    ("frozen_view_rate", VIEW_FROZEN_US, VIEW_US),
    ("behind_cover_rate", HITS_BEHIND_COVER, HITS_COVER_CHECKED),
    ("tick_overrun_rate", TICK_OVERRUNS, TICKS),
    ("input_send_rate", INPUTS_SENT, INPUTS_SCHEDULED),
    ("join_rate", BOTS_JOINED, BOTS_STARTED),
    ("drop_rate", BOTS_DROPPED, BOTS_STARTED),
];

pub(crate) const REWIND_OFFSET: &str = "rewind_offset_ms";
/// The largest offset of any profile, without its sign.
pub(super) const REWIND_OFFSET_SIZE: &str = "rewind_offset_ms.abs";

/// A metric's or a counter's name, and who measures it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MeasuredName {
    pub(super) name: String,
    pub(super) on_server: bool,
    /// Whether it stands for the sum of the counters `NAME.MEMBER`.
    pub(super) is_family: bool,
    /// Whether telemetry without it means a count of 0.
    pub(super) is_zero_if_absent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Statistic {
    Count,
    Min,
    Mean,
    Max,
    Percentile(f64),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Quantity {
    Metric(MeasuredName, Statistic),
    Counter(MeasuredName),
    /// A counter's gain in a second of measured time.
    Rate(MeasuredName),
    Ratio(MeasuredName, MeasuredName),
    /// The least, the mean or the most of a gauge's readings.
    Gauge(MeasuredName, Statistic),
    /// The rewind's offset. Its name is that of the mismatches which it causes.
    Offset {
        mismatches: MeasuredName,
        is_size: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Millis,
    /// Milliseconds that may be negative.
    Offset,
    Count,
    PerSecond,
    Fraction,
    /// A gauge's level, in whatever unit it has.
    Number,
}

impl Unit {
    pub(crate) fn show(self, value: f64) -> String {
        match self {
            Self::Millis => format::time(value * 1e6),
            Self::Offset => format::offset(value),
            Self::Count => format::count(value as u64),
            Self::PerSecond => format!("{}/s", format::number(value)),
            Self::Fraction => format::percent(value),
            Self::Number => format::number(value),
        }
    }

    /// A figure of which only two ends may be known.
    pub(crate) fn show_range(self, [low, high]: [f64; 2]) -> String {
        match self {
            _ if low == high => self.show(low),
            Self::Millis => format::time_between([low * 1e6, high * 1e6]),
            _ => format!("{} to {}", self.show(low), self.show(high)),
        }
    }

    /// A change, such as `+12.5%`. A share changes by percentage points.
    pub(crate) fn show_change(self, before: f64, after: f64) -> String {
        let sign = if after > before { "+" } else { "-" };
        let size = (after - before).abs();
        match self {
            _ if size == 0.0 => "same".into(),
            Self::Fraction => format!("{sign}{} points", format::number(size * 100.0)),
            Self::Offset => format::offset(after - before),
            _ if before == 0.0 => format!("{sign}{}", self.show(size)),
            _ => format!("{sign}{}", format::percent(size / before.abs())),
        }
    }
}

/// The sums from which a quantity is computed. Unlike its value, they can be added up.
#[derive(Clone, Debug, Default)]
pub(crate) struct QuantitySums {
    pub(crate) samples: Samples,
    /// The samples that never came, which are slower than all the others.
    pub(super) unanswered: u64,
    /// How long bots had waited in vain, at the end of each interval without a sample.
    pub(super) silences: Samples,
    pub(super) part: u64,
    /// How much larger the part may be.
    possible_part: u64,
    whole: u64,
    /// A gauge's readings, in the order of time.
    readings: Vec<f64>,
    /// The retraced shots, by profile.
    shifts: BTreeMap<String, ShiftCounts>,
    pub(super) measured_us: u64,
    /// How many intervals reported the quantity. With none, a count is unknown and not 0.
    reports: u64,
}

impl QuantitySums {
    pub(super) fn of_unanswered(unanswered: u64) -> Self {
        Self {
            unanswered,
            reports: 1,
            ..Self::default()
        }
    }

    /// The two ends of a statistic other than the count. It is infinite if it falls on an answer
    /// that never came.
    fn time_ns(&self, statistic: Statistic) -> Option<[f64; 2]> {
        let (samples, silence) = (&self.samples, self.silences.max());
        let exact = match statistic {
            _ if samples.is_empty() && self.unanswered == 0 => silence,
            Statistic::Percentile(percent) => {
                return samples.percentile_range(percent, self.unanswered);
            }
            Statistic::Min if samples.is_coarse() => return samples.percentile_range(0.0, 0),
            Statistic::Max if samples.is_coarse() => return samples.percentile_range(100.0, 0),
            Statistic::Min => samples.min().or(Some(f64::INFINITY)),
            _ if self.unanswered > 0 => Some(f64::INFINITY),
            Statistic::Mean => samples.mean(),
            _ => Some(samples.max()?.max(silence.unwrap_or(0.0))),
        };
        exact.map(|nanos| [nanos; 2])
    }

    fn level(&self, statistic: Statistic) -> Option<f64> {
        let readings = self.readings.iter().copied();
        match statistic {
            Statistic::Min => readings.reduce(f64::min),
            Statistic::Max => readings.reduce(f64::max),
            _ => Some(readings.reduce(|a, b| a + b)? / self.readings.len() as f64),
        }
    }

    pub(super) fn offset(&self) -> Result<RewindOffset, NoOffset> {
        RewindOffset::overall(self.shifts.values())
    }

    pub(super) fn is_reported(&self) -> bool {
        self.reports > 0
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.readings.extend(&other.readings);
        self.samples.merge(&other.samples);
        self.silences.merge(&other.silences);
        self.combine(other, u64::saturating_add);
    }

    /// `other` must be the earliest of what was added and is still here.
    pub(super) fn subtract(&mut self, other: &Self) {
        (self.readings).drain(..other.readings.len().min(self.readings.len()));
        self.samples.subtract(&other.samples);
        self.silences.subtract(&other.silences);
        self.combine(other, u64::saturating_sub);
    }

    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        self.unanswered = operation(self.unanswered, other.unanswered);
        for (profile, counts) in &other.shifts {
            self.shifts
                .entry(profile.clone())
                .or_default()
                .combine(counts, operation);
        }
        self.part = operation(self.part, other.part);
        self.possible_part = operation(self.possible_part, other.possible_part);
        self.whole = operation(self.whole, other.whole);
        self.measured_us = operation(self.measured_us, other.measured_us);
        self.reports = operation(self.reports, other.reports);
    }
}

impl Quantity {
    pub(crate) fn unit(&self) -> Unit {
        match self {
            Self::Metric(_, Statistic::Count) | Self::Counter(_) => Unit::Count,
            Self::Metric(..) => Unit::Millis,
            Self::Rate(_) => Unit::PerSecond,
            Self::Ratio(..) => Unit::Fraction,
            Self::Gauge(..) => Unit::Number,
            Self::Offset { .. } => Unit::Offset,
        }
    }

    pub(super) fn is_time(&self) -> bool {
        self.unit() == Unit::Millis
    }

    /// Whether it is a sum over time, and so depends on how much time it covers.
    pub(super) fn is_total(&self) -> bool {
        self.unit() == Unit::Count
    }

    /// What it measures. Of a ratio, that is the part.
    pub(super) fn subject(&self) -> &MeasuredName {
        match self {
            Self::Metric(one, _)
            | Self::Counter(one)
            | Self::Rate(one)
            | Self::Ratio(one, _)
            | Self::Gauge(one, _)
            | Self::Offset {
                mismatches: one, ..
            } => one,
        }
    }

    pub(crate) fn needs_server(&self) -> bool {
        match self {
            Self::Metric(one, _) | Self::Counter(one) | Self::Rate(one) => one.on_server,
            Self::Ratio(part, whole) => part.on_server || whole.on_server,
            Self::Gauge(..) => true,
            Self::Offset { .. } => false,
        }
    }

    /// Whether more time can only raise it.
    pub(super) fn only_grows(&self) -> bool {
        matches!(
            self,
            Self::Counter(_) | Self::Metric(_, Statistic::Count | Statistic::Max)
        )
    }

    pub(super) fn read(
        &self,
        by_source: &MeasurementsBySource,
        profile: Option<&str>,
        measured_us: u64,
    ) -> QuantitySums {
        let of = |source: &MeasuredName| -> Vec<&Measurements> {
            match (source.on_server, profile) {
                (true, _) => by_source.server.iter().collect(),
                (false, Some(profile)) => by_source.profiles.get(profile).into_iter().collect(),
                (false, None) => by_source.profiles.values().collect(),
            }
        };
        let count = |source: &MeasuredName| {
            saturating_sum(of(source).iter().map(|measured| source.count(measured)))
        };
        let mut sums = QuantitySums {
            measured_us,
            ..QuantitySums::default()
        };
        let source = match self {
            Self::Metric(source, _) => {
                for measured in of(source) {
                    if let Some(samples) = measured.metric(&source.name) {
                        sums.samples.merge(samples);
                    }
                }
                if self.is_time() && !source.on_server {
                    let name = catalogue::member(UNANSWERED, &source.name);
                    sums.unanswered = saturating_sum(of(source).iter().map(|it| it.counter(&name)));
                }
                source
            }
            Self::Counter(source) | Self::Rate(source) => {
                sums.part = count(source);
                source
            }
            Self::Ratio(part, whole) => {
                (sums.part, sums.whole) = (count(part), count(whole));
                part
            }
            Self::Gauge(source, _) => {
                sums.readings = (by_source.gauges.get(&source.name).cloned()).unwrap_or_default();
                sums.reports = sums.readings.len() as u64;
                return sums;
            }
            Self::Offset { mismatches, .. } => {
                let profiles = by_source.profiles.iter();
                let wanted = profiles.filter(|(name, _)| profile.is_none_or(|it| it == *name));
                let counts =
                    wanted.filter_map(|(name, it)| Some((name.clone(), *it.shifts.clone()?)));
                sums.shifts = counts.collect();
                mismatches
            }
        };
        if source.on_server && source.name == TICK_OVERRUNS {
            let possible = by_source.server.iter();
            sums.possible_part = possible.map(|it| it.counter(POSSIBLE_OVERRUNS)).sum();
        }
        sums.reports = source.is_reported(by_source, profile).into();
        sums
    }

    /// The least and the most that it can be, which differ only if samples are coarse. It is `None`
    /// without data.
    pub(super) fn range(&self, sums: &QuantitySums) -> Option<[f64; 2]> {
        let counts = [0, sums.possible_part].map(|more| sums.part.saturating_add(more) as f64);
        let share = |whole: f64| (whole > 0.0).then(|| counts.map(|count| count / whole));
        let samples = &sums.samples;
        let exact = match *self {
            _ if !sums.is_reported() => None,
            Self::Counter(_) => return Some(counts),
            Self::Rate(_) => return share(sums.measured_us as f64 / 1e6),
            Self::Ratio(..) => return share(sums.whole as f64),
            Self::Gauge(_, statistic) => sums.level(statistic),
            Self::Offset { is_size: false, .. } => Some(sums.offset().ok()?.ms),
            Self::Offset { is_size: true, .. } => {
                let profiles = sums.shifts.values().map(RewindOffset::of);
                let all: Vec<_> = profiles.chain([sums.offset()]).collect();
                // A profile whose verdicts no shift explains may be further off than any other.
                let known = all
                    .iter()
                    .flatten()
                    .filter(|_| !all.contains(&Err(NoOffset::Unexplained)));
                known.map(|it| it.ms.abs()).reduce(f64::max)
            }
            Self::Metric(_, Statistic::Count) => {
                (!samples.is_empty()).then(|| samples.count() as f64)
            }
            Self::Metric(_, statistic) => return Some(sums.time_ns(statistic)?.map(|it| it / 1e6)),
        };
        exact.map(|value| [value; 2])
    }

    /// It is `None` without data, and if only a range is known.
    pub(super) fn value(&self, sums: &QuantitySums) -> Option<f64> {
        exact_value(self.range(sums)?)
    }
}

/// The value of a range whose ends are the same.
pub(crate) fn exact_value([low, high]: [f64; 2]) -> Option<f64> {
    (low == high).then_some(low)
}

impl MeasuredName {
    fn count(&self, measured: &Measurements) -> u64 {
        match self.is_family {
            true => saturating_sum(measured.family(&self.name).iter().map(|member| member.1)),
            false => measured.counter(&self.name),
        }
    }

    /// Whether its absence means a count of 0.
    fn is_reported(&self, by_source: &MeasurementsBySource, profile: Option<&str>) -> bool {
        match (self.on_server, profile) {
            (true, _) if self.is_zero_if_absent => by_source.server.is_some(),
            (true, _) => by_source.has_server_counter(&self.name),
            (false, Some(profile)) => by_source.profiles.contains_key(profile),
            (false, None) => true,
        }
    }
}
