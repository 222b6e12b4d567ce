//! Follows one threshold through a run, an interval at a time.
//!
//! Once an interval has been late, the threshold is also judged on the best that the run can have
//! looked on time. Only a breach that remains there is the server's.

use lagswarm_metrics::{RunPhase, Samples};
use serde::Serialize;

use super::allowance::Allowance;
use super::condition::{Operator, Threshold};
use super::quantity::{Quantity, QuantitySums};
use super::series::{FigureSeries, WINDOW_SLACK_US};
use super::silence::SilenceTimer;
use crate::analysis::lateness::{LateSeconds, Lateness};
use crate::analysis::offset::NoOffset;
use crate::analysis::totals::RunTotals;
use crate::format::{self, counted};
use crate::store::interval::StoredInterval;
use crate::time_range::TimeRange;

/// A percentile or a rate may recover, so it ends a run only on this much measured time.
const ABORT_AFTER_US: u64 = 10_000_000;
const FINER_SAMPLES: &str = "give the histogram a bucket that ends at the limit or the tick budget, log more digits, or use the mean, which is exact";

/// How a run fared against one threshold.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ThresholdResult {
    /// The threshold as written.
    #[serde(rename = "threshold")]
    pub text: String,
    /// False also when there was no data, or when it is undecided.
    pub passed: bool,
    /// Whether samples were so coarse that the limit lies within the figure's range.
    #[serde(rename = "undecided", skip_serializing_if = "std::ops::Not::not")]
    pub is_undecided: bool,
    /// The figure's two ends, in place of its value, if samples were coarse.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<[f64; 2]>,
    /// Milliseconds, a count, a count a second or a fraction of 1. With a window it is the worst
    /// window's. It is `None` without data, and for the time of an answer that never came.
    pub value: Option<f64>,
    /// That value with its unit and the bad seconds, or why there is none.
    pub finding: String,
    /// When a threshold with a window was breached.
    pub bad_seconds: Vec<TimeRange>,
    /// The late seconds that can explain its failure, if any can.
    #[serde(skip)]
    pub(crate) excuse: Option<LateSeconds>,
    /// The profile that breaches it the most, with its figure.
    #[serde(skip)]
    pub(crate) worst_profile: Option<String>,
    /// What to try if it failed.
    #[serde(skip)]
    pub(crate) advice: &'static str,
}

#[derive(Debug)]
pub(crate) struct ThresholdMonitor {
    threshold: Threshold,
    measured: FigureSeries,
    /// It is `None` while every interval has been on time.
    on_time: Option<FigureSeries>,
    late: LateSeconds,
    /// Those of the late seconds that breach on their own.
    late_and_bad: LateSeconds,
    /// The kernel's drops, if they affected the figure, and how many missing answers they explain.
    dropping: LateSeconds,
    explained_losses: u64,
    /// What a total gained in the seconds that a stall affected, and how long they were.
    stalled: (f64, u64),
    counted_us: u64,
    silence: SilenceTimer,
    /// How many samples the last counted interval left overdue by more than the limit.
    overdue: u64,
    unanswered: u64,
    longest_silence_us: u64,
    saw_scope: bool,
    saw_server: bool,
    saw_samples: bool,
    saw_report: bool,
}

impl ThresholdMonitor {
    pub(crate) fn new(threshold: Threshold) -> Self {
        Self {
            threshold,
            measured: FigureSeries::default(),
            on_time: None,
            late: LateSeconds::default(),
            late_and_bad: LateSeconds::default(),
            dropping: LateSeconds::default(),
            explained_losses: 0,
            stalled: (0.0, 0),
            counted_us: 0,
            silence: SilenceTimer::default(),
            overdue: 0,
            unanswered: 0,
            longest_silence_us: 0,
            saw_scope: false,
            saw_server: false,
            saw_samples: false,
            saw_report: false,
        }
    }

    /// `lateness` must have seen the interval already.
    pub(crate) fn add(&mut self, interval: &StoredInterval, lateness: &Lateness) {
        let Some(sums) = self.read(interval) else {
            return;
        };
        let (threshold, range) = (&self.threshold, interval.time_range());
        self.saw_samples |= !sums.samples.is_empty() || sums.unanswered > 0;
        self.saw_report |= sums.is_reported();
        self.unanswered = self.unanswered.saturating_add(sums.unanswered);
        self.counted_us = self.counted_us.saturating_add(interval.length_us());
        let spare_drops = lateness.dropping.kernel_drops - self.explained_losses;
        if let Some(allowance) = Allowance::of(threshold, lateness, spare_drops) {
            let on_time = self.on_time.get_or_insert_with(|| self.measured.clone());
            if let Some(best) = allowance.apply(&sums) {
                on_time.add(threshold, range, best);
            }
            if allowance.has_drops {
                self.dropping = lateness.dropping.clone();
                self.explained_losses += allowance.explained_losses(&sums);
            }
            if allowance.lag_ns > 0.0 || allowance.load.is_some() {
                self.late.add(interval, allowance.lag_ns, allowance.load);
                if threshold.is_breached_by(&sums) {
                    (self.late_and_bad).add(interval, allowance.lag_ns, allowance.load);
                }
            }
            if lateness.stall().is_some() || lateness.has_recent_drops() {
                self.stalled.0 += threshold.value_of(&sums).unwrap_or(0.0);
                self.stalled.1 = self.stalled.1.saturating_add(interval.length_us());
            }
        } else if let Some(on_time) = &mut self.on_time {
            on_time.add(threshold, range, sums.clone());
        }
        self.measured.add(threshold, range, sums);
    }

