//! Poses that the game makes when a shot comes near.
//!
//! They are rounded as stored poses are, and traced by the same code, so the verdicts are the same.

use std::any::Any;
use std::fmt::Debug;

use arrayvec::ArrayVec;
use fearless_simd::{Simd, f32x8, prelude::*};
use glam::{Quat, Vec3, Vec3A};
use lagswarm_base::geometry::Transform;

use crate::blend::{Blend, Body, QUATERNION_UNIT};
use crate::body::{BodyHeader, FINE_STEPS, per_step, step_across};
use crate::lanes::{LANES, Vec3x8, out_of_line, with_simd};
use crate::pack::{NEAR_UNIT, SHIFT, by_component, least_extent, normalise, remainder, unit_error};
use crate::resolved_view::{CellPair, ResolvedView};
use crate::rig::{MAX_GROUPS, Rig};
use crate::space::Space;
use crate::storage::Storage;

/// A shape that the game leaves out is unusable.
const UNPOSED: Transform = Transform::new(Vec3::ZERO, Quat::from_array([0.0; 4]));

/// The states of a history that poses on demand, by cell.
pub(crate) trait PoseSource: Any + Debug + Send + Sync {
    fn pose(&self, cell: usize, shapes: &mut [Transform]);
}

/// Eight shapes by component, not yet rounded: the quaternion's four, then the offset's three.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub(crate) struct PosedGroup([[f32; LANES]; 7]);

/// Room for one pose. It costs nothing until it is filled.
pub(crate) type PosedGroups = ArrayVec<PosedGroup, MAX_GROUPS>;

#[derive(Clone, Copy)]
pub(crate) struct PosedBody<'a> {
    groups: &'a [PosedGroup],
    anchor: Vec3A,
    step: f32,
    is_wide: bool,
    /// Whether it keeps to the bounds that were recorded with its state.
    pub(crate) is_within_bounds: bool,
}

/// Asks the game for a pair's poses. Returns `None` if one is unusable.
#[inline(always)]
pub(crate) fn posed_blend<'a>(
    (moment, source): (&ResolvedView<'a>, &dyn PoseSource),
    pair: CellPair,
    [older_room, newer_room]: [&'a mut PosedGroups; 2],
) -> Option<Blend<'a, PosedBody<'a>>> {
    let (storage, fraction) = (moment.storage, moment.fraction_of(pair));
    let rig = &storage.rigs[moment.header(pair.older).rig()];
    let pose = |cell: u32, groups: &'a mut PosedGroups| {
        let mut shapes = ArrayVec::<_, MAX_GROUPS>::new();
        (rig.groups().iter()).for_each(|_| shapes.push([UNPOSED; LANES]));
        source.pose(cell as usize, &mut shapes.as_flattened_mut()[..rig.len()]);
        checked_body((storage, rig), moment.header(cell), &mut shapes, groups)
    };
    let older = pose(pair.older, older_room)?;
    let newer = if fraction == 0.0 {
        older
    } else {
        pose(pair.newer, newer_room)?
    };
    Some(Blend {
        rig,
        older,
        newer,
        fraction,
    })
}

/// A server seldom has this code in its cache, so there is one copy of it.
#[inline(never)]
fn checked_body<'a>(
    (storage, rig): (&Storage, &Rig),
    recorded: &BodyHeader,
    shapes: &mut [[Transform; LANES]],
    groups: &'a mut PosedGroups,
) -> Option<PosedBody<'a>> {
    let (space, anchor) = (
        &storage.space,
        Vec3A::from_vec4(shapes[0][0].padded_position()),
    );
    let mut measured =
        with_simd!(storage.backend, simd => measure(simd, (space, rig), recorded, shapes, groups));
    if measured.is_faulty {
        std::hint::cold_path();
        normalise(&mut shapes.as_flattened_mut()[..rig.len()]).ok()?;
        groups.clear();
        measured = out_of_line(|| {
            measure(
                fearless_simd::Fallback::new(),
                (space, rig),
                recorded,
                shapes,
                groups,
            )
        });
    }
    let least = least_extent(space, rig.largest_radius * recorded.scale());
    let step = step_across(measured.longest.max(least));
    let is_usable =
        !measured.is_faulty && space.holds(anchor) && measured.longest <= space.max_range();
    is_usable.then_some(PosedBody {
        groups,
        anchor,
        step,
        is_wide: storage.is_wide(step),
        is_within_bounds: !measured.is_outside,
    })
}

struct PoseMeasures {
    /// The furthest that it reaches from its first shape, on any axis.
    longest: f32,
    /// Whether a position is not finite, or a rotation is not of about unit length.
    is_faulty: bool,
    is_outside: bool,
}

