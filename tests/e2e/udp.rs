//! The reference game over real UDP sockets.

use std::net::UdpSocket;

#[cfg(unix)]
use rustix::process::Signal;

use crate::harness::{Sandbox, family, number};

const SERVE: &str = "--transport udp --listen 127.0.0.1:0";

#[test]
fn a_run_plays_through_loss_and_its_trace_replays() {
    let sandbox = Sandbox::new();
    let flags = "--bots 8 --duration 3s --profile rtt=30ms,loss=10%,reorder=3%,duplicate=2%";
    sandbox
        .run(&format!(
            "run live.toml --transport udp {flags} --record trace.jsonl --out run"
        ))
        .exits(0);
    let summary = sandbox.summary("run");
    for counter in [
        "link_dropped",
        "link_duplicated",
        "link_reordered",
        "shots_answered",
        "ticks",
    ] {
        assert!(
            number(&summary, &format!("/counters/{counter}")) > 0.0,
            "{counter}"
        );
    }
    assert_eq!(number(&summary, "/counters/shots_denied.mismatch"), 0.0);
    assert!(sandbox.read("trace.jsonl").contains("\"shot\""));
    sandbox.run("replay trace.jsonl").exits(0);
}

#[test]
fn one_port_serves_both_transports_and_fills_one_match_at_a_time() {
    let sandbox = Sandbox::new();
    let (_server, url) = sandbox.serve(&format!("{SERVE} --server-workers 3 --match-size 4"));
    let ticks_a_second = |flags: &str, out: &str| {
        sandbox
            .run(&format!("run live.toml --duration 2s {flags} --out {out}"))
            .exits(0);
        number(&sandbox.summary(out), "/metrics/tick/count") / 2.0
    };
    assert!(ticks_a_second(&format!("--target {url}"), "udp") < 90.0);
    assert!(ticks_a_second(&format!("--target {}", url.replace("udp", "ws")), "ws") < 90.0);
    if cfg!(target_os = "macos") {
        return eprintln!("SKIPPED: loopback has only one address here");
    }
    let sources = "--source 127.0.0.2 --source 127.0.0.3";
    ticks_a_second(&format!("--target {url} --bots 12 {sources}"), "sources");
    assert_eq!(sandbox.summary("sources")["bots"]["joined"], 12);
}

#[cfg(target_os = "linux")]
#[test]
fn bots_on_loopback_share_their_sockets() {
    let sandbox = Sandbox::new();
    let run = "run live.toml --transport udp --bots 150 --behaviour idle --workers 1 --out run";
    sandbox.start_after("ulimit -n 100", run).finish().exits(0);
    assert_eq!(sandbox.summary("run")["bots"]["joined"], 150);
}

#[test]
fn a_killed_server_fails_the_run() {
    let sandbox = Sandbox::new();
    let (server, url) = sandbox.serve(SERVE);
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
}

#[cfg(unix)]
#[test]
fn a_stopping_server_says_so_and_ctrl_c_keeps_the_results() {
    let sandbox = Sandbox::new();
    let (server, url) = sandbox.serve(SERVE);
    let run = sandbox.start(&format!(
        "run live.toml --duration 10m --target {url} --out run"
    ));
    sandbox.await_bots("run", 4);
    server.signal(Signal::TERM);
    server.finish().exits(0);
    let _restarted = sandbox.serve(&format!(
        "--transport udp --listen {}",
        url.trim_start_matches("udp://")
    ));
    // The first of these intervals may have ended before the old server did.
    sandbox.await_bots("run", 4);
    sandbox.await_bots("run", 4);
    run.ctrl_c();
    run.finish().exits(130).prints("INTERRUPTED");
    assert_eq!(
        sandbox.summary("run")["counters"]["disconnects.shutdown"],
        4
    );
}

#[test]
fn a_closed_port_is_invalid_long_before_the_run_s_end() {
    let sandbox = Sandbox::new();
    // A connected socket keeps the port, and takes nothing from anyone else.
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    socket.connect(address).unwrap();
    let run = sandbox.run(&format!(
        "run live.toml --duration 1h --target udp://{address} --out run"
    ));
    run.exits(3).prints("nothing listens on that UDP port");
    assert_eq!(sandbox.summary("run")["counters"]["bots_ignored"], 0);
}

#[test]
fn what_udp_cannot_carry_is_refused_by_name() {
    let sandbox = Sandbox::new();
    for (flags, complaint) in [
        ("--target udp://127.0.0.1", "needs a port"),
        ("--target udp://127.0.0.1:9/game", "which UDP cannot carry"),
        (
            "--target udp://127.0.0.1:9 --header 'A: b'",
            "--header: only a WebSocket",
        ),
        (
            "--target udp://127.0.0.1:9 --target ws://127.0.0.1:9",
            "a run has one transport",
        ),
        (
            "--target ws://127.0.0.1:9 --transport udp",
            "--transport: the target's scheme",
        ),
        (
            "--target udp://127.0.0.1:9 --telemetry udp://127.0.0.1:9",
            "or with ws://",
        ),
    ] {
        sandbox
            .run(&format!("run live.toml {flags}"))
            .exits(2)
            .complains(complaint);
    }
    let run = sandbox.run("run live.toml --virtual --profile lan,reorder=1% --out run");
    run.exits(0).complains("have no effect over WebSocket");
}

#[test]
fn the_json_driver_joins_plays_and_leaves_through_loss() {
    let (sandbox, socket) = (Sandbox::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let address = socket.local_addr().unwrap();
    let server = std::thread::spawn(move || {
        let (mut buffer, mut goodbyes) = ([0; 100], 0);
        // Windows reports an echo to a closed port as an error of the next read.
        loop {
            match socket.recv_from(&mut buffer) {
                Ok((0, _)) => return goodbyes,
                Ok((len, peer)) => {
                    goodbyes += u32::from(&buffer[..len] == b"[]");
                    socket.send_to(&buffer[..len], peer).unwrap();
                }
                Err(error) => assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset),
            }
        }
    });
    let scenario = format!(
        r#"target = "udp://{address}"
        thresholds = ["reply.move.max < 30s", "requests_timed_out == 0"]
        generator_lag.invalid = "10s"
        [driver]
        kind = "json"
        leave = "[]"
        join = [{{ text = '{{"hello":{{{{seq}}}}}}', reply = "/hello" }}]
        send = [{{ name = "move", rate = 30, text = '{{"n":{{{{seq}}}}}}', reply = "/n" }}]
        "#
    );
    sandbox.write("json.toml", &scenario);
    let flags =
        "--bots 10 --ramp 0s --duration 2s --profile rtt=30ms,loss=20%,reorder=10%,duplicate=10%";
    let run = sandbox.run(&format!("run json.toml {flags} --out run"));
    run.exits(0).prints("UDP link");
    let summary = sandbox.summary("run");
    assert_eq!(number(&summary, "/counters/bots_joined"), 10.0);
    let ends = ["requests_answered", "requests_dropped", "replies_dropped"]
        .map(|it| number(&summary, &format!("/counters/{it}.move")));
    assert!(ends.iter().all(|&count| count > 0.0), "{ends:?}");
    assert_eq!(
        ends.iter().sum::<f64>(),
        number(&summary, "/counters/requests_sent.move")
    );
    let stopper = UdpSocket::bind("127.0.0.1:0").unwrap();
    stopper.send_to(&[], address).unwrap();
    assert!(server.join().unwrap() > 0);

    sandbox.write(
        "json.toml",
        format!("connection.compression = true\n{scenario}"),
    );
    sandbox
        .run("run json.toml")
        .exits(2)
        .complains("connection.compression");
}
