//! A small server with the protocol and the railgun, and no walls. A script gives it its faults.

use std::collections::{BTreeMap, VecDeque};
use std::f32::consts::TAU;
use std::time::Duration;

use fastrand::Rng;
use lagswarm_bots::driver::Time;
use lagswarm_bots::driver::audit::Vec3;
use lagswarm_bots::engine::VIRTUAL_EPOCH;
use lagswarm_metrics::{DisconnectReason, Measurements};
use lagswarm_net::{ConnectionId, Outbox, ServerCore};

use crate::handshake::OUT_OF_BAND;
use crate::wire::Malformed;
use crate::wire::bits::{BitReader, BitWriter};
use crate::wire::tables::{FieldKind, TABLES};

const CHALLENGE: i32 = -77;
const KEY: u32 = 0x5EED;
const FRAME_MS: i32 = 50;

#[derive(Clone, Copy)]
pub(super) enum ScriptedEvent {
    Restart,
    MapChange,
    /// Everyone gets this server command.
    Command(&'static str),
    IgnoreCommands,
}

#[derive(Clone)]
pub(super) struct ServerScript {
    /// `NUMBER` stands for the client's.
    pub(super) challenge_answer: &'static str,
    pub(super) connect_answer: &'static str,
    pub(super) variables: &'static str,
    pub(super) rewinds: bool,
    pub(super) is_lethal: bool,
    /// The share of packets in which a byte is changed.
    pub(super) damage: f32,
    /// Each with its second of the run.
    pub(super) events: VecDeque<(u64, ScriptedEvent)>,
}

impl Default for ServerScript {
    fn default() -> Self {
        Self {
            challenge_answer: "challengeResponse -77 NUMBER 71",
            connect_answer: "connectResponse",
            variables: r"\mapname\room\g_gametype\0",
            rewinds: true,
            is_lethal: false,
            damage: 0.0,
            events: VecDeque::new(),
        }
    }
}

#[derive(Default)]
struct ScriptedPlayer {
    command_time: i32,
    position: Vec3,
    speed: f32,
    weapon_time: i32,
    hits: u32,
    spawns: u32,
    died: Option<i32>,
    /// Where the frames of this life had it.
    history: Vec<(i32, Vec3)>,
}

#[derive(Default)]
struct ScriptedClient {
    sent: u32,
    /// The sequence of its last game state.
    game_state: Option<u32>,
    /// The server commands, and how many it has acknowledged.
    commands: Vec<String>,
    acknowledged: usize,
    player: Option<ScriptedPlayer>,
}

pub(super) struct ScriptedServer {
    script: ServerScript,
    clients: BTreeMap<u32, ScriptedClient>,
    id: u32,
    /// The first id on this map.
    map_id: u32,
    time: i32,
    next_frame: Time,
    ignores_commands: bool,
    measured: Measurements,
    rng: Rng,
}

impl ScriptedPlayer {
    fn spawn(&mut self, number: u32) {
        let [x, y] = [number % 3, number / 3].map(|it| 180.0 * it as f32);
        (self.position, self.died) = (Vec3::new(x, y, 24.125), None);
        self.spawns += 1;
        self.history.clear();
    }

    fn position_at(&self, time: i32) -> Option<Vec3> {
        let after = self.history.partition_point(|it| it.0 <= time);
        let (older, from) = self.history[after.checked_sub(1)?];
        let to = self.history.get(after).map_or(from, |it| it.1);
        Some(from.lerp(to, (time - older) as f32 / FRAME_MS as f32))
    }
}

impl ScriptedServer {
    pub(super) fn new(script: ServerScript) -> Self {
        Self {
            script,
            clients: BTreeMap::new(),
            id: 1,
            map_id: 1,
            time: 60_000,
            next_frame: Time::ZERO + VIRTUAL_EPOCH,
            ignores_commands: false,
            measured: Measurements::default(),
            rng: Rng::with_seed(1),
        }
    }

    fn read(&mut self, number: u32, payload: &[u8]) -> Result<(), Malformed> {
        let Some(client) = self.clients.get_mut(&number) else {
            return Ok(());
        };
        let bits = &mut BitReader::new(payload);
        let (id, sequence, acknowledged) = (bits.read(32)?, bits.read(32)?, bits.read(32)?);
        client.acknowledged = acknowledged as usize;
        let kind = bits.read(8)?;
        if kind == 4 {
            self.measured.count("goodbyes", 1);
            self.clients.remove(&number);
            return Ok(());
        } else if id < self.map_id && client.game_state < Some(sequence) {
            client.game_state = None;
        }
        if id != self.id || kind == 5 || self.ignores_commands {
            return Ok(());
        }
        let last = client.commands.iter().take(client.acknowledged).next_back();
        let text = last.into_iter().flat_map(|it| it.bytes().take(32));
        let hash: u32 = text.zip(119..).map(|(t, i)| u32::from(t) * i).sum();
        let key = KEY ^ sequence ^ hash ^ hash >> 10 ^ hash >> 20;
        let (mut time, mut fields) = (0, [0; 8]);
        for _ in 0..bits.read(8)? {
            time = match bits.flag()? {
                true => time + bits.read(8)?,
                false => bits.read(32)?,
            };
            let has_changed = bits.flag()?;
            for (field, width) in fields.iter_mut().zip([16, 16, 16, 8, 8, 8, 16, 8]) {
                if has_changed && bits.flag()? {
                    *field = (bits.read(width)? ^ key ^ time) & ((1 << width) - 1);
                }
            }
            self.run_command(number, time.cast_signed(), fields);
        }
        Ok(())
    }

