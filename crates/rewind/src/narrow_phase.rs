//! Rays against one player's shapes, eight shapes at a time.

use arrayvec::ArrayVec;
use fearless_simd::{Simd, f32x8, mask32x8, prelude::*};
use glam::Vec3A;
use lagswarm_base::geometry::Sweep;

use crate::body::{Blend, anchor_from};
use crate::intersect::{Axes, Crossing, RelativeRay};
use crate::lanes::{Bits, LANES, Vec3x8};
use crate::rig::MAX_GROUPS;
use crate::space::Space;

/// The most rays in a fan.
pub(crate) const MAX_RAYS: usize = 16;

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
    pub(crate) fn new(
        space: &Space,
        origin: Vec3A,
        directions: &'a [Vec3A],
        length: f32,
        radius: f32,
    ) -> Self {
        let grow = radius + space.rounding + 1e-6 * (length + origin.abs().max_element());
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

/// The nearest shape that one ray has met so far.
#[derive(Clone, Copy)]
pub(crate) struct NearestHit {
    /// The ray's length until it meets something.
    pub(crate) distance: f32,
    /// The player's cell in the older frame.
    cell: u32,
    /// The player's id above the shape's index, so that it breaks ties.
    key: u64,
}

impl NearestHit {
    #[inline(always)]
    pub(crate) fn nothing_within(length: f32) -> Self {
        Self {
            distance: length,
            cell: 0,
            key: u64::MAX,
        }
    }

    /// The victim's cell, and the shape's index.
    #[inline(always)]
    pub(crate) fn victim(&self) -> Option<(u32, usize)> {
        (self.key != u64::MAX).then_some((self.cell, self.key as u32 as usize))
    }

    /// Keeps a hit, whose `distance` must not exceed the current one. A tie goes to the lower id,
    /// then the lower shape.
    #[inline(always)]
    fn offer(&mut self, distance: f32, target: &TracedBody<'_>, shape: usize) {
        let key = u64::from(target.body.older.header.id) << 32 | shape as u64;
        if distance < self.distance || key < self.key {
            // Adding zero makes -0 into 0, on which the paths might otherwise differ.
            *self = Self {
                distance: distance + 0.0,
                cell: target.cell,
                key,
            };
        }
    }
}

/// A player whose shapes are to be tested.
pub(crate) struct TracedBody<'a> {
    pub(crate) body: Blend<'a>,
    /// The player's cell in the older frame.
    pub(crate) cell: u32,
    /// A bit for each shape to test.
    pub(crate) shapes: u64,
}

/// Tests the fan's `rays` against a player's shapes, and updates each ray's nearest hit. The fan has
/// at most `N`.
#[inline(always)]
pub(crate) fn trace_body<S: Simd, const N: usize>(
    simd: S,
    target: &TracedBody<'_>,
    fan: &Fan<'_>,
    rays: Bits,
    nearest: &mut [NearestHit],
) {
    let player = &target.body;
    let (older, newer) = (player.older.header, player.newer.header);
    let (anchor, scale) = (
        anchor_from(fan.origin, older, newer, player.fraction),
        older.scale(),
    );
    let weights = [
        f32x8::splat(simd, older.step() * (1.0 - player.fraction)),
        f32x8::splat(simd, newer.step() * player.fraction),
    ];
    // Finding all the groups that a ray comes near before acting on any spares the branches.
    let mut near = ArrayVec::<_, MAX_GROUPS>::new();
    for (group, sizes) in player.rig.groups().iter().enumerate() {
        let (centres, mut near_rays) = (centres(simd, player, group, weights), 0);
        for ray in rays {
            let line = RelativeRay::beside(simd, fan.directions[ray], anchor, centres);
            near_rays |= u64::from(line.is_near(simd, sizes, scale, fan.grow)) << ray;
        }
        near.push((centres, group, near_rays));
        near.truncate(near.len() - usize::from(near_rays == 0));
    }
    for &(centres, group, near_rays) in &near {
        let (sizes, first) = (&player.rig.groups()[group], group * LANES);
        let wanted = (target.shapes >> first) as u8;
        let (boxes, capsules) = (sizes.boxes & wanted, sizes.capsules & wanted);
        let axes = Axes::blend(simd, player, group);
        for ray in Bits(if N == 1 { 1 } else { near_rays }) {
            let nearest = &mut nearest[ray];
            let line = RelativeRay::beside(simd, fan.directions[ray], anchor, centres);
            if capsules != 0 {
                let crossing = axes.capsules(simd, sizes, &line, scale, fan.radius);
                offer_nearest(simd, crossing, (capsules, first), target, nearest);
            }
            if boxes != 0 && fan.radius > 0.0 {
                // The grown boxes have corners where the true shapes are round.
                let crossing = axes.boxes(simd, sizes, &line, scale, fan.grow);
                let met = Bits(met(crossing, boxes, nearest) << first);
                sweep_exactly(target, fan.sweep(ray, fan.length), met, nearest);
            } else if boxes != 0 {
                let crossing = axes.boxes(simd, sizes, &line, scale, 0.0);
                offer_nearest(simd, crossing, (boxes, first), target, nearest);
            }
        }
    }
}

/// The blended centres of a group's shapes, from the blended anchor.
#[inline(always)]
fn centres<S: Simd>(
    simd: S,
    player: &Blend<'_>,
    group: usize,
    [keep, take]: [f32x8<S>; 2],
) -> Vec3x8<S> {
    let from = player.older.offsets(simd, player.rig, group).times(keep);
    from.plus(player.newer.offsets(simd, player.rig, group).times(take))
}

/// Those of `lanes` that the ray meets no further on than its nearest hit.
#[inline(always)]
fn met<S: Simd>((entry, exit): Crossing<S>, lanes: u8, nearest: &NearestHit) -> u64 {
    entry
        .max(0.0)
        .simd_le(exit.min(nearest.distance))
        .to_bitmask()
        & u64::from(lanes)
}

#[inline(always)]
fn offer_nearest<S: Simd>(
    simd: S,
    crossing: Crossing<S>,
    (lanes, first): (u8, usize),
    target: &TracedBody<'_>,
    nearest: &mut NearestHit,
) {
    let met = met(crossing, lanes, nearest);
    if met != 0 {
        let never = f32x8::splat(simd, f32::INFINITY);
        let entry = mask32x8::from_bitmask(simd, met).select(crossing.0.max(0.0), never);
        let least = entry.reduce_min();
        let lane = entry.simd_eq(least).to_bitmask().trailing_zeros() as usize;
        nearest.offer(least, target, first + lane);
    }
}

fn sweep_exactly(target: &TracedBody<'_>, sweep: Sweep, boxes: Bits, nearest: &mut NearestHit) {
    let player = &target.body;
    for index in boxes {
        let half = player.rig.half(index) * player.older.header.scale();
        let contact = sweep.against_box(player.transform(index), half);
        if let Some(distance) = contact.filter(|&distance| distance <= nearest.distance) {
            nearest.offer(distance, target, index);
        }
    }
}
