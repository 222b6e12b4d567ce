//! Packs a caller's transforms into a body's rows.

use fearless_simd::{Simd, f32x8, i16x16, i32x8, prelude::*};
use glam::{Quat, Vec3A, Vec4};
use lagswarm_base::geometry::Transform;

use crate::blend::QUATERNION_UNIT;
use crate::body::{Extent, FINE_STEPS, Rows, entry_of, per_step};
use crate::config::MAX_SHAPES;
use crate::lanes::{LANES, Vec3x8, joined, transpose};
use crate::rig::{MAX_GROUPS, Rig};
use crate::space::Space;

/// How far a quaternion's squared length may be from 1 for it to be stored as it is.
pub(crate) const NEAR_UNIT: f32 = 0.01;
/// A shape with a larger radius makes its body wide, since an error in its rotation grows with it.
const LARGE_SHAPE_M: f32 = 2.0;

/// What is wrong with a pose.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PoseFault {
    Position,
    Rotation,
}

/// The shapes' offsets from the anchor, which wait here until the step is known.
#[derive(Debug)]
#[repr(align(32))]
pub(crate) struct Offsets([[[f32; LANES]; 3]; MAX_GROUPS]);

impl Offsets {
    pub(crate) const ZERO: Self = Self([[[0.0; LANES]; 3]; MAX_GROUPS]);
}

/// A pose is taken to reach at least this far from its anchor.
#[inline(always)]
pub(crate) fn least_extent(space: &Space, largest_radius: f32) -> f32 {
    match largest_radius > LARGE_SHAPE_M * space.metre {
        true => space.max_narrow_step * 32_768.0,
        false => 0.25 * space.metre,
    }
}

/// Packs a transform for each of the rig's shapes into `rows`. Gives the pose's extent from its
/// first shape, and how far it reaches from there along the ground. A rotation
/// that is not of about unit length is a fault here; see [`normalise`].
#[inline(always)]
pub(crate) fn pack<S: Simd>(
    simd: S,
    (space, rig): (&Space, &Rig),
    scale: f32,
    shapes: &[Transform],
    offsets: &mut Offsets,
    rows: &mut Rows,
) -> Result<(Extent, f32), PoseFault> {
    let (len, anchor) = (
        shapes.len().min(MAX_SHAPES),
        Vec3A::from_vec4(shapes[0].padded_position()),
    );
    let padded;
    let shapes = if len >= LANES {
        &shapes[..len]
    } else {
        std::hint::cold_path();
        padded = std::array::from_fn::<_, LANES, _>(|lane| shapes[lane.min(len - 1)]);
        &padded
    };
    let (zero, groups) = (f32x8::splat(simd, 0.0), rig.groups());
    let (mut below, mut above, mut reach) = ([zero; 3], [zero; 3], zero);
    let (from, mut valid) = (Vec3x8::splat(simd, anchor), zero.simd_eq(zero));
    let (last, [east, north, _]) = (shapes.len() - LANES, space.axes.map(|axis| axis as usize));
    for (group, (sizes, offsets)) in groups.iter().zip(&mut offsets.0).enumerate() {
        let first = (group * LANES).min(last);
        let [[px, py, pz, zero], [x, y, z, w]] = by_component(simd, &shapes[first..first + LANES]);
        let offset = Vec3x8([px, py, pz]).minus(from).0;
        let radius = f32x8::load_array_ref(simd, &sizes.overlapped_radius) * scale;
        for axis in 0..3 {
            offsets[axis] = offset[axis].to_array();
            below[axis] = below[axis].max(radius - offset[axis]);
            above[axis] = above[axis].max(radius + offset[axis]);
        }
        let east = f32x8::load_array_ref(simd, &offsets[east]);
        let north = f32x8::load_array_ref(simd, &offsets[north]);
        reach = reach.max(east.mul_add(east, north * north).sqrt() + radius);
        let unit_error = unit_error([x, y, z, w]);
        // Using the padding keeps the compiler from loading each position in pieces.
        let nan_if_lost = (offset[0] + offset[1] + offset[2]).mul_add(zero, unit_error);
        valid &= nan_if_lost.simd_le(NEAR_UNIT);
        // In this order, what a rig of under eight shapes writes past a row's end is overwritten.
        store_pair([x, y], QUATERNION_UNIT, rows, entry_of(0, first, len));
        store_pair([z, w], QUATERNION_UNIT, rows, entry_of(2, first, len));
    }
    let below = greatest(simd, [below[0], below[1], below[2], reach]);
    let above = Vec3A::from_vec4(greatest(simd, [above[0], above[1], above[2], reach]));
    let (below, reach) = (Vec3A::from_vec4(below), below.w);
    if !(space.holds(anchor) && space.holds((below - anchor).max(above + anchor) * 0.5)) {
        return Err(PoseFault::Position);
    }
    if !valid.all_true() {
        return Err(PoseFault::Rotation);
    }
    let least = least_extent(space, rig.largest_radius * scale);
    let extent = Extent::new(anchor, below, above, least);
    let per_step = per_step(extent.step);
    for (group, offsets) in offsets.0.iter().enumerate().take(groups.len()) {
        let first = (group * LANES).min(last);
        let [x, y, z] = Vec3x8::load(simd, offsets).0;
        store_pair([x, y], per_step, rows, entry_of(4, first, len));
        let (low, high) = (rounded(z, per_step) - SHIFT.to_bits() as i32).split();
        let row = &mut rows[entry_of(6, first, len)..][..LANES];
        low.saturating_narrow(high).store_slice(row);
    }
    Ok((extent, reach))
}

