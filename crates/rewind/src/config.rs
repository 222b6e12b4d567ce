//! A history's configuration, and its limits.

use std::time::Duration;

use glam::Vec3;
use lagswarm_base::geometry::Wall;
use lagswarm_base::time::micros;

/// The most boxes in a rig.
pub const MAX_BOXES: usize = 32;
/// The most players in one frame.
pub const MAX_PLAYERS: usize = 16_384;
/// The most frames within the history's window.
pub const MAX_FRAMES: usize = 65_536;
/// How far from the origin anything may be on each axis, in metres.
pub const MAX_COORDINATE: f32 = 100_000.0;

/// Which instructions judge the shots. Every path gives the same verdicts, to the bit, so only
/// tests and the benchmark choose. Not part of the stable surface.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CodePath {
    /// AVX2 if this processor has it, and otherwise the portable path.
    #[default]
    Fastest,
    /// Plain Rust, the same on every processor.
    Portable,
}

/// The configuration of a [`History`](crate::History).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// Half the size of each of a player's boxes, in metres.
    pub rig: Vec<Vec3>,
    /// What stops shots. None by default.
    pub walls: Vec<Wall>,
    /// The usual time between frames, and how far past the newest a view may lie. 1/60 s by
    /// default.
    pub tick: Duration,
    /// How long frames are kept. 4 s by default.
    pub history: Duration,
    /// How far back a shot may reach, up to `history`. 500 ms by default.
    pub max_rewind: Duration,
    /// How many players to make room for at once; more allocate as they come. 64 by default.
    pub players: usize,
    #[doc(hidden)]
    pub code_path: CodePath,
}

/// Why a [`Config`] cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The rig has this many boxes: none, or too many.
    #[error("the rig has {0} boxes, but must have from 1 to {MAX_BOXES}")]
    RigSize(usize),
    /// The box at this index has an impossible size.
    #[error("box {0} of the rig needs half-extents from 0 to {MAX_COORDINATE} m")]
    BoxSize(usize),
    /// The wall at this index has an impossible size or place.
    #[error("wall {0} needs a finite centre, and finite half-extents of 0 or more")]
    Wall(usize),
    /// The tick is too short, or too short for the history.
    #[error("a tick must last at least 1 µs, and the history fewer than {MAX_FRAMES} ticks")]
    Frames,
    /// Room for this many players was asked for.
    #[error("room for {0} players was asked for, but a frame holds at most {MAX_PLAYERS}")]
    Players(usize),
}

impl Config {
    /// The defaults, for players made of boxes with these half-extents.
    pub fn new(rig: Vec<Vec3>) -> Self {
        Self {
            rig,
            walls: Vec::new(),
            tick: Duration::from_micros(16_667),
            history: Duration::from_secs(4),
            max_rewind: Duration::from_millis(500),
            players: 64,
            code_path: CodePath::Fastest,
        }
    }

    /// The frames that cover the window, with one beyond each end.
    pub(crate) fn frames(&self) -> usize {
        let ticks = micros(self.history).div_ceil(micros(self.tick).max(1));
        usize::try_from(ticks).map_or(usize::MAX, |ticks| ticks.saturating_add(2))
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        let is_size = |half: Vec3| half.is_finite() && half.min_element() >= 0.0;
        if !(1..=MAX_BOXES).contains(&self.rig.len()) {
            return Err(ConfigError::RigSize(self.rig.len()));
        }
        let bad_box = |half: &Vec3| !is_size(*half) || half.max_element() > MAX_COORDINATE;
        if let Some(index) = self.rig.iter().position(bad_box) {
            return Err(ConfigError::BoxSize(index));
        }
        let bad_wall = |wall: &Wall| !is_size(wall.half) || !wall.center.is_finite();
        if let Some(index) = self.walls.iter().position(bad_wall) {
            return Err(ConfigError::Wall(index));
        }
        if micros(self.tick) == 0 || self.frames() > MAX_FRAMES {
            return Err(ConfigError::Frames);
        }
        if self.players > MAX_PLAYERS {
            return Err(ConfigError::Players(self.players));
        }
        Ok(())
    }
}
