//! Rays against one player's boxes, eight boxes at a time.

use fearless_simd::{Simd, f32x8, i32x8, prelude::*};
use glam::Vec3A;
use lagswarm_base::geometry::Sweep;

use crate::body::{Blend, BodyHeader, Rig, RigGroup, anchor_from};
use crate::config::MAX_BOXES;
use crate::lanes::{Bits, LANES, Vec3x8};

/// The most rays in a fan.
pub(crate) const MAX_RAYS: usize = 16;
const GROUPS: usize = MAX_BOXES / LANES;

/// Rays or swept spheres that leave one point together, and share the work of finding targets.
pub(crate) struct Fan<'a> {
    pub(crate) origin: Vec3A,
    /// Of unit length.
    pub(crate) directions: &'a [Vec3A],
    pub(crate) length: f32,
    radius: f32,
    /// The radius, and more than rounding can move anything in range. Every cull allows for it.
    pub(crate) grow: f32,
}

impl<'a> Fan<'a> {
    #[inline(always)]
    pub(crate) fn new(origin: Vec3A, directions: &'a [Vec3A], length: f32, radius: f32) -> Self {
        let grow = radius + 0.001 + 1e-6 * (length + origin.abs().max_element());
        Self {
            origin,
            directions,
            length,
            radius,
            grow,
        }
    }

    #[inline(always)]
    pub(crate) fn sweep(&self, ray: usize, length: f32) -> Sweep {
        Sweep {
            origin: self.origin.into(),
            direction: self.directions[ray].into(),
            length,
            radius: self.radius,
        }
    }
}

/// The nearest box that one ray has met so far.
#[derive(Clone, Copy)]
pub(crate) struct NearestHit<'a> {
    /// The ray's length until it meets something.
    pub(crate) distance: f32,
    /// The player, in the older frame.
    pub(crate) victim: Option<&'a BodyHeader>,
    pub(crate) box_index: usize,
}

impl<'a> NearestHit<'a> {
    #[inline(always)]
    pub(crate) fn nothing_within(length: f32) -> Self {
        Self {
            distance: length,
            victim: None,
            box_index: 0,
        }
    }

    /// Keeps a hit, whose `distance` must not exceed the current one. A tie goes to the lower id,
    /// then the lower box.
    #[inline(always)]
    fn offer(&mut self, distance: f32, player: &'a BodyHeader, box_index: usize) {
        let wins_tie = |other: &BodyHeader| (player.id, box_index) < (other.id, self.box_index);
        if distance < self.distance || self.victim.is_none_or(wins_tie) {
            // Adding zero makes -0 into 0, on which the paths might otherwise differ.
            *self = Self {
                distance: distance + 0.0,
                victim: Some(player),
                box_index,
            };
        }
    }
}

/// Tests the fan's `rays` against the boxes of `player`, and updates each ray's nearest hit.
#[inline(always)]
pub(crate) fn trace_body<'a, S: Simd>(
    simd: S,
    rig: &Rig,
    player: &Blend<'a>,
    fan: &Fan<'_>,
    rays: Bits,
    nearest: &mut [NearestHit<'a>],
) {
    let (older, newer) = (player.older.header, player.newer.header);
    let anchor = anchor_from(fan.origin, older, newer, player.fraction);
    let keep = f32x8::splat(simd, older.step * (1.0 - player.fraction));
    let take = f32x8::splat(simd, newer.step * player.fraction);
    // A bit for each group and ray. Finding them all before acting on any spares the branches.
    let mut near = 0;
    let mut centres = [Vec3x8([keep; 3]); GROUPS];
    for (group, (sizes, centres)) in rig.groups.iter().zip(&mut centres).enumerate() {
        let from = player.older.offsets(simd, rig, group).times(keep);
        *centres = from.plus(player.newer.offsets(simd, rig, group).times(take));
        for ray in rays {
            let line = RelativeRay::beside(simd, fan.directions[ray], anchor, *centres);
            near |= u64::from(line.near(simd, sizes, fan.grow)) << (group * MAX_RAYS + ray);
        }
    }
    while let Some(bit) = Bits(near).next() {
        let group = bit / MAX_RAYS;
        let (sizes, centres) = (&rig.groups[group], centres[group]);
        let near_rays = (near >> (group * MAX_RAYS)) & rays.0;
        near ^= near_rays << (group * MAX_RAYS);
        let axes = Axes::blend(simd, rig, player, group);
        for ray in Bits(near_rays) {
            let (nearest, first) = (&mut nearest[ray], group * LANES);
            let line = RelativeRay::beside(simd, fan.directions[ray], anchor, centres);
            let grow = if fan.radius > 0.0 { fan.grow } else { 0.0 };
            let (entry, exit) = axes.slabs(simd, sizes, &line, grow);
            let met = entry.simd_le(exit.min(nearest.distance)) & sizes.lanes(simd);
            if fan.radius > 0.0 {
                // The grown boxes have corners where the true shapes are round.
                sweep_exactly(
                    rig,
                    player,
                    fan.sweep(ray, fan.length),
                    Bits(met.to_bitmask() << first),
                    nearest,
                );
            } else if met.any_true() {
                let entry = met.select(entry, f32x8::splat(simd, f32::INFINITY));
                let least = entry.reduce_min();
                let lane = entry.simd_eq(least).to_bitmask().trailing_zeros() as usize;
                nearest.offer(least, older, first + lane);
            }
        }
    }
}

