//! `report.html`. The verdict and its reasons come first.

use lagswarm_metrics::names::{
    BOTS_JOINED, BYTES_RECEIVED, BYTES_SENT, GENERATOR_LAG, MESSAGES_RECEIVED, MESSAGES_SENT,
    REWIND, TICK,
};
use maud::{Markup, html};

use super::parts::{self, Banner, Section, collapsed, table};
use super::{audit, inspector, latency, server, time_series};
use crate::analysis::audit::AuditCounts;
use crate::format::{self, bytes, count, or_none, percent, printable, time};
use crate::render::sections;
use crate::render::table::TextTable;
use crate::report::Report;
use crate::threshold::quantity::Unit;

pub(crate) fn run_page(report: &Report) -> String {
    let (info, verdict) = (&report.info, report.verdict());
    let is_virtual = info.is_virtual.then(|| sections::VIRTUAL.to_owned());
    let date = format::date(info.started_unix_ms);
    let warnings = report.warnings().into_iter();
    let banner = Banner {
        tone: verdict.into(),
        word: verdict.name(),
        name: &info.name,
        line: format!("{} · {date}", sections::headline(report)),
        reasons: report.reason_texts().map(String::from).collect(),
        warnings: warnings.chain(is_virtual).collect(),
    };
    let sections = [
        thresholds(report),
        time_series::section(report),
        latency::section(report),
        latency::breakdown_section(report),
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
        sections.into_iter().flatten(),
    )
}

/// The few figures that most readers came for.
fn tiles(report: &Report) -> Markup {
    let totals = &report.totals;
    let at = |metric, percent| totals.percentile(metric, percent);
    let with_median = |name| {
        let median = format!("median {}", or_none(at(name, 50.0), time));
        Some((format!("{name} p99"), time(at(name, 99.0)?), median))
    };
    let latencies = report.latencies().into_iter().take(2);
    let mut tiles: Vec<_> = latencies.filter_map(with_median).collect();
    let budget = totals.tick_budget_ns.map(|budget| budget as f64);
    let (tick, remark) = match (at(TICK, 99.0), budget) {
        (Some(p99), Some(budget)) => (
            time(p99),
            format!("{} of {}", percent(p99 / budget), time(budget)),
        ),
        (Some(p99), None) => (time(p99), "no budget reported".into()),
        (None, _) => ("unavailable".into(), "not reported by the server".into()),
    };
    tiles.push(("tick p99".into(), tick, remark));
    tiles.extend(with_median(REWIND));
    let audit = AuditCounts::of(&totals.overall, None);
    if let Some(agreement) = audit.hit_agreement {
        let remark = format!("{} mismatched", or_none(audit.mismatch_rate, percent));
        tiles.push(("hit agreement".into(), percent(agreement), remark));
    }
    if let Some(p99) = at(GENERATOR_LAG, 99.0).filter(|_| !report.info.is_virtual) {
        let limit = format::round_time(report.info.lag_limits.invalid.as_nanos() as f64);
        let remark = format!("invalid over {limit}");
        tiles.push(("swarm lag p99".into(), time(p99), remark));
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
            "Message payloads, without WebSocket, TLS or TCP framing."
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
        (table(&profiles))
        (table(&sections::swarm_table("swarm", report)))
        (collapsed("Every counter that moved", table(&counters)))
        (collapsed("The scenario, as resolved", html! { pre { (info.scenario) } }))
    };
    ("Run", body)
}
