//! One player in one frame: a header, and the shapes' transforms in 16-bit rows.
//!
//! A body has four rows with an entry for each shape, so one load fetches the same components of
//! eight shapes. Three rows hold pairs: the quaternion's x and y, its z and w, and the position's
//! x and y. The last holds the position's z. Rows are not padded: the last load of a row runs on
//! into the next, and those lanes are masked off.

use fearless_simd::{Simd, f32x8, i16x8, i16x16, i32x8, prelude::*};
use glam::{Quat, Vec3A, Vec4};
use lagswarm_base::geometry::Transform;

use crate::config::MAX_SHAPES;
use crate::lanes::{LANES, Vec3x8};
use crate::rig::Rig;

/// Entries that may be read from a body's start. A fixed size spares the bounds checks.
pub(crate) const WINDOW: usize = 7 * MAX_SHAPES + LANES;
pub(crate) type Rows = [i16; WINDOW];
/// One in a stored quaternion.
pub(crate) const QUATERNION_UNIT: f32 = 16_384.0;
/// Units of a remainder in one unit of a rounded entry.
pub(crate) const FINE_STEPS: f32 = 32_768.0;
/// Steps in one unit of a header's bounds.
const BOUND_STEPS: u32 = 256;
/// Beside the rig's index in a header, it marks a pose that does not blend with the one before.
pub(crate) const TELEPORTED: u8 = 0x80;

/// The entries that a body of `len` shapes takes. Rows are written eight shapes at a time.
pub(crate) fn stride(len: usize) -> usize {
    (7 * len).max(4 * len + 2 * LANES).max(6 * len + LANES)
}

/// Where a shape's component is: the quaternion's four, then the position's three.
#[inline(always)]
pub(crate) fn entry_of(component: usize, index: usize, len: usize) -> usize {
    match component {
        6 => 6 * len + index,
        _ => component / 2 * 2 * len + 2 * index + component % 2,
    }
}

/// The box around a player's shapes, however they are turned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    /// The point that the rest is measured from.
    pub(crate) anchor: Vec3A,
    /// How far the box reaches from the anchor, down each axis and up each.
    pub(crate) below: Vec3A,
    pub(crate) above: Vec3A,
    /// The length of one unit of a stored position: a power of two.
    pub(crate) step: f32,
}

impl Extent {
    /// The step is the finest in which 16 bits reach across the box, and across `least`.
    #[inline(always)]
    pub(crate) fn new(anchor: Vec3A, below: Vec3A, above: Vec3A, least: f32) -> Self {
        let longest = below.max(above).max(Vec3A::splat(least)).max_element();
        // The margin keeps a position from being rounded up to 32,768 steps.
        let power_of_two = f32::from_bits((longest.to_bits() + 0x200) & 0x7F80_0000);
        Self {
            anchor,
            below,
            above,
            step: power_of_two / 16_384.0,
        }
    }
}

/// The extent below the anchor and the step's exponent; then the extent above it, and the rig's
/// index with the mark of a teleport.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(8))]
pub(crate) struct PackedBounds([[u8; 4]; 2]);

impl PackedBounds {
    #[inline(always)]
    pub(crate) fn new(extent: &Extent, rig_and_mark: u8) -> Self {
        let exponent = extent.step.to_bits() >> 23;
        // The reciprocal of a power of two needs no division.
        let per_unit = f32::from_bits((254 - BOUND_STEPS.ilog2() - exponent) << 23);
        let bytes = |lengths: Vec3A, last: u8| {
            // Adding 2^23 leaves the nearest integer in the low bits, and the half rounds it up.
            let [x, y, z] = (lengths * per_unit + 0.5 + 8_388_608.0).to_array();
            [
                x.to_bits() as u8,
                y.to_bits() as u8,
                z.to_bits() as u8,
                last,
            ]
        };
        Self([
            bytes(extent.below, exponent as u8),
            bytes(extent.above, rig_and_mark),
        ])
    }
}

/// All that is needed to rule a player out, in half a cache line.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(32))]
pub(crate) struct BodyHeader {
    /// The anchor, and the player's scale.
    pub(crate) place: Vec4,
    pub(crate) id: u32,
    pub(crate) life: u32,
    bounds: PackedBounds,
}

impl BodyHeader {
    /// It lies too far away for anyone to blend into it, or for a corridor to hold it.
    pub(crate) const VACANT: Self = Self {
        place: Vec4::splat(-1e30),
        id: 0,
        life: 0,
        bounds: PackedBounds([[0; 4]; 2]),
    };

    #[inline(always)]
    pub(crate) fn new(id: u32, life: u32, place: Vec4, bounds: PackedBounds) -> Self {
        Self {
            place,
            id,
            life,
            bounds,
        }
    }

    #[inline(always)]
    pub(crate) fn is_vacant(&self) -> bool {
        self.bounds.0[0][3] == 0
    }

    #[inline(always)]
    pub(crate) fn is_player(&self, id: u32) -> bool {
        self.id == id && !self.is_vacant()
    }

    #[inline(always)]
    pub(crate) fn anchor(&self) -> Vec3A {
        Vec3A::from_vec4(self.place)
    }

    #[inline(always)]
    pub(crate) fn scale(&self) -> f32 {
        self.place.w
    }

    #[inline(always)]
    pub(crate) fn step(&self) -> f32 {
        f32::from_bits(u32::from(self.bounds.0[0][3]) << 23)
    }

