//! `report.html`. The verdict and its reasons come first.

use maud::{Markup, html};

use super::parts::{self, Banner, Section, folded, table};
use super::{audit, inspector, latency, server, timeline};
use crate::render::format::{self, bytes, count, or_none, percent, printable, time};
use crate::render::sections;
use crate::render::table::Table;
use crate::render::terminal::tone;
use crate::report::Report;
use crate::threshold::Unit;

pub(crate) fn run_page(report: &Report) -> String {
    let (info, verdict) = (&report.info, report.verdict());
    let is_virtual = info.is_virtual.then(|| sections::VIRTUAL.to_owned());
    let banner = Banner {
        tone: tone(verdict),
        word: verdict.name(),
        name: &info.name,
        line: format!(
            "{} · {}",
            sections::headline(report),
            format::date(info.started_unix_ms)
        ),
        reasons: report
            .reasons()
            .iter()
            .map(|reason| reason.text.clone())
            .collect(),
        warnings: report
            .warnings()
            .iter()
            .cloned()
            .chain(is_virtual)
            .collect(),
    };
    let sections = [
        thresholds(report),
        timeline::section(report),
        latency::section(report),
        latency::split_section(report),
        Some(server::tick_section(report)),
        Some(server::rewind_section(report)),
        audit::section(report),
        inspector::section(report),
        bandwidth(report),
        Some(details(report)),
    ];
    parts::page(
        &format!("{}: {}", info.name, verdict.name()),
        html! { (banner) (tiles(report)) },
        sections,
    )
}

/// The few figures that most readers came for.
fn tiles(report: &Report) -> Markup {
    let totals = &report.totals;
    let at = |metric: &str, percent| totals.overall.metric(metric)?.percentile(percent);
    let mut tiles = Vec::new();
    for name in report.latencies().into_iter().take(2) {
        let median = format!("median {}", or_none(at(name, 50.0), time));
        tiles.push((format!("{name} p99"), or_none(at(name, 99.0), time), median));
    }
    let budget = totals.tick_budget_ns.map(|budget| budget as f64);
    let (tick, remark) = match (at("tick", 99.0), budget) {
        (Some(p99), Some(budget)) => (
            time(p99),
            format!("{} of {}", percent(p99 / budget), time(budget)),
        ),
        (Some(p99), None) => (time(p99), "no budget reported".into()),
        (None, _) => ("unavailable".into(), "not reported by the server".into()),
    };
    tiles.push(("tick p99".into(), tick, remark));
    if let Some(p99) = at("rewind", 99.0) {
        tiles.push((
            "rewind p99".into(),
            time(p99),
            format!("median {}", or_none(at("rewind", 50.0), time)),
        ));
    }
    if let Some(agreement) = totals.share("shots_confirmed", "shots_seen_hit") {
        let mismatches = or_none(
            totals.share("shots_denied.mismatch", "shots_seen_hit"),
            percent,
        );
        tiles.push((
            "hit agreement".into(),
            percent(agreement),
            format!("{mismatches} mismatched"),
        ));
    }
    if let Some(p99) = at("generator_lag", 99.0).filter(|_| !report.info.is_virtual) {
        let limit = format::round_time(report.info.lag_limits.invalid.as_nanos() as f64);
        tiles.push((
            "swarm lag p99".into(),
            time(p99),
            format!("invalid over {limit}"),
        ));
    }
    html! {
        .tiles { @for (name, figure, remark) in tiles {
            div { span { (printable(&name)) } b { (figure) } small { (remark) } }
        } }
    }
}

fn thresholds(report: &Report) -> Option<Section> {
    let mut judged = sections::threshold_table(report);
    judged.header[0] = "threshold".into();
    (!judged.rows.is_empty()).then(|| Section {
        title: "Thresholds",
        body: table(&judged),
    })
}

fn bandwidth(report: &Report) -> Option<Section> {
    let totals = &report.totals;
    let seconds = totals.measured_us as f64 / 1e6;
    let names = [
        "bytes_sent",
        "bytes_received",
        "messages_sent",
        "messages_received",
    ];
    if seconds == 0.0 || names.iter().all(|name| totals.counter(name) == 0) {
        return None;
    }
    let mut rates = Table::new(["profile", "up", "down", "messages up", "messages down"]);
    let all = totals.measured_counters.overall();
    let profiles = report
        .profiles()
        .into_iter()
        .filter(|_| totals.tallies.profiles.len() > 1);
    let profiles = profiles
        .filter_map(|(name, _)| Some((1, name, totals.measured_counters.profiles.get(name)?)));
    for (depth, name, tally) in [(0, "all", &all)].into_iter().chain(profiles) {
        let [up, down, sent, received] = names.map(|name| tally.counter(name) as f64 / seconds);
        let volumes = [up, down].map(|volume| bytes(volume) + "/s");
        rates.push(
            depth,
            name,
            volumes
                .into_iter()
                .chain([sent, received].map(|rate| Unit::PerSecond.show(rate))),
        );
    }
    let each = ["bytes_sent", "bytes_received"].map(|name| totals.per_bot_second(name));
    let body = html! {
        p.note {
            "Message payloads, without WebSocket, TLS or TCP framing."
            @if let [Some(sent), Some(received)] = each {
                " A bot sent " (bytes(sent)) "/s and received " (bytes(received)) "/s."
            }
        }
        (timeline::bandwidth(report))
        (table(&rates))
    };
    Some(Section {
        title: "Bandwidth",
        body,
    })
}

fn details(report: &Report) -> Section {
    let info = &report.info;
    let mut facts = Table::new(["run", ""]).with_words_in([1]);
    facts.push(
        0,
        "server",
        [info
            .target
            .clone()
            .unwrap_or_else(|| "the reference server".into())],
    );
    for (name, value) in sections::facts(report) {
        facts.push(0, name, [value]);
    }
    let mut profiles = Table::new(["profile", "bots", "network"]).with_words_in([2]);
    for profile in &info.profiles {
        let joined = report
            .totals
            .tallies
            .profiles
            .get(&profile.name)
            .map_or(0, |tally| tally.counter("bots_joined"));
        profiles.push(
            0,
            &profile.name,
            [count(joined), profile.description.clone()],
        );
    }
    let mut counters = Table::new(["counter", "whole run"]);
    for (name, &total) in &report.totals.overall.counters {
        counters.push(0, name, [count(total)]);
    }
    let body = html! {
        (table(&facts))
        (table(&profiles))
        (table(&sections::metric_table("swarm", &sections::overall(report, report.swarm_metrics()))))
        (folded("Every counter that moved", table(&counters)))
        (folded("The scenario, as resolved", html! { pre { (info.scenario) } }))
    };
    Section { title: "Run", body }
}
