//! Rays against one player's shapes, eight shapes at a time.

use arrayvec::ArrayVec;
use fearless_simd::{Simd, f32x8, mask32x8, prelude::*};
use glam::Vec3A;
use lagswarm_base::geometry::Sweep;

use crate::blend::{Blend, Body, anchor_from};
use crate::body::BodyHeader;
use crate::intersect::{Axes, Crossing, NearRay, RelativeRay};
use crate::lanes::{Bits, LANES};
use crate::rig::MAX_GROUPS;
use crate::space::Space;

/// The most rays in a fan.
pub(crate) const MAX_RAYS: usize = 16;

/// Rays or swept spheres that leave one point together, and share the work of finding targets.
#[derive(Clone, Copy)]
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
    fn offer(&mut self, distance: f32, target: &TracedBody<'_, impl Body>, shape: usize) {
        let key = u64::from(target.header.id) << 32 | shape as u64;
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
#[derive(Clone, Copy)]
pub(crate) struct TracedBody<'a, B> {
    pub(crate) body: Blend<'a, B>,
    /// The player's header and cell in the older frame.
    pub(crate) header: &'a BodyHeader,
    pub(crate) cell: u32,
    /// A bit for each shape to test.
    pub(crate) shapes: u64,
}

/// Tests the fan's `rays` against a player's shapes, and updates each ray's nearest hit. The fan has
/// at most `N`.
#[inline(always)]
pub(crate) fn trace_body<S: Simd, const N: usize>(
    simd: S,
    target: &TracedBody<'_, impl Body>,
    fan: &Fan<'_>,
    rays: Bits,
    nearest: &mut [NearestHit],
) {
    let player = &target.body;
    let (older, newer, scale) = (player.older, player.newer, target.header.scale());
    let (len, groups) = (player.rig.len(), player.rig.groups());
    let anchor = anchor_from(fan.origin, older.anchor(), newer.anchor(), player.fraction);
    let mut lines = ArrayVec::<_, N>::new();
    for ray in rays {
        lines.push((NearRay::new(fan.directions[ray], anchor), ray));
    }
    let weights = [
        f32x8::splat(simd, older.step() * (1.0 - player.fraction)),
        f32x8::splat(simd, newer.step() * player.fraction),
    ];
    // Finding all the groups that a ray comes near before acting on any spares the branches.
    let (mut near, mut near_groups) = (ArrayVec::<_, MAX_GROUPS>::new(), 0);
    for (group, sizes) in groups.iter().enumerate() {
        let from = older.offsets(simd, len, group).times(weights[0]);
        let centres = from.plus(newer.offsets(simd, len, group).times(weights[1]));
        let mut near_lines = 0;
        for (line, _) in lines.iter().rev() {
            let is_near =
                RelativeRay::new(simd, line, centres).is_near(simd, sizes, scale, fan.grow);
            near_lines = 2 * near_lines + u64::from(is_near);
        }
        near.push((centres, near_lines));
        near_groups |= u64::from(near_lines != 0) << group;
    }
    for group in Bits(near_groups) {
        let (sizes, first, (centres, near_lines)) = (&groups[group], group * LANES, near[group]);
        let wanted = (target.shapes >> first) as u8;
        let (boxes, capsules) = (sizes.boxes & wanted, sizes.capsules & wanted);
        let axes = Axes::blend(simd, player, len, group);
        for line in Bits(if N == 1 { 1 } else { near_lines }) {
            let (line, ray) = (
                RelativeRay::new(simd, &lines[line].0, centres),
                lines[line].1,
            );
            let nearest = &mut nearest[ray];
            if capsules != 0 {
                let crossing = axes.capsules(simd, sizes, &line, scale, fan.radius);
                offer_nearest(simd, crossing, (capsules, first), target, nearest);
            }
            if boxes != 0 && fan.radius > 0.0 {
                // The grown boxes have corners where the true shapes are round.
                let crossing = axes.boxes(simd, sizes, &line, scale, fan.grow);
                let met = Bits(met(crossing, boxes, nearest) << first);
                if met.0 != 0 {
                    *nearest = sweep_exactly(*target, fan.sweep(ray, fan.length), met, *nearest);
                }
            } else if boxes != 0 {
                let crossing = axes.boxes(simd, sizes, &line, scale, 0.0);
                offer_nearest(simd, crossing, (boxes, first), target, nearest);
            }
        }
    }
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
    target: &TracedBody<'_, impl Body>,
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

/// It takes copies, so that the caller's own can stay in registers.
#[inline(never)]
fn sweep_exactly(
    target: TracedBody<'_, impl Body>,
    sweep: Sweep,
    boxes: Bits,
    mut nearest: NearestHit,
) -> NearestHit {
    for index in boxes {
        let half = target.body.rig.half(index) * target.header.scale();
        let contact = sweep.against_box(target.body.transform(index), half);
        if let Some(distance) = contact.filter(|&distance| distance <= nearest.distance) {
            nearest.offer(distance, &target, index);
        }
    }
    nearest
}
