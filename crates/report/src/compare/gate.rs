//! Two builds that play the same swarm at the same time, round after round, until the change is known.

use std::time::Duration;

use lagswarm_metrics::names::{BOTS_DROPPED, BOTS_IGNORED, CONNECT_FAILURES, LOCAL_FAILURES};
use strum::IntoStaticStr;

use super::comparison::SIDES;
use super::gate_figure::{ChangeEstimate, GATE_INTERVAL, GateFigure};
use super::limit::ChangeLimit;
use super::statistics::MIN_PAIRS;
use crate::error::{ReportError, ThresholdError};
use crate::format::counted;
use crate::info::RunInfo;
use crate::report::Report;
use crate::verdict::finding::{Finding, Findings, Severity};
use crate::verdict::outcome::{FailureSource, RunOutcome};

/// The verdict of a gate, or of one of its figures. A later variant outranks an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum GateVerdict {
    /// The whole interval is within the limit.
    Passed,
    /// The rounds cannot tell.
    Inconclusive,
    /// The whole interval is past the limit.
    Failed,
}

impl GateVerdict {
    /// The word that `gate.json` uses.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What the program exits with.
    pub fn exit_code(self) -> u8 {
        RunOutcome::from(self).exit_code()
    }
}

impl From<GateVerdict> for RunOutcome {
    fn from(verdict: GateVerdict) -> Self {
        match verdict {
            GateVerdict::Passed => Self::Passed,
            GateVerdict::Inconclusive => Self::Invalid,
            GateVerdict::Failed => Self::Failed,
        }
    }
}

/// The rounds of a gate so far, and what they say.
#[derive(Clone, Debug)]
pub struct Gate {
    pub(crate) name: String,
    pub(crate) figures: Vec<GateFigure>,
    /// The findings of each round's two runs.
    rounds: Vec<[Vec<Finding>; 2]>,
    /// What kept a round from being played.
    error: Option<String>,
    /// How long the gate has taken.
    pub elapsed: Duration,
}

/// What the rounds say of one figure.
pub(crate) struct FigureVerdict {
    pub(crate) verdict: GateVerdict,
    pub(crate) estimate: ChangeEstimate,
    /// Why it did not pass, and what to try.
    pub(crate) reason: Option<(String, &'static str)>,
    /// Whether more rounds could decide it.
    needs_rounds: bool,
}

impl Gate {
    /// The fewest rounds that give a verdict.
    pub const MIN_ROUNDS: usize = MIN_PAIRS;
    /// How long the intervals of its runs should be.
    pub const INTERVAL: Duration = GATE_INTERVAL;

    /// `fail_on` states the changes that fail, such as `rewind.mean +10%`.
    ///
    /// # Errors
    /// One of those is malformed, or names what the run cannot have.
    pub fn new(info: &RunInfo, fail_on: &[String]) -> Result<Self, ThresholdError> {
        let figure = |text: &String| ChangeLimit::parse(text, [info; 2]).map(GateFigure::new);
        Ok(Self {
            name: info.name.clone(),
            figures: fail_on.iter().map(figure).collect::<Result<_, _>>()?,
            rounds: Vec::new(),
            error: None,
            elapsed: Duration::ZERO,
        })
    }

    /// Where one side of a round is stored, within the gate's folder. Rounds count from 0.
    pub fn folder_of(round: usize, side: usize) -> String {
        format!("round-{:02}/{}", round + 1, SIDES[side])
    }

    /// Adds the runs before and after, which were played at the same time.
    ///
    /// # Errors
    /// A run's folder cannot be read.
    pub fn add_round(&mut self, runs: &[Report; 2]) -> Result<(), ReportError> {
        for figure in &mut self.figures {
            figure.add_round(runs)?;
        }
        self.rounds.push(runs.each_ref().map(findings_of));
        Ok(())
    }

    /// Ends the gate without a verdict.
    pub fn abandon(&mut self, why: String) {
        self.error = Some(why);
    }

    /// How many rounds have been played.
    pub fn rounds(&self) -> usize {
        self.rounds.len()
    }

    /// The sides take turns to start first, so only whole pairs of rounds are judged.
    pub(crate) fn judged_rounds(&self) -> usize {
        self.rounds() - self.rounds() % 2
    }

    /// Whether further rounds could change the verdict.
    pub fn needs_rounds(&self) -> bool {
        let is_open = |figure| self.judge(figure).needs_rounds;
        self.verdict() != GateVerdict::Failed && self.figures.iter().any(is_open)
    }

    /// Whether it had enough rounds for an interval, and only more of them could give a verdict.
    pub(crate) fn is_out_of_time(&self) -> bool {
        let mut judged = self.figures.iter().map(|figure| self.judge(figure));
        let can_pass = judged.all(|it| it.needs_rounds || it.verdict == GateVerdict::Passed);
        let has_looked = self.judged_rounds() >= MIN_PAIRS;
        has_looked && can_pass && self.needs_rounds() && self.spoilers().next().is_none()
    }

    /// The worst verdict of any figure. A gate that was spoilt does not pass.
    pub fn verdict(&self) -> GateVerdict {
        let verdicts = self.figures.iter().map(|figure| self.judge(figure).verdict);
        let spoilt = self.spoilers().next().map(|_| GateVerdict::Inconclusive);
        verdicts
            .chain(spoilt)
            .max()
            .unwrap_or(GateVerdict::Inconclusive)
    }