fn sweep_exactly<'a>(
    rig: &Rig,
    player: &Blend<'a>,
    sweep: Sweep,
    boxes: Bits,
    nearest: &mut NearestHit<'a>,
) {
    for index in boxes {
        let contact = sweep.against_box(player.transform(rig, index), rig.halves[index]);
        if let Some(distance) = contact.filter(|&distance| distance <= nearest.distance) {
            nearest.offer(distance, player.older.header, index);
        }
    }
}

/// A ray, relative to the centres of eight boxes.
struct RelativeRay<S: Simd> {
    /// From each box's centre to a point on the ray.
    start: Vec3x8<S>,
    direction: Vec3x8<S>,
    /// How far along the ray that point is.
    skipped: f32,
}

impl<S: Simd> RelativeRay<S> {
    /// Starting beside the player keeps rounding in the rotations from growing with the range.
    #[inline(always)]
    fn beside(simd: S, direction: Vec3A, anchor: Vec3A, centres: Vec3x8<S>) -> Self {
        let skipped = anchor.dot(direction);
        Self {
            start: Vec3x8::splat(simd, direction * skipped - anchor).minus(centres),
            direction: Vec3x8::splat(simd, direction),
            skipped,
        }
    }

    /// Whether it passes through any box's sphere, grown by `grow`.
    #[inline(always)]
    fn near(&self, simd: S, sizes: &RigGroup, grow: f32) -> bool {
        let along = self.start.rough_dot(self.direction);
        let mut aside = self.start;
        for (aside, direction) in aside.0.iter_mut().zip(self.direction.0) {
            *aside = direction.mul_sub(along, *aside);
        }
        let radius = f32x8::load_array_ref(simd, &sizes.radius) + grow;
        (aside.rough_dot(aside).simd_le(radius * radius) & sizes.lanes(simd)).any_true()
    }
}

/// The axes of eight boxes. They are made from quaternions that were not normalised, so they have
/// the length `scale`. Scaling the boxes to match saves a square root and a division.
struct Axes<S: Simd> {
    axes: [Vec3x8<S>; 3],
    scale: f32x8<S>,
}

impl<S: Simd> Axes<S> {
    #[inline(always)]
    fn blend(simd: S, rig: &Rig, player: &Blend<'_>, group: usize) -> Self {
        let from = player.older.rotations(simd, rig, group);
        let to = player.newer.rotations(simd, rig, group);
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
            scale: (ww + xx) + (yy + zz),
        }
    }

    /// Where the ray enters and leaves each box, grown by `grow`.
    #[inline(always)]
    fn slabs(
        &self,
        simd: S,
        sizes: &RigGroup,
        line: &RelativeRay<S>,
        grow: f32,
    ) -> (f32x8<S>, f32x8<S>) {
        /// Stands in for a speed of zero, so that nothing becomes NaN.
        const MIN_SPEED: f32 = 1e-15;
        let (mut entry, mut exit) = (f32x8::splat(simd, f32::MIN), f32x8::splat(simd, f32::MAX));
        for (axis, half) in self.axes.iter().zip(&sizes.half) {
            let speed = axis.dot(line.direction);
            let past_centre = times_sign_of(axis.dot(line.start), speed);
            let pace = f32x8::splat(simd, 1.0) / speed.abs().max(MIN_SPEED);
            let half = (f32x8::load_array_ref(simd, half) + grow) * self.scale;
            entry = entry.max((-half - past_centre) * pace);
            exit = exit.min((half - past_centre) * pace);
        }
        ((entry + line.skipped).max(0.0), exit + line.skipped)
    }
}

#[inline(always)]
fn times_sign_of<S: Simd>(value: f32x8<S>, sign: f32x8<S>) -> f32x8<S> {
    let (value, sign): (i32x8<S>, i32x8<S>) = (value.bitcast(), sign.bitcast());
    (value ^ (sign & i32::MIN)).bitcast()
}
