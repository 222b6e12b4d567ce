//! Follows one threshold through a run, an interval at a time.

use std::collections::VecDeque;

use lagswarm_metrics::RunPhase;
use serde::Serialize;

use super::condition::{Operator, Threshold};
use super::quantity::{Quantity, QuantitySums, Statistic, Unit};
use crate::store::interval::{RAMP_METRICS, StoredInterval};
use crate::time_range::TimeRange;

/// A percentile or a rate may recover, so it ends a run only on this much measured time.
const ABORT_AFTER_US: u64 = 10_000_000;
/// Intervals are a second long only roughly.
const WINDOW_SLACK_US: u64 = 100_000;
/// The most separate stretches of bad seconds that are kept for one threshold.
const MAX_RANGES: usize = 100;
const MAX_RANGES_NAMED: usize = 5;

/// How a run fared against one threshold.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ThresholdResult {
    /// The threshold as written.
    #[serde(rename = "threshold")]
    pub text: String,
    /// False also when there was no data.
    pub passed: bool,
    /// Milliseconds, a count, a count a second or a fraction of 1. With a window it is the worst
    /// window's; without data, `None`.
    pub value: Option<f64>,
    /// That value with its unit and the bad seconds, or why there is none.
    pub finding: String,
    /// When a threshold with a window was breached.
    pub bad_seconds: Vec<TimeRange>,
    /// If it failed because joining took too long, the excess in milliseconds.
    #[serde(skip)]
    pub(crate) joining_excess_ms: Option<f64>,
}

#[derive(Debug)]
pub(crate) struct ThresholdMonitor {
    threshold: Threshold,
    /// The window's intervals or, without one, everything so far.
    sum: QuantitySums,
    window: VecDeque<WindowEntry>,
    /// Whether any window has been long enough to judge.
    has_filled: bool,
    worst: Option<f64>,
    bad: BadSeconds,
    saw_scope: bool,
    saw_server: bool,
    saw_samples: bool,
    saw_report: bool,
}

#[derive(Debug)]
struct WindowEntry {
    range: TimeRange,
    sums: QuantitySums,
    breaches_alone: bool,
    is_bad: bool,
}

#[derive(Debug, Default)]
struct BadSeconds {
    ranges: Vec<TimeRange>,
    /// The length of the stretches past [`MAX_RANGES`].
    unlisted_s: f64,
}

impl ThresholdMonitor {
    pub(crate) fn new(threshold: Threshold) -> Self {
        Self {
            threshold,
            sum: QuantitySums::default(),
            window: VecDeque::new(),
            has_filled: false,
            worst: None,
            bad: BadSeconds::default(),
            saw_scope: false,
            saw_server: false,
            saw_samples: false,
            saw_report: false,
        }
    }

    pub(crate) fn add(&mut self, interval: &StoredInterval) {
        let selector = &self.threshold.selector;
        let (quantity, stages) = (&selector.quantity, &selector.stages);
        if stages
            .as_ref()
            .is_some_and(|s| !s.contains(&interval.stage))
        {
            return;
        }
        self.saw_scope = true;
        self.saw_server |= interval.by_source.server.is_some();
        let is_counted = match quantity {
            Quantity::Metric(source, _) => interval.measures(&source.name),
            Quantity::Rate(_) => interval.phase == RunPhase::Measured,
            Quantity::Counter(_) | Quantity::Ratio(..) => true,
        };
        if !is_counted {
            return;
        }
        let profile = selector.profile.as_deref();
        let sums = quantity.read(&interval.by_source, profile, interval.measured_us());
        self.saw_samples |= sums.has_samples();
        self.saw_report |= sums.is_reported();
        self.sum.add(&sums);
        if let Some(window_us) = selector.window_us {
            self.slide(interval, sums, window_us.saturating_sub(WINDOW_SLACK_US));
        }
    }

    /// The ramp and the drain take no measured time, so what counts of them joins the first
    /// window and the last, and nothing escapes being judged.
    fn slide(&mut self, interval: &StoredInterval, sums: QuantitySums, least_us: u64) {
        let value = self.value_of(&sums);
        self.window.push_back(WindowEntry {
            range: interval.time_range(),
            breaches_alone: value.is_some_and(|value| !self.threshold.holds(value)),
            sums,
            is_bad: false,
        });
        let is_spare = |first: &mut WindowEntry, sum: &QuantitySums| {
            sum.measured_us.saturating_sub(first.sums.measured_us) >= least_us
        };
        while self.has_filled
            && let Some(first) = self.window.pop_front_if(|first| is_spare(first, &self.sum))
        {
            self.sum.subtract(&first.sums);
            self.bad.note(&first);
        }
        if self.sum.measured_us >= least_us {
            self.has_filled = true;
            self.judge_window();
        }
    }

