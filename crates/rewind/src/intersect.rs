//! Where a ray enters and leaves eight shapes.

use fearless_simd::{Simd, f32x8, i32x8, prelude::*};
use glam::Vec3A;

use crate::blend::{Blend, Body};
use crate::lanes::Vec3x8;
use crate::rig::RigGroup;

/// A ray that starts beside a player. That keeps rounding in the rotations from growing with the
/// range.
#[derive(Clone, Copy, Default)]
pub(crate) struct NearRay {
    /// From the player's anchor.
    start: Vec3A,
    direction: Vec3A,
    skipped: f32,
}

impl NearRay {
    /// `anchor` is measured from the ray's origin.
    #[inline(always)]
    pub(crate) fn new(direction: Vec3A, anchor: Vec3A) -> Self {
        let skipped = anchor.dot(direction);
        Self {
            start: direction * skipped - anchor,
            direction,
            skipped,
        }
    }
}

/// A ray, relative to the centres of eight shapes.
pub(crate) struct RelativeRay<S: Simd> {
    /// From each shape's centre to a point on the ray.
    start: Vec3x8<S>,
    direction: Vec3x8<S>,
    /// How far along the ray that point is.
    skipped: f32,
}

impl<S: Simd> RelativeRay<S> {
    #[inline(always)]
    pub(crate) fn new(simd: S, ray: &NearRay, centres: Vec3x8<S>) -> Self {
        Self {
            start: Vec3x8::splat(simd, ray.start).minus(centres),
            direction: Vec3x8::splat(simd, ray.direction),
            skipped: ray.skipped,
        }
    }

    /// Whether it passes through the sphere around any shape, grown by `grow`.
    #[inline(always)]
    pub(crate) fn is_near(&self, simd: S, sizes: &RigGroup, scale: f32, grow: f32) -> bool {
        let along = self.start.rough_dot(self.direction);
        let mut aside = self.start;
        for (aside, direction) in aside.0.iter_mut().zip(self.direction.0) {
            *aside = direction.mul_sub(along, *aside);
        }
        let radius = f32x8::load_array_ref(simd, &sizes.bounding_radius).mul_add(scale, grow);
        aside.rough_dot(aside).simd_le(radius * radius).any_true()
    }
}

/// The axes of eight shapes. They are made from quaternions that were not normalised, so they have
/// the length `length`. Scaling the boxes to match saves a square root and a division.
pub(crate) struct Axes<S: Simd> {
    axes: [Vec3x8<S>; 3],
    length: f32x8<S>,
}

/// How far along a ray it enters each shape, and how far along it leaves.
pub(crate) type Crossing<S> = (f32x8<S>, f32x8<S>);

impl<S: Simd> Axes<S> {
    #[inline(always)]
    pub(crate) fn blend(simd: S, player: &Blend<'_, impl Body>, len: usize, group: usize) -> Self {
        let from = player.older.rotations(simd, len, group);
        let to = player.newer.rotations(simd, len, group);
        let alignment = (from[0] * to[0] + from[1] * to[1]) + (from[2] * to[2] + from[3] * to[3]);
        let keep = 1.0 - player.fraction;
        // The sign picks the shorter arc.
        let take = times_sign_of(f32x8::splat(simd, player.fraction), alignment);
        let (x, y) = (from[0] * keep + to[0] * take, from[1] * keep + to[1] * take);
        let (z, w) = (from[2] * keep + to[2] * take, from[3] * keep + to[3] * take);

        let (xx, yy, zz, ww) = (x * x, y * y, z * z, w * w);
        let (x2, y2, z2) = (x + x, y + y, z + z);
        let (xy, xz, yz) = (x2 * y, x2 * z, y2 * z);
        let (xw, yw, zw) = (x2 * w, y2 * w, z2 * w);
        Self {
            axes: [
                Vec3x8([(ww + xx) - (yy + zz), xy + zw, xz - yw]),
                Vec3x8([xy - zw, (ww - xx) + (yy - zz), yz + xw]),
                Vec3x8([xz + yw, yz - xw, (ww - xx) - (yy - zz)]),
            ],
            length: (ww + xx) + (yy + zz),
        }
    }

