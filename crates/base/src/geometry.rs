//! Rays and swept spheres against boxes, one at a time, and the flight of a projectile.

use std::fmt;

use glam::{Quat, Vec3, Vec3A, Vec4};

/// Where one hitbox is.
#[derive(Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
#[repr(C)]
pub struct Transform {
    /// The centre of the shape.
    pub position: Vec3,
    /// It is 0, and lets one instruction load the position.
    padding: f32,
    /// From the box's axes to the world's.
    pub rotation: Quat,
}

impl fmt::Debug for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Transform");
        fields
            .field("position", &self.position)
            .field("rotation", &self.rotation)
            .finish()
    }
}

impl Transform {
    /// A box centred on `position`.
    #[inline]
    pub const fn new(position: Vec3, rotation: Quat) -> Self {
        Self {
            position,
            padding: 0.0,
            rotation,
        }
    }

    /// The position, and a zero.
    #[doc(hidden)]
    #[inline(always)]
    pub fn padded_position(&self) -> Vec4 {
        Vec4::new(
            self.position.x,
            self.position.y,
            self.position.z,
            self.padding,
        )
    }

    /// The position's x, y and z, then the rotation's x, y, z and w.
    pub fn to_array(&self) -> [f32; 7] {
        let ([x, y, z], [i, j, k, w]) = (self.position.to_array(), self.rotation.to_array());
        [x, y, z, i, j, k, w]
    }

    /// Linear in position; a normalised lerp along the shorter arc in rotation.
    #[inline]
    pub fn blend(self, newer: Self, fraction: f32) -> Self {
        let position = self.position + (newer.position - self.position) * fraction;
        Self::new(position, self.rotation.lerp(newer.rotation, fraction))
    }
}

/// A box that stops shots.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Wall {
    /// Its centre.
    pub center: Vec3,
    /// Half its size.
    pub half: Vec3,
    /// From the wall's axes to the world's.
    pub rotation: Quat,
}

impl Wall {
    /// A wall that reaches `half` to each side of `center`, along the world's axes.
    #[inline]
    pub const fn new(center: Vec3, half: Vec3) -> Self {
        Self {
            center,
            half,
            rotation: Quat::IDENTITY,
        }
    }
}

/// The straight path of a point, or of a sphere's centre.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sweep {
    /// Where it starts.
    pub origin: Vec3,
    /// Of unit length.
    pub direction: Vec3,
    /// How far it goes.
    pub length: f32,
    /// The sphere's radius; 0 for a ray.
    pub radius: f32,
}

/// A sphere this close to a box touches it, unless it is tiny.
const CONTACT: f32 = 1e-5;
const MAX_APPROACH_STEPS: usize = 24;

impl Sweep {
    /// The point `distance` along the path.
    #[inline]
    pub fn at(&self, distance: f32) -> Vec3 {
        self.origin + self.direction * distance
    }

    /// How far along it first touches `wall`; 0 if it starts there.
    #[inline(always)]
    pub fn against_wall(&self, wall: &Wall) -> Option<f32> {
        if wall.rotation != Quat::IDENTITY {
            return self.against_turned_wall(wall);
        }
        self.against_centred(self.origin - wall.center, self.direction, wall.half)
    }

    #[cold]
    #[inline(never)]
    fn against_turned_wall(self, wall: &Wall) -> Option<f32> {
        self.against_box(Transform::new(wall.center, wall.rotation), wall.half)
    }

    /// How far along it first touches an oriented box; 0 if it starts there.
    #[inline]
    pub fn against_box(&self, place: Transform, half: Vec3) -> Option<f32> {
        // Starting beside the box keeps rounding in the rotation from growing with the range.
        let offset = self.origin - place.position;
        let skipped = (-offset.dot(self.direction) - half.element_sum() - self.radius).max(0.0);
        let rest = Self {
            length: self.length - skipped,
            ..*self
        };
        let to_local = place.rotation.conjugate();
        let origin = to_local * (offset + self.direction * skipped);
        Some(skipped + rest.against_centred(origin, to_local * self.direction, half)?)
    }

    #[inline(always)]
    fn against_centred(&self, origin: Vec3, direction: Vec3, half: Vec3) -> Option<f32> {
        let entry = slab_entry(
            origin.into(),
            direction.into(),
            Vec3A::from(half) + self.radius,
            self.length,
        )?;
        if self.radius == 0.0 {
            return Some(entry);
        }
        self.approach(entry, origin, direction, half)
    }

    /// Where a sphere touches the box, from where it enters the box grown by its radius.
    #[cold]
    fn approach(self, entry: f32, origin: Vec3, direction: Vec3, half: Vec3) -> Option<f32> {
        // The grown box has sharp corners where the true shape is round. Distance to a box is
        // convex along a line, so Newton's steps from outside never pass the first contact.
        let mut distance = entry;
        // In a small unit the numbers are large, and their rounding exceeds a fixed tolerance.
        let rounding = 2.5e-7 * (origin.abs().max_element() + entry);
        let contact = CONTACT.min(1e-3 * self.radius).max(rounding);
        for _ in 0..MAX_APPROACH_STEPS {
            let point = origin + direction * distance;
            let outward = point - point.clamp(-half, half);
            let gap = outward.length();
            if gap - self.radius <= contact {
                return Some(distance);
            }
            let closing = -outward.dot(direction) / gap;
            distance += (gap - self.radius) / closing;
            if closing <= 0.0 || distance > self.length {
                return None;
            }
        }
        None
    }
}

#[inline(always)]
fn slab_entry(origin: Vec3A, direction: Vec3A, half: Vec3A, length: f32) -> Option<f32> {
    let (toward, length) = (half.copysign(direction), Vec3A::splat(length));
    let (near, far) = (
        (-toward - origin) / direction,
        (toward - origin) / direction,
    );
    // A ray that runs along a face gives NaN there, which the comparisons leave out.
    let entry = Vec3A::select(near.cmpgt(Vec3A::ZERO), near, Vec3A::ZERO).max_element();
    let exit = Vec3A::select(far.cmplt(length), far, length);
    exit.cmpge(Vec3A::splat(entry)).all().then_some(entry)
}

/// A projectile in the air. Each step takes gravity from its velocity, and then moves it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Flight {
    /// Where it is.
    pub position: Vec3,
    /// The distance that it covers in a second.
    pub velocity: Vec3,
    /// Its downward acceleration.
    pub gravity: f32,
    /// The sphere's radius.
    pub radius: f32,
}

impl Flight {
    /// A sphere of `radius` that leaves `position`.
    pub const fn new(position: Vec3, velocity: Vec3, gravity: f32, radius: f32) -> Self {
        Self {
            position,
            velocity,
            gravity,
            radius,
        }
    }

    /// Moves on by `seconds` (semi-implicit Euler) and gives the path covered.
    #[doc(hidden)]
    #[inline]
    pub fn step(&mut self, seconds: f32) -> Sweep {
        self.step_against(Vec3::Y, seconds)
    }

    /// The same, in a world where `up` is against gravity.
    #[doc(hidden)]
    #[inline]
    pub fn step_against(&mut self, up: Vec3, seconds: f32) -> Sweep {
        self.velocity -= up * (self.gravity * seconds);
        let travel = self.velocity * seconds;
        let (direction, length) = travel.normalize_and_length();
        let sweep = Sweep {
            origin: self.position,
            direction,
            length,
            radius: self.radius,
        };
        self.position += travel;
        sweep
    }
}
