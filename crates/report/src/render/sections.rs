//! The tables and sentences that every form of a report shares.

use super::audit::members;
use super::format::{self, NONE, bytes, count, or_none, percent, time};
use super::table::{Table, Tone};
use crate::distribution::Distribution;
use crate::report::Report;
use crate::tally::member_of;
use crate::threshold::Span;

const NO_TELEMETRY: &str = "Tick and rewind times are unavailable: the server sent no telemetry.";
pub(crate) const VIRTUAL: &str =
    "This run was virtual: no sockets, and a virtual clock. Tick and rewind costs are real.";
pub(crate) const TICK_PHASES: [&str; 4] = [
    "tick.simulate",
    "tick.record",
    "tick.rewind",
    "tick.snapshot",
];
/// Families of counters that tell of something gone wrong.
const FAULTS: [&str; 4] = [
    "connect_failures",
    "local_failures",
    "disconnects",
    "server_disconnects",
];

/// One line of a table of metrics.
pub(crate) struct MetricRow<'a> {
    pub(crate) depth: usize,
    pub(crate) name: &'a str,
    pub(crate) samples: &'a Distribution,
}

pub(crate) fn headline(report: &Report) -> String {
    let (info, totals) = (&report.info, &report.totals);
    let mut parts = vec![
        format!(
            "{} of {} joined",
            count(totals.counter("bots_joined")),
            format::counted(info.bots.into(), "bot")
        ),
        format!("{} dropped", count(totals.counter("bots_dropped"))),
        format!(
            "{} measured",
            format::seconds(totals.measured_us as f64 / 1e6)
        ),
        format!("seed {}", info.seed),
    ];
    parts.extend(info.shard.map(|shard| shard.to_string()));
    parts.extend(info.is_virtual.then(|| "virtual".into()));
    parts.join(", ")
}

/// A metric in all, then in each profile if there are several.
pub(crate) fn by_profile<'a>(report: &'a Report, metric: &'a str) -> Vec<MetricRow<'a>> {
    let profiles = Some(report.profiles()).filter(|profiles| profiles.len() > 1);
    let parts = profiles
        .into_iter()
        .flatten()
        .map(|(name, tally)| (1, name, tally));
    let rows = std::iter::once((0, metric, &report.totals.overall)).chain(parts);
    rows.filter_map(|(depth, name, tally)| {
        Some(MetricRow {
            depth,
            name,
            samples: tally.metric(metric)?,
        })
    })
    .collect()
}

/// Those of `names` that have samples.
pub(crate) fn overall<'a>(
    report: &'a Report,
    names: impl IntoIterator<Item = &'a str>,
) -> Vec<MetricRow<'a>> {
    let row = |name| {
        Some(MetricRow {
            depth: 0,
            name,
            samples: report.totals.overall.metric(name)?,
        })
    };
    names.into_iter().filter_map(row).collect()
}

/// The server's metrics, the tick first and each with its parts under it.
pub(crate) fn server_rows(report: &Report) -> Vec<MetricRow<'_>> {
    let Some(server) = &report.totals.tallies.server else {
        return Vec::new();
    };
    let rows = server
        .metrics
        .iter()
        .filter(|metric| report.is_telling(metric.0))
        .map(|(name, samples)| {
            let is_part = name
                .split_once('.')
                .is_some_and(|(whole, _)| server.metric(whole).is_some());
            MetricRow {
                depth: is_part.into(),
                name,
                samples,
            }
        });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| {
        let family = row.name.split('.').next().unwrap_or_default();
        let place = ["tick", "tick_late", "rewind"]
            .iter()
            .position(|first| *first == family);
        let phase = TICK_PHASES.iter().position(|phase| *phase == row.name);
        (
            place.unwrap_or(usize::MAX),
            family,
            row.depth,
            phase.unwrap_or(usize::MAX),
            is_depth(row.name),
        )
    });
    rows
}

/// Whether a metric is the rewind's cost at some range of depths.
pub(crate) fn is_depth(metric: &str) -> bool {
    member_of("rewind", metric).is_some_and(|part| part.starts_with("depth_"))
}