    pub(crate) fn judge(&self, figure: &GateFigure) -> FigureVerdict {
        let (count, limit) = (self.judged_rounds(), &figure.limit);
        let (estimate, text) = (figure.estimate(count), &limit.text);
        let spread = estimate.interval.map(|it| limit.show_interval(it));
        let is_unanswered = figure.mostly(count, |it| it.is_some_and(|it| it.went_unanswered));
        let passes = estimate.interval.map(|interval| limit.passes(interval));
        let mut needs_rounds = false;
        let (verdict, why, advice) = match (passes, spread.unwrap_or_default()) {
            _ if figure.mostly(count, Option::is_none) && figure.rounds[count - 1].is_none() => {
                let side = SIDES[figure.side_without_data.unwrap_or_default()];
                let advice = "see in a round's report.html which figures that server gives";
                (
                    GateVerdict::Inconclusive,
                    format!("`{text}` has no data {side}"),
                    advice,
                )
            }
            (Some(_), _) if is_unanswered => {
                let why = format!("regression `{text}`: requests went unanswered after");
                (GateVerdict::Failed, why, "")
            }
            (Some(Some(true)), _) => (GateVerdict::Passed, String::new(), ""),
            (Some(Some(false)), spread) => {
                let why = format!("regression `{text}`: the change is {spread}");
                (GateVerdict::Failed, why, "")
            }
            _ if estimate.is_too_coarse => (
                GateVerdict::Inconclusive,
                format!("the server's samples are too coarse to tell `{text}`"),
                "gate on the mean, which is exact, or give the histogram finer buckets",
            ),
            (passes, spread) => {
                needs_rounds = true;
                let rounds = counted(count as u64, "round");
                let why = match passes {
                    Some(_) => format!("{rounds} cannot tell `{text}`: the change may be {spread}"),
                    None => {
                        format!("{rounds} cannot tell `{text}`: it takes {MIN_PAIRS} with data")
                    }
                };
                let advice = "give a longer --max-time, or a wider limit; a change close to the limit takes longest";
                (GateVerdict::Inconclusive, why, advice)
            }
        };
        FigureVerdict {
            verdict,
            estimate,
            reason: (verdict != GateVerdict::Passed).then_some((why, advice)),
            needs_rounds,
        }
    }

    /// In how many rounds one side had such a finding, and the first of them.
    fn count_rounds(
        &self,
        side: usize,
        is_such: fn(&Finding) -> bool,
    ) -> Option<(usize, &Finding)> {
        let rounds = self.rounds.iter();
        let mut found = rounds.filter_map(|round| round[side].iter().find(|it| is_such(it)));
        found.next().map(|first| (1 + found.count(), first))
    }

    fn describe(&self, side: usize, (count, first): (usize, &Finding)) -> String {
        let rounds = counted(self.rounds() as u64, "round");
        format!("{}, in {count} of {rounds}: {}", SIDES[side], first.text)
    }

    /// Why the figures prove nothing. A server that loses its bots has little to do, and so looks fast.
    pub(crate) fn spoilers(&self) -> impl Iterator<Item = String> {
        let failing = [0, 1].into_iter().filter_map(|side| {
            let found = self.count_rounds(side, fails_the_run)?;
            (2 * found.0 >= self.rounds()).then(|| self.describe(side, found))
        });
        self.error.clone().into_iter().chain(failing)
    }

    /// Everything that the user should know, the worst first.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let mut findings = Findings::default();
        for why in self.spoilers() {
            findings.fail(FailureSource::Setup, why, "");
        }
        for judged in self.figures.iter().map(|figure| self.judge(figure)) {
            let is_moot = judged.needs_rounds && (self.error.is_some() || !self.needs_rounds());
            if let Some((why, advice)) = judged.reason.filter(|_| !is_moot) {
                match judged.verdict {
                    GateVerdict::Failed => findings.fail(FailureSource::Threshold, why, advice),
                    _ => findings.warn(why, advice),
                }
            }
        }
        let kinds: [fn(&Finding) -> bool; 3] = [
            fails_the_run,
            |it| it.source() == Some(FailureSource::Swarm),
            |it| it.severity == Severity::Warning,
        ];
        for (is_such, side) in kinds.into_iter().flat_map(|kind| [(kind, 0), (kind, 1)]) {
            let text = self
                .count_rounds(side, is_such)
                .map(|it| self.describe(side, it));
            if let Some(text) = text.filter(|text| self.spoilers().all(|it| it != *text)) {
                findings.warn(text, "");
            }
        }
        findings.0
    }
}

/// A server whose bots are gone has little to do, whoever lost them. So that fails its run here.
fn findings_of(run: &Report) -> Vec<Finding> {
    let losses = [BOTS_DROPPED, BOTS_IGNORED, CONNECT_FAILURES, LOCAL_FAILURES];
    let has_lost_bots = losses.iter().any(|name| run.totals.counter(name) > 0);
    let mut findings = run.findings().to_vec();
    for finding in &mut findings {
        if has_lost_bots && finding.source() == Some(FailureSource::Swarm) {
            finding.severity = Severity::Failure(FailureSource::Server);
        }
    }
    findings
}

fn fails_the_run(finding: &Finding) -> bool {
    finding.source().map(FailureSource::verdict) == Some(RunOutcome::Failed)
}

#[cfg(test)]
mod tests;
