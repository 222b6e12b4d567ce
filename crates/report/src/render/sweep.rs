//! A sweep as text: its summary, its tables and its CSV.

use std::borrow::Cow;

use super::overview::severity;
use super::sections;
use super::table::{TextTable, Tone};
use crate::format::{NONE, printable};
use crate::sweep::costs::{DelayCost, DelayCosts};
use crate::sweep::estimate::MeanEstimate;
use crate::sweep::results::SweepResults;
use crate::threshold::quantity::Unit;
use crate::verdict::outcome::RunOutcome;

/// The page has the rest.
const MAX_TERMINAL_ROWS: usize = 100;
const MAX_TERMINAL_ANSWERS: usize = 12;

impl SweepResults {
    /// The summary for a terminal: the answer, the findings and a row for each setting.
    pub fn terminal(&self, colour: bool) -> String {
        let title = format!("Sweep of {}: {}", self.name, self.headline());
        let mut parts = vec![Tone::Strong.paint(&title, colour) + "\n"];
        if let Some(costs) = DelayCosts::of(self, None) {
            let answers = costs.cheapest().take(MAX_TERMINAL_ANSWERS);
            let lines: String = answers.map(|it| printable(&it.text) + "\n").collect();
            parts.push(lines + &cost_definition(&costs) + "\n");
        }
        let mut lines = String::new();
        for finding in self.findings().0 {
            let (name, tone) = severity(&finding);
            let name = tone.paint(&format!("{name:>7}:"), colour);
            lines += &format!("{name} {}\n", printable(&finding.text));
            if !finding.advice.is_empty() {
                lines += &format!(" advice: {}\n", finding.advice);
            }
        }
        let mut table = setting_table(self);
        let more = table.rows.len().saturating_sub(MAX_TERMINAL_ROWS);
        table.rows.truncate(MAX_TERMINAL_ROWS);
        parts.extend([lines, table.text(colour)]);
        parts.extend((more > 0).then(|| format!("The page has {more} more settings.\n")));
        sections::join(parts)
    }
}

pub(crate) fn cost_definition(costs: &DelayCosts<'_>) -> String {
    let kinds = costs.kinds().into_iter().filter(|&it| it != DelayCost::Sum);
    let names = Vec::from_iter(kinds.map(DelayCost::name)).join(" + ");
    format!("The cost is a plain sum of shares: {names}.")
}

fn cell(sweep: &SweepResults, estimate: Option<MeanEstimate>, unit: Unit) -> String {
    estimate.map_or(NONE.into(), |it| it.show(unit, sweep.repeats))
}

/// A row for each setting that has a run.
pub(crate) fn setting_table(sweep: &SweepResults) -> TextTable {
    let (keys, shown) = (&sweep.grid.0, sweep.shown());
    let costs = DelayCosts::of(sweep, None);
    let cheapest = Vec::from_iter(costs.iter().flat_map(DelayCosts::cheapest));
    let names = keys.iter().map(|key| &*key.name).chain(["runs"]);
    let names = names.chain(costs.iter().map(|_| "cost"));
    let names = names.chain(shown.iter().map(|(_, figure)| &*figure.name));
    let mut table = TextTable::new(names.map(printable)).with_text_in(0..=keys.len());
    for (setting, runs) in sweep.runs.iter().enumerate() {
        let mut outcomes = Vec::from_iter(runs.iter().map(|run| run.outcome));
        outcomes.sort();
        let mut tone = match outcomes.last() {
            None => continue,
            Some(RunOutcome::Passed) => None,
            Some(&worst) => Some(worst.into()),
        };
        let groups = outcomes.chunk_by(RunOutcome::eq);
        let mut remarks = Vec::from_iter(groups.map(|it| format!("{} {}", it.len(), it[0].name())));
        if cheapest.iter().any(|it| it.setting == setting) {
            remarks.push("least cost".into());
            tone.get_or_insert(Tone::Good);
        } else if cheapest.iter().any(|it| it.rivals.contains(&setting)) {
            remarks.push("not ruled out".into());
        }
        let mut cells = Vec::from_iter(sweep.grid.values(setting).map(String::from));
        cells.push(remarks.join(", "));
        let sum = (costs.as_ref()).map(|costs| costs.estimate(setting, DelayCost::Sum));
        cells.extend(sum.map(|sum| cell(sweep, sum, Unit::Fraction)));
        for &(index, figure) in &shown {
            cells.push(cell(sweep, sweep.estimate(setting, index), figure.unit));
        }
        table.push(&cells.remove(0), cells).tone = tone.unwrap_or_default();
    }
    table
}

/// What one setting costs, in all and on each network.
pub(crate) fn network_table(
    sweep: &SweepResults,
    setting: usize,
    all: &DelayCosts<'_>,
) -> TextTable {
    let kinds = all.kinds();
    let names = kinds.iter().map(|kind| kind.name());
    let mut table = TextTable::new(["At the least cost"].into_iter().chain(names));
    let mut push = |name: &str, costs: &DelayCosts<'_>| {
        let estimates = Vec::from_iter(kinds.iter().map(|&kind| costs.estimate(setting, kind)));
        if estimates.iter().any(Option::is_some) {
            let cells = estimates.into_iter();
            table.push(name, cells.map(|it| cell(sweep, it, Unit::Fraction)));
        }
    };
    push("all", all);
    for name in &sweep.profiles {
        if let Some(costs) = DelayCosts::of(sweep, Some(name)) {
            push(name, &costs);
        }
    }
    table
}

/// A row for each run. Times are in milliseconds, and shares are fractions of 1.
pub(crate) fn csv(sweep: &SweepResults) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut write = |cells: Vec<&str>| {
        let cells = cells.into_iter().map(|cell| as_text(cell).into_owned());
        (writer.write_record(cells)).expect("all rows are equally long, and go to memory");
    };
    let keys = sweep.grid.0.iter().map(|key| &*key.name);
    let figures = sweep.figures.iter().map(|figure| &*figure.name);
    let header = keys.chain(["repeat", "verdict"]).chain(figures);
    write(header.chain(["folder", "finding"]).collect());
    for (setting, run) in sweep.all_runs() {
        let number = |figure| run.value(figure).map_or(String::new(), |it| it.to_string());
        let numbers = Vec::from_iter((0..sweep.figures.len()).map(number));
        let repeat = run.repeat.to_string();
        let mut cells = Vec::from_iter(sweep.grid.values(setting));
        cells.extend([&repeat, run.outcome.name()]);
        cells.extend(numbers.iter().map(String::as_str));
        cells.push(run.folder.as_deref().unwrap_or_default());
        cells.push(run.finding.as_ref().map_or("", |it| &it.text));
        write(cells);
    }
    let bytes = writer.into_inner().expect("it writes to memory");
    String::from_utf8_lossy(&bytes).into()
}

/// An apostrophe keeps a spreadsheet from running a cell as a formula.
fn as_text(cell: &str) -> Cow<'_, str> {
    let is_number = cell.parse().is_ok_and(f64::is_finite);
    match cell.trim_start().starts_with(['=', '+', '-', '@']) {
        _ if is_number => cell.into(),
        true => format!("'{}", printable(cell)).into(),
        false => printable(cell).into(),
    }
}
