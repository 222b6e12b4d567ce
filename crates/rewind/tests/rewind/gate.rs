//! What the gate lets through, and what it does not.

use lagswarm_rewind::CodePath;
use lagswarm_rewind_bench::{BenchResults, GateComparison, Workload, WorkloadResults, measure};
use proptest::prelude::*;
use serde_json::json;

use crate::traces::{damaged, seeded};

/// Every later release must read it.
const FORMAT_1: &str = include_str!("../fixtures/baseline-format-1.json");

fn baseline() -> BenchResults {
    BenchResults::from_json(FORMAT_1).unwrap()
}

fn rifle(results: &mut BenchResults) -> &mut WorkloadResults {
    results.workloads.get_mut("rifle/32/shallow").unwrap()
}

fn scale_instructions(results: &mut BenchResults, factor: f64) {
    let count = &mut rifle(results).instructions_per_shot;
    *count = count.map(|count| count * factor);
}

fn without_valgrind(results: &mut BenchResults) {
    rifle(results).instructions_per_shot = None;
}

type Change = fn(&mut BenchResults);

/// Whether the gate passes, and what it prints, after a change to each side.
fn gate(change_baseline: Change, change_current: Change) -> (bool, String) {
    let (mut then, mut now) = (baseline(), baseline());
    change_baseline(&mut then);
    change_current(&mut now);
    let comparison = GateComparison::new(&then, &now, 3.0);
    (comparison.passed(), comparison.to_text())
}

#[test]
fn small_changes_and_improvements_pass() {
    let changes: [(Change, &str); 4] = [
        (|now| rifle(now).ns_per_shot *= 10.0, "+0.00%"),
        (|now| scale_instructions(now, 1.029), "+2.90%"),
        (|now| scale_instructions(now, 0.5), "-50.00%"),
        (without_valgrind, "instructions were not counted"),
    ];
    for (change, expected) in changes {
        let (passed, text) = gate(|_| {}, change);
        assert!(passed && text.contains(expected), "{text}");
    }
}

#[test]
fn regressions_and_whatever_cannot_be_compared_fail() {
    let more_work: Change = |now| {
        without_valgrind(now);
        *rifle(now).work_per_shot.get_mut("bodies").unwrap() *= 1.05;
    };
    let cases: [(Change, Change, &str); 13] = [
        (
            |_| {},
            |now| scale_instructions(now, 1.031),
            "3.1% more instructions",
        ),
        (
            |_| {},
            |now| rifle(now).allocations = Some(1),
            "it allocates",
        ),
        (
            |_| {},
            |now| rifle(now).allocations = None,
            "does not count allocations",
        ),
        (
            |_| {},
            |now| rifle(now).verdict_hash.push('0'),
            "verdicts changed",
        ),
        (|_| {}, more_work, "more work on bodies"),
        (|_| {}, |now| scale_instructions(now, 0.0), "count of zero"),
        (
            |then| scale_instructions(then, 0.0),
            without_valgrind,
            "count of zero",
        ),
        (without_valgrind, |_| {}, "no instruction count"),
        (|then| then.compiler.push('x'), |_| {}, "another compiler"),
        (
            |then| then.code_path = "portable".into(),
            |_| {},
            "another code path",
        ),
        (
            |then| rifle(then).workload_hash.clear(),
            |_| {},
            "another workload",
        ),
        (|then| then.workloads.clear(), |_| {}, "not in the baseline"),
        (|_| {}, |now| now.workloads.clear(), "was not run"),
    ];
    for (change_baseline, change_current, expected) in cases {
        let (passed, text) = gate(change_baseline, change_current);
        assert!(!passed && text.contains(expected), "{expected}: {text}");
    }
}

