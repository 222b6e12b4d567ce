//! One endpoint with a real match, and clients that are driven by hand.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use lagswarm_base::time::Time;
use lagswarm_metrics::DisconnectReason;
use lagswarm_net::AddressPair;
use lagswarm_shared::codec::{decode_server, encode};
use lagswarm_shared::datagram::{
    ClientEvent, DatagramClient, HandshakePacket, HandshakeStep, MAX_DATAGRAM_BYTES, Route,
};
use lagswarm_shared::protocol::{
    Action, ActionKind, ClientMessage, Input, Join, MatchEvent, Notice, Refusal, ServerMessage,
    ShotOutcome, ShotRequest, SnapshotGap, VERSION,
};
use lagswarm_shared::rules::Weapon;
use lagswarm_shared::screen_time::ScreenTime;
use lagswarm_shared::settings::Settings;

use super::connections::DatagramSink;
use super::{Admissions, DatagramEndpoint};
use crate::match_manager::MatchManager;

type Datagrams = Vec<(AddressPair, Vec<u8>)>;

impl DatagramSink for Datagrams {
    fn push(&mut self, addresses: AddressPair, datagram: &[u8]) {
        assert!(datagram.len() <= MAX_DATAGRAM_BYTES);
        Vec::push(self, (addresses, datagram.to_vec()));
    }
}

struct TestServer {
    endpoint: DatagramEndpoint<MatchManager>,
    now: Time,
}

struct TestClient {
    addresses: AddressPair,
    udp: DatagramClient,
    sent: Vec<Vec<u8>>,
    messages: Vec<ServerMessage<'static>>,
    ticks: Vec<u64>,
    closed: Option<DisconnectReason>,
}

fn address(port: u16) -> AddressPair {
    let peer = ([192, 0, 2, 1], port).into();
    AddressPair { peer, local: None }
}

impl TestServer {
    fn new(max_connections: u32, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::default();
        change(&mut settings);
        let admissions = Admissions::new(vec![Arc::default()], 1, 32, max_connections);
        Self {
            endpoint: DatagramEndpoint::new(
                MatchManager::new(settings, 1, 0),
                0,
                admissions.into(),
            ),
            now: Time::ZERO + Duration::from_secs(1000),
        }
    }

    fn take(&mut self, from: AddressPair, datagram: &[u8]) -> Datagrams {
        let mut answers = Datagrams::new();
        self.endpoint
            .handle_datagram(self.now, from, datagram, &mut answers);
        answers
    }

    fn wait(&mut self, millis: u64) -> Datagrams {
        let (end, mut sent) = (self.now + Duration::from_millis(millis), Datagrams::new());
        while self.endpoint.next_deadline() <= end {
            self.now = self.now.max(self.endpoint.next_deadline());
            self.endpoint.handle_deadline(self.now, &mut sent);
        }
        self.now = end;
        sent
    }

    fn counters(&mut self, prefix: &str) -> Vec<(String, u64)> {
        let counters = self.endpoint.take_measurements().counters.into_iter();
        counters
            .filter_map(|(name, count)| Some((name.strip_prefix(prefix)?.into(), count)))
            .collect()
    }

    fn connect(&mut self, port: u16) -> TestClient {
        let mut client = TestClient {
            addresses: address(port),
            udp: DatagramClient::new(port.into()),
            sent: Vec::new(),
            messages: Vec::new(),
            ticks: Vec::new(),
            closed: None,
        };
        client.flush(self);
        client.flush(self);
        client
    }

    fn join(&mut self, port: u16) -> TestClient {
        let mut client = self.connect(port);
        let join = Join {
            version: VERSION,
            interpolation_ms: 100,
            weapon: Weapon::Rifle,
        };
        client.send(&ClientMessage::Join(join), self);
        client
    }
}

impl TestClient {
    fn send(&mut self, message: &ClientMessage, server: &mut TestServer) {
        self.udp
            .channel
            .queue(&[encode(message, &mut Vec::new())])
            .unwrap();
        self.flush(server);
    }

    fn flush(&mut self, server: &mut TestServer) {
        self.udp
            .flush(&[], &mut Vec::new(), |it| self.sent.push(it.to_vec()));
        self.receive(&server.take(self.addresses, self.sent.last().unwrap()));
    }

    fn receive(&mut self, datagrams: &[(AddressPair, Vec<u8>)]) {
        for (_, datagram) in datagrams.iter().filter(|it| it.0 == self.addresses) {
            match self.udp.receive(datagram, &mut Vec::new()).unwrap() {
                ClientEvent::Advanced => {}
                ClientEvent::Closed(reason) => self.closed = Some(reason),
                ClientEvent::Received(messages) => {
                    for decoded in messages.map(|it| decode_server(it).unwrap()) {
                        self.ticks
                            .extend(decoded.world.map(|(world, _)| world.tick));
                        self.messages.push(decoded.message);
                    }
                }
            }
        }
    }

