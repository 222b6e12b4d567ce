use proptest::prelude::*;
use serde_json::json;

use super::*;

pub(super) fn moves(more: &str) -> String {
    format!("[[send]]\nname = 'move'\nrate = 10\ntext = '{{\"n\":{{{{seq}}}}}}'\n{more}")
}

/// Sent, answered, timed out, in flight, and late.
pub(super) fn request_counts(measured: &Measurements) -> [u64; 5] {
    let [sent, answered, timed_out, in_flight] = ["sent", "answered", "timed_out", "in_flight"]
        .map(|fate| measured.counter(&format!("requests_{fate}.move")));
    let late = measured.counter("replies_late.move");
    [sent, answered, timed_out, in_flight, late]
}

#[test]
fn replies_count_once_in_any_order_from_the_scheduled_send() {
    let mut harness = Harness::open(&moves("reply = '/ack'\nmetric = 'rtt'"));
    harness.next();
    harness.wait(230);
    for text in [
        r#"{"ack":2}"#,
        r#"{"ack":"1"}"#,
        r#"{"ack":2}"#,
        r#"{"ack":9}"#,
        "{",
    ] {
        harness.receive(text);
    }
    let measured = harness.finish();
    assert_eq!(millis(&measured, "reply.move"), [130, 230]);
    assert_eq!(millis(&measured, "rtt"), [130, 230]);
    assert_eq!(request_counts(&measured), [3, 2, 0, 1, 0]);
    assert_eq!(measured.counter("messages_unreadable"), 1);
}

#[test]
fn a_late_swarm_neither_hides_the_delay_nor_skips_a_message() {
    let mut harness = Harness::open(&moves("reply = '/ack'"));
    let now = harness.host.wake.unwrap() + Duration::from_millis(250);
    while let Some(due) = harness.host.wake.take_if(|due| *due <= now) {
        let host = &mut harness.host;
        harness.bot.on_wake(&mut Context::new(now, due, host));
    }
    harness.now = now;
    (1..=3).for_each(|seq| harness.receive(&json!({"ack": seq}).to_string()));
    assert_eq!(millis(&harness.finish(), "reply.move"), [50, 150, 250]);
}

