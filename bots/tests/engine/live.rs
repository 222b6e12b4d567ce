//! What only a run over sockets does: logins, targets, telemetry, a start time, the dry run.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::SystemTime;

use lagswarm_bots::engine::{EngineError, dry_run};
use lagswarm_link::Profile;
use lagswarm_metrics::{Measurements, RunPhase};
use lagswarm_net::tungstenite::Message;

use crate::mock::{Mock, echo, run, run_watching};
use crate::pinger::Pingers;
use crate::results::{Results, ms};

fn reported(results: &Results) -> Measurements {
    let mut total = Measurements::default();
    results
        .intervals
        .iter()
        .flat_map(|interval| &interval.server)
        .for_each(|part| total.merge(part));
    total
}

#[test]
fn bots_share_the_targets_and_no_answer_beats_the_link() {
    let counts = [(); 2].map(|()| Arc::new(AtomicU32::new(0)));
    let servers = counts.clone().map(|count| {
        Mock::websocket(move |socket, lifetime| {
            count.fetch_add(1, Ordering::SeqCst);
            echo(socket, lifetime);
        })
    });
    let mut plan = servers[0].plan(1000);
    plan.network.targets.push(servers[1].url("ws"));
    plan.profiles = vec![Profile::parse("rtt=120ms").unwrap()];
    plan.workers = 3;
    let results = run(&plan, &Pingers::default());
    assert_eq!(results.failures(), [""; 0]);
    assert_eq!(
        results.counters(["bots_joined", "inputs_lost", "unanswered"]),
        [4, 0, 0]
    );
    assert_eq!(counts.map(|count| count.load(Ordering::SeqCst)), [2, 2]);
    assert!(results.millis("rtt", 0.0) >= 119.9);
    assert!((results.millis("link_delay", 1.0) - 120.0).abs() < 0.1);
    assert!(
        results
            .intervals
            .iter()
            .all(|interval| interval.server.is_none())
    );
}

#[test]
fn a_swarm_that_cannot_keep_up_says_so_and_still_ends() {
    let server = Mock::websocket(echo);
    let mut plan = server.plan(1000);
    plan.timeouts.drain = ms(400);
    let driver = Pingers {
        every: ms(10),
        after_ping: |_| std::thread::sleep(ms(50)),
        ..Pingers::default()
    };
    let results = run(&plan, &driver);
    assert!(results.millis("generator_lag", 0.9) > 100.0);
    assert_eq!(results.failures(), ["local_failures.fell_behind"]);
}

#[test]
fn an_overloaded_swarm_gives_up_early_and_counts_its_backlog_as_unsent() {
    let server = Mock::websocket(echo);
    // The swarm can do at most a quarter of this work, on any machine.
    let driver = Pingers {
        every: ms(10),
        joins_on_open: true,
        after_ping: |_| std::thread::sleep(ms(10)),
        ..Pingers::default()
    };
    let results = run(&server.plan(600_000), &driver);
    assert!(results.end() <= ms(15_000), "{:?}", results.end());
    assert_eq!(results.failures(), ["local_failures.fell_behind"]);
    let cause = results.cause("local_failures.fell_behind");
    assert!(cause.contains("s behind its schedule"), "{cause}");
    let [scheduled, sent] = results.counters(["inputs_scheduled", "inputs_sent"]);
    assert!(scheduled > 3 * sent, "{sent} of {scheduled}");
    assert!(!results.ended.unwrap().stopped);
}

#[test]
fn a_login_feeds_the_url_and_its_secret_is_not_kept() {
    let login = Mock::http(200, "ticket sesame");
    let server = Mock::tcp(|stream, lifetime| {
        let mut head = [0; 12];
        while stream
            .peek(&mut head)
            .is_ok_and(|length| (1..12).contains(&length))
        {}
        if let (b"GET /?sesame", Ok(mut socket)) =
            (&head, lagswarm_net::tungstenite::accept(stream))
        {
            let _ = socket.get_mut().write_all(b"\x88\x0c\x0f\xa0bad sesame");
            lifetime.wait_until_over();
        }
    });
    let driver = Pingers::logging_in_at(login.url("http"));
    let results = run(&server.plan(500), &driver);
    assert_eq!(results.total.metrics["login_time"].count(), 4);
    assert_eq!(
        results.cause("disconnects.closed_with_error"),
        "the server closed the connection with code 4000"
    );
}

#[test]
fn a_refused_login_is_named_and_ends_the_run_early() {
    let server = Mock::websocket(echo);
    let cases = [
        (401, "login_refused", "HTTP 401 Unauthorized"),
        (302, "login_refused", "capture its cookie"),
        (200, "login_answer", "no ticket"),
    ];
    for (status, cause, detail) in cases {
        let login = Mock::http(status, "hunter22 is wrong");
        let driver = Pingers::logging_in_at(login.url("http"));
        let results = run(&server.plan(60_000), &driver);
        let counter = format!("connect_failures.{cause}");
        assert_eq!(results.failures(), [&counter]);
        assert!(results.cause(&counter).ends_with(detail));
        assert!(results.end() < ms(20_000) && !results.ended.unwrap().stopped);
    }
}

