//! The benchmark's own player, so that its workloads do not change when the game is tuned.
//!
//! It uses only arithmetic that rounds alike everywhere: no sines.

use glam::{Quat, Vec3, Vec4};
use lagswarm_base::geometry::Transform;

/// What a box moves with.
#[derive(Clone, Copy)]
enum Attachment {
    Trunk,
    Aim,
    /// A leg on this side, swung this much further than its thigh.
    Leg(f32, f32),
}

/// Each box's name, half size, joint, and offset from that joint.
#[rustfmt::skip]
const PARTS: [(&str, [f32; 3], Attachment, [f32; 3]); 18] = [
    ("head",       [0.10, 0.12, 0.11], Attachment::Trunk,          [ 0.00,  0.71,  0.00]),
    ("pelvis",     [0.18, 0.11, 0.12], Attachment::Trunk,          [ 0.00,  0.04,  0.00]),
    ("spine_02",   [0.16, 0.11, 0.11], Attachment::Trunk,          [ 0.00,  0.24,  0.00]),
    ("spine_03",   [0.19, 0.13, 0.12], Attachment::Trunk,          [ 0.00,  0.45,  0.00]),
    ("backpack",   [0.15, 0.19, 0.09], Attachment::Trunk,          [ 0.00,  0.34, -0.20]),
    ("blanket",    [0.21, 0.06, 0.06], Attachment::Trunk,          [ 0.00,  0.58, -0.20]),
    ("upperarm_l", [0.05, 0.05, 0.15], Attachment::Aim,            [ 0.20, -0.08,  0.12]),
    ("upperarm_r", [0.05, 0.15, 0.05], Attachment::Aim,            [-0.23, -0.12,  0.05]),
    ("lowerarm_l", [0.04, 0.04, 0.14], Attachment::Aim,            [ 0.08, -0.13,  0.34]),
    ("lowerarm_r", [0.04, 0.04, 0.14], Attachment::Aim,            [-0.15, -0.18,  0.18]),
    ("hand_l",     [0.04, 0.05, 0.06], Attachment::Aim,            [-0.04, -0.10,  0.45]),
    ("hand_r",     [0.04, 0.05, 0.06], Attachment::Aim,            [-0.05, -0.09,  0.27]),
    ("thigh_l",    [0.08, 0.22, 0.09], Attachment::Leg( 1.0, 0.0), [ 0.10, -0.22,  0.00]),
    ("thigh_r",    [0.08, 0.22, 0.09], Attachment::Leg(-1.0, 0.0), [-0.10, -0.22,  0.00]),
    ("calf_l",     [0.06, 0.22, 0.06], Attachment::Leg( 1.0, 0.1), [ 0.10, -0.64,  0.00]),
    ("calf_r",     [0.06, 0.22, 0.06], Attachment::Leg(-1.0, 0.1), [-0.10, -0.64,  0.00]),
    ("foot_l",     [0.05, 0.04, 0.13], Attachment::Leg( 1.0, 0.1), [ 0.10, -0.90,  0.06]),
    ("foot_r",     [0.05, 0.04, 0.13], Attachment::Leg(-1.0, 0.1), [-0.10, -0.90,  0.06]),
];

pub(crate) const BOXES: usize = PARTS.len();

/// Each box's name and half size.
pub(crate) fn rig() -> (Vec<String>, Vec<Vec3>) {
    (PARTS
        .iter()
        .map(|&(name, half, ..)| (name.to_owned(), Vec3::from(half))))
    .unzip()
}

/// A turn about `axis`, by the angle whose half has this tangent.
pub(crate) fn turn(axis: Vec3, half_tangent: f32) -> Quat {
    Quat::from_vec4((axis * half_tangent).extend(1.0)).normalize()
}

/// Goes from 1 to -1 and back as `phase` goes up by 1.
fn wave(phase: f32) -> f32 {
    (phase.fract() - 0.5).abs() * 4.0 - 1.0
}

/// The boxes of a running player. `gait` counts its strides.
pub(crate) fn pose(feet: Vec3, facing: Quat, gait: f32) -> [Transform; BOXES] {
    let hip = feet + Vec3::Y * (0.92 + 0.02 * wave(2.0 * gait));
    let trunk = facing * turn(Vec3::X, 0.05 + 0.05 * wave(0.13 * gait));
    let shoulders = hip + trunk * Vec3::new(0.0, 0.5, 0.0);
    let aim = facing * turn(Vec3::X, 0.15 * wave(0.31 * gait));
    PARTS.map(|(_, _, joint, offset)| {
        let (root, rotation) = match joint {
            Attachment::Trunk => (hip, trunk),
            Attachment::Aim => (shoulders, aim),
            Attachment::Leg(side, bend) => {
                (hip, facing * turn(Vec3::X, 0.25 * side * wave(gait) + bend))
            }
        };
        // On the history's grids, so that every design that is measured sees the very same boxes.
        let position = root + rotation * Vec3::from(offset);
        let rotation = Quat::from_vec4(Vec4::from(rotation) + 768.0 - 768.0);
        Transform::new(position + 3072.0 - 3072.0, rotation)
    })
}
