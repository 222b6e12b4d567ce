//! A server for `[driver.shooter]` that shares no habit with the Socket.IO example. It speaks
//! MessagePack, counts ticks, keys its players by string id, measures in centimetres with Z up, has
//! capsules, and says only hit or miss unless it is asked for more.

use std::collections::{BTreeMap, VecDeque};

use glam::DVec3;
use lagswarm::Time;
use lagswarm_metrics::{DisconnectReason, Measurements};
use lagswarm_net::{ConnectionId, Outbox, ServerCore};
use serde_json::{Map, Value, json};

const TICK_US: u64 = 15_625;
const TICKS_PER_SNAPSHOT: u64 = 3;
const HISTORY_FRAMES: usize = 40;
const RADIUS: f64 = 35.0;
const HALF_LENGTH: f64 = 55.0;

#[derive(Clone, Copy, Default)]
pub(crate) struct CapsuleRules {
    pub(crate) error_ms: f64,
    /// Whether players are where their own `move` messages put them.
    pub(crate) is_moved_by_bots: bool,
    /// Whether it ignores the height of a shot, as a game seen from above does.
    pub(crate) is_flat: bool,
    /// Whether verdicts name the victim, and travel in a list in the next snapshot.
    pub(crate) batches: bool,
    /// Whether every third player is dead, and so cannot be hit.
    pub(crate) has_corpses: bool,
    pub(crate) refuses: bool,
    pub(crate) is_deaf: bool,
}

#[derive(Default)]
struct CapsulePlayer {
    moved_to: Option<DVec3>,
    verdicts: Vec<Value>,
}

#[derive(Default)]
pub(crate) struct CapsuleServer {
    rules: CapsuleRules,
    players: BTreeMap<u32, CapsulePlayer>,
    history: VecDeque<(f64, BTreeMap<u32, DVec3>)>,
    next_tick: Option<u64>,
}

fn name(id: u32) -> String {
    format!("p-{id}")
}

fn send(outbox: &mut dyn Outbox, id: u32, message: &Value) {
    outbox.send(ConnectionId(id), &[&rmp_serde::to_vec(message).unwrap()]);
}

impl CapsuleServer {
    pub(crate) fn new(rules: CapsuleRules) -> Self {
        Self {
            rules,
            ..Self::default()
        }
    }

    fn is_alive(&self, id: u32) -> bool {
        !(self.rules.has_corpses && id.is_multiple_of(3))
    }

    fn position(&self, id: u32, tick: f64) -> DVec3 {
        let (number, seconds) = (f64::from(id), tick * TICK_US as f64 / 1e6);
        let (sin, cos) = (number + seconds * (1.4 + number % 3.0 * 0.2)).sin_cos();
        let home = DVec3::new(number % 4.0, (number / 4.0).floor(), 0.1) * 900.0;
        let running = home + DVec3::new(cos, sin, 0.0) * 250.0;
        self.players[&id].moved_to.unwrap_or(running)
    }

    fn rewound(&self, id: u32, tick: f64) -> Option<DVec3> {
        let after = self.history.partition_point(|frame| frame.0 <= tick);
        let (older, from) = self.history.get(after.checked_sub(1)?)?;
        let (newer, to) = self.history.get(after).unwrap_or(&self.history[after - 1]);
        let (from, weight) = (from.get(&id)?, (tick - older) / (newer - older).max(1.0));
        Some(from.lerp(*to.get(&id).unwrap_or(from), weight))
    }

    /// It steps along the ray by the distance to the nearest surface, which the audit does not.
    fn trace(&self, shooter: u32, tick: f64, mut point: DVec3, direction: DVec3) -> Option<u32> {
        let others = (self.players.keys()).filter(|&&id| id != shooter && self.is_alive(id));
        let others: Vec<_> = others
            .filter_map(|&id| Some((id, self.rewound(id, tick)?)))
            .collect();
        for _ in 0..20_000 {
            let gaps = others.iter().map(|&(id, center)| {
                let offset = point - center;
                let height = offset.z - offset.z.clamp(-HALF_LENGTH, HALF_LENGTH);
                (offset.with_z(height).length() - RADIUS, id)
            });
            match gaps.min_by(|a, b| a.0.total_cmp(&b.0))? {
                (..1e-5, id) => return Some(id),
                (1e5.., _) => break,
                (gap, _) => point += direction * gap,
            }
        }
        None
    }

    fn judge(&self, id: u32, shot: &Value) -> Value {
        let vector = |value: &Value| DVec3::from([0, 1, 2].map(|it| value[it].as_f64().unwrap()));
        let (mut origin, mut direction) = (vector(&shot["from"]), vector(&shot["dir"]));
        if self.rules.is_flat {
            (origin.z, direction.z) = (90.0, 0.0);
        }
        let tick = shot["tick"].as_f64().unwrap() + self.rules.error_ms * 1e3 / TICK_US as f64;
        let victim = self.trace(id, tick, origin, direction.normalize());
        match victim {
            _ if self.rules.refuses => json!({"shot": shot["n"], "why": "no_ammo"}),
            Some(victim) if self.rules.batches => json!({"shot": shot["n"], "who": name(victim)}),
            _ => json!({"shot": shot["n"], "ok": victim.is_some(), "damage": 25}),
        }
    }
}

impl ServerCore for CapsuleServer {
    fn handle_message(
        &mut self,
        now: Time,
        ConnectionId(id): ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason> {
        let message: Value = rmp_serde::from_slice(bytes).unwrap();
        let player = self.players.entry(id).or_default();
        match message["k"].as_str().unwrap() {
            "join" => {
                (self.next_tick).get_or_insert(now.as_micros().div_ceil(TICK_US));
                send(outbox, id, &json!({"you": name(id)}));
            }
            "move" if self.rules.is_moved_by_bots => {
                let [x, y] = ["x", "y"].map(|axis| message[axis].as_f64().unwrap());
                player.moved_to = Some(DVec3::new(x, y, 90.0));
            }
            "fire" if !self.rules.is_deaf => match self.judge(id, &message) {
                verdict if self.rules.batches => {
                    self.players.entry(id).or_default().verdicts.push(verdict);
                }
                verdict => send(outbox, id, &verdict),
            },
            _ => {}
        }
        Ok(())
    }

    fn handle_disconnect(&mut self, connection: ConnectionId) {
        self.players.remove(&connection.0);
    }

    fn next_deadline(&self) -> Option<Time> {
        Some(Time::from_micros(self.next_tick? * TICK_US))
    }

    fn handle_deadline(&mut self, _: Time, outbox: &mut dyn Outbox) {
        let Some(tick) = self.next_tick else { return };
        self.next_tick = Some(tick + TICKS_PER_SNAPSHOT);
        let ids = self.players.keys();
        let frame: BTreeMap<_, _> = ids
            .map(|&id| (id, self.position(id, tick as f64)))
            .collect();
        let describe = |(&id, at): (&u32, &DVec3)| {
            let at = json!({"x": at.x, "y": at.y, "z": at.z});
            (name(id), json!({"at": at, "alive": self.is_alive(id)}))
        };
        let pawns: Map<_, _> = frame.iter().map(describe).collect();
        let mut snapshot = json!({"tick": tick, "rate": 64, "pawns": pawns});
        for (&id, player) in &mut self.players {
            snapshot["shots"] = std::mem::take(&mut player.verdicts).into();
            send(outbox, id, &snapshot);
        }
        if self.history.len() == HISTORY_FRAMES {
            self.history.pop_front();
        }
        self.history.push_back((tick as f64, frame));
    }

    fn take_measurements(&mut self) -> Measurements {
        Measurements::default()
    }
}
