//! How a server judges shots, on top of the game's rules.

use serde::{Deserialize, Serialize};
use strum::{AsRefStr, VariantArray};

use crate::rules::{OutOfRange, Rules, within};

/// Which moment a shot is judged at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, AsRefStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum RewindMode {
    /// The two snapshots and the fraction that were on the shooter's screen.
    View,
    /// The shooter's synced server time, less half the round trip.
    HalfRtt,
    /// The present.
    Off,
}

/// Which players a shot is tested against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum TargetSet {
    /// Everyone.
    All,
    /// Only the victims that the client names.
    Claimed,
}

/// Which box of the player hit counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, AsRefStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum BoxChoice {
    /// The first on the ray.
    Nearest,
    /// The head, if it is anywhere on the ray.
    HeadFirst,
}

/// What becomes of a shot that reaches back too far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum TooOldPolicy {
    /// It is refused.
    Reject,
    /// It is judged at the limit, and counted.
    Clamp,
}

/// What the server's history keeps.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, AsRefStr, VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum HistoryKind {
    /// Every player's boxes, at every tick.
    #[default]
    Boxes,
    /// Every player's state. Boxes are posed when a shot comes near.
    OnDemand,
}

/// Everything that shapes the reference server's matches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The game's rules.
    pub rules: Rules,
    /// Which moment a shot is judged at.
    pub rewind: RewindMode,
    /// Which players a shot is tested against.
    pub whom: TargetSet,
    /// Which box counts.
    pub which_box: BoxChoice,
    /// What becomes of a shot that reaches back too far.
    pub too_old: TooOldPolicy,
    /// What each frame holds.
    #[serde(default)]
    pub history_kind: HistoryKind,
    /// How long frames are kept.
    pub history_ms: u32,
    /// How far back a shot may reach.
    pub max_rewind_ms: u32,
    /// Above this round trip, a connection's shots are judged in the present.
    pub high_ping_ms: u32,
    /// The time between two checks of the round trip.
    pub ping_check_ms: u32,
    /// How much older a shot's view may be than its connection's round trip explains.
    pub slack_ms: u32,
    /// Whether each match has a player who lives inside the server.
    pub host_player: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            rules: Rules::default(),
            rewind: RewindMode::View,
            whom: TargetSet::All,
            which_box: BoxChoice::Nearest,
            too_old: TooOldPolicy::Reject,
            history_kind: HistoryKind::Boxes,
            history_ms: 4000,
            max_rewind_ms: 500,
            high_ping_ms: 300,
            ping_check_ms: 5000,
            slack_ms: 200,
            host_player: false,
        }
    }
}

impl Settings {
    /// The common Unreal Engine recipe.
    pub fn classic() -> Self {
        Self {
            rules: Rules {
                warmup_ms: 10_000,
                ..Rules::default()
            },
            rewind: RewindMode::HalfRtt,
            whom: TargetSet::Claimed,
            which_box: BoxChoice::HeadFirst,
            max_rewind_ms: 4000,
            high_ping_ms: 50,
            ..Self::default()
        }
    }

    /// How many connections fill a match.
    pub fn clients_per_match(&self) -> u32 {
        self.rules.match_size - u32::from(self.host_player)
    }

    /// Checks every number.
    ///
    /// # Errors
    /// Names the first that is out of range.
    pub fn validate(&self) -> Result<(), OutOfRange> {
        self.rules.validate()?;
        within("history_ms", self.history_ms, 250..=10_000)?;
        within("max_rewind_ms", self.max_rewind_ms, 0..=self.history_ms)?;
        within("high_ping_ms", self.high_ping_ms, 1..=60_000)?;
        within("ping_check_ms", self.ping_check_ms, 100..=600_000)?;
        within("slack_ms", self.slack_ms, 0..=10_000)
    }
}
