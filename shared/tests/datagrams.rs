//! The bytes of the UDP protocol, which other implementations rely on. Never rewrite the fixture.

use lagswarm_metrics::DisconnectReason;
use lagswarm_shared::codec::encode;
use lagswarm_shared::datagram::{Channel, HandshakePacket, HandshakeStep, Packet, Route, Session};
use lagswarm_shared::protocol::{ClientMessage, MatchEvent, Notice, ServerMessage, SnapshotGap};
use strum::VariantArray;

const SESSION: Session = Session {
    route: Route(0x0000_0701),
    key: 0xCAFE_F00D,
};

fn fixture(name: &str) -> Vec<u8> {
    let mut lines = include_str!("fixtures/datagrams-1.txt").lines();
    let hex = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    let bytes = hex.expect(name).split_whitespace();
    bytes
        .map(|byte| u8::from_str_radix(byte, 16).unwrap())
        .collect()
}

#[test]
fn the_handshake_has_its_released_bytes() {
    use HandshakeStep::*;
    let (none, cookie) = (Route(0), 0x1122_3344_5566_7788);
    for (name, step, route, value) in [
        ("hello", Hello, none, 1),
        ("challenge", Challenge, none, cookie),
        ("connect", Connect, none, cookie),
        ("accept", Accept, SESSION.route, SESSION.key.into()),
        ("refuse", Refuse, none, 9),
    ] {
        let packet = HandshakePacket {
            step,
            route,
            nonce: 42,
            value,
        };
        assert_eq!(packet.encode(&mut Vec::new()), fixture(name));
        assert_eq!(HandshakePacket::decode(&fixture(name)), Ok(packet));
    }
}

#[test]
fn data_and_close_have_their_released_bytes() {
    let (mut channel, mut sent) = (Channel::default(), Vec::new());
    let missed = ClientMessage::Missed(SnapshotGap {
        older: 6,
        newer: 300,
    });
    channel.queue(&[encode(&missed, &mut Vec::new())]).unwrap();
    channel.flush(SESSION, &[1, 5], &mut Vec::new(), |it| {
        sent.push(it.to_vec())
    });
    assert_eq!(sent, [fixture("data")]);
    assert_eq!(
        SESSION.encode_close(None, &mut Vec::new()),
        fixture("goodbye")
    );
    let idle = Packet::Close(Some(DisconnectReason::Idle));
    assert_eq!(SESSION.decode(&fixture("close")), Ok(idle));
    let notices = vec![Notice::Declined(3)].into();
    let events = vec![MatchEvent::Kill {
        killer: 1,
        victim: 2,
    }]
    .into();
    assert_eq!(
        encode(&ServerMessage::Events { notices, events }, &mut Vec::new()),
        fixture("events")
    );
}

#[test]
fn the_reasons_keep_their_codes() {
    let names: Vec<_> = DisconnectReason::VARIANTS
        .iter()
        .map(AsRef::as_ref)
        .collect();
    let released = "malformed oversized non_finite wrong_version flood slow_reader \
                    handshake_timeout idle server_full shutdown";
    assert!(names.join(" ").starts_with(released));
}