    fn run_command(&mut self, number: u32, time: i32, fields: [u32; 8]) {
        let player = &mut self.clients.get_mut(&number).unwrap().player;
        let player = player.get_or_insert_with(|| {
            let mut player = ScriptedPlayer::default();
            player.spawn(number);
            player
        });
        if time <= player.command_time {
            return;
        }
        let step = (time - std::mem::replace(&mut player.command_time, time)).min(200);
        let ([pitch, yaw], fires) = (
            [0, 1].map(|it| fields[it] as f32 * TAU / 65536.0),
            fields[6],
        );
        player.weapon_time = (player.weapon_time - step).max(0);
        if let Some(died) = player.died {
            if fires == 1 && time > died + 1700 {
                player.spawn(number);
                player.weapon_time = 1000;
            }
            return;
        }
        let (way, bound) = (Vec3::new(yaw.cos(), yaw.sin(), 0.0), Vec3::splat(900.0));
        player.speed = fields[3] as f32 / 127.0 * 0.32;
        player.position = (player.position + way * player.speed * step as f32).clamp(-bound, bound);
        if fires != 1 || player.weapon_time > 0 {
            return;
        }
        player.weapon_time = 1500;
        let direction = way * pitch.cos() - Vec3::Z * pitch.sin();
        let start = (player.position.trunc() + Vec3::Z * 26.0 + direction * 14.0).trunc();
        let (time, mut hits) = (if self.script.rewinds { time } else { self.time }, 0);
        let others = self.clients.iter_mut().filter(|it| *it.0 != number);
        for other in others.filter_map(|it| it.1.player.as_mut()) {
            let Some(place) = other.position_at(time).filter(|_| other.died.is_none()) else {
                continue;
            };
            let corners = [Vec3::new(-15.0, -15.0, -24.0), Vec3::new(15.0, 15.0, 32.0)];
            let [a, b] = corners.map(|corner| (place + corner - start) / direction);
            if a.min(b).max_element().max(0.0) <= a.max(b).min_element() {
                hits += 1;
                other.died = self.script.is_lethal.then_some(self.time);
                self.measured.count("kills", self.script.is_lethal.into());
            }
        }
        let shooter = self.clients.get_mut(&number).unwrap().player.as_mut();
        shooter.unwrap().hits += hits;
    }

    fn run_event(&mut self, event: ScriptedEvent) {
        let mut command = None;
        match event {
            ScriptedEvent::Restart => {
                (self.id, self.time) = (self.id + 1, self.time + 400);
                command = Some(format!("cs 1 \"\\sv_serverid\\{}\"\n", self.id));
                self.clients.values_mut().for_each(|it| it.player = None);
            }
            ScriptedEvent::MapChange => {
                (self.id, self.map_id, self.time) = (self.id + 1, self.id + 1, 500);
                for client in self.clients.values_mut() {
                    (client.player, client.game_state) = (None, None);
                }
            }
            ScriptedEvent::Command(text) => command = Some(text.into()),
            ScriptedEvent::IgnoreCommands => self.ignores_commands = true,
        }
        for client in self.clients.values_mut() {
            client.commands.extend(command.clone());
        }
    }

