//! Results and comparisons as a terminal, a pull request and github-action-benchmark want them.

use std::fmt::Write;

use serde_json::json;

use crate::gate::growth_percent;
use crate::results::COUNTERS;
use crate::{Comparison, Figures, Results};

const UNIT_NOTE: &str = "Figures are for one shot; under record, for one player in one frame.";

/// A heading and rows. The first column is aligned left, and the others right.
struct Table(Vec<Vec<String>>);

impl Table {
    fn new(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Self {
        let heading = heading.iter().map(|&cell| cell.to_owned()).collect();
        Self([heading].into_iter().chain(rows).collect())
    }

    fn text(&self) -> String {
        let width = |column: usize| {
            self.0
                .iter()
                .map(|row| row[column].len())
                .max()
                .unwrap_or(0)
        };
        let mut text = String::new();
        for row in &self.0 {
            let _ = write!(text, "{:<1$}", row[0], width(0));
            for (column, cell) in row.iter().enumerate().skip(1) {
                let _ = write!(text, "  {cell:>0$}", width(column));
            }
            text.push('\n');
        }
        text
    }

    fn markdown(&self) -> String {
        let mut lines: Vec<_> = self
            .0
            .iter()
            .map(|row| format!("| {} |\n", row.join(" | ")))
            .collect();
        lines.insert(1, format!("|:--{}|\n", "|--:".repeat(self.0[0].len() - 1)));
        lines.concat()
    }
}

fn or_dash(figure: Option<impl Into<f64>>, decimals: usize) -> String {
    figure.map_or("-".into(), |figure| format!("{:.decimals$}", figure.into()))
}

fn allocations(figures: &Figures) -> String {
    figures
        .allocations
        .map_or("-".into(), |calls| calls.to_string())
}

impl Results {
    fn table(&self) -> Table {
        let heading = [
            &["workload", "ns", "instructions"][..],
            &COUNTERS,
            &["allocations", "verdicts"],
        ]
        .concat();
        let rows = self.workloads.iter().map(|(name, figures)| {
            let costs = [
                name.clone(),
                format!("{:.0}", figures.ns_per_shot),
                or_dash(figures.instructions_per_shot, 0),
            ];
            let work =
                COUNTERS.map(|counter| or_dash(figures.work_per_shot.get(counter).copied(), 2));
            [
                &costs[..],
                &work,
                &[allocations(figures), figures.verdict_hash.clone()],
            ]
            .concat()
        });
        Table::new(&heading, rows)
    }

    /// For a terminal.
    pub fn to_text(&self) -> String {
        format!(
            "{}{UNIT_NOTE}\nPath {}, {}\n",
            self.table().text(),
            self.code_path,
            self.compiler
        )
    }

    /// For a pull request.
    pub fn to_markdown(&self) -> String {
        format!(
            "### Rewind benchmark\n\n{}\n{UNIT_NOTE}\n",
            self.table().markdown()
        )
    }

    /// For github-action-benchmark's `customSmallerIsBetter`. Without instruction counts it gives
    /// times, under other names, so that the two never share a chart.
    pub fn to_github_json(&self) -> String {
        let entries = self.workloads.iter().map(|(name, figures)| {
            let (name, unit, value) = match figures.instructions_per_shot {
                Some(count) => (name.clone(), "instructions", count),
                None => (format!("{name} (time)"), "ns", figures.ns_per_shot),
            };
            let extra = format!(
                "{} ns, verdicts {}",
                figures.ns_per_shot, figures.verdict_hash
            );
            json!({"name": name, "unit": unit, "value": value, "extra": extra})
        });
        format!("{:#}\n", entries.collect::<serde_json::Value>())
    }
}

impl Comparison<'_> {
    fn table(&self) -> Table {
        let heading = [
            "workload",
            "baseline",
            "instructions",
            "change",
            "work",
            "allocations",
            "verdicts",
            "gate",
        ];
        let rows = self.current.workloads.iter().map(|(name, now)| {
            let then = self.baseline.workloads.get(name);
            let like = then.filter(|then| then.workload_hash == now.workload_hash);
            let counted = then.and_then(|then| then.instructions_per_shot);
            let growth = counted
                .zip(now.instructions_per_shot)
                .filter(|&(then, _)| then > 0.0 && like.is_some());
            let same =
                |same: Option<bool>| same.map_or("-", |same| if same { "same" } else { "changed" });
            let failed = self
                .failures
                .iter()
                .any(|(about, _)| about.is_none_or(|about| about == name));
            vec![
                name.clone(),
                or_dash(counted, 1),
                or_dash(now.instructions_per_shot, 1),
                growth.map_or("-".into(), |(then, now)| {
                    format!("{:+.2}%", growth_percent(then, now))
                }),
                same(like.map(|then| then.work_per_shot == now.work_per_shot)).into(),
                allocations(now),
                same(like.map(|then| then.verdict_hash == now.verdict_hash)).into(),
                if failed { "FAILED" } else { "ok" }.into(),
            ]
        });
        Table::new(&heading, rows)
    }

    fn headline(&self) -> &'static str {
        let mut figures = self.current.workloads.values();
        match (
            self.passed(),
            figures.all(|figures| figures.instructions_per_shot.is_some()),
        ) {
            (false, _) => "The rewind gate failed",
            (true, true) => "The rewind gate passed",
            (true, false) => {
                "The rewind gate passed on work counters alone: instructions were not counted"
            }
        }
    }

    /// A line for each failure. Names from a baseline are escaped, as they are anyone's text.
    fn reasons(&self) -> impl Iterator<Item = String> {
        self.failures.iter().map(|(about, failure)| match about {
            Some(name) => format!("{}: {failure}", name.escape_debug()),
            None => failure.clone(),
        })
    }

    /// For a terminal.
    pub fn to_text(&self) -> String {
        let reasons: String = self
            .reasons()
            .map(|reason| format!("  {reason}\n"))
            .collect();
        format!("{}\n{}.\n{reasons}", self.table().text(), self.headline())
    }

    /// For a pull request.
    pub fn to_markdown(&self) -> String {
        let reasons: String = self
            .reasons()
            .map(|reason| format!("    {reason}\n"))
            .collect();
        format!(
            "### {}\n\n{reasons}\n{}\n{UNIT_NOTE}\n",
            self.headline(),
            self.table().markdown()
        )
    }
}
