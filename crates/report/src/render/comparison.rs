//! A comparison's tables, and its summary on a terminal.

use lagswarm_metrics::names::BOTS_DROPPED;

use crate::compare::comparison::{RunComparison, SIDES};
use crate::format::{NONE, date, or_none, printable};
use crate::render::table::{TextTable, Tone};
use crate::render::{overview, sections};
use crate::threshold::quantity::{REWIND_OFFSET, Unit, exact_value};

const COUNTS: [(&str, Unit); 11] = [
    ("hit_agreement", Unit::Fraction),
    ("mismatch_rate", Unit::Fraction),
    (REWIND_OFFSET, Unit::Offset),
    ("frozen_view_rate", Unit::Fraction),
    ("behind_cover_rate", Unit::Fraction),
    ("tick_overrun_rate", Unit::Fraction),
    ("input_send_rate", Unit::Fraction),
    (BOTS_DROPPED, Unit::Count),
    ("shots_fired.rate", Unit::PerSecond),
    ("bytes_sent.rate", Unit::PerSecond),
    ("bytes_received.rate", Unit::PerSecond),
];

fn cells(unit: Unit, ranges: [Option<[f64; 2]>; 2]) -> [String; 3] {
    let [before, after] = ranges.map(|range| or_none(range, |range| unit.show_range(range)));
    let change = match ranges.map(|range| exact_value(range?)) {
        [Some(before), Some(after)] => unit.show_change(before, after),
        _ => NONE.into(),
    };
    [before, after, change]
}

fn headed(title: &str) -> TextTable {
    TextTable::new([title, SIDES[0], SIDES[1], "change"])
}

impl RunComparison {
    /// The comparison for a terminal, ending with its outcome.
    pub fn terminal(&self, colour: bool) -> String {
        let tables = [
            self.run_table(),
            self.difference_table(),
            self.metric_table(),
            self.count_table(),
            self.regression_table(),
        ];
        let mut text = sections::join(tables.map(|table| table.text(colour))) + "\n";
        if let Some(outcome) = self.outcome() {
            text += &(Tone::from(outcome).paint(&outcome.name().to_uppercase(), colour) + "\n");
        }
        for reason in self.reasons() {
            text += &format!("  - {}\n", printable(&reason));
        }
        let label = Tone::Warning.paint("warning:", colour);
        for warning in self.warnings() {
            text += &format!("{label} {}\n", printable(&warning));
        }
        text
    }

    pub(crate) fn run_table(&self) -> TextTable {
        let mut table =
            TextTable::new(["Run", "verdict", "folder", "started", ""]).with_text_in(1..=4);
        for (side, run) in SIDES.iter().zip(&self.runs) {
            let (word, tone) = overview::verdict(run);
            let cells = [
                word.into(),
                run.dir.display().to_string(),
                date(run.info.started_unix_ms),
                sections::headline(run),
            ];
            table.push(side, cells).tone = tone;
        }
        table
    }

    pub(crate) fn difference_table(&self) -> TextTable {
        let mut table =
            TextTable::new(["Scenario differences", SIDES[0], SIDES[1]]).with_text_in([1, 2]);
        for (setting, before, after) in &self.differences {
            table.push(setting, [before.clone(), after.clone()]);
        }
        table
    }

    pub(crate) fn regression_table(&self) -> TextTable {
        let mut table =
            TextTable::new(["Fail on", "result", SIDES[0], SIDES[1], "change"]).with_text_in([1]);
        for regression in &self.regressions {
            let limit = &regression.limit;
            let [before, after, mut change] = cells(limit.unit, regression.values);
            if let Some(interval) = regression.margin.and(regression.interval()) {
                change += &format!(" ({})", limit.show_interval(interval));
            }
            table.push_result(&limit.text, regression.passed(), [before, after, change]);
        }
        table
    }

    pub(crate) fn metric_table(&self) -> TextTable {
        let mut table = headed("Metric");
        for metric in self.metrics() {
            for figure in ["mean", "p50", "p99", "p99.9"] {
                self.add(&mut table, &format!("{metric}.{figure}"), Unit::Millis);
            }
        }
        table
    }

    pub(crate) fn count_table(&self) -> TextTable {
        let mut table = headed("Rates and counts");
        for (name, unit) in COUNTS {
            self.add(&mut table, name, unit);
        }
        table
    }

    pub(crate) fn profile_table(&self) -> TextTable {
        let mut table = headed("Figure");
        let after = &self.runs[1];
        for (profile, _) in after.profiles() {
            let latencies = after.latencies().into_iter().take(2);
            let figures = latencies.flat_map(|metric| {
                ["p50", "p99"].map(|figure| (format!("{metric}.{figure}"), Unit::Millis))
            });
            for (figure, unit) in figures.chain([
                ("hit_agreement".into(), Unit::Fraction),
                (REWIND_OFFSET.into(), Unit::Offset),
            ]) {
                self.add(&mut table, &format!("{figure}{{profile={profile}}}"), unit);
            }
        }
        table
    }

    /// A row for a figure that either run has, named as `--fail-on` takes it.
    fn add(&self, table: &mut TextTable, figure: &str, unit: Unit) {
        let values = self.runs.each_ref().map(|run| run.range(figure));
        if values.iter().any(Option::is_some) {
            table.push(figure, cells(unit, values));
        }
    }
}
