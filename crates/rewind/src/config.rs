//! A history's configuration, and its limits.

use std::ops::RangeInclusive;
use std::time::Duration;

use glam::Vec3;
use lagswarm_base::geometry::Wall;
use lagswarm_base::time::micros;

use crate::shape::{Axis, Shape};

/// The most boxes in [`Config::rig`].
pub const MAX_BOXES: usize = 32;
/// The most shapes in each of [`Config::rigs`].
pub const MAX_SHAPES: usize = 64;
/// The most rigs in a history.
pub const MAX_RIGS: usize = 100;
/// The most walls that move in one frame.
pub const MAX_MOVING_WALLS: usize = 4096;
/// The most players in one frame.
pub const MAX_PLAYERS: usize = 16_384;
/// The most frames within the history's window.
pub const MAX_FRAMES: usize = 65_536;
/// How far from the origin anything may be on each axis, in metres.
pub const MAX_COORDINATE: f32 = 100_000.0;
/// No history is made larger than this, or grows past it. Every frame is as large as the largest.
pub(crate) const MAX_BYTES: u64 = 16 << 30;
pub(crate) const SCALES: RangeInclusive<f32> = 0.001..=1000.0;
const UNITS_M: RangeInclusive<f32> = 0.0001..=1000.0;

/// Which instructions judge the shots. Every path gives the same verdicts, to the bit, so only
/// tests and the benchmark choose. Not part of the stable surface.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CodePath {
    /// AVX2 or NEON if this processor has it, and otherwise the portable path.
    #[default]
    Fastest,
    /// Plain Rust, the same on every processor.
    Portable,
}

/// The configuration of a [`History`](crate::History). Every length that a history takes or gives
/// is in the game's own unit.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Config {
    /// Half the size of each box of a rig that has only boxes. Unless it is empty, it is rig 0.
    pub rig: Vec<Vec3>,
    /// Rigs of any shapes, whose indices follow `rig`'s. None by default.
    pub rigs: Vec<Vec<Shape>>,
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
    /// The same for walls that move. 0 by default.
    pub moving_walls: usize,
    /// The game's unit of length, in metres. 1 by default.
    pub unit_m: f32,
    /// The axis against gravity. Y by default.
    pub up: Axis,
    /// A first shape that moves further between two neighbouring frames is not blended. `None`, the
    /// default, means 3 m.
    pub teleport: Option<f32>,
    /// Whether that limit also applies to the two frames of a view, however far apart they are. Set
    /// it if your client judges a teleport by its two snapshots. False by default.
    pub teleport_per_view: bool,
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
    /// The wall at this index has an impossible size, place or rotation.
    #[error(
        "wall {0} needs a finite centre, half-extents of 0 or more, and a quaternion that is not zero"
    )]
    Wall(usize),
    /// The tick is too short, or too short for the history.
    #[error("a tick must last at least 1 µs, and the history fewer than {MAX_FRAMES} ticks")]
    Frames,
    /// Room for this many players was asked for.
    #[error("room for {0} players was asked for, but a frame holds at most {MAX_PLAYERS}")]
    Players(usize),
    /// There are this many rigs, which is too many.
    #[error("there are {0} rigs, but a history holds at most {MAX_RIGS}")]
    Rigs(usize),
    /// One of `rigs` has no shapes, or too many.
    #[error("rig {rig} has {shapes} shapes, but must have from 1 to {MAX_SHAPES}")]
    #[non_exhaustive]
    ShapeCount {
        /// The rig's index.
        rig: usize,
        /// The shapes that it has.
        shapes: usize,
    },
    /// A shape has an impossible size.
    #[error("shape {shape} of rig {rig} needs sizes from 0 to {MAX_COORDINATE} m")]
    #[non_exhaustive]
    ShapeSize {
        /// The rig's index.
        rig: usize,
        /// The shape's index in it.
        shape: usize,
    },
    /// Room for this many walls that move was asked for.
    #[error(
        "room for {0} moving walls was asked for, but a frame holds at most {MAX_MOVING_WALLS}"
    )]
    MovingWalls(usize),
    /// The unit is out of range.
    #[error("unit_m must be from {} to {}", UNITS_M.start(), UNITS_M.end())]
    Unit,
    /// The limit on teleports is negative or NaN.
    #[error("teleport must be a length of 0 or more")]
    Teleport,
    /// The history would take this many GiB.
    #[error("the history would take {0} GiB, but may take {most}; keep fewer frames or players", most = MAX_BYTES >> 30)]
    TooLarge(u64),
}