#[test]
fn a_workload_that_is_newer_than_the_baseline_is_shown_and_fails_nothing() {
    let mut now = measure(
        &Workload::seeded("record/32/on-demand").unwrap(),
        CodePath::Fastest,
    );
    let (mut old, mut new) = (baseline(), now.clone());
    old.workloads.clear();
    new.workloads.clear();
    assert!(!GateComparison::new(&new, &now, 3.0).passed());
    (now.compiler, now.code_path) = (old.compiler.clone(), old.code_path.clone());
    let comparison = GateComparison::new(&old, &now, 3.0);
    assert!(comparison.passed() && comparison.to_markdown().contains("new, not compared"));
}

#[test]
fn a_newer_baseline_is_refused() {
    let error = BenchResults::from_json(r#"{"format":2,"workloads":[]}"#).unwrap_err();
    assert_eq!(
        error.to_string(),
        "it has format 2; this lagswarm reads format 1"
    );
}

#[test]
fn both_paths_give_the_stored_workloads_verdicts_and_allocate_nothing() {
    let (workloads, mut stored) = (Workload::seeded("rifle/32/shallow").unwrap(), baseline());
    for code_path in [CodePath::Fastest, CodePath::Portable] {
        let mut results = measure(&workloads, code_path);
        let (then, now) = (rifle(&mut stored), rifle(&mut results));
        assert_eq!(now.verdict_hash, then.verdict_hash);
        // Elsewhere, glam rounds the scene's last bits differently.
        assert!(now.workload_hash == then.workload_hash || !cfg!(target_arch = "x86_64"));
        assert_eq!(now.allocations, Some(0));
    }
}

#[test]
fn a_users_trace_is_a_workload() {
    let trace = include_bytes!("../fixtures/skirmish.jsonl");
    let results = measure(
        &Workload::from_trace(&trace[..]).unwrap(),
        CodePath::Fastest,
    );
    let (shots, frames) = (
        &results.workloads["trace/shots"],
        &results.workloads["trace/record"],
    );
    assert_eq!(
        (shots.count, shots.hits, shots.allocations),
        (274, 139, Some(0))
    );
    assert_eq!((frames.count, frames.allocations), (300, Some(0)));
}

#[test]
fn a_trace_that_outgrows_its_header_does_not_count_as_allocating() {
    for (why, period_us, rare_reach) in [
        ("frames faster than the tick", 10_000, 1),
        ("a pose that is sometimes wide", 16_667, 20),
    ] {
        let header = json!({
            "type": "header", "format": 1, "tick_rate": 60, "history_ms": 200, "max_rewind_ms": 100,
            "rig": [{"name": "body", "half": [1, 1, 1]}, {"name": "drone", "half": [1, 1, 1]}],
        });
        let frames = (0..100).map(|tick| {
            let y = if tick % 40 == 7 { rare_reach } else { 1 };
            let boxes = [[0, 0, 5, 0, 0, 0, 1], [0, y, 5, 0, 0, 0, 1]];
            let player = json!({"id": 7, "life": 0, "boxes": boxes});
            json!({"type": "frame", "time_us": tick * period_us, "players": [player]})
        });
        let shot = json!({
            "type": "shot", "id": 1, "shooter": 3, "view": "present",
            "origin": [0, 0, 0], "dir": [0, 0, 1], "range": 9,
        });
        let lines = [header].into_iter().chain(frames).chain([shot]);
        let trace: String = lines.map(|line| format!("{line}\n")).collect();
        let workloads = Workload::from_trace(trace.as_bytes()).unwrap();
        for measured in measure(&workloads, CodePath::Fastest).workloads.values() {
            assert_eq!(measured.allocations, Some(0), "{why}");
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_baseline_never_lets_other_verdicts_pass(text in damaged(FORMAT_1)) {
        if let Ok(then) = BenchResults::from_json(&String::from_utf8_lossy(&text)) {
            let mut now = baseline();
            rifle(&mut now).verdict_hash = "other".into();
            let comparison = GateComparison::new(&then, &now, 3.0);
            prop_assert!(!comparison.passed());
            prop_assert!(comparison.to_markdown().starts_with("### The rewind gate failed"));
        }
    }
}
