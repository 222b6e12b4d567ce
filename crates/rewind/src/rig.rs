//! The sizes of a player's shapes, arranged for eight lanes.

use glam::Vec3;

use crate::config::MAX_SHAPES;
use crate::lanes::LANES;
use crate::shape::{Axis, Shape};
use crate::space::Space;

pub(crate) const MAX_GROUPS: usize = MAX_SHAPES / LANES;

/// It holds no pointer, so that one round of prefetches fetches it.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Rig {
    len: usize,
    /// Of the sphere around the largest shape.
    pub(crate) largest_radius: f32,
    groups: [RigGroup; MAX_GROUPS],
}

/// Eight shapes of a rig. A sphere is a capsule of no length.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
pub(crate) struct RigGroup {
    /// Of the sphere around each shape. It is NaN in a lane with no shape, so no ray comes near.
    pub(crate) bounding_radius: [f32; LANES],
    /// The same, except that the last group is moved back to end at the last shape.
    pub(crate) overlapped_radius: [f32; LANES],
    /// Half a box's size, or the unit vector along a capsule.
    pub(crate) half: [[f32; LANES]; 3],
    /// A bit for each lane of that kind.
    pub(crate) boxes: u8,
    pub(crate) capsules: u8,
    pub(crate) radius: [f32; LANES],
    pub(crate) half_length: [f32; LANES],
}

impl RigGroup {
    fn set(&mut self, lane: usize, shape: Shape) {
        let (half, radius, half_length) = match shape {
            // The extra bit puts a ray that runs exactly along a face inside the box.
            Shape::Box { half } => (half.map(|half| half.max(1e-9).next_up()), 0.0, 0.0),
            Shape::Sphere { radius } => (Axis::Y.unit_vector(), radius, 0.0),
            Shape::Capsule {
                radius,
                half_length,
                axis,
            } => (axis.unit_vector(), radius, half_length),
        };
        match shape {
            Shape::Box { .. } => self.boxes |= 1 << lane,
            _ => self.capsules |= 1 << lane,
        }
        for (row, half) in self.half.iter_mut().zip(half.to_array()) {
            row[lane] = half;
        }
        (self.radius[lane], self.half_length[lane]) = (radius, half_length);
    }
}

impl Rig {
    pub(crate) fn new(shapes: &[Shape], space: &Space) -> Self {
        let len = shapes.len();
        let mut groups = [RigGroup {
            bounding_radius: [f32::NAN; LANES],
            ..RigGroup::default()
        }; MAX_GROUPS];
        let radius =
            |index: usize| shapes[index.min(len - 1)].bounding_radius() * 1.0001 + space.rounding;
        for (index, &shape) in shapes.iter().enumerate() {
            let (group, lane) = (&mut groups[index / LANES], index % LANES);
            group.set(lane, shape);
            group.bounding_radius[lane] = radius(index);
        }
        for (index, group) in groups.iter_mut().enumerate() {
            let first = (index * LANES).min(len.saturating_sub(LANES));
            group.overlapped_radius = std::array::from_fn(|lane| radius(first + lane));
        }
        Self {
            groups,
            len,
            largest_radius: (0..len).map(radius).fold(0.0, f32::max),
        }
    }

    /// The number of shapes, in a form that tells the compiler its bound.
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len.min(MAX_SHAPES)
    }

    #[inline(always)]
    pub(crate) fn groups(&self) -> &[RigGroup] {
        &self.groups[..self.len().div_ceil(LANES)]
    }

    /// Half the size of the box at `index`.
    pub(crate) fn half(&self, index: usize) -> Vec3 {
        let rows = &self.groups[index / LANES].half;
        Vec3::from_array(rows.each_ref().map(|row| row[index % LANES].next_down()))
    }
}
