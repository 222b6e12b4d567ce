//! The figures that a threshold can name, and how each is read from tallies.

use crate::distribution::{Distribution, sum};
use crate::render::format;
use crate::tally::{Tallies, Tally};

/// Ratios with names of their own: the name, the part and the whole.
pub(crate) const RATIOS: [(&str, &str, &str); 6] = [
    ("hit_agreement", "shots_confirmed", "shots_seen_hit"),
    ("mismatch_rate", "shots_denied.mismatch", "shots_seen_hit"),
    ("tick_overrun_rate", "tick_overruns", "ticks"),
    ("input_send_rate", "inputs_sent", "inputs_scheduled"),
    ("join_rate", "bots_joined", "bots_started"),
    ("drop_rate", "bots_dropped", "bots_started"),
];

/// A metric's or a counter's name, and who measures it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Source {
    pub(super) name: String,
    pub(super) on_server: bool,
    /// Whether it stands for the sum of the counters `NAME.MEMBER`.
    pub(super) is_family: bool,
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
    Metric(Source, Statistic),
    Counter(Source),
    /// A counter's gain in a second of measured time.
    Rate(Source),
    Ratio(Source, Source),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Millis,
    Count,
    PerSecond,
    Fraction,
}

impl Unit {
    pub(crate) fn show(self, value: f64) -> String {
        match self {
            Self::Millis => format::time(value * 1e6),
            Self::Count => format::count(value as u64),
            Self::PerSecond => format!("{}/s", format::number(value)),
            Self::Fraction => format::percent(value),
        }
    }
}

/// What a quantity is worked out from. Unlike its value, this can be added up.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    samples: Distribution,
    part: u64,
    whole: u64,
    pub(super) measured_us: u64,
    /// How many slices had anything to say. With none, a count is unknown and not 0.
    reports: u64,
}

impl Reading {
    pub(super) fn has_samples(&self) -> bool {
        !self.samples.is_empty()
    }

    pub(super) fn is_reported(&self) -> bool {
        self.reports > 0
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.samples.add(&other.samples);
        self.combine(other, u64::saturating_add);
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        self.samples.subtract(&other.samples);
        self.combine(other, u64::saturating_sub);
    }

    fn combine(&mut self, other: &Self, operation: fn(u64, u64) -> u64) {
        self.part = operation(self.part, other.part);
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
        }
    }

    pub(super) fn needs_server(&self) -> bool {
        match self {
            Self::Metric(source, _) | Self::Counter(source) | Self::Rate(source) => {
                source.on_server
            }
            Self::Ratio(part, whole) => part.on_server || whole.on_server,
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
        tallies: &Tallies,
        profile: Option<&str>,
        measured_us: u64,
    ) -> Reading {
        let of = |source: &Source| -> Vec<&Tally> {
            match (source.on_server, profile) {
                (true, _) => tallies.server.iter().collect(),
                (false, Some(profile)) => tallies.profiles.get(profile).into_iter().collect(),
                (false, None) => tallies.profiles.values().collect(),
            }
        };
        let count = |source: &Source| sum(of(source).iter().map(|tally| source.count(tally)));
        let mut reading = Reading {
            measured_us,
            ..Reading::default()
        };
        let reported = match self {
            Self::Metric(source, _) => {
                let found = of(source)
                    .into_iter()
                    .filter_map(|tally| tally.metric(&source.name));
                found.for_each(|samples| reading.samples.add(samples));
                source.is_reported(tallies, profile)
            }
            Self::Counter(source) | Self::Rate(source) => {
                reading.part = count(source);
                source.is_reported(tallies, profile)
            }
            Self::Ratio(part, whole) => {
                (reading.part, reading.whole) = (count(part), count(whole));
                part.is_reported(tallies, profile)
            }
        };
        reading.reports = reported.into();
        reading
    }

    /// `None` without data.
    pub(super) fn value(&self, reading: &Reading) -> Option<f64> {
        let share = |whole: f64| (whole > 0.0).then(|| reading.part as f64 / whole);
        let samples = &reading.samples;
        let millis = |nanos: Option<f64>| nanos.map(|nanos| nanos / 1e6);
        match *self {
            _ if !reading.is_reported() => None,
            Self::Counter(_) => Some(reading.part as f64),
            Self::Rate(_) => share(reading.measured_us as f64 / 1e6),
            Self::Ratio(..) => share(reading.whole as f64),
            Self::Metric(..) if samples.is_empty() => None,
            Self::Metric(_, Statistic::Count) => Some(samples.count() as f64),
            Self::Metric(_, Statistic::Min) => millis(samples.min()),
            Self::Metric(_, Statistic::Mean) => millis(samples.mean()),
            Self::Metric(_, Statistic::Max) => millis(samples.max()),
            Self::Metric(_, Statistic::Percentile(percent)) => millis(samples.percentile(percent)),
        }
    }
}

impl Source {
    fn count(&self, tally: &Tally) -> u64 {
        match self.is_family {
            true => sum(tally.family(&self.name).iter().map(|member| member.1)),
            false => tally.counters.get(&self.name).copied().unwrap_or(0),
        }
    }

    /// Whether its absence means a count of 0.
    fn is_reported(&self, tallies: &Tallies, profile: Option<&str>) -> bool {
        match (self.on_server, profile) {
            (true, _) => tallies.tells(&self.name),
            (false, Some(profile)) => tallies.profiles.contains_key(profile),
            (false, None) => true,
        }
    }
}
