//! One player in one frame: an exact header, and the boxes packed into 16-bit rows.
//!
//! A body is seven rows (x, y, z, then the quaternion) with an entry for each box, so one load
//! fetches the same component of eight boxes. Rows are not padded: the last load of a row runs on
//! into the next, and those lanes are masked off.

use fearless_simd::{Simd, f32x4, f32x8, i16x8, i32x8, prelude::*};
use glam::{Vec3, Vec3A, Vec4};
use lagswarm_shared::geometry::Transform;

use super::lanes::{LANES, Vec3x8};
use super::{MAX_BOXES, MAX_COORDINATE};

const ROWS: usize = 7;
const GROUPS: usize = MAX_BOXES / LANES;
/// Entries that may be touched from a body's start. A fixed size spares the bounds checks.
pub(super) const WINDOW: usize = ROWS * MAX_BOXES + LANES;
/// One in a stored quaternion.
const QUATERNION_UNIT: f32 = 16_384.0;
/// A body whose step is coarser than this keeps what rounding lost in a second set of rows.
const COARSEST_STEP_M: f32 = 1.0 / 4096.0;
const FINE_STEPS: f32 = 32_768.0;
/// How far a quaternion's squared length may be from 1 for it to be stored as it is.
const NEAR_UNIT: f32 = 0.01;
/// Covers the rounding of stored positions.
const ROUNDING_M: f32 = 0.001;

/// The sizes of a player's boxes, arranged for each use.
#[derive(Debug)]
pub(super) struct Rig {
    pub(super) halves: Vec<Vec3>,
    /// Of the sphere around each box.
    radii: [Vec3A; MAX_BOXES],
    pub(super) groups: Vec<RigGroup>,
}

/// Eight boxes of a rig.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RigGroup {
    pub(super) half: [[f32; LANES]; 3],
    pub(super) radius: [f32; LANES],
    /// A bit for each lane that holds a box.
    pub(super) used: u64,
}

impl Rig {
    pub(super) fn new(halves: &[Vec3]) -> Self {
        let mut groups = vec![RigGroup::default(); halves.len().div_ceil(LANES)];
        let mut radii = [Vec3A::ZERO; MAX_BOXES];
        for (index, half) in halves.iter().enumerate() {
            let (group, lane) = (&mut groups[index / LANES], index % LANES);
            for axis in 0..3 {
                // The extra bit puts a ray that runs exactly along a face inside the box.
                group.half[axis][lane] = half[axis].max(1e-9).next_up();
            }
            group.radius[lane] = half.length() * 1.0001 + ROUNDING_M;
            group.used |= 1 << lane;
            radii[index] = Vec3A::splat(group.radius[lane]);
        }
        Self {
            halves: halves.to_vec(),
            radii,
            groups,
        }
    }

    /// The number of boxes, in a form that tells the compiler its bound.
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.halves.len().min(MAX_BOXES)
    }

    /// The entries in one set of rows.
    #[inline(always)]
    pub(super) fn stride(&self) -> usize {
        ROWS * self.len()
    }
}

/// All that is needed to rule a player out, in one cache line.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub(super) struct Header {
    /// The centre of the first box. The rest is measured from here.
    pub(super) anchor: Vec3A,
    /// The corners of bounds that hold every box, however it is turned.
    pub(super) low: Vec3A,
    pub(super) high: Vec3A,
    pub(super) id: u32,
    pub(super) life: u32,
    /// Metres in one unit of a stored position: a power of two.
    pub(super) step: f32,
    /// Where the rows begin in their frame.
    pub(super) start: u32,
}

impl Header {
    /// Measures a pose. Nothing if it is out of range.
    #[inline(always)]
    pub(super) fn measure(rig: &Rig, id: u32, life: u32, boxes: &[Transform]) -> Option<Self> {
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
        let extent = (-low).max(high).max_element();
        let power_of_two_below = f32::from_bits(extent.to_bits() & 0x7F80_0000);
        (in_range & anchored).all().then_some(Self {
            anchor,
            low,
            high,
            id,
            life,
            step: power_of_two_below.max(0.25) / 16_384.0,
            start: 0,
        })
    }

