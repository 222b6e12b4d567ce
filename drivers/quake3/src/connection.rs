//! An open connection: the game state, the server's commands, and the snapshots that later ones
//! are changes from.

use std::collections::VecDeque;

use crate::wire::Malformed;
use crate::wire::bits::BitReader;
use crate::wire::channel::{HeaderKind, Netchan};
use crate::wire::command::{ClientHeader, Quake3Command};
use crate::wire::snapshot::{ClientEntities, EntityState, MAX_CLIENTS, Snapshot};

const GAME_STATE: u32 = 2;
const CONFIG_STRING: u32 = 3;
const BASELINE: u32 = 4;
const SERVER_COMMAND: u32 = 5;
const SNAPSHOT: u32 = 7;
const END: u32 = 8;

/// The texts that bots read, by index.
const SERVER_INFO: u32 = 0;
const SYSTEM_INFO: u32 = 1;
const INTERMISSION: u32 = 22;

/// The server bases no snapshot on an older one.
const HELD_SNAPSHOTS: usize = 32;
const MAX_TEXT_BYTES: usize = 1 << 16;

/// What a message means for the game.
#[derive(Debug)]
pub(crate) enum ServerEvent {
    /// A map has been loaded.
    GameState,
    /// The match starts again on the same map.
    Restart,
    Snapshot(Box<Snapshot>),
    Disconnect(String),
}

/// The game state, as the server's commands have changed it since.
pub(crate) struct GameState {
    pub(crate) client: u32,
    /// Whether the match has been decided, after which shots do no damage.
    pub(crate) is_match_over: bool,
    server_info: String,
    system_info: String,
    server_id: u32,
    key: u32,
    baselines: ClientEntities,
}

impl GameState {
    fn empty() -> Self {
        Self {
            client: 0,
            is_match_over: false,
            server_info: String::new(),
            system_info: String::new(),
            server_id: 0,
            key: 0,
            baselines: [None; MAX_CLIENTS],
        }
    }

    /// Returns the value of one of the variables that the server publishes.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        [&self.server_info, &self.system_info]
            .iter()
            .find_map(|info| {
                let parts: Vec<_> = info.split('\\').skip(1).collect();
                let mut pairs = parts.chunks_exact(2);
                Some(pairs.find(|pair| pair[0].eq_ignore_ascii_case(name))?[1])
            })
    }

    fn set_text(&mut self, index: u32, text: &str) {
        match index {
            SERVER_INFO => self.server_info = text.into(),
            SYSTEM_INFO => {
                self.system_info = text.into();
                let id = self.variable("sv_serverid").and_then(|it| it.parse().ok());
                self.server_id = id.map_or(0, i32::cast_unsigned);
            }
            INTERMISSION => self.is_match_over = text == "1",
            _ => {}
        }
    }
}

pub(crate) struct Quake3Connection {
    channel: Netchan,
    pub(crate) state: Option<Box<GameState>>,
    /// The number and the text of the last server command.
    last_command: (u32, Vec<u8>),
    /// The pieces of a long text that have come.
    long_text: String,
    /// Each with its sequence, in order.
    snapshots: VecDeque<(u32, Snapshot)>,
}

impl Quake3Connection {
    pub(crate) fn new(channel: Netchan) -> Self {
        Self {
            channel,
            state: None,
            last_command: (0, Vec::new()),
            long_text: String::new(),
            snapshots: VecDeque::new(),
        }
    }

    pub(crate) fn header_kind(&self) -> Option<HeaderKind> {
        self.channel.header
    }

    /// The sequence of the last whole message.
    pub(crate) fn sequence(&self) -> u32 {
        self.channel.received
    }

    /// Adds what a packet means to `events`, as far as it can be read.
    pub(crate) fn receive(
        &mut self,
        packet: &[u8],
        events: &mut Vec<ServerEvent>,
    ) -> Result<(), Malformed> {
        let Some(payload) = self.channel.receive(packet)? else {
            return Ok(());
        };
        let bits = &mut BitReader::new(&payload);
        bits.read(32)?;
        loop {
            match bits.read(8)? {
                GAME_STATE => {
                    self.read_game_state(bits)?;
                    events.push(ServerEvent::GameState);
                }
                SERVER_COMMAND => {
                    let (number, text) = (bits.read(32)?, bits.text()?);
                    if number > self.last_command.0 {
                        events.extend(self.run_command(&String::from_utf8_lossy(&text))?);
                        self.last_command = (number, text);
                    }
                }
                SNAPSHOT => events.extend(self.read_snapshot(bits)?),
                END => return Ok(()),
                _ => return Err(Malformed("it has a part of an unknown kind")),
            }
        }
    }

    fn read_game_state(&mut self, bits: &mut BitReader<'_>) -> Result<(), Malformed> {
        let (mut state, last_command) = (GameState::empty(), bits.read(32)?);
        loop {
            match bits.read(8)? {
                CONFIG_STRING => {
                    let (index, text) = (bits.read(16)?, bits.text()?);
                    state.set_text(index, &String::from_utf8_lossy(&text));
                }
                BASELINE => {
                    let number = bits.read(10)? as usize;
                    let entity = EntityState::default().read_change(bits)?;
                    if let Some(baseline) = state.baselines.get_mut(number) {
                        *baseline = entity;
                    }
                }
                END => break,
                _ => return Err(Malformed("its game state has an entry of an unknown kind")),
            }
        }
        (state.client, state.key) = (bits.read(32)?, bits.read(32)?);
        (self.state, self.last_command.0) = (Some(Box::new(state)), last_command);
        self.snapshots.clear();
        Ok(())
    }

