//! A threshold's figure over a series of intervals: in all, or in each sliding window.

use std::collections::VecDeque;

use super::condition::Threshold;
use super::quantity::{Quantity, QuantitySums, Statistic};
use crate::analysis::seconds::SecondSet;
use crate::time_range::TimeRange;

/// Intervals are a second long only roughly.
pub(super) const WINDOW_SLACK_US: u64 = 100_000;

#[derive(Clone, Debug, Default)]
pub(super) struct FigureSeries {
    /// The window's intervals or, without one, everything so far.
    pub(super) sum: QuantitySums,
    window: VecDeque<WindowEntry>,
    /// Whether any window has been long enough to judge.
    pub(super) has_filled: bool,
    pub(super) worst: Option<WindowFigure>,
    /// The range of the first window that coarse samples left undecided.
    undecided: Option<[f64; 2]>,
    pub(super) bad: SecondSet,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct WindowFigure {
    pub(super) value: f64,
    pub(super) length_us: u64,
    /// Its two ends, if samples were coarse.
    range: Option<[f64; 2]>,
}

#[derive(Clone, Debug)]
struct WindowEntry {
    range: TimeRange,
    sums: QuantitySums,
    breaches_alone: bool,
    is_bad: bool,
}

impl FigureSeries {
    /// The ramp and the drain take no measured time, so what counts of them joins the first
    /// window and the last, and nothing escapes being judged.
    pub(super) fn add(&mut self, threshold: &Threshold, range: TimeRange, sums: QuantitySums) {
        self.sum.add(&sums);
        let Some(window_us) = threshold.selector.window_us else {
            return;
        };
        let least_us = match threshold.selector.quantity.is_total() {
            true => window_us,
            false => window_us.saturating_sub(WINDOW_SLACK_US),
        };
        self.window.push_back(WindowEntry {
            range,
            breaches_alone: threshold.is_breached_by(&sums),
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
            if first.is_bad {
                self.bad.add(first.range);
            }
        }
        if self.sum.measured_us >= least_us {
            self.has_filled = true;
            self.judge_window(threshold);
        }
    }

    fn judge_window(&mut self, threshold: &Threshold) {
        let Some(figure) = self.window_figure(threshold) else {
            return;
        };
        if self.undecided.is_none() && threshold.is_undecided_by(&self.sum) {
            self.undecided = figure.range;
        }
        let badness = |figure: WindowFigure| threshold.badness(figure.value);
        if (self.worst).is_none_or(|worst| badness(figure) > badness(worst)) {
            self.worst = Some(figure);
        }
        if !threshold.holds(figure.value) {
            // One bad second breaches every window that holds it, so only that second is marked.
            let has_lone_breach = self.window.iter().any(|entry| entry.breaches_alone);
            for entry in &mut self.window {
                entry.is_bad |= entry.breaches_alone || !has_lone_breach;
            }
        }
    }

    /// A total grows with its window, so whole intervals are cut to the length that was asked for:
    /// in proportion, and at whichever end gives the worse figure.
    fn window_figure(&self, threshold: &Threshold) -> Option<WindowFigure> {
        let (value, length_us) = (threshold.value_of(&self.sum)?, self.sum.measured_us);
        let excess_us = length_us.saturating_sub(threshold.selector.window_us?);
        let range = threshold.open_range(&self.sum);
        if excess_us == 0 || !threshold.selector.quantity.is_total() {
            return Some(WindowFigure {
                value,
                length_us,
                range,
            });
        }
        let all = self.window.iter().map(|entry| &entry.sums);
        let measured = all.filter(|sums| sums.measured_us > 0);
        let ends = [measured.clone().next()?, measured.clone().next_back()?];
        let cut = ends.map(|end| {
            let share = (excess_us as f64 / end.measured_us as f64).min(1.0);
            value - (threshold.value_of(end).unwrap_or(0.0) * share).floor()
        });
        let is_last_worse = threshold.badness(cut[1]) > threshold.badness(cut[0]);
        Some(WindowFigure {
            value: cut[usize::from(is_last_worse)],
            length_us: length_us - excess_us,
            range,
        })
    }

    /// The figure so far. With a window, it is the worst window's.
    pub(super) fn value(&self, threshold: &Threshold) -> Option<f64> {
        match threshold.selector.window_us {
            Some(_) => self.worst.map(|worst| worst.value),
            None => threshold.value_of(&self.sum),
        }
    }

    /// The figure's two ends, if samples were coarse, and whether its limit lies between them.
    pub(super) fn open_range(&self, threshold: &Threshold) -> Option<([f64; 2], bool)> {
        if threshold.selector.window_us.is_none() {
            let range = threshold.open_range(&self.sum)?;
            return Some((range, threshold.is_undecided_by(&self.sum)));
        }
        let worst = self.worst?;
        match self.undecided.filter(|_| threshold.holds(worst.value)) {
            Some(range) => Some((range, true)),
            None => Some((worst.range?, false)),
        }
    }

    /// Call this after the last interval.
    pub(super) fn close(&mut self, threshold: &Threshold) {
        if !self.has_filled {
            self.judge_window(threshold);
        }
        for entry in self.window.drain(..).filter(|entry| entry.is_bad) {
            self.bad.add(entry.range);
        }
    }
}

impl Threshold {
    /// Of a range it gives the best end, so that a breach is a sure one.
    pub(super) fn value_of(&self, sums: &QuantitySums) -> Option<f64> {
        let selector = &self.selector;
        // A window without samples counts as 0, since a lower limit on a count exists to find it.
        let counts_silence = matches!(selector.quantity, Quantity::Metric(_, Statistic::Count))
            && selector.window_us.is_some()
            && sums.is_reported();
        let best = self.best_and_worst(sums).map(|ends| ends[0]);
        best.or(counts_silence.then_some(0.0))
    }

    fn best_and_worst(&self, sums: &QuantitySums) -> Option<[f64; 2]> {
        let quantity = &self.selector.quantity;
        let [mut low, mut high] = quantity.range(sums)?;
        if low < high && quantity.is_time() {
            // No time lies exactly on a bucket's edge, so a limit on that edge decides.
            (low, high) = (low.next_up(), high.next_down());
        }
        let mut values = [low, high, self.limit.max(low).min(high)];
        values.sort_by(|a, b| self.badness(*a).total_cmp(&self.badness(*b)));
        Some([values[0], values[2]])
    }

    fn open_range(&self, sums: &QuantitySums) -> Option<[f64; 2]> {
        let range = self.selector.quantity.range(sums);
        range.filter(|[low, high]| low < high)
    }

    fn is_undecided_by(&self, sums: &QuantitySums) -> bool {
        let ends = self.best_and_worst(sums);
        ends.is_some_and(|[best, worst]| self.holds(best) && !self.holds(worst))
    }

    pub(super) fn is_breached_by(&self, sums: &QuantitySums) -> bool {
        self.value_of(sums).is_some_and(|value| !self.holds(value))
    }
}
