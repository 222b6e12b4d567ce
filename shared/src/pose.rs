//! The 18 hitboxes, and how they move.

use glam::{Quat, Vec3, Vec3A, Vec4, Vec4Swizzles};
use lagswarm_base::geometry::Transform;

use crate::angle;
use crate::player_snapshot::PlayerSnapshot;

/// Boxes in a player.
pub const BOXES: usize = 18;
/// The index of the head.
pub const HEAD: usize = 0;
/// The index of the upper chest.
pub const CHEST: usize = 3;
/// This box and all after it are arms and legs.
pub const FIRST_LIMB: usize = 6;
/// Every box of every pose lies within this distance of the point one metre above the feet.
pub const BOUNDING_RADIUS: f32 = 1.35;
/// The centre of every box lies within this distance of that point along the ground, and in height.
pub const CENTRES_WITHIN: (f32, f32) = (0.95, 1.1);

/// Where every box of one player is.
pub type Pose = [Transform; BOXES];

/// Each box's name and half size.
pub const RIG: [(&str, Vec3); BOXES] = [
    ("head", Vec3::new(0.1, 0.12, 0.11)),
    ("pelvis", Vec3::new(0.18, 0.11, 0.12)),
    ("spine_02", Vec3::new(0.16, 0.11, 0.11)),
    ("spine_03", Vec3::new(0.19, 0.13, 0.125)),
    ("backpack", Vec3::new(0.15, 0.19, 0.09)),
    ("blanket", Vec3::new(0.21, 0.06, 0.06)),
    ("upperarm_l", Vec3::new(0.055, 0.15, 0.055)),
    ("upperarm_r", Vec3::new(0.055, 0.15, 0.055)),
    ("lowerarm_l", Vec3::new(0.045, 0.14, 0.045)),
    ("lowerarm_r", Vec3::new(0.045, 0.14, 0.045)),
    ("hand_l", Vec3::new(0.04, 0.05, 0.06)),
    ("hand_r", Vec3::new(0.04, 0.05, 0.06)),
    ("thigh_l", Vec3::new(0.085, 0.22, 0.09)),
    ("thigh_r", Vec3::new(0.085, 0.22, 0.09)),
    ("calf_l", Vec3::new(0.06, 0.22, 0.065)),
    ("calf_r", Vec3::new(0.06, 0.22, 0.065)),
    ("foot_l", Vec3::new(0.05, 0.04, 0.13)),
    ("foot_r", Vec3::new(0.05, 0.04, 0.13)),
];

/// The arms hold the weapon, so they are rigid in the frame of the aim, about the shoulders.
const ARMS: [([f32; 3], [f32; 4]); 6] = [
    ([0.19, -0.085, 0.12], [-0.45591, 0.0, -0.07599, 0.88678]),
    ([-0.23, -0.125, 0.05], [-0.18755, 0.0, -0.07502, 0.97939]),
    ([0.06, -0.135, 0.345], [-0.54023, 0.0, -0.56595, 0.62278]),
    ([-0.15, -0.175, 0.185], [-0.56016, 0.0, 0.65901, 0.50192]),
    ([-0.05, -0.1, 0.45], [0.0, 0.0, 0.0, 1.0]),
    ([-0.05, -0.1, 0.27], [0.0, 0.0, 0.0, 1.0]),
];
/// The length of a thigh, and of a calf.
const BONE: f32 = 0.43;

/// An orientation with its axes. Every joint turns about one of its own axes, which is far
/// cheaper than a general product of quaternions.
#[derive(Clone, Copy)]
struct Joint {
    rotation: Vec4,
    left: Vec3A,
    up: Vec3A,
    ahead: Vec3A,
}

/// The sine and cosine of half the angle, then of the whole.
#[inline(always)]
fn half_and_whole(angle: i32) -> [f32; 4] {
    let (sin, cos) = angle::sin_cos(angle / 2);
    [sin, cos, 2.0 * sin * cos, 1.0 - 2.0 * sin * sin]
}

