//! What a client sends.

use arrayvec::ArrayVec;
use lagswarm_base::time::Time;
use serde::{Deserialize, Serialize};

use crate::movement::UserCommand;
use crate::player_snapshot::PlayerId;
use crate::rules::{MAX_PELLETS, Weapon};
use crate::screen_time::ScreenTime;

/// The most commands in one input.
pub const MAX_COMMANDS: usize = 32;

/// Any message from a client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(
    clippy::large_enum_variant,
    reason = "nearly every message is the large one"
)]
pub enum ClientMessage {
    /// The first message.
    Join(Join),
    /// Asks for the server's time, and carries the client's.
    Ping(Time),
    /// What the player did.
    Input(Input),
    /// Asks how the server saw a recent shot's victim.
    Inspect(Inspect),
    /// Over UDP: says that snapshots went missing, before any input that names the next one.
    Missed(SnapshotGap),
}

/// Two snapshots that follow each other on a client's screen, because none between them came.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotGap {
    /// The tick of the snapshot before the gap.
    pub older: u64,
    /// The tick of the snapshot after it.
    pub newer: u64,
}

/// Asks for a place in a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Join {
    /// The protocol's version. It comes first in every version, so that any server can read it.
    pub version: u16,
    /// The longest interpolation delay that this client will use.
    pub interpolation_ms: u16,
    /// The weapon that the player starts each life with.
    pub weapon: Weapon,
}

/// One packet of input. Its commands run first, then its actions, then its claims.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// The input's number, which starts at 1 and rises by one.
    pub sequence: u32,
    /// The tick of the newest snapshot received.
    pub snapshot: Option<u64>,
    /// How long ago that snapshot arrived.
    pub held_us: u32,
    /// The life that the client believes it is playing.
    pub life: u16,
    /// One command for each tick.
    pub commands: ArrayVec<UserCommand, MAX_COMMANDS>,
    /// The actions, in order of their numbers.
    pub actions: Vec<Action>,
    /// Projectiles that have landed.
    pub claims: Vec<Claim>,
}

/// Something that a player does once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    /// The action's number, which starts at 1 and rises. It also identifies a shot.
    pub number: u32,
    /// What the player does.
    pub kind: ActionKind,
}

/// The kinds of action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ActionKind {
    /// Pulls the trigger.
    Fire(ShotRequest),
    /// Starts a reload.
    Reload,
    /// Asks for the pick-up with this index.
    PickUp(u16),
}

/// A pull of the trigger, along the aim of the last command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShotRequest {
    /// The weapon that the client believes it holds.
    pub weapon: Weapon,
    /// The position of the player's eye, as the client predicted it.
    pub origin: [f32; 3],
    /// The moment that the client's screen showed.
    pub screen: ScreenTime,
    /// The client's estimate of the server's time at the trigger.
    pub fired_at: Time,
    /// The players whom the client saw a hitscan shot hit.
    pub victims: ArrayVec<PlayerId, MAX_PELLETS>,
}

/// The impacts of one projectile shot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// The number of the action that fired it.
    pub shot: u32,
    /// There is at least one impact, and they are in rising order of pellet.
    pub impacts: ArrayVec<Impact, MAX_PELLETS>,
}

/// One projectile that the client saw hit a player.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Impact {
    /// The pellet's index, from 0.
    pub pellet: u8,
    /// The step of the flight in which it hit, from 1.
    pub step: u16,
    /// The player whom it hit.
    pub victim: PlayerId,
}

/// Asks for a victim's boxes as they were when a shot was judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inspect {
    /// The number of one of this client's shots.
    pub shot: u32,
    /// The player whose boxes are wanted.
    pub victim: PlayerId,
}
