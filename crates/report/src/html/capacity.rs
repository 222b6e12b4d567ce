//! The page of a capacity search.

use lagswarm_metrics::names::{GENERATOR_LAG, TICK, TICK_LATE};
use maud::{Markup, html};

use super::axis::ChartAxis;
use super::chart::{Chart, Mark, colour};
use super::curves::mark_budget;
use super::parts::{self, Banner, table};
use crate::format::{count, or_none, percent, time};
use crate::render::overview;
use crate::render::table::{TextTable, Tone};
use crate::report::Report;

/// A page with the curve of a search: each step's number of bots and its report, in any order.
pub fn capacity_page(name: &str, conclusion: &str, steps: &[(u32, &Report)]) -> String {
    let mut steps = steps.to_vec();
    steps.sort_by_key(|step| step.0);
    let latencies = steps.iter().take(1).flat_map(|step| step.1.latencies());
    let of_bots: Vec<_> = latencies.take(2).chain([GENERATOR_LAG]).collect();
    let mut of_server = curve(&steps, &[TICK, TICK_LATE]);
    if let Some(chart) = &mut of_server {
        let budget_ns = steps.iter().find_map(|step| step.1.totals.tick_budget_ns);
        mark_budget(chart, budget_ns);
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
        findings: &[],
    };
    let sections = [("Curve", curves), ("Steps", step_table(&steps, &of_bots))];
    parts::page(&format!("{name}: capacity"), html! { (banner) }, sections)
}

/// `None` when no step measured any of the metrics.
fn curve(steps: &[(u32, &Report)], metrics: &[&str]) -> Option<Chart> {
    let line = |metric: &&str| -> Vec<_> {
        let p99 = |report: &Report| report.totals.percentile(metric, 99.0);
        let point = |step: &(u32, &Report)| Some((f64::from(step.0), p99(step.1)?));
        steps.iter().filter_map(point).collect()
    };
    let lines: Vec<_> = metrics.iter().map(line).collect();
    let points = || lines.iter().flatten();
    let x = ChartAxis::counting(points().map(|point| point.0).reduce(f64::max)?);
    let mut chart = Chart::new(x, ChartAxis::times(points().map(|point| point.1)));
    for (index, line) in lines.into_iter().enumerate() {
        if !line.is_empty() {
            let dots = line.iter().map(|&point| Mark::Dot(point, colour(index)));
            chart.marks.extend(dots);
            chart.add_lines([line], colour(index));
            chart.name(metrics[index], colour(index));
        }
    }
    Some(chart)
}

fn step_table(steps: &[(u32, &Report)], of_bots: &[&str]) -> Markup {
    let metrics = [&[TICK], of_bots].concat();
    let mut rows = TextTable::new(["bots", "verdict"]).with_text_in([1, metrics.len() + 3]);
    let titles = metrics.iter().map(|metric| format!("{metric} p99"));
    rows.header
        .extend(titles.chain(["overruns".into(), "why".into()]));
    for &(bots, report) in steps {
        let p99 = |metric: &&str| or_none(report.totals.percentile(metric, 99.0), time);
        let (word, tone) = overview::verdict(report);
        let mut cells = vec![word.into()];
        cells.extend(metrics.iter().map(p99));
        cells.push(or_none(report.totals.overrun_rate(), percent));
        let worst = report.findings().first().filter(|_| tone != Tone::Good);
        cells.push(worst.map(|worst| worst.text.clone()).unwrap_or_default());
        rows.push(&count(bots.into()), cells).tone = tone;
    }
    table(&rows)
}