    fn is_welcome(&self) -> bool {
        self.messages
            .iter()
            .any(|it| matches!(it, ServerMessage::Welcome(_)))
    }
}

fn input(sequence: u32, snapshot: Option<u64>) -> ClientMessage {
    ClientMessage::Input(Input {
        sequence,
        snapshot,
        ..Input::default()
    })
}

#[test]
fn an_address_gets_no_state_and_no_longer_answer_until_it_has_proven_itself() {
    let mut server = TestServer::new(8, |_| {});
    let stolen = server.connect(1).sent;
    for (request, port) in stolen
        .iter()
        .flat_map(|it| (2..100).map(move |port| (it, port)))
    {
        let [(_, answer)] = &server.take(address(port), request)[..] else {
            panic!("there is one answer");
        };
        assert_eq!(answer.len(), request.len());
        assert_eq!(
            HandshakePacket::decode(answer).unwrap().step,
            HandshakeStep::Challenge
        );
        assert_eq!(server.take(address(port), answer), []);
    }
    assert!(server.wait(5000).iter().all(|(to, _)| *to == address(1)));
    assert_eq!(server.counters("server_connections"), [(String::new(), 1)]);
}

#[test]
fn a_cookie_opens_one_connection_and_then_expires() {
    let mut server = TestServer::new(8, |_| {});
    let connect = server.connect(1).sent.remove(1);
    let mut answer_after = |millis| {
        server.wait(millis);
        HandshakePacket::decode(&server.take(address(1), &connect)[0].1)
            .unwrap()
            .step
    };
    assert_eq!(
        [0, 19_000].map(&mut answer_after),
        [HandshakeStep::Accept; 2]
    );
    assert_eq!(answer_after(2000), HandshakeStep::Challenge);
    assert_eq!(server.counters("server_connections"), [(String::new(), 1)]);
}

#[test]
fn two_cookies_of_one_attempt_open_one_connection() {
    let mut server = TestServer::new(8, |_| {});
    let hello = server.connect(1).sent.remove(0);
    server.wait(10_000);
    let challenge = HandshakePacket::decode(&server.take(address(1), &hello)[0].1).unwrap();
    let connect = challenge.answer(HandshakeStep::Connect, Route(0), challenge.value);
    server.take(address(1), connect.encode(&mut Vec::new()));
    server.wait(1000);
    assert_eq!(server.counters("server_connections"), [(String::new(), 1)]);
}

#[test]
fn a_full_server_and_another_version_are_refused_by_name() {
    let mut server = TestServer::new(1, |_| {});
    assert!(server.join(1).is_welcome());
    let mut refused = server.connect(2);
    refused.flush(&mut server);
    assert_eq!(refused.closed, Some(DisconnectReason::ServerFull));
    assert_eq!(
        server.counters("server_disconnects."),
        [("server_full".into(), 1)]
    );
    let hello = HandshakePacket {
        step: HandshakeStep::Hello,
        route: Route(0),
        nonce: 5,
        value: 2,
    };
    let answers = server.take(address(3), hello.encode(&mut Vec::new()));
    assert_eq!(
        HandshakePacket::decode(&answers[0].1),
        Ok(hello.refusal(DisconnectReason::WrongVersion))
    );
}

#[test]
fn garbage_cut_replayed_and_foreign_datagrams_are_counted_and_harm_nobody() {
    let (mut server, mut rng) = (TestServer::new(8, |_| {}), Rng::with_seed(1));
    let mut client = server.join(1);
    for sequence in 1..=100 {
        client.send(&input(sequence, None), &mut server);
        let last = client.sent.last().unwrap().clone();
        let mut garbage = vec![0; rng.usize(..2000)];
        garbage
            .iter_mut()
            .skip(1)
            .for_each(|byte| *byte = rng.u8(..));
        let old = &client.sent[rng.usize(2..client.sent.len())];
        for (port, datagram) in [
            (1, &garbage[..]),
            (1, &last[..rng.usize(..last.len())]),
            (1, old),
            (2, &last),
        ] {
            assert_eq!(server.take(address(port), datagram), []);
        }
        client.receive(&server.wait(50));
    }
    assert_eq!((client.closed, client.ticks.len()), (None, 101));
    assert!(
        matches!(client.messages.last(), Some(ServerMessage::Snapshot(own)) if own.input == 100)
    );
    let expected = [("foreign", 100), ("malformed", 200), ("replayed", 100)];
    assert_eq!(
        server.counters("server_datagrams_discarded."),
        expected.map(|(name, count)| (name.into(), count))
    );
}

#[test]
fn a_replayed_session_brings_no_player_back() {
    let mut server = TestServer::new(8, |_| {});
    let client = server.join(1);
    client.udp.say_goodbye(&mut Vec::new(), |it| {
        assert_eq!(server.take(address(1), it), [])
    });
    for pause in [0, 5000, 30_000] {
        server.wait(pause);
        client
            .sent
            .iter()
            .for_each(|datagram| _ = server.take(address(1), datagram));
        assert_eq!(
            (server.wait(1000), server.endpoint.connections()),
            (vec![], 0)
        );
    }
}

