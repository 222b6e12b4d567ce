//! Follows one threshold through a run, a slice at a time.

use std::collections::VecDeque;

use lagswarm_metrics::Phase;

use super::quantity::{Quantity, Reading, Statistic, Unit};
use super::{Comparison, Judged, Span, Threshold};
use crate::render::format;
use crate::slice::{RAMP_METRICS, Slice};

/// A percentile or a rate may recover, so it ends a run only on this much measured time.
const ABORT_AFTER_US: u64 = 10_000_000;
/// Slices are a second long only roughly.
const WINDOW_SLACK_US: u64 = 100_000;
/// The most separate stretches of bad seconds that are kept for one threshold.
const MAX_SPANS: usize = 100;
const MAX_SPANS_NAMED: usize = 5;

#[derive(Debug)]
pub(crate) struct Watch {
    threshold: Threshold,
    /// The window's slices or, without one, everything so far.
    sum: Reading,
    window: VecDeque<Held>,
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
struct Held {
    span: Span,
    reading: Reading,
    breaches_alone: bool,
    is_bad: bool,
}

#[derive(Debug, Default)]
struct BadSeconds {
    spans: Vec<Span>,
    /// Those past [`MAX_SPANS`].
    unlisted_s: f64,
}

impl Watch {
    pub(crate) fn new(threshold: Threshold) -> Self {
        Self {
            threshold,
            sum: Reading::default(),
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

    pub(crate) fn add(&mut self, slice: &Slice) {
        let selector = &self.threshold.selector;
        if selector
            .stages
            .as_ref()
            .is_some_and(|stages| !stages.contains(&slice.stage))
        {
            return;
        }
        self.saw_scope = true;
        self.saw_server |= slice.tallies.server.is_some();
        let is_counted = match &selector.quantity {
            Quantity::Metric(source, _) => slice.measures(&source.name),
            Quantity::Rate(_) => slice.phase == Phase::Measured,
            Quantity::Counter(_) | Quantity::Ratio(..) => true,
        };
        if !is_counted {
            return;
        }
        let profile = selector.profile.as_deref();
        let reading = selector
            .quantity
            .read(&slice.tallies, profile, slice.measured_us());
        self.saw_samples |= reading.has_samples();
        self.saw_report |= reading.is_reported();
        self.sum.add(&reading);
        if let Some(window_us) = selector.window_us {
            self.slide(slice, reading, window_us.saturating_sub(WINDOW_SLACK_US));
        }
    }

    /// The ramp and the drain take no measured time, so what counts of them joins the first
    /// window and the last, and nothing escapes being judged.
    fn slide(&mut self, slice: &Slice, reading: Reading, least_us: u64) {
        self.window.push_back(Held {
            span: Span {
                from_s: slice.start_us as f64 / 1e6,
                to_s: slice.end_us as f64 / 1e6,
            },
            breaches_alone: self
                .value_of(&reading)
                .is_some_and(|v| !self.threshold.holds(v)),
            reading,
            is_bad: false,
        });
        let is_spare = |first: &mut Held, sum: &Reading| {
            sum.measured_us.saturating_sub(first.reading.measured_us) >= least_us
        };
        while self.has_filled
            && let Some(first) = self.window.pop_front_if(|first| is_spare(first, &self.sum))
        {
            self.sum.subtract(&first.reading);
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
        let badness = |value| self.threshold.badness(value);
        if self
            .worst
            .is_none_or(|worst| badness(value) > badness(worst))
        {
            self.worst = Some(value);
        }
        if !self.threshold.holds(value) {
            // One bad second spoils every window that holds it; its neighbours are not to blame.
            let has_culprit = self.window.iter().any(|held| held.breaches_alone);
            for held in &mut self.window {
                held.is_bad |= held.breaches_alone || !has_culprit;
            }
        }
    }

    fn value_of(&self, reading: &Reading) -> Option<f64> {
        let selector = &self.threshold.selector;
        // A silent window is the very thing that a lower limit on a count is there to find.
        let counts_silence = matches!(selector.quantity, Quantity::Metric(_, Statistic::Count))
            && selector.window_us.is_some()
            && reading.is_reported();
        let value = selector.quantity.value(reading);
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
                    Comparison::Under | Comparison::AtMost => true,
                    Comparison::Equal => value > threshold.limit,
                    Comparison::Over | Comparison::AtLeast | Comparison::Unequal => false,
                })?,
        };
        let shown = quantity.unit().show(value);
        (!threshold.holds(value)).then(|| format!("`{}` was breached at {shown}", threshold.text))
    }

    pub(crate) fn finish(mut self) -> Judged {
        let has_window = self.threshold.selector.window_us.is_some();
        if has_window && !self.has_filled {
            self.judge_window();
        }
        self.window.iter().for_each(|held| self.bad.note(held));
        let value = match self.threshold.selector.quantity {
            Quantity::Metric(..) if !self.saw_samples => None,
            _ if has_window => self.worst,
            _ => self.value_of(&self.sum),
        };
        let shown = value.map(|value| self.threshold.selector.quantity.unit().show(value));
        let finding = match shown {
            Some(shown) if has_window => format!("{shown} in the worst window{}", self.bad.named()),
            Some(shown) => shown,
            None => format!("no data: {}", self.why_no_data()),
        };
        let Threshold {
            selector, limit, ..
        } = &self.threshold;
        let is_of_joining = selector.quantity.unit() == Unit::Millis
            && matches!(&selector.quantity, Quantity::Metric(source, _) if RAMP_METRICS.contains(&&*source.name));
        let breach = value.filter(|&value| value >= *limit && !self.threshold.holds(value));
        Judged {
            joining_excess_ms: breach.filter(|_| is_of_joining).map(|value| value - limit),
            passed: value.is_some_and(|value| self.threshold.holds(value)),
            text: self.threshold.text,
            value,
            finding,
            bad_seconds: self.bad.spans,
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
    fn note(&mut self, held: &Held) {
        let has_room = self.spans.len() < MAX_SPANS;
        match self.spans.last_mut() {
            _ if !held.is_bad => {}
            Some(last) if held.span.from_s <= last.to_s => last.to_s = held.span.to_s,
            _ if has_room => self.spans.push(held.span),
            _ => self.unlisted_s += held.span.to_s - held.span.from_s,
        }
    }

    fn named(&self) -> String {
        if self.spans.is_empty() {
            return String::new();
        }
        let (named, rest) = self.spans.split_at(self.spans.len().min(MAX_SPANS_NAMED));
        let named: Vec<_> = named.iter().map(|span| format::span(*span)).collect();
        let rest_s = self.unlisted_s + rest.iter().map(|span| span.to_s - span.from_s).sum::<f64>();
        let more = if rest.is_empty() {
            String::new()
        } else {
            format!(" and {rest_s:.0} s more")
        };
        format!("; bad at {}{more}", named.join(", "))
    }
}
