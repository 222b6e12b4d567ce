//! One player in one frame: an exact header, and the boxes in 16-bit rows.
//!
//! A body is seven rows (x, y, z, then the quaternion) with an entry for each box, so one load
//! fetches the same component of eight boxes. Rows are not padded: the last load of a row runs on
//! into the next, and those lanes are masked off.

use fearless_simd::{Simd, f32x8, i16x8, mask32x8, prelude::*};
use glam::{Quat, Vec3, Vec3A, Vec4};
use lagswarm_base::geometry::Transform;

use crate::config::MAX_BOXES;
use crate::lanes::{LANES, Vec3x8};

const ROWS: usize = 7;
/// Entries that may be read from a body's start. A fixed size spares the bounds checks.
pub(crate) const WINDOW: usize = ROWS * MAX_BOXES + LANES;
/// One in a stored quaternion.
pub(crate) const QUATERNION_UNIT: f32 = 16_384.0;
/// A body that reaches this far from its anchor is wide: 16 bits would be too coarse for it, so
/// it keeps what rounding lost in a second set of rows.
const WIDE_M: f32 = 8.0;
/// A box with a larger radius makes its body wide, since an error in its rotation grows with it.
const LARGE_BOX_M: f32 = 2.0;
/// Units of a remainder in one unit of a rounded entry.
pub(crate) const FINE_STEPS: f32 = 32_768.0;
/// Covers the rounding of stored positions.
const ROUNDING_M: f32 = 0.001;

/// The sizes of a player's boxes, arranged for each use.
#[derive(Debug)]
pub(crate) struct Rig {
    pub(crate) halves: Vec<Vec3>,
    /// Of the sphere around each box.
    pub(crate) radii: [Vec3A; MAX_BOXES],
    pub(crate) groups: Vec<RigGroup>,
    /// Runs of eight boxes that cover the rig, overlapping at its end: first index, and radii.
    pub(crate) spans: Vec<(usize, [f32; LANES])>,
    /// A pose is taken to reach at least this far from its anchor.
    pub(crate) least_extent: f32,
    /// The entries in one body's rows.
    pub(crate) stride: usize,
}

/// Eight boxes of a rig.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
pub(crate) struct RigGroup {
    pub(crate) half: [[f32; LANES]; 3],
    pub(crate) radius: [f32; LANES],
    /// All ones in each lane that holds a box.
    used: [i32; LANES],
}

impl RigGroup {
    /// The lanes that hold a box.
    #[inline(always)]
    pub(crate) fn lanes<S: Simd>(&self, simd: S) -> mask32x8<S> {
        mask32x8::from_slice(simd, &self.used)
    }
}

impl Rig {
    pub(crate) fn new(halves: &[Vec3]) -> Self {
        let mut groups = vec![RigGroup::default(); halves.len().div_ceil(LANES)];
        let mut radii = [0.0; MAX_BOXES];
        for (index, half) in halves.iter().enumerate() {
            let (group, lane) = (&mut groups[index / LANES], index % LANES);
            for axis in 0..3 {
                // The extra bit puts a ray that runs exactly along a face inside the box.
                group.half[axis][lane] = half[axis].max(1e-9).next_up();
            }
            radii[index] = half.length() * 1.0001 + ROUNDING_M;
            group.radius[lane] = radii[index];
            group.used[lane] = -1;
        }
        let spans = (0..groups.len()).map(|group| {
            let first = (group * LANES).min(halves.len().saturating_sub(LANES));
            (first, std::array::from_fn(|lane| radii[first + lane]))
        });
        let has_large_box = radii.iter().any(|&radius| radius > LARGE_BOX_M);
        Self {
            halves: halves.to_vec(),
            spans: spans.collect(),
            radii: radii.map(Vec3A::splat),
            groups,
            stride: ROWS * halves.len(),
            least_extent: if has_large_box { WIDE_M } else { 0.25 },
        }
    }

    /// The number of boxes, in a form that tells the compiler its bound.
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.halves.len().min(MAX_BOXES)
    }

    /// Whether every pose is wide.
    pub(crate) fn is_wide(&self) -> bool {
        self.least_extent >= WIDE_M
    }
}

