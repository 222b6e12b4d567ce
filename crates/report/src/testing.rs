//! Made-up runs for the tests.

use std::path::Path;

use lagswarm_base::time::Time;
use lagswarm_metrics::{Interval, Measurements, RunPhase, Samples};
use proptest::test_runner::{Config, RngSeed};

use crate::builder::ReportBuilder;
use crate::store::converter::IntervalConverter;
use crate::{ProfileInfo, Report, RunEnd, RunInfo, RunWriter, SummaryStyle};

/// Stands in the place of a profile, for what the server reports.
pub(crate) const SERVER: &str = "";

pub(crate) const DETAILS: SummaryStyle = SummaryStyle {
    colour: false,
    wraps: false,
    details: true,
};

pub(crate) fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub(crate) fn info(thresholds: &[&str]) -> RunInfo {
    let words = |text: &str| text.split_whitespace().map(String::from).collect();
    let profile = |name: &str| ProfileInfo {
        name: name.into(),
        description: "a network".into(),
    };
    RunInfo {
        name: "test".into(),
        started_unix_ms: 1_769_852_700_000,
        bots: 10,
        profiles: vec![profile("lan"), profile("4g")],
        stages: words("steady spike"),
        metrics: words("rtt input_latency generator_lag join_time link_delay"),
        counters: words(
            "bots_started bots_joined bots_dropped shots_fired shots_seen_hit shots_confirmed \
             shots_denied.mismatch shots_denied.stale disconnects.reset connect_failures.refused \
             weapon.rifle.shots_seen_hit weapon.rifle.shots_confirmed",
        ),
        server_metrics: words("tick tick.rewind rewind"),
        server_counters: words("ticks tick_overruns"),
        thresholds: thresholds.iter().map(|&text| text.into()).collect(),
        scenario: "bots = 10\n".into(),
        ..RunInfo::default()
    }
}

/// One interval, built up.
#[derive(Clone)]
pub(crate) struct Second(pub(crate) Interval);

/// A measured second. In the first, ten bots join.
pub(crate) fn second(index: u64) -> Second {
    let second = Second(Interval {
        start: Time::from_micros(index * 1_000_000),
        end: Time::from_micros((index + 1) * 1_000_000),
        bots: 10,
        profiles: ["lan", "4g"]
            .map(|name| (name.into(), Measurements::default()))
            .into(),
        ..Interval::default()
    });
    let joins = if index == 0 { 10 } else { 0 };
    second
        .count("lan", "bots_started", joins)
        .count("lan", "bots_joined", joins)
}

impl Second {
    fn of(&mut self, who: &str) -> &mut Measurements {
        if who == SERVER {
            self.0.tick_budget_ns = Some(16_666_667);
            return self.0.server.get_or_insert_default();
        }
        self.0.profiles.entry(who.into()).or_default()
    }

    pub(crate) fn sample(mut self, who: &str, metric: &str, millis: f64, times: u64) -> Self {
        let samples = Samples::from_pairs(vec![((millis * 1e6) as u64, times)]);
        self.of(who)
            .metrics
            .entry(metric.into())
            .or_default()
            .merge(&samples);
        self
    }

    pub(crate) fn count(mut self, who: &str, counter: &str, total: u64) -> Self {
        self.of(who).counters.insert(counter.into(), total);
        self
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut Interval)) -> Self {
        change(&mut self.0);
        self
    }

    pub(crate) fn during(self, phase: RunPhase) -> Self {
        self.with(|interval| interval.phase = phase)
    }
}

/// Judges a run without a folder.
pub(crate) fn judge(info: RunInfo, seconds: impl IntoIterator<Item = Second>) -> Report {
    let mut converter = IntervalConverter::new(&info);
    let mut builder = ReportBuilder::new(info).unwrap();
    for second in seconds {
        builder.add(&converter.convert(&second.0));
    }
    builder.finish(&[], Path::new("run"))
}

/// Writes a run's folder, all but its end.
pub(crate) fn begin(
    dir: &Path,
    info: RunInfo,
    seconds: impl IntoIterator<Item = Second>,
) -> RunWriter {
    let mut writer = RunWriter::create(dir, info).unwrap();
    for second in seconds {
        let _ = writer.append(&second.0);
    }
    writer
}

pub(crate) fn record(
    dir: &Path,
    info: RunInfo,
    seconds: impl IntoIterator<Item = Second>,
) -> Report {
    begin(dir, info, seconds).finish(RunEnd::Completed)
}

pub(crate) fn summary(report: &Report) -> serde_json::Value {
    serde_json::from_str(&report.summary_json()).unwrap()
}

/// To the three digits that a histogram keeps.
#[track_caller]
pub(crate) fn assert_near(value: Option<f64>, expected: f64) {
    let is_near = value.is_some_and(|value| (value - expected).abs() <= expected * 1e-3);
    assert!(is_near, "{value:?} is not {expected}");
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}
