//! A comparison's tables.

use super::{Comparison, SIDES};
use crate::render::format::{NONE, date, number, or_none, percent};
use crate::render::sections;
use crate::render::table::{Table, Tone};
use crate::render::terminal::tone;
use crate::threshold::Unit;

const COUNTS: [(&str, Unit); 8] = [
    ("hit_agreement", Unit::Fraction),
    ("mismatch_rate", Unit::Fraction),
    ("tick_overrun_rate", Unit::Fraction),
    ("input_send_rate", Unit::Fraction),
    ("bots_dropped", Unit::Count),
    ("shots_fired.rate", Unit::PerSecond),
    ("bytes_sent.rate", Unit::PerSecond),
    ("bytes_received.rate", Unit::PerSecond),
];

/// `+12.5%`; for shares, in percentage points.
pub(super) fn change(unit: Unit, before: f64, after: f64) -> String {
    let sign = if after > before { "+" } else { "-" };
    let size = (after - before).abs();
    match unit {
        _ if size == 0.0 => "same".into(),
        Unit::Fraction => format!("{sign}{} points", number(size * 100.0)),
        _ if before == 0.0 => format!("{sign}{}", unit.show(size)),
        _ => format!("{sign}{}", percent(size / before)),
    }
}

fn cells(unit: Unit, values: [Option<f64>; 2]) -> [String; 3] {
    let [before, after] = values.map(|value| or_none(value, |value| unit.show(value)));
    let change = values[0]
        .zip(values[1])
        .map(|(before, after)| change(unit, before, after));
    [before, after, change.unwrap_or_else(|| NONE.into())]
}

fn headed(title: &str) -> Table {
    Table::new([title, SIDES[0], SIDES[1], "change"])
}

impl Comparison {
    pub(crate) fn run_table(&self) -> Table {
        let mut table =
            Table::new(["Run", "verdict", "folder", "started", ""]).with_words_in(1..=4);
        for (side, run) in SIDES.iter().zip(&self.runs) {
            let cells = [
                run.verdict().name().into(),
                run.dir.display().to_string(),
                date(run.info.started_unix_ms),
                sections::headline(run),
            ];
            table.push(0, side, cells).tone = tone(run.verdict());
        }
        table
    }

    pub(crate) fn difference_table(&self) -> Table {
        let mut table =
            Table::new(["Scenario differences", SIDES[0], SIDES[1]]).with_words_in([1, 2]);
        for (setting, before, after) in &self.differences {
            table.push(0, setting, [before.clone(), after.clone()]);
        }
        table
    }

    pub(crate) fn regression_table(&self) -> Table {
        let mut table =
            Table::new(["Fail on", "result", SIDES[0], SIDES[1], "change"]).with_words_in([1]);
        for regression in &self.regressions {
            let result = if regression.passed {
                "passed"
            } else {
                "FAILED"
            };
            let cells = [result.into()]
                .into_iter()
                .chain(cells(regression.unit, regression.values));
            table.push(0, &regression.text, cells).tone = Tone::of(regression.passed);
        }
        table
    }

    pub(crate) fn metric_table(&self) -> Table {
        let mut table = headed("Metric");
        for metric in self.metrics() {
            for figure in ["p50", "p99", "p99.9"] {
                self.add(&mut table, &format!("{metric}.{figure}"), Unit::Millis);
            }
        }
        table
    }

    pub(crate) fn count_table(&self) -> Table {
        let mut table = headed("Rates and counts");
        for (name, unit) in COUNTS {
            self.add(&mut table, name, unit);
        }
        table
    }

    pub(crate) fn profile_table(&self) -> Table {
        let mut table = headed("Figure");
        let after = &self.runs[1];
        for (profile, _) in after.profiles() {
            let latencies = after.latencies().into_iter().take(2);
            let figures = latencies.flat_map(|metric| {
                ["p50", "p99"].map(|figure| (format!("{metric}.{figure}"), Unit::Millis))
            });
            for (figure, unit) in figures.chain([("hit_agreement".into(), Unit::Fraction)]) {
                self.add(&mut table, &format!("{figure}{{profile={profile}}}"), unit);
            }
        }
        table
    }

    /// A row for a figure that either run has, named as `--fail-on` takes it.
    fn add(&self, table: &mut Table, figure: &str, unit: Unit) {
        let values = self.runs.each_ref().map(|run| run.value(figure));
        if values.iter().any(Option::is_some) {
            table.push(0, figure, cells(unit, values));
        }
    }
}
