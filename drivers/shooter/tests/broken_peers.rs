//! Real play with messages changed on the way, so that nonsense reaches deep into both ends.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use fastrand::Rng;
use lagswarm_base::time::Time;
use lagswarm_bots::engine::{Plan, VIRTUAL_EPOCH, run_virtual};
use lagswarm_metrics::{DisconnectReason, Measurements};
use lagswarm_net::{ConnectionId, Outbox, ServerCore};
use lagswarm_server::match_manager::MatchManager;
use lagswarm_shared::codec::{DecodedMessage, decode_server, encode};
use lagswarm_shared::protocol::{Inspection, ServerMessage};
use lagswarm_shared::settings::Settings;
use lagswarm_shooter::{ShooterSettings, Shooters};

/// Changes a message. One that it leaves empty is not sent.
type Tamper = Box<dyn FnMut(&mut Vec<u8>) + Send>;

fn nothing() -> Tamper {
    Box::new(|_| {})
}

/// Damages one message in `odds`.
fn damage(odds: u32, seed: u32) -> Tamper {
    let mut rng = Rng::with_seed(seed.into());
    Box::new(move |bytes| {
        if rng.u32(..odds) == 0 {
            // The start of a message holds its structure; the rest is mostly players.
            let at = rng.usize(..bytes.len().min(200));
            match rng.u8(..4) {
                0 => drop(bytes.splice(at..=at, [252, 255, 255, 255, 255])),
                1 => drop(bytes.splice(at..=at, [253, 255, 255, 255, 255, 255, 255, 255, 255])),
                _ => bytes[at] = rng.u8(..),
            }
        }
    })
}

/// Gives a server's message and its players to `change`, which says whether to send it.
type Change = fn(&mut ServerMessage<'static>, &mut [[u8; 18]]) -> bool;

fn rewrite(change: Change) -> Tamper {
    Box::new(move |bytes| {
        let DecodedMessage { mut message, world } = decode_server(bytes).unwrap();
        let mut players = world.as_ref().map_or(Vec::new(), |world| world.1.into());
        let mut changed = Vec::new();
        if change(&mut message, &mut players) {
            encode(&message, &mut changed);
            if let Some((world, _)) = world {
                changed.extend(encode(&world, &mut Vec::new()));
                changed.extend(players.as_flattened());
            }
        }
        *bytes = changed;
    })
}

struct Tampering<'a>(Option<&'a mut Tamper>, &'a mut dyn Outbox);

impl Outbox for Tampering<'_> {
    fn send(&mut self, connection: ConnectionId, parts: &[&[u8]]) {
        let mut bytes = parts.concat();
        if let Some(tamper) = &mut self.0 {
            tamper(&mut bytes);
        }
        if !bytes.is_empty() {
            self.1.send(connection, &[&bytes]);
        }
    }
}

struct Faulty {
    matches: MatchManager,
    up: Tamper,
    down: Tamper,
    /// The server's messages are sound until then.
    down_from: Time,
    /// It ignores every message from then on.
    deaf_from: Time,
}

fn tamper_with<'a>(down: &'a mut Tamper, is_on: bool, outbox: &'a mut dyn Outbox) -> Tampering<'a> {
    Tampering(is_on.then_some(down), outbox)
}

impl Faulty {
    fn new(world: u32, (up, down): (Tamper, Tamper)) -> Self {
        Self {
            matches: MatchManager::new(Settings::default(), 1, world),
            up,
            down,
            down_from: Time::ZERO,
            deaf_from: Time::from_micros(u64::MAX),
        }
    }
}

