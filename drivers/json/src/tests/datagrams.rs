use super::*;

const UDP: &str = "target = 'udp://host:1'\n";
const MOVES: &str = "[[send]]\nname = 'move'\nrate = 10\ntext = '{\"n\":{{seq}}}'\n";

impl Harness {
    fn receive_as(&mut self, fate: MessageFate, text: &str) {
        let message = Message::Binary(text.as_bytes());
        self.host.fate = fate;
        match fate {
            MessageFate::Dropped => self.call(|bot, cx| bot.on_dropped(message, cx)),
            _ => self.call(|bot, cx| bot.on_message(message, cx)),
        }
        self.host.fate = MessageFate::Delivered;
    }
}

#[test]
fn join_steps_are_repeated_unchanged_until_they_are_answered() {
    let steps = "leave = '0'\n[[join]]\ntext = '{{seq}}'\n[[join]]\ntext = '[{{seq}}]'\nreply = '/ack'\nresend = '50ms'";
    let mut harness = Harness::open(&format!("{UDP}{steps}"));
    harness.receive_as(MessageFate::Dropped, r#"{"ack":2}"#);
    harness.wait(120);
    assert_eq!(harness.host.sent.concat(), b"1[2]1[2]1[2]");
    assert!(!harness.host.joined);
    harness.receive_as(MessageFate::Delivered, r#"{"ack":2}"#);
    harness.wait(1000);
    harness.call(JsonBot::on_stop);
    harness.call(JsonBot::on_leave);
    assert!(harness.host.joined);
    assert_eq!(harness.host.sent.concat(), b"1[2]1[2]1[2]0");
}

#[test]
fn a_snapshot_counts_once_and_the_link_makes_no_gap() {
    use MessageFate::*;
    let mut harness = Harness::open(&format!("{UDP}snapshot = '/tick'\nframing = 'lines'"));
    harness.receive_as(Delivered, r#"{"cut":"#);
    for fate in [
        Delivered, Duplicate, Delivered, Dropped, Delivered, Overtaken, Delivered,
    ] {
        harness.receive_as(fate, r#"{"tick":1}"#);
        harness.wait(50);
    }
    let measured = harness.finish();
    assert_eq!(
        ["snapshots", "messages_unreadable"].map(|it| measured.counter(it)),
        [5, 1]
    );
    assert_eq!(millis(&measured, "snapshot_gap"), [100]);
}

#[test]
fn what_cannot_work_over_a_transport_is_refused_by_name() {
    let step = "[[join]]\ntext = '1'\n";
    for (toml, key) in [
        (format!("{UDP}framing = 'signalr'\n{MOVES}"), "framing"),
        (format!("{UDP}framing = 'socket.io'\n{MOVES}"), "framing"),
        (format!("{UDP}{MOVES}expect = '/ok'"), "send.0.expect"),
        (format!("{UDP}{MOVES}[login]\nurl = '/in'"), "login.url"),
        (
            format!("{UDP}{MOVES}[login]\nurl = 'http://a'\nconnect = 'ws://a'"),
            "login.connect",
        ),
        (format!("{UDP}{step}"), "join.0.text"),
        (format!("{UDP}{step}resend = '1s'"), "join.0.resend"),
        (
            format!("{UDP}{step}expect = '/ok'\nresend = '1ms'"),
            "join.0.resend",
        ),
        (
            format!("{step}expect = '/ok'\nresend = '1s'"),
            "join.0.resend",
        ),
    ] {
        assert_eq!(driver(&toml).err().unwrap().key, format!("driver.{key}"));
    }
    assert!(driver(&format!("{UDP}{step}resend = '0s'")).is_ok());
}
