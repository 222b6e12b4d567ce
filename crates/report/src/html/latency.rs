//! What bots measured, and where that time went.

use maud::{Markup, html};

use super::chart::{self, BLUE, GREY, ORANGE};
use super::curves::{self, Layering};
use super::parts::{Bar, Section, bars, folded, table};
use crate::render::format::{printable, time};
use crate::render::sections;
use crate::render::table::Table;
use crate::report::Report;
use crate::tally::Tally;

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
    Some(Section {
        title: "Latency",
        body,
    })
}

fn one_metric(report: &Report, metric: &str) -> Markup {
    let series = curves::series(
        report
            .profiles()
            .into_iter()
            .map(|(name, tally)| (name, tally.metric(metric))),
    );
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

fn meaning(metric: &str) -> &'static str {
    match metric {
        "rtt" => "from a ping's scheduled send to its answer",
        "input_latency" => "from an input's scheduled send to the snapshot that acknowledges it",
        "shot_latency" => "from the trigger, or a projectile's impact, to the verdict",
        "snapshot_gap" => "from one snapshot to the next",
        _ if is_reply(metric) => "from a message's scheduled send to its reply",
        _ => "",
    }
}

fn is_reply(metric: &str) -> bool {
    metric.starts_with("reply.")
}

/// A round trip's mean, in three parts that add up to it.
struct Split {
    emulated: f64,
    swarm: f64,
    rest: f64,
    whole: f64,
}

impl Split {
    fn of(tally: &Tally, metric: &str) -> Option<Self> {
        let mean = |name: &str| tally.metric(name)?.mean();
        let (whole, emulated) = (mean(metric)?, mean("link_delay")?);
        let swarm = LAGS_PER_ROUND_TRIP * mean("generator_lag").unwrap_or(0.0);
        Some(Self {
            emulated,
            swarm,
            rest: whole - emulated - swarm,
            whole,
        })
    }
}

pub(super) fn split_section(report: &Report) -> Option<Section> {
    let is_round_trip = |metric: &&str| *metric != "snapshot_gap";
    let metrics = report.latencies().into_iter().filter(is_round_trip).take(2);
    let figures: Vec<_> = metrics
        .filter_map(|metric| split_figure(report, metric))
        .collect();
    figures.first()?;
    let body = html! {
        p.note {
            "Means, which add up where percentiles do not. The emulated delay is the mean over all of a "
            "profile's messages, and swarm lag is twice the mean of " code { "generator_lag" } ". "
            "The rest is the real network and the server, with its waits for a tick and a snapshot; "
            "where it is small, sampling can put it under zero."
        }
        .pair { @for figure in figures { div { (figure) } } }
    };
    Some(Section {
        title: "Where the time goes",
        body,
    })
}

fn split_figure(report: &Report, metric: &str) -> Option<Markup> {
    let parts = [
        ("emulated delay", GREY),
        ("swarm lag", ORANGE),
        ("the rest", BLUE),
    ];
    let mut figures = Table::new(
        ["profile"]
            .into_iter()
            .chain(parts.map(|part| part.0))
            .chain(["mean"]),
    );
    let mut drawn = Vec::new();
    for (name, tally) in report.profiles() {
        let Some(Split {
            emulated,
            swarm,
            rest,
            whole,
        }) = Split::of(tally, metric)
        else {
            continue;
        };
        figures.push(0, name, [emulated, swarm, rest, whole].map(time));
        let lengths = [emulated, swarm, rest].into_iter().zip(parts);
        let parts =
            lengths.map(|(nanos, (what, ink))| (nanos, ink, format!("{what}: {}", time(nanos))));
        drawn.push(Bar {
            name: name.into(),
            parts: parts.collect(),
            figure: time(whole),
        });
    }
    drawn.first()?;
    let legend = parts.map(|(name, ink)| (name.to_owned(), ink));
    Some(
        html! { (chart::figure(metric, &legend, bars(&drawn))) (folded("As figures", table(&figures))) },
    )
}
