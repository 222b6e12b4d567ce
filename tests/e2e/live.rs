//! Live runs over loopback.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{SystemTime, UNIX_EPOCH};

#[cfg(unix)]
use rustix::process::Signal;

use crate::harness::{Sandbox, number};

#[cfg(unix)]
#[test]
fn the_main_job_starts_its_own_server_and_raises_its_file_limit() {
    let sandbox = Sandbox::new();
    let arguments = "run live.toml --bots 40 --profile rtt=120ms --duration 2s --out run";
    sandbox
        .start_after("ulimit -Sn 32", arguments)
        .finish()
        .exits(0)
        .prints("input_latency");
    let summary = sandbox.summary("run");
    assert_eq!(
        (&summary["verdict"], &summary["bots"]["joined"]),
        (&"passed".into(), &40.into())
    );
    assert!(number(&summary, "/metrics/rtt/min") >= 119.8);
    assert_eq!(
        summary["counters"]["inputs_sent"],
        summary["counters"]["inputs_scheduled"]
    );
    for pointer in [
        "/metrics/tick/count",
        "/counters/shots_fired",
        "/process/server/peak_rss_bytes",
    ] {
        assert!(number(&summary, pointer) > 0.0, "{pointer}");
    }
}

fn get(url: &str, path: &str) -> String {
    let mut stream = TcpStream::connect(url.trim_start_matches("ws://")).unwrap();
    write!(
        stream,
        "GET {path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n"
    )
    .unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[cfg(unix)]
#[test]
fn a_separate_server_gives_telemetry_metrics_and_health_and_ends_cleanly() {
    let sandbox = Sandbox::new();
    let (server, url) = sandbox.serve("--listen 127.0.0.1:0 --tick-rate 40");
    assert!(get(&url, "/health").starts_with("HTTP/1.1 200"));
    sandbox
        .run(&format!("run live.toml --target {url} --out run"))
        .exits(0);
    let summary = sandbox.summary("run");
    assert_eq!(summary["tick_budget_ms"], 25.0);
    assert!(number(&summary, "/metrics/tick/count") > 0.0);
    assert!(get(&url, "/metrics").contains("# TYPE lagswarm_"));

    let taken = format!("serve --listen {}", url.trim_start_matches("ws://"));
    sandbox.run(&taken).exits(2).complains("in use");
    server.signal(Signal::TERM);
    server.finish().exits(0);
}

#[test]
fn secrets_reach_the_server_but_not_the_run_s_folder() {
    let sandbox = Sandbox::new();
    let (_server, url) = sandbox.serve("--listen 127.0.0.1:0 --token hush-token");
    let flags = "--token '{{env.TOKEN}}' --header 'Authorization: Bearer hush-header' --out run";
    let arguments = format!("run live.toml --target '{url}/play?key=hush-query' {flags}");
    let run = sandbox
        .start_with(&arguments, |it| it.env("TOKEN", "hush-token"))
        .finish()
        .exits(0);
    assert_eq!(sandbox.summary("run")["telemetry"], "available");
    assert!(!(run.stdout + &run.stderr).contains("hush"));
    for file in sandbox.path("run").read_dir().unwrap() {
        let path = file.unwrap().path();
        assert!(
            !fs::read_to_string(&path).unwrap().contains("hush"),
            "{path:?}"
        );
    }
}

#[test]
fn shards_start_together_and_count_their_server_once() {
    let sandbox = Sandbox::new();
    let (_server, url) = sandbox.serve("--listen 127.0.0.1:0");
    let start = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
        + 3;
    let common = format!("run live.toml --bots 5 --target {url} --start-at {start}");
    let shards =
        [0, 1].map(|index| sandbox.start(&format!("{common} --shard {index}/2 --out s{index}")));
    for shard in shards {
        shard.finish().exits(0);
    }
    sandbox.run("report s0 s1 --out all").exits(0);
    let [all, first, second] = ["all", "s0", "s1"].map(|name| sandbox.summary(name));
    assert_eq!(all["bots"]["joined"], 5);
    assert_eq!(second["started_unix_ms"], start * 1000);
    let ticks = |summary| number(summary, "/counters/ticks");
    assert!(ticks(&all) > 0.0 && ticks(&all) <= ticks(&first).max(ticks(&second)));
}

#[test]
fn a_dry_run_prints_each_message() {
    let sandbox = Sandbox::new();
    let dry = sandbox
        .run("run live.toml --dry-run --duration 500ms --out run")
        .exits(0);
    let summary = sandbox.summary("run");
    assert_eq!(summary["bots"]["requested"], 1);
    let messages = number(&summary, "/counters/messages_sent")
        + number(&summary, "/counters/messages_received");
    let lines = dry.stdout.lines().filter(|line| line.contains(" bytes: "));
    assert!(messages > 0.0);
    assert_eq!(lines.count() as f64, messages, "{}", dry.stdout);
}

/// Only Linux gives the loopback device all of 127.0.0.0/8.
#[cfg(target_os = "linux")]
#[test]
fn bots_connect_from_each_source_address() {
    let sandbox = Sandbox::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let _run = sandbox.start(&format!(
        "run live.toml --duration 10m --target ws://{} --source 127.0.0.2 --source 127.0.0.3",
        listener.local_addr().unwrap()
    ));
    let (mut held, mut awaited) = (Vec::new(), vec!["127.0.0.2", "127.0.0.3"]);
    crate::harness::eventually("a bot from each address", || {
        let (stream, peer) = listener.accept().ok()?;
        held.push(stream);
        awaited.retain(|&source| source != peer.ip().to_string());
        awaited.is_empty().then_some(())
    });
}