/// Gives every rotation unit length, for a second try at a pose that [`pack`] refused.
#[cold]
pub(crate) fn normalise(shapes: &mut [Transform]) -> Result<(), PoseFault> {
    for place in shapes {
        if !place.position.is_finite() {
            return Err(PoseFault::Position);
        }
        let rotation = Vec4::from(place.rotation).try_normalize();
        place.rotation = Quat::from_vec4(rotation.ok_or(PoseFault::Rotation)?);
    }
    Ok(())
}

/// Keeps what rounding took from `rows`, for a body too wide for 16 bits.
#[cold]
pub(crate) fn pack_remainders(extent: &Extent, shapes: &[Transform], rows: &Rows, lost: &mut Rows) {
    for (index, place) in shapes.iter().enumerate() {
        let turn = Vec4::from(place.rotation) * QUATERNION_UNIT;
        let steps = (Vec3A::from(place.position) - extent.anchor) / extent.step;
        let components = turn.to_array().into_iter().chain(steps.to_array());
        for (component, exact) in components.enumerate() {
            let at = entry_of(component, index, shapes.len());
            lost[at] = remainder(exact, rows[at].into());
        }
    }
}

/// What rounding took from one entry.
#[inline]
pub(crate) fn remainder(exact: f32, rounded: f32) -> i16 {
    ((exact - rounded) * FINE_STEPS).round() as i16
}

/// How far the squared lengths of eight quaternions are from 1.
#[inline(always)]
pub(crate) fn unit_error<S: Simd>([x, y, z, w]: [f32x8<S>; 4]) -> f32x8<S> {
    (x * x + y * y + z * z + w * w - 1.0).abs()
}

/// The padded positions and the quaternions of eight shapes, by component.
#[inline(always)]
pub(crate) fn by_component<S: Simd>(simd: S, shapes: &[Transform]) -> [[f32x8<S>; 4]; 2] {
    let zero = f32x8::splat(simd, 0.0);
    let (mut positions, mut rotations) = ([zero; 4], [zero; 4]);
    for lane in 0..4 {
        let (low, high) = (&shapes[lane], &shapes[lane + 4]);
        positions[lane] = joined(simd, low.padded_position(), high.padded_position());
        rotations[lane] = joined(simd, low.rotation.into(), high.rotation.into());
    }
    [transpose(simd, positions), transpose(simd, rotations)]
}

/// The greatest lane of each.
#[inline(always)]
fn greatest<S: Simd>(simd: S, vectors: [f32x8<S>; 4]) -> Vec4 {
    let [a, b, c, d] = transpose(simd, vectors);
    let (low, high) = a.max(b).max(c.max(d)).split();
    Vec4::from_array(low.max(high).to_array())
}

/// Adding 1.5 × 2^23 leaves the nearest integer in the low bits.
pub(crate) const SHIFT: f32 = 12_582_912.0;

/// `factor` is a power of two, so the product is exact, and fusing it changes nothing.
#[inline(always)]
fn rounded<S: Simd>(values: f32x8<S>, factor: f32) -> i32x8<S> {
    values.mul_add(factor, SHIFT).bitcast()
}

#[inline(always)]
fn store_pair<S: Simd>([low, high]: [f32x8<S>; 2], factor: f32, rows: &mut Rows, at: usize) {
    let pairs = (rounded(low, factor) & 0xFFFF) | (rounded(high, factor) << 16);
    let pairs: i16x16<S> = pairs.bitcast();
    pairs.store_slice(&mut rows[at..at + 2 * LANES]);
}
