//! Any bytes as a message to each decoder, and as a client's whole session in a running match.
#![no_main]

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::telemetry::TelemetryRecord;
use lagswarm_net::{ConnectionId, Outbox, ServerCore};
use lagswarm_server::match_manager::MatchManager;
use lagswarm_shared::codec::{decode_client, decode_server, encode};
use lagswarm_shared::protocol::{ActionKind, ClientMessage, Join, ServerMessage, VERSION};
use lagswarm_shared::rules::Weapon;
use lagswarm_shared::settings::{RewindMode, Settings, TooOldPolicy};
use strum::VariantArray;

const SEPARATOR: u8 = 0xee;
const SUBJECT: ConnectionId = ConnectionId(0);

/// Checks that all that the server sends can be read, and keeps what an honest client would know.
#[derive(Default)]
struct Client {
    snapshot: Option<u64>,
    life: u16,
    eye: [f32; 3],
}

impl Outbox for Client {
    fn send(&mut self, connection: ConnectionId, parts: &[&[u8]]) {
        let bytes = parts.concat();
        let decoded = decode_server(&bytes).expect("the server's own messages decode");
        if let (SUBJECT, ServerMessage::Snapshot(own), Some((world, _))) =
            (connection, decoded.message, decoded.world)
        {
            *self = Self {
                snapshot: Some(world.tick),
                life: own.life,
                eye: own.body.eye().to_array(),
            };
        }
    }
}

fn play(mode: u8, messages: &[u8]) {
    let mut settings = Settings {
        history_ms: 500,
        ..Settings::default()
    };
    (settings.rules.match_size, settings.rules.warmup_ms) = (2, 0);
    settings.rewind = RewindMode::VARIANTS[usize::from(mode >> 2) % 3];
    settings.too_old = TooOldPolicy::VARIANTS[usize::from(mode >> 7)];
    let (mut matches, mut client, mut now) = (
        MatchManager::new(settings, 1, 0),
        Client::default(),
        Time::ZERO,
    );
    let mut buffer = Vec::new();
    let join = ClientMessage::Join(Join {
        version: VERSION,
        interpolation_ms: 100,
        weapon: Weapon::VARIANTS[usize::from(mode & 3)],
    });
    for connection in [SUBJECT, ConnectionId(1)] {
        matches
            .handle_message(now, connection, encode(&join, &mut buffer), &mut client)
            .expect("a join is valid");
    }
    let mut sequence = 0;
    for mut message in messages
        .split(|&byte| byte == SEPARATOR)
        .filter_map(|bytes| decode_client(bytes).ok())
    {
        // Mending what the fuzzer could hardly guess lets it get past the first checks.
        if let ClientMessage::Input(input) = &mut message {
            sequence += 1;
            (input.sequence, input.snapshot, input.life) = (sequence, client.snapshot, client.life);
            for action in &mut input.actions {
                if let (ActionKind::Fire(shot), 0) = (&mut action.kind, action.number % 2) {
                    shot.origin = client.eye;
                }
            }
        }
        if matches
            .handle_message(now, SUBJECT, encode(&message, &mut buffer), &mut client)
            .is_err()
        {
            return matches.handle_disconnect(SUBJECT);
        }
        now += Duration::from_millis(100);
        matches.handle_deadline(now, &mut client);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = (
        decode_client(bytes),
        decode_server(bytes),
        TelemetryRecord::from_json(bytes),
    );
    if let [mode, messages @ ..] = bytes {
        play(*mode, messages);
    }
});
