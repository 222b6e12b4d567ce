//! `report` and `compare`, on real runs and on a folder that the first release wrote.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::harness::{Sandbox, number};

const SHORT_RUN: &str = "run --virtual --bots 12 --ramp 1s --duration 3s";

/// A sandbox with the stored run in `old`.
fn with_stored_run() -> Sandbox {
    with_run_of_format(1)
}

fn with_run_of_format(format: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    let fixture = format!("tests/fixtures/run-{format}");
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join(fixture);
    for name in ["run.json", "intervals.jsonl", "summary.json"] {
        sandbox.write(
            &format!("old/{name}"),
            fs::read(fixture.join(name)).unwrap(),
        );
    }
    sandbox
}

/// Later releases may add fields and reword sentences, but not change a figure.
fn assert_keeps(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_keeps(value, &new[key], &format!("{path}/{key}"));
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                assert_keeps(item, &new[index], &format!("{path}/{index}"));
            }
        }
        Value::String(text) if text.contains(' ') => assert!(new.is_string(), "{path}"),
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn a_folder_of_the_first_format_gives_the_same_figures() {
    let sandbox = with_stored_run();
    sandbox
        .run("report old --out new")
        .exits(1)
        .prints("FAILED");
    assert_keeps(&sandbox.summary("old"), &sandbox.summary("new"), "");
    assert!(sandbox.read("new/report.html").contains("Shot inspector"));
}

#[test]
fn a_folder_with_coarse_samples_and_gauges_gives_the_same_figures() {
    let sandbox = with_run_of_format(2);
    sandbox.run("report old --out new").exits(3);
    assert_keeps(&sandbox.summary("old"), &sandbox.summary("new"), "");
}

#[test]
fn a_folder_from_a_later_release_or_no_run_at_all_is_refused() {
    let sandbox = with_stored_run();
    let header = sandbox
        .read("old/run.json")
        .replacen("\"format\": 1", "\"format\": 99", 1);
    sandbox.write("old/run.json", header);
    sandbox
        .run("report old")
        .exits(2)
        .complains("upgrade lagswarm");
    sandbox
        .run("compare . old")
        .exits(2)
        .complains("has no run.json");
}

#[test]
fn report_makes_lost_files_again_as_they_were() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("{SHORT_RUN} --out a")).exits(0);
    let names = [
        "summary.json",
        "histograms.hlog",
        "report.html",
        "junit.xml",
        "summary.md",
    ];
    let files = || names.map(|name| sandbox.read(&format!("a/{name}")));
    let written = files();
    for name in names {
        fs::remove_file(sandbox.path("a").join(name)).unwrap();
    }
    sandbox.run("report a").exits(0).prints("PASSED");
    assert!(files() == written);
}

#[test]
fn report_merges_all_the_shards_and_only_those() {
    let sandbox = Sandbox::new();
    for (out, flags) in [("a", "0/2"), ("b", "1/2"), ("other", "1/2 --seed 99")] {
        sandbox
            .run(&format!("{SHORT_RUN} --out {out} --shard {flags}"))
            .exits(0);
    }
    sandbox.run("report b a --out all").exits(0);
    let [a, b, all] = ["a", "b", "all"].map(|run| sandbox.summary(run));
    assert_eq!(all["bots"]["requested"], 12);
    for figure in [
        "/bots/joined",
        "/metrics/rtt/count",
        "/counters/inputs_sent",
    ] {
        assert_eq!(
            number(&all, figure),
            number(&a, figure) + number(&b, figure)
        );
    }
    sandbox
        .run("report a")
        .exits(3)
        .complains("shard 1/2 is missing");
    sandbox
        .run("report a a b")
        .exits(2)
        .complains("shard 0/2 is repeated");
    sandbox
        .run("report a other")
        .exits(2)
        .complains("other is not a shard");
    sandbox
        .run("report a --partial --out half")
        .exits(3)
        .prints("INVALID");
}

#[test]
fn compare_warns_of_another_scenario_and_fails_on_a_stated_regression() {
    let sandbox = Sandbox::new();
    for (out, rtt) in [("near", "40ms"), ("far", "60ms")] {
        sandbox
            .run(&format!(
                "{SHORT_RUN} --out {out} --profile name=net,rtt={rtt}"
            ))
            .exits(0);
    }
    sandbox
        .run("compare near far")
        .exits(0)
        .prints("the scenarios differ");
    assert!(
        sandbox
            .read("runs/compare-near-far.html")
            .contains("<polyline")
    );
    sandbox
        .run("compare near far --fail-on 'rtt.p50 +10%'")
        .exits(1)
        .prints("from 40.0 ms to 60.0 ms");
    sandbox
        .run("compare far near --fail-on 'rtt.p50 +10%'")
        .exits(0);
    sandbox
        .run("compare near far --fail-on 'rt.p50 +10%'")
        .exits(2)
        .complains("did you mean `rtt`");
    assert!(
        !sandbox
            .run("compare near near")
            .exits(0)
            .stdout
            .contains("differ")
    );
}
