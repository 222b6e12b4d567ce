//! The messages of the reference game. Their bytes follow the order of fields and variants here,
//! so any change to either needs a new [`VERSION`].

mod client;
mod server;

pub use crate::player_snapshot::PlayerId;
pub use crate::refusal::Refusal;
pub use client::{
    Action, ActionKind, Claim, ClientMessage, Impact, Input, Inspect, Join, MAX_COMMANDS,
    ShotRequest, SnapshotGap,
};
pub use server::{
    Inspection, MatchEvent, MatchPhase, MatchState, Notice, OwnerSnapshot, PelletHit,
    ServerMessage, ShotOutcome, ShotResult, TracedShot, Welcome, WorldSnapshot,
};

/// The version of the protocol that this build speaks.
pub const VERSION: u16 = 1;
/// The longest message that a client may send.
pub const MAX_CLIENT_MESSAGE_BYTES: usize = 4096;
/// The most projectile shots that one player can have unclaimed.
pub const MAX_PROJECTILES: usize = 32;
/// The longest interpolation delay that a client may declare.
pub const MAX_INTERPOLATION_MS: u16 = 1000;
/// How near a player must be to take a pick-up, in metres.
pub const PICKUP_REACH: f32 = 2.0;
