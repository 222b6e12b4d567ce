//! A player's shapes between two frames, whether the poses are stored or made on demand.

use fearless_simd::{Simd, f32x8};
use glam::{Quat, Vec3A, Vec4};
use lagswarm_base::geometry::Transform;

use crate::lanes::Vec3x8;
use crate::rig::Rig;

/// One in a stored quaternion.
pub(crate) const QUATERNION_UNIT: f32 = 16_384.0;

/// One pose of `len` shapes, rounded as the history stores it.
pub(crate) trait Body: Copy {
    /// The centre of the first shape.
    fn anchor(self) -> Vec3A;
    /// The length of one unit of an offset.
    fn step(self) -> f32;
    /// The centres of a group's shapes, from the anchor.
    fn offsets<S: Simd>(self, simd: S, len: usize, group: usize) -> Vec3x8<S>;
    /// The quaternions of a group's shapes, not scaled to unit length.
    fn rotations<S: Simd>(self, simd: S, len: usize, group: usize) -> [f32x8<S>; 4];
    /// One of a shape's seven numbers: the quaternion's four, then the offset's three.
    fn component(self, component: usize, len: usize, index: usize) -> f32;

    fn transform(self, len: usize, index: usize) -> Transform {
        let entry = |component| self.component(component, len, index);
        let rotation = Vec4::new(entry(0), entry(1), entry(2), entry(3)) / QUATERNION_UNIT;
        let position = self.anchor() + Vec3A::new(entry(4), entry(5), entry(6)) * self.step();
        Transform::new(position.into(), Quat::from_vec4(rotation))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Blend<'a, B> {
    pub(crate) rig: &'a Rig,
    pub(crate) older: B,
    pub(crate) newer: B,
    pub(crate) fraction: f32,
}

impl<B: Body> Blend<'_, B> {
    /// One shape's transform, blended.
    pub(crate) fn transform(&self, index: usize) -> Transform {
        let [older, newer] =
            [self.older, self.newer].map(|body| body.transform(self.rig.len(), index));
        older.blend(newer, self.fraction)
    }

    /// Writes as many of the shapes' transforms as fit.
    pub(crate) fn write(&self, shapes: &mut [Transform]) {
        for (index, place) in shapes.iter_mut().enumerate().take(self.rig.len()) {
            *place = self.transform(index);
        }
    }
}

/// From `origin` to a blended anchor. Subtracting first keeps it exact far from the world's origin.
#[inline(always)]
pub(crate) fn anchor_from(origin: Vec3A, older: Vec3A, newer: Vec3A, fraction: f32) -> Vec3A {
    (older - origin) + (newer - older) * fraction
}
