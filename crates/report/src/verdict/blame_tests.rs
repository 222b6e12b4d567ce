//! Who is blamed when the swarm, its machine or the server is late.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::{MachineLoad, RunPhase};

use super::outcome::RunOutcome::{self, Failed, Invalid, Passed};
use crate::testing::{SERVER, Second, assert_has, info, judge, second};
use crate::{Report, RunControl, RunInfo, RunWriter};

/// Thirty healthy seconds, with `change` applied to each.
fn run(change: impl Fn(u64, Second) -> Second) -> impl Iterator<Item = Second> {
    (0..30).map(move |index| change(index, slow(second(index), 0.1, 2.0)))
}

fn slow(second: Second, lag_ms: f64, rtt_ms: f64) -> Second {
    (second.sample("lan", "generator_lag", lag_ms, 100)).sample("lan", "rtt", rtt_ms, 100)
}

fn stall(index: u64, second: Second) -> Second {
    match index {
        10 => slow(second, 450.0, 452.0),
        _ => second,
    }
}

#[track_caller]
fn assert_says(report: &Report, verdict: RunOutcome, said: &str) {
    assert_eq!(report.verdict(), verdict, "{:?}", report.findings());
    assert_has(&report.findings()[0].text, said);
    assert!(!report.findings()[0].advice.is_empty());
}

#[test]
fn a_breach_in_a_stall_alone_is_invalid_and_names_its_seconds() {
    for text in [
        "rtt.p99 < 50ms",
        "rtt.max < 50ms",
        "rtt.mean < 5ms",
        "rtt.p90{window=2s} < 50ms",
    ] {
        assert_says(
            &judge(info(&[text]), run(stall)),
            Invalid,
            "450 ms late at 10–11 s",
        );
        let also_slow = run(|index, second| match index {
            20..23 => slow(second, 0.1, 300.0),
            _ => stall(index, second),
        });
        assert_says(&judge(info(&[text]), also_slow), Failed, text);
        let mut lenient = info(&[text]);
        lenient.lag_limits.invalid = Duration::from_secs(3600);
        assert_says(&judge(lenient, run(stall)), Failed, text);
    }
    assert_says(
        &judge(info(&["rtt.p50 < 50ms"]), run(stall)),
        Passed,
        "late at 10–11 s",
    );
}

#[test]
fn lag_excuses_only_what_it_can_explain() {
    for (text, lag_ms, rtt_ms, dropped, verdict) in [
        ("rtt.max < 50ms", 30.0, 2000.0, 0, Failed),
        ("rtt.max < 10ms", 15.0, 17.0, 0, Invalid),
        ("bots_dropped == 0", 30.0, 2.0, 10, Failed),
        ("bots_dropped == 0", 3000.0, 2.0, 10, Invalid),
    ] {
        let seconds = run(|index, second| match index {
            10 => slow(second, lag_ms, rtt_ms).count("lan", "bots_dropped", dropped),
            _ => second,
        });
        assert_eq!(
            judge(info(&[text]), seconds).verdict(),
            verdict,
            "{text} {lag_ms}"
        );
    }
}

#[test]
fn a_stall_lasts_as_long_as_a_link_holds_its_messages() {
    for (held_ms, verdict) in [(3000.0, Invalid), (20.0, Failed)] {
        let seconds = run(|index, second| match index {
            14 => slow(second, 0.1, 400.0).sample("4g", "link_delay", held_ms, 1),
            _ => stall(index, second),
        });
        assert_eq!(judge(info(&["rtt.max < 50ms"]), seconds).verdict(), verdict);
    }
}

#[test]
fn a_long_stall_in_the_ramp_is_invalid_whether_or_not_it_costs_a_bot() {
    for ignored in [0, 1] {
        let seconds = run(|index, second| {
            let second = match index {
                2..13 => slow(second, (13 - index) as f64 * 1e3, 2.0),
                13 => second.count("lan", "bots_ignored", ignored),
                _ => second,
            };
            second.during(if index < 15 {
                RunPhase::Ramp
            } else {
                RunPhase::Measured
            })
        });
        assert_says(&judge(info(&[]), seconds), Invalid, "11.0 s late");
    }
}

#[test]
fn a_stall_does_not_abort_a_run() {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = RunWriter::create(dir.path(), info(&["rtt.max < 50ms abort"])).unwrap();
    let mut seconds = run(|index, second| match index {
        20 => slow(second, 0.1, 80.0),
        _ => stall(index, second),
    });
    assert_eq!(
        seconds.position(|it| writer.append(&it.0) == RunControl::Stop),
        Some(20)
    );
}