    /// What the interval adds to the figure, if anything.
    fn read(&mut self, interval: &StoredInterval) -> Option<QuantitySums> {
        let selector = &self.threshold.selector;
        let (quantity, profile) = (&selector.quantity, selector.profile.as_deref());
        if quantity.is_time() {
            self.silence
                .add(interval, &quantity.subject().name, profile);
        }
        let overdue = std::mem::take(&mut self.overdue);
        if (selector.stages.as_ref()).is_some_and(|stages| !stages.contains(&interval.stage)) {
            // What a stage left overdue is recorded in a later one, or never.
            return (overdue > 0).then(|| QuantitySums::of_unanswered(overdue));
        }
        self.saw_scope = true;
        self.saw_server |= interval.by_source.server.is_some();
        let is_counted = match quantity {
            Quantity::Metric(source, _) => interval.measures(&source.name),
            Quantity::Rate(_) | Quantity::Gauge(..) => interval.phase == RunPhase::Measured,
            Quantity::Counter(_) | Quantity::Ratio(..) | Quantity::Offset { .. } => true,
        };
        if !is_counted {
            return None;
        }
        let mut sums = selector.sums_in(interval);
        let silent_us = self.silence.silent_us;
        if silent_us as f64 / 1e3 > self.threshold.limit {
            sums.silences = Samples::from_pairs(vec![(silent_us.saturating_mul(1000), 1)]);
            self.longest_silence_us = self.longest_silence_us.max(silent_us);
            self.overdue = self.silence.overdue;
        }
        Some(sums)
    }

    /// Why the run should end now, if it should.
    pub(crate) fn abort_reason(&self) -> Option<String> {
        let threshold = &self.threshold;
        if !threshold.abort {
            return None;
        }
        let sure_breach = |series: &FigureSeries| {
            let value = series.value(threshold)?;
            let is_sure = match threshold.comparison {
                _ if threshold.selector.window_us.is_some() => true,
                _ if !threshold.selector.quantity.only_grows() => {
                    series.sum.measured_us >= ABORT_AFTER_US
                }
                Operator::Under | Operator::AtMost => true,
                Operator::Equal => value > threshold.limit,
                Operator::Over | Operator::AtLeast | Operator::Unequal => false,
            };
            (is_sure && !threshold.holds(value)).then_some(value)
        };
        sure_breach(self.on_time.as_ref().unwrap_or(&self.measured))?;
        let shown = self.show(sure_breach(&self.measured)?);
        Some(format!("`{}` was breached: {shown}", threshold.text))
    }

    pub(crate) fn finish(mut self, totals: &RunTotals) -> ThresholdResult {
        for series in self.on_time.iter_mut().chain([&mut self.measured]) {
            series.close(&self.threshold);
        }
        let threshold = &self.threshold;
        let value = match threshold.selector.quantity {
            Quantity::Metric(..) if !self.saw_samples => None,
            _ => self.measured.value(threshold),
        };
        let open_range = self.measured.open_range(threshold);
        let is_undecided = open_range.is_some_and(|range| range.1);
        let passed = value.is_some_and(|value| threshold.holds(value)) && !is_undecided;
        let (finding, advice) = match value {
            Some(value) if is_undecided => (self.show(value), FINER_SAMPLES),
            Some(value) => (self.describe(value), self.advise()),
            None => {
                let (why, advice) = self.why_no_data();
                (format!("no data: {why}"), advice)
            }
        };
        let is_excused = !passed && !is_undecided && self.is_excused(value);
        let late = [self.late_and_bad, self.late, self.dropping].into_iter();
        ThresholdResult {
            excuse: late.filter(|_| is_excused).find(|late| !late.is_empty()),
            worst_profile: self.threshold.worst_profile(totals),
            text: self.threshold.text,
            passed,
            is_undecided,
            range: open_range.map(|range| range.0),
            value: value.filter(|value| value.is_finite() && open_range.is_none()),
            finding,
            advice,
            bad_seconds: self.measured.bad.ranges,
        }
    }

