use lagswarm_metrics::RunPhase;
use proptest::collection::vec;
use proptest::prelude::*;

use super::monitor::ThresholdResult;
use crate::testing::{SERVER, Second, assert_has, assert_near, info, judge, second, seeded};
use crate::time_range::TimeRange;
use crate::{RunControl, RunEnd, RunOutcome, RunWriter};

fn judged(text: &str, seconds: impl IntoIterator<Item = Second>) -> ThresholdResult {
    judge(info(&[text]), seconds).thresholds()[0].clone()
}

/// A slow ramp, two steady seconds and two of a spike.
fn sample_run() -> impl Iterator<Item = Second> {
    (0..5).map(|index| {
        let far = [900.0, 50.0, 50.0, 200.0, 200.0][index as usize];
        second(index)
            .during(if index == 0 {
                RunPhase::Ramp
            } else {
                RunPhase::Measured
            })
            .with(|interval| interval.stage = usize::from(index > 2))
            .sample("lan", "rtt", 1.0, 300)
            .sample("4g", "rtt", far, 100)
            .sample("lan", "join_time", far, 1)
            .count("lan", "shots_fired", if index == 0 { 0 } else { 30 })
            .count("lan", "shots_seen_hit", 200)
            .count("lan", "shots_confirmed", 190)
            .count("lan", "shots_denied.stale", 10 - u64::from(index == 4))
            .count("lan", "shots_denied.mismatch", u64::from(index == 4))
            .count("lan", "weapon.rifle.shots_seen_hit", 4)
            .count("lan", "weapon.rifle.shots_confirmed", 1)
            .sample(SERVER, "tick.rewind", 0.02, 60)
            .count(SERVER, "ticks", 60)
            .count(SERVER, "tick_overruns", 3)
    })
}

#[test]
fn each_form_measures_what_it_names() {
    for (text, value, passes) in [
        ("rtt.p50 < 2ms", 1.0, true),
        ("rtt.max<0.5s", 200.0, true),
        (" rtt.p99.9 <= 150 ms ", 200.0, false),
        ("rtt.p(80) ≤ 60ms", 50.0, true),
        ("rtt.mean < 30ms", 32.0, false),
        ("rtt.count == 1_600", 1600.0, true),
        ("join_time.max < 1s", 900.0, true),
        ("tick.rewind.p99 < 25µs", 0.02, true),
        ("rtt.min{profile=4G} > 60ms", 50.0, false),
        ("rtt{profile: 4g, stage: spike}.min > 60ms", 200.0, true),
        ("rtt.max{stage=steady} < 60ms", 50.0, true),
        ("shots_denied.mismatch == 0", 1.0, false),
        ("shots_denied.mismatch{stage=steady} = 0", 0.0, true),
        ("shots_denied != 50", 50.0, false),
        ("connect_failures == 0", 0.0, true),
        ("shots_fired.rate >= 30/s", 30.0, true),
        ("hit_agreement >= 95%", 0.95, true),
        ("hit_agreement > 0.95", 0.95, false),
        ("mismatch_rate <= 0.1%", 0.001, true),
        ("weapon.rifle.hit_agreement > 50%", 0.25, false),
        ("tick_overrun_rate < 1%", 0.05, false),
        ("shots_denied.stale / shots_seen_hit < 5 %", 0.049, true),
    ] {
        let judged = judged(text, sample_run());
        assert_eq!(judged.passed, passes, "{judged:?}");
        assert_near(judged.value, value);
    }
}

#[test]
fn a_counter_is_never_taken_for_its_family() {
    let mut info = info(&["errors == 1", "requests_timed_out == 3"]);
    let names = ["errors", "errors.ignored", "requests_timed_out.shop.buy"];
    info.counters.extend(names.map(String::from));
    let run = (0..3).map(|index| second(index).count("lan", names[index as usize], index + 1));
    assert_eq!(judge(info, run).reasons(), []);
}

