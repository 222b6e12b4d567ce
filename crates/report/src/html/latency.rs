//! What bots measured, and where that time went.

use lagswarm_metrics::names::{GENERATOR_LAG, LINK_DELAY, SNAPSHOT_GAP};
use lagswarm_metrics::{Entry, Measurements, Origin, SeriesKind, catalogue};
use maud::{Markup, html};

use super::chart::{self, BLUE, GREY, ORANGE};
use super::curves::{self, Layering};
use super::parts::{Bar, Section, bars, collapsed, table};
use crate::format::{printable, time};
use crate::render::sections;
use crate::render::table::TextTable;
use crate::report::Report;

/// Metrics past these get a table and no charts.
const MAX_CHARTED: usize = 6;
/// The swarm can be late twice in a round trip: in sending, and in handing the answer over.
const LAGS_PER_ROUND_TRIP: f64 = 2.0;

pub(super) fn section(report: &Report) -> Option<Section> {
    let metrics = report.latencies();
    metrics.first()?;
    let (charted, rest) = metrics.split_at(metrics.len().min(MAX_CHARTED));
    let body = html! {
        @for metric in charted { (one_metric(report, metric)) }
        (table(&sections::metric_table("metric", &sections::overall(report, rest.iter().copied()))))
    };
    Some((
        if report.info.is_proxy {
            "Packet gaps"
        } else {
            "Latency"
        },
        body,
    ))
}

fn one_metric(report: &Report, metric: &str) -> Markup {
    let profiles = report.profiles().into_iter();
    let series = curves::series(profiles.map(|(name, measured)| (name, measured.metric(metric))));
    let mut rows = sections::by_profile(report, metric);
    if let Some(all) = rows.first_mut() {
        all.name = "all";
    }
    html! {
        h3 { code { (printable(metric)) } " " small { (meaning(metric)) } }
        .pair {
            (curves::histogram(&series, Layering::Stacked).figure("Histogram"))
            (curves::percentiles(&series).figure("Percentiles"))
        }
        (table(&sections::metric_table("profile", &rows)))
    }
}

/// The first sentence of the catalogue's description. A driver's own metric has none.
fn meaning(metric: &str) -> &'static str {
    let of_bots =
        |entry: &&Entry| entry.kind == SeriesKind::Metric && entry.origin != Origin::Server;
    let entry = catalogue::find(metric).filter(of_bots);
    entry
        .and_then(|entry| entry.meaning.split_inclusive(". ").next())
        .unwrap_or_default()
}

/// A round trip's emulated delay, its swarm lag and the rest, and then the mean that they add up to.
fn breakdown(measured: &Measurements, metric: &str) -> Option<[f64; 4]> {
    let mean = |name: &str| measured.metric(name)?.mean();
    let (whole, emulated) = (mean(metric)?, mean(LINK_DELAY)?);
    let swarm = LAGS_PER_ROUND_TRIP * mean(GENERATOR_LAG).unwrap_or(0.0);
    Some([emulated, swarm, whole - emulated - swarm, whole])
}

pub(super) fn breakdown_section(report: &Report) -> Option<Section> {
    let is_round_trip = |metric: &&str| *metric != SNAPSHOT_GAP && !report.info.is_proxy;
    let metrics = report.latencies().into_iter().filter(is_round_trip).take(2);
    let figures: Vec<_> = metrics
        .filter_map(|metric| breakdown_figure(report, metric))
        .collect();
    figures.first()?;
    let body = html! {
        p.note {
            "Means, which add up where percentiles do not. The emulated delay is the mean over all of a "
            "profile's messages, and swarm lag is twice the mean of " code { (GENERATOR_LAG) } ". "
            "The rest is the real network and the server, with its waits for a tick and a snapshot; "
            "where it is small, sampling can put it under zero."
        }
        .pair { @for figure in figures { div { (figure) } } }
    };
    Some(("Where the time goes", body))
}

fn breakdown_figure(report: &Report, metric: &str) -> Option<Markup> {
    let parts = [
        ("emulated delay", GREY),
        ("swarm lag", ORANGE),
        ("the rest", BLUE),
    ];
    let mut figures = TextTable::new(["profile", parts[0].0, parts[1].0, parts[2].0, "mean"]);
    let mut drawn = Vec::new();
    for (name, measured) in report.profiles() {
        let Some(means @ [.., whole]) = breakdown(measured, metric) else {
            continue;
        };
        figures.push(name, means.map(time));
        let lengths = means.into_iter().zip(parts);
        let parts = lengths
            .map(|(nanos, (what, colour))| (nanos, colour, format!("{what}: {}", time(nanos))));
        drawn.push(Bar {
            name: name.into(),
            parts: parts.collect(),
            figure: time(whole),
        });
    }
    drawn.first()?;
    let legend = parts.map(|(name, colour)| (name.to_owned(), colour));
    Some(
        html! { (chart::figure(metric, &legend, bars(&drawn))) (collapsed("As figures", table(&figures))) },
    )
}