#[test]
fn a_busy_machine_excuses_overruns_but_not_a_latency_of_seconds() {
    for (text, others, verdict, said) in [
        (
            "tick_overrun_rate < 1%",
            1.8,
            Invalid,
            "busy (other processes took up to 1.80 of 2 cores)",
        ),
        ("tick_overrun_rate < 1%", 0.1, Failed, "5.00%"),
        ("rtt.max < 50ms", 1.8, Failed, "2.00 s"),
    ] {
        let load = MachineLoad {
            cores: 2,
            others,
            stolen: 0.0,
            idle: 1.8 - others,
        };
        let seconds = run(|_, second| {
            slow(second, 0.1, 2000.0)
                .count(SERVER, "ticks", 60)
                .count(SERVER, "tick_overruns", 3)
                .with(|interval| interval.machine = Some(load))
        });
        assert_says(&judge(info(&[text]), seconds), verdict, said);
    }
}

#[test]
fn an_unanswered_request_is_slower_than_any_limit() {
    for (figure, verdict) in [
        ("p50", Passed),
        ("p99", Failed),
        ("max", Failed),
        ("mean", Failed),
    ] {
        let seconds = run(|_, second| second.count("lan", "unanswered.rtt", 10));
        let report = judge(
            info(&[&format!("rtt.{figure} < 1h"), "rtt.count == 3000"]),
            seconds,
        );
        assert_eq!(report.verdict(), verdict, "{figure}");
        assert_has(&report.thresholds()[0].finding, "300 unanswered requests");
    }
}

fn with_replies(text: &str) -> RunInfo {
    let mut info = info(&[text]);
    info.metrics.push("reply.move".into());
    info
}

#[test]
fn silence_fails_a_window_or_a_stage_while_requests_wait() {
    let seconds = || {
        run(|index, second| {
            let answered = if index < 5 { 10 } else { 0 };
            (second.count("lan", "requests_sent.move", 10))
                .count("lan", "requests_answered.move", answered)
                .sample("lan", "reply.move", 2.0, answered)
                .with(|interval| interval.stage = usize::from(index >= 10))
        })
    };
    for (text, verdict) in [
        ("reply.move.p99{window=2s} < 500ms", Failed),
        ("reply.move.p99{stage=steady} < 500ms", Failed),
        ("reply.move.p99{window=2s} < 1m", Passed),
    ] {
        assert_eq!(
            judge(with_replies(text), seconds()).verdict(),
            verdict,
            "{text}"
        );
    }
}

#[test]
fn a_driver_that_pings_seldom_has_no_silence_between_its_pings() {
    let seconds = run(|index, second| {
        let pings = u64::from(index % 5 == 0);
        (second.count("lan", "inputs_sent", 30)).sample("lan", "rtt", 20.0, pings)
    });
    assert_eq!(judge(info(&["rtt.max < 200ms"]), seconds).verdict(), Passed);
}

#[test]
fn a_count_is_taken_over_the_true_length_of_its_window() {
    let seconds = (0..6).map(|index| {
        second(index)
            .sample("lan", "reply.move", 2.0, 105)
            .with(|interval| {
                interval.start = Time::from_micros(index * 1_050_000);
                interval.end = Time::from_micros((index + 1) * 1_050_000);
            })
    });
    let report = judge(
        with_replies("reply.move.count{window=1500ms} < 160"),
        seconds,
    );
    assert_eq!(report.thresholds()[0].value, Some(150.0));
}

#[test]
fn ended_connections_add_up_and_a_full_server_refuses() {
    let crash = second(0)
        .count("lan", "bots_dropped", 7)
        .count("lan", "bots_ignored", 3)
        .count("lan", "disconnects.reset", 10)
        .count("lan", "local_failures.link_outage", 1);
    let full =
        (second(0).count("lan", "bots_ignored", 3)).count("lan", "disconnects.server_full", 3);
    for (second, said) in [
        (
            crash,
            "dropped 7 bots and turned away 3 connections: 10 reset",
        ),
        (full, "the server turned away 3 connections: 3 server_full"),
    ] {
        let report = judge(info(&[]), [second]);
        assert_says(&report, Failed, said);
        assert_eq!(report.reasons().len(), 1);
    }
}

#[test]
fn an_overloaded_swarm_says_how_many_bots_it_held() {
    let seconds = run(|index, second| {
        slow(second, if index > 8 { 900.0 } else { 0.1 }, 2.0)
            .count("lan", "local_failures.fell_behind", u64::from(index == 29))
            .with(|interval| interval.bots = 100 * (index as u32 + 1))
    });
    assert_says(
        &judge(info(&[]), seconds),
        Invalid,
        "it held 800 bots on time",
    );
}

#[test]
fn a_stage_keeps_its_true_peak_and_a_breach_names_its_profile() {
    let seconds = run(|_, second| {
        (second.sample("4g", "rtt", 90.0, 100)).with(|it| (it.bots, it.peak_bots) = (0, 3))
    });
    let report = judge(info(&["rtt.p99 < 50ms"]), seconds);
    assert_eq!(report.totals.stages[0].peak_bots, 3);
    assert_says(&report, Failed, "worst for 4g (90.0 ms)");
}
