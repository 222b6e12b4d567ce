//! One limit on a change, judged on two single runs.

use std::time::Duration;

use super::limit::ChangeLimit;
use super::{blocks, statistics};
use crate::error::{ReportError, ThresholdError};
use crate::report::Report;
use crate::threshold::quantity::{Unit, exact_value};

/// Into how many blocks a run is cut to see its noise.
const BLOCKS: usize = 10;
const SHORTEST_BLOCK: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub(crate) struct Regression {
    pub(crate) limit: ChangeLimit,
    /// The two ends of the figure, before and after.
    pub(crate) values: [Option<[f64; 2]>; 2],
    /// Whether the figure falls on an answer that never came, in the later run alone.
    pub(crate) went_unanswered: bool,
    /// Whether the figure would differ if the same run were made again.
    pub(crate) is_noisy: bool,
    /// How far the noise within the runs may have moved the difference, once that is known.
    pub(crate) margin: Option<f64>,
}

impl Regression {
    pub(crate) fn judge(text: &str, runs: &[Report; 2]) -> Result<Self, ThresholdError> {
        let [before, after] = runs.each_ref().map(|run| &run.info);
        let limit = ChangeLimit::parse(text, [before, after])?;
        let repeats = before.is_virtual && after.is_virtual && before.seed == after.seed;
        let is_of_server = |run| (limit.selector(run)).is_some_and(|it| it.quantity.needs_server());
        Ok(Self {
            values: runs.each_ref().map(|run| run.range(&limit.figure)),
            went_unanswered: limit.went_unanswered(runs),
            is_noisy: matches!(limit.unit, Unit::Millis | Unit::Number)
                && (!repeats || runs.iter().any(is_of_server)),
            margin: None,
            limit,
        })
    }

    pub(super) fn measure_noise(&mut self, runs: &[Report; 2]) -> Result<(), ReportError> {
        let Some(selector) = self.limit.selector(&runs[0]).filter(|_| self.is_noisy) else {
            return Ok(());
        };
        let pairs = blocks::pair(&self.limit, runs, BLOCKS, SHORTEST_BLOCK)?;
        let differences = pairs.into_iter().filter_map(|pair| {
            let [before, after] = pair.map(|sums| selector.range_of_answers(sums));
            exact_value(self.limit.difference([before?, after?]))
        });
        self.margin = statistics::margin(&differences.collect::<Vec<_>>());
        Ok(())
    }

    /// The least and the most that the change can be. It is `None` without data.
    pub(crate) fn interval(&self) -> Option<[f64; 2]> {
        let [low, high] = self.limit.difference([self.values[0]?, self.values[1]?]);
        let margin = self.margin.unwrap_or(0.0);
        Some([low - margin, high + margin].map(|end| self.limit.change(end)))
    }

    /// It is `None` if the runs cannot tell, and false also when either has no data.
    pub(crate) fn passed(&self) -> Option<bool> {
        let interval = self.interval().filter(|_| !self.went_unanswered);
        interval.map_or(Some(false), |interval| self.limit.passes(interval))
    }

    /// Why it did not pass.
    pub(super) fn reason(&self) -> Option<String> {
        let (ChangeLimit { text, unit, .. }, passed) = (&self.limit, self.passed());
        let spread = self.interval().map(|it| self.limit.show_interval(it));
        let spread = spread.unwrap_or_default();
        Some(match self.values {
            _ if passed == Some(true) => return None,
            _ if self.went_unanswered => {
                format!("regression `{text}`: requests went unanswered after")
            }
            [None, _] => format!("`{text}` has no data before"),
            [_, None] => format!("`{text}` has no data after"),
            [Some(before), Some(after)] => {
                let is_exact = before[0] == before[1] && after[0] == after[1];
                let [from, to] = [before, after].map(|value| unit.show_range(value));
                match (passed, is_exact) {
                    (None, true) => format!(
                        "two single runs are too noisy to tell `{text}`: the change may be {spread}; \
                         use `lagswarm gate`, or longer runs"
                    ),
                    (None, false) => format!(
                        "the server's samples are too coarse to tell `{text}`: from {from} to {to}; \
                         use the mean, which is exact"
                    ),
                    (_, true) => {
                        let change = unit.show_change(before[0], after[0]);
                        format!("regression `{text}`: from {from} to {to}, {change}")
                    }
                    (_, false) => format!("regression `{text}`: from {from} to {to}"),
                }
            }
        })
    }
}
