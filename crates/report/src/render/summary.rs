//! `summary.json`. Users' scripts read it, so a field once here stays.

use std::collections::BTreeMap;

use lagswarm_metrics::names::{BOTS_DROPPED, BOTS_JOINED};
use lagswarm_metrics::{Measurements, ProcessUsage};
use serde::Serialize;

use super::overview::severity;
use crate::analysis::audit::{AuditCounts, frozen_view_rate};
use crate::analysis::offset::{NoOffset, RewindOffset};
use crate::analysis::totals::{MetricSummary, StageTotals};
use crate::info::ShardInfo;
use crate::naming::{ServerNames, sanitised};
use crate::report::Report;
use crate::threshold::monitor::ThresholdResult;
use crate::threshold::quantity::RATIOS;

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct SummaryFile<'a> {
    format: u32,
    verdict: &'static str,
    reasons: Vec<&'a str>,
    warnings: Vec<String>,
    findings: Vec<FindingSummary<'a>>,
    name: &'a str,
    seed: u64,
    #[serde(rename = "virtual")]
    is_virtual: bool,
    shard: Option<ShardInfo>,
    started_unix_ms: u64,
    elapsed_s: f64,
    measured_s: f64,
    bots: BotCounts,
    telemetry: &'static str,
    tick_budget_ms: Option<f64>,
    thresholds: &'a [ThresholdResult],
    rates: BTreeMap<&'static str, Option<f64>>,
    #[serde(flatten)]
    overall: SummaryResults<'a>,
    gauges: BTreeMap<&'a str, GaugeSummary>,
    profiles: BTreeMap<&'a str, SummaryResults<'a>>,
    stages: &'a [StageTotals],
    process: Processes,
}

#[derive(Serialize)]
struct FindingSummary<'a> {
    severity: &'static str,
    text: &'a str,
    advice: &'a str,
}

#[derive(Serialize)]
struct GaugeSummary {
    min: Option<f64>,
    mean: Option<f64>,
    max: Option<f64>,
}

#[derive(Serialize)]
struct BotCounts {
    requested: u32,
    joined: u64,
    dropped: u64,
}

#[derive(Serialize)]
struct SummaryResults<'a> {
    metrics: BTreeMap<String, MetricSummary>,
    /// A server's counter that telemetry never reported is `None`.
    counters: BTreeMap<String, Option<u64>>,
    hit_audit: Option<AuditSummary<'a>>,
}

#[derive(Serialize)]
struct AuditSummary<'a> {
    #[serde(flatten)]
    all: AuditCounts,
    frozen_view_rate: Option<f64>,
    rewind_offset_ms: Option<f64>,
    rewind_offset_margin_ms: Option<f64>,
    /// Why there is no offset.
    rewind_offset_note: Option<&'static str>,
    retraced: u64,
    weapons: BTreeMap<&'a str, AuditCounts>,
}

#[derive(Serialize)]
struct Processes {
    swarm: ProcessSummary,
    server: ProcessSummary,
}

#[derive(Serialize)]
struct ProcessSummary {
    cpu_s: Option<f64>,
    peak_rss_bytes: Option<u64>,
}

impl Report {
    /// The text of `summary.json`.
    pub fn summary_json(&self) -> String {
        serde_json::to_string_pretty(&summary(self)).expect("every key is a string") + "\n"
    }
}

fn summary(report: &Report) -> SummaryFile<'_> {
    let (info, totals) = (&report.info, &report.totals);
    static EMPTY: Measurements = Measurements {
        metrics: BTreeMap::new(),
        counters: BTreeMap::new(),
        shifts: None,
    };
    let named = info.profiles.iter().map(|named| (&*named.name, &EMPTY));
    let findings = report.findings().iter().map(|finding| FindingSummary {
        severity: severity(finding).0,
        text: &finding.text,
        advice: &finding.advice,
    });
    let gauges = totals.by_source.gauges.keys().map(|name| {
        let [min, mean, max] = report.gauge(name);
        (name.as_str(), GaugeSummary { min, mean, max })
    });
    SummaryFile {
        format: FORMAT,
        verdict: report.verdict().name(),
        reasons: report.reason_texts().collect(),
        warnings: report.warnings(),
        findings: findings.collect(),
        name: &info.name,
        seed: info.seed,
        is_virtual: info.is_virtual,
        shard: info.shard,
        started_unix_ms: info.started_unix_ms,
        elapsed_s: totals.elapsed_us as f64 / 1e6,
        measured_s: totals.measured_us as f64 / 1e6,
        bots: BotCounts {
            requested: info.bots,
            joined: totals.counter(BOTS_JOINED),
            dropped: totals.counter(BOTS_DROPPED),
        },
        telemetry: if totals.has_telemetry() {
            "available"
        } else {
            "unavailable"
        },
        tick_budget_ms: totals.tick_budget_ns.map(|budget| budget as f64 / 1e6),
        thresholds: &report.thresholds,
        rates: RATIOS.map(|(name, ..)| (name, report.value(name))).into(),
        overall: overall(report),
        gauges: gauges.collect(),
        profiles: named
            .chain(report.profiles())
            .map(|(name, measured)| {
                (
                    name,
                    of_bots(report, measured, RewindOffset::of_measured(measured)),
                )
            })
            .collect(),
        stages: &totals.stages,
        process: Processes {
            swarm: process(totals.swarm_process),
            server: process(totals.server_process),
        },
    }
}

/// The results of some measurements, including every name that the bots declared.
fn of_bots<'a>(
    report: &Report,
    measured: &'a Measurements,
    offset: Result<RewindOffset, NoOffset>,
) -> SummaryResults<'a> {
    let mut metrics = MetricSummary::of_each(measured);
    for name in &report.info.metrics {
        metrics.entry(sanitised(name)).or_default();
    }
    let declared = report.info.counters.iter();
    let declared = declared.map(|name| (sanitised(name), Some(0)));
    let counted = measured.counters.clone().into_iter();
    let counted = counted.map(|(name, count)| (name, Some(count)));
    let all = AuditCounts::of(measured, None);
    SummaryResults {
        metrics,
        counters: declared.chain(counted).collect(),
        hit_audit: (all.fired > 0).then(|| AuditSummary {
            all,
            frozen_view_rate: frozen_view_rate(measured),
            rewind_offset_ms: offset.ok().map(|it| it.ms),
            rewind_offset_margin_ms: offset.ok().map(|it| it.margin_ms),
            rewind_offset_note: offset.err().map(NoOffset::why),
            retraced: measured.shifts.as_ref().map_or(0, |it| it.shots()),
            weapons: AuditCounts::by_weapon(measured),
        }),
    }
}

fn overall(report: &Report) -> SummaryResults<'_> {
    let mut results = of_bots(
        report,
        &report.totals.overall,
        report.totals.rewind_offset(),
    );
    let names = ServerNames::new(&report.info);
    for name in &report.info.server_metrics {
        results.metrics.entry(names.metric(name)).or_default();
    }
    for name in &report.info.server_counters {
        let zero = (report.totals.has_telemetry() && report.info.implies_zero(name)).then_some(0);
        results.counters.entry(names.counter(name)).or_insert(zero);
    }
    results
}

fn process(usage: Option<ProcessUsage>) -> ProcessSummary {
    ProcessSummary {
        cpu_s: usage.map(|usage| usage.cpu_s),
        peak_rss_bytes: usage.map(|usage| usage.peak_rss_bytes),
    }
}
