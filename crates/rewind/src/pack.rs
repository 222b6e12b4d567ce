//! Packs a caller's transforms into a body's header and rows.

use fearless_simd::{Simd, f32x4, f32x8, i32x8, prelude::*};
use glam::{Vec3A, Vec4};
use lagswarm_base::geometry::Transform;

use crate::body::{BodyHeader, FINE_STEPS, QUATERNION_UNIT, Rig, Rows, WINDOW};
use crate::config::{MAX_BOXES, MAX_COORDINATE};
use crate::lanes::{LANES, Vec3x8};

/// How far a quaternion's squared length may be from 1 for it to be stored as it is.
const NEAR_UNIT: f32 = 0.01;

/// The header of a pose, without a slot yet. Returns `None` if the pose is out of range.
#[inline(always)]
pub(crate) fn measure(rig: &Rig, id: u32, life: u32, boxes: &[Transform]) -> Option<BodyHeader> {
    let anchor = Vec3A::from(boxes[0].position);
    let (mut low, mut high) = (anchor, anchor);
    for (place, radius) in boxes.iter().zip(&rig.radii) {
        let position = Vec3A::from(place.position);
        low = low.min(position - *radius);
        high = high.max(position + *radius);
    }
    let in_range = (-low).max(high).cmple(Vec3A::splat(2.0 * MAX_COORDINATE));
    let anchored = anchor.abs().cmple(Vec3A::splat(MAX_COORDINATE));
    let (low, high) = (low - anchor, high - anchor);
    let extent = (-low).max(high).max(Vec3A::splat(rig.least_extent));
    let power_of_two_below = f32::from_bits(extent.max_element().to_bits() & 0x7F80_0000);
    let step = power_of_two_below / 16_384.0;
    (in_range & anchored).all().then_some(BodyHeader {
        anchor,
        low,
        high,
        id,
        life,
        step,
        slot: 0,
    })
}

/// Packs a pose into `rows`, and gives how far it reaches from its anchor in the horizontal plane.
/// Returns `None` if a position is NaN or a rotation is not of about unit length.
#[inline(always)]
pub(crate) fn pack<S: Simd>(
    simd: S,
    rig: &Rig,
    header: &BodyHeader,
    boxes: &[Transform],
    rows: &mut Rows,
) -> Option<f32> {
    let (len, anchor) = (rig.len(), Vec3x8::splat(simd, header.anchor));
    let per_metre = f32x8::splat(simd, header.step.recip());
    let (mut reach, mut valid) = (f32x8::splat(simd, 0.0), u64::MAX);
    let padded;
    let boxes = if len >= LANES {
        boxes
    } else {
        padded = std::array::from_fn::<_, LANES, _>(|lane| boxes[lane.min(len - 1)]);
        &padded
    };
    for (first, radius) in &rig.spans {
        let first = first % MAX_BOXES;
        let (position, [x, y, z, w]) = transpose(simd, &boxes[first..first + LANES]);
        let offset = position.minus(anchor);
        let [east, up, north] = offset.0;
        let flat = (east * east + north * north).sqrt();
        reach = reach.max(flat + f32x8::load_array_ref(simd, radius));
        let unit_error = (x * x + y * y + z * z + w * w - 1.0).abs();
        let nan_if_lost = (flat + up) * 0.0;
        valid &= (unit_error + nan_if_lost).simd_le(NEAR_UNIT).to_bitmask();

        // In this order, what a rig of under eight boxes writes past a row's end is overwritten.
        for (row, steps) in offset.times(per_metre).0.into_iter().enumerate() {
            store(steps, &mut rows.rounded, row * len + first);
        }
        for (row, part) in [x, y, z, w].into_iter().enumerate() {
            store(
                part * QUATERNION_UNIT,
                &mut rows.rounded,
                (3 + row) * len + first,
            );
        }
    }
    if header.is_wide() {
        pack_remainders(header, &boxes[..len], rows);
    }
    (valid == 0xFF).then_some(reach.reduce_max())
}

#[cold]
fn pack_remainders(header: &BodyHeader, boxes: &[Transform], rows: &mut Rows) {
    for (index, place) in boxes.iter().enumerate() {
        let steps = (Vec3A::from(place.position) - header.anchor) / header.step;
        let turn = Vec4::from(place.rotation) * QUATERNION_UNIT;
        for (row, exact) in steps
            .to_array()
            .into_iter()
            .chain(turn.to_array())
            .enumerate()
        {
            let at = row * boxes.len() + index;
            let lost = exact - f32::from(rows.rounded[at]);
            rows.remainders[at] = (lost * FINE_STEPS).round() as i16;
        }
    }
}

/// The positions and quaternions of eight boxes, by component.
#[inline(always)]
fn transpose<S: Simd>(simd: S, boxes: &[Transform]) -> (Vec3x8<S>, [f32x8<S>; 4]) {
    let (mut positions, mut rotations) = ([[0.0; 4]; LANES], [[0.0; 4]; LANES]);
    for lane in 0..LANES {
        positions[lane] = boxes[lane].position.extend(0.0).to_array();
        rotations[lane] = boxes[lane].rotation.to_array();
    }
    let [x, y, z, _] = by_component(simd, &positions);
    (Vec3x8([x, y, z]), by_component(simd, &rotations))
}

#[inline(always)]
fn by_component<S: Simd>(simd: S, vectors: &[[f32; 4]; LANES]) -> [f32x8<S>; 4] {
    let [a, b, c, d] = f32x4::load_four_interleaved(simd, vectors[..4].as_flattened());
    let [e, f, g, h] = f32x4::load_four_interleaved(simd, vectors[4..].as_flattened());
    [a.combine(e), b.combine(f), c.combine(g), d.combine(h)]
}

#[inline(always)]
fn store<S: Simd>(values: f32x8<S>, rows: &mut [i16; WINDOW], at: usize) {
    // Adding 1.5 × 2^23 leaves the nearest integer in the low bits.
    const SHIFT: f32 = 12_582_912.0;
    let shifted: i32x8<S> = (values + SHIFT).bitcast();
    let (low, high) = (shifted - SHIFT.to_bits() as i32).split();
    (low.saturating_narrow(high)).store_slice(&mut rows[at..at + LANES]);
}
