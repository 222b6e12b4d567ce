//! What the server sends.

use std::borrow::Cow;
use std::time::Duration;

use arrayvec::ArrayVec;
use lagswarm_base::time::Time;
use serde::{Deserialize, Serialize};

use crate::arena::Arena;
use crate::movement::PlayerBody;
use crate::player_snapshot::PlayerId;
use crate::refusal::Refusal;
use crate::rules::{MAX_PELLETS, Rules};
use crate::weapon_state::WeaponState;

/// Any message from the server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ServerMessage<'a> {
    /// The answer to a join.
    Welcome(Box<Welcome>),
    /// The answer to a ping, sent at once.
    Pong {
        /// The time that the ping carried.
        client_time: Time,
        /// When the server read the ping.
        server_time: Time,
    },
    /// The owner's part of a snapshot. A [`WorldSnapshot`] and the players' snapshots follow in the
    /// same message.
    Snapshot(OwnerSnapshot<'a>),
    /// The answer to an inspect.
    Inspection(Inspection),
    /// Over UDP: the two lists of a snapshot, which must arrive even if the snapshot does not.
    Events {
        /// What only this player is told.
        notices: Cow<'a, [Notice]>,
        /// What every player is told.
        events: Cow<'a, [MatchEvent]>,
    },
}

/// All that a client needs in order to join a match at any point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Welcome {
    /// The version that the server will speak.
    pub version: u16,
    /// The id of the client's player.
    pub player: PlayerId,
    /// The seed from which this connection's pellet directions are derived.
    pub seed: u64,
    /// When the match's tick 0 falls, on the server's clock.
    pub first_tick: Time,
    /// How far back a shot may reach.
    pub max_rewind_ms: u32,
    /// How much older a shot's screen may be than the round trip explains.
    pub slack_ms: u32,
    /// The game's rules.
    pub rules: Rules,
    /// The level.
    pub arena: Arena,
    /// The match's phase.
    pub state: MatchState,
    /// The scores so far, and the pick-ups that have been taken.
    pub events: Vec<MatchEvent>,
}

/// The part of a snapshot that goes only to the player whom it describes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnerSnapshot<'a> {
    /// The last input that has run; 0 before the first.
    pub input: u32,
    /// The last action that has run or been refused; 0 before the first.
    pub action: u32,
    /// The number of the player's life, which rises with each respawn.
    pub life: u16,
    /// The player's health, which is 0 when dead.
    pub health: u32,
    /// The position and movement after that input.
    pub body: PlayerBody,
    /// The weapon after that input.
    pub weapon_state: WeaponState,
    /// What has happened since the last snapshot.
    pub notices: Cow<'a, [Notice]>,
}

/// An event that only one player is told about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// What became of a hitscan shot or a claim.
    Verdict(ShotResult),
    /// The reload or pick-up with this number had no effect.
    Declined(u32),
    /// Rewind is now on, or off, for this connection. It starts on.
    Rewind(bool),
}

/// The server's answer to a shot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShotResult {
    /// The number of the action that fired it.
    pub shot: u32,
    /// What became of it.
    pub outcome: ShotOutcome,
}

/// What became of a shot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ShotOutcome {
    /// It was not traced.
    Refused(Refusal),
    /// It was traced.
    Traced(TracedShot),
}

/// What tracing a shot found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TracedShot {
    /// It was judged in the present, because of the connection's round trip.
    pub high_ping: bool,
    /// It reached back too far, and was judged at the limit.
    pub clamped: bool,
    /// It harmed a victim who, in the present, was behind a wall.
    pub behind_cover: bool,
    /// The pellets that hit a player.
    pub hits: ArrayVec<PelletHit, MAX_PELLETS>,
}

/// One pellet that hit a player.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PelletHit {
    /// The pellet's index, from 0.
    pub pellet: u8,
    /// The player who was hit.
    pub victim: PlayerId,
    /// The index of the box.
    pub hitbox: u8,
    /// The victim has since died or left, so the hit did no damage.
    pub stale: bool,
}

/// The part of a snapshot that all clients share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorldSnapshot<'a> {
    /// The tick that the snapshot shows.
    pub tick: u64,
    /// What has happened since the last snapshot.
    pub events: Cow<'a, [MatchEvent]>,
}

/// An event that every player is told about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MatchEvent {
    /// The match has entered a new phase. Scores return to 0 when it starts to wait again.
    State(MatchState),
    /// One player has killed another.
    Kill {
        /// Who shot.
        killer: PlayerId,
        /// Who died.
        victim: PlayerId,
    },
    /// A player's totals have changed.
    Score {
        /// The player's id.
        player: PlayerId,
        /// Kills in this match.
        kills: u32,
        /// Deaths in this match.
        deaths: u32,
    },
    /// A pick-up has been taken.
    Taken {
        /// Its index.
        pickup: u16,
        /// The tick at which it is back.
        until: u64,
    },
}

/// The phases of a match, which repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MatchPhase {
    /// The warm-up.
    Waiting,
    /// Shots count.
    InProgress,
    /// The pause before the next warm-up.
    PostMatch,
}

/// The phase that a match is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MatchState {
    /// The current phase.
    pub phase: MatchPhase,
    /// When the phase began, on the server's clock.
    pub since: Time,
}

impl MatchState {
    /// When this phase ends.
    #[inline]
    pub fn end(self, rules: &Rules) -> Time {
        let millis = match self.phase {
            MatchPhase::Waiting => rules.warmup_ms,
            MatchPhase::InProgress => rules.play_ms,
            MatchPhase::PostMatch => rules.post_match_ms,
        };
        self.since + Duration::from_millis(millis.into())
    }

    /// What is left of this phase at a time on the server's clock; never below zero.
    pub fn countdown(self, rules: &Rules, now: Time) -> Duration {
        self.end(rules) - now
    }
}

/// A victim's boxes, each as a position and a quaternion. A list is empty where there were none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    /// The shot that the request named.
    pub shot: u32,
    /// How far behind the present the screen was; `None` if the shot is not remembered.
    pub depth_us: Option<u64>,
    /// The boxes at the moment that the server traced the shot against.
    pub rewound: Vec<[f32; 7]>,
    /// The boxes at the tick in which the server judged the shot.
    pub present: Vec<[f32; 7]>,
}
