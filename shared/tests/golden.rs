//! The protocol's bytes, and the simulation that both ends must share, against a stored copy.
//!
//! `fixtures/protocol-1.txt` is never rewritten: programs in other languages depend on it.

use std::collections::BTreeMap;

use glam::Vec3;
use lagswarm_base::time::Time;
use lagswarm_shared::arena::Arena;
use lagswarm_shared::codec::{DecodeError, decode_client, decode_server, encode};
use lagswarm_shared::movement::{Physics, PlayerBody, UserCommand};
use lagswarm_shared::player_snapshot::PlayerSnapshot;
use lagswarm_shared::pose::pose;
use lagswarm_shared::protocol::*;
use lagswarm_shared::rules::{Rules, Weapon};
use lagswarm_shared::screen_time::ScreenTime;
use lagswarm_shared::weapon_state::{PelletSpread, WeaponState};
use proptest::prelude::*;
use strum::VariantArray;

const RUN: UserCommand = UserCommand {
    forward: 1,
    left: -1,
    buttons: UserCommand::SPRINT,
    yaw: 9000,
    pitch: -700,
};
const ORIGIN: [f32; 3] = [1.5, 1.65, -20.25];

fn stored() -> BTreeMap<&'static str, &'static str> {
    let lines = include_str!("fixtures/protocol-1.txt").lines();
    lines.filter_map(|line| line.split_once(": ")).collect()
}

fn stored_bytes(name: &str) -> Vec<u8> {
    stored()[name]
        .split(' ')
        .map(|byte| u8::from_str_radix(byte, 16).unwrap())
        .collect()
}

fn check_bytes(name: &str, bytes: &[u8]) {
    let hex: Vec<_> = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(hex.join(" "), stored()[name], "{name}");
}

fn check_numbers(name: &str, numbers: impl Iterator<Item = f32>, tolerance: f32) {
    let numbers: Vec<_> = numbers.collect();
    let stored: Vec<f32> = stored()[name]
        .split(' ')
        .map(|number| number.parse().unwrap())
        .collect();
    assert_eq!(numbers.len(), stored.len());
    let close = numbers
        .iter()
        .zip(stored)
        .all(|(number, stored)| (number - stored).abs() <= tolerance);
    assert!(close, "{name}: {numbers:?}");
}

fn bytes_of(value: &impl serde::Serialize) -> Vec<u8> {
    encode(value, &mut Vec::new()).to_vec()
}

fn arena() -> Arena {
    Arena::from_cells(3, vec![0, 1, 2, 3, 4, 5, 0, 0, 3]).unwrap()
}

/// The rules of the stored welcome, so that a change of defaults moves nothing here.
fn rules() -> Rules {
    match decode_server(&stored_bytes("welcome")).unwrap().message {
        ServerMessage::Welcome(welcome) => welcome.rules,
        other => panic!("{other:?} is no welcome"),
    }
}

fn body_and_weapon() -> (PlayerBody, WeaponState) {
    let (rules, mut body) = (rules(), PlayerBody::standing_at(Vec3::new(-4.0, 0.0, -4.0)));
    let leap = UserCommand {
        buttons: UserCommand::CROUCH | UserCommand::JUMP,
        left: 1,
        ..RUN
    };
    for command in [RUN; 40].into_iter().chain([leap; 7]) {
        body.step(command, &Physics::new(&rules), &arena());
    }
    let mut weapon_state = WeaponState::new(Weapon::Shotgun, &rules);
    weapon_state.fire(&rules).unwrap();
    (body, weapon_state)
}

fn input(origin: [f32; 3]) -> ClientMessage {
    let shot = ShotRequest {
        weapon: Weapon::Shotgun,
        origin,
        screen: ScreenTime::new(294, 297, 16_384),
        fired_at: Time::from_micros(1_700_000_005_000_000),
        victims: [4, 300].into_iter().collect(),
    };
    let kinds = [
        ActionKind::Fire(shot),
        ActionKind::Reload,
        ActionKind::PickUp(2),
    ];
    let impacts = [Impact {
        pellet: 2,
        step: 5,
        victim: 4,
    }]
    .into_iter()
    .collect();
    ClientMessage::Input(Input {
        sequence: 151,
        snapshot: Some(300),
        held_us: 12_000,
        life: 2,
        commands: [RUN; 2].into_iter().collect(),
        actions: (7..)
            .zip(kinds)
            .map(|(number, kind)| Action { number, kind })
            .collect(),
        claims: vec![Claim { shot: 6, impacts }],
    })
}

#[test]
fn client_messages_keep_their_bytes() {
    for (name, message) in [
        (
            "join",
            ClientMessage::Join(Join {
                version: 1,
                interpolation_ms: 100,
                weapon: Weapon::Scatter,
            }),
        ),
        ("ping", ClientMessage::Ping(Time::from_micros(70_000))),
        ("input", input(ORIGIN)),
        (
            "inspect",
            ClientMessage::Inspect(Inspect { shot: 7, victim: 4 }),
        ),
    ] {
        check_bytes(name, &bytes_of(&message));
        assert_eq!(decode_client(&bytes_of(&message)), Ok(message));
    }
}