    #[inline(always)]
    pub(super) fn is_wide(&self) -> bool {
        self.step > COARSEST_STEP_M
    }
}

/// Packs a pose into the start of `rows`, and gives how far it reaches from its anchor on the
/// ground plan. Nothing if a position is NaN or a rotation is not of about unit length.
#[inline(always)]
pub(super) fn pack<S: Simd>(
    simd: S,
    rig: &Rig,
    header: &Header,
    boxes: &[Transform],
    rows: &mut [i16],
) -> Option<f32> {
    let (len, anchor) = (rig.len(), Vec3x8::splat(simd, header.anchor));
    let per_metre = f32x8::splat(simd, header.step.recip());
    let (mut reach, mut sound) = (f32x8::splat(simd, 0.0), u64::MAX);
    // Last group first: its unused lanes land on the next row's first group.
    for (group, sizes) in rig.groups.iter().enumerate().take(GROUPS).rev() {
        let first = group * LANES;
        let (position, [x, y, z, w]) = transpose(simd, &boxes[first..]);
        let offset = position.minus(anchor);
        let [east, up, north] = offset.0;
        let flat = (east * east + north * north).sqrt();
        reach = reach.max(flat + f32x8::load_array_ref(simd, &sizes.radius));
        let unit_error = (x * x + y * y + z * z + w * w - 1.0).abs();
        sound &= (unit_error + (flat + up) * 0.0)
            .simd_le(NEAR_UNIT)
            .to_bitmask();

        let steps = offset.times(per_metre).0;
        let window = window_mut(rows, 0);
        for (row, steps) in steps.into_iter().enumerate() {
            store(steps, window, row * len + first);
        }
        for (row, part) in [x, y, z, w].into_iter().enumerate() {
            store(part * QUATERNION_UNIT, window, (3 + row) * len + first);
        }
    }
    if header.is_wide() {
        pack_remainders(header, boxes, rows);
    }
    (sound == 0xFF).then_some(reach.reduce_max())
}

#[cold]
fn pack_remainders(header: &Header, boxes: &[Transform], rows: &mut [i16]) {
    let len = boxes.len();
    for (index, place) in boxes.iter().enumerate() {
        let steps = (Vec3A::from(place.position) - header.anchor) / header.step;
        for axis in 0..3 {
            let lost = steps[axis] - f32::from(rows[axis * len + index]);
            rows[(ROWS + axis) * len + index] = (lost * FINE_STEPS).round() as i16;
        }
    }
}

/// The positions and quaternions of up to eight boxes, by component. The last box fills the rest.
#[inline(always)]
fn transpose<S: Simd>(simd: S, boxes: &[Transform]) -> (Vec3x8<S>, [f32x8<S>; 4]) {
    let mut positions = [Vec4::ZERO; LANES];
    let mut rotations = [Vec4::ZERO; LANES];
    for lane in 0..LANES {
        let place = &boxes[lane.min(boxes.len() - 1)];
        positions[lane] = place.position.extend(0.0);
        rotations[lane] = place.rotation.into();
    }
    let [x, y, z, _] = by_component(simd, positions);
    (Vec3x8([x, y, z]), by_component(simd, rotations))
}

#[inline(always)]
fn by_component<S: Simd>(simd: S, vectors: [Vec4; LANES]) -> [f32x8<S>; 4] {
    let mut flat = [[0.0; 4]; LANES];
    for lane in 0..LANES {
        flat[lane] = vectors[lane].to_array();
    }
    let [a, b, c, d] = f32x4::load_four_interleaved(simd, flat[..4].as_flattened());
    let [e, f, g, h] = f32x4::load_four_interleaved(simd, flat[4..].as_flattened());
    [a.combine(e), b.combine(f), c.combine(g), d.combine(h)]
}

#[inline(always)]
fn window_mut(rows: &mut [i16], start: usize) -> &mut [i16; WINDOW] {
    (rows[start..].first_chunk_mut()).expect("a frame keeps a window to spare after its last body")
}

