//! The benchmark's own player, so that its workloads do not change when the game is tuned.
//!
//! It uses only arithmetic that rounds alike everywhere: no sines.

use glam::{Quat, Vec3, Vec4};
use lagswarm_rewind::{Axis, Cylinder, Shape, Transform};

/// What a box moves with.
#[derive(Clone, Copy)]
enum Attachment {
    Trunk,
    Aim,
    /// The left or the right leg, and its part above or below the knee.
    Leg(usize, usize),
}

/// Each box's name, half size, joint, and offset from that joint.
#[rustfmt::skip]
const PARTS: [(&str, [f32; 3], Attachment, [f32; 3]); 18] = [
    ("head",       [0.10, 0.12, 0.11], Attachment::Trunk,     [ 0.00,  0.71,  0.00]),
    ("pelvis",     [0.18, 0.11, 0.12], Attachment::Trunk,     [ 0.00,  0.04,  0.00]),
    ("spine_02",   [0.16, 0.11, 0.11], Attachment::Trunk,     [ 0.00,  0.24,  0.00]),
    ("spine_03",   [0.19, 0.13, 0.12], Attachment::Trunk,     [ 0.00,  0.45,  0.00]),
    ("backpack",   [0.15, 0.19, 0.09], Attachment::Trunk,     [ 0.00,  0.34, -0.20]),
    ("blanket",    [0.21, 0.06, 0.06], Attachment::Trunk,     [ 0.00,  0.58, -0.20]),
    ("upperarm_l", [0.05, 0.05, 0.15], Attachment::Aim,       [ 0.20, -0.08,  0.12]),
    ("upperarm_r", [0.05, 0.15, 0.05], Attachment::Aim,       [-0.23, -0.12,  0.05]),
    ("lowerarm_l", [0.04, 0.04, 0.14], Attachment::Aim,       [ 0.08, -0.13,  0.34]),
    ("lowerarm_r", [0.04, 0.04, 0.14], Attachment::Aim,       [-0.15, -0.18,  0.18]),
    ("hand_l",     [0.04, 0.05, 0.06], Attachment::Aim,       [-0.04, -0.10,  0.45]),
    ("hand_r",     [0.04, 0.05, 0.06], Attachment::Aim,       [-0.05, -0.09,  0.27]),
    ("thigh_l",    [0.08, 0.22, 0.09], Attachment::Leg(0, 0), [ 0.10, -0.22,  0.00]),
    ("thigh_r",    [0.08, 0.22, 0.09], Attachment::Leg(1, 0), [-0.10, -0.22,  0.00]),
    ("calf_l",     [0.06, 0.22, 0.06], Attachment::Leg(0, 1), [ 0.10, -0.64,  0.00]),
    ("calf_r",     [0.06, 0.22, 0.06], Attachment::Leg(1, 1), [-0.10, -0.64,  0.00]),
    ("foot_l",     [0.05, 0.04, 0.13], Attachment::Leg(0, 1), [ 0.10, -0.90,  0.06]),
    ("foot_r",     [0.05, 0.04, 0.13], Attachment::Leg(1, 1), [-0.10, -0.90,  0.06]),
];

/// The boxes in the benchmark's player.
pub const BOXES: usize = PARTS.len();

/// Each box's name and half size.
pub(crate) fn rig() -> (Vec<String>, Vec<Vec3>) {
    (PARTS
        .iter()
        .map(|&(name, half, ..)| (name.to_owned(), Vec3::from(half))))
    .unzip()
}

/// A capsule in place of each box, along its longest side.
pub(crate) fn capsules() -> Vec<Shape> {
    let capsule = |half: Vec3| {
        let radius = (half.element_sum() - half.max_element()) / 2.0;
        Shape::Capsule {
            radius,
            half_length: half.max_element() - radius,
            axis: [Axis::X, Axis::Y, Axis::Z][half.max_position()],
        }
    };
    rig().1.into_iter().map(capsule).collect()
}

/// A turn about `axis`, by the angle whose half has this tangent.
pub(crate) fn turn(axis: Vec3, half_tangent: f32) -> Quat {
    Quat::from_vec4((axis * half_tangent).extend(1.0)).normalize()
}

/// Goes from 1 to -1 and back as `phase` goes up by 1.
fn wave(phase: f32) -> f32 {
    // The phase is positive, and `fract` would be a call to the C library.
    (phase - (phase as i32) as f32 - 0.5).abs() * 4.0 - 1.0
}

/// All that a running player's pose depends on.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunnerState {
    /// Where it stands.
    pub feet: Vec3,
    /// The y and w of its turn about the vertical.
    pub(crate) facing: [f32; 2],
    /// It counts the strides.
    pub(crate) gait: f32,
}

impl RunnerState {
    /// It holds the centre of every box.
    #[inline]
    pub fn bounds(&self) -> Cylinder {
        Cylinder::new(self.feet + Vec3::Y * 0.82, 0.63, 0.85)
    }

    /// Writes where each box is.
    #[inline(never)]
    pub fn pose(&self, boxes: &mut [Transform]) {
        let (Self { feet, gait, .. }, [y, w]) = (*self, self.facing);
        let facing = Quat::from_xyzw(0.0, y, 0.0, w);
        let hip = feet + Vec3::Y * (0.92 + 0.02 * wave(2.0 * gait));
        let trunk = facing * turn(Vec3::X, 0.05 + 0.05 * wave(0.13 * gait));
        let shoulders = hip + trunk * Vec3::new(0.0, 0.5, 0.0);
        let aim = facing * turn(Vec3::X, 0.15 * wave(0.31 * gait));
        let thighs = [1.0, -1.0].map(|side| 0.25 * side * wave(gait));
        let legs = thighs.map(|swing| [0.0, 0.1].map(|bend| facing * turn(Vec3::X, swing + bend)));
        for (place, (_, _, joint, offset)) in boxes.iter_mut().zip(&PARTS) {
            let (root, rotation) = match *joint {
                Attachment::Trunk => (hip, trunk),
                Attachment::Aim => (shoulders, aim),
                Attachment::Leg(side, part) => (hip, legs[side][part]),
            };
            // On the history's grids, so that every design that is measured sees the very same boxes.
            let position = root + rotation * Vec3::from(*offset);
            let rotation = Quat::from_vec4(Vec4::from(rotation) + 768.0 - 768.0);
            *place = Transform::new(position + 3072.0 - 3072.0, rotation);
        }
    }
}
