//! A tiny shooter's server, with one sphere for each player and a rewind that can be wrong.

use std::collections::BTreeMap;
use std::time::Duration;

use lagswarm::Time;
use lagswarm::audit::Vec3;
use lagswarm_metrics::{DisconnectReason, Measurements};
use lagswarm_net::{ConnectionId, Outbox, ServerCore};
use serde::{Deserialize, Serialize};

pub(crate) const RADIUS: f32 = 0.5;
pub(crate) const INTERPOLATION_MS: f64 = 100.0;

#[derive(Serialize, Deserialize)]
pub(crate) enum FromServer {
    Welcome(u32),
    State(f64, Vec<(u32, [f32; 3])>),
    Verdict(u64, Option<u32>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FromBot {
    Join,
    /// Answers the snapshot of this time at once.
    Ack(f64),
    Fire {
        number: u64,
        origin: [f32; 3],
        direction: [f32; 3],
        seen_ms: f64,
    },
}

/// What the server knows when a shot arrives.
pub(crate) struct ShotTimes {
    pub(crate) now_ms: f64,
    pub(crate) seen_ms: f64,
    pub(crate) round_trip_ms: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct Game {
    /// The moment at which it judges a shot, or `None` to call it a miss.
    pub(crate) rewind: fn(&ShotTimes) -> Option<f64>,
    pub(crate) speed: f64,
    pub(crate) snapshot_us: u64,
    /// Whether it loses a fifth of its snapshots.
    pub(crate) is_lossy: bool,
}

pub(crate) struct SphereServer {
    game: Game,
    round_trips_ms: BTreeMap<u32, Option<f64>>,
    next_snapshot: Option<Time>,
}

fn millis(time: Time) -> f64 {
    time.as_micros() as f64 / 1e3
}

impl SphereServer {
    pub(crate) fn new(game: Game) -> Self {
        Self {
            game,
            round_trips_ms: BTreeMap::new(),
            next_snapshot: None,
        }
    }

    /// Each player runs in a circle of its own. Between snapshots it moves in a straight line.
    fn position(&self, id: u32, time_ms: f64) -> Vec3 {
        let (id, period_ms) = (f64::from(id), self.game.snapshot_us as f64 / 1e3);
        let radius = 2.0 + id % 3.0 * 0.7;
        let at = |snapshot: f64| {
            let angle = id + snapshot * period_ms / 1e3 * self.game.speed / radius;
            let x = id % 4.0 * 9.0 + radius * angle.cos();
            Vec3::new(
                x as f32,
                1.0,
                ((id / 4.0).floor() * 9.0 + radius * angle.sin()) as f32,
            )
        };
        let snapshot = time_ms / period_ms;
        at(snapshot.floor()).lerp(at(snapshot.floor() + 1.0), snapshot.fract() as f32)
    }

    fn trace(&self, shooter: u32, time_ms: f64, origin: Vec3, direction: Vec3) -> Option<u32> {
        let others = self.round_trips_ms.keys().filter(|&&id| id != shooter);
        let hits = others.filter_map(|&id| {
            let offset = self.position(id, time_ms) - origin;
            let along = offset.dot(direction);
            let inside = RADIUS * RADIUS - (offset - direction * along).length_squared();
            (along > 0.0 && inside >= 0.0).then(|| (along - inside.sqrt(), id))
        });
        Some(hits.min_by(|a, b| a.0.total_cmp(&b.0))?.1)
    }
}

fn send(outbox: &mut dyn Outbox, id: u32, message: &FromServer) {
    outbox.send(ConnectionId(id), &[&rmp_serde::to_vec(message).unwrap()]);
}

impl ServerCore for SphereServer {
    fn handle_message(
        &mut self,
        now: Time,
        ConnectionId(id): ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason> {
        let round_trip_ms = self.round_trips_ms.entry(id).or_default();
        match rmp_serde::from_slice(bytes).unwrap() {
            FromBot::Join => {
                let next = now.as_micros().next_multiple_of(self.game.snapshot_us);
                self.next_snapshot.get_or_insert(Time::from_micros(next));
                send(outbox, id, &FromServer::Welcome(id));
            }
            FromBot::Ack(sent_ms) => {
                let sample = millis(now) - sent_ms;
                *round_trip_ms = Some(round_trip_ms.map_or(sample, |it| it + (sample - it) / 16.0));
            }
            FromBot::Fire {
                number,
                origin,
                direction,
                seen_ms,
            } => {
                let times = ShotTimes {
                    now_ms: millis(now),
                    seen_ms,
                    round_trip_ms: round_trip_ms.unwrap_or(0.0),
                };
                let trace = |time_ms| self.trace(id, time_ms, origin.into(), direction.into());
                let victim = (self.game.rewind)(&times).and_then(trace);
                send(outbox, id, &FromServer::Verdict(number, victim));
            }
        }
        Ok(())
    }

    fn handle_disconnect(&mut self, connection: ConnectionId) {
        self.round_trips_ms.remove(&connection.0);
    }

    fn next_deadline(&self) -> Option<Time> {
        self.next_snapshot
    }

    fn handle_deadline(&mut self, now: Time, outbox: &mut dyn Outbox) {
        let Some(due) = self.next_snapshot.filter(|&due| due <= now) else {
            return;
        };
        self.next_snapshot = Some(due + Duration::from_micros(self.game.snapshot_us));
        let ids = || self.round_trips_ms.keys().copied();
        let players = ids().map(|id| (id, self.position(id, millis(due)).to_array()));
        let state = FromServer::State(millis(due), players.collect());
        for id in ids() {
            let luck = lagswarm_base::seed::derive(due.as_micros(), id.into());
            if !(self.game.is_lossy && luck.is_multiple_of(5)) {
                send(outbox, id, &state);
            }
        }
    }

    fn take_measurements(&mut self) -> Measurements {
        Measurements::default()
    }
}
