//! The tables and sentences that every form of a report shares.

use lagswarm_metrics::catalogue::member_of;
use lagswarm_metrics::names::{
    BOTS_DROPPED, BOTS_JOINED, BYTES_RECEIVED, BYTES_SENT, CONNECT_FAILURES, CORRECTION_MM,
    CORRECTIONS, DISCONNECTS, ENET_DISCARDED, ENET_RESENDS, INPUTS_SCHEDULED, INPUTS_SENT,
    LOCAL_FAILURES, MESSAGES_RECEIVED, MESSAGES_SENT, POSSIBLE_OVERRUNS, REPLIES_DROPPED,
    REQUESTS_ANSWERED, REQUESTS_DROPPED, REQUESTS_IN_FLIGHT, REQUESTS_SENT, REQUESTS_TIMED_OUT,
    REWIND, SERVER_DISCONNECTS, TICK, TICK_LATE, TICK_OVERRUNS, TICK_RECORD, TICK_REWIND,
    TICK_SIMULATE, TICK_SNAPSHOT, TICKS,
};
use lagswarm_metrics::{Measurements, Samples};

use super::audit::members;
use super::overview;
use super::table::TextTable;
use crate::format::{self, bytes, count, counted, number, or_none, percent, time, time_between};
use crate::latencies::{NOT_LATENCIES, rank};
use crate::report::Report;
use crate::threshold::quantity::exact_value;
use crate::time_range::TimeRange;

const NO_TICKS: &str = "Tick times are unavailable: the server reported none in the measured time.";
const NO_TELEMETRY: &str = "Tick and rewind times are unavailable: the server sent no telemetry.";
pub(crate) const VIRTUAL: &str =
    "This run was virtual, with no sockets. Tick and rewind costs are still real.";
pub(crate) const TICK_PHASES: [&str; 4] = [TICK_SIMULATE, TICK_RECORD, TICK_REWIND, TICK_SNAPSHOT];
/// The families of counters that count failures.
const FAULTS: [&str; 4] = [
    CONNECT_FAILURES,
    LOCAL_FAILURES,
    DISCONNECTS,
    SERVER_DISCONNECTS,
];

/// One line of a table of metrics.
pub(crate) struct MetricRow<'a> {
    pub(crate) depth: usize,
    pub(crate) name: &'a str,
    pub(crate) samples: &'a Samples,
}

impl<'a> MetricRow<'a> {
    fn new(depth: usize, name: &'a str, samples: &'a Samples) -> Self {
        Self {
            depth,
            name,
            samples,
        }
    }
}

/// Joins the blocks of text that are not empty, with a blank line between them.
pub(super) fn join(blocks: impl IntoIterator<Item = String>) -> String {
    let blocks = blocks.into_iter().filter(|block| !block.is_empty());
    blocks.collect::<Vec<_>>().join("\n")
}

pub(crate) fn headline(report: &Report) -> String {
    let (info, totals) = (&report.info, &report.totals);
    let [joined, dropped] = [BOTS_JOINED, BOTS_DROPPED].map(|name| count(totals.counter(name)));
    let bots = format::counted(info.bots.into(), "bot");
    let conditions = conditions(report);
    format!("{joined} of {bots} joined, {dropped} dropped, {conditions}")
}

/// How the run was made: `10 s measured, seed 1, virtual`.
pub(crate) fn conditions(report: &Report) -> String {
    let (info, measured) = (&report.info, format::micros(report.totals.measured_us));
    let mut text = format!("{measured} measured, seed {}", info.seed);
    text.extend(info.shard.map(|shard| format!(", {shard}")));
    text.extend(info.is_virtual.then_some(", virtual"));
    text
}