    /// Whether lateness can explain that the threshold failed with this value.
    fn is_excused(&self, value: Option<f64>) -> bool {
        let (threshold, (stalled_gain, stalled_us)) = (&self.threshold, self.stalled);
        let Some(on_time) = &self.on_time else {
            return false;
        };
        let Some(value) = value else {
            // On a long link, the time before a stall may be too short for any sample.
            return stalled_us >= self.counted_us.div_ceil(2);
        };
        let is_lower_limit = threshold.badness(value + 1.0) < threshold.badness(value);
        if threshold.selector.quantity.is_total() && is_lower_limit && !on_time.has_filled {
            // Leaving seconds out would only lower a total further.
            let stalled_share = stalled_us as f64 / self.counted_us as f64;
            return threshold.limit - value < stalled_gain.max(threshold.limit * stalled_share);
        }
        // An exact total that was too high may be too low without the late seconds.
        let is_exact = threshold.comparison == Operator::Equal && value > threshold.limit;
        let holds = |best| threshold.holds(best) || is_exact && best < threshold.limit;
        on_time.value(threshold).is_none_or(holds)
    }

    fn show(&self, value: f64) -> String {
        let unit = self.threshold.selector.quantity.unit();
        match self.measured.open_range(&self.threshold) {
            Some((range, _)) => unit.show_range(range),
            None if value.is_finite() => unit.show(value),
            None => "no answer".into(),
        }
    }

    fn describe(&self, value: f64) -> String {
        let mut text = self.show(value);
        if let Some((worst, asked_us)) = self.measured.worst.zip(self.threshold.selector.window_us)
        {
            text += " in the worst window";
            if worst.length_us.abs_diff(asked_us) > WINDOW_SLACK_US {
                text += &format!(", which was {} long", format::micros(worst.length_us));
            }
        }
        if !self.measured.bad.is_empty() {
            text += &format!("; bad at {}", self.measured.bad);
        }
        if self.unanswered > 0 {
            let unanswered = counted(self.unanswered, "unanswered request");
            text += &format!("; {unanswered} counted as slower than any limit");
        } else if self.longest_silence_us > 0 {
            let silence = format::micros(self.longest_silence_us);
            text += &format!("; no answer came for at least {silence}");
        }
        text
    }

    fn advise(&self) -> &'static str {
        let selector = &self.threshold.selector;
        let quantity = &selector.quantity;
        if self.unanswered > 0 || self.longest_silence_us > 0 {
            "find out why the server did not answer; its log is the place to start"
        } else if selector.window_us.is_some() {
            "see what the server was doing in those seconds; report.html shades them"
        } else if quantity.needs_server() {
            "find the load that the server does hold with `lagswarm capacity`"
        } else if quantity.is_time() {
            "see in report.html how much is the emulated link; `{profile=NAME}` gives each network its own limit"
        } else {
            "add `{window=5s}` to the threshold to see when it happened"
        }
    }

    /// The reason, and what to try.
    fn why_no_data(&self) -> (String, &'static str) {
        let selector = &self.threshold.selector;
        let name = &selector.quantity.subject().name;
        let why = match &selector.quantity {
            _ if !self.saw_scope && selector.stages.is_some() => {
                let advice = "the run ended before that stage, so deal with what ended it";
                return ("the stage never began".into(), advice);
            }
            Quantity::Gauge(..) => {
                let advice =
                    "check the name, and see the warnings; only a gauge's limit has no unit";
                return (format!("the gauge {name} was never read"), advice);
            }
            quantity if quantity.needs_server() && !self.saw_server => {
                let advice = "give --telemetry, or put the threshold on a figure that bots measure";
                return ("the server sent no telemetry".into(), advice);
            }
            Quantity::Offset { .. } => {
                let why = self
                    .measured
                    .sum
                    .offset()
                    .err()
                    .unwrap_or(NoOffset::Uncertain)
                    .why();
                return (
                    why.into(),
                    "make the bots move, and use more --bots or a longer --duration",
                );
            }
            Quantity::Metric(..) => format!("{name} has no samples"),
            Quantity::Ratio(_, whole) if self.saw_report => format!("{} is 0", whole.name),
            _ => format!("{name} was not measured"),
        };
        let advice = match selector.quantity.needs_server() {
            true => {
                "check that the server reports it under that name, and that bots make it happen"
            }
            false => {
                "check with --dry-run that bots do what it measures, or use a longer --duration"
            }
        };
        (why, advice)
    }
}

impl Threshold {
    /// Of several profiles, the one that breaches the threshold the most over the whole run.
    fn worst_profile(&self, totals: &RunTotals) -> Option<String> {
        let (selector, profiles) = (&self.selector, &totals.by_source.profiles);
        let is_narrow = selector.profile.is_some() || selector.stages.is_some();
        // A part of the bots always falls short of a lower limit that was meant for all of them.
        let is_shared = matches!(selector.quantity, Quantity::Rate(_))
            || selector.quantity.is_total() && (selector.window_us.is_some() || !self.holds(0.0));
        if profiles.len() < 2 || is_narrow || is_shared || selector.quantity.needs_server() {
            return None;
        }
        let values = profiles.keys().filter_map(|name| {
            let value = selector
                .quantity
                .value(&selector.sums(totals, Some(name)))?;
            (!self.holds(value)).then_some((name, value))
        });
        let (name, value) =
            values.max_by(|a, b| self.badness(a.1).total_cmp(&self.badness(b.1)))?;
        Some(match value.is_finite() {
            true => format!("{name} ({})", selector.quantity.unit().show(value)),
            false => name.clone(),
        })
    }
}