impl Joint {
    #[inline(always)]
    fn facing(yaw: i32) -> Self {
        let [sin_half, cos_half, sin, cos] = half_and_whole(yaw);
        Self {
            rotation: Vec4::new(0.0, sin_half, 0.0, cos_half),
            left: Vec3A::new(cos, 0.0, -sin),
            up: Vec3A::Y,
            ahead: Vec3A::new(sin, 0.0, cos),
        }
    }

    /// Turned about its X axis: a positive angle leans the top forward.
    #[inline(always)]
    fn tilted(self, angle: i32) -> Self {
        let [sin_half, cos_half, sin, cos] = half_and_whole(angle);
        let times_i = self.rotation.wzyx() * Vec4::new(1.0, 1.0, -1.0, -1.0);
        Self {
            rotation: self.rotation * cos_half + times_i * sin_half,
            left: self.left,
            up: self.up * cos + self.ahead * sin,
            ahead: self.ahead * cos - self.up * sin,
        }
    }

    /// Turned about its Z axis.
    #[inline(always)]
    fn rolled(self, angle: i32) -> Self {
        let [sin_half, cos_half, sin, cos] = half_and_whole(angle);
        let times_k = self.rotation.yxwz() * Vec4::new(1.0, -1.0, 1.0, -1.0);
        Self {
            rotation: self.rotation * cos_half + times_k * sin_half,
            left: self.left * cos + self.up * sin,
            up: self.up * cos - self.left * sin,
            ahead: self.ahead,
        }
    }
}

/// The pose of a player, on grids that the rewind's history stores without loss.
#[inline]
pub fn pose(player: &PlayerSnapshot) -> Pose {
    let (feet, facing) = (Vec3A::from(player.feet()), Joint::facing(player.yaw()));
    let squat = i32::from(player.crouch()) * 46;
    let hip = feet + Vec3A::Y * (0.08 + 2.0 * BONE * angle::sin_cos(squat).1);
    let trunk = facing.tilted(squat * 3 / 8 - player.pitch() / 4);
    let gaze = facing.tilted(-player.pitch() / 2);
    let aim = facing.tilted(-player.pitch());
    let on_trunk =
        |up: f32, ahead: f32| snapped(hip + trunk.up * up + trunk.ahead * ahead, trunk.rotation);

    let shoulders = hip + trunk.up * 0.5;
    let arm = |([x, y, z], turn): ([f32; 3], [f32; 4])| {
        let rotation = Quat::from_vec4(aim.rotation) * Quat::from_array(turn);
        let position = shoulders + aim.left * x + aim.up * y + aim.ahead * z;
        snapped(position, rotation.into())
    };
    let left = leg(player, hip, facing, squat, 1.0);
    let right = leg(player, hip, facing, squat, -1.0);
    [
        snapped(hip + trunk.up * 0.58 + gaze.up * 0.13, gaze.rotation),
        snapped(hip + Vec3A::Y * 0.04, facing.rotation),
        on_trunk(0.24, 0.0),
        on_trunk(0.45, 0.0),
        on_trunk(0.34, -0.2),
        on_trunk(0.58, -0.2),
        arm(ARMS[0]),
        arm(ARMS[1]),
        arm(ARMS[2]),
        arm(ARMS[3]),
        arm(ARMS[4]),
        arm(ARMS[5]),
        left[0],
        right[0],
        left[1],
        right[1],
        left[2],
        right[2],
    ]
}

/// Thigh, calf and foot. `side` is 1 on the left and -1 on the right.
#[inline(always)]
fn leg(
    player: &PlayerSnapshot,
    hip: Vec3A,
    facing: Joint,
    squat: i32,
    side: f32,
) -> [Transform; 3] {
    let speed = |axis: Vec3A| Vec3A::from(player.velocity()).dot(axis).clamp(-7.0, 7.0);
    let (forward, sideways) = (speed(facing.ahead), speed(facing.left));
    let (swing, lift) = angle::sin_cos(player.gait());
    let bend = squat + (player.feet().y.min(0.5) * 8000.0) as i32;
    let stride = (side * swing * forward * 1000.0) as i32;
    let kick = ((side * lift).max(0.0) * (forward.abs() + sideways.abs()) * 1000.0) as i32;
    let spread = facing.rolled(2 * (side * swing * sideways * 250.0) as i32);
    let thigh = spread.tilted(-bend - stride);
    let calf = spread.tilted(bend - stride + kick);
    let joint = hip + facing.left * (0.1 * side);
    let knee = joint - thigh.up * BONE;
    let foot = knee - calf.up * BONE + facing.ahead * 0.06 - Vec3A::Y * 0.04;
    [
        snapped(joint - thigh.up * (BONE / 2.0), thigh.rotation),
        snapped(knee - calf.up * (BONE / 2.0), calf.rotation),
        snapped(foot, facing.rotation),
    ]
}