impl Config {
    /// The defaults, for players made of boxes with these half-extents.
    pub fn new(rig: Vec<Vec3>) -> Self {
        Self {
            rig,
            rigs: Vec::new(),
            walls: Vec::new(),
            tick: Duration::from_micros(16_667),
            history: Duration::from_secs(4),
            max_rewind: Duration::from_millis(500),
            players: 64,
            moving_walls: 0,
            unit_m: 1.0,
            up: Axis::Y,
            teleport: None,
            teleport_per_view: false,
            code_path: CodePath::Fastest,
        }
    }

    /// The defaults, for players who each have one of these rigs.
    pub fn with_rigs(rigs: Vec<Vec<Shape>>) -> Self {
        Self {
            rigs,
            ..Self::new(Vec::new())
        }
    }

    /// Every rig, in the order of their indices.
    #[doc(hidden)]
    pub fn all_rigs(&self) -> impl Iterator<Item = Vec<Shape>> {
        let boxes = self.rig.iter().map(|&half| Shape::Box { half }).collect();
        let first = (!self.rig.is_empty()).then_some(boxes);
        first.into_iter().chain(self.rigs.iter().cloned())
    }

    /// [`MAX_COORDINATE`] in the game's unit.
    pub(crate) fn max_coordinate(&self) -> f32 {
        MAX_COORDINATE / self.unit_m
    }

    /// The frames that cover the window, with one beyond each end.
    pub(crate) fn frames(&self) -> usize {
        let ticks = micros(self.history).div_ceil(micros(self.tick).max(1));
        usize::try_from(ticks).map_or(usize::MAX, |ticks| ticks.saturating_add(2))
    }

    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        if !UNITS_M.contains(&self.unit_m) {
            return Err(ConfigError::Unit);
        }
        if self
            .teleport
            .is_some_and(|limit| limit.is_nan() || limit < 0.0)
        {
            return Err(ConfigError::Teleport);
        }
        self.validate_rigs()?;
        if self.moving_walls > MAX_MOVING_WALLS {
            return Err(ConfigError::MovingWalls(self.moving_walls));
        }
        if micros(self.tick) == 0 || self.frames() > MAX_FRAMES {
            return Err(ConfigError::Frames);
        }
        if self.players > MAX_PLAYERS {
            return Err(ConfigError::Players(self.players));
        }
        Ok(())
    }

    fn validate_rigs(&self) -> Result<(), ConfigError> {
        let count = self.rigs.len() + usize::from(!self.rig.is_empty());
        if count == 0 || self.rig.len() > MAX_BOXES {
            return Err(ConfigError::RigSize(self.rig.len()));
        }
        if count > MAX_RIGS {
            return Err(ConfigError::Rigs(count));
        }
        for (rig, shapes) in self.all_rigs().enumerate() {
            let is_bad = |shape: &Shape| !shape.has_sizes_up_to(self.max_coordinate());
            match (shapes.iter().position(is_bad), shapes.len()) {
                (Some(index), _) if rig == 0 && !self.rig.is_empty() => {
                    return Err(ConfigError::BoxSize(index));
                }
                (Some(shape), _) => return Err(ConfigError::ShapeSize { rig, shape }),
                (None, 1..=MAX_SHAPES) => {}
                (None, shapes) => return Err(ConfigError::ShapeCount { rig, shapes }),
            }
        }
        Ok(())
    }
}
