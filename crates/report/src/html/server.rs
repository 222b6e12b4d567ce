//! What the server reported: its ticks and its rewinds.

use maud::html;

use super::chart::PINK;
use super::curves::{self, Layering, Series, mark_budget};
use super::parts::{Section, table};
use super::timeline::PHASE_INKS;
use crate::render::sections::{self, MetricRow, TICK_PHASES, is_depth};
use crate::report::Report;

fn is_of_rewind(row: &MetricRow<'_>) -> bool {
    row.name.starts_with("rewind")
}

pub(super) fn tick_section(report: &Report) -> Section {
    let mut rows = sections::server_rows(report);
    rows.retain(|row| !is_of_rewind(row));
    let named = [("tick", PINK)]
        .into_iter()
        .chain(TICK_PHASES.into_iter().zip(PHASE_INKS));
    let series = named.filter_map(|(name, ink)| {
        let samples = report.totals.overall.metric(name)?;
        Some(Series {
            name: name.trim_start_matches("tick.").into(),
            ink,
            samples,
        })
    });
    let series: Vec<_> = series.collect();
    let mut percentiles = curves::percentiles(&series);
    mark_budget(&mut percentiles, report.totals.tick_budget_ns);
    let body = html! {
        p { (sections::tick_sentence(report)) }
        @if report.totals.overall.metric("tick").is_some() {
            .pair {
                (curves::histogram(&series[..1], Layering::Stacked).figure("Histogram"))
                (percentiles.figure("Percentiles"))
            }
        }
        (table(&sections::metric_table("metric", &rows)))
    };
    Section {
        title: "Tick time",
        body,
    }
}

pub(super) fn rewind_section(report: &Report) -> Section {
    let mut rows = sections::server_rows(report);
    rows.retain(is_of_rewind);
    let parts = |by_depth: bool| {
        let parts = rows.iter().filter(|row| is_depth(row.name) == by_depth);
        curves::series(parts.filter_map(|row| {
            Some((
                part_name(row.name.strip_prefix("rewind.")?),
                Some(row.samples),
            ))
        }))
    };
    let whole = |name: &'static str| curves::series([(name, report.totals.overall.metric(name))]);
    let charts = [
        (parts(false), "Cost of a shot, by weapon", false),
        (parts(true), "Cost of a shot, by depth", false),
        (whole("rewind"), "Cost of a shot", true),
        (whole("rewind_depth"), "How far back shots reached", true),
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
        (table(&sections::metric_table("metric", &rows)))
    };
    Section {
        title: "Rewind",
        body,
    }
}

/// `depth_100_200` reads better as `100–200 ms`.
fn part_name(part: &str) -> String {
    match part
        .strip_prefix("depth_")
        .and_then(|range| range.split_once('_'))
    {
        Some((from, "up")) => format!("over {from} ms"),
        Some((from, to)) => format!("{from}–{to} ms"),
        None => part.into(),
    }
}
