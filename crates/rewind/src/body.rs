//! One player in one frame: a header, and the shapes' transforms in 16-bit rows.
//!
//! A body has four rows with an entry for each shape, so one load fetches the same components of
//! eight shapes. Three rows hold pairs: the quaternion's x and y, its z and w, and the position's
//! x and y. The last holds the position's z. Rows are not padded: the last load of a row runs on
//! into the next, and those lanes are masked off.

use fearless_simd::{Simd, f32x8, i16x8, i16x16, i32x4, i32x8, prelude::*, u32x8};
use glam::{Vec3A, Vec4};

use crate::blend::Body;
use crate::config::MAX_SHAPES;
use crate::lanes::{LANES, Vec3x8, joined};

/// Entries that may be read from a body's start. A fixed size spares the bounds checks.
pub(crate) const WINDOW: usize = 7 * MAX_SHAPES + LANES;
pub(crate) type Rows = [i16; WINDOW];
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
        Self {
            anchor,
            below,
            above,
            step: step_across(longest),
        }
    }
}

/// The finest step in which 16 bits reach this far.
#[inline(always)]
pub(crate) fn step_across(length: f32) -> f32 {
    // The margin keeps a position from being rounded up to 32,768 steps.
    f32::from_bits((length.to_bits() + 0x200) & 0x7F80_0000) / 16_384.0
}

/// The reciprocal of a power of two needs no division.
#[inline(always)]
pub(crate) fn per_step(step: f32) -> f32 {
    f32::from_bits((254 << 23) - step.to_bits())
}

/// The extent below the anchor and the step's exponent; then the extent above it, and the rig's
/// index with the mark of a teleport.
#[derive(Clone, Copy, Debug)]
#[repr(align(8))]
pub(crate) struct PackedBounds([[u8; 4]; 2]);

impl PackedBounds {
    pub(crate) const VACANT: Self = Self([[0; 4]; 2]);

    #[inline(always)]
    pub(crate) fn new<S: Simd>(simd: S, extent: &Extent, rig_and_mark: u8) -> Self {
        let lengths = joined(simd, extent.below.extend(0.0), extent.above.extend(0.0));
        let per_unit = per_step(extent.step) / BOUND_STEPS as f32;
        // Adding 2^23 leaves the nearest integer in the low bits, and the half rounds it up.
        let units: u32x8<S> = (lengths * per_unit + 0.5 + 8_388_608.0).bitcast();
        let (below, above) = units.split();
        let units = below.narrow(above);
        let bytes = units.narrow(units).to_array();
        let bytes = u64::from_le_bytes(std::array::from_fn(|index| bytes[index]));
        let last = u64::from(extent.step.to_bits() >> 23) << 24 | u64::from(rig_and_mark) << 56;
        let [a, b, c, d, e, f, g, h] = (bytes & 0x00FF_FFFF_00FF_FFFF | last).to_le_bytes();
        Self([[a, b, c, d], [e, f, g, h]])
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
        bounds: PackedBounds::VACANT,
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

    /// The extent below the anchor and then above it, times `weight`. Each has a lane to spare.
    #[inline(always)]
    pub(crate) fn bounds<S: Simd>(&self, simd: S, weight: f32) -> f32x8<S> {
        // Each byte is converted where it lies, and then scaled down.
        const BYTES: [i32; LANES] = [0xFF, 0xFF00, 0xFF_0000, 0, 0xFF, 0xFF00, 0xFF_0000, 0];
        const UNITS: [f32; 4] = [1.0, 1.0 / 256.0, 1.0 / 65_536.0, 0.0];
        let [below, above] = self.bounds.0;
        let (below, above) = (i32::from_le_bytes(below), i32::from_le_bytes(above));
        let words = i32x4::splat(simd, below).combine(i32x4::splat(simd, above));
        let lengths: f32x8<S> = (words & i32x8::load_array(simd, BYTES)).to_float();
        let units = Vec4::from_array(UNITS) * BOUND_STEPS as f32;
        lengths * (joined(simd, units, units) * (weight * self.step()))
    }
}

/// A player's stored pose, ready to be read.
#[derive(Clone, Copy)]
pub(crate) struct StoredBody<'a> {
    pub(crate) header: &'a BodyHeader,
    pub(crate) rows: &'a Rows,
    /// What rounding took from the rows. Only a body too wide for 16 bits has them.
    pub(crate) remainders: Option<&'a Rows>,
}

impl Body for StoredBody<'_> {
    #[inline(always)]
    fn anchor(self) -> Vec3A {
        self.header.anchor()
    }

    #[inline(always)]
    fn step(self) -> f32 {
        self.header.step()
    }

    #[inline(always)]
    fn offsets<S: Simd>(self, simd: S, len: usize, group: usize) -> Vec3x8<S> {
        let rounded = load_offsets(simd, self.rows, len, group);
        Vec3x8(match self.remainders {
            None => rounded,
            Some(lost) => refined(rounded, load_offsets(simd, lost, len, group)),
        })
    }

    #[inline(always)]
    fn rotations<S: Simd>(self, simd: S, len: usize, group: usize) -> [f32x8<S>; 4] {
        let rounded = load_rotations(simd, self.rows, len, group);
        match self.remainders {
            None => rounded,
            Some(lost) => refined(rounded, load_rotations(simd, lost, len, group)),
        }
    }

    #[inline]
    fn component(self, component: usize, len: usize, index: usize) -> f32 {
        let at = entry_of(component, index % MAX_SHAPES, len);
        let lost = self.remainders.map_or(0, |remainders| remainders[at]);
        f32::from(self.rows[at]) + f32::from(lost) / FINE_STEPS
    }
}

#[inline(always)]
fn load_pair<S: Simd>(simd: S, rows: &Rows, at: usize) -> [f32x8<S>; 2] {
    let pairs: i32x8<S> = i16x16::from_slice(simd, &rows[at..at + 2 * LANES]).bitcast();
    [(pairs << 16 >> 16).to_float(), (pairs >> 16).to_float()]
}

#[inline(always)]
fn load_offsets<S: Simd>(simd: S, rows: &Rows, len: usize, group: usize) -> [f32x8<S>; 3] {
    let first = group * LANES % MAX_SHAPES;
    let [x, y] = load_pair(simd, rows, entry_of(4, first, len));
    let z = i16x8::from_slice(simd, &rows[entry_of(6, first, len)..][..LANES]);
    [x, y, z.combine(z).widen().0.to_float()]
}

#[inline(always)]
fn load_rotations<S: Simd>(simd: S, rows: &Rows, len: usize, group: usize) -> [f32x8<S>; 4] {
    let first = group * LANES % MAX_SHAPES;
    let [x, y] = load_pair(simd, rows, entry_of(0, first, len));
    let [z, w] = load_pair(simd, rows, entry_of(2, first, len));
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