#[inline(always)]
fn store<S: Simd>(values: f32x8<S>, window: &mut [i16; WINDOW], at: usize) {
    // Adding 1.5 × 2^23 leaves the nearest integer in the low bits.
    const SHIFT: f32 = 12_582_912.0;
    let shifted: i32x8<S> = (values + SHIFT).bitcast();
    let (low, high) = (shifted - SHIFT.to_bits() as i32).split();
    (low.saturating_narrow(high)).store_slice(&mut window[at..at + LANES]);
}

/// A recorded player, ready to be read.
#[derive(Clone, Copy)]
pub(super) struct Body<'a> {
    pub(super) header: &'a Header,
    /// All the rows of its frame.
    pub(super) rows: &'a [i16],
}

impl Body<'_> {
    #[inline(always)]
    fn row<S: Simd>(&self, simd: S, start: usize, at: usize) -> f32x8<S> {
        let window: &[i16; WINDOW] = (self.rows[start..].first_chunk())
            .expect("a frame keeps a window to spare after its last body");
        let packed = i16x8::from_slice(simd, &window[at..at + LANES]);
        packed.combine(packed).widen().0.to_float()
    }

    #[inline(always)]
    fn three_rows<S: Simd>(&self, simd: S, rig: &Rig, start: usize, group: usize) -> Vec3x8<S> {
        let (len, first) = (rig.len(), group % GROUPS * LANES);
        Vec3x8([
            self.row(simd, start, first),
            self.row(simd, start, len + first),
            self.row(simd, start, 2 * len + first),
        ])
    }

    /// The centres of a group's boxes, from the anchor, in units of the header's step.
    #[inline(always)]
    pub(super) fn offsets<S: Simd>(&self, simd: S, rig: &Rig, group: usize) -> Vec3x8<S> {
        let start = self.header.start as usize;
        let steps = self.three_rows(simd, rig, start, group);
        if !self.header.is_wide() {
            return steps;
        }
        let lost = self.three_rows(simd, rig, start + rig.stride(), group);
        steps.plus(lost.times(f32x8::splat(simd, FINE_STEPS.recip())))
    }

    /// The quaternions of a group's boxes, not scaled to unit length.
    #[inline(always)]
    pub(super) fn rotations<S: Simd>(&self, simd: S, rig: &Rig, group: usize) -> [f32x8<S>; 4] {
        let (len, first) = (rig.len(), group % GROUPS * LANES);
        let start = self.header.start as usize;
        [
            self.row(simd, start, 3 * len + first),
            self.row(simd, start, 4 * len + first),
            self.row(simd, start, 5 * len + first),
            self.row(simd, start, 6 * len + first),
        ]
    }

    /// One box, as it was stored.
    pub(super) fn transform(&self, rig: &Rig, index: usize) -> Transform {
        let rows = &self.rows[self.header.start as usize + index..];
        let entry = |row: usize| f32::from(rows[row * rig.len()]);
        let mut steps = Vec3A::new(entry(0), entry(1), entry(2));
        if self.header.is_wide() {
            steps += Vec3A::new(entry(ROWS), entry(ROWS + 1), entry(ROWS + 2)) / FINE_STEPS;
        }
        let rotation = Vec4::new(entry(3), entry(4), entry(5), entry(6)) / QUATERNION_UNIT;
        Transform::new(
            (self.header.anchor + steps * self.header.step).into(),
            glam::Quat::from_vec4(rotation),
        )
    }
}

/// A player at a moment between two frames. Where no blending applies, both are the older.
#[derive(Clone, Copy)]
pub(super) struct Blend<'a> {
    pub(super) older: Body<'a>,
    pub(super) newer: Body<'a>,
    pub(super) fraction: f32,
}

impl Blend<'_> {
    /// From `origin` to the blended anchor. Subtracting first keeps it exact far from the origin.
    #[inline(always)]
    pub(super) fn anchor_from(&self, origin: Vec3A) -> Vec3A {
        let (older, newer) = (self.older.header.anchor, self.newer.header.anchor);
        (older - origin) + (newer - older) * self.fraction
    }

    /// One box, blended.
    pub(super) fn transform(&self, rig: &Rig, index: usize) -> Transform {
        let newer = self.newer.transform(rig, index);
        self.older.transform(rig, index).blend(newer, self.fraction)
    }
}