#[test]
fn a_mistake_is_refused_with_a_way_out() {
    for (text, hint) in [
        ("tik.p99 < 4ms", "did you mean `tick`?"),
        (
            "shots_denied.mismach == 0",
            "did you mean `shots_denied.mismatch`?",
        ),
        ("hit_agrement > 90%", "did you mean `hit_agreement`?"),
        ("disconects == 0", "did you mean `disconnects`?"),
        ("disconects / ticks < 1%", "did you mean `disconnects`?"),
        ("weapon.rifle == 0", "unknown name"),
        ("x == 0", "shots_denied.stale, disconnects, "),
        ("rtt.p99{profile=5g} < 4ms", "did you mean `4g`?"),
        ("rtt.p99{stage=warmup} < 4ms", "this run has steady, spike"),
        ("rtt.p99{windw=5s} < 4ms", "did you mean `window`?"),
        ("rtt.p99{window=11m} < 4ms", "from 1s to 600s"),
        ("rtt.p99{window=5s < 4ms", "never closed"),
        ("rtt.p99{profile=lan,profile=4g} < 4ms", "given twice"),
        ("rtt.p99 < 4ms {profile=lan}", "before the comparison"),
        ("tick.p99{profile=lan} < 4ms", "knows no profiles"),
        ("tick < 4ms", "`tick.p99`"),
        ("tick.p999 < 4ms", "p99.9"),
        ("tick.p99 < 4", "needs a unit"),
        ("tick.p99 == 4ms", "three digits"),
        ("tick.p99 =< 4ms", "not a comparison"),
        ("tick.p99", "not a comparison"),
        ("shots_fired.p99 < 4ms", "is a counter"),
        ("shots_fired < 1%", "not a count"),
        ("shots_fired < NaN", "not a count"),
        ("tick_overrun_rate < 1", "did you mean `1%`?"),
    ] {
        assert_has(
            &info(&[]).check_threshold(text).unwrap_err().to_string(),
            hint,
        );
    }
}

#[test]
fn no_data_fails_and_says_why() {
    for (text, why) in [
        ("input_latency.p99 < 1s", "input_latency has no samples"),
        ("rtt.p99{window=2s} < 1s", "rtt has no samples"),
        ("rtt.count{window=2s} < 9", "rtt has no samples"),
        ("tick.p99 < 4ms", "no telemetry"),
        ("tick_overruns == 0", "no telemetry"),
        ("tick_overrun_rate < 1%", "no telemetry"),
        ("mismatch_rate < 1%", "shots_seen_hit is 0"),
        ("bots_dropped{stage=spike} == 0", "never began"),
    ] {
        let report = judge(info(&[text]), (0..3).map(second));
        assert_eq!(report.verdict(), RunOutcome::Failed, "{text}");
        assert_has(&report.reasons()[0].text, why);
    }
    let without_budget = second(0)
        .count(SERVER, "ticks", 60)
        .with(|i| i.tick_budget_ns = None);
    let judged = judged("tick_overrun_rate < 1%", [without_budget]);
    assert!(!judged.passed);
    assert_eq!(judged.finding, "no data: tick_overruns was not measured");
}

#[test]
fn a_silent_window_has_a_count_of_0_and_no_percentile() {
    let run = || {
        (0..9).map(|index| match index {
            3..6 => second(index),
            _ => (second(index).sample("lan", "rtt", 1.0, 10)).sample(SERVER, "tick", 1.0, 10),
        })
    };
    assert_eq!(
        judged("rtt.count{window=2s} >= 5", run()).finding,
        "0 in the worst window; bad at 3–6 s"
    );
    assert!(judged("rtt.p99{window=2s} < 2ms", run()).passed);
    // A server that said nothing has not said that nothing happened.
    assert!(judged("tick.count{window=2s} >= 5", run()).passed);
}

#[test]
fn five_bad_seconds_in_ten_minutes_fail_a_window_and_are_named() {
    let tick = |index| {
        if (300..305).contains(&index) {
            30.0
        } else {
            1.0
        }
    };
    let run = || (0..600).map(|index| second(index).sample(SERVER, "tick", tick(index), 60));
    assert!(judged("tick.p99 < 4ms", run()).passed);
    let windowed = judged("tick.p99{window=10s} < 4ms", run());
    assert!(!windowed.passed);
    assert_eq!(
        windowed.bad_seconds,
        [TimeRange {
            from_s: 300.0,
            to_s: 305.0
        }]
    );
    assert_eq!(
        windowed.finding,
        "30.0 ms in the worst window; bad at 300–305 s"
    );
}