pub(crate) fn metric_table(title: &str, rows: &[MetricRow<'_>]) -> Table {
    let mut table = Table::new([title, "count", "p50", "p90", "p99", "p99.9", "max"]);
    for MetricRow {
        depth,
        name,
        samples,
    } in rows
    {
        let figures = [50.0, 90.0, 99.0, 99.9, 100.0]
            .map(|percent| or_none(samples.percentile(percent), time));
        table.push(
            *depth,
            name,
            std::iter::once(count(samples.count())).chain(figures),
        );
    }
    table
}

/// The tick against its budget, as far as the server told of them.
pub(crate) fn tick_sentence(report: &Report) -> String {
    let totals = &report.totals;
    let Some(p99) = totals
        .overall
        .metric("tick")
        .and_then(|tick| tick.percentile(99.0))
    else {
        let none_measured =
            "Tick times are unavailable: the server reported none in the measured time.";
        return if totals.has_telemetry() {
            none_measured
        } else {
            NO_TELEMETRY
        }
        .into();
    };
    let mut text = format!("Tick p99 is {}", time(p99));
    if let Some(budget) = totals.tick_budget_ns.map(|budget| budget as f64) {
        text += &format!(", {} of its {} budget", percent(p99 / budget), time(budget));
    }
    if let Some(rate) = totals.overrun_rate() {
        let [overruns, ticks] = ["tick_overruns", "ticks"].map(|name| count(totals.counter(name)));
        text += &format!(
            "; {overruns} of {ticks} ticks overran, ramp included ({})",
            percent(rate)
        );
    }
    text + "."
}

pub(crate) fn threshold_table(report: &Report) -> Table {
    let mut table = Table::new(["Thresholds", "result", "measured"]).with_words_in([1, 2]);
    for judged in &report.thresholds {
        let result = if judged.passed { "passed" } else { "FAILED" };
        table
            .push(0, &judged.text, [result.into(), judged.finding.clone()])
            .tone = Tone::of(judged.passed);
    }
    table
}

/// A counter's gain in a second of the measured time.
fn per_second(report: &Report, counter: &str) -> Option<f64> {
    report.value(&format!("{counter}.rate"))
}

/// Traffic, faults and what the two processes used, as names and values.
pub(crate) fn facts(report: &Report) -> Vec<(&'static str, String)> {
    let totals = &report.totals;
    let mut facts = Vec::new();
    if let Some(rate) = totals.share("inputs_sent", "inputs_scheduled") {
        let [sent, scheduled] =
            ["inputs_sent", "inputs_scheduled"].map(|name| count(totals.counter(name)));
        facts.push((
            "inputs",
            format!("{sent} of {scheduled} sent ({})", percent(rate)),
        ));
    }
    for (label, direction) in [("upstream", "sent"), ("downstream", "received")] {
        let rates =
            ["messages", "bytes"].map(|what| per_second(report, &format!("{what}_{direction}")));
        if let [Some(messages), Some(volume)] = rates
            && let Some(each) = totals.per_bot_second(&format!("bytes_{direction}"))
        {
            let each = bytes(each);
            facts.push((
                label,
                format!(
                    "{} messages/s, {}/s, {each}/s a bot",
                    format::number(messages),
                    bytes(volume)
                ),
            ));
        }
    }
    if totals.counter("requests_sent") > 0 {
        let [sent, answered, timed_out, in_flight] = ["sent", "answered", "timed_out", "in_flight"]
            .map(|fate| count(totals.counter(&format!("requests_{fate}"))));
        facts.push((
            "requests",
            format!(
                "{sent} sent: {answered} answered, {timed_out} timed out, {in_flight} in flight"
            ),
        ));
    }
    let corrections = totals.counter("corrections");
    if let Some(size) = totals.share("correction_mm", "corrections") {
        facts.push((
            "corrections",
            format!(
                "{}, of {} mm on average",
                count(corrections),
                format::number(size)
            ),
        ));
    }
    let faults = FAULTS
        .into_iter()
        .filter(|family| totals.counter(family) > 0);
    facts.extend(faults.map(|family| (family, members(&totals.overall, family))));
    for (label, usage) in [
        ("swarm process", totals.swarm_process),
        ("server process", totals.server_process),
    ] {
        let Some(usage) = usage else { continue };
        let memory = bytes(usage.peak_rss_bytes as f64);
        facts.push((
            label,
            format!(
                "{} s of CPU, {memory} of memory at most",
                format::number(usage.cpu_s)
            ),
        ));
    }
    facts
}

/// It has no rows when there was one stage only.
pub(crate) fn stage_table(report: &Report) -> Table {
    let metrics = report.latencies().into_iter().take(2);
    let metrics: Vec<_> = metrics
        .chain(report.totals.overall.metric("tick").map(|_| "tick"))
        .collect();
    let header = ["Stages", "when", "most bots"]
        .map(String::from)
        .into_iter();
    let mut table = Table::new(header.chain(metrics.iter().map(|name| format!("{name} p99"))));
    for stage in report
        .totals
        .stages
        .iter()
        .filter(|_| report.totals.stages.len() > 1)
    {
        let [from_s, to_s] = [stage.start_us, stage.end_us].map(|micros| micros as f64 / 1e6);
        let p99 = |name: &&str| match stage.metrics.get(*name).and_then(|figures| figures.p99) {
            Some(millis) => time(millis * 1e6),
            None => NONE.into(),
        };
        let first = [
            format::span(Span { from_s, to_s }),
            count(stage.peak_bots.into()),
        ];
        table.push(
            0,
            &report.stage_name(stage.index),
            first.into_iter().chain(metrics.iter().map(p99)),
        );
    }
    table
}
