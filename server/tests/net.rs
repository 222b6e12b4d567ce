//! The server on loopback, with clients that behave and clients that do not.
#![cfg(feature = "net")]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use lagswarm_base::time::Time;
use lagswarm_metrics::Measurements;
use lagswarm_metrics::telemetry::{FLUSH, TelemetryRecord};
use lagswarm_net::tungstenite::handshake::client::generate_request;
use lagswarm_net::tungstenite::{self, Message, WebSocket, client::IntoClientRequest};
use lagswarm_server::match_manager::MatchManager;
use lagswarm_server::net::{ServeOptions, Server};
use lagswarm_shared::codec::{decode_server, encode};
use lagswarm_shared::protocol::{
    Action, ActionKind, ClientMessage, Input, Join, ServerMessage, ShotRequest, VERSION,
};
use lagswarm_shared::rules::Weapon;
use lagswarm_shared::settings::Settings;

/// Far longer than anything takes, even on a machine that is busy.
const TIMEOUT: Duration = Duration::from_secs(60);
const UPGRADE: &str = "Upgrade: websocket\r\n";

type Client = WebSocket<TcpStream>;

fn start(change: impl FnOnce(&mut ServeOptions, &mut Settings)) -> Server {
    let mut options = ServeOptions::new(
        ([127, 0, 0, 1], 0).into(),
        32,
        Duration::from_micros(16_667),
    );
    let mut settings = Settings::default();
    change(&mut options, &mut settings);
    options.clients_per_match = settings.clients_per_match();
    Server::start(options, |worker| {
        MatchManager::new(settings.clone(), 1, worker)
    })
    .unwrap()
}

fn dial(server: &Server) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", server.address().port())).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream
}

fn open(server: &Server, path: &str) -> Client {
    tungstenite::client(format!("ws://localhost{path}"), dial(server))
        .unwrap()
        .0
}

fn get(server: &Server, path: &str, header: &str) -> String {
    let (mut stream, mut page) = (dial(server), String::new());
    write!(
        stream,
        "GET {path} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n"
    )
    .unwrap();
    stream.read_to_string(&mut page).unwrap();
    page
}

fn binary(message: &ClientMessage) -> Message {
    Message::binary(encode(message, &mut Vec::new()).to_vec())
}

fn join_message(version: u16) -> Message {
    binary(&ClientMessage::Join(Join {
        version,
        interpolation_ms: 100,
        weapon: Weapon::Rifle,
    }))
}

fn receive(client: &mut Client) -> ServerMessage<'static> {
    decode_server(&client.read().unwrap().into_data())
        .unwrap()
        .message
}

/// Gives the client, and its player's number.
fn join(server: &Server) -> (Client, u16) {
    let mut client = open(server, "/");
    client.send(join_message(VERSION)).unwrap();
    let ServerMessage::Welcome(welcome) = receive(&mut client) else {
        panic!("the welcome comes first");
    };
    (client, welcome.player)
}

fn close_reason(client: &mut Client) -> String {
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        if let Message::Close(frame) = client.read().unwrap() {
            return frame.unwrap().reason.to_string();
        }
    }
    panic!("the connection stayed open");
}

/// Its ping is answered, and a snapshot follows.
fn assert_served(client: &mut Client) {
    client
        .send(binary(&ClientMessage::Ping(Time::ZERO)))
        .unwrap();
    while !matches!(receive(client), ServerMessage::Pong { .. }) {}
    assert!(matches!(receive(client), ServerMessage::Snapshot(_)));
}

struct Subscriber(Client, Measurements);

impl Subscriber {
    fn new(server: &Server) -> Self {
        let mut subscriber = Self(open(server, "/telemetry"), Measurements::default());
        subscriber.flush();
        subscriber
    }

    fn flush(&mut self) -> &Measurements {
        self.0.send(Message::text(FLUSH)).unwrap();
        let record = TelemetryRecord::from_json(self.0.read().unwrap().into_data()).unwrap();
        assert!(record.flushed && record.tick_budget_ns == Some(16_667_000));
        self.1.merge(&record.measurements);
        &self.1
    }