    /// The ray's way through each lane's box, grown by `grow`.
    #[inline(always)]
    pub(crate) fn boxes(
        &self,
        simd: S,
        sizes: &RigGroup,
        line: &RelativeRay<S>,
        scale: f32,
        grow: f32,
    ) -> Crossing<S> {
        /// Stands in for a speed of zero, so that nothing becomes NaN.
        const MIN_SPEED: f32 = 1e-15;
        let (mut entry, mut exit) = (f32x8::splat(simd, f32::MIN), f32x8::splat(simd, f32::MAX));
        for (axis, half) in self.axes.iter().zip(&sizes.half) {
            let speed = axis.dot(line.direction);
            let past_centre = times_sign_of(axis.dot(line.start), speed);
            let pace = f32x8::splat(simd, 1.0) / speed.abs().max(MIN_SPEED);
            let half = (f32x8::load_array_ref(simd, half) * scale + grow) * self.length;
            entry = entry.max((-half - past_centre) * pace);
            exit = exit.min((half - past_centre) * pace);
        }
        (entry + line.skipped, exit + line.skipped)
    }

    /// The ray's way through each lane's capsule, grown by `grow`.
    ///
    /// A capsule is a row of spheres. The ray enters the one at which it enters the endless
    /// cylinder, or else the nearer cap's, and the same goes for leaving.
    #[inline(always)]
    pub(crate) fn capsules(
        &self,
        simd: S,
        sizes: &RigGroup,
        line: &RelativeRay<S>,
        scale: f32,
        grow: f32,
    ) -> Crossing<S> {
        /// Stands in for the squared sine between a ray and a capsule that are parallel.
        const MIN_SLANT: f32 = 1e-12;
        let one = f32x8::splat(simd, 1.0);
        let [x, y, z] = Vec3x8::load(simd, &sizes.half).0;
        let axis = (self.axes[0].times(x).plus(self.axes[1].times(y))).plus(self.axes[2].times(z));
        let axis = axis.times(one / self.length);
        let radius = f32x8::load_array_ref(simd, &sizes.radius) * scale + grow;
        let half = f32x8::load_array_ref(simd, &sizes.half_length) * scale;

        // Seen along the ray, the ray is the point `aside`, and the axis is shortened to `slant`.
        let (along, speed) = (line.start.dot(line.direction), axis.dot(line.direction));
        let aside = line.start.minus(line.direction.times(along));
        let slant = axis.minus(line.direction.times(speed));
        let per_slant = one / slant.dot(slant).max(MIN_SLANT);
        let closest = aside.dot(slant) * per_slant;
        let sphere = SphereRow {
            aside,
            slant,
            half,
            radius_squared: radius * radius,
        };
        let shift = speed * (sphere.depth_squared(closest).max(0.0) * per_slant).sqrt();
        let is_met = sphere.depth_squared(sphere.clamp(closest)).simd_ge(0.0);
        let (first, last) = (sphere.clamp(closest - shift), sphere.clamp(closest + shift));
        let middle = f32x8::splat(simd, line.skipped) - along;
        let entry = middle + first * speed - sphere.depth_squared(first).max(0.0).sqrt();
        let exit = middle + last * speed + sphere.depth_squared(last).max(0.0).sqrt();
        (
            entry,
            is_met.select(exit.max(entry), f32x8::splat(simd, f32::MIN)),
        )
    }
}

/// A capsule's spheres, seen along a ray.
struct SphereRow<S: Simd> {
    aside: Vec3x8<S>,
    slant: Vec3x8<S>,
    half: f32x8<S>,
    radius_squared: f32x8<S>,
}

impl<S: Simd> SphereRow<S> {
    #[inline(always)]
    fn clamp(&self, along_axis: f32x8<S>) -> f32x8<S> {
        along_axis.max(-self.half).min(self.half)
    }

    /// The square of half the ray's way through the sphere there. It is negative for a miss.
    #[inline(always)]
    fn depth_squared(&self, along_axis: f32x8<S>) -> f32x8<S> {
        let gap = self.aside.minus(self.slant.times(along_axis));
        self.radius_squared - gap.dot(gap)
    }
}

#[inline(always)]
fn times_sign_of<S: Simd>(value: f32x8<S>, sign: f32x8<S>) -> f32x8<S> {
    let (value, sign): (i32x8<S>, i32x8<S>) = (value.bitcast(), sign.bitcast());
    (value ^ (sign & i32::MIN)).bitcast()
}