    #[inline(always)]
    pub(crate) fn rig_and_mark(&self) -> u8 {
        self.bounds.0[1][3]
    }

    #[inline(always)]
    pub(crate) fn rig(&self) -> usize {
        (self.rig_and_mark() & !TELEPORTED).into()
    }

    pub(crate) fn has_teleported(&self) -> bool {
        self.rig_and_mark() & TELEPORTED != 0
    }

    /// The extent below and above the anchor, times `weight`.
    #[inline(always)]
    pub(crate) fn bounds(&self, weight: f32) -> [Vec3A; 2] {
        let unit = self.step() * (weight * BOUND_STEPS as f32);
        let lengths = |bytes: [u8; 4]| Vec4::from_array(bytes.map(f32::from)) * unit;
        self.bounds.0.map(|bytes| Vec3A::from_vec4(lengths(bytes)))
    }
}

/// A player's pose, ready to be read.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a> {
    pub(crate) header: &'a BodyHeader,
    pub(crate) rows: &'a Rows,
    /// What rounding took from the rows. Only a body too wide for 16 bits has them.
    pub(crate) remainders: Option<&'a Rows>,
}

impl Body<'_> {
    /// The centres of a group's shapes, from the anchor, in units of the header's step.
    #[inline(always)]
    pub(crate) fn offsets<S: Simd>(&self, simd: S, rig: &Rig, group: usize) -> Vec3x8<S> {
        let rounded = load_offsets(simd, self.rows, rig, group);
        Vec3x8(match self.remainders {
            None => rounded,
            Some(lost) => refined(rounded, load_offsets(simd, lost, rig, group)),
        })
    }

    /// The quaternions of a group's shapes, not scaled to unit length.
    #[inline(always)]
    pub(crate) fn rotations<S: Simd>(&self, simd: S, rig: &Rig, group: usize) -> [f32x8<S>; 4] {
        let rounded = load_rotations(simd, self.rows, rig, group);
        match self.remainders {
            None => rounded,
            Some(lost) => refined(rounded, load_rotations(simd, lost, rig, group)),
        }
    }

    /// One shape's transform, as it was stored.
    fn transform(&self, rig: &Rig, index: usize) -> Transform {
        let entry = |component: usize| {
            let at = entry_of(component, index % MAX_SHAPES, rig.len());
            let lost = self.remainders.map_or(0, |remainders| remainders[at]);
            f32::from(self.rows[at]) + f32::from(lost) / FINE_STEPS
        };
        let rotation = Vec4::new(entry(0), entry(1), entry(2), entry(3)) / QUATERNION_UNIT;
        let steps = Vec3A::new(entry(4), entry(5), entry(6));
        let position = self.header.anchor() + steps * self.header.step();
        Transform::new(position.into(), Quat::from_vec4(rotation))
    }
}

#[inline(always)]
fn load_pair<S: Simd>(simd: S, rows: &Rows, at: usize) -> [f32x8<S>; 2] {
    let pairs: i32x8<S> = i16x16::from_slice(simd, &rows[at..at + 2 * LANES]).bitcast();
    [(pairs << 16 >> 16).to_float(), (pairs >> 16).to_float()]
}

#[inline(always)]
fn load_offsets<S: Simd>(simd: S, rows: &Rows, rig: &Rig, group: usize) -> [f32x8<S>; 3] {
    let first = group * LANES % MAX_SHAPES;
    let [x, y] = load_pair(simd, rows, entry_of(4, first, rig.len()));
    let z = i16x8::from_slice(simd, &rows[entry_of(6, first, rig.len())..][..LANES]);
    [x, y, z.combine(z).widen().0.to_float()]
}

#[inline(always)]
fn load_rotations<S: Simd>(simd: S, rows: &Rows, rig: &Rig, group: usize) -> [f32x8<S>; 4] {
    let first = group * LANES % MAX_SHAPES;
    let [x, y] = load_pair(simd, rows, entry_of(0, first, rig.len()));
    let [z, w] = load_pair(simd, rows, entry_of(2, first, rig.len()));
    [x, y, z, w]
}

#[inline(always)]
fn refined<S: Simd, const N: usize>(mut rows: [f32x8<S>; N], lost: [f32x8<S>; N]) -> [f32x8<S>; N] {
    std::hint::cold_path();
    for (row, lost) in rows.iter_mut().zip(lost) {
        *row += lost * FINE_STEPS.recip();
    }
    rows
}

/// A player's shapes at a moment between two frames.
#[derive(Clone, Copy)]
pub(crate) struct Blend<'a> {
    pub(crate) rig: &'a Rig,
    pub(crate) older: Body<'a>,
    pub(crate) newer: Body<'a>,
    pub(crate) fraction: f32,
}

impl Blend<'_> {
    /// One shape's transform, blended.
    pub(crate) fn transform(&self, index: usize) -> Transform {
        let newer = self.newer.transform(self.rig, index);
        (self.older.transform(self.rig, index)).blend(newer, self.fraction)
    }
}

/// From `origin` to a blended anchor. Subtracting first keeps it exact far from the world's origin.
#[inline(always)]
pub(crate) fn anchor_from(
    origin: Vec3A,
    older: &BodyHeader,
    newer: &BodyHeader,
    fraction: f32,
) -> Vec3A {
    (older.anchor() - origin) + (newer.anchor() - older.anchor()) * fraction
}