#[test]
fn a_stop_keeps_the_servers_last_figures() {
    let server = Mock::websocket(echo);
    let flushes = Arc::new(AtomicU32::new(0));
    let answered = Arc::clone(&flushes);
    let telemetry = Mock::websocket(move |mut socket, _| {
        while socket
            .read()
            .is_ok_and(|message| message == Message::text("flush"))
        {
            let cpu_s = 100 + answered.fetch_add(1, Ordering::SeqCst);
            let process = format!(r#"{{"cpu_s":{cpu_s},"rss_bytes":1,"peak_rss_bytes":2}}"#);
            let figures = r#""tick_budget_ms":16,"metrics":{"tick":[2],"rewind":[1]}"#;
            let _ = socket.send(Message::text(format!(
                r#"{{"format":1,"flushed":true,{figures},"process":{process}}}"#
            )));
        }
    });
    let mut plan = server.plan(60_000);
    plan.network.telemetry.urls = vec![telemetry.url("ws")];
    let results = run_watching(&plan, &Pingers::default(), |_| true);
    // What the first flush brings is from before the run.
    let in_run = flushes.load(Ordering::SeqCst) - 1;
    assert!(reported(&results).metrics["rewind"].count() >= in_run.into());
    let last = results.intervals.last().unwrap();
    assert!(!last.server.as_ref().unwrap().metrics.contains_key("tick"));
    assert_eq!(
        (last.tick_budget_ns, last.server_process.unwrap().cpu_s),
        (Some(16_000_000), in_run.into())
    );
    assert!(results.end() < ms(20_000) && results.failures().is_empty());
    let outcome = results.ended.unwrap();
    assert!(outcome.stopped && outcome.warnings.is_empty());
}

#[test]
fn a_stall_across_the_end_of_the_run_is_still_reported() {
    let server = Mock::websocket(echo);
    let telemetry = Mock::websocket(|mut socket, _| {
        // It answers the flush that ends the measured time only after that of the drain has come.
        let late = [r#""tick_late":[900]"#, r#""tick_late":[1]"#];
        for metrics in [&[""][..], &[], &late].into_iter().chain([&late[1..]; 100]) {
            let _ = socket.read();
            for metrics in metrics {
                let record = format!(r#"{{"format":1,"flushed":true,"metrics":{{{metrics}}}}}"#);
                let _ = socket.send(Message::text(record));
            }
        }
    });
    let mut plan = server.plan(1000);
    plan.network.telemetry.urls = vec![telemetry.url("ws")];
    let late = &reported(&run(&plan, &Pingers::default())).metrics["tick_late"];
    assert_eq!(late.count(), 1);
    assert!(late.quantile(1.0) > Some(899_000_000));
}

#[test]
fn broken_telemetry_is_a_warning_and_no_failure() {
    let server = Mock::websocket(echo);
    let garbage = Mock::websocket(|mut socket, _| {
        while socket.read().is_ok() && socket.send(Message::text("{\"format\":99}")).is_ok() {}
    });
    let locked = Mock::http(401, "");
    let mut plan = server.plan(1000);
    plan.network.telemetry.urls = vec![garbage.url("ws"), locked.url("ws")];
    let results = run(&plan, &Pingers::default());
    assert!(
        results.failures().is_empty() && results.intervals.iter().all(|at| at.server.is_none())
    );
    let warnings = results.ended.unwrap().warnings;
    assert!(
        warnings[0].contains("format 99") && warnings[1].contains("HTTP 401"),
        "{warnings:?}"
    );
}

#[test]
fn no_bot_connects_before_the_start_time() {
    let start = SystemTime::now() + ms(1500);
    let server = Mock::websocket(move |socket, lifetime| {
        if SystemTime::now() >= start {
            echo(socket, lifetime);
        }
    });
    let mut plan = server.plan(200);
    plan.start_at = Some(start);
    let results = run(&plan, &Pingers::default());
    assert_eq!(
        (
            results.total.counter("bots_joined"),
            results.intervals[0].phase
        ),
        (4, RunPhase::Measured)
    );

    plan.start_at = Some(start - ms(60_000));
    assert!(
        matches!(run(&plan, &Pingers::default()).ended, Err(EngineError::Plan(why)) if why.contains("passed"))
    );
}

#[test]
fn a_dry_run_shows_one_bots_messages_both_ways() {
    let (login, server) = (Mock::http(200, "ticket sesame"), Mock::websocket(echo));
    let mut plan = server.plan(300);
    plan.secrets = vec!["hunter22".into()];
    let driver = Pingers::logging_in_at(login.url("http"));
    let mut lines = Vec::new();
    dry_run(&plan, &driver, &AtomicBool::new(false), drop, |line| {
        lines.push(line[10..].to_owned())
    })
    .unwrap();
    let opening = [
        format!("-> POST {} password=***", login.url("http")),
        "<- HTTP 200 ticket sesame".into(),
        format!("-- connecting to {}?sesame", server.url("ws")),
        "-- connected".into(),
    ];
    assert_eq!(lines[..4], opening);
    assert!(lines[4].starts_with("-> 8 bytes: ") && lines.contains(&lines[4].replace("->", "<-")));
    assert_eq!(lines.last().unwrap(), "-- closing");
}