/// A metric in all, then in each profile if there are several.
pub(crate) fn by_profile<'a>(report: &'a Report, metric: &'a str) -> Vec<MetricRow<'a>> {
    let all = report
        .metric(metric)
        .map(|samples| MetricRow::new(0, metric, samples));
    let row =
        |(name, own): (_, &'a Measurements)| Some(MetricRow::new(1, name, own.metric(metric)?));
    let profiles = report.profile_rows().into_iter().filter_map(row);
    all.into_iter().chain(profiles).collect()
}

/// Those of `names` that have samples.
pub(crate) fn overall<'a>(
    report: &'a Report,
    names: impl IntoIterator<Item = &'a str>,
) -> Vec<MetricRow<'a>> {
    let row = |name| Some(MetricRow::new(0, name, report.metric(name)?));
    names.into_iter().filter_map(row).collect()
}

/// The metrics of the swarm and its links.
pub(crate) fn swarm_table(title: &str, report: &Report) -> TextTable {
    let names = NOT_LATENCIES
        .into_iter()
        .filter(|name| report.is_worth_showing(name));
    metric_table(title, &overall(report, names))
}

/// The server's metrics, the tick first and each with its parts under it.
pub(crate) fn server_rows(report: &Report) -> Vec<MetricRow<'_>> {
    let Some(server) = &report.totals.by_source.server else {
        return Vec::new();
    };
    let mut rows = Vec::new();
    for (name, samples) in &server.metrics {
        let whole = name
            .split_once('.')
            .and_then(|split| server.metric(split.0));
        if report.is_worth_showing(name) {
            rows.push(MetricRow::new(whole.is_some().into(), name, samples));
        }
    }
    rows.sort_by_key(|row| {
        let family = row.name.split('.').next().unwrap_or_default();
        let place = rank([TICK, TICK_LATE, REWIND], family);
        let phase = rank(TICK_PHASES, row.name);
        (place, family, row.depth, phase, is_depth(row.name))
    });
    rows
}

/// Whether a metric is the rewind's cost at some range of depths.
pub(crate) fn is_depth(metric: &str) -> bool {
    member_of(REWIND, metric).is_some_and(|part| part.starts_with("depth_"))
}

