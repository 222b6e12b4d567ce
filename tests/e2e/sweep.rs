//! Sweeps.

use std::collections::BTreeMap;

use crate::harness::{Sandbox, eventually, number};

const VIRTUAL: &str = "sweep live.toml --virtual --out swept";

/// The rows of the CSV, up to the last column, which alone may hold a comma here.
fn rows(sandbox: &Sandbox) -> Vec<BTreeMap<String, String>> {
    let text = sandbox.read("swept/sweep.csv");
    let mut lines = text.lines().map(|line| line.split(',').map(String::from));
    let header = lines.next().unwrap();
    lines.map(|row| header.clone().zip(row).collect()).collect()
}

#[test]
fn each_row_is_the_run_that_its_keys_and_seed_give() {
    let sandbox = Sandbox::new();
    let vary = "--vary shooter.interpolation=20ms,100ms --vary server.snapshot_rate=20,30";
    let sweep = sandbox.run(&format!(
        "{VIRTUAL} --duration 4s {vary} --repeat 2 --seed 7"
    ));
    sweep
        .exits(0)
        .prints("least cost is at shooter.interpolation=100ms");
    let rows = rows(&sandbox);
    assert_eq!(rows.len(), 8);
    let row = &rows[5];
    let keys = ["shooter.interpolation", "server.snapshot_rate", "repeat"];
    assert_eq!(keys.map(|key| &row[key]), ["20ms", "30", "2"]);

    let alone = "run live.toml --virtual --duration 4s --interpolation 20ms --seed 8";
    sandbox
        .run(&format!(
            "{alone} --set server.snapshot_rate=30 --out alone"
        ))
        .exits(0);
    let stored = |folder: &str| sandbox.read(&format!("{folder}/scenario.toml"));
    assert_eq!(stored("alone"), stored(&format!("swept/{}", row["folder"])));
    for figure in ["frozen_view_rate", "hit_agreement"] {
        let expected = number(&sandbox.summary("alone"), &format!("/hit_audit/{figure}"));
        assert_eq!(row[figure].parse(), Ok(expected));
    }
    let chart = "charts/costs-by-shooter.interpolation-1.svg";
    assert!(sandbox.read("swept/sweep.html").contains(chart));
    assert!(
        sandbox
            .read(&format!("swept/{chart}"))
            .contains("frozen view")
    );
}

#[test]
fn a_bad_combination_is_refused_before_anything_runs() {
    let sandbox = Sandbox::new();
    let many = "1,2,3,4,5,6,7,8,9,10,11";
    for (flags, complaint) in [
        (
            "--vary server.tick_rate=60,30 --vary server.snapshot_rate=20,60",
            "with server.tick_rate=30, server.snapshot_rate=60: ",
        ),
        (
            "--vary server.tickrate=30,60",
            "did you mean `server.tick_rate`?",
        ),
        ("--vary bots=1,2 --bots 3", "--bots sets this too"),
        ("--vary ramp=100ms,0.1s", "make the same scenario"),
        ("--vary seed=1,2 --repeat 2", "would share runs"),
        ("--vary server.workers=1,2", "no effect in a virtual run"),
        ("--vary profile.far.rtt=1ms,2ms", "has no effect"),
        (
            "--vary bots=1,2 --show hit_agrement",
            "did you mean `hit_agreement`?",
        ),
        (&format!("--vary bots={many} --repeat 1000"), "11,000 runs"),
    ] {
        sandbox
            .run(&format!("{VIRTUAL} {flags}"))
            .exits(2)
            .complains(complaint);
        assert!(!sandbox.path("swept").exists());
    }
}

#[test]
fn a_run_that_aborts_stops_no_other() {
    let sandbox = Sandbox::new();
    let flags = "--duration 30s --threshold 'bots_joined < 3 abort' --vary bots=2,3 --repeat 2";
    let sweep = sandbox.run(&format!("{VIRTUAL} {flags} --show inputs_sent"));
    let sweep = sweep.exits(0).prints("of which 1 passed");
    sweep.prints("2 runs stopped early, so the means include shorter runs");
    for row in rows(&sandbox) {
        let is_whole = row["inputs_sent"].parse::<u32>().unwrap() > 2 * 29 * 30;
        assert_eq!(is_whole, row["bots"] == "2");
        assert_eq!(is_whole, row["verdict"] == "passed");
    }
}

#[cfg(unix)]
#[test]
fn an_interrupted_live_sweep_keeps_its_runs_and_no_secret() {
    let sandbox = Sandbox::new();
    let vary = "--vary duration=300ms,1h --vary connection.headers.Key=hunter2a,hunter2b";
    let sweep = sandbox.start(&format!("sweep live.toml {vary} --out swept"));
    eventually("the second run", || {
        sandbox.path("swept/run-2").exists().then_some(())
    });
    sweep.ctrl_c();
    let sweep = sweep.finish().exits(130).prints("1 of its 4 runs");
    let rows = rows(&sandbox);
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| &row["verdict"])),
        ["passed", "interrupted"]
    );
    assert_eq!(
        [0, 1].map(|row| rows[row]["tick.p99"].is_empty()),
        [false, true]
    );
    let files = ["html", "csv"].map(|kind| sandbox.read(&format!("swept/sweep.{kind}")));
    assert!(!(files.concat() + &sweep.stdout + &sweep.stderr).contains("hunter2"));
}
