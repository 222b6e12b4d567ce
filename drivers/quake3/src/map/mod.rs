//! A map's walls and spawn points, from its `.bsp` file.

mod brushes;
mod file;

use lagswarm_bots::driver::audit::{Obstacles, Ray, Vec3};

use self::brushes::BrushTree;
pub use self::file::BspError;

/// The solid brushes of a map's world. Curved patches, doors and platforms are not among them.
pub struct BspMap {
    walls: BrushTree,
    spawn_points: Vec<Vec3>,
}

impl BspMap {
    /// Reads a file of version 46.
    ///
    /// # Errors
    /// Says what is wrong with it.
    pub fn parse(bytes: &[u8]) -> Result<Self, BspError> {
        let file = file::BspFile::open(bytes)?;
        Ok(Self {
            walls: BrushTree::new(file.solid_brushes()?),
            spawn_points: file.spawn_points(),
        })
    }

    /// Whether a player who has just spawned can be here. It may have fallen or slid a little.
    pub(crate) fn has_spawn_point_near(&self, position: Vec3) -> bool {
        const SLIDE: f32 = 32.0;
        let is_near = |point: &Vec3| point.truncate().distance(position.truncate()) <= SLIDE;
        self.spawn_points.iter().any(is_near)
    }
}

impl Obstacles for BspMap {
    fn distance(&self, ray: &Ray) -> Option<f32> {
        self.walls.distance(ray)
    }
}

/// The walls that a bot knows: those of its map, or none.
#[derive(Clone, Copy)]
pub(crate) struct KnownWalls<'a>(pub(crate) Option<&'a BspMap>);

impl Obstacles for KnownWalls<'_> {
    fn distance(&self, ray: &Ray) -> Option<f32> {
        self.0?.distance(ray)
    }
}
