//! The game's unit and up axis.
//!
//! Positions stay in the game's unit, since converting them would round them. The history's own
//! tolerances and limits are converted instead.

use glam::{BVec3A, Vec2, Vec3, Vec3A, Vec3Swizzles};

use crate::config::Config;
use crate::shape::Axis;

/// More than storing a position can move it.
const ROUNDING_M: f32 = 0.001;
const TELEPORT_M: f32 = 3.0;
/// A coarser step would move positions by more than 0.13 mm.
const MAX_NARROW_STEP_M: f32 = 0.00026;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Space {
    is_up: BVec3A,
    pub(crate) up: Vec3,
    pub(crate) metre: f32,
    pub(crate) max_coordinate: f32,
    pub(crate) rounding: f32,
    pub(crate) teleport: f32,
    pub(crate) max_narrow_step: f32,
    /// The two axes of the ground, and then the one that is up.
    pub(crate) axes: [Axis; 3],
    pub(crate) teleport_per_view: bool,
}

impl Space {
    pub(crate) fn new(config: &Config) -> Self {
        let (up, metre) = (config.up.unit_vector(), config.unit_m.recip());
        let max_coordinate = config.max_coordinate();
        Self {
            is_up: Vec3A::from(up).cmpeq(Vec3A::ONE),
            up,
            metre,
            max_coordinate,
            rounding: ROUNDING_M * metre,
            // Nothing in range can move further, and sums of it stay finite.
            teleport: (config.teleport.unwrap_or(TELEPORT_M * metre)).min(4.0 * max_coordinate),
            teleport_per_view: config.teleport_per_view,
            max_narrow_step: MAX_NARROW_STEP_M * metre,
            axes: match config.up {
                Axis::X => [Axis::Y, Axis::Z, Axis::X],
                Axis::Y => [Axis::X, Axis::Z, Axis::Y],
                Axis::Z => [Axis::X, Axis::Y, Axis::Z],
            },
        }
    }

    /// A vector's two parts along the ground.
    #[inline(always)]
    pub(crate) fn on_ground(&self, vector: Vec3A) -> Vec2 {
        Vec3A::select(self.is_up, vector.yyy(), vector).xz()
    }

    /// A vector with `ground` on both axes of the ground.
    #[inline(always)]
    pub(crate) fn upright(&self, ground: f32, up: f32) -> Vec3A {
        Vec3A::select(self.is_up, Vec3A::splat(up), Vec3A::splat(ground))
    }

    #[inline(always)]
    pub(crate) fn holds(&self, point: Vec3A) -> bool {
        point.abs().cmple(Vec3A::splat(self.max_coordinate)).all()
    }

    /// Longer than any line between two points in range.
    #[inline(always)]
    pub(crate) fn max_range(&self) -> f32 {
        8.0 * self.max_coordinate
    }
}
