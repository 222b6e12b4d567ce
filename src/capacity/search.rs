//! Which number of bots to try next: double until a step fails, then bisect.

use std::collections::BTreeMap;

use serde::Serialize;

/// Enough to double from 1 to the most bots, bisect, and recover from a few false failures.
const MAX_STEPS: usize = 64;

/// What came of one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StepResult {
    Passed,
    /// The server broke a threshold or dropped, ignored or refused bots.
    Server,
    /// The swarm could not keep up, so the step says nothing about the server.
    Swarm,
    /// The machine could not hold the step, or swarm and server together used all its cores.
    Machine,
    /// The scenario or its surroundings are at fault, and no other number of bots would mend that.
    Setup,
}

pub(crate) struct CapacitySearch {
    first: u32,
    most: u32,
    /// The search ends when its bounds are within this share of the lower.
    precision: f64,
    passed: u32,
    /// Steps that did not pass, and whether each has failed twice.
    failed: BTreeMap<u32, (StepResult, bool)>,
    steps: usize,
}

impl CapacitySearch {
    pub(crate) fn new(first: u32, most: u32, precision: f64) -> Self {
        Self {
            first: first.min(most),
            most,
            precision,
            passed: 0,
            failed: BTreeMap::new(),
            steps: 0,
        }
    }

    /// The bots of the next step; `None` when the search is over.
    pub(crate) fn next_bots(&self) -> Option<u32> {
        let is_hopeless = self
            .failed
            .values()
            .any(|failed| failed.0 == StepResult::Setup);
        if self.steps >= MAX_STEPS || is_hopeless {
            return None;
        }
        let Some((&upper, &(_, is_confirmed))) = self.failed.first_key_value() else {
            let bots = match self.passed {
                0 => self.first,
                passed => passed.saturating_mul(2).min(self.most),
            };
            return (bots > self.passed).then_some(bots);
        };
        let gap = upper - self.passed;
        if gap > 1 && f64::from(gap) > f64::from(self.passed) * self.precision {
            return Some(self.passed + gap / 2);
        }
        // The limit must fail twice, or a brief stall of the machine would be taken for it.
        (!is_confirmed).then_some(upper)
    }

    pub(crate) fn record(&mut self, bots: u32, result: StepResult) {
        self.steps += 1;
        // A step that says nothing about the server is not the first of its two failures.
        let is_repeat = (self.failed.remove(&bots))
            .is_some_and(|(before, _)| result != StepResult::Server || before == result);
        match result {
            StepResult::Passed => self.passed = bots,
            _ => drop(self.failed.insert(bots, (result, is_repeat))),
        }
    }

    /// The most bots that passed; 0 if none did.
    pub(crate) fn passed(&self) -> u32 {
        self.passed
    }

    /// The fewest bots that did not pass, and why.
    pub(crate) fn limit(&self) -> Option<(u32, StepResult)> {
        let (&bots, &(result, _)) = self.failed.first_key_value()?;
        Some((bots, result))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(
        most: u32,
        precision: f64,
        mut judge: impl FnMut(u32) -> StepResult,
    ) -> CapacitySearch {
        let mut search = CapacitySearch::new(100, most, precision);
        while let Some(bots) = search.next_bots() {
            search.record(bots, judge(bots));
        }
        search
    }

    fn holds(capacity: u32, otherwise: StepResult) -> impl Fn(u32) -> StepResult {
        move |bots| match bots <= capacity {
            true => StepResult::Passed,
            false => otherwise,
        }
    }

    #[test]
    fn finds_any_capacity_exactly() {
        for capacity in [0, 1, 37, 99, 100, 101, 1234, 999_999] {
            let found = search(1_000_000, 0.0, holds(capacity, StepResult::Server));
            assert_eq!(found.passed(), capacity);
            assert_eq!(found.limit(), Some((capacity + 1, StepResult::Server)));
        }
    }

    #[test]
    fn stops_at_the_precision_and_at_the_most() {
        let found = search(100_000, 0.05, holds(1234, StepResult::Swarm));
        assert_eq!(
            (found.passed(), found.limit()),
            (1200, Some((1250, StepResult::Swarm)))
        );
        let found = search(300, 0.05, holds(1234, StepResult::Server));
        assert_eq!((found.passed(), found.limit()), (300, None));
    }

    #[test]
    fn one_false_failure_does_not_decide() {
        let mut hiccup = Some(StepResult::Server);
        let found = search(100_000, 0.0, |bots| {
            let truth = holds(1234, StepResult::Server)(bots);
            hiccup.take_if(|_| bots == 200).unwrap_or(truth)
        });
        assert_eq!(found.passed(), 1234);
    }

    #[test]
    fn a_late_swarm_does_not_confirm_the_server_s_failure() {
        let mut hiccups = vec![StepResult::Server, StepResult::Swarm];
        let found = search(100_000, 0.0, |bots| match bots {
            200 if !hiccups.is_empty() => hiccups.pop().unwrap(),
            _ => holds(1234, StepResult::Server)(bots),
        });
        assert_eq!(found.passed(), 1234);
    }

    #[test]
    fn a_fault_of_the_scenario_ends_the_search() {
        let found = search(100_000, 0.0, holds(150, StepResult::Setup));
        assert_eq!(
            (found.passed(), found.limit()),
            (100, Some((200, StepResult::Setup)))
        );
    }

    #[test]
    fn finds_the_server_s_limit_below_the_swarm_s() {
        let found = search(100_000, 0.0, |bots| match bots {
            ..=900 => StepResult::Passed,
            901..=1000 => StepResult::Server,
            _ => StepResult::Swarm,
        });
        assert_eq!(found.limit(), Some((901, StepResult::Server)));
    }
}