    fn message(&self, number: u32) -> Vec<u8> {
        let (client, mut bits) = (&self.clients[&number], BitWriter::default());
        let write = |bits: &mut BitWriter, values: &[(u32, u32)]| {
            values.iter().for_each(|it| bits.write(it.0, it.1));
        };
        bits.write(0, 32);
        for (count, text) in (1..).zip(&client.commands).skip(client.acknowledged) {
            write(&mut bits, &[(5, 8), (count, 32)]);
            bits.text(text.as_bytes());
        }
        if client.game_state.is_none() {
            write(&mut bits, &[(2, 8), (client.commands.len() as u32, 32)]);
            // The last text makes the message need fragments.
            let (id, long) = (format!(r"\sv_serverid\{}", self.id), "x".repeat(2000));
            for (index, text) in (0..).zip([self.script.variables, &id, &long]) {
                write(&mut bits, &[(3, 8), (index, 16)]);
                bits.text(text.as_bytes());
            }
            write(&mut bits, &[(8, 8), (number, 32), (KEY, 32), (8, 8)]);
            return bits.finish();
        }
        let flags = if client.player.is_some() { 0 } else { 2 };
        let time = self.time.cast_unsigned();
        write(&mut bits, &[(7, 8), (time, 32), (0, 8), (flags, 8), (0, 8)]);
        let absent = ScriptedPlayer::default();
        let own = client.player.as_ref().unwrap_or(&absent);
        let [x, y, z] = own.position.to_array().map(f32::to_bits);
        let [time, weapon_time] = [own.command_time, own.weapon_time].map(i32::cast_unsigned);
        let moves = [(0, time), (1, x), (2, y), (9, z), (4, own.speed.to_bits())];
        let fields = [&moves[..], &[(8, weapon_time), (28, 26), (41, 7)]].concat();
        write_record(&mut bits, &TABLES.player_fields, &fields, 1);
        let health = if own.died.is_some() { 0 } else { 100 };
        write(&mut bits, &[(3, 2), (1, 16), (health, 16)]);
        write(
            &mut bits,
            &[(1, 1), (0x12, 16), (own.hits, 16), (own.spawns, 16)],
        );
        write(&mut bits, &[(1, 1), (1 << 7, 16), (999, 16), (0, 1)]);
        for (&id, other) in self.clients.iter().filter(|it| *it.0 != number) {
            let Some(other) = &other.player else {
                continue;
            };
            let [x, y, z] = other.position.trunc().to_array().map(f32::to_bits);
            let flags = u32::from(other.died.is_some()) + other.spawns % 2 * 4;
            let fields = [
                (1, x),
                (2, y),
                (5, z),
                (11, 1),
                (17, flags),
                (27, 0x40_180F),
            ];
            write(&mut bits, &[(id, 10), (2, 2)]);
            write_record(&mut bits, &TABLES.entity_fields, &fields, 2);
        }
        write(&mut bits, &[(1023, 10), (8, 8)]);
        bits.finish()
    }
}

/// Each value follows so many bits of 1.
fn write_record(bits: &mut BitWriter, kinds: &[FieldKind], values: &[(usize, u32)], ones: u32) {
    bits.write(kinds.len() as u32, 8);
    for (index, kind) in kinds.iter().enumerate() {
        let Some(&(_, value)) = values.iter().find(|it| it.0 == index) else {
            bits.flag(false);
            continue;
        };
        bits.write(u32::MAX, ones);
        match *kind {
            FieldKind::Unsigned(width) | FieldKind::Signed(width) => bits.write(value, width),
            FieldKind::Float => {
                bits.flag(true);
                bits.write(value, 32);
            }
        }
    }
}

impl ServerCore for ScriptedServer {
    fn handle_message(
        &mut self,
        _: Time,
        connection: ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason> {
        let Some(line) = bytes.strip_prefix(OUT_OF_BAND) else {
            self.read(connection.0, &bytes[10..]).unwrap();
            return Ok(());
        };
        let line = String::from_utf8_lossy(line);
        let answer = match line.split(' ').collect::<Vec<_>>()[..] {
            ["getchallenge", number, _] => self.script.challenge_answer.replace("NUMBER", number),
            _ => self.script.connect_answer.into(),
        };
        if answer == "connectResponse" {
            self.clients.insert(connection.0, ScriptedClient::default());
        }
        outbox.send(connection, &[OUT_OF_BAND, answer.as_bytes()]);
        Ok(())
    }

    fn handle_disconnect(&mut self, connection: ConnectionId) {
        self.clients.remove(&connection.0);
    }

    fn next_deadline(&self) -> Option<Time> {
        Some(self.next_frame)
    }

    fn handle_deadline(&mut self, now: Time, outbox: &mut dyn Outbox) {
        self.next_frame = now + Duration::from_millis(FRAME_MS as u64);
        self.time += FRAME_MS;
        let second = (now - VIRTUAL_EPOCH - Time::ZERO).as_secs();
        if let Some((_, event)) = self.script.events.pop_front_if(|it| it.0 <= second) {
            self.run_event(event);
        }
        for number in Vec::from_iter(self.clients.keys().copied()) {
            let (message, client) = (self.message(number), self.clients.get_mut(&number).unwrap());
            if let Some(player) = &mut client.player {
                player.history.push((self.time, player.position.trunc()));
            }
            client.sent += 1;
            client.game_state.get_or_insert(client.sent);
            let check = CHALLENGE ^ CHALLENGE.wrapping_mul(client.sent.cast_signed());
            let is_split = message.len() > 1300;
            for (offset, part) in (0_u16..).step_by(1300).zip(message.chunks(1300)) {
                let sequence = client.sent | u32::from(is_split) << 31;
                let mut packet = [sequence.to_le_bytes(), check.to_le_bytes()].concat();
                if is_split {
                    packet.extend([offset, part.len() as u16].map(u16::to_le_bytes).concat());
                }
                packet.extend(part);
                if self.rng.f32() < self.script.damage {
                    let index = self.rng.usize(4..packet.len());
                    packet[index] = self.rng.u8(..);
                }
                outbox.send(ConnectionId(number), &[&packet]);
            }
        }
    }

    fn take_measurements(&mut self) -> Measurements {
        std::mem::take(&mut self.measured)
    }
}
