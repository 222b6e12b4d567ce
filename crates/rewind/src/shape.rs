//! The shapes that a player is made of.

use glam::Vec3;

/// One of the three axes, of the world or of a shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Axis {
    X,
    Y,
    Z,
}

impl Axis {
    pub(crate) fn unit_vector(self) -> Vec3 {
        Vec3::AXES[self as usize]
    }
}

/// One hitbox of a rig, centred on its own origin.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Shape {
    /// A box.
    Box {
        /// Half its size.
        half: Vec3,
    },
    /// A sphere.
    Sphere {
        /// Its radius.
        radius: f32,
    },
    /// A cylinder with a half sphere on each end.
    Capsule {
        /// The radius of the cylinder and of the caps.
        radius: f32,
        /// Half the distance between the centres of the caps.
        half_length: f32,
        /// The shape's own axis along which it lies.
        axis: Axis,
    },
}

impl Shape {
    /// The radius of the sphere around it.
    pub(crate) fn bounding_radius(&self) -> f32 {
        match *self {
            Self::Box { half } => half.length(),
            Self::Sphere { radius } => radius,
            Self::Capsule {
                radius,
                half_length,
                ..
            } => radius + half_length,
        }
    }

    pub(crate) fn has_sizes_up_to(&self, most: f32) -> bool {
        let sizes = match *self {
            Self::Box { half } => half.to_array(),
            Self::Sphere { radius } => [radius; 3],
            Self::Capsule {
                radius,
                half_length,
                ..
            } => [radius, half_length, 0.0],
        };
        sizes.iter().all(|size| (0.0..=most).contains(size))
    }
}

/// An upright cylinder that holds the centre of each of a player's shapes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cylinder {
    /// Its middle.
    pub center: Vec3,
    /// How far it reaches along the ground.
    pub radius: f32,
    /// How far it reaches up, and down.
    pub half_height: f32,
}

impl Cylinder {
    /// A cylinder about `center`.
    #[inline]
    pub const fn new(center: Vec3, radius: f32, half_height: f32) -> Self {
        Self {
            center,
            radius,
            half_height,
        }
    }
}
