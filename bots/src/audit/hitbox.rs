//! The shapes that a shot can hit, and the path of a shot.

use glam::{DVec3, Quat, Vec3};
use lagswarm_base::geometry::{Sweep, Transform};

/// A box, a sphere or a capsule, in the game's own coordinates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hitbox {
    pub(super) place: Transform,
    pub(super) half: Vec3,
    /// It is 0 for a box. A capsule lies along its own Y axis, and a sphere is one of no length.
    pub(super) radius: f32,
}

impl Hitbox {
    /// A box that reaches `half` to each side of `center`, along the world's axes.
    #[inline]
    pub fn aligned_box(center: Vec3, half: Vec3) -> Self {
        Self::oriented_box(center, Quat::IDENTITY, half)
    }

    /// A box whose own axes are turned by the unit quaternion `rotation`.
    #[inline]
    pub fn oriented_box(center: Vec3, rotation: Quat, half: Vec3) -> Self {
        Self {
            place: Transform::new(center, rotation),
            half,
            radius: 0.0,
        }
    }

    /// A sphere.
    pub fn sphere(center: Vec3, radius: f32) -> Self {
        Self::capsule(center, center, radius)
    }

    /// Every point within `radius` of the line between `from` and `to`.
    pub fn capsule(from: Vec3, to: Vec3, radius: f32) -> Self {
        let axis = (to - from).normalize_or(Vec3::Y);
        Self {
            place: Transform::new(from.midpoint(to), Quat::from_rotation_arc(Vec3::Y, axis)),
            half: Vec3::Y * (from.distance(to) / 2.0),
            radius,
        }
    }

    /// No point of it is further than this from its centre.
    #[inline]
    pub(super) fn reach(&self) -> f32 {
        self.half.length() + self.radius
    }

    /// It keeps its own size.
    #[inline]
    pub(super) fn blend(&self, newer: &Self, weight: f32) -> Self {
        Self {
            place: self.place.blend(newer.place, weight),
            ..*self
        }
    }

    /// How far along `sweep` first touches it, once it has grown by `margin` on every side.
    #[inline]
    pub(super) fn distance(&self, sweep: &Sweep, margin: f32) -> Option<f32> {
        match self.radius > 0.0 {
            true => self.capsule_distance(sweep, self.radius + sweep.radius + margin),
            false => sweep.against_box(self.place, self.half + margin),
        }
    }

    /// The squares of long ranges would swamp a small radius in `f32`.
    fn capsule_distance(&self, sweep: &Sweep, radius: f32) -> Option<f32> {
        let to_local = self.place.rotation.as_dquat().normalize().conjugate();
        let origin = to_local * (sweep.origin.as_dvec3() - self.place.position.as_dvec3());
        let direction = to_local * sweep.direction.as_dvec3();
        let half = f64::from(self.half.y);
        let entry = |origin: DVec3, direction: DVec3| {
            let outside = origin.length_squared() - f64::from(radius.max(0.0)).powi(2);
            let closing = -origin.dot(direction);
            let square = closing * closing - direction.length_squared() * outside;
            match outside <= 0.0 {
                true => Some(0.0),
                false => {
                    (closing > 0.0 && square >= 0.0).then(|| outside / (closing + square.sqrt()))
                }
            }
        };
        let side = entry(origin.with_y(0.0), direction.with_y(0.0));
        let side = side.filter(|along| (origin.y + direction.y * along).abs() <= half);
        let caps = [-half, half].map(|y| entry(origin - DVec3::Y * y, direction));
        let nearest = caps.into_iter().chain([side]).flatten().reduce(f64::min)? as f32;
        (nearest <= sweep.length).then_some(nearest)
    }
}

/// The straight path of one pellet.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ray {
    /// Where it starts.
    pub origin: Vec3,
    /// It has unit length.
    pub direction: Vec3,
    /// How far it goes.
    pub length: f32,
    /// The pellet's radius. It starts as 0.
    pub radius: f32,
    /// Whether it passes through players, as a railgun's does. It starts as false.
    pub pierces: bool,
}

impl Ray {
    /// A thin ray that stops at the first thing it meets. `direction` may have any length.
    #[inline]
    pub fn new(origin: Vec3, direction: Vec3, length: f32) -> Self {
        Self {
            origin,
            // Normalising twice would change the last bits, which the server has too.
            direction: match direction.is_normalized() {
                true => direction,
                false => direction.normalize_or(Vec3::X),
            },
            length,
            radius: 0.0,
            pierces: false,
        }
    }

    #[inline]
    pub(super) fn sweep(&self) -> Sweep {
        Sweep {
            origin: self.origin,
            direction: self.direction,
            length: self.length,
            radius: self.radius,
        }
    }
}

/// The square of the distance from a point to the middle line of a sweep.
#[inline]
pub(super) fn gap_squared(sweep: &Sweep, point: Vec3) -> f32 {
    let along = (point - sweep.origin).dot(sweep.direction);
    sweep
        .at(along.max(0.0).min(sweep.length))
        .distance_squared(point)
}

#[inline]
pub(super) fn passes_near(sweep: &Sweep, center: Vec3, radius: f32) -> bool {
    gap_squared(sweep, center) <= (radius + sweep.radius).powi(2)
}
