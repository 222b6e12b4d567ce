use lagswarm_bots::driver::Handshake;
use lagswarm_bots::driver::Reliability::{Reliable, Unreliable, Unsequenced};

use super::*;

const ENET: &str = "target = 'enet://host:1'\n";
const MOVES: &str = "[[send]]\nname = 'move'\nrate = 10\ntext = '{\"n\":{{seq}}}'\n";

impl Harness {
    fn receive_bytes(&mut self, bytes: &[u8]) {
        self.call(|bot, cx| bot.on_message(Message::Binary(bytes), cx));
    }
}

#[test]
fn a_message_is_reliable_on_channel_0_unless_its_table_says_otherwise() {
    let tables = "[[join]]\ntext = '1'\n[[receive]]\nname = 'ping'\nwhen = '/ping'\ntext = '2'\n\
                  channel = 1\nreliability = 'unsequenced'";
    let moves = format!("{MOVES}channel = 2\nreliability = 'unreliable'\n");
    let mut harness = Harness::open(&format!("{ENET}{moves}{tables}"));
    harness.receive_bytes(br#"{"ping":1}"#);
    harness.wait(99);
    let used = harness.host.deliveries.iter();
    assert_eq!(
        Vec::from_iter(used.map(|it| (it.channel, it.reliability))),
        [(0, Reliable), (1, Unsequenced), (2, Unreliable)]
    );
}

#[test]
fn only_a_join_step_that_may_be_lost_is_repeated() {
    for (reliability, copies) in [("reliable", 1), ("unreliable", 3)] {
        let step = format!("[[join]]\ntext = '1'\nexpect = '/ok'\nreliability = '{reliability}'");
        let mut harness = Harness::open(&format!("{ENET}{step}"));
        harness.wait(250);
        assert_eq!(harness.host.sent.len(), copies, "{reliability}");
    }
}

#[test]
fn a_request_that_enet_discards_is_not_held_against_the_server() {
    let mut harness = Harness::open(&format!("{ENET}{MOVES}reply = '/n'"));
    let [first, second] = [(); 2].map(|()| harness.next());
    let tag = harness.host.deliveries[0].tag;
    assert_eq!(first["n"], tag);
    harness.call(|bot, cx| bot.on_discarded(tag, cx));
    harness.receive(&second.to_string());
    harness.call(JsonBot::on_stop);
    assert!(harness.host.closed);
    let measured = harness.finish();
    let ends = ["dropped", "answered", "timed_out", "in_flight"];
    assert_eq!(
        ends.map(|it| measured.counter(&format!("requests_{it}.move"))),
        [1, 1, 0, 0]
    );
}

#[test]
fn a_header_is_written_before_each_message_and_passed_over_in_each_reply() {
    let keys = "connect_data = '{{bot}}00'\nskip = 2\n\
                prefix = ['u32le {{connect_data}}', 'u16be 0x0102', 'u8 -1', 'u8 {{seq}}']\n";
    let mut bot = new_bot(&format!("{ENET}{keys}{MOVES}reply = '/n'"), 1);
    let mut handshake = Handshake::default();
    bot.on_connect(&mut handshake);
    assert_eq!((handshake.enet.connect_data, handshake.error), (700, None));
    let mut harness = Harness::of(bot);
    assert_eq!(
        harness.next_bytes(),
        b"\xbc\x02\0\0\x01\x02\xff\x01{\"n\":1}"
    );
    for message in [&b"\xff"[..], b"\xff\xff", b"\xff\xff{\"n\":1}"] {
        harness.receive_bytes(message);
    }
    let measured = harness.finish();
    assert_eq!(
        ["requests_answered.move", "messages_unreadable"].map(|it| measured.counter(it)),
        [1, 0]
    );
}

#[test]
fn json_behind_a_header_gets_the_advice_to_skip_it() {
    let mut harness = Harness::open(&format!("{ENET}skip = 1\n{MOVES}reply = '/n'"));
    harness.next();
    harness.receive_bytes(b"\x01\0\0\0{\"n\":1}");
    harness.finish();
    let causes = format!("{:?}", harness.host.causes);
    assert!(causes.contains("set skip = 4"), "{causes}");
}

#[test]
fn connect_data_that_is_no_number_stops_the_bot_before_it_connects() {
    let keys = "connect_data = '{{account.id}}'\naccounts = \"id\\nann\\nbob\"\n";
    let mut handshake = Handshake::default();
    new_bot(&format!("{ENET}{keys}{MOVES}"), 1).on_connect(&mut handshake);
    assert!(handshake.error.unwrap().contains("connect_data"));
}

#[test]
fn mistakes_are_refused_by_name() {
    let lossy = "reliability = 'unreliable'";
    for (toml, key) in [
        (format!("{MOVES}channel = 0"), "driver.send.0.channel"),
        (format!("{MOVES}{lossy}"), "driver.send.0.reliability"),
        (format!("{ENET}{MOVES}channel = 3"), "driver.send.0.channel"),
        (
            format!("{ENET}{MOVES}{lossy}\nexpect = '/ok'"),
            "driver.send.0.expect",
        ),
        (
            format!("{ENET}[[join]]\ntext = '1'\n{lossy}"),
            "driver.join.0.text",
        ),
        (
            format!("{ENET}[[join]]\nexpect = '/ok'\nchannel = 1"),
            "driver.join.0.channel",
        ),
        (format!("prefix = ['u8 256']\n{MOVES}"), "driver.prefix.0"),
        (format!("prefix = ['4']\n{MOVES}"), "driver.prefix.0"),
        (
            format!("prefix = ['u8 {{{{connect_data}}}}']\n{MOVES}"),
            "driver.prefix.0",
        ),
        (
            format!("{MOVES}prefix = ['u8 1', 'u8 {{{{uuid}}}}']"),
            "driver.send.0.prefix.1",
        ),
        (
            format!("skip = 1\nframing = 'signalr'\n{MOVES}"),
            "driver.skip",
        ),
        (
            format!("{ENET}connect_data = '{{{{random(-1,5)}}}}'\n{MOVES}"),
            "connection.connect_data",
        ),
    ] {
        assert_eq!(driver(&toml).err().unwrap().key, key, "{toml}");
    }
    // A reliable channel keeps the order, so a reply need not name its request.
    assert!(driver(&format!("{ENET}{MOVES}expect = '/ok'")).is_ok());
}
