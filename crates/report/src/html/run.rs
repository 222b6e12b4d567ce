//! `report.html`. The first screen gives the answer, and the sections under it the evidence.

use lagswarm_metrics::names::{
    BOTS_JOINED, BYTES_RECEIVED, BYTES_SENT, MESSAGES_RECEIVED, MESSAGES_SENT,
};
use maud::html;

use super::overview::first_screen;
use super::parts::{self, Section, collapsed, table};
use super::{audit, inspector, latency, server, time_series};
use crate::format::{bytes, count};
use crate::render::table::TextTable;
use crate::render::{datagrams, overview, sections};
use crate::report::Report;
use crate::threshold::quantity::Unit;

pub(crate) fn run_page(report: &Report) -> String {
    let sections = [
        thresholds(report),
        audit::section(report),
        time_series::section(report),
        latency::section(report),
        latency::breakdown_section(report),
        Some(server::tick_section(report)),
        Some(server::rewind_section(report)),
        inspector::section(report),
        bandwidth(report),
        Some(details(report)),
    ];
    parts::page(
        &format!("{}: {}", report.info.name, overview::verdict(report).0),
        first_screen(report),
        sections.into_iter().flatten(),
    )
}

fn thresholds(report: &Report) -> Option<Section> {
    let mut judged = sections::threshold_table(report);
    judged.header[0] = "threshold".into();
    (!judged.rows.is_empty()).then(|| ("Thresholds", table(&judged)))
}

fn bandwidth(report: &Report) -> Option<Section> {
    let totals = &report.totals;
    let seconds = totals.measured_us as f64 / 1e6;
    let names = [BYTES_SENT, BYTES_RECEIVED, MESSAGES_SENT, MESSAGES_RECEIVED];
    if seconds == 0.0 || names.iter().all(|name| totals.counter(name) == 0) {
        return None;
    }
    let mut rates = TextTable::new(["profile", "up", "down", "messages up", "messages down"]);
    let all = totals.measured_counters.overall();
    let profiles = report.profile_rows().into_iter();
    let profiles = profiles
        .filter_map(|(name, _)| Some((1, name, totals.measured_counters.profiles.get(name)?)));
    for (depth, name, measured) in [(0, "all", &all)].into_iter().chain(profiles) {
        let [up, down, sent, received] = names.map(|name| measured.total(name) as f64 / seconds);
        let volumes = [up, down].map(|volume| bytes(volume) + "/s");
        let messages = [sent, received].map(|rate| Unit::PerSecond.show(rate));
        rates.push(name, [volumes, messages].concat()).depth = depth;
    }
    let each = [BYTES_SENT, BYTES_RECEIVED].map(|name| totals.per_bot_second(name));
    let body = html! {
        p.note {
            @if report.info.is_enet {
                "ENet's datagrams before the emulated link, with its acknowledgements and resends, but without UDP or IP headers."
            } @else if report.info.is_udp {
                "Datagram payloads before the emulated link, without UDP or IP headers."
            } @else {
                "Message payloads, without WebSocket, TLS or TCP framing."
            }
            @if let [Some(sent), Some(received)] = each {
                " A bot sent " (bytes(sent)) "/s and received " (bytes(received)) "/s."
            }
        }
        (time_series::bandwidth(report))
        (table(&rates))
    };
    Some(("Bandwidth", body))
}

fn details(report: &Report) -> Section {
    let info = &report.info;
    let mut facts = TextTable::new(["run", ""]).with_text_in([1]);
    let target = info.target.as_deref().unwrap_or("the reference server");
    facts.push("server", [target.into()]);
    for (name, value) in sections::facts(report) {
        facts.push(name, [value]);
    }
    let mut profiles = TextTable::new(["profile", "bots", "network"]).with_text_in([2]);
    for profile in &info.profiles {
        let own = report.totals.by_source.profiles.get(&profile.name);
        let joined = count(own.map_or(0, |own| own.total(BOTS_JOINED)));
        profiles.push(&profile.name, [joined, profile.description.clone()]);
    }
    let mut counters = TextTable::new(["counter", "whole run"]);
    for (name, &total) in &report.totals.overall.counters {
        counters.push(name, [count(total)]);
    }
    let body = html! {
        (table(&facts))
        (table(&sections::gauge_table(report)))
        (table(&profiles))
        @if info.is_udp { (table(&datagrams::link_table(report))) }
        (table(&sections::swarm_table("swarm", report)))
        (collapsed("Every counter that moved", table(&counters)))
        (collapsed("The scenario, as resolved", html! { pre { (info.scenario) } }))
    };
    ("Run", body)
}
