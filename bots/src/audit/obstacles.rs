//! The walls of a level, as a driver gives them to the audit.

use glam::Vec3;
use lagswarm_base::geometry::Wall;

use super::hitbox::Ray;

/// What stops shots, apart from players. Implement whichever method suits your level, or both.
pub trait Obstacles {
    /// Returns how far along `ray` the first wall is, if there is one within its length.
    fn distance(&self, _ray: &Ray) -> Option<f32> {
        None
    }

    /// Calls `visit` with the centre and the half size of each axis-aligned box that `ray` may
    /// touch. The audit tests them itself, and so can tell a graze from a clear hit.
    fn boxes_near(&self, _ray: &Ray, _visit: impl FnMut(Vec3, Vec3)) {}
}

/// An open field.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoObstacles;

impl Obstacles for NoObstacles {}

pub(super) fn is_clear(obstacles: &impl Obstacles, from: Vec3, to: Vec3) -> bool {
    let ray = Ray::new(from, to - from, from.distance(to));
    let mut is_clear = obstacles.distance(&ray).is_none();
    obstacles.boxes_near(&ray, |center, half| {
        is_clear &= ray.sweep().against_wall(&Wall::new(center, half)).is_none();
    });
    is_clear
}
