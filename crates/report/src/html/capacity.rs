//! The page of a capacity search.

use maud::{Markup, html};

use super::axis::Axis;
use super::chart::{Chart, Mark, ink};
use super::curves::mark_budget;
use super::parts::{self, Banner, Section, table};
use crate::render::format::{count, or_none, percent, time};
use crate::render::table::{Table, Tone};
use crate::render::terminal::tone;
use crate::report::Report;

/// A page with the curve of a search: each step's number of bots and its report, in any order.
pub fn capacity_page(name: &str, conclusion: &str, steps: &[(u32, &Report)]) -> String {
    let mut steps = steps.to_vec();
    steps.sort_by_key(|step| step.0);
    let latencies = steps
        .first()
        .map(|step| step.1.latencies())
        .unwrap_or_default();
    let of_bots: Vec<_> = latencies
        .into_iter()
        .take(2)
        .chain(["generator_lag"])
        .collect();
    let mut of_server = curve(&steps, &["tick", "tick_late"]);
    if let Some(chart) = &mut of_server {
        mark_budget(
            chart,
            steps.iter().find_map(|step| step.1.totals.tick_budget_ns),
        );
    }
    let charts = [
        ("Server p99, by number of bots", of_server),
        ("Client p99, by number of bots", curve(&steps, &of_bots)),
    ];
    let curves = html! { .pair { @for (caption, chart) in charts { @if let Some(chart) = chart { (chart.figure(caption)) } } } };
    let banner = Banner {
        tone: Tone::Plain,
        word: "capacity",
        name,
        line: conclusion.into(),
        reasons: Vec::new(),
        warnings: Vec::new(),
    };
    let sections = [
        Section {
            title: "Curve",
            body: curves,
        },
        Section {
            title: "Steps",
            body: step_table(&steps, &of_bots),
        },
    ];
    parts::page(
        &format!("{name}: capacity"),
        html! { (banner) },
        sections.map(Some),
    )
}

fn p99(report: &Report, metric: &str) -> Option<f64> {
    report.totals.overall.metric(metric)?.percentile(99.0)
}

/// `None` when no step measured any of the metrics.
fn curve(steps: &[(u32, &Report)], metrics: &[&str]) -> Option<Chart> {
    let line = |metric: &&str| -> Vec<_> {
        steps
            .iter()
            .filter_map(|&(bots, report)| Some((f64::from(bots), p99(report, metric)?)))
            .collect()
    };
    let lines: Vec<_> = metrics.iter().map(line).collect();
    let most_bots = lines
        .iter()
        .flatten()
        .map(|point| point.0)
        .reduce(f64::max)?;
    let mut chart = Chart::new(
        Axis::counting(most_bots),
        Axis::times(lines.iter().flatten().map(|point| point.1)),
    );
    for (index, (metric, line)) in metrics
        .iter()
        .zip(lines)
        .enumerate()
        .filter(|(_, (_, line))| !line.is_empty())
    {
        chart
            .marks
            .extend(line.iter().map(|&point| Mark::Dot(point, ink(index))));
        chart.marks.push(Mark::Line(line, ink(index)));
        chart.name(*metric, ink(index));
    }
    Some(chart)
}

fn step_table(steps: &[(u32, &Report)], of_bots: &[&str]) -> Markup {
    let metrics = [&["tick"], of_bots].concat();
    let figures = metrics.iter().map(|metric| format!("{metric} p99"));
    let header = ["bots".into(), "verdict".into()]
        .into_iter()
        .chain(figures)
        .chain(["overruns".into(), "why".into()]);
    let mut rows = Table::new(header).with_words_in([1, metrics.len() + 3]);
    for &(bots, report) in steps {
        let figures = metrics
            .iter()
            .map(|metric| or_none(p99(report, metric), time));
        let why = report
            .reasons()
            .first()
            .map(|reason| reason.text.clone())
            .unwrap_or_default();
        let last = [or_none(report.totals.overrun_rate(), percent), why];
        let cells = [report.verdict().name().into()]
            .into_iter()
            .chain(figures)
            .chain(last);
        rows.push(0, &count(bots.into()), cells).tone = tone(report.verdict());
    }
    table(&rows)
}
