//! The summary on a terminal. The verdict comes last, where the eye is when a run ends.

use lagswarm_metrics::names::TICK;
use lagswarm_metrics::{Measurements, Samples};

use super::audit::{accounting, audit_table, denial_table};
use super::histogram::{log_bins, low_end};
use super::sections::{self, MetricRow};
use super::table::{TextTable, Tone};
use crate::format::{self, count, percent, printable, round_time};
use crate::layout::PAGE;
use crate::naming::is_summarised;
use crate::report::Report;

const SPARK_WIDTH: usize = 16;
const SPARK_LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const BAR_WIDTH: f64 = 40.0;
/// Where the tick's histogram is cut, in percent of the budget.
const BUDGET_STEPS: [u64; 6] = [1, 5, 10, 25, 50, 100];
/// Latencies past these are shown without their profiles.
const MAX_METRICS_BY_PROFILE: usize = 2;
const MAX_OTHER_COUNTERS: usize = 30;

impl Report {
    /// The summary for a terminal, ending with the verdict and the run's folder.
    pub fn terminal(&self, colour: bool) -> String {
        let mut audit = audit_table(self, true).text(colour);
        if !audit.is_empty() {
            audit += &lines(accounting(self));
        }
        let mut server = sections::server_rows(self);
        server.retain(|row| !sections::is_depth(row.name));
        let facts = sections::facts(self).into_iter();
        sections::join([
            latency_table(self).text(colour),
            sections::metric_table("Server", &server).text(colour),
            lines([sections::tick_sentence(self)]) + &budget_histogram(self).unwrap_or_default(),
            audit,
            denial_table(self, false).text(colour),
            sections::swarm_table("Swarm", self).text(colour),
            lines(facts.map(|(name, value)| format!("{name:<18} {value}"))),
            counter_table(self).text(colour),
            sections::stage_table(self).text(colour),
            sections::threshold_table(self).text(colour),
            verdict(self, colour),
        ])
    }
}

fn lines(lines: impl IntoIterator<Item = String>) -> String {
    let line = |line: String| printable(&line) + "\n";
    lines.into_iter().map(line).collect()
}

fn verdict(report: &Report, colour: bool) -> String {
    let word = Tone::from(report.verdict()).paint(&report.verdict().name().to_uppercase(), colour);
    let (name, headline) = (printable(&report.info.name), sections::headline(report));
    let mut text = format!("{word}  {name}: {headline}\n");
    text += &lines(report.reason_texts().map(|reason| format!("  - {reason}")));
    let label = Tone::Warning.paint("warning:", colour);
    for warning in &report.warnings() {
        text += &format!("  {label} {}\n", printable(warning));
    }
    text += &lines(report.info.is_virtual.then(|| sections::VIRTUAL.into()));
    if report.is_rendered {
        text += &lines([format!("Report:  {}", report.dir.join(PAGE).display())]);
    }
    text + &lines([format!("Results: {}", report.dir.display())])
}

/// The bots' counters that no other part of the summary shows, such as a driver's own.
fn counter_table(report: &Report) -> TextTable {
    let mut of_bots = Measurements::default();
    let profiles = report.totals.by_source.profiles.values();
    profiles.for_each(|measured| of_bots.merge_counters(measured));
    let mut others =
        (of_bots.counters.iter()).filter(|&(name, &total)| total > 0 && !is_summarised(name));
    let mut table = TextTable::new(["Other counters", "whole run"]);
    for (name, &total) in others.by_ref().take(MAX_OTHER_COUNTERS) {
        table.push(name, [count(total)]);
    }
    if let rest @ 1.. = others.count() {
        table.push(&format!("and {rest} more in summary.json"), []);
    }
    table
}

/// Each row ends in a histogram, on a logarithmic scale that a metric's rows share.
fn latency_table(report: &Report) -> TextTable {
    let mut rows = Vec::new();
    let mut sparks = Vec::new();
    for (index, metric) in report.latencies().into_iter().enumerate() {
        let mut group = sections::by_profile(report, metric);
        if index >= MAX_METRICS_BY_PROFILE {
            group.truncate(1);
        }
        let Some(MetricRow { samples: all, .. }) = group.first() else {
            continue;
        };
        let range = [low_end(all), all.max()].map(|end| end.unwrap_or(0.0).max(1.0));
        for row in &group {
            let ends = format!(" {} to {}", format::time(range[0]), format::time(range[1]));
            let ends = if row.depth == 0 { &ends } else { "" };
            sparks.push(format!("│{}│{ends}", spark(row.samples, range)));
        }
        rows.append(&mut group);
    }
    let table = sections::metric_table("Latency", &rows);
    let last = table.header.len();
    let mut table = table.with_text_in([last]);
    table.header.push("histogram, log scale".into());
    for (row, spark) in table.rows.iter_mut().zip(sparks) {
        row.cells.push(spark);
    }
    table
}

fn spark(samples: &Samples, range: [f64; 2]) -> String {
    let bins = log_bins(samples, range, SPARK_WIDTH);
    let tallest = bins.iter().copied().fold(0.0, f64::max);
    let level = |height: f64| (height / tallest * (SPARK_LEVELS.len() - 1) as f64).round() as usize;
    let bar = |height| match height > 0.0 {
        true => SPARK_LEVELS[level(height)],
        false => ' ',
    };
    bins.into_iter().map(bar).collect()
}

/// How many ticks took what share of their budget.
fn budget_histogram(report: &Report) -> Option<String> {
    let (tick, budget) = (report.metric(TICK)?, report.totals.tick_budget_ns?);
    let bar = |label: String, ticks: u64| {
        let share = ticks as f64 / tick.count() as f64;
        let bar = match (share * BAR_WIDTH).round() as usize {
            0 if ticks > 0 => "▏".into(),
            cells => "█".repeat(cells),
        };
        let (ticks, share) = (count(ticks), percent(share));
        let line = format!("  {label:<22} {ticks:>9} {share:>8}  {bar}");
        line.trim_end().to_owned()
    };
    let mut left = tick.count();
    let mut bars = Vec::new();
    for step in BUDGET_STEPS {
        let limit = budget.saturating_mul(step) / 100;
        let over = tick.count_over(limit);
        let label = format!("to {step}% ({})", round_time(limit as f64));
        bars.push(bar(label, left.saturating_sub(over)));
        left = over;
    }
    bars.push(bar("over budget".into(), left));
    Some(lines(bars))
}