#[test]
fn server_messages_keep_their_bytes() {
    let (first_tick, rules) = (Time::from_micros(1_700_000_000_000_000), rules());
    let state = MatchState {
        phase: MatchPhase::InProgress,
        since: first_tick,
    };
    let events = vec![
        MatchEvent::State(state),
        MatchEvent::Kill {
            killer: 3,
            victim: 4,
        },
        MatchEvent::Score {
            player: 3,
            kills: 2,
            deaths: 1,
        },
        MatchEvent::Taken {
            pickup: 0,
            until: 600,
        },
    ];
    let (body, weapon_state) = body_and_weapon();
    let player = PlayerSnapshot::new(3, 2, &body, &weapon_state, &Physics::new(&rules));
    let world = bytes_of(&WorldSnapshot {
        tick: 303,
        events: events.as_slice().into(),
    });
    let welcome = Welcome {
        version: 1,
        player: 3,
        seed: 42,
        first_tick,
        max_rewind_ms: 500,
        slack_ms: 200,
        rules,
        arena: arena(),
        state,
        events: events[2..].to_vec(),
    };
    let hits = [PelletHit {
        pellet: 2,
        victim: 4,
        hitbox: 13,
        stale: false,
    }]
    .into_iter()
    .collect();
    let outcomes = Refusal::VARIANTS
        .iter()
        .copied()
        .map(ShotOutcome::Refused)
        .chain([ShotOutcome::Traced(TracedShot {
            behind_cover: true,
            hits,
            ..TracedShot::default()
        })]);
    let verdicts = (1..)
        .zip(outcomes)
        .map(|(shot, outcome)| Notice::Verdict(ShotResult { shot, outcome }));
    let notices = verdicts
        .chain([Notice::Declined(14), Notice::Rewind(false)])
        .collect();
    let own = OwnerSnapshot {
        input: 151,
        action: 14,
        life: 2,
        health: 84,
        body,
        weapon_state,
        notices,
    };
    let inspection = Inspection {
        shot: 7,
        depth_us: Some(250_000),
        rewound: vec![[1.0, 2.0, 3.0, 0.0, 0.0, 0.0, 1.0]],
        present: Vec::new(),
    };
    for (name, message, tail) in [
        (
            "welcome",
            ServerMessage::Welcome(Box::new(welcome)),
            Vec::new(),
        ),
        (
            "pong",
            ServerMessage::Pong {
                client_time: Time::from_micros(70_000),
                server_time: first_tick,
            },
            Vec::new(),
        ),
        (
            "snapshot",
            ServerMessage::Snapshot(own),
            [&world[..], &player.0].concat(),
        ),
        (
            "inspection",
            ServerMessage::Inspection(inspection),
            Vec::new(),
        ),
    ] {
        let bytes = [bytes_of(&message), tail].concat();
        check_bytes(name, &bytes);
        assert_eq!(decode_server(&bytes).unwrap().message, message);
    }
}

#[test]
fn poses_and_pellets_keep_their_values() {
    let (rules, (body, weapon_state)) = (rules(), body_and_weapon());
    let boxes = pose(&PlayerSnapshot::new(
        3,
        2,
        &body,
        &weapon_state,
        &Physics::new(&rules),
    ));
    // One step of the grid: a build with fused multiply-add may round the other way.
    check_numbers(
        "pose",
        boxes.iter().flat_map(|place| place.to_array()),
        1.0 / 4096.0,
    );
    let pellets = PelletSpread {
        origin: Vec3::ZERO,
        yaw: RUN.yaw,
        pitch: RUN.pitch,
        seed: PelletSpread::seed(42, 2, 1),
    };
    let pellets = pellets.directions(rules.weapon(Weapon::Shotgun));
    check_numbers(
        "pellets",
        pellets.flat_map(|direction| direction.to_array()),
        1e-6,
    );
}

#[test]
fn bad_messages_are_told_apart() {
    let huge_list = [&[2, 1, 0, 0, 1, 0, 253][..], &(1_u64 << 40).to_le_bytes()].concat();
    for (bytes, error) in [
        (Vec::new(), DecodeError::Malformed),
        (vec![9], DecodeError::Malformed),
        (
            [stored_bytes("ping"), vec![0]].concat(),
            DecodeError::Malformed,
        ),
        (huge_list, DecodeError::Malformed),
        (vec![1; 4097], DecodeError::Oversized),
        (
            bytes_of(&input([0.0, f32::NAN, 0.0])),
            DecodeError::NonFinite,
        ),
        (
            bytes_of(&input([f32::INFINITY, 0.0, 0.0])),
            DecodeError::NonFinite,
        ),
        (vec![0, 2, 255, 255, 255], DecodeError::WrongVersion(2)),
    ] {
        assert_eq!(decode_client(&bytes), Err(error));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_message_is_refused_or_reads_back_the_same(
        name in prop::sample::select(vec!["join", "input", "welcome", "snapshot", "inspection"]),
        edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
        cut in 0..3_usize,
    ) {
        let mut bytes = stored_bytes(name);
        for (at, byte) in edits {
            *at.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(bytes.len() - cut);
        if let Ok(message) = decode_client(&bytes) {
            prop_assert_eq!(decode_client(&bytes_of(&message)), Ok(message));
        }
        if let Ok(decoded) = decode_server(&bytes) {
            let tail = decoded.world.as_ref().map(|(world, players)| [&bytes_of(world), players.as_flattened()].concat());
            let again = [bytes_of(&decoded.message), tail.unwrap_or_default()].concat();
            prop_assert_eq!(decode_server(&again), Ok(decoded));
        }
    }
}