/// Fills `groups`, and compares the pose with its `recorded` bounds.
#[inline(always)]
fn measure<S: Simd>(
    simd: S,
    (space, rig): (&Space, &Rig),
    recorded: &BodyHeader,
    shapes: &[[Transform; LANES]],
    groups: &mut PosedGroups,
) -> PoseMeasures {
    let anchor = Vec3A::from_vec4(shapes[0][0].padded_position());
    let [east, north, up] = space.axes.map(|axis| axis as usize);
    let bounds = recorded.bounds(simd, 1.0).to_array();
    let (radius_bound, height_bound) = (bounds[east], bounds[up]);
    let shift = (anchor - recorded.anchor()).to_array();
    let (shift, scale) = ([shift[east], shift[north], shift[up]], recorded.scale());
    let (from, zero) = (Vec3x8::splat(simd, anchor), f32x8::splat(simd, 0.0));
    let (mut longest, mut faulty, mut outside) = (zero, 0, zero.simd_gt(zero));
    for (shapes, sizes) in shapes.iter().zip(rig.groups()) {
        let [[px, py, pz, padding], [x, y, z, w]] = by_component(simd, shapes);
        let [ox, oy, oz] = Vec3x8([px, py, pz]).minus(from).0;
        groups.push(PosedGroup([
            x.to_array(),
            y.to_array(),
            z.to_array(),
            w.to_array(),
            ox.to_array(),
            oy.to_array(),
            oz.to_array(),
        ]));
        let offsets = &groups[groups.len() - 1].0[4..];
        let to_east = f32x8::load_array_ref(simd, &offsets[east]) + shift[0];
        let to_north = f32x8::load_array_ref(simd, &offsets[north]) + shift[1];
        let upward = f32x8::load_array_ref(simd, &offsets[up]) + shift[2];
        // A lane with no shape has a radius of NaN, and so fails each comparison.
        let radius = f32x8::load_array_ref(simd, &sizes.bounding_radius) * scale;
        let room = radius - radius_bound;
        outside |= to_east
            .mul_add(to_east, to_north * to_north)
            .simd_gt(room * room)
            | (upward.abs() + radius).simd_gt(height_bound);
        let reach = ox.abs().max(oy.abs()).max(oz.abs()) + radius;
        longest = reach.simd_gt(longest).select(reach, longest);
        let nan_if_lost = (ox + oy + oz).mul_add(padding, unit_error([x, y, z, w]));
        faulty |=
            !nan_if_lost.simd_le(NEAR_UNIT).to_bitmask() as u8 & (sizes.boxes | sizes.capsules);
    }
    PoseMeasures {
        longest: longest.reduce_max(),
        is_faulty: faulty != 0,
        is_outside: outside.any_true(),
    }
}

impl PosedBody<'_> {
    /// One component of a group, as it would be after packing and unpacking.
    #[inline(always)]
    fn rounded<S: Simd>(self, simd: S, group: usize, component: usize, factor: f32) -> f32x8<S> {
        let exact = &self.groups[group].0[component];
        if self.is_wide {
            return f32x8::load_array(simd, finely_rounded_row(exact, factor));
        }
        f32x8::load_array_ref(simd, exact).mul_add(factor, SHIFT) - SHIFT
    }
}

#[cold]
fn finely_rounded_row(exact: &[f32; LANES], factor: f32) -> [f32; LANES] {
    exact.map(|exact| finely_rounded(exact * factor))
}

fn finely_rounded(exact: f32) -> f32 {
    let rounded = exact + SHIFT - SHIFT;
    rounded + f32::from(remainder(exact, rounded)) / FINE_STEPS
}

impl Body for PosedBody<'_> {
    #[inline(always)]
    fn anchor(self) -> Vec3A {
        self.anchor
    }

    #[inline(always)]
    fn step(self) -> f32 {
        self.step
    }

    #[inline(always)]
    fn offsets<S: Simd>(self, simd: S, _: usize, group: usize) -> Vec3x8<S> {
        Vec3x8([
            self.rounded(simd, group, 4, per_step(self.step)),
            self.rounded(simd, group, 5, per_step(self.step)),
            self.rounded(simd, group, 6, per_step(self.step)),
        ])
    }

    #[inline(always)]
    fn rotations<S: Simd>(self, simd: S, _: usize, group: usize) -> [f32x8<S>; 4] {
        [
            self.rounded(simd, group, 0, QUATERNION_UNIT),
            self.rounded(simd, group, 1, QUATERNION_UNIT),
            self.rounded(simd, group, 2, QUATERNION_UNIT),
            self.rounded(simd, group, 3, QUATERNION_UNIT),
        ]
    }

    fn component(self, component: usize, _: usize, index: usize) -> f32 {
        let factor = if component < 4 {
            QUATERNION_UNIT
        } else {
            per_step(self.step)
        };
        let exact = self.groups[index / LANES].0[component][index % LANES] * factor;
        match self.is_wide {
            true => finely_rounded(exact),
            false => exact + SHIFT - SHIFT,
        }
    }
}
