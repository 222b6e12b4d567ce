use lagswarm_bots::driver::Handshake;
use proptest::prelude::*;

use super::replies::{moves, request_counts};
use super::*;

const OPEN: &str = r#"0{"sid":"e","upgrades":[],"pingInterval":25000,"pingTimeout":20000}"#;
const SOCKET_IO: &str = "framing = 'socket.io'\nnamespace = '/room{{bot}}'\n";

impl Harness {
    /// Receives a message, and returns what the bot has sent since the last call.
    fn exchange(&mut self, text: &str) -> Vec<String> {
        self.receive(text);
        let sent = self.host.sent.drain(..);
        sent.map(|it| String::from_utf8(it).unwrap()).collect()
    }

    fn socket_io(toml: &str) -> Self {
        let mut harness = Self::open(&format!("{SOCKET_IO}{toml}"));
        assert_eq!(harness.exchange(OPEN), ["40/room7,"]);
        harness.receive(r#"40/room7,{"sid":"s"}"#);
        harness
    }
}

#[test]
fn lines_are_read_however_they_are_ended_or_cut() {
    let toml = "framing = 'lines'\n".to_owned() + &moves("reply = '/n'");
    let stream = "{\"n\":1}\r\n\n{\"é\":0,\"n\":2}\u{1e}{\"n\":3}".as_bytes();
    for cut in 0..stream.len() {
        let mut harness = Harness::open(&toml);
        assert_eq!(harness.next_bytes(), b"{\"n\":1}\n");
        harness.wait(200);
        for part in [&stream[..cut], &stream[cut..]] {
            harness.call(|bot, cx| bot.on_message(Message::Binary(part), cx));
        }
        let measured = harness.finish();
        assert_eq!(request_counts(&measured), [3, 3, 0, 0, 0], "{cut}");
        assert_eq!(measured.counter("messages_unreadable"), 0);
    }
}

#[test]
fn a_bad_line_spoils_no_other_and_an_endless_one_is_dropped() {
    let mut harness =
        Harness::open("framing = 'lines'\nsnapshot = '/a'\njoin = [{ text = \"[1,\\n2]\" }]");
    assert_eq!(harness.exchange("{\"a\":\n{\"a\":1}\n[\""), ["[1,2]\n"]);
    harness.receive(&"x".repeat(1 << 20));
    harness.receive("{\"a\":1}");
    let measured = harness.finish();
    assert_eq!(
        ["snapshots", "messages_unreadable"].map(|it| measured.counter(it)),
        [2, 2]
    );
}

#[test]
fn an_unreadable_message_names_the_framing_that_reads_it() {
    for (text, framing) in [
        (OPEN, "socket.io"),
        ("{}\u{1e}", "signalr"),
        ("{}\n{}", "lines"),
    ] {
        let mut harness = Harness::open("snapshot = '/a'");
        harness.receive(text);
        let advice = &harness.host.causes["sessions_misread.messages_unreadable"];
        assert!(
            advice.contains(&format!("framing = \"{framing}\"")),
            "{advice}"
        );
    }
}

#[test]
fn a_socket_io_url_gets_what_it_lacks() {
    for (given, completed) in [
        ("ws://h:1", "ws://h:1/socket.io/?EIO=4&transport=websocket"),
        (
            "ws://h/?t=a/b",
            "ws://h/socket.io/?t=a/b&EIO=4&transport=websocket",
        ),
        ("wss://h/io?EIO=4", "wss://h/io/?EIO=4&transport=websocket"),
    ] {
        let mut handshake = Handshake::default();
        handshake.url = given.into();
        new_bot("framing = 'socket.io'\nsnapshot = '/0'", 1).on_connect(&mut handshake);
        assert_eq!(handshake.url, completed);
    }
}

#[test]
fn socket_io_connects_before_it_joins_and_answers_pings() {
    let mut harness = Harness::open(
        r#"framing = 'socket.io'
        auth = '{"bot":{{bot}}}'
        leave = '["bye"]'
        join = [{ expect = '/0 == connect', capture = { me = '/1/sid' } }, { text = ' ["hi",{{captured.me}}]' }]"#,
    );
    assert_eq!(harness.exchange(OPEN), [r#"40{"bot":7}"#]);
    assert_eq!(harness.exchange("2"), ["3"]);
    assert!(!harness.host.joined);
    assert_eq!(harness.exchange(r#"40{"sid":"s"}"#), [r#"42["hi","s"]"#]);
    assert!(harness.host.joined);
    harness.call(JsonBot::on_stop);
    assert_eq!(harness.exchange("6"), [r#"42["bye"]"#, "41"]);
}

#[test]
fn an_acknowledgement_answers_only_the_event_that_asked_for_it() {
    let mut harness = Harness::socket_io(
        "send = [{ name = 'move', rate = 10, text = '[\"move\"]', ack = true, expect = '/0 == ok' }]\n\
         receive = [{ name = 'pushed', when = '/0 == ok' }]",
    );
    assert_eq!(harness.next_bytes(), br#"42/room7,1["move"]"#);
    harness.wait(200);
    for text in [
        r#"42/room7,1["ok"]"#,
        r#"431["ok"]"#,
        r#"43/room7,1["no"]"#,
        r#"43/room7,2["ok"]"#,
    ] {
        harness.receive(text);
    }
    let measured = harness.finish();
    assert_eq!(millis(&measured, "reply.move"), [100]);
    assert_eq!(
        ["received.pushed", "messages_unreadable"].map(|it| measured.counter(it)),
        [1, 1]
    );
}

#[test]
fn the_server_s_events_are_acknowledged_once() {
    let mut harness = Harness::socket_io(
        "receive = [{ name = 'q', when = '/0 == q', ack = true, text = '[{{bot}}]' }]",
    );
    assert_eq!(harness.exchange(r#"42/room7,0["q"]"#), ["43/room7,0[7]"]);
    assert_eq!(
        harness.exchange(r#"42/room7,12["other"]"#),
        ["43/room7,12[]"]
    );
    assert!(harness.exchange(r#"42/room7,["q"]"#).is_empty());
}

#[test]
fn attachments_are_counted_and_their_event_is_read() {
    let mut harness = Harness::socket_io("snapshot = '/0 == map'");
    harness.receive(
        r#"452-/room7,["map",{"_placeholder":true,"num":0},{"_placeholder":true,"num":1}]"#,
    );
    (0..3).for_each(|_| harness.call(|bot, cx| bot.on_message(Message::Binary(b"\xff"), cx)));
    let measured = harness.finish();
    let counters = ["snapshots", "attachments_skipped", "messages_unreadable"];
    assert_eq!(counters.map(|it| measured.counter(it)), [1, 2, 1]);
    assert!(harness.host.causes["attachments_skipped"].starts_with(r#"["map""#));
}

#[test]
fn a_server_that_refuses_or_ends_a_session_is_quoted() {
    for (framing, text, failure) in [
        (
            "socket.io",
            r#"44{"message":"full"}"#,
            r#"connect_error: the namespace / refused the bot: {"message":"full"}"#,
        ),
        (
            "socket.io",
            "41",
            "server_disconnect: the server disconnected the bot from the namespace /",
        ),
        (
            "socket.io",
            "1",
            "server_disconnect: the server closed the Engine.IO session",
        ),
        (
            "signalr",
            "{\"error\":\"no\"}\u{1e}",
            "connect_error: the hub refused the handshake: no",
        ),
        (
            "signalr",
            "{}\u{1e}{\"type\":7,\"error\":\"boom\"}\u{1e}",
            "server_disconnect: the hub closed the connection: boom",
        ),
    ] {
        let toml = format!("framing = '{framing}'\nsnapshot = '/a'");
        let mut harness = Harness::open(&toml);
        harness.receive(text);
        assert_eq!(harness.host.failure.as_deref(), Some(failure));
        let counter = format!("disconnects.{}", failure.split(':').next().unwrap());
        assert!(driver(&toml).unwrap().counters().contains(&counter));
    }
}

#[test]
fn a_bot_that_has_stopped_may_be_sent_away() {
    let mut harness = Harness::socket_io("snapshot = '/0 == state'");
    harness.call(JsonBot::on_stop);
    assert!(!harness.host.closed);
    harness.receive("41/room7,");
    assert_eq!((harness.host.closed, harness.host.failure), (true, None));
}

#[test]
fn a_handshake_that_never_ends_shows_what_came() {
    let mut harness = Harness::open("framing = 'signalr'\nsnapshot = '/a'");
    harness.receive("{}");
    harness.finish();
    let cause = &harness.host.causes["sessions_unmatched.join_time"];
    assert_eq!(cause, "in the handshake of `framing` the server sent {}");
}

#[test]
fn signalr_shakes_hands_and_reads_each_record() {
    let mut harness = Harness::open(&format!(
        "framing = 'signalr'\n{}",
        moves("reply = '/invocationId'")
    ));
    assert_eq!(
        harness.exchange("{"),
        ["{\"protocol\":\"json\",\"version\":1}\u{1e}"]
    );
    assert!(!harness.host.joined);
    harness.receive("}\u{1e}");
    assert_eq!(harness.next_bytes(), b"{\"n\":1}\x1e");
    harness.wait(100);
    harness.receive(
        "{\"type\":6}\u{1e}{\"type\":3,\"invocationId\":\"1\",\"result\":null}\u{1e}\
         {\"type\":3,\"invocationId\":\"2\",\"error\":\"no such method\"}\u{1e}",
    );
    let measured = harness.finish();
    assert_eq!(request_counts(&measured), [2, 2, 0, 0, 0]);
    assert_eq!(
        ["replies_failed", "messages_unreadable"].map(|it| measured.counter(it)),
        [1, 0]
    );
}

#[test]
fn a_signalr_bot_pings_only_when_it_has_long_sent_nothing() {
    for (sends, pings) in [("snapshot = '/a'".into(), 4), (moves(""), 0)] {
        let mut harness = Harness::open(&format!("framing = 'signalr'\n{sends}"));
        harness.receive("{}\u{1e}");
        harness.wait(61_000);
        let is_ping = |sent: &&Vec<u8>| *sent == b"{\"type\":6}\x1e";
        assert_eq!(harness.host.sent.iter().filter(is_ping).count(), pings);
    }
}

proptest! {
    #[test]
    fn no_packet_upsets_a_bot(
        framing in prop::sample::select(&["socket.io", "signalr", "lines"][..]),
        texts in prop::collection::vec("(4[0-6]|[0-6é])?[-/,0-9é{}\\[\\]\n\u{1e}]{0,6}", 0..20),
    ) {
        let send = "send = [{ name = 'move', rate = 10, text = '[\"m\"]', expect = '$..*' }]";
        let mut harness = Harness::open(&format!("framing = '{framing}'\n{send}"));
        for text in texts {
            harness.receive(&text);
            harness.wait(50);
        }
        let [sent, answered, timed_out, in_flight, _] = request_counts(&harness.finish());
        prop_assert_eq!(sent, answered + timed_out + in_flight);
    }
}
