//! A gate's result as text: for a terminal, a pull request, CI and scripts.

use quick_junit::{NonSuccessKind, TestCaseStatus, TestSuite};
use serde_json::{Value, json};

use super::overview::severity;
use super::table::{TextTable, Tone};
use super::{junit, markdown, sections};
use crate::compare::comparison::SIDES;
use crate::compare::gate::{Gate, GateVerdict};
use crate::compare::gate_figure::GateFigure;
use crate::format::{self, counted, or_none, printable};
use crate::threshold::quantity::exact_value;
use crate::verdict::outcome::RunOutcome;

/// The version of `gate.json`. Users' scripts read it, so a field once here stays.
const FORMAT: u32 = 1;

impl Gate {
    /// The result for a terminal, beginning with the verdict.
    pub fn terminal(&self, colour: bool) -> String {
        let word = self
            .tone()
            .paint(&self.verdict().name().to_uppercase(), colour);
        let mut findings = String::new();
        for finding in self.findings() {
            let (name, tone) = severity(&finding);
            let label = tone.paint(&format!("{name}:"), colour);
            findings += &format!("{label} {}\n", printable(&finding.text));
            if !finding.advice.is_empty() {
                findings += &format!("  advice: {}\n", finding.advice);
            }
        }
        sections::join([
            format!("{word}  {}: {}\n", printable(&self.name), self.conditions()),
            self.figure_table().text(colour),
            findings,
        ])
    }

    /// One line about the rounds so far.
    pub fn progress(&self) -> String {
        let figures = self.figures.iter().map(|figure| {
            let (limit, estimate) = (&figure.limit, figure.estimate(self.rounds()));
            let change = or_none(estimate.change, |change| limit.show(change));
            let spread = (estimate.interval).map(|it| format!(" ({})", limit.show_interval(it)));
            format!("{} {change}{}", limit.figure, spread.unwrap_or_default())
        });
        let figures = figures.collect::<Vec<_>>().join(", ");
        printable(&format!("{}: {figures}", self.conditions()))
    }

    /// `summary.md`, for a pull request.
    pub fn markdown(&self) -> String {
        let (name, verdict) = (markdown::escape(&self.name), self.verdict().name());
        sections::join([
            format!("## lagswarm gate, {name}: {verdict}\n"),
            markdown::table(&self.figure_table()),
            self.findings().iter().map(markdown::list_item).collect(),
            format!("{}, with both builds side by side.\n", self.conditions()),
        ])
    }

    /// `junit.xml`: a test case for each figure, and one for the rounds. What cannot be told is an error.
    pub fn junit(&self) -> String {
        let mut suite = TestSuite::new(printable(&self.name));
        suite.set_time(self.elapsed);
        suite.add_property(("verdict", self.verdict().name()));
        suite.set_system_out(junit::body(&self.findings()));
        let status = |kind, why: Option<String>| {
            why.map_or_else(TestCaseStatus::success, |why| {
                junit::failure(kind, &why, printable(&why))
            })
        };
        let spoilt = status(NonSuccessKind::Error, self.spoilers().next());
        suite.add_test_case(junit::case(
            &self.name,
            "both builds played their rounds",
            spoilt,
        ));
        for figure in &self.figures {
            let judged = self.judge(figure);
            let kind = match judged.verdict {
                GateVerdict::Failed => NonSuccessKind::Failure,
                _ => NonSuccessKind::Error,
            };
            let status = status(kind, judged.reason.map(|reason| reason.0));
            suite.add_test_case(junit::case(&self.name, &figure.limit.text, status));
        }
        junit::document(suite)
    }

    /// The text of `gate.json`.
    pub fn json(&self) -> String {
        let findings = self.findings().into_iter();
        let findings = findings
            .map(|it| json!({"severity": severity(&it).0, "text": it.text, "advice": it.advice}));
        let file = json!({
            "format": FORMAT,
            "verdict": self.verdict().name(),
            "name": self.name,
            "rounds": self.rounds(),
            "elapsed_s": self.elapsed.as_secs_f64(),
            "out_of_time": self.is_out_of_time(),
            "figures": Value::from_iter(self.figures.iter().map(|figure| self.figure_json(figure))),
            "findings": Value::from_iter(findings),
        });
        format!("{file:#}\n")
    }

    fn figure_json(&self, figure: &GateFigure) -> Value {
        let (limit, judged) = (&figure.limit, self.judge(figure));
        let [before, after] = [0, 1].map(|side| exact_value(figure.typical_value(side)?));
        json!({
            "figure": limit.figure,
            "verdict": judged.verdict.name(),
            "limit": limit.amount,
            "relative": limit.is_relative,
            "change": judged.estimate.change,
            "low": judged.estimate.interval.map(|ends| ends[0]),
            "high": judged.estimate.interval.map(|ends| ends[1]),
            "before": before,
            "after": after,
        })
    }

    pub(crate) fn tone(&self) -> Tone {
        RunOutcome::from(self.verdict()).into()
    }

    /// `6 rounds in 45 s`.
    pub(crate) fn conditions(&self) -> String {
        let rounds = counted(self.rounds() as u64, "round");
        format!(
            "{rounds} in {}",
            format::seconds(self.elapsed.as_secs_f64())
        )
    }

    pub(crate) fn figure_table(&self) -> TextTable {
        let header = [
            "Fail on",
            "result",
            SIDES[0],
            SIDES[1],
            "change",
            "95% interval",
        ];
        let mut table = TextTable::new(header).with_text_in([1]);
        for figure in &self.figures {
            let (limit, judged) = (&figure.limit, self.judge(figure));
            let value = |side| or_none(figure.typical_value(side), |it| limit.unit.show_range(it));
            let change = or_none(judged.estimate.change, |change| limit.show(change));
            let interval = or_none(judged.estimate.interval, |ends| limit.show_interval(ends));
            let passed = (judged.verdict != GateVerdict::Inconclusive)
                .then_some(judged.verdict == GateVerdict::Passed);
            table.push_result(&limit.text, passed, [value(0), value(1), change, interval]);
        }
        table
    }
}