pub(crate) fn metric_table(title: &str, rows: &[MetricRow<'_>]) -> TextTable {
    let mut table = TextTable::new([title, "count", "p50", "p90", "p99", "p99.9", "max"]);
    // Of coarse samples, only the mean is exact.
    let has_means = rows.iter().any(|row| row.samples.is_coarse());
    if has_means {
        table.header.insert(2, "mean".into());
    }
    for row in rows {
        let figure = |percent| or_none(row.samples.percentile_range(percent, 0), time_between);
        let mut cells = vec![count(row.samples.count())];
        cells.extend(has_means.then(|| or_none(row.samples.mean(), time)));
        cells.extend([50.0, 90.0, 99.0, 99.9, 100.0].map(figure));
        table.push(row.name, cells).depth = row.depth;
    }
    table
}

/// Compares the tick with its budget, as far as the server reported them.
pub(crate) fn tick_sentence(report: &Report) -> String {
    let totals = &report.totals;
    let Some(p99) = totals.percentile_range(TICK, 99.0) else {
        return match totals.has_telemetry() {
            true => NO_TICKS.into(),
            false => NO_TELEMETRY.into(),
        };
    };
    let mut text = format!("Tick p99 is {}", time_between(p99));
    match (totals.tick_budget_ns.map(|it| it as f64), exact_value(p99)) {
        (Some(budget), Some(p99)) => {
            text += &format!(", {} of its {} budget", percent(p99 / budget), time(budget));
        }
        (Some(budget), None) => text += &format!(", with a budget of {}", time(budget)),
        (None, _) => {}
    }
    if let Some(rate) = totals.overrun_rate() {
        let [overruns, ticks] = [TICK_OVERRUNS, TICKS].map(|name| count(totals.counter(name)));
        let rate = percent(rate);
        text += &format!("; {overruns} of {ticks} ticks overran, ramp included ({rate})");
        if let possible @ 1.. = totals.counter(POSSIBLE_OVERRUNS) {
            text += &format!(", and {} more may have", count(possible));
        }
    }
    text + "."
}

pub(crate) fn threshold_table(report: &Report) -> TextTable {
    let mut table = TextTable::new(["Thresholds", "result", "measured"]).with_text_in([1, 2]);
    for judged in overview::thresholds(report) {
        let passed = (!judged.is_undecided).then_some(judged.passed);
        table.push_result(&judged.text, passed, [judged.finding.clone()]);
    }
    table
}

/// Traffic, faults and what the two processes used, as names and values.
pub(crate) fn facts(report: &Report) -> Vec<(&'static str, String)> {
    let totals = &report.totals;
    let mut facts = Vec::new();
    let total = |name| count(totals.counter(name));
    let mut transport = report.info.transport().to_owned();
    if report.info.is_enet {
        let (resent, discarded) = (
            counted(totals.counter(ENET_RESENDS), "message"),
            total(ENET_DISCARDED),
        );
        transport += &format!("; bots resent {resent}, and ENet discarded {discarded}");
    }
    facts.extend(report.info.is_udp.then_some(("transport", transport)));
    if let Some(rate) = totals.share(INPUTS_SENT, INPUTS_SCHEDULED) {
        let [sent, scheduled] = [INPUTS_SENT, INPUTS_SCHEDULED].map(total);
        let text = format!("{sent} of {scheduled} sent ({})", percent(rate));
        facts.push(("inputs", text));
    }
    for (label, counters) in [
        ("upstream", [MESSAGES_SENT, BYTES_SENT]),
        ("downstream", [MESSAGES_RECEIVED, BYTES_RECEIVED]),
    ] {
        let rates = counters.map(|counter| report.value(&format!("{counter}.rate")));
        if let [Some(messages), Some(volume)] = rates
            && let Some(each) = totals.per_bot_second(counters[1])
        {
            let (messages, volume, each) = (number(messages), bytes(volume), bytes(each));
            let text = format!("{messages} messages/s, {volume}/s, {each}/s a bot");
            facts.push((label, text));
        }
    }
    if totals.counter(REQUESTS_SENT) > 0 {
        let [sent, answered] = [REQUESTS_SENT, REQUESTS_ANSWERED].map(total);
        let [timed_out, in_flight] = [REQUESTS_TIMED_OUT, REQUESTS_IN_FLIGHT].map(total);
        let mut text = format!(
            "{sent} sent: {answered} answered, {timed_out} timed out, {in_flight} in flight"
        );
        if report.info.is_udp {
            let [requests, replies] = [REQUESTS_DROPPED, REPLIES_DROPPED].map(total);
            text += &format!("; the link dropped {requests}, and the replies to {replies}");
        }
        facts.push(("requests", text));
    }
    if let Some(size) = totals.share(CORRECTION_MM, CORRECTIONS) {
        let text = format!("{}, of {} mm on average", total(CORRECTIONS), number(size));
        facts.push(("corrections", text));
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
        let (cpu, memory) = (number(usage.cpu_s), bytes(usage.peak_rss_bytes as f64));
        facts.push((label, format!("{cpu} s of CPU, {memory} of memory at most")));
    }
    facts
}

/// The server's gauges over the measured time.
pub(crate) fn gauge_table(report: &Report) -> TextTable {
    let mut table = TextTable::new(["Server gauges", "min", "mean", "max"]);
    for name in report.totals.by_source.gauges.keys() {
        table.push(name, report.gauge(name).map(|level| or_none(level, number)));
    }
    table
}

/// It has no rows when there was one stage only.
pub(crate) fn stage_table(report: &Report) -> TextTable {
    let mut metrics: Vec<_> = report.latencies().into_iter().take(2).collect();
    metrics.extend(report.metric(TICK).map(|_| TICK));
    let mut table = TextTable::new(["Stages", "when", "most bots"]);
    table
        .header
        .extend(metrics.iter().map(|name| format!("{name} p99")));
    let stages = &report.totals.stages;
    for stage in stages.iter().filter(|_| stages.len() > 1) {
        let (from_s, to_s) = (stage.start_s, stage.end_s);
        let p99 = |name: &str| stage.metrics.get(name)?.p99_range();
        let when = TimeRange { from_s, to_s }.to_string();
        let row = table.push(&stage.name, [when, count(stage.peak_bots.into())]);
        row.cells
            .extend(metrics.iter().map(|name| or_none(p99(name), time_between)));
    }
    table
}