    fn await_disconnects(&mut self, reason: &str, count: u64) {
        let (counter, deadline) = (
            format!("server_disconnects.{reason}"),
            Instant::now() + TIMEOUT,
        );
        while self.flush().counter(&counter) < count && Instant::now() < deadline {}
        assert_eq!(self.1.counter(&counter), count, "{:?}", self.1.counters);
    }
}

fn shot_with_nan_origin() -> Message {
    let shot = ShotRequest {
        weapon: Weapon::Rifle,
        origin: [f32::NAN; 3],
        screen: Default::default(),
        fired_at: Time::ZERO,
        victims: Default::default(),
    };
    let actions = vec![Action {
        number: 1,
        kind: ActionKind::Fire(shot),
    }];
    binary(&ClientMessage::Input(Input {
        sequence: 1,
        actions,
        ..Input::default()
    }))
}

fn repeat(client: &mut Client, message: &Message) {
    // The server may hang up before the last is written.
    let _ = (0..30_000).try_for_each(|_| client.write(message.clone()).map_err(drop));
    let _ = client.flush();
}

#[test]
fn a_bad_client_is_dropped_with_its_reason_and_the_others_play_on() {
    type Offence = fn(&mut Client);
    let offences: [(&str, Offence); 10] = [
        ("malformed", |client| {
            client.send(Message::binary(vec![200; 50])).unwrap()
        }),
        ("malformed", |client| {
            client.send(Message::text("hello")).unwrap()
        }),
        ("malformed", |client| {
            client.send(join_message(VERSION)).unwrap()
        }),
        ("malformed", |client| {
            client
                .get_mut()
                .write_all(&[0x83, 0x80, 1, 2, 3, 4])
                .unwrap()
        }),
        ("oversized", |client| {
            client.send(Message::binary(vec![2; 5000])).unwrap()
        }),
        ("oversized", |client| {
            client
                .get_mut()
                .write_all(&[0x82, 0xff, 0, 0, 1, 0, 0, 0, 0, 0, 1, 2, 3, 4])
                .unwrap()
        }),
        ("non_finite", |client| {
            client.send(shot_with_nan_origin()).unwrap()
        }),
        ("wrong_version", |client| {
            client.send(join_message(VERSION + 1)).unwrap()
        }),
        ("flood", |client| {
            repeat(client, &binary(&ClientMessage::Ping(Time::ZERO)))
        }),
        ("flood", |client| {
            repeat(client, &Message::Pong(Vec::new().into()))
        }),
    ];
    let server = start(|_, _| {});
    let (mut bystander, _) = join(&server);
    for (reason, offend) in offences {
        let mut subscriber = Subscriber::new(&server);
        let (mut offender, _) = join(&server);
        offend(&mut offender);
        assert_eq!(close_reason(&mut offender), reason);
        subscriber.await_disconnects(reason, 1);
        assert_served(&mut bystander);
    }
}

#[test]
fn a_client_that_never_reads_is_dropped_once_its_backlog_is_full() {
    // A large, fast match fills the buffers in a second or two.
    let server = start(|_, settings| {
        (settings.rules.match_size, settings.rules.snapshot_players) = (128, 128);
        (settings.rules.tick_rate, settings.rules.snapshot_rate) = (128, 128);
    });
    let mut subscriber = Subscriber::new(&server);
    let not_reading: Vec<_> = (0..100).map(|_| join(&server)).collect();
    let deadline = Instant::now() + TIMEOUT;
    while subscriber.flush().counter("server_disconnects.slow_reader") == 0 {
        assert!(Instant::now() < deadline, "{:?}", subscriber.1.counters);
    }
    drop(not_reading);
    assert_served(&mut join(&server).0);
}

