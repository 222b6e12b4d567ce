//! Rays against one player's boxes, eight boxes at a time.

use fearless_simd::{Simd, f32x8, i32x8, prelude::*};
use glam::Vec3A;
use lagswarm_shared::geometry::Sweep;

use super::body::{Blend, Rig, RigGroup};
use super::lanes::{Bits, LANES, Vec3x8};

/// Rays or swept spheres that leave one point together, and share the work of finding targets.
pub(super) struct Fan<'a> {
    pub(super) origin: Vec3A,
    /// Of unit length.
    pub(super) directions: &'a [Vec3A],
    pub(super) length: f32,
    pub(super) radius: f32,
}

impl Fan<'_> {
    /// More than rounding can move anything within the fan's reach. Every cull allows for it.
    #[inline(always)]
    pub(super) fn margin(&self) -> f32 {
        0.001 + 1e-6 * (self.length + self.origin.abs().max_element())
    }

    #[inline(always)]
    pub(super) fn sweep(&self, ray: usize, length: f32) -> Sweep {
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
pub(super) struct Nearest {
    /// The ray's length until it meets something.
    pub(super) distance: f32,
    /// The player's id above the box's index, so that the lower wins a tie.
    rank: u64,
    pub(super) life: u32,
}

impl Nearest {
    #[inline(always)]
    pub(super) fn nothing_within(length: f32) -> Self {
        Self {
            distance: length,
            rank: u64::MAX,
            life: 0,
        }
    }

    /// The player's id and the box's index.
    #[inline(always)]
    pub(super) fn found(&self) -> Option<(u32, usize)> {
        (self.rank != u64::MAX).then_some(((self.rank >> 8) as u32, usize::from(self.rank as u8)))
    }

    #[inline(always)]
    fn offer(&mut self, distance: f32, player: &Blend<'_>, box_index: usize) {
        let header = player.older.header;
        let rank = (u64::from(header.id) << 8) | box_index as u64;
        if distance < self.distance || (distance == self.distance && rank < self.rank) {
            // Adding zero makes -0 into 0, on which the paths might otherwise differ.
            (self.distance, self.rank, self.life) = (distance + 0.0, rank, header.life);
        }
    }
}

/// Offers each of the fan's `rays` the boxes of `player` that it meets.
#[inline(always)]
pub(super) fn trace_body<S: Simd>(
    simd: S,
    rig: &Rig,
    player: &Blend<'_>,
    fan: &Fan<'_>,
    rays: Bits,
    nearest: &mut [Nearest],
) {
    let anchor = player.anchor_from(fan.origin);
    let grow = fan.radius + fan.margin();
    for (group, sizes) in rig.groups.iter().enumerate() {
        let centres = blend_centres(simd, rig, player, group);
        let mut turned = None;
        for ray in rays {
            // Starting beside the player keeps rounding in the rotation from growing with range.
            let skipped = anchor.dot(fan.directions[ray]);
            let start = Vec3x8::splat(simd, fan.directions[ray] * skipped - anchor).minus(centres);
            let direction = Vec3x8::splat(simd, fan.directions[ray]);
            if near_line(simd, sizes, start, direction, grow) == 0 {
                continue;
            }
            let axes = match &turned {
                Some(axes) => axes,
                None => turned.insert(Axes::blend(simd, rig, player, group)),
            };
            let grow = if fan.radius > 0.0 { grow } else { 0.0 };
            let (entry, exit) = axes.slabs(simd, sizes, start, direction, grow);
            let (entry, exit) = ((entry + skipped).max(0.0), exit + skipped);
            let met = entry.simd_le(exit.min(nearest[ray].distance));
            let lanes = met.to_bitmask() & sizes.used;
            if fan.radius > 0.0 {
                // The grown boxes have corners where the true shapes are round.
                let boxes = Bits(lanes << (group * LANES));
                sweep_exactly(
                    rig,
                    player,
                    fan.sweep(ray, fan.length),
                    boxes,
                    &mut nearest[ray],
                );
            } else {
                for lane in Bits(lanes) {
                    nearest[ray].offer(entry[lane % LANES], player, group * LANES + lane);
                }
            }
        }
    }
}

fn sweep_exactly(rig: &Rig, player: &Blend<'_>, sweep: Sweep, boxes: Bits, nearest: &mut Nearest) {
    for index in boxes {
        if let Some(distance) = sweep.against_box(player.transform(rig, index), rig.halves[index]) {
            nearest.offer(distance, player, index);
        }
    }
}

/// The centres of a group's boxes, from the blended anchor.
#[inline(always)]
fn blend_centres<S: Simd>(simd: S, rig: &Rig, player: &Blend<'_>, group: usize) -> Vec3x8<S> {
    let Blend {
        older,
        newer,
        fraction,
    } = player;
    let from = (older.offsets(simd, rig, group)).times(f32x8::splat(simd, older.header.step));
    let to = (newer.offsets(simd, rig, group)).times(f32x8::splat(simd, newer.header.step));
    from.plus(to.minus(from).times(f32x8::splat(simd, *fraction)))
}

/// A bit for each box whose sphere the line passes through. `start` is from the boxes' centres.
#[inline(always)]
fn near_line<S: Simd>(
    simd: S,
    sizes: &RigGroup,
    start: Vec3x8<S>,
    direction: Vec3x8<S>,
    grow: f32,
) -> u64 {
    let aside = start.minus(direction.times(start.dot(direction)));
    let radius = f32x8::load_array_ref(simd, &sizes.radius) + grow;
    aside.dot(aside).simd_le(radius * radius).to_bitmask() & sizes.used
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

    /// Where the line enters and leaves each box, grown by `grow`.
    #[inline(always)]
    fn slabs(
        &self,
        simd: S,
        sizes: &RigGroup,
        start: Vec3x8<S>,
        direction: Vec3x8<S>,
        grow: f32,
    ) -> (f32x8<S>, f32x8<S>) {
        /// Stands in for a speed of zero, so that nothing becomes NaN.
        const CRAWL: f32 = 1e-15;
        let (mut entry, mut exit) = (f32x8::splat(simd, f32::MIN), f32x8::splat(simd, f32::MAX));
        for (axis, half) in self.axes.iter().zip(&sizes.half) {
            let speed = axis.dot(direction);
            let past_centre = times_sign_of(axis.dot(start), speed);
            let pace = f32x8::splat(simd, 1.0) / speed.abs().max(CRAWL);
            let half = (f32x8::load_array_ref(simd, half) + grow) * self.scale;
            entry = entry.max((-half - past_centre) * pace);
            exit = exit.min((half - past_centre) * pace);
        }
        (entry, exit)
    }
}

#[inline(always)]
fn times_sign_of<S: Simd>(value: f32x8<S>, sign: f32x8<S>) -> f32x8<S> {
    let (value, sign): (i32x8<S>, i32x8<S>) = (value.bitcast(), sign.bitcast());
    (value ^ (sign & i32::MIN)).bitcast()
}