/// Rounds the position to 2^-12 and the rotation to 2^-14. Adding these constants moves a float
/// into a range where those are its last bits, which is far cheaper than `round` without SSE4.
#[inline]
fn snapped(position: Vec3A, rotation: Vec4) -> Transform {
    Transform::new(
        (position + 3072.0 - 3072.0).into(),
        Quat::from_vec4(rotation + 768.0 - 768.0),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::movement::{Physics, PlayerBody};
    use crate::rules::{Rules, Weapon};
    use crate::weapon_state::WeaponState;
    use lagswarm_base::seed;

    fn posed(body: PlayerBody) -> Pose {
        let rules = Rules::default();
        let weapon_state = WeaponState::new(Weapon::Rifle, &rules);
        pose(&PlayerSnapshot::new(
            1,
            1,
            &body,
            &weapon_state,
            &Physics::new(&rules),
        ))
    }

    #[test]
    fn any_pose_is_bounded_and_on_the_grids() {
        for case in 0..20_000 {
            let mut bytes: [u8; 18] = std::array::from_fn(|at| seed::derive(case, at as u64) as u8);
            bytes[7] &= 1;
            let player = PlayerSnapshot(bytes);
            for (place, (name, half)) in pose(&player).iter().zip(RIG) {
                let reach = place.position.distance(player.feet() + Vec3::Y) + half.length();
                assert!(reach < BOUNDING_RADIUS, "{name} {reach} {player:?}");
                let from_middle = place.position - player.feet() - Vec3::Y;
                assert!(
                    from_middle.with_y(0.0).length() < CENTRES_WITHIN.0,
                    "{name} {from_middle}"
                );
                assert!(
                    from_middle.y.abs() < CENTRES_WITHIN.1,
                    "{name} {from_middle}"
                );
                assert_eq!((place.position * 4096.0).fract(), Vec3::ZERO);
                assert_eq!((Vec4::from(place.rotation) * 16_384.0).fract(), Vec4::ZERO);
                assert!((place.rotation.length() - 1.0).abs() < 4e-4);
            }
        }
    }

    #[test]
    fn both_hands_lie_along_the_aim() {
        for (yaw, pitch) in [(0, 0), (20_000, 6400), (50_000, -9600)] {
            let boxes = posed(PlayerBody {
                yaw,
                pitch,
                ..PlayerBody::default()
            });
            let barrel = (boxes[10].position - boxes[11].position).normalize();
            assert!(barrel.distance(angle::direction(yaw, pitch)) < 0.005);
        }
    }

    #[test]
    fn the_head_follows_the_eye_down_and_the_feet_stay_on_the_floor() {
        for crouch in [0, 255] {
            let body = PlayerBody {
                crouch,
                ..PlayerBody::default()
            };
            let boxes = posed(body);
            assert!((boxes[HEAD].position.y - body.eye().y).abs() < 0.03);
            assert!((boxes[16].position.y - 0.04).abs() < 0.001);
        }
    }

    #[test]
    fn the_legs_swap_with_the_gait() {
        let left_lead = |gait| {
            let boxes = posed(PlayerBody {
                gait,
                velocity: [0, 0, 4369],
                ..PlayerBody::default()
            });
            boxes[16].position.z - boxes[17].position.z
        };
        assert!(left_lead(16_384) > 0.5 && left_lead(49_152) < -0.5);
    }
}
