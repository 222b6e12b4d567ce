//! A history's configuration.

use std::ffi::c_char;
use std::time::Duration;

use lagswarm_rewind::trace::{RigNames, TraceHeader};
use lagswarm_rewind::{Config, Shape};

use crate::error::CallError;
use crate::memory::{growable, read_each, text};
use crate::types::{LagswarmVec3, LagswarmWall, axis, known_bits};

/// A box, which uses `half`.
pub const LAGSWARM_SHAPE_BOX: u32 = 0;
/// A sphere, which uses `radius`.
pub const LAGSWARM_SHAPE_SPHERE: u32 = 1;
/// A capsule, which uses `radius`, `half_length` and `axis`.
pub const LAGSWARM_SHAPE_CAPSULE: u32 = 2;

/// `teleport` also applies to the two frames of a view, however far apart they are.
pub const LAGSWARM_CONFIG_TELEPORT_PER_VIEW: u32 = 1;

/// One hitbox of a rig, centred on its own origin.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct LagswarmShape {
    /// The size of this struct.
    pub size: u32,
    /// One of the `LAGSWARM_SHAPE_` constants.
    pub kind: u32,
    /// Its name in a trace, in UTF-8. The default is its index.
    pub name: *const c_char,
    /// Half a box's size.
    pub half: LagswarmVec3,
    /// A sphere's or a capsule's radius.
    pub radius: f32,
    /// Half the distance between the centres of a capsule's caps.
    pub half_length: f32,
    /// The shape's own axis along which a capsule lies: one of the `LAGSWARM_AXIS_` constants.
    pub axis: u32,
}

/// The shapes of one kind of player.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct LagswarmRig {
    /// The size of this struct.
    pub size: u32,
    /// From 1 to 64.
    pub shape_count: u32,
    /// The shapes.
    pub shapes: *const LagswarmShape,
    /// Its name in a trace, in UTF-8. The default is its index.
    pub name: *const c_char,
}

/// What a history is made with. Every length is in the game's unit.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct LagswarmConfig {
    /// The size of this struct.
    pub size: u32,
    /// From 1 to 100.
    pub rig_count: u32,
    /// The rigs, which players name by index.
    pub rigs: *const LagswarmRig,
    /// The name of the shape that `LAGSWARM_SHOT_HEAD_FIRST` prefers, in each rig that has it.
    pub head: *const c_char,
    /// The walls that never move.
    pub walls: *const LagswarmWall,
    /// How many there are.
    pub wall_count: u32,
    /// The usual time between frames, in microseconds. The default is 16,667.
    pub tick_us: u32,
    /// How long frames are kept. The default is 4 s.
    pub history_us: u32,
    /// How far back a shot may reach. The default is 500 ms.
    pub max_rewind_us: u32,
    /// How many players to make room for; more allocate as they come. The default is 64.
    pub players: u32,
    /// The same for walls that move.
    pub moving_walls: u32,
    /// The game's unit, in metres. The default is 1.
    pub unit_m: f32,
    /// The axis against gravity: one of the `LAGSWARM_AXIS_` constants.
    pub up: u32,
    /// A first shape that moves further between two frames is not blended. The default is 3 m.
    pub teleport: f32,
    /// Any of the `LAGSWARM_CONFIG_` flags.
    pub flags: u32,
}

growable!(LagswarmShape: 32 + 1, LagswarmRig: 8 + 2, LagswarmConfig: 48 + 3);

impl LagswarmShape {
    fn to_shape(self) -> Result<Shape, CallError> {
        let Self {
            radius,
            half_length,
            ..
        } = self;
        match self.kind {
            LAGSWARM_SHAPE_BOX => Ok(Shape::Box {
                half: self.half.into(),
            }),
            LAGSWARM_SHAPE_SPHERE => Ok(Shape::Sphere { radius }),
            LAGSWARM_SHAPE_CAPSULE => Ok(Shape::Capsule {
                radius,
                half_length,
                axis: axis(self.axis)?,
            }),
            kind => Err(CallError::argument(format!(
                "{kind} is not one of the LAGSWARM_SHAPE_ constants"
            ))),
        }
    }
}

impl LagswarmConfig {
    /// # Safety
    /// Its pointers, and those of what they point to, are null or valid.
    pub(crate) unsafe fn to_header(self) -> Result<TraceHeader, CallError> {
        let (mut config, mut names) = (Config::with_rigs(Vec::new()), Vec::new());
        // SAFETY: the caller vouches for the pointers.
        unsafe {
            let name = |at, index: usize| {
                Ok::<String, CallError>(text(at)?.map_or_else(|| index.to_string(), Into::into))
            };
            for rig in read_each(self.rigs, self.rig_count)? {
                let rig = rig?;
                let (mut shapes, mut shape_names) = (Vec::new(), Vec::new());
                for shape in read_each(rig.shapes, rig.shape_count)? {
                    let shape = shape?;
                    shape_names.push(name(shape.name, shapes.len())?);
                    shapes.push(shape.to_shape()?);
                }
                config.rigs.push(shapes);
                names.push(RigNames {
                    rig: name(rig.name, names.len())?,
                    shapes: shape_names,
                });
            }
            for wall in read_each(self.walls, self.wall_count)? {
                config.walls.push(wall?.into());
            }
        }
        let spans = [
            (&mut config.tick, self.tick_us),
            (&mut config.history, self.history_us),
            (&mut config.max_rewind, self.max_rewind_us),
        ];
        for (span, micros) in spans.into_iter().filter(|(_, micros)| *micros > 0) {
            *span = Duration::from_micros(micros.into());
        }
        if self.players > 0 {
            config.players = self.players as usize;
        }
        if self.unit_m != 0.0 {
            config.unit_m = self.unit_m;
        }
        config.moving_walls = self.moving_walls as usize;
        config.teleport_per_view = known_bits(
            "the configuration's `flags`",
            self.flags,
            LAGSWARM_CONFIG_TELEPORT_PER_VIEW,
        )? != 0;
        config.up = axis(self.up)?;
        config.teleport = (self.teleport != 0.0).then_some(self.teleport);
        Ok(TraceHeader {
            format: 2,
            config,
            names,
        })
    }
}
