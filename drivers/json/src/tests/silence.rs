use serde_json::json;

use super::replies::{moves, request_counts};
use super::*;

const ACKED: &str = "reply = '/ack'\nmetric = 'rtt'\ntimeout = '30s'";
const SILENT: &str = "sessions_silent.reply.move";

impl Harness {
    /// Sends `count` requests, and answers at once those that `is_answered` picks by their seq.
    fn play(&mut self, count: u64, is_answered: impl Fn(u64) -> bool) {
        for _ in 0..count {
            let seq = self.next()["n"].as_u64().unwrap();
            if is_answered(seq) {
                self.receive(&json!({"ack": seq}).to_string());
            }
        }
    }

    /// Stops, waits for the default drain, and ends.
    fn leave(&mut self) -> Measurements {
        self.call(JsonBot::on_stop);
        self.wait(2000 + self.host.allowance.as_millis() as u64);
        self.finish()
    }
}

#[test]
fn overdue_requests_are_not_in_flight_whatever_the_timeout() {
    for (answered, since) in [(10, "after 1 s"), (147, "after 15 s")] {
        let mut harness = Harness::open(&moves(ACKED));
        harness.play(150, |seq| seq <= answered);
        let (measured, lost) = (harness.leave(), 150 - answered);
        assert_eq!(request_counts(&measured), [150, answered, lost, 0, 0]);
        let counters = [
            "unanswered.reply.move",
            "unanswered.rtt",
            "requests_in_silence.move",
        ];
        assert_eq!(counters.map(|name| measured.counter(name)), [lost; 3]);
        assert_eq!(harness.host.causes[SILENT], since);
        let declared = driver(&moves(ACKED)).unwrap().counters();
        assert!(measured.counters.keys().all(|it| declared.contains(it)));
    }
}

#[test]
fn a_slow_and_steady_server_is_not_silent() {
    let mut harness = Harness::open(&moves("reply = '/ack'"));
    harness.play(40, |_| false);
    for seq in 1..=80 {
        if seq == 61 {
            harness.call(JsonBot::on_stop);
        }
        harness.wait(100);
        harness.receive(&json!({"ack": seq}).to_string());
    }
    let measured = harness.finish();
    assert_eq!(request_counts(&measured), [100, 80, 0, 20, 0]);
    assert_eq!(measured.total("unanswered") + measured.counter(SILENT), 0);
}

#[test]
fn a_bot_whose_last_request_was_lost_leaves_by_itself() {
    let mut harness = Harness::open(&moves(ACKED));
    harness.play(40, |seq| seq % 4 != 0);
    let measured = harness.leave();
    assert_eq!(request_counts(&measured), [40, 30, 10, 0, 0]);
    assert_eq!((harness.host.closed, measured.counter(SILENT)), (true, 0));
    assert_eq!(
        harness.host.causes["requests_timed_out.move"],
        r#"{"ack":5}"#
    );
}

#[test]
fn a_lossy_server_s_slow_reply_does_not_keep_a_bot_for_the_whole_drain() {
    let mut harness = Harness::open(&moves(ACKED));
    harness.play(39, |seq| seq % 4 != 0);
    harness.receive(r#"{"ack":28}"#);
    harness.play(1, |_| false);
    harness.leave();
    assert!(harness.host.closed);
}

#[test]
fn a_request_is_given_up_once_and_as_soon_as_that_is_certain() {
    let mut harness = Harness::open(&moves("reply = '/ack'\ntimeout = '1s'"));
    let mut unanswered = |count, answers: bool| {
        harness.play(count, |_| answers);
        harness
            .host
            .recorder
            .take()
            .counter("unanswered.reply.move")
    };
    assert_eq!(unanswered(5, false), 0);
    assert_eq!(unanswered(20, true), 5);
    // The server may only have stalled, until the bot can no longer time its answer.
    assert_eq!(unanswered(1034, false), 0);
    assert_eq!(unanswered(6, false), 6);
    assert_eq!(harness.leave().counter("unanswered.reply.move"), 1034);
}

#[test]
fn neither_an_outage_nor_a_stall_of_the_swarm_is_silence() {
    let scenario = format!("snapshot = '/ack'\n{}", moves(ACKED));
    for (allowance, stall, silences) in [(0, 0, 2), (4000, 0, 0), (0, 4000, 0)] {
        let mut harness = Harness::open(&scenario);
        harness.host.allowance = Duration::from_millis(allowance);
        harness.play(20, |_| true);
        let end = harness.now + Duration::from_secs(4);
        let resumed = harness.now + Duration::from_millis(stall);
        while let Some(due) = harness.host.wake.take_if(|due| *due <= end) {
            let mut cx = Context::new(due.max(resumed), due, &mut harness.host);
            harness.bot.on_wake(&mut cx);
        }
        harness.now = end;
        harness.call(JsonBot::on_stop);
        harness.wait(300);
        let measured = harness.finish();
        assert_eq!(measured.total("sessions_silent"), silences);
        assert_eq!(measured.total("unanswered") > 0, silences > 0);
    }
}

#[test]
fn snapshots_that_stop_are_silence_and_rare_ones_are_not() {
    for (period, quiet, silences) in [(50, 800, 1), (50, 40, 0), (5000, 4900, 0)] {
        let mut harness = Harness::open("snapshot = '/state'");
        for _ in 0..3 {
            harness.wait(period);
            harness.receive(r#"{"state":null}"#);
        }
        harness.wait(quiet);
        let measured = harness.leave();
        let counters = ["sessions_silent.snapshot_gap", "unanswered.snapshot_gap"];
        assert_eq!(counters.map(|name| measured.counter(name)), [silences; 2]);
    }
}

#[test]
fn what_never_matched_is_counted_with_a_sample() {
    for (toml, metric, place) in [
        (&*moves(ACKED), "reply.move", ""),
        ("snapshot = '/state'", "snapshot_gap", ""),
        (
            "join = [{ text = '1' }, { expect = '/welcome' }]",
            "join_time",
            "at step 2 ",
        ),
    ] {
        let mut harness = Harness::open(toml);
        harness.receive(r#""hello""#);
        harness.wait(2000);
        harness.receive(r#"{"akc":1,"token":"fresh"}"#);
        let counter = format!("sessions_unmatched.{metric}");
        let measured = match harness.host.joined {
            true => harness.leave(),
            false => harness.finish(),
        };
        assert_eq!(measured.counter(&counter), 1);
        let sample = format!(r#"{place}the server sent {{"akc":1,"token":***}}"#);
        assert_eq!(harness.host.causes[&counter], sample);
        assert!(driver(toml).unwrap().counters().contains(&counter));
    }
}

#[test]
fn an_unreadable_message_and_an_impossible_reply_are_explained() {
    let mut harness = Harness::open(&moves(ACKED));
    harness.next();
    harness.receive("{\"ack\":1}\u{1e}");
    harness.receive(r#"{"ack":2}"#);
    assert_eq!(harness.finish().counter("replies_early.move"), 1);
    let causes = &harness.host.causes;
    let why = r#"trailing characters at line 1 column 10, in {"ack":1}\u{1e}"#;
    assert_eq!(causes["messages_unreadable"], why);
    assert_eq!(causes["replies_early.move"], r#"{"ack":2}"#);
}

#[test]
fn a_secret_is_listed_as_json_quotes_it_too() {
    let mut harness = Harness::open("join = [{ expect = '/t', capture = { t = '/t' } }]");
    harness.receive(r#"{"t":"ab\"cd"}"#);
    assert_eq!(harness.bot.secrets(), [r#"ab"cd"#, r#"ab\"cd"#]);
}
