//! `run --record`, `replay` and `bench`.

use std::fs::{self, File};
use std::thread;

use serde_json::Value;

use crate::harness::{Finished, Sandbox, eventually, number};

const TRACE: &str = include_str!("../../crates/rewind/tests/fixtures/trace-format-1.jsonl");

/// Replays a run's trace, which must agree with every verdict that it carries. Gives its shots.
fn replay_recorded(sandbox: &Sandbox) -> Vec<Value> {
    let trace = sandbox.read("trace.jsonl");
    let shots = trace
        .lines()
        .filter(|line| line.starts_with(r#"{"type":"shot""#));
    let shots: Vec<Value> = shots
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let replayed = sandbox.run("replay trace.jsonl").exits(0);
    assert_eq!(replayed.stdout.lines().count(), shots.len());
    for (line, shot) in replayed.stdout.lines().zip(&shots) {
        let verdict: Value = serde_json::from_str(line).unwrap();
        for field in [
            "id", "verdict", "victim", "box", "distance", "reason", "pellets",
        ] {
            assert_eq!(verdict[field], shot[field], "{shot}");
        }
    }
    shots
}

#[test]
fn replaying_a_virtual_run_gives_its_verdicts() {
    for settings in [
        "",
        "--rewind half-rtt --whom claimed --which-box head-first --too-old clamp --max-rewind 150ms",
    ] {
        let sandbox = Sandbox::new();
        let flags = "--virtual --bots 16 --ramp 1s --duration 8s --profile 4g --out run";
        sandbox
            .run(&format!("run {flags} --record trace.jsonl {settings}"))
            .exits(0);
        let shots = replay_recorded(&sandbox);
        for kind in ["dir", "dirs", "projectile"] {
            let mut of_kind = shots.iter().filter(|shot| shot.get(kind).is_some());
            assert!(
                of_kind.any(|shot| shot["verdict"] == "hit"),
                "no hit with {kind}"
            );
        }
        let rifle_shots = shots
            .iter()
            .filter(|shot| shot.get("dir").is_some())
            .count();
        let confirmed = number(
            &sandbox.summary("run"),
            "/counters/weapon.rifle.shots_confirmed",
        );
        assert!(rifle_shots as f64 >= confirmed && confirmed > 0.0);
    }
}

#[cfg(unix)]
#[test]
fn a_live_runs_trace_is_whole_even_after_ctrl_c() {
    let sandbox = Sandbox::new();
    let run = sandbox.start("run live.toml --bots 8 --duration 10m --record trace.jsonl");
    eventually("a shot in the trace", || {
        let trace = fs::read_to_string(sandbox.path("trace.jsonl")).ok()?;
        trace.contains(r#""type":"shot""#).then_some(())
    });
    run.ctrl_c();
    run.finish().exits(130);
    assert!(!replay_recorded(&sandbox).is_empty());
}

#[test]
fn a_trace_that_cannot_be_made_is_said_so() {
    let sandbox = Sandbox::new();
    (sandbox
        .run("run live.toml --record no/folder.jsonl")
        .exits(2))
    .complains("cannot write the trace no/folder.jsonl");
    let (_server, url) = sandbox.serve("--listen 127.0.0.1:0");
    let elsewhere = sandbox.run(&format!("run --bots 1 --target {url} --record trace.jsonl"));
    elsewhere
        .exits(2)
        .complains("--record needs the run's own reference server");
    if cfg!(target_os = "linux") {
        for mode in ["", "--virtual"] {
            let full = sandbox.run(&format!("run live.toml {mode} --record /dev/full"));
            full.exits(3).complains("No space left");
        }
    }
}

#[test]
fn a_trace_overwrites_nothing_and_shares_its_file_with_no_other_run() {
    let sandbox = Sandbox::new();
    sandbox.write("mine", "precious");
    let another_runs = File::create(sandbox.path("taken")).unwrap();
    another_runs.lock().unwrap();
    for flags in ["mine", "mine --virtual", "taken"] {
        sandbox
            .run(&format!("run live.toml --out run --record {flags}"))
            .exits(2)
            .complains("never overwritten");
    }
    assert_eq!(sandbox.read("mine"), "precious");
    assert!(!sandbox.path("run").exists());
}

#[cfg(unix)]
#[test]
fn a_trace_goes_through_a_named_pipe() {
    let sandbox = Sandbox::new();
    let run = sandbox.start_after("mkfifo pipe", "run live.toml --record pipe");
    let pipe = sandbox.path("pipe");
    eventually("the pipe", || pipe.exists().then_some(()));
    let reader = thread::spawn(|| fs::read_to_string(pipe).unwrap());
    run.finish().exits(0);
    assert!(reader.join().unwrap().contains(r#""type":"frame""#));
}

#[test]
fn replay_tells_agreement_from_disagreement_and_from_a_bad_trace() {
    let sandbox = Sandbox::new();
    sandbox.write("good", TRACE);
    sandbox.write(
        "wrong",
        TRACE.replace(r#""victim":7,"box""#, r#""victim":8,"box""#),
    );
    sandbox.write("cut", &TRACE[..TRACE.len() - 20]);
    let first = r#"{"id":1,"verdict":"hit","victim":7,"box":"body","distance":6.0}"#;
    sandbox
        .run("replay - < good")
        .exits(0)
        .prints(first)
        .complains("0 of the 11");
    sandbox
        .run("replay wrong")
        .exits(1)
        .prints(first)
        .complains("line 5: shot 1: its server said");
    sandbox
        .run("replay cut")
        .exits(2)
        .prints(first)
        .complains("cut: line 15: is cut off");
    sandbox
        .run("replay missing")
        .exits(2)
        .complains("cannot open missing");
}

/// With only the sandbox on the `PATH`, so that the machine's valgrind plays no part.
#[cfg(unix)]
fn bench(sandbox: &Sandbox, flags: &str) -> Finished {
    let setup = "[ ! -f valgrind ] || chmod +x valgrind; PATH=$PWD";
    sandbox
        .start_after(setup, &format!("bench --only rifle/32/deep {flags}"))
        .finish()
}

#[cfg(unix)]
#[test]
fn without_valgrind_the_gate_says_so_and_still_gates() {
    let sandbox = Sandbox::new();
    bench(&sandbox, "--against base.json")
        .exits(2)
        .complains("cannot read the baseline");
    bench(&sandbox, "--save base.json")
        .exits(0)
        .complains("apt-get install valgrind");
    bench(&sandbox, "--require-valgrind")
        .exits(1)
        .complains("valgrind is not installed");
    let outputs = "--against base.json --markdown table.md --github-json chart.json";
    bench(&sandbox, outputs)
        .exits(0)
        .prints("instructions were not counted");
    assert!(sandbox.read("table.md").contains("| rifle/32/deep |"));
    assert!(number(&sandbox.json("chart.json"), "/0/value") > 0.0);

    let mut baseline = sandbox.json("base.json");
    baseline["workloads"]["rifle/32/deep"]["verdict_hash"] = "other".into();
    sandbox.write("base.json", baseline.to_string());
    bench(&sandbox, "--against base.json --save base.json")
        .exits(1)
        .prints("its verdicts changed");
    assert_eq!(sandbox.json("base.json"), baseline);
}

#[cfg(unix)]
#[test]
fn a_valgrind_that_counts_nothing_fails_the_gate() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "valgrind",
        "#!/bin/sh\nwhile [ \"${1#--}\" != \"$1\" ]; do shift; done\nexec \"$@\"\n",
    );
    bench(&sandbox, "--save base.json")
        .exits(1)
        .complains("it counted nothing");
    assert!(!sandbox.path("base.json").exists());
}