#[test]
fn silence_is_ended_at_every_stage() {
    let server = start(|options, _| {
        (options.handshake_timeout, options.idle_timeout) =
            (Duration::from_secs(2), Duration::from_secs(2));
    });
    let mut subscriber = Subscriber::new(&server);
    let mut half_a_request = dial(&server);
    half_a_request
        .write_all(b"GET / HTTP/1.1\r\nHost: loc")
        .unwrap();
    let (mut never_joins, (mut falls_silent, _)) = (open(&server, "/"), join(&server));
    assert_eq!(close_reason(&mut never_joins), "handshake_timeout");
    assert_eq!(close_reason(&mut falls_silent), "idle");
    assert_eq!(half_a_request.read(&mut [0]).unwrap(), 0);
    subscriber.await_disconnects("handshake_timeout", 2);
    subscriber.await_disconnects("idle", 1);
}

#[test]
fn stalled_handshakes_make_way_for_a_player() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let server = start(|options, _| options.handshake_timeout = 10 * TIMEOUT);
    let mut subscriber = Subscriber::new(&server);
    let mut stalled: Vec<_> = (0..1024).map(|_| dial(&server)).collect();
    assert_served(&mut join(&server).0);
    assert_eq!(stalled[0].read(&mut [0]).unwrap(), 0);
    subscriber.await_disconnects("handshake_timeout", 1);
}

#[test]
fn subscribers_beyond_the_limit_are_turned_away() {
    let server = start(|_, _| {});
    let _subscribers: Vec<_> = (0..32).map(|_| open(&server, "/telemetry")).collect();
    assert!(get(&server, "/telemetry", UPGRADE).contains("too many subscribers"));
    assert_served(&mut join(&server).0);
}

#[test]
fn what_is_no_handshake_is_counted() {
    let server = start(|_, _| {});
    let mut subscriber = Subscriber::new(&server);
    dial(&server).write_all(&[0xff; 64]).unwrap();
    assert!(get(&server, "/", UPGRADE).starts_with("HTTP/1.1 400"));
    subscriber.await_disconnects("malformed", 2);
}

#[test]
fn a_request_for_a_page_is_no_malformed_client() {
    let server = start(|_, _| {});
    let mut subscriber = Subscriber::new(&server);
    for (path, header, status) in [
        ("/favicon.ico", "", "404"),
        ("/", "", "404"),
        ("/", "Upgrade: h2c\r\n", "404"),
        ("/telemetry", "", "400"),
    ] {
        assert_eq!(&get(&server, path, header)[9..12], status, "{path}");
    }
    assert_eq!(
        subscriber.flush().counter("server_disconnects.malformed"),
        0
    );
}

#[test]
fn a_bad_frame_gets_its_close_code_and_the_server_closes_first() {
    let server = start(|_, _| {});
    for path in ["/", "/telemetry"] {
        for (frame, code) in [
            (&b"\x81\x81\0\0\0\0\xff"[..], 1007_u16),
            (b"\x82\xfe\xff\xff\0\0\0\0", 1009),
            (b"\x83\x80\0\0\0\0", 1002),
            (b"\x88\x82\0\0\0\0\x03\xe8", 1000),
        ] {
            let (mut stream, mut answer) = (open(&server, path).into_inner(), Vec::new());
            stream.write_all(frame).unwrap();
            stream.read_to_end(&mut answer).unwrap();
            let [high, low] = code.to_be_bytes();
            let expected = [0x88, answer.len().saturating_sub(2) as u8, high, low];
            assert!(answer.starts_with(&expected), "{path} {code}: {answer:?}");
        }
    }
}

#[test]
fn a_message_right_behind_the_handshake_is_read() {
    let server = start(|_, _| {});
    let request = "ws://localhost".into_client_request().unwrap();
    let mut bytes = generate_request(request).unwrap().0;
    // This is a masked, empty text frame, which the server refuses by name.
    bytes.extend([0x81, 0x80, 1, 2, 3, 4]);
    let (mut stream, mut answer) = (dial(&server), Vec::new());
    stream.write_all(&bytes).unwrap();
    stream.read_to_end(&mut answer).unwrap();
    assert!(answer.starts_with(b"HTTP/1.1 101") && answer.ends_with(b"malformed"));
}

