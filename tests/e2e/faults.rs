//! Servers that fail, and disks that fill.

use std::net::TcpListener;
use std::thread;
use std::time::Duration;

#[cfg(unix)]
use rustix::process::Signal;

use crate::harness::{Running, Sandbox, family, number};

/// A server, and a long run against it whose four bots have joined.
fn playing(sandbox: &Sandbox) -> (Running, String, Running) {
    let (server, url) = sandbox.serve("--listen 127.0.0.1:0");
    let run = sandbox.start(&format!(
        "run live.toml --duration 10m --target {url} --out run"
    ));
    sandbox.await_bots("run", 4);
    (server, url, run)
}

#[cfg(unix)]
#[test]
fn a_frozen_server_shows_in_every_input_and_is_not_the_swarm_s_fault() {
    let sandbox = Sandbox::new();
    let (server, _, run) = playing(&sandbox);
    server.signal(Signal::STOP);
    thread::sleep(Duration::from_secs(2));
    server.signal(Signal::CONT);
    sandbox.await_bots("run", 4);
    run.ctrl_c();
    run.finish().exits(130);

    let summary = sandbox.summary("run");
    let latency = |figure| number(&summary, &format!("/metrics/input_latency/{figure}"));
    assert!(latency("max") >= 1900.0, "{}", latency("max"));
    // Each bot had 60 inputs fall due in the stall, and they waited 1 s on average.
    assert!(latency("mean") * latency("count") >= 0.9 * 4.0 * 60.0 * 1000.0);
    assert!(number(&summary, "/metrics/generator_lag/p90") < latency("max") / 4.0);
    assert_eq!(
        summary["counters"]["inputs_sent"],
        summary["counters"]["inputs_scheduled"]
    );
    assert_eq!(summary["bots"]["dropped"], 0);
}

#[cfg(unix)]
#[test]
fn a_server_that_stays_frozen_cannot_hold_the_run_past_its_end() {
    let sandbox = Sandbox::new();
    let (server, url) = sandbox.serve("--listen 127.0.0.1:0");
    let impatient = sandbox.read("live.toml").replace(
        "silence_timeout = \"1m\"",
        "silence_timeout = '1s', drain = '100ms'",
    );
    sandbox.write(
        "impatient.toml",
        impatient.replace("connect_timeout = \"1m\"", "reconnect = '0s'"),
    );
    let run = sandbox.start(&format!(
        "run impatient.toml --duration 4s --target {url} --out run"
    ));
    sandbox.await_bots("run", 4);
    server.signal(Signal::STOP);
    run.finish().exits(1).prints("the server ignored 4 bots");
    assert!(number(&sandbox.summary("run"), "/metrics/input_latency/count") > 0.0);
}

#[test]
fn a_killed_server_fails_the_run_and_its_results_are_kept() {
    let sandbox = Sandbox::new();
    let (server, url) = sandbox.serve("--listen 127.0.0.1:0");
    let run = sandbox.start(&format!(
        "run live.toml --duration 4s --target {url} --out run"
    ));
    sandbox.await_bots("run", 4);
    drop(server);
    run.finish().exits(1).prints("the server dropped 4 bots");
    let summary = sandbox.summary("run");
    assert_eq!(
        (
            family(&summary, "disconnects."),
            family(&summary, "local_failures.")
        ),
        (4, 0)
    );
    assert!(number(&summary, "/metrics/input_latency/count") > 0.0);
}

#[cfg(unix)]
#[test]
fn bots_come_back_to_a_restarted_server() {
    let sandbox = Sandbox::new();
    let (server, url, run) = playing(&sandbox);
    server.signal(Signal::TERM);
    server.finish().exits(0);
    let _restarted = sandbox.serve(&format!("--listen {}", url.trim_start_matches("ws://")));
    // The first of these intervals may have ended before the old server did.
    sandbox.await_bots("run", 4);
    sandbox.await_bots("run", 4);
    run.ctrl_c();
    run.finish().exits(130);
    let counters = &sandbox.summary("run")["counters"];
    assert_eq!(
        (&counters["disconnects.shutdown"], &counters["rejoins"]),
        (&4.into(), &4.into())
    );
}

#[test]
fn an_unreachable_target_is_invalid_long_before_the_run_s_end() {
    let sandbox = Sandbox::new();
    // An accepted connection keeps others from getting the port.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let _ends = (std::net::TcpStream::connect(address), listener.accept());
    drop(listener);
    let run = sandbox.run(&format!(
        "run live.toml --duration 1h --target ws://{address} --out run"
    ));
    run.exits(3)
        .complains(&format!("cannot reach ws://{address}"))
        .complains("refused");
    assert_eq!(sandbox.summary("run")["verdict"], "invalid");
}

#[test]
fn a_server_that_never_finishes_a_handshake_is_counted_as_such() {
    let sandbox = Sandbox::new();
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let scenario = sandbox
        .read("live.toml")
        .replace("connect_timeout = \"1m\"", "connect_timeout = '300ms'");
    sandbox.write("mute.toml", scenario);
    let run = sandbox.run(&format!(
        "run mute.toml --target ws://{} --out run",
        mute.local_addr().unwrap()
    ));
    run.exits(3);
    assert!(
        number(
            &sandbox.summary("run"),
            "/counters/connect_failures.timeout"
        ) > 0.0
    );
}

#[cfg(target_os = "linux")]
#[test]
fn running_out_of_descriptors_is_not_held_against_the_server() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let sandbox = Sandbox::new();
    let churning = sandbox.read("live.toml") + "churn = { session = '1s' }";
    sandbox.write("churning.toml", churning);
    let run = sandbox.start("run churning.toml --duration 10m --out run");
    crate::harness::eventually("a first interval", || sandbox.intervals("run").pop());
    let (pid, ours) = (Some(run.pid()), getrlimit(Resource::Nofile));
    let none_left = Rlimit {
        current: Some(3),
        ..ours
    };
    let before = prlimit(pid, Resource::Nofile, none_left).unwrap();
    crate::harness::eventually("a failure to connect", || {
        let journal = sandbox.read("run/intervals.jsonl");
        journal.contains("local_failures.open_files").then_some(())
    });
    prlimit(pid, Resource::Nofile, before).unwrap();
    run.ctrl_c();
    run.finish()
        .exits(130)
        .prints("this machine, not the server");
    let summary = sandbox.summary("run");
    assert_eq!(family(&summary, "connect_failures."), 0);
    assert_eq!(summary["bots"]["dropped"], 0);
}

#[cfg(unix)]
#[test]
fn a_full_disk_stops_the_run_and_what_was_written_still_opens() {
    let sandbox = Sandbox::new();
    // A limit on file size makes writes fail as a full disk does, and needs no privileges.
    let run = sandbox.start_after(
        "ulimit -f 400",
        "run --virtual --bots 8 --duration 10h --out run",
    );
    run.finish().exits(3).complains("cannot write");
    let recovered = sandbox.run("report run --out recovered");
    assert!(
        matches!(recovered.code, Some(3 | 130)),
        "{}",
        recovered.stderr
    );
    assert!(number(&sandbox.summary("recovered"), "/metrics/rtt/count") > 0.0);
}
