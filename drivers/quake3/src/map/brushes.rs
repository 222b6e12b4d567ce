//! Traces rays against convex brushes, which a tree of bounding boxes sorts.

use lagswarm_bots::driver::audit::{Ray, Vec3};

/// No map reaches this far. It bounds a brush on a side where no plane along an axis does.
const FAR: f32 = 1e6;

/// A brush is where `normal · point ≤ distance` for all its planes.
#[derive(Clone, Copy, Debug)]
pub(super) struct BrushPlane {
    pub(super) normal: Vec3,
    pub(super) distance: f32,
}

/// The least and the most corner.
type Bounds = (Vec3, Vec3);

pub(super) struct BrushTree {
    bounds: Bounds,
    content: TreeContent,
}

enum TreeContent {
    Brush(Vec<BrushPlane>),
    Branches(Vec<BrushTree>),
}

impl BrushTree {
    pub(super) fn new(brushes: Vec<Vec<BrushPlane>>) -> Self {
        let leaf = |planes: Vec<BrushPlane>| Self {
            bounds: bounds_of(&planes),
            content: TreeContent::Brush(planes),
        };
        Self::over(brushes.into_iter().map(leaf).collect())
    }

    fn over(mut trees: Vec<Self>) -> Self {
        let widen = |all: Bounds, it: &Self| (all.0.min(it.bounds.0), all.1.max(it.bounds.1));
        let bounds = (trees.iter()).fold((Vec3::splat(FAR), Vec3::splat(-FAR)), widen);
        if trees.len() > 4 {
            let axis = (bounds.1 - bounds.0).max_position();
            let middle = |it: &Self| it.bounds.0[axis] + it.bounds.1[axis];
            trees.sort_by(|a, b| middle(a).total_cmp(&middle(b)));
            let upper = trees.split_off(trees.len() / 2);
            trees = vec![Self::over(trees), Self::over(upper)];
        }
        let content = TreeContent::Branches(trees);
        Self { bounds, content }
    }

    /// How far along the ray the first brush is. It is 0 if the ray starts within one.
    pub(super) fn distance(&self, ray: &Ray) -> Option<f32> {
        let (least, most) = self.bounds;
        let sides = Vec3::AXES.into_iter().flat_map(|axis| {
            [(axis, most), (-axis, least)].map(|(normal, corner)| BrushPlane {
                normal,
                distance: normal.dot(corner),
            })
        });
        entry(sides, ray)?;
        match &self.content {
            TreeContent::Brush(planes) => entry(planes.iter().copied(), ray),
            TreeContent::Branches(trees) => trees.iter().fold(None, |nearest, tree| {
                let mut shortened = *ray;
                shortened.length = nearest.unwrap_or(ray.length);
                tree.distance(&shortened).or(nearest)
            }),
        }
    }
}

fn bounds_of(planes: &[BrushPlane]) -> Bounds {
    let reach = |normal: Vec3| {
        let along = planes.iter().filter(|plane| plane.normal == normal);
        along.map(|plane| plane.distance).fold(FAR, f32::min)
    };
    let corner = |sign: f32| Vec3::from(Vec3::AXES.map(|axis| reach(axis * sign))) * sign;
    (corner(-1.0), corner(1.0))
}

/// Where a ray enters the space behind all the planes.
fn entry(planes: impl Iterator<Item = BrushPlane>, ray: &Ray) -> Option<f32> {
    let (mut enters, mut leaves) = (0.0_f32, ray.length);
    for plane in planes {
        let height = plane.normal.dot(ray.origin) - plane.distance;
        let descent = -plane.normal.dot(ray.direction);
        if descent > 0.0 {
            enters = enters.max(height / descent);
        } else if height > 0.0 {
            return None;
        } else if descent < 0.0 {
            leaves = leaves.min(height / descent);
        }
    }
    (enters <= leaves).then_some(enters)
}