#[test]
fn a_window_misses_neither_the_ramp_nor_the_drain_nor_a_short_run() {
    let phase = |index| match index {
        0 | 1 => RunPhase::Ramp,
        9 => RunPhase::Drain,
        _ => RunPhase::Measured,
    };
    for bad in 0..10 {
        for window in ["1s", "3s", "1m"] {
            let run = (0..10).map(|i| {
                second(i)
                    .during(phase(i))
                    .count("lan", "bots_dropped", u64::from(i == bad))
            });
            let judged = judged(&format!("bots_dropped{{window={window}}} == 0"), run);
            let (from_s, to_s) = (bad as f64, bad as f64 + 1.0);
            assert_eq!(judged.bad_seconds, [TimeRange { from_s, to_s }], "{window}");
        }
    }
}

#[test]
fn abort_stops_a_run_once_the_breach_is_sure() {
    for (text, stops_after) in [
        ("rtt.p99 < 40ms", None),
        ("rtt.max < 40ms abort", Some(3)),
        ("rtt.p50{window=3s} < 40ms abort", Some(4)),
        ("rtt.p50 < 40ms abort", Some(10)),
        ("shots_fired < 5 abort", Some(5)),
        ("shots_fired >= 15 abort", None),
        ("shots_fired == 20 abort", None),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let mut writer = RunWriter::create(dir.path(), info(&[text])).unwrap();
        let stopped = (0..20).position(|index| {
            let second = second(index).sample("lan", "rtt", if index < 2 { 1.0 } else { 50.0 }, 9);
            writer.append(&second.count("lan", "shots_fired", 1).0) == RunControl::Stop
        });
        assert_eq!(stopped.map(|index| index + 1), stops_after, "{text}");
        let report = writer.finish(RunEnd::Completed);
        let says_so = report
            .reasons()
            .iter()
            .any(|reason| reason.text.starts_with("stopped early"));
        assert_eq!(says_so, stopped.is_some(), "{text}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_is_taken_or_refused_in_one_line(
        text in "(rtt|tick|shots_fired|hit_agreement|\\.p99|\\.rate|[{}=,:/<>!%≤ .]|profile|window|stage|4g|5s|1e400|abort|[0-9]|\\PC|\n){0,14}",
    ) {
        match info(&[]).check_threshold(&text) {
            Ok(()) => prop_assert_eq!(judge(info(&[&text]), sample_run()).thresholds().len(), 1),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }

    #[test]
    fn a_comparison_agrees_with_arithmetic(total in 0..6_u64, limit in 0..6_u64, gap in " {0,2}") {
        let signs = ["<", "<=", ">", ">=", "==", "!="];
        let truths = [total < limit, total <= limit, total > limit, total >= limit, total == limit, total != limit];
        for (sign, truth) in signs.into_iter().zip(truths) {
            let run = [second(0).count("4g", "shots_fired", total)];
            prop_assert_eq!(judged(&format!("shots_fired{gap}{sign}{gap}{limit}"), run).passed, truth);
        }
    }

    #[test]
    fn a_sliding_window_finds_what_trying_every_window_finds(
        seconds in vec(vec(1..100_u32, 1..6), 1..30),
        window in 1..8_usize,
    ) {
        let median = |seconds: &[Vec<u32>]| {
            let mut samples = seconds.concat();
            samples.sort_unstable();
            samples[samples.len().div_ceil(2) - 1]
        };
        let worst = seconds.windows(window.min(seconds.len())).map(median).max().unwrap();
        let run = seconds.iter().zip(0..).map(|(samples, index)| {
            samples.iter().fold(second(index), |second, &ms| second.sample("lan", "rtt", ms.into(), 1))
        });
        let judged = judged(&format!("rtt.p50{{window={window}s}} < 70.5ms"), run);
        assert_near(judged.value, worst.into());
        prop_assert_eq!((judged.passed, judged.bad_seconds.is_empty()), (worst <= 70, worst <= 70));
    }
}
