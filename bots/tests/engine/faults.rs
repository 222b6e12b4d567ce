//! Broken servers: each run ends by itself, with the reason counted and none put on the swarm.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use lagswarm_bots::engine::EngineError;
use lagswarm_link::Profile;
use lagswarm_net::tungstenite::Message;

use crate::mock::{Mock, echo, echo_one, run, run_watching, upgraded};
use crate::pinger::Pingers;
use crate::results::{Results, ms};

/// Far beyond what any of these runs needs. A test stops its run once it has seen enough.
const LONG_MS: u64 = 60_000;

/// Runs until all four bots have been dropped.
fn run_until_dropped(server: &Mock, driver: &Pingers) -> Results {
    run_watching(&server.plan(LONG_MS), driver, |total| {
        total.counter("bots_dropped") == 4
    })
}

/// A server that lets a bot in and then writes `bytes`, so many times.
fn check_dropped_for(reason: &str, bytes: &'static [u8], times: usize) {
    let server = Mock::websocket(move |mut socket, lifetime| {
        echo_one(&mut socket);
        // By its second message, the bot is in.
        let _ = (
            socket.read(),
            socket.get_mut().write_all(&bytes.repeat(times)),
        );
        lifetime.wait_until_over();
    });
    let results = run_until_dropped(&server, &Pingers::joining_on_open(8));
    assert_eq!(results.failures(), ["bots_dropped", reason]);
    assert_eq!(results.counters([reason, "ended.Lost"]), [4, 4]);
}

#[test]
fn garbage() {
    check_dropped_for("disconnects.server_malformed", b"\xf3\x02no frame", 1);
}

#[test]
fn text_that_is_not_utf8() {
    check_dropped_for("disconnects.server_malformed", b"\x81\x02\xff\xfe", 1);
}

#[test]
fn a_huge_length_prefix() {
    check_dropped_for(
        "disconnects.server_oversized",
        b"\x82\x7f\x00\x00\x01\x00\x00\x00\x00\x00",
        1,
    );
}

#[test]
fn a_flood_of_messages() {
    check_dropped_for("disconnects.server_flood", b"\x82\x01x", 1_000_000);
}

#[test]
fn a_flood_of_pongs() {
    check_dropped_for("disconnects.server_flood", b"\x8a\x00", 1_000_000);
}

#[test]
fn a_flood_that_fills_the_link() {
    let server = Mock::websocket(|mut socket, lifetime| {
        let message = [&b"\x82\x7e\x01\x00"[..], &[0; 256]].concat();
        let _ = socket.get_mut().write_all(&message.repeat(4500));
        lifetime.wait_until_over();
    });
    let mut plan = server.plan(LONG_MS);
    plan.profiles = vec![Profile::parse("rtt=20s").unwrap()];
    let results = run_watching(&plan, &Pingers::default(), |total| {
        total.counter("ended.Lost") == 4
    });
    assert_eq!(
        results.failures(),
        ["bots_ignored", "disconnects.server_flood"]
    );
}

#[test]
fn a_flood_of_empty_fragments() {
    let mut frames = vec![0; 100_000];
    frames[0] = 0x02;
    check_dropped_for("disconnects.server_flood", frames.leak(), 1);
}

#[test]
fn what_piles_up_while_the_swarm_stalls_is_no_flood() {
    static HAS_STALLED: AtomicBool = AtomicBool::new(false);
    let server = Mock::websocket(|mut socket, lifetime| {
        while !HAS_STALLED.load(Ordering::SeqCst) && !lifetime.is_over() {
            std::thread::sleep(ms(5));
        }
        let _ = socket.get_mut().write_all(&b"\x82\x01x".repeat(7000));
        echo(socket, lifetime);
    });
    let driver = Pingers {
        after_ping: |_| {
            if !HAS_STALLED.swap(true, Ordering::SeqCst) {
                std::thread::sleep(ms(2000));
            }
        },
        ..Pingers::default()
    };
    let mut plan = server.plan(3000);
    (plan.bots, plan.stages[0].bots) = (1, 1);
    let results = run(&plan, &driver);
    assert_eq!(results.failures(), [""; 0]);
    assert!(results.total.counter("messages_received") > 7000);
}

#[test]
fn a_server_that_gives_up_during_an_outage_of_the_link_is_not_blamed() {
    let server = Mock::websocket(|_socket, _| std::thread::sleep(ms(3000)));
    let mut plan = server.plan(LONG_MS);
    plan.profiles = vec![Profile::parse("outage=59.9s,outage_every=60s").unwrap()];
    let results = run_watching(&plan, &Pingers::default(), |total| {
        total.counter("ended.Lost") == 4
    });
    assert_eq!(results.failures(), ["local_failures.link_outage"]);
}

#[test]
fn a_close_frame_gives_its_reason() {
    check_dropped_for("disconnects.server_full", b"\x88\x0d\x03\xf5server_full", 1);
    check_dropped_for("disconnects.closed_with_error", b"\x88\x06\x0f\xa0oops", 1);
}