#[test]
fn a_late_reply_stays_timed_out_but_shows_in_the_latency() {
    for matching in ["reply = '/ack'", "expect = '/ack'"] {
        let mut harness = Harness::open(&moves(&format!("{matching}\ntimeout = '150ms'")));
        harness.next();
        harness.wait(270);
        harness.receive(r#"{"ack":1}"#);
        let measured = harness.finish();
        assert_eq!(millis(&measured, "reply.move"), [270]);
        assert_eq!(request_counts(&measured), [3, 0, 2, 1, 1]);
    }
}

#[test]
fn a_broadcast_answers_only_the_bot_that_it_names() {
    let rule =
        "reply = '/players/{{bot}}/0'\nexpect = '/op == state && /room != 2'\ncumulative = true";
    let mut harness = Harness::open(&format!("snapshot = '/players'\n{}", moves(rule)));
    harness.next();
    harness.wait(210);
    harness.receive(r#"{"op":"state","room":1,"players":{"6":[3]}}"#);
    harness.receive(r#"{"op":"other","room":2,"ack":3}"#);
    harness.wait(20);
    harness.receive(r#"{"op":"state","room":2,"players":{"7":[3]}}"#);
    harness.wait(30);
    harness.receive(r#"{"players":{"6":[3],"7":[2.0,1]},"room":1,"op":"state"}"#);
    let measured = harness.finish();
    assert_eq!(millis(&measured, "reply.move"), [160, 260]);
    assert_eq!(millis(&measured, "snapshot_gap"), [20, 30]);
}

#[test]
fn pointers_that_are_written_differently_may_name_one_value() {
    let watch = "snapshot = '/players/7/seq'\n\
                 receive = [{ name = 'me', when = '/players/{{ bot }}/hp == 5' }]";
    let rule = moves("reply = '/players/{{bot}}/seq'");
    let mut harness = Harness::open(&format!("{watch}\n{rule}"));
    harness.next();
    harness.receive(r#"{"players":{"7":{"seq":1,"hp":5},"8":{"seq":0,"hp":1}}}"#);
    let measured = harness.finish();
    let counters = ["snapshots", "received.me", "requests_answered.move"];
    assert_eq!(counters.map(|name| measured.counter(name)), [1; 3]);
}

#[test]
fn a_condition_compares_what_was_meant() {
    for (when, text, holds) in [
        ("/a == 1.0", r#"{"a":1.0}"#, true),
        ("/a == 0.50", r#"{"a":0.5}"#, true),
        ("/a != 1.0", r#"{"a":1}"#, false),
        ("/a == 1.10", r#"{"a":"1.1"}"#, false),
        ("/a == 9007199254740993", r#"{"a":9007199254740992}"#, false),
        (r#"/a != "eA==""#, r#"{"a":"eQ=="}"#, true),
        ("/a != 1", "{}", false),
    ] {
        let mut harness = Harness::open(&format!("snapshot = '{when}'"));
        harness.receive(text);
        assert_eq!(harness.finish().counter("snapshots") == 1, holds, "{when}");
    }
}

#[test]
fn joining_goes_step_by_step_and_feeds_later_messages() {
    let mut harness = Harness::open(
        r#"
        leave = '"bye"'
        join = [
            { expect = '/op == hello', capture = { nonce = '/a~1b' } },
            { text = '[{{seq}},{{captured.nonce}}]', reply = '/re', capture = { me = '/you' } },
        ]
        send = [{ name = 'move', rate = 1, text = '[{{captured.me}},"{{captured.me}}"]' }]
        receive = [{ name = 'ping', when = '/ping', capture = { t = '/ping' }, text = '[{{captured.t}}]' }]
        "#,
    );
    harness.receive(r#"{"op":"news"}"#);
    assert!(harness.host.sent.is_empty());
    harness.receive(r#"{"op":"hello","a/b":"12"}"#);
    assert_eq!(harness.next(), json!([1, "12"]));
    harness.receive(r#"{"re":2,"you":0}"#);
    assert!(!harness.host.joined);
    harness.receive(r#"{"re":1,"you":{"id":"x"}}"#);
    assert!(harness.host.joined);
    assert_eq!(harness.next(), json!([{"id": "x"}, r#"{"id":"x"}"#]));
    harness.receive(r#"{"ping":18446744073709551615}"#);
    assert_eq!(harness.next(), json!([u64::MAX]));
    harness.call(JsonBot::on_stop);
    assert_eq!((harness.next(), harness.host.closed), (json!("bye"), true));
    assert_eq!(harness.finish().counter("received.ping"), 1);
}

#[test]
fn a_refusal_in_a_message_names_its_cause() {
    let toml = "join = [{ expect = '/ok', capture = { id = '/id' } }]\n\
                receive = [{ name = 'full', when = '/error == full', fail = true }]";
    for (text, cause) in [
        (
            r#"{"error":"full"}"#,
            "full: the server sent a message with /error == full",
        ),
        (
            r#"{"ok":1}"#,
            "join_answer: the answer to join step 1 has nothing at /id",
        ),
    ] {
        let mut harness = Harness::open(toml);
        harness.receive(text);
        assert_eq!(
            (harness.host.failure.as_deref(), harness.host.joined),
            (Some(cause), false)
        );
        // So that a threshold can name it.
        let counter = format!("disconnects.{}", cause.split(':').next().unwrap());
        assert!(driver(toml).unwrap().counters().contains(&counter));
    }
}

#[test]
fn a_stopping_bot_waits_for_its_last_reply() {
    let mut harness = Harness::open(&moves("reply = '/ack'"));
    harness.next();
    harness.call(JsonBot::on_stop);
    harness.wait(500);
    assert!(harness.host.sent.is_empty() && !harness.host.closed);
    harness.receive(r#"{"ack":1}"#);
    assert!(harness.host.closed);
}

#[test]
fn messagepack_goes_both_ways() {
    let mut harness = Harness::open(
        r#"encoding = 'msgpack'
        send = [{ name = 'move', rate = 10, text = '{"z":{{seq}},"a":[1.0,"é"]}', reply = '/7/ack' }]"#,
    );
    assert_eq!(
        harness.next_bytes(),
        b"\x82\xa1z\x01\xa1a\x92\xcb\x3f\xf0\0\0\0\0\0\0\xa2\xc3\xa9"
    );
    // {"b": two bytes, "e": an extension, 7: {"ack": 1}}
    let reply = b"\x83\xa1b\xc4\x02\0\0\xa1e\xd4\x01\0\x07\x81\xa3ack\x01";
    let (deep, json) = (&[0x91; 100_000][..], br#"{"7":{"ack":1}}"#);
    for bytes in [deep, &reply[..18], json, &reply.repeat(2), reply] {
        harness.call(|bot, cx| bot.on_message(Message::Binary(bytes), cx));
    }
    let measured = harness.finish();
    assert_eq!(request_counts(&measured), [1, 1, 0, 0, 0]);
    assert_eq!(measured.counter("messages_unreadable"), 4);
}

#[test]
fn a_list_is_captured_beside_values_that_json_lacks() {
    let mut harness = Harness::open(
        "encoding = 'msgpack'\n\
         join = [{ expect = '/7', capture = { a = '/7' } }, { text = '{{captured.a}}' }]",
    );
    // {"b": one byte, 7: [1, 2]}
    let welcome = b"\x82\xa1b\xc4\x01\0\x07\x92\x01\x02";
    harness.call(|bot, cx| bot.on_message(Message::Binary(welcome), cx));
    assert_eq!(harness.host.sent, [b"\x92\x01\x02"]);
}

#[test]
fn replies_in_order_stay_aligned_past_what_is_remembered() {
    let mut harness = Harness::open(&moves("expect = '/ok'\ntimeout = '50ms'"));
    harness.next();
    harness.wait(200_010);
    (0..2001).for_each(|_| harness.receive(r#"{"ok":1}"#));
    let measured = harness.finish();
    assert_eq!(request_counts(&measured), [2001, 1, 2000, 0, 2000]);
    assert_eq!(millis(&measured, "reply.move")[..2], [10, 110]);
}

proptest! {
    #[test]
    fn every_request_is_accounted_for(
        events in prop::collection::vec((0..400_u64, 0..60_u64), 0..40),
        cumulative: bool,
    ) {
        let rule = format!("reply = '/ack'\ntimeout = '500ms'\ncumulative = {cumulative}");
        let mut harness = Harness::open(&moves(&rule));
        for (pause, seq) in events {
            harness.wait(pause);
            harness.receive(&json!({"ack": seq}).to_string());
        }
        let measured = harness.finish();
        let [sent, answered, timed_out, in_flight, late] = request_counts(&measured);
        prop_assert_eq!(sent, harness.host.sent.len() as u64);
        prop_assert_eq!(sent, answered + timed_out + in_flight);
        prop_assert!(measured.counter("unanswered.reply.move") <= timed_out);
        prop_assert_eq!(millis(&measured, "reply.move").len() as u64, answered + late);
    }

    #[test]
    fn no_bytes_upset_a_bot(bytes: Vec<u8>) {
        let rule = "expect = '/0'\ncapture = { all = '' }";
        let mut harness = Harness::open(&format!("encoding = 'msgpack'\n{}", moves(rule)));
        harness.next_bytes();
        harness.call(|bot, cx| bot.on_message(Message::Binary(&bytes), cx));
        let [sent, answered, _, in_flight, _] = request_counts(&harness.finish());
        prop_assert_eq!((sent, answered + in_flight), (1, 1));
    }
}