    fn judge_window(&mut self) {
        let Some(value) = self.value_of(&self.sum) else {
            return;
        };
        let is_worse = |worst| self.threshold.badness(value) > self.threshold.badness(worst);
        if self.worst.is_none_or(is_worse) {
            self.worst = Some(value);
        }
        if !self.threshold.holds(value) {
            // One bad second breaches every window that holds it, so only that second is marked.
            let has_lone_breach = self.window.iter().any(|entry| entry.breaches_alone);
            for entry in &mut self.window {
                entry.is_bad |= entry.breaches_alone || !has_lone_breach;
            }
        }
    }

    fn value_of(&self, sums: &QuantitySums) -> Option<f64> {
        let selector = &self.threshold.selector;
        // A window without samples counts as 0, since a lower limit on a count exists to find it.
        let counts_silence = matches!(selector.quantity, Quantity::Metric(_, Statistic::Count))
            && selector.window_us.is_some()
            && sums.is_reported();
        let value = selector.quantity.value(sums);
        value.or(counts_silence.then_some(0.0))
    }

    /// Why the run should end now, if it should.
    pub(crate) fn abort_reason(&self) -> Option<String> {
        let threshold = &self.threshold;
        if !threshold.abort {
            return None;
        }
        let quantity = &threshold.selector.quantity;
        let value = match threshold.selector.window_us {
            Some(_) => self.worst?,
            None => self
                .value_of(&self.sum)
                .filter(|&value| match threshold.comparison {
                    _ if !quantity.only_grows() => self.sum.measured_us >= ABORT_AFTER_US,
                    Operator::Under | Operator::AtMost => true,
                    Operator::Equal => value > threshold.limit,
                    Operator::Over | Operator::AtLeast | Operator::Unequal => false,
                })?,
        };
        let shown = quantity.unit().show(value);
        (!threshold.holds(value)).then(|| format!("`{}` was breached at {shown}", threshold.text))
    }

    pub(crate) fn finish(mut self) -> ThresholdResult {
        let has_window = self.threshold.selector.window_us.is_some();
        if has_window && !self.has_filled {
            self.judge_window();
        }
        self.window.iter().for_each(|entry| self.bad.note(entry));
        let (quantity, limit) = (&self.threshold.selector.quantity, self.threshold.limit);
        let value = match quantity {
            Quantity::Metric(..) if !self.saw_samples => None,
            _ if has_window => self.worst,
            _ => self.value_of(&self.sum),
        };
        let finding = match value.map(|value| quantity.unit().show(value)) {
            Some(shown) if has_window => format!("{shown} in the worst window{}", self.bad.named()),
            Some(shown) => shown,
            None => format!("no data: {}", self.why_no_data()),
        };

        let is_of_joining = quantity.unit() == Unit::Millis
            && matches!(quantity, Quantity::Metric(source, _) if RAMP_METRICS.contains(&&*source.name));
        let breach = value.filter(|&value| value >= limit && !self.threshold.holds(value));
        ThresholdResult {
            joining_excess_ms: breach.filter(|_| is_of_joining).map(|value| value - limit),
            passed: value.is_some_and(|value| self.threshold.holds(value)),
            text: self.threshold.text,
            value,
            finding,
            bad_seconds: self.bad.ranges,
        }
    }

    fn why_no_data(&self) -> String {
        let selector = &self.threshold.selector;
        match &selector.quantity {
            _ if !self.saw_scope && selector.stages.is_some() => "the stage never began".into(),
            quantity if quantity.needs_server() && !self.saw_server => {
                "the server sent no telemetry".into()
            }
            Quantity::Metric(source, _) => format!("{} has no samples", source.name),
            Quantity::Ratio(_, whole) if self.saw_report => format!("{} is 0", whole.name),
            Quantity::Counter(source) | Quantity::Rate(source) | Quantity::Ratio(source, _) => {
                format!("{} was not measured", source.name)
            }
        }
    }
}

impl BadSeconds {
    fn note(&mut self, entry: &WindowEntry) {
        let has_room = self.ranges.len() < MAX_RANGES;
        match self.ranges.last_mut() {
            _ if !entry.is_bad => {}
            Some(last) if entry.range.from_s <= last.to_s => last.to_s = entry.range.to_s,
            _ if has_room => self.ranges.push(entry.range),
            _ => self.unlisted_s += entry.range.to_s - entry.range.from_s,
        }
    }

    fn named(&self) -> String {
        if self.ranges.is_empty() {
            return String::new();
        }
        let (named, rest) = self
            .ranges
            .split_at(self.ranges.len().min(MAX_RANGES_NAMED));
        let named: Vec<_> = named.iter().map(TimeRange::to_string).collect();
        let rest_s = self.unlisted_s
            + rest
                .iter()
                .map(|range| range.to_s - range.from_s)
                .sum::<f64>();
        match rest {
            [] => format!("; bad at {}", named.join(", ")),
            _ => format!("; bad at {} and {rest_s:.0} s more", named.join(", ")),
        }
    }
}
