//! Nothing is lost, and nothing is left running.

use std::time::{SystemTime, UNIX_EPOCH};

use rustix::process::Signal;

use crate::harness::{Sandbox, eventually, number};

fn await_folder(sandbox: &Sandbox) {
    eventually("the run's folder", || {
        sandbox.path("run/run.json").exists().then_some(())
    });
}

/// The run's server, found through /proc.
#[cfg(target_os = "linux")]
fn child_of(run: &crate::harness::Running) -> rustix::process::Pid {
    let parent = run.pid().as_raw_nonzero().to_string();
    let mut pids = std::fs::read_dir("/proc").unwrap().flatten();
    let child = pids.find_map(|entry| {
        let pid = rustix::process::Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        (state_and_parent(pid)?.1 == parent).then_some(pid)
    });
    child.expect("the run has a child")
}

#[cfg(target_os = "linux")]
fn state_and_parent(pid: rustix::process::Pid) -> Option<(String, String)> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    let mut fields = stat
        .rsplit_once(')')?
        .1
        .split_whitespace()
        .map(String::from);
    fields.next().zip(fields.next())
}

#[test]
fn ctrl_c_keeps_the_results_with_the_server_s_figures() {
    let sandbox = Sandbox::new();
    let run = sandbox.start("run live.toml --duration 10m --out run");
    sandbox.await_bots("run", 4);
    run.ctrl_c();
    run.finish().exits(130).prints("INTERRUPTED");
    let summary = sandbox.summary("run");
    assert_eq!(
        (&summary["verdict"], &summary["bots"]["dropped"]),
        (&"interrupted".into(), &0.into())
    );
    for pointer in [
        "/metrics/tick/count",
        "/metrics/input_latency/count",
        "/process/server/peak_rss_bytes",
    ] {
        assert!(number(&summary, pointer) > 0.0, "{pointer}");
    }
    assert!(sandbox.read("run/report.html").contains("interrupted"));
}

#[test]
fn sigterm_is_heeded_in_every_phase() {
    let later = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
        + 3600;
    for flags in [
        &format!("--start-at {later}"),
        "--ramp 1h",
        "--virtual --duration 1000h",
    ] {
        let sandbox = Sandbox::new();
        let run = sandbox.start(&format!("run live.toml {flags} --out run"));
        await_folder(&sandbox);
        run.signal(Signal::TERM);
        run.finish().exits(143);
        assert_eq!(sandbox.summary("run")["verdict"], "interrupted", "{flags}");
    }
}

#[test]
fn a_second_signal_exits_at_once() {
    let sandbox = Sandbox::new();
    let run = sandbox.start("run live.toml --duration 10m --out run");
    await_folder(&sandbox);
    // Both are delivered on waking, before the first can have any effect.
    for signal in [Signal::STOP, Signal::INT, Signal::TERM, Signal::CONT] {
        run.signal(signal);
    }
    assert!(matches!(run.finish().code, Some(130 | 143)));
    assert!(!sandbox.path("run/report.html").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn after_kill_9_the_server_is_gone_even_if_frozen_and_report_recovers_the_run() {
    let sandbox = Sandbox::new();
    let run = sandbox.start("run live.toml --duration 10m --out run");
    sandbox.await_bots("run", 4);
    let server = child_of(&run);
    rustix::process::kill_process(server, Signal::STOP).unwrap();
    drop(run);
    eventually("the server to end", || {
        state_and_parent(server)
            .is_none_or(|(state, _)| state == "Z")
            .then_some(())
    });
    sandbox.run("report run").exits(130).prints("recovered");
    let summary = sandbox.summary("run");
    assert!(number(&summary, "/measured_s") > 0.0);
    assert_eq!(summary["bots"]["joined"], 4);
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_says_when_its_own_server_died() {
    let sandbox = Sandbox::new();
    let run = sandbox.start("run live.toml --duration 10m --out run");
    sandbox.await_bots("run", 4);
    rustix::process::kill_process(child_of(&run), Signal::KILL).unwrap();
    run.finish()
        .exits(1)
        .prints("the reference server ended during the run");
}