#[test]
fn a_full_server_turns_players_away_until_one_leaves() {
    let server = start(|options, _| options.max_connections = 2);
    let mut subscriber = Subscriber::new(&server);
    let (_first, second) = (join(&server), join(&server));
    assert_eq!(close_reason(&mut open(&server, "/")), "server_full");
    subscriber.await_disconnects("server_full", 1);
    drop(second);
    let deadline = Instant::now() + TIMEOUT;
    while !get(&server, "/metrics", "").contains("\nlagswarm_connections 1\n") {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(join(&server).1, 1);
}

#[test]
fn matches_fill_one_after_another_across_workers() {
    let server = start(|options, settings| (options.workers, settings.rules.match_size) = (2, 3));
    let clients: Vec<_> = (0..7).map(|_| join(&server)).collect();
    let players: Vec<_> = clients.iter().map(|client| client.1).collect();
    assert_eq!(players, [0, 1, 2, 0, 1, 2, 0]);
}

#[test]
fn every_subscriber_and_the_metrics_page_get_all_measurements_once() {
    let server = start(|_, _| {});
    let mut subscribers = [Subscriber::new(&server), Subscriber::new(&server)];
    let mut clients = Vec::new();
    for joined in 1..=3 {
        clients.push(join(&server).0);
        assert_served(&mut clients[joined - 1]);
        assert_eq!(
            subscribers[0].flush().counter("server_connections"),
            joined as u64
        );
    }
    let page = get(&server, "/metrics", "");
    for line in [
        "lagswarm_server_connections_total 3",
        "lagswarm_server_disconnects_flood_total 0",
        "# TYPE lagswarm_tick_seconds histogram",
        "# HELP lagswarm_kills Players killed.",
    ] {
        assert!(page.lines().any(|found| found == line), "{line} in {page}");
    }
    let value = |name| page.lines().find_map(|line| line.strip_prefix(name));
    assert_eq!(
        value("lagswarm_tick_seconds_bucket{le=\"+Inf\"} ").expect(&page),
        value("lagswarm_tick_seconds_count ").unwrap()
    );
    let second = subscribers[1].flush();
    assert_eq!(second.counter("server_connections"), 3);
    assert_eq!(second.metrics["tick_late"].count(), second.counter("ticks"));
    assert!(get(&server, "/health", "").starts_with("HTTP/1.1 200"));
}

#[test]
fn off_loopback_telemetry_and_metrics_need_a_token() {
    let right = "Authorization: Bearer s3cret\r\n";
    for (token, header, status) in [
        (None, right, "403"),
        (Some("s3cret"), "", "401"),
        (Some("s3cret"), "Authorization: Bearer s3cre\r\n", "401"),
        (Some("s3cret"), right, "200"),
    ] {
        let server = start(|options, _| {
            (options.listen, options.token) = (([0, 0, 0, 0], 0).into(), token.map(String::from))
        });
        assert_eq!(&get(&server, "/metrics", header)[9..12], status);
        // With the right token it gets as far as noticing that this is no WebSocket handshake.
        assert_eq!(
            get(&server, "/telemetry", header)[9..12],
            status.replace("200", "400")
        );
        assert_eq!(&get(&server, "/health", "")[9..12], "200");
    }
}

#[test]
fn stopping_closes_every_connection_cleanly_after_a_last_record() {
    let server = start(|_, _| {});
    let Subscriber(mut subscriber, _) = Subscriber::new(&server);
    let (mut player, _) = join(&server);
    server.stop().unwrap();
    assert_eq!(close_reason(&mut player), "shutdown");
    let last = TelemetryRecord::from_json(subscriber.read().unwrap().into_data()).unwrap();
    assert_eq!(last.measurements.counter("server_connections"), 1);
    assert_eq!(close_reason(&mut subscriber), "shutdown");
}