#[test]
fn killed_and_restarted() {
    let mut server = Some(Mock::websocket(echo));
    let first = server.as_ref().unwrap();
    let (address, _reserved, mut plan) = (first.address, first.reserve_port(), first.plan(LONG_MS));
    plan.reconnect = Some(ms(100));
    let results = run_watching(&plan, &Pingers::default(), |total| {
        let [joined, dropped, refused] =
            ["bots_joined", "bots_dropped", "connect_failures.refused"]
                .map(|name| total.counter(name));
        if joined == 4 && dropped == 0 {
            server = None;
        } else if refused > 0 && server.is_none() {
            server = Some(Mock::tcp_at(address, upgraded(echo)));
        }
        total.counter("rejoins") == 4
    });
    assert_eq!(
        results.failures(),
        [
            "bots_dropped",
            "connect_failures.refused",
            "disconnects.reset"
        ]
    );
    assert_eq!(
        results.counters(["bots_joined", "bots_dropped", "rejoins"]),
        [4, 4, 4]
    );
    assert!(results.total.metrics["rtt"].count() > 4);
}

#[test]
fn frozen() {
    let server = Mock::websocket(|mut socket, lifetime| {
        echo_one(&mut socket);
        lifetime.wait_until_over();
    });
    let mut plan = server.plan(2000);
    plan.timeouts.drain = ms(1000);
    let results = run(&plan, &Pingers::default());
    assert_eq!(results.failures(), ["bots_ignored"]);
    assert_eq!(results.counters(["bots_ignored", "inputs_lost"]), [4, 0]);
    // The bots kept to their schedule.
    assert!(results.total.counter("inputs_sent") > 4 * 20);
    assert!(results.end() < ms(8000));
}

#[test]
fn accepts_and_says_nothing() {
    let server = Mock::websocket(|mut socket, _| while socket.read().is_ok() {});
    let mut plan = server.plan(1000);
    plan.timeouts.drain = ms(1000);
    let results = run(&plan, &Pingers::joining_on_open(8));
    assert_eq!(results.counters(["bots_joined", "bots_ignored"]), [4, 4]);
}

#[test]
fn never_reads() {
    let server = Mock::websocket(|mut socket, lifetime| {
        while !lifetime.is_over() && socket.send(Message::text("hi")).is_ok() {
            std::thread::sleep(ms(50));
        }
    });
    let driver = Pingers::joining_on_open(200_000);
    let results = run_until_dropped(&server, &driver);
    assert_eq!(
        results.failures(),
        ["bots_dropped", "disconnects.server_not_reading"]
    );
}

#[test]
fn never_answers_close() {
    let server = Mock::websocket(|mut socket, lifetime| {
        while let Ok(message @ Message::Binary(_)) = socket.read() {
            let _ = socket.send(message);
        }
        lifetime.wait_until_over();
    });
    let results = run(&server.plan(500), &Pingers::default());
    assert_eq!(results.failures(), [""; 0]);
    assert_eq!(results.counters(["ended.Finished", "unanswered"]), [4, 0]);
}

#[track_caller]
fn check_unreachable(server_url: String, counter: &str, cause: &str) {
    let mut plan = crate::results::plan(4, LONG_MS, "lan");
    plan.network.targets = vec![format!("{server_url}play?token=sesame")];
    // Windows tries for 2 s before it reports a refusal.
    plan.timeouts.connect = ms(if cfg!(windows) { 5000 } else { 1500 });
    let started = Instant::now();
    let results = run(&plan, &Pingers::default());
    assert!(started.elapsed() < ms(LONG_MS / 3));
    assert_eq!(results.failures(), [counter]);
    let error = results.ended.unwrap_err();
    assert!(matches!(error, EngineError::Unreachable { .. }));
    let message = error.to_string();
    assert!(
        message.contains(server_url.trim_end_matches('/')) && message.contains(cause),
        "{message}"
    );
    assert!(!format!("{message}{:?}", results.intervals).contains("sesame"));
}

#[test]
fn nothing_listens() {
    let server = Mock::tcp(|_, _| {});
    let (url, _reserved) = (server.url("ws"), server.reserve_port());
    drop(server);
    check_unreachable(url, "connect_failures.refused", "refused");
}

#[test]
fn never_finishes_a_handshake() {
    let server = Mock::tcp(|mut stream, lifetime| {
        let _ = stream.write_all(b"HTTP/1.1 101 Switching");
        lifetime.wait_until_over();
    });
    check_unreachable(
        server.url("ws"),
        "connect_failures.timeout",
        "no answer within",
    );
}

#[test]
fn speaks_no_websocket() {
    let server = Mock::http(200, "<html>");
    check_unreachable(server.url("ws"), "connect_failures.handshake", "HTTP 200");
}
