//! The summary on a terminal. The verdict comes last, where the eye is when a run ends.

use super::audit::{accounting, audit_table, denial_table};
use super::format::{self, count, percent, printable, round_time};
use super::sections::{self, MetricRow};
use super::table::{Table, Tone};
use crate::distribution::Distribution;
use crate::folder::PAGE;
use crate::naming::is_interpreted;
use crate::report::Report;
use crate::tally::Tally;
use crate::verdict::Verdict;

const SPARK_WIDTH: usize = 16;
const SPARK_LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const BAR_WIDTH: f64 = 40.0;
/// Where the tick's histogram is cut, in percent of the budget.
const BUDGET_STEPS: [u64; 6] = [1, 5, 10, 25, 50, 100];
/// Latencies past these are shown without their profiles.
const MAX_METRICS_BY_PROFILE: usize = 2;
const MAX_OTHER_COUNTERS: usize = 30;

pub(crate) fn summary(report: &Report, colour: bool) -> String {
    let table = |table: Table| {
        if table.rows.is_empty() {
            String::new()
        } else {
            table.text(colour)
        }
    };
    let audit = table(audit_table(report, true));
    let accounting = if audit.is_empty() {
        Vec::new()
    } else {
        accounting(report)
    };
    let mut server = sections::server_rows(report);
    server.retain(|row| !sections::is_depth(row.name));
    let blocks = [
        table(latency_table(report)),
        table(sections::metric_table("Server", &server)),
        lines([sections::tick_sentence(report)]) + &budget_histogram(report),
        audit + &lines(accounting),
        table(denial_table(report, false)),
        table(sections::metric_table(
            "Swarm",
            &sections::overall(report, report.swarm_metrics()),
        )),
        lines(
            sections::facts(report)
                .iter()
                .map(|(name, value)| format!("{name:<18} {value}")),
        ),
        table(counter_table(report)),
        table(sections::stage_table(report)),
        table(sections::threshold_table(report)),
        verdict(report, colour),
    ];
    blocks
        .into_iter()
        .filter(|block| !block.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines
        .into_iter()
        .map(|line| printable(&line) + "\n")
        .collect()
}

pub(crate) fn tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Passed => Tone::Good,
        Verdict::Failed => Tone::Bad,
        Verdict::Invalid | Verdict::Interrupted => Tone::Warning,
    }
}

fn verdict(report: &Report, colour: bool) -> String {
    let word = tone(report.verdict()).paint(&report.verdict().name().to_uppercase(), colour);
    let mut text = format!(
        "{word}  {}: {}\n",
        printable(&report.info.name),
        sections::headline(report)
    );
    text += &lines(
        report
            .reasons()
            .iter()
            .map(|reason| format!("  - {}", reason.text)),
    );
    for warning in report.warnings() {
        text += &format!(
            "  {} {}\n",
            Tone::Warning.paint("warning:", colour),
            printable(warning)
        );
    }
    text += &lines(report.info.is_virtual.then(|| sections::VIRTUAL.into()));
    text += &lines(
        report
            .is_rendered
            .then(|| format!("Report:  {}", report.dir.join(PAGE).display())),
    );
    text + &lines([format!("Results: {}", report.dir.display())])
}

/// What the bots counted that no other part of the summary tells of, such as a driver's own.
fn counter_table(report: &Report) -> Table {
    let mut of_bots = Tally::default();
    let profiles = report.totals.tallies.profiles.values();
    profiles.for_each(|tally| of_bots.add_counters(tally));
    let mut others =
        (of_bots.counters.iter()).filter(|&(name, &total)| total > 0 && !is_interpreted(name));
    let mut table = Table::new(["Other counters", "whole run"]);
    for (name, &total) in others.by_ref().take(MAX_OTHER_COUNTERS) {
        table.push(0, name, [count(total)]);
    }
    if let rest @ 1.. = others.count() {
        table.push(0, &format!("and {rest} more in summary.json"), []);
    }
    table
}

/// Each row ends in a histogram, on a logarithmic scale that a metric's rows share.
fn latency_table(report: &Report) -> Table {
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
        let range = [all.low_end(), all.max()].map(|end| end.unwrap_or(0.0).max(1.0));
        for row in &group {
            let ends = format!(" {} to {}", format::time(range[0]), format::time(range[1]));
            sparks.push(format!(
                "│{}│{}",
                spark(row.samples, range),
                if row.depth == 0 { &ends } else { "" }
            ));
        }
        rows.append(&mut group);
    }
    let table = sections::metric_table("Latency", &rows);
    let last = table.header.len();
    let mut table = table.with_words_in([last]);
    table.header.push("histogram, log scale".into());
    table
        .rows
        .iter_mut()
        .zip(sparks)
        .for_each(|(row, spark)| row.cells.push(spark));
    table
}

fn spark(samples: &Distribution, range: [f64; 2]) -> String {
    let bins = samples.log_bins(range, SPARK_WIDTH);
    let tallest = bins.iter().copied().fold(0.0, f64::max);
    let level = |height: f64| (height / tallest * (SPARK_LEVELS.len() - 1) as f64).round() as usize;
    bins.iter()
        .map(|&height| {
            if height > 0.0 {
                SPARK_LEVELS[level(height)]
            } else {
                ' '
            }
        })
        .collect()
}

/// How many ticks took what share of their budget.
fn budget_histogram(report: &Report) -> String {
    let (Some(tick), Some(budget)) = (
        report.totals.overall.metric("tick"),
        report.totals.tick_budget_ns,
    ) else {
        return String::new();
    };
    let bar = |label: String, ticks: u64| {
        let share = ticks as f64 / tick.count() as f64;
        let bar = match (share * BAR_WIDTH).round() as usize {
            0 if ticks > 0 => "▏".into(),
            cells => "█".repeat(cells),
        };
        format!(
            "  {label:<22} {:>9} {:>8}  {bar}",
            count(ticks),
            percent(share)
        )
        .trim_end()
        .to_owned()
    };
    let mut left = tick.count();
    let mut bars = Vec::new();
    for step in BUDGET_STEPS {
        let limit = budget.saturating_mul(step) / 100;
        let over = tick.count_over(limit);
        bars.push(bar(
            format!("to {step}% ({})", round_time(limit as f64)),
            left.saturating_sub(over),
        ));
        left = over;
    }
    bars.push(bar("over budget".into(), left));
    lines(bars)
}
