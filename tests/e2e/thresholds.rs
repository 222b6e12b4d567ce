//! Thresholds decide the exit code.

use crate::harness::{Sandbox, number};

const RUN: &str =
    "run --virtual --bots 4 --profile name=near,rtt=20ms --profile name=far,rtt=200ms";

#[test]
fn a_breach_fails_the_run_and_reaches_the_files_for_ci() {
    let sandbox = Sandbox::new();
    let near = "--duration 2s --threshold 'rtt.p99{profile=near} < 30ms'";
    sandbox.run(&format!("{RUN} {near} --out good")).exits(0);
    assert!(!sandbox.read("good/junit.xml").contains("<failure"));

    let both = format!("{RUN} {near} --threshold 'rtt.p99{{profile=far}} < 30ms' --out bad");
    sandbox.run(&both).exits(1).prints("profile=far");
    let summary = sandbox.summary("bad");
    assert_eq!(summary["verdict"], "failed");
    assert_eq!(summary["reasons"].as_array().unwrap().len(), 1);
    assert_eq!(sandbox.read("bad/junit.xml").matches("<failure").count(), 1);
    assert!(sandbox.read("bad/summary.md").contains("far"));
    sandbox.run("report bad").exits(1);
}

#[test]
fn a_metric_without_samples_fails() {
    let flags = "--duration 1s --behaviour idle --threshold 'shot_latency.p99 < 1h'";
    Sandbox::new()
        .run(&format!("{RUN} {flags}"))
        .exits(1)
        .prints("shot_latency.p99");
}

#[test]
fn a_window_finds_bad_seconds_that_the_whole_hides() {
    let sandbox = Sandbox::new();
    let spiky = "run --virtual --bots 1 --behaviour idle --duration 3m \
                 --profile rtt=20ms,spike=300ms,spike_for=5s,spike_every=150s";
    sandbox
        .run(&format!("{spiky} --threshold 'rtt.p90 < 100ms'"))
        .exits(0);
    sandbox
        .run(&format!(
            "{spiky} --threshold 'rtt.p90{{window=5s}} < 100ms' --out run"
        ))
        .exits(1);
    assert!(sandbox.summary("run")["thresholds"][0]["bad_seconds"][0].is_object());
}

#[test]
fn abort_stops_the_run_early() {
    let sandbox = Sandbox::new();
    let flags = "--duration 10h --threshold 'rtt.p99{window=2s} < 100ms abort' --out run";
    sandbox
        .run(&format!("{RUN} {flags}"))
        .exits(1)
        .prints("stopped early");
    assert!(number(&sandbox.summary("run"), "/measured_s") < 600.0);
}
