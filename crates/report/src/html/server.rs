//! What the server reported: its ticks and its rewinds.

use lagswarm_metrics::catalogue::member_of;
use lagswarm_metrics::names::{REWIND, REWIND_DEPTH, TICK};
use maud::{Markup, html};

use super::chart::PINK;
use super::curves::{self, ChartSeries, Layering, mark_budget};
use super::parts::{Section, table};
use super::time_series::PHASE_COLOURS;
use crate::render::sections::{self, MetricRow, TICK_PHASES, is_depth};
use crate::report::Report;

fn is_of_rewind(row: &MetricRow<'_>) -> bool {
    row.name.starts_with(REWIND)
}

fn metric_table(rows: &[MetricRow<'_>]) -> Markup {
    html! {
        (table(&sections::metric_table("metric", rows)))
        @if rows.iter().any(|row| row.samples.is_coarse()) {
            p.note {
                "The server gave only a range for these samples, so percentiles are ranges too. "
                "Curves follow the top of each range, and histograms spread samples evenly over it."
            }
        }
    }
}

pub(super) fn tick_section(report: &Report) -> Section {
    let mut rows = sections::server_rows(report);
    rows.retain(|row| !is_of_rewind(row));
    let named = [(TICK, PINK)]
        .into_iter()
        .chain(TICK_PHASES.into_iter().zip(PHASE_COLOURS));
    let series = named.filter_map(|(name, colour)| {
        let samples = report.distribution(name)?;
        Some(ChartSeries {
            name: member_of(TICK, name).unwrap_or(name).into(),
            colour,
            samples,
        })
    });
    let series: Vec<_> = series.collect();
    let mut percentiles = curves::percentiles(&series);
    mark_budget(&mut percentiles, report.totals.tick_budget_ns);
    let body = html! {
        p { (sections::tick_sentence(report)) }
        @if report.distribution(TICK).is_some() {
            .pair {
                (curves::histogram(&series[..1], Layering::Stacked).figure("Histogram"))
                (percentiles.figure("Percentiles"))
            }
        }
        (metric_table(&rows))
    };
    ("Tick time", body)
}

pub(super) fn rewind_section(report: &Report) -> Section {
    let mut rows = sections::server_rows(report);
    rows.retain(is_of_rewind);
    let parts = |by_depth: bool| {
        let parts = rows.iter().filter(|row| is_depth(row.name) == by_depth);
        let name = |row: &MetricRow<'_>| member_of(REWIND, row.name).map(part_name);
        curves::series(parts.filter_map(|row| Some((name(row)?, report.distribution(row.name)))))
    };
    let whole = |name: &'static str| curves::series([(name, report.distribution(name))]);
    let charts = [
        (parts(false), "Cost of a shot, by weapon", false),
        (parts(true), "Cost of a shot, by depth", false),
        (whole(REWIND), "Cost of a shot", true),
        (whole(REWIND_DEPTH), "How far back shots reached", true),
    ];
    let body = html! {
        @if rows.is_empty() { p { "Rewind times are unavailable: the server reported none." } }
        .pair { @for (series, caption, is_histogram) in charts.iter().filter(|chart| !chart.0.is_empty()) {
            @if *is_histogram {
                (curves::histogram(series, Layering::Stacked).figure(caption))
            } @else {
                (curves::percentiles(series).figure(caption))
            }
        } }
        (metric_table(&rows))
    };
    ("Rewind", body)
}

/// `depth_100_200` reads better as `100–200 ms`.
fn part_name(part: &str) -> String {
    let range = part.strip_prefix("depth_");
    match range.and_then(|range| range.split_once('_')) {
        Some((from, "up")) => format!("over {from} ms"),
        Some((from, to)) => format!("{from}–{to} ms"),
        None => part.into(),
    }
}
