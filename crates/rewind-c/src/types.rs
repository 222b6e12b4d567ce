//! The small types that the others are made of.

use std::fmt::Display;

use lagswarm_rewind::{Axis, Quat, Transform, Vec3, Wall};

use crate::error::CallError;
use crate::memory::growable;

/// The Y axis, which is the default.
pub const LAGSWARM_AXIS_Y: u32 = 0;
/// The Z axis.
pub const LAGSWARM_AXIS_Z: u32 = 1;
/// The X axis.
pub const LAGSWARM_AXIS_X: u32 = 2;

/// A point or a direction, in the game's unit. It never grows.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[allow(missing_docs)]
pub struct LagswarmVec3 {
    pub x: f32,
    pub y: f32,
    pub z: f32,
}

/// A quaternion, of any length but zero. It never grows.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[allow(missing_docs)]
pub struct LagswarmQuat {
    pub x: f32,
    pub y: f32,
    pub z: f32,
    pub w: f32,
}

/// Where one shape is. It never grows.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct LagswarmTransform {
    /// The shape's centre.
    pub position: LagswarmVec3,
    /// From the shape's axes to the world's.
    pub rotation: LagswarmQuat,
}

/// A box that stops shots.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct LagswarmWall {
    /// The size of this struct.
    pub size: u32,
    /// In a frame, the wall blends with the one of the same id in other frames.
    pub id: u32,
    /// Its centre.
    pub center: LagswarmVec3,
    /// Half its size.
    pub half: LagswarmVec3,
    /// From the wall's axes to the world's. All zeros mean no rotation.
    pub rotation: LagswarmQuat,
}

growable!(LagswarmWall: 48 + 0);

impl From<LagswarmVec3> for Vec3 {
    fn from(LagswarmVec3 { x, y, z }: LagswarmVec3) -> Self {
        Self::new(x, y, z)
    }
}

impl From<LagswarmQuat> for Quat {
    fn from(LagswarmQuat { x, y, z, w }: LagswarmQuat) -> Self {
        Self::from_xyzw(x, y, z, w)
    }
}

impl From<LagswarmTransform> for Transform {
    fn from(place: LagswarmTransform) -> Self {
        Self::new(place.position.into(), place.rotation.into())
    }
}

impl From<LagswarmWall> for Wall {
    fn from(given: LagswarmWall) -> Self {
        let (mut wall, rotation) = (
            Self::new(given.center.into(), given.half.into()),
            Quat::from(given.rotation),
        );
        if rotation.to_array() != [0.0; 4] {
            wall.rotation = rotation;
        }
        wall
    }
}

pub(crate) fn axis(code: u32) -> Result<Axis, CallError> {
    match code {
        LAGSWARM_AXIS_X => Ok(Axis::X),
        LAGSWARM_AXIS_Y => Ok(Axis::Y),
        LAGSWARM_AXIS_Z => Ok(Axis::Z),
        _ => Err(CallError::argument(format!(
            "{code} is not one of the LAGSWARM_AXIS_ constants"
        ))),
    }
}

/// Refuses the bits of a field that a later version may give a meaning.
pub(crate) fn known_bits(field: impl Display, bits: u32, known: u32) -> Result<u32, CallError> {
    match bits & !known {
        0 => Ok(bits),
        unknown => Err(CallError::argument(format!(
            "{field} has the bits {unknown:#x}, which this version of the library does not know; start each struct as all zeros"
        ))),
    }
}
