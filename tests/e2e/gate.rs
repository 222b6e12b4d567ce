//! `lagswarm gate`. Each build logs a cost of its own, so no verdict depends on this machine.

use crate::harness::{Finished, Sandbox, number};
use crate::launch::serve;

fn gate(sandbox: &Sandbox, [before, after]: [&str; 2], flags: &str) -> Finished {
    let log = r#"telemetry.log = [{ pattern = 'cost (?<physics>\d+)', unit = "1us" }]"#;
    sandbox.write("s.toml", sandbox.read("live.toml") + log);
    let flags = format!("--fail-on 'physics.mean +10%' --out gate {flags}");
    sandbox.run(&format!(
        "gate s.toml --before '{before}' --after '{after}' {flags}"
    ))
}

fn costing(micros: u32) -> String {
    format!(
        "(while echo cost {micros}; do sleep 0.05; done) & {}",
        serve()
    )
}

#[test]
fn a_dearer_build_fails() {
    let sandbox = Sandbox::new();
    gate(&sandbox, [&costing(100), &costing(125)], "")
        .exits(1)
        .prints("FAILED");
    let gate = sandbox.json("gate/gate.json");
    assert_eq!(
        (&gate["format"], &gate["verdict"]),
        (&1.into(), &"failed".into())
    );
    assert!((number(&gate, "/figures/0/change") - 0.25).abs() < 0.003);
    let seeds = ["01/before", "01/after", "02/after"];
    let seeds = seeds.map(|run| number(&sandbox.summary(&format!("gate/round-{run}")), "/seed"));
    assert_eq!(seeds, [1.0, 1.0, 2.0]);
    for file in ["gate.html", "summary.md", "junit.xml"] {
        assert!(
            sandbox
                .read(&format!("gate/{file}"))
                .contains("physics.mean")
        );
    }
}

#[test]
fn a_change_within_the_limit_passes() {
    gate(&Sandbox::new(), [&costing(100), &costing(105)], "")
        .exits(0)
        .prints("PASSED");
}

#[test]
fn a_gate_that_cannot_be_played_is_inconclusive() {
    let (good, broken) = (costing(100), "echo {{port}} is bad; exit 1");
    for (after, flags, why) in [
        (broken, "", "--after: the server ended before it was ready"),
        (&good, "--max-time 2s", "do not fit in 2s"),
    ] {
        let sandbox = Sandbox::new();
        gate(&sandbox, [&good, after], flags).exits(3).prints(why);
        assert_eq!(sandbox.json("gate/gate.json")["verdict"], "inconclusive");
    }
}

#[test]
fn a_mistake_is_refused_before_any_server_starts() {
    let command = "touch started {{port}}";
    for (after, flags, why) in [
        ("touch started", "", "--after: both servers run at once"),
        (
            command,
            "--target ws://127.0.0.1:9",
            "cannot share ws://127.0.0.1:9",
        ),
        (
            command,
            "--fail-on 'rewind.mean +5%'",
            "unknown metric `rewind`",
        ),
        (command, "--fail-on 'physics.mean < 5'", "`tick.p99 +10%`"),
        (command, "--virtual", "a virtual run has its own server"),
    ] {
        let sandbox = Sandbox::new();
        gate(&sandbox, [command, after], flags)
            .exits(2)
            .complains(why);
        assert!(!sandbox.path("started").exists());
    }
}
