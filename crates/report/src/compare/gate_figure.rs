//! One figure of a gate: its change in each round, and the confidence interval over the rounds.

use std::time::Duration;

use super::limit::ChangeLimit;
use super::statistics::{margin, mean, median};
use super::{blocks, trimmed_mean};
use crate::error::ReportError;
use crate::report::Report;
use crate::threshold::quantity::{Quantity, Statistic};

/// Most stretches of this length hold no sample that another process has interrupted. Most whole
/// seconds on a busy machine do.
pub(super) const GATE_INTERVAL: Duration = Duration::from_millis(200);
/// A longer round is cut into longer blocks.
const MAX_BLOCKS: usize = 3000;

#[derive(Clone, Debug)]
pub(crate) struct GateFigure {
    pub(crate) limit: ChangeLimit,
    /// It is `None` for a round in which a side had no data.
    pub(crate) rounds: Vec<Option<RoundFigure>>,
    /// The side that lacked data most lately.
    pub(super) side_without_data: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RoundFigure {
    /// The two ends of the figure, before and after.
    pub(crate) values: [[f64; 2]; 2],
    /// For a mean, the difference without the samples that were far longer than usual.
    pub(super) trimmed: Option<f64>,
    pub(super) went_unanswered: bool,
}

/// What some rounds say of a change.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ChangeEstimate {
    /// It is `None` if samples are coarse.
    pub(crate) change: Option<f64>,
    /// It is `None` while there are too few rounds.
    pub(crate) interval: Option<[f64; 2]>,
    /// Whether the figure's own range reaches across the limit, which no further round can mend.
    pub(super) is_too_coarse: bool,
}

impl GateFigure {
    pub(super) fn new(limit: ChangeLimit) -> Self {
        Self {
            limit,
            rounds: Vec::new(),
            side_without_data: None,
        }
    }

    pub(super) fn add_round(&mut self, runs: &[Report; 2]) -> Result<(), ReportError> {
        // Only a run shows whether a name of the server's own is a time or a gauge.
        self.limit = ChangeLimit::parse(&self.limit.text, runs.each_ref().map(|run| &run.info))?;
        let values = runs.each_ref().map(|run| run.range(&self.limit.figure));
        let [Some(before), Some(after)] = values else {
            self.side_without_data = values.iter().position(Option::is_none);
            self.rounds.push(None);
            return Ok(());
        };
        let is_mean = |quantity| matches!(quantity, Quantity::Metric(_, Statistic::Mean));
        let pairs = match (self.limit.selector(&runs[0])).is_some_and(|it| is_mean(it.quantity)) {
            true => blocks::pair(&self.limit, runs, MAX_BLOCKS, GATE_INTERVAL)?,
            false => Vec::new(),
        };
        let pairs = Vec::from_iter(
            pairs
                .iter()
                .map(|it| it.each_ref().map(|sums| &sums.samples)),
        );
        self.rounds.push(Some(RoundFigure {
            values: [before, after],
            trimmed: trimmed_mean::difference(&self.limit, &pairs),
            went_unanswered: self.limit.went_unanswered(runs),
        }));
        Ok(())
    }

    /// What the first `count` rounds say.
    pub(crate) fn estimate(&self, count: usize) -> ChangeEstimate {
        let rounds: Vec<_> = self.rounds.iter().take(count).flatten().collect();
        if rounds.is_empty() {
            return ChangeEstimate::default();
        }
        let differences = rounds.iter().map(|it| self.limit.difference(it.values));
        let (lows, highs): (Vec<_>, Vec<_>) = differences.map(|[low, high]| (low, high)).unzip();
        let whole = [mean(&lows), mean(&highs)];
        let margins = margin(&lows).zip(margin(&highs));
        let mut interval = margins.map(|(below, above)| [whole[0] - below, whole[1] + above]);
        let mut center = (whole[0] == whole[1]).then_some(whole[0]);

        // Trimmed means are steadier, but miss a cost that lies in a few samples. So their interval
        // is stretched until the whole means agree with it. To pass, their own mean must be within
        // the limit. To fail, it need only not be clearly within it.
        let trimmed: Option<Vec<_>> = rounds.iter().map(|round| round.trimmed).collect();
        if let Some((trimmed, margin)) = trimmed.and_then(|it| Some((mean(&it), margin(&it)?)))
            && let Some([low, high]) = interval
        {
            let agreed = match self.limit.amount.is_sign_positive() {
                true => [whole[0].midpoint(high), whole[1]],
                false => [whole[0], whole[1].midpoint(low)],
            };
            let steady = [
                (trimmed - margin).min(agreed[0]),
                (trimmed + margin).max(agreed[1]),
            ];
            if steady[1] - steady[0] < high - low {
                (center, interval) = (Some(trimmed), Some(steady));
            }
        }
        let change = |difference| self.limit.change(difference);
        ChangeEstimate {
            change: center.map(change),
            interval: interval.map(|ends| ends.map(change)),
            is_too_coarse: self.limit.passes(whole.map(change)).is_none(),
        }
    }

    /// The change in one round, if it is exact.
    pub(crate) fn change_in(&self, round: &RoundFigure) -> Option<f64> {
        let [low, high] = self.limit.difference(round.values);
        (low == high).then(|| self.limit.change(low))
    }

    /// The change in one round without the samples that were far longer than usual, if the figure is a mean.
    pub(crate) fn trimmed_change_in(&self, round: &RoundFigure) -> Option<f64> {
        round
            .trimmed
            .map(|difference| self.limit.change(difference))
    }

    /// The median of each end over the rounds, for one side.
    pub(crate) fn typical_value(&self, side: usize) -> Option<[f64; 2]> {
        let rounds = self.rounds.iter().flatten();
        let end = |end: usize| median(rounds.clone().map(|it| it.values[side][end]).collect());
        Some([end(0)?, end(1)?])
    }

    /// Whether most of the first `count` rounds are such.
    pub(super) fn mostly(&self, count: usize, is_such: fn(&Option<RoundFigure>) -> bool) -> bool {
        let such = self
            .rounds
            .iter()
            .take(count)
            .filter(|round| is_such(round));
        count > 0 && 2 * such.count() >= count
    }
}