/// All that is needed to rule a player out, in one cache line.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub(crate) struct BodyHeader {
    /// The centre of the first box. The rest is measured from here.
    pub(crate) anchor: Vec3A,
    /// The corners of bounds that hold every box, however it is turned.
    pub(crate) low: Vec3A,
    pub(crate) high: Vec3A,
    pub(crate) id: u32,
    pub(crate) life: u32,
    /// Metres in one unit of a stored position: a power of two.
    pub(crate) step: f32,
    /// Its own place in its frame.
    pub(crate) slot: u32,
}

impl BodyHeader {
    pub(crate) const VACANT: Self = Self {
        anchor: Vec3A::ZERO,
        low: Vec3A::ZERO,
        high: Vec3A::ZERO,
        id: 0,
        life: 0,
        step: 0.0,
        slot: u32::MAX,
    };

    #[inline(always)]
    pub(crate) fn is_vacant(&self) -> bool {
        self.slot == Self::VACANT.slot
    }

    #[inline(always)]
    pub(crate) fn is_wide(&self) -> bool {
        self.step >= WIDE_M / 16_384.0
    }
}

/// A body on its way into a frame.
#[derive(Debug)]
pub(crate) struct Rows {
    pub(crate) rounded: [i16; WINDOW],
    pub(crate) remainders: [i16; WINDOW],
}

impl Rows {
    pub(crate) const ZERO: Self = Self {
        rounded: [0; WINDOW],
        remainders: [0; WINDOW],
    };
}

/// A recorded player, ready to be read.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a> {
    pub(crate) header: &'a BodyHeader,
    pub(crate) rows: &'a [i16; WINDOW],
    pub(crate) remainders: Option<&'a [i16; WINDOW]>,
}

impl Body<'_> {
    /// `N` rows of a group's boxes, from row `FIRST`.
    #[inline(always)]
    fn read<S: Simd, const FIRST: usize, const N: usize>(
        &self,
        simd: S,
        rig: &Rig,
        group: usize,
    ) -> [f32x8<S>; N] {
        let start = FIRST * rig.len() + group * LANES % MAX_BOXES;
        let mut rows = [f32x8::splat(simd, 0.0); N];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = load(simd, self.rows, start + index * rig.len());
        }
        if let Some(remainders) = self.remainders {
            std::hint::cold_path();
            for (index, row) in rows.iter_mut().enumerate() {
                *row += load(simd, remainders, start + index * rig.len()) * FINE_STEPS.recip();
            }
        }
        rows
    }

    /// The centres of a group's boxes, from the anchor, in units of the header's step.
    #[inline(always)]
    pub(crate) fn offsets<S: Simd>(&self, simd: S, rig: &Rig, group: usize) -> Vec3x8<S> {
        Vec3x8(self.read::<S, 0, 3>(simd, rig, group))
    }

    /// The quaternions of a group's boxes, not scaled to unit length.
    #[inline(always)]
    pub(crate) fn rotations<S: Simd>(&self, simd: S, rig: &Rig, group: usize) -> [f32x8<S>; 4] {
        self.read::<S, 3, 4>(simd, rig, group)
    }

    /// One box, as it was stored.
    pub(crate) fn transform(&self, rig: &Rig, index: usize) -> Transform {
        let entry = |row: usize| {
            let at = row * rig.len() + index;
            let lost = self.remainders.map_or(0, |remainders| remainders[at]);
            f32::from(self.rows[at]) + f32::from(lost) / FINE_STEPS
        };
        let steps = Vec3A::new(entry(0), entry(1), entry(2));
        let rotation = Vec4::new(entry(3), entry(4), entry(5), entry(6)) / QUATERNION_UNIT;
        let position = self.header.anchor + steps * self.header.step;
        Transform::new(position.into(), Quat::from_vec4(rotation))
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, rows: &[i16; WINDOW], at: usize) -> f32x8<S> {
    let packed = i16x8::from_slice(simd, &rows[at..at + LANES]);
    packed.combine(packed).widen().0.to_float()
}

/// A player's boxes at a moment between two frames.
#[derive(Clone, Copy)]
pub(crate) struct Blend<'a> {
    pub(crate) older: Body<'a>,
    pub(crate) newer: Body<'a>,
    pub(crate) fraction: f32,
}

impl Blend<'_> {
    /// One box, blended.
    pub(crate) fn transform(&self, rig: &Rig, index: usize) -> Transform {
        let newer = self.newer.transform(rig, index);
        self.older.transform(rig, index).blend(newer, self.fraction)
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
    (older.anchor - origin) + (newer.anchor - older.anchor) * fraction
}
