//! `[launch]`, and the telemetry of pages and logs. The reference server stands in for the user's.

use rustix::process::{Pid, Signal, test_kill_process};

use crate::harness::{BINARY, Sandbox, eventually, number};

/// Writes `s.toml`, whose command may use `SERVE`. Its shell notes the id of a child that lingers.
pub(crate) fn write_scenario(sandbox: &Sandbox, command: &str, rest: &str) {
    let command = command.replace("SERVE", &serve());
    let launch = format!("launch.command = 'sleep 600 & echo $! >child; {command}'\n");
    sandbox.write("s.toml", sandbox.read("live.toml") + &launch + rest);
}

pub(crate) fn serve() -> String {
    format!("\"{BINARY}\" serve live.toml --listen 127.0.0.1:{{{{port}}}}")
}

fn child(sandbox: &Sandbox) -> Pid {
    Pid::from_raw(sandbox.read("child").trim().parse().unwrap()).unwrap()
}

/// Some other process has to collect an orphan, which may take a moment.
fn assert_ended(child: Pid) {
    eventually("the server's child to end", || {
        test_kill_process(child).err()
    });
}

#[test]
fn a_launched_server_is_scraped_measured_and_ended() {
    let sandbox = Sandbox::new();
    let keys = r#"
        thresholds = [
            "tick.mean < 1m", "tick.p99 < 1h", "lagswarm_tick_late_seconds.count > 0",
            "warm_up.count > 0", "notes > 0", "server_memory_mb.max > 1",
        ]
        telemetry.metrics.tick = "lagswarm_tick_seconds"
        telemetry.log = [{ pattern = 'warm in (?<warm_up>[\d.]+)', unit = "1s", count = "notes" }]
    "#;
    let logger = "(while echo warm in 0.250; do sleep 0.1; done) & SERVE";
    write_scenario(&sandbox, logger, keys);
    sandbox
        .run("run s.toml --out run")
        .exits(0)
        .prints("tick mean");
    assert_ended(child(&sandbox));
    let summary = sandbox.summary("run");
    let tick = &summary["metrics"]["tick"];
    assert!(
        tick["p99"].is_null() && number(tick, "/mean") > 0.0,
        "{tick}"
    );
    assert!(number(tick, "/ranges/min/0") < number(tick, "/mean"));
    assert!((number(&summary, "/metrics/warm_up/p50") - 250.0).abs() < 0.3);
    assert!(sandbox.read("run/server.log").contains("ws://127.0.0.1:"));
    assert!(
        sandbox
            .read("run/scenario.toml")
            .contains("ws://127.0.0.1:{{port}}")
    );
    sandbox.run("report run --out again").exits(0);
    assert_eq!(sandbox.summary("again"), summary);
}

#[test]
fn a_udp_server_is_awaited_by_its_port_or_by_a_line() {
    let sandbox = Sandbox::new();
    for ready in ["", "launch.ready = '^ws://'"] {
        let keys = format!("transport = 'udp'\n{ready}");
        write_scenario(&sandbox, "sleep 0.3; SERVE --transport udp", &keys);
        sandbox.run("run s.toml").exits(0);
    }
}

#[test]
fn a_server_that_does_not_start_shows_its_last_output() {
    let sandbox = Sandbox::new();
    for (command, keys, why) in [
        ("exit 7", "", "ended before it was ready (exit status: 7)"),
        ("true", "", "must stay in the foreground"),
        (
            "wait",
            "launch.ready_timeout = '1s'",
            "nothing listened on ws://127.0.0.1:",
        ),
        (
            "SERVE",
            "launch.ready = 'never'\nlaunch.ready_timeout = '1s'",
            "matched `never`",
        ),
    ] {
        write_scenario(
            &sandbox,
            &format!("echo no map on {{{{port}}}} >&2; {command}"),
            keys,
        );
        let refused = sandbox.run("run s.toml --out run").exits(3);
        refused.complains(why).complains("| no map on ");
        assert_ended(child(&sandbox));
    }
}

#[test]
fn a_server_that_dies_fails_the_run_and_shows_its_last_output() {
    let sandbox = Sandbox::new();
    let command = "SERVE & until [ -e stop ]; do sleep 0.05; done; echo out of rooms; exit 9";
    write_scenario(&sandbox, command, "");
    let running = sandbox.start("run s.toml --duration 10m --out run");
    sandbox.await_bots("run", 4);
    sandbox.write("stop", "");
    let finished = running.finish().exits(1).complains("| out of rooms");
    finished.prints("the server ended during the run (exit status: 9)");
    assert_ended(child(&sandbox));
}

#[test]
fn no_signal_leaves_the_server_behind() {
    for (signal, code) in [(Signal::TERM, Some(143)), (Signal::KILL, None)] {
        let sandbox = Sandbox::new();
        write_scenario(&sandbox, "SERVE", "");
        let running = sandbox.start("run s.toml --duration 10m --out run");
        sandbox.await_bots("run", 4);
        running.signal(signal);
        assert_eq!(running.finish().code, code);
        assert_ended(child(&sandbox));
    }
}

#[test]
fn bots_never_play_another_server_in_place_of_the_launched_one() {
    let sandbox = Sandbox::new();
    let (_other, url) = sandbox.serve("--listen 127.0.0.1:0");
    write_scenario(&sandbox, "wait", "");
    let refused = sandbox.run(&format!("run s.toml --target {url}"));
    refused.exits(3).complains("something already listens");
    assert!(!sandbox.path("child").exists());
}