impl ServerCore for Faulty {
    fn handle_message(
        &mut self,
        now: Time,
        connection: ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason> {
        let mut bytes = bytes.to_vec();
        (self.up)(&mut bytes);
        if now >= self.deaf_from {
            return Ok(());
        }
        let outbox = &mut tamper_with(&mut self.down, now >= self.down_from, outbox);
        self.matches.handle_message(now, connection, &bytes, outbox)
    }

    fn handle_disconnect(&mut self, connection: ConnectionId) {
        self.matches.handle_disconnect(connection);
    }

    fn next_deadline(&self) -> Option<Time> {
        self.matches.next_deadline()
    }

    fn handle_deadline(&mut self, now: Time, outbox: &mut dyn Outbox) {
        let outbox = &mut tamper_with(&mut self.down, now >= self.down_from, outbox);
        self.matches.handle_deadline(now, outbox);
    }

    fn take_measurements(&mut self) -> Measurements {
        self.matches.take_measurements()
    }
}

/// Gives the totals, and every cause that was reported. `tampers` makes a world's two, one for each
/// direction.
fn play(plan: &Plan, tampers: impl Fn(u32) -> (Tamper, Tamper) + Sync) -> (Measurements, String) {
    play_against(plan, |world| Faulty::new(world, tampers(world)))
}

fn play_against(plan: &Plan, server: impl Fn(u32) -> Faulty + Sync) -> (Measurements, String) {
    let (mut total, mut causes) = (Measurements::default(), String::new());
    run_virtual(
        plan,
        &Shooters::new(ShooterSettings::default()),
        &AtomicBool::new(false),
        |interval| {
            (interval.profiles.values()).for_each(|profile| total.merge(profile));
            causes.extend(interval.causes.into_values());
        },
        server,
        32,
    )
    .unwrap();
    (total, causes)
}

#[test]
fn nonsense_ends_connections_and_every_shot_stays_counted() {
    let both_ways: [fn(u32) -> _; 2] = [
        |world| (damage(25, world), nothing()),
        |world| (nothing(), damage(15, world)),
    ];
    for tampers in both_ways {
        let mut plan = Plan::new(64, Duration::ZERO, Duration::from_secs(60));
        plan.reconnect = Some(Duration::from_millis(50));
        let (total, _) = play(&plan, tampers);
        let count = |name: &str| total.counter(&format!("shots_{name}"));
        let counters = &total.counters;
        assert!(counters["disconnects.malformed"] > 300, "{counters:#?}");
        assert!(count("confirmed") > 300, "{counters:#?}");
        let fates = ["answered", "no_claim", "lost", "in_flight"];
        assert_eq!(count("fired"), fates.map(count).iter().sum::<u64>());
    }
}

#[track_caller]
fn check_found_out(counter: &str, cause: &str, change: Change) {
    let mut plan = Plan::new(16, Duration::ZERO, Duration::from_secs(20));
    plan.reconnect = None;
    let (total, causes) = play(&plan, |_| (nothing(), rewrite(change)));
    assert_eq!(total.counter(counter), 16, "{:#?}", total.counters);
    assert!(causes.contains(cause), "{causes}");
}

#[test]
fn a_server_that_never_answers_pings_or_shots_is_found_out() {
    check_found_out("bots_ignored", "never answered a ping", |message, _| {
        !matches!(message, ServerMessage::Pong { .. })
    });
    check_found_out("bots_ignored", "never answered a shot", |message, _| {
        if let ServerMessage::Snapshot(own) = message {
            own.notices.to_mut().clear();
        }
        true
    });
}

#[test]
fn a_server_that_breaks_the_protocol_is_told_how() {
    check_found_out("disconnects.wrong_version", "version 99", |message, _| {
        if let ServerMessage::Welcome(welcome) = message {
            welcome.version = 99;
        }
        true
    });
    check_found_out("disconnects.malformed", "tick_rate is 144", |message, _| {
        if let ServerMessage::Welcome(welcome) = message {
            welcome.rules.tick_rate = 144;
        }
        true
    });
    check_found_out("disconnects.malformed", "order of id", |_, players| {
        players.reverse();
        true
    });
    check_found_out("disconnects.non_finite", "not finite", |message, _| {
        if let ServerMessage::Pong { .. } = message {
            *message = ServerMessage::Inspection(Inspection {
                shot: 1,
                depth_us: None,
                rewound: vec![[f32::NAN; 7]],
                present: Vec::new(),
            });
        }
        true
    });
}

#[test]
fn silence_counts_even_in_a_runs_last_second() {
    let no_pongs: Change = |message, _| !matches!(message, ServerMessage::Pong { .. });
    let no_snapshots: Change = |message, _| !matches!(message, ServerMessage::Snapshot(_));
    let no_verdicts: Change = |message, _| {
        if let ServerMessage::Snapshot(own) = message {
            own.notices.to_mut().clear();
        }
        true
    };
    let all = ["input_latency", "rtt", "shot_latency"];
    let cases: [(Option<Change>, &[&str]); 5] = [
        (None, &all),
        (Some(|_, _| false), &all),
        (Some(no_snapshots), &["input_latency", "shot_latency"]),
        (Some(no_pongs), &["rtt"]),
        (Some(no_verdicts), &["shot_latency"]),
    ];
    let plan = Plan::new(16, Duration::ZERO, Duration::from_secs(8));
    for (index, (change, missing)) in cases.into_iter().enumerate() {
        for from_ms in [4000, 6900] {
            let from = Time::ZERO + VIRTUAL_EPOCH + Duration::from_millis(from_ms);
            let (total, _) = play_against(&plan, |world| {
                let mut server = Faulty::new(world, (nothing(), change.map_or(nothing(), rewrite)));
                match change {
                    Some(_) => server.down_from = from,
                    None => server.deaf_from = from,
                }
                server
            });
            let case = format!("case {index} from {from_ms} ms: {:#?}", total.counters);
            // Not every bot fires in the last second.
            let fewest = if missing == ["shot_latency"] { 8 } else { 16 };
            assert!(total.counter("bots_ignored") >= fewest, "{case}");
            let unanswered = |metric| total.counter(&format!("unanswered.{metric}"));
            for metric in all {
                assert_eq!(unanswered(metric) > 0, missing.contains(&metric), "{case}");
            }
            assert_eq!(total.counter("shots_lost"), unanswered("shot_latency"));
            if index == 2 {
                let lost =
                    total.counter("snapshots_expected") - total.counter("snapshots_received");
                assert!(lost >= 16 * (8000 - from_ms) / 50, "{case}");
            }
        }
    }
}
