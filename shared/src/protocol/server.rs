//! What the server sends.

use std::borrow::Cow;
use std::time::Duration;

use arrayvec::ArrayVec;
use serde::{Deserialize, Serialize};

use super::PlayerId;
use crate::arena::Arena;
use crate::movement::Body;
use crate::rules::{MAX_PELLETS, Rules};
use crate::weapon_state::WeaponState;
use lagswarm_base::time::Time;
use strum::{AsRefStr, VariantArray};

/// Any message from the server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ServerMessage<'a> {
    /// The answer to a join.
    Welcome(Box<Welcome>),
    /// The answer to a ping, sent at once.
    Pong {
        /// From the ping.
        client_time: Time,
        /// When the server read the ping.
        server_time: Time,
    },
    /// The owner's part of a snapshot. A [`World`] and the figures follow in the same message.
    Snapshot(Own<'a>),
    /// The answer to an inspect.
    Inspection(Inspection),
}

/// All that a client needs in order to join a match at any point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Welcome {
    /// The version that the server will speak.
    pub version: u16,
    /// Who the client is.
    pub player: PlayerId,
    /// For this connection's pellets.
    pub seed: u64,
    /// When the match's tick 0 falls, on the server's clock.
    pub first_tick: Time,
    /// How far back a shot may reach.
    pub max_rewind_ms: u32,
    /// How much older a shot's screen may be than the round trip explains.
    pub slack_ms: u32,
    /// The game's numbers.
    pub rules: Rules,
    /// The level.
    pub arena: Arena,
    /// Where the match is.
    pub state: MatchState,
    /// The scores so far, and the pick-ups that are away.
    pub events: Vec<Event>,
}

/// What only the owner is told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Own<'a> {
    /// The last input that has run; 0 before the first.
    pub input: u32,
    /// The last action that has run or been refused; 0 before the first.
    pub action: u32,
    /// Rises with each respawn.
    pub life: u16,
    /// 0 when dead.
    pub health: u32,
    /// After that input.
    pub body: Body,
    /// After that input.
    pub arms: WeaponState,
    /// Since the last snapshot.
    pub notices: Cow<'a, [Notice]>,
}

/// News for one player.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// What became of a hitscan shot or a claim.
    Verdict(Verdict),
    /// The reload or pick-up with this number had no effect.
    Declined(u32),
    /// Rewind is now on, or off, for this connection. It starts on.
    Rewind(bool),
}

/// The server's word on a shot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The number of the action that fired it.
    pub shot: u32,
    /// What became of it.
    pub outcome: Outcome,
}

/// What became of a shot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// It was not traced.
    Refused(Refusal),
    /// It was traced.
    Traced(Trace),
}

/// What tracing a shot found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// It was judged in the present, because of the connection's round trip.
    pub high_ping: bool,
    /// It reached back too far, and was judged at the limit.
    pub clamped: bool,
    /// It harmed a victim who, in the present, was behind a wall.
    pub behind_cover: bool,
    /// The pellets that met a body.
    pub hits: ArrayVec<PelletHit, MAX_PELLETS>,
}

/// One pellet that met a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PelletHit {
    /// From 0.
    pub pellet: u8,
    /// Whose body.
    pub victim: PlayerId,
    /// The index of the box.
    pub hitbox: u8,
    /// That life has since ended, so nobody was harmed.
    pub stale: bool,
}

/// Why a shot was not traced.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    AsRefStr,
    VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Refusal {
    /// It reaches back past the limit or the history.
    TooOld,
    /// It names a moment that has not come.
    Future,
    /// It arrived after the shooter's death.
    ShooterDead,
    /// The match is not in progress.
    NotInProgress,
    /// Its origin is off, and a push that the client had not yet heard of explains that.
    Displaced,
    /// It was fired with a weapon that a pick-up has since replaced.
    WrongWeapon,
    /// It is older than the connection's usual round trip explains, or came in a burst.
    Late,
    /// It names an older moment than its client can have had on screen.
    Backdated,
    /// Its number was used before.
    Repeated,
    /// It came before the weapon was ready.
    TooFast,
    /// The magazine was empty, or being changed.
    NoAmmo,
    /// It did not start at the shooter's eye.
    WrongOrigin,
    /// It names snapshots, pellets or steps that cannot have been.
    Impossible,
}

impl Refusal {
    /// Whether only a client that breaks the rules can earn it, whatever its network does.
    pub fn is_rule_break(self) -> bool {
        self >= Self::Backdated
    }
}

/// What the whole match is told.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct World<'a> {
    /// The tick that the snapshot shows.
    pub tick: u64,
    /// Since the last snapshot.
    pub events: Cow<'a, [Event]>,
}

/// News for the whole match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// The match has moved on. Scores return to 0 when it starts to wait again.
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
        /// Whose.
        player: PlayerId,
        /// In this match.
        kills: u32,
        /// In this match.
        deaths: u32,
    },
    /// A pick-up is away.
    Taken {
        /// Its index.
        pickup: u16,
        /// The tick at which it is back.
        until: u64,
    },
}

/// The parts of a match, which repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Period {
    /// The warm-up.
    Waiting,
    /// Shots count.
    InProgress,
    /// The pause before the next warm-up.
    PostMatch,
}

/// Where a match is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MatchState {
    /// Which part.
    pub period: Period,
    /// When that began, on the server's clock.
    pub since: Time,
}

impl MatchState {
    /// When this part ends.
    #[inline]
    pub fn end(self, rules: &Rules) -> Time {
        let millis = match self.period {
            Period::Waiting => rules.warmup_ms,
            Period::InProgress => rules.play_ms,
            Period::PostMatch => rules.post_match_ms,
        };
        self.since + Duration::from_millis(millis.into())
    }

    /// What is left of this part at a time on the server's clock; never below zero.
    pub fn countdown(self, rules: &Rules, now: Time) -> Duration {
        self.end(rules) - now
    }
}

/// A victim's boxes, each as a position and a quaternion. A list is empty where there were none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inspection {
    /// From the request.
    pub shot: u32,
    /// How far behind the present the screen was; `None` if the shot is not remembered.
    pub depth_us: Option<u64>,
    /// At the moment that the server traced the shot against.
    pub rewound: Vec<[f32; 7]>,
    /// At the tick in which it did so.
    pub present: Vec<[f32; 7]>,
}
