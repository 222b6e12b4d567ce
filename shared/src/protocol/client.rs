//! What a client sends.

use arrayvec::ArrayVec;
use serde::{Deserialize, Serialize};

use super::{MAX_COMMANDS, PlayerId};
use crate::movement::Command;
use crate::rules::{MAX_PELLETS, Weapon};
use crate::screen::Screen;
use lagswarm_base::time::Time;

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
}

/// Asks for a place in a match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Join {
    /// First in every version, so that any server can read it.
    pub version: u16,
    /// The most that this client shows others in the past.
    pub interpolation_ms: u16,
    /// What each life starts with.
    pub weapon: Weapon,
}

/// One packet of play. Its commands run first, then its actions, then its claims.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// From 1, rising by one.
    pub sequence: u32,
    /// The tick of the newest snapshot received.
    pub snapshot: Option<u64>,
    /// How long ago that snapshot arrived.
    pub held_us: u32,
    /// The life that the client believes it is playing.
    pub life: u16,
    /// One for each tick.
    pub commands: ArrayVec<Command, MAX_COMMANDS>,
    /// In order of number.
    pub actions: Vec<Action>,
    /// Projectiles that have landed.
    pub claims: Vec<Claim>,
}

/// Something that a player does once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    /// From 1, and rising. A shot is known by this number.
    pub number: u32,
    /// What it is.
    pub kind: ActionKind,
}

/// The kinds of action.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ActionKind {
    /// Pulls the trigger.
    Fire(Shot),
    /// Starts a reload.
    Reload,
    /// Asks for the pick-up with this index.
    PickUp(u16),
}

/// A pull of the trigger, along the aim of the last command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shot {
    /// What the client believes it holds.
    pub weapon: Weapon,
    /// The client's own eye.
    pub origin: [f32; 3],
    /// What was on its screen.
    pub screen: Screen,
    /// Its estimate of the server's time.
    pub fired_at: Time,
    /// TargetSet it saw a hitscan shot hit.
    pub victims: ArrayVec<PlayerId, MAX_PELLETS>,
}

/// The impacts of one projectile shot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// The number of the action that fired it.
    pub shot: u32,
    /// At least one, in rising order of pellet.
    pub impacts: ArrayVec<Impact, MAX_PELLETS>,
}

/// One projectile that the client saw hit a player.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Impact {
    /// From 0.
    pub pellet: u8,
    /// The step of the flight in which it hit, from 1.
    pub step: u16,
    /// TargetSet it hit.
    pub victim: PlayerId,
}

/// Asks for a victim's boxes as they were when a shot was judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inspect {
    /// A shot of this client's.
    pub shot: u32,
    /// Whose boxes.
    pub victim: PlayerId,
}
