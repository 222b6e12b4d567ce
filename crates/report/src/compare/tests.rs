use super::comparison::RunComparison;
use crate::testing::{SERVER, assert_has, info, judge, record, second};
use crate::{Report, RunInfo, ThresholdError};

fn run(rtt_ms: f64, confirmed: u64, scenario: &str) -> Report {
    let second = second(0)
        .sample("4g", "rtt", rtt_ms, 10)
        .count("4g", "shots_seen_hit", 100);
    let info = RunInfo {
        scenario: scenario.into(),
        ..info(&[])
    };
    judge(info, [second.count("4g", "shots_confirmed", confirmed)])
}

fn compare(fail_on: &str) -> Result<RunComparison, ThresholdError> {
    RunComparison::new(run(50.0, 90, ""), run(60.0, 88, ""), &[fail_on.into()])
}

#[test]
fn only_a_larger_change_in_the_stated_direction_fails() {
    for (fail_on, code) in [
        ("rtt.p99 +10%", 1),
        ("rtt.p99 +25%", 0),
        ("rtt.p99 -10%", 0),
        ("rtt.p50{profile=4g} > +5ms", 1),
        ("rtt.p50 +11 ms", 0),
        ("hit_agreement -1%", 1),
        ("hit_agreement -2%", 0),
        ("bots_dropped +0", 0),
        ("tick.p99 +10%", 1),
    ] {
        assert_eq!(compare(fail_on).unwrap().exit_code(), code, "{fail_on}");
    }
    assert_has(
        &compare("rtt.p99 +10%").unwrap().terminal(false),
        "from 50.0 ms to 60.0 ms, +20.",
    );
}

#[test]
fn exactly_the_change_allowed_passes_however_small() {
    let run = |confirmed| {
        let seen = second(0).count("4g", "shots_seen_hit", 1_000_000);
        judge(info(&[]), [seen.count("4g", "shots_confirmed", confirmed)])
    };
    for before in 900_000..900_020 {
        for (fall, code) in [(1, 0), (2, 1)] {
            let fail_on = ["hit_agreement -0.0001%".into()];
            let comparison = RunComparison::new(run(before), run(before - fall), &fail_on);
            assert_eq!(comparison.unwrap().exit_code(), code, "{before}");
        }
    }
}

#[test]
fn a_malformed_regression_is_refused() {
    for (fail_on, hint) in [
        ("rtt.p99 > 5ms", "`tick.p99 +10%`"),
        ("rt.p99 +1%", "`rtt`"),
        ("rtt.p99 +5", "unit"),
    ] {
        assert_has(&compare(fail_on).unwrap_err().to_string(), hint);
    }
}

#[test]
fn an_invalid_run_proves_no_absence_of_regression() {
    let late = judge(
        info(&[]),
        [second(0)
            .sample("4g", "rtt", 1.0, 1)
            .sample("4g", "generator_lag", 99.0, 1)],
    );
    let comparison = RunComparison::new(run(50.0, 90, ""), late, &["rtt.p99 +10%".into()]);
    assert_eq!(comparison.unwrap().exit_code(), 3);
}

#[test]
fn differing_settings_are_named() {
    let text = |before, after| {
        RunComparison::new(run(1.0, 1, before), run(1.0, 1, after), &[])
            .unwrap()
            .terminal(false)
    };
    assert!(!text("bots = 1\nseed = 2", "# same\nseed=2\nbots=1").contains("differ"));
    assert_has(
        &text(
            "bots = 1\n[server]\nrewind = 'view'",
            "bots = 1\n[server]\nrewind = 'off'",
        ),
        "differ in server.rewind",
    );
}

#[test]
fn two_runs_that_waver_by_more_than_the_margin_cannot_tell() {
    let compare = |wavering: f64, factor: f64| {
        let folder = tempfile::tempdir().unwrap();
        let run = |name: &str, factor: f64, phase: u64| {
            let millis = |index: u64| factor * (1.0 + wavering * ((index + phase) % 2) as f64);
            let seconds = (0..10).map(|it| second(it).sample(SERVER, "rewind", millis(it), 9));
            record(&folder.path().join(name), info(&[]), seconds)
        };
        let (before, after) = (run("before", 1.0, 0), run("after", factor, 1));
        let mut comparison =
            RunComparison::new(before, after, &["rewind.mean +10%".into()]).unwrap();
        comparison.measure_noise().unwrap();
        let is_noisy = comparison.terminal(false).contains("too noisy to tell");
        (comparison.exit_code(), is_noisy)
    };
    assert_eq!(
        [1.0, 1.2].map(|it| compare(0.01, it)),
        [(0, false), (1, false)]
    );
    assert_eq!([1.0, 1.2].map(|it| compare(0.3, it)), [(3, true); 2]);
    assert_eq!(compare(0.3, 3.0), (1, false));
}
