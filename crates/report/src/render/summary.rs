//! `summary.json`. Users' scripts read it, so a field once here stays.

use std::collections::BTreeMap;

use lagswarm_metrics::ProcessUsage;
use serde::Serialize;

use crate::analysis::{Audit, Figures};
use crate::info::Shard;
use crate::naming::{ServerNames, plain_name};
use crate::report::Report;
use crate::tally::Tally;
use crate::threshold::{Judged, RATIOS};
use crate::verdict::Verdict;

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Summary<'a> {
    format: u32,
    verdict: Verdict,
    reasons: Vec<&'a str>,
    warnings: &'a [String],
    name: &'a str,
    seed: u64,
    #[serde(rename = "virtual")]
    is_virtual: bool,
    shard: Option<Shard>,
    started_unix_ms: u64,
    elapsed_s: f64,
    measured_s: f64,
    bots: Bots,
    telemetry: &'static str,
    tick_budget_ms: Option<f64>,
    thresholds: &'a [Judged],
    rates: BTreeMap<&'static str, Option<f64>>,
    #[serde(flatten)]
    overall: Results<'a>,
    profiles: BTreeMap<&'a str, Results<'a>>,
    stages: Vec<Stage<'a>>,
    process: Processes,
}

#[derive(Serialize)]
struct Bots {
    requested: u32,
    joined: u64,
    dropped: u64,
}

#[derive(Serialize)]
struct Results<'a> {
    metrics: BTreeMap<String, Figures>,
    /// `None` is a server's counter that no telemetry told of.
    counters: BTreeMap<String, Option<u64>>,
    hit_audit: Option<HitAudit<'a>>,
}

#[derive(Serialize)]
struct HitAudit<'a> {
    #[serde(flatten)]
    all: Audit,
    weapons: BTreeMap<&'a str, Audit>,
}

#[derive(Serialize)]
struct Stage<'a> {
    name: String,
    start_s: f64,
    end_s: f64,
    peak_bots: u32,
    metrics: &'a BTreeMap<String, Figures>,
    counters: &'a BTreeMap<String, u64>,
}

#[derive(Serialize)]
struct Processes {
    swarm: Process,
    server: Process,
}

#[derive(Serialize)]
struct Process {
    cpu_s: Option<f64>,
    peak_rss_bytes: Option<u64>,
}

pub(crate) fn json(report: &Report) -> String {
    let (info, totals) = (&report.info, &report.totals);
    let idle = Tally::default();
    let named = info
        .profiles
        .iter()
        .map(|profile| (profile.name.as_str(), &idle));
    let summary = Summary {
        format: FORMAT,
        verdict: report.verdict(),
        reasons: report
            .reasons()
            .iter()
            .map(|reason| reason.text.as_str())
            .collect(),
        warnings: report.warnings(),
        name: &info.name,
        seed: info.seed,
        is_virtual: info.is_virtual,
        shard: info.shard,
        started_unix_ms: info.started_unix_ms,
        elapsed_s: totals.elapsed_us as f64 / 1e6,
        measured_s: totals.measured_us as f64 / 1e6,
        bots: Bots {
            requested: info.bots,
            joined: totals.counter("bots_joined"),
            dropped: totals.counter("bots_dropped"),
        },
        telemetry: if totals.has_telemetry() {
            "available"
        } else {
            "unavailable"
        },
        tick_budget_ms: totals.tick_budget_ns.map(|budget| budget as f64 / 1e6),
        thresholds: &report.thresholds,
        rates: RATIOS
            .iter()
            .map(|&(name, ..)| (name, report.value(name)))
            .collect(),
        overall: overall(report),
        profiles: named
            .chain(report.profiles())
            .map(|(name, tally)| (name, of_bots(report, tally)))
            .collect(),
        stages: stages(report),
        process: Processes {
            swarm: process(totals.swarm_process),
            server: process(totals.server_process),
        },
    };
    serde_json::to_string_pretty(&summary).expect("every key in a summary is a string") + "\n"
}

/// A tally, with every name that the bots declared.
fn of_bots<'a>(report: &Report, tally: &'a Tally) -> Results<'a> {
    let mut metrics = Figures::of_each(tally);
    for name in &report.info.metrics {
        metrics.entry(plain_name(name)).or_default();
    }
    let declared = report
        .info
        .counters
        .iter()
        .map(|name| (plain_name(name), Some(0)));
    let counted = tally
        .counters
        .iter()
        .map(|(name, &count)| (name.clone(), Some(count)));
    let all = Audit::of(tally, None);
    Results {
        metrics,
        counters: declared.chain(counted).collect(),
        hit_audit: (all.fired > 0).then(|| HitAudit {
            all,
            weapons: Audit::by_weapon(tally),
        }),
    }
}

fn overall(report: &Report) -> Results<'_> {
    let mut results = of_bots(report, &report.totals.overall);
    let names = ServerNames::new(&report.info);
    for name in &report.info.server_metrics {
        results.metrics.entry(names.metric(name)).or_default();
    }
    for name in &report.info.server_counters {
        let zero = report.totals.tallies.tells(name).then_some(0);
        results.counters.entry(names.counter(name)).or_insert(zero);
    }
    results
}

fn stages(report: &Report) -> Vec<Stage<'_>> {
    let stages = report.totals.stages.iter().map(|stage| Stage {
        name: report.stage_name(stage.index),
        start_s: stage.start_us as f64 / 1e6,
        end_s: stage.end_us as f64 / 1e6,
        peak_bots: stage.peak_bots,
        metrics: &stage.metrics,
        counters: &stage.counters,
    });
    stages.collect()
}

fn process(usage: Option<ProcessUsage>) -> Process {
    Process {
        cpu_s: usage.map(|usage| usage.cpu_s),
        peak_rss_bytes: usage.map(|usage| usage.peak_rss_bytes),
    }
}