#[test]
fn keep_alives_hold_a_connection_and_a_silent_client_learns_why_it_was_dropped() {
    let mut server = TestServer::new(8, |_| {});
    let (mut quiet, mut silent, mut unjoined) = (server.join(1), server.join(2), server.connect(3));
    let mut keep_alives = 0;
    for _ in 0..30 {
        keep_alives += server
            .wait(1000)
            .iter()
            .filter(|it| it.0 == address(3))
            .count();
        quiet.flush(&mut server);
        unjoined.flush(&mut server);
    }
    silent.flush(&mut server);
    let reasons = [
        None,
        Some(DisconnectReason::Idle),
        Some(DisconnectReason::HandshakeTimeout),
    ];
    assert_eq!([quiet.closed, silent.closed, unjoined.closed], reasons);
    assert!((9..=12).contains(&keep_alives), "{keep_alives}");
}

#[test]
fn an_event_arrives_once_although_its_snapshot_is_lost() {
    let mut server = TestServer::new(8, |rules| rules.rules.warmup_ms = 500);
    let mut client = server.join(1);
    server.wait(1000);
    client.receive(&server.wait(1000));
    let events = client.messages.iter().flat_map(|message| match message {
        ServerMessage::Events { events, .. } => events.to_vec(),
        _ => Vec::new(),
    });
    assert!(matches!(
        events.collect::<Vec<_>>()[..],
        [MatchEvent::State(_)]
    ));
}

#[test]
fn a_gap_cannot_be_declared_in_hindsight_or_between_ticks_that_were_never_sent() {
    let closed_by = |acknowledged: usize, older: u64, newer: u64| {
        let mut server = TestServer::new(8, |_| {});
        let mut client = server.join(1);
        client.receive(&server.wait(1000));
        client.send(&input(1, Some(client.ticks[acknowledged])), &mut server);
        client.send(
            &ClientMessage::Missed(SnapshotGap { older, newer }),
            &mut server,
        );
        client.closed
    };
    assert_eq!(closed_by(2, 6, 15), None);
    for (acknowledged, older, newer) in [(3, 6, 15), (2, 7, 15), (2, 6, 16), (2, 6, 6), (2, 6, 600)]
    {
        assert_eq!(
            closed_by(acknowledged, older, newer),
            Some(DisconnectReason::Malformed)
        );
    }
}

#[test]
fn a_gap_lets_no_shot_reach_past_the_rewind_s_limit() {
    let outcome = |gap_ms: u64| {
        let mut server = TestServer::new(8, |settings| settings.rules.warmup_ms = 0);
        let mut client = server.join(1);
        let mut sequence = 0;
        for _ in 0..20 {
            client.receive(&server.wait(50));
            sequence += 1;
            client.send(&input(sequence, client.ticks.last().copied()), &mut server);
        }
        let older = *client.ticks.last().unwrap();
        client.receive(&server.wait(gap_ms));
        let newer = *client.ticks.last().unwrap();
        let Some(ServerMessage::Snapshot(own)) = client.messages.last().cloned() else {
            panic!("a snapshot came last");
        };
        let shot = ShotRequest {
            weapon: Weapon::Rifle,
            origin: own.body.eye().to_array(),
            screen: ScreenTime::new(older, newer, 65_000),
            fired_at: server.now,
            victims: Default::default(),
        };
        let actions = vec![Action {
            number: 1,
            kind: ActionKind::Fire(shot),
        }];
        let (sequence, snapshot, life) = (sequence + 1, Some(newer), own.life);
        client.send(
            &ClientMessage::Missed(SnapshotGap { older, newer }),
            &mut server,
        );
        let input = Input {
            sequence,
            snapshot,
            life,
            actions,
            ..Input::default()
        };
        client.send(&ClientMessage::Input(input), &mut server);
        client.receive(&server.wait(100));
        client.messages.iter().find_map(|message| match message {
            ServerMessage::Events { notices, .. } => match notices.first()? {
                Notice::Verdict(verdict) => Some(verdict.outcome.clone()),
                _ => None,
            },
            _ => None,
        })
    };
    assert!(matches!(outcome(300), Some(ShotOutcome::Traced(_))));
    assert_eq!(outcome(3000), Some(ShotOutcome::Refused(Refusal::TooOld)));
}

#[test]
fn a_match_of_1024_fits_in_small_datagrams() {
    let mut server = TestServer::new(1024, |settings| {
        (settings.rules.match_size, settings.rules.snapshot_players) = (1024, 1023);
        settings.history_ms = 500;
    });
    let mut last = (1..=1024).map(|port| server.join(port)).last().unwrap();
    for _ in 0..5 {
        last.receive(&server.wait(50));
        last.flush(&mut server);
    }
    assert!(last.is_welcome());
    assert_eq!(last.ticks.len(), 6);
}