    fn read_snapshot(
        &mut self,
        bits: &mut BitReader<'_>,
    ) -> Result<Option<ServerEvent>, Malformed> {
        let (sequence, state) = (self.channel.received, self.state.as_ref());
        let base = |age| {
            let mut held = self.snapshots.iter().rev();
            Some(&held.find(|it| sequence - it.0 == age)?.1)
        };
        let baselines = state.map_or(&[None; MAX_CLIENTS], |it| &it.baselines);
        let Some(snapshot) = Snapshot::read(bits, baselines, base)? else {
            return Ok(None);
        };
        if self.snapshots.len() == HELD_SNAPSHOTS {
            self.snapshots.pop_front();
        }
        self.snapshots.push_back((sequence, snapshot.clone()));
        Ok(Some(ServerEvent::Snapshot(Box::new(snapshot))))
    }

    fn run_command(&mut self, line: &str) -> Result<Option<ServerEvent>, Malformed> {
        let (name, rest) = line.trim_end().split_once(' ').unwrap_or((line.trim(), ""));
        let (index, text) = rest.split_once(' ').unwrap_or_default();
        match name {
            "disconnect" => {
                return Ok(Some(ServerEvent::Disconnect(rest.trim_matches('"').into())));
            }
            "cs" | "bcs0" => self.long_text.clear(),
            "bcs1" | "bcs2" => {}
            _ => return Ok(None),
        }
        if self.long_text.len() + text.len() > MAX_TEXT_BYTES {
            return Err(Malformed("the pieces of a text make over 64 KiB"));
        }
        self.long_text += text.trim_matches('"');
        let ("cs" | "bcs2", Ok(index), Some(state)) = (name, index.parse(), &mut self.state) else {
            return Ok(None);
        };
        let old_id = state.server_id;
        state.set_text(index, &self.long_text);
        Ok((state.server_id != old_id).then_some(ServerEvent::Restart))
    }

    /// Returns a packet with these commands, or with none, once the server has sent its first.
    pub(crate) fn packet(&mut self, commands: &[Quake3Command]) -> Option<Vec<u8>> {
        self.wrap(|header| header.with_commands(commands))
    }

    pub(crate) fn goodbye(&mut self) -> Option<Vec<u8>> {
        self.wrap(|header| header.with_goodbye())
    }

    fn wrap(&mut self, write: impl FnOnce(&ClientHeader<'_>) -> Vec<u8>) -> Option<Vec<u8>> {
        let (state, last_sequence) = (self.state.as_ref(), self.channel.received);
        let header = ClientHeader {
            server_id: state.map_or(0, |it| it.server_id),
            last_sequence,
            last_command: (self.last_command.0, &self.last_command.1),
            key: state.map_or(0, |it| it.key),
            has_base: (self.snapshots.back()).is_some_and(|it| it.0 == last_sequence),
        };
        self.channel.wrap(write(&header), &header)
    }
}

#[cfg(test)]
mod tests {
    use lagswarm_bots::driver::audit::Vec3;

    use super::*;

    /// The snapshots of a recording's first match, which has two players on a flat floor.
    fn snapshots(recording: &[u8]) -> Vec<Snapshot> {
        let text: String = recording.iter().copied().map(char::from).collect();
        let challenge: i32 = text.split(' ').nth(1).unwrap().parse().unwrap();
        let mut connection = Quake3Connection::new(Netchan::new(challenge.cast_unsigned(), 0));
        let mut events = Vec::new();
        for packet in text.split("\n--\n").skip(2) {
            let packet: Vec<_> = packet.chars().map(|it| it as u8).collect();
            connection.receive(&packet, &mut events).unwrap();
        }
        let first_match = (events.into_iter()).take_while(|it| !matches!(it, ServerEvent::Restart));
        let snapshots = first_match.filter_map(|event| match event {
            ServerEvent::Snapshot(snapshot) if snapshot.is_in_game => Some(*snapshot),
            _ => None,
        });
        snapshots.collect()
    }

    #[test]
    fn a_real_server_s_snapshots_show_players_who_run() {
        for recording in [
            &include_bytes!("../tests/fixtures/modern.packets")[..],
            include_bytes!("../tests/fixtures/legacy.packets"),
        ] {
            let snapshots = snapshots(recording);
            let other = |it: &Snapshot| it.entities.iter().flatten().next()?.hitbox();
            let (mut own_way, mut other_way) = (0.0, 0.0);
            // The first second has the drop from the spawn point.
            for [older, newer] in snapshots[20..].array_windows() {
                let (player, (center, half)) = (newer.player, other(newer).unwrap());
                assert_eq!(newer.time - older.time, 50);
                assert_eq!(
                    (player.weapon, player.eye_height, player.spawns),
                    (7, 26, 1)
                );
                assert_eq!(half, Vec3::new(15.0, 15.0, 28.0));
                assert!((28.0..=29.0).contains(&center.z), "{center}");
                own_way += player.position.distance(older.player.position);
                other_way += center.distance(other(older).unwrap().0);
            }
            // A player runs 16 units in a frame.
            for step in [own_way, other_way].map(|way| way / (snapshots.len() - 21) as f32) {
                assert!((5.0..17.0).contains(&step), "{step}");
            }
        }
    }
}
