//! The tables that `--details` adds to the summary on a terminal.

use lagswarm_metrics::{Measurements, Samples};

use super::audit::{accounting, audit_table, delay_cost_table, denial_table};
use super::datagrams::link_table;
use super::histogram::{log_bins, low_end};
use super::sections::{self, MetricRow};
use super::table::TextTable;
use crate::format::{self, count, printable};
use crate::naming::is_summarised;
use crate::report::Report;

const SPARK_WIDTH: usize = 16;
const SPARK_LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// Latencies past these are shown without their profiles.
const MAX_METRICS_BY_PROFILE: usize = 2;
const MAX_OTHER_COUNTERS: usize = 30;

pub(super) fn tables(report: &Report, colour: bool) -> String {
    let mut audit = audit_table(report, true).text(colour);
    if !audit.is_empty() {
        audit += &lines(accounting(report));
    }
    let mut server = sections::server_rows(report);
    server.retain(|row| !sections::is_depth(row.name));
    let facts = sections::facts(report).into_iter();
    sections::join([
        latency_table(report).text(colour),
        sections::metric_table("Server", &server).text(colour),
        lines([sections::tick_sentence(report)]),
        sections::gauge_table(report).text(colour),
        audit,
        denial_table(report, false).text(colour),
        delay_cost_table(report).text(colour),
        sections::swarm_table("Swarm", report).text(colour),
        link_table(report).text(colour),
        lines(facts.map(|(name, value)| format!("{name:<18} {value}"))),
        counter_table(report).text(colour),
        sections::stage_table(report).text(colour),
    ])
}

fn lines(lines: impl IntoIterator<Item = String>) -> String {
    let line = |line: String| printable(&line) + "\n";
    lines.into_iter().map(line).collect()
}

/// The counters that no other part of the summary shows: a driver's own, and those of a page or a log.
fn counter_table(report: &Report) -> TextTable {
    let (mut all, sources) = (Measurements::default(), &report.totals.by_source);
    let scraped = sources.server.iter().filter(|_| report.info.is_scraped);
    (sources.profiles.values().chain(scraped)).for_each(|measured| all.merge_counters(measured));
    let mut others =
        (all.counters.iter()).filter(|&(name, &total)| total > 0 && !is_summarised(name));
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
