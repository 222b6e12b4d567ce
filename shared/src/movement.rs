//! Movement, in integers, so that a client's prediction matches the server to the bit.

use glam::Vec3;
use serde::{Deserialize, Serialize};

use crate::angle;
use crate::arena::{Arena, UNITS_PER_M};
use crate::rules::Rules;

/// No push makes a player faster along an axis, so that nobody passes through a wall.
const TOP_SPEED: f32 = 15.0;
/// A push lifts nobody who is above this, or repeated hits could raise a player without bound.
const HIGHEST_LIFT: i32 = 64 * UNITS_PER_M;
const ACCELERATION: f32 = 40.0;
const CROUCH_SECONDS: f32 = 0.2;
/// Aim stops just short of straight up and down.
const MAX_PITCH: i16 = 16_000;

/// What a player does in one tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserCommand {
    /// Forward if positive, back if negative; only the sign counts.
    pub forward: i8,
    /// Left if positive, right if negative.
    pub left: i8,
    /// `SPRINT`, `CROUCH` and `JUMP`.
    pub buttons: u8,
    /// See [`angle::direction`].
    pub yaw: u16,
    /// See [`angle::direction`].
    pub pitch: i16,
}

impl UserCommand {
    /// Run.
    pub const SPRINT: u8 = 1;
    /// Duck.
    pub const CROUCH: u8 = 2;
    /// Leave the ground.
    pub const JUMP: u8 = 4;

    fn holds(self, button: u8) -> bool {
        self.buttons & button != 0
    }
}

/// The rules of movement, in units and ticks.
#[derive(Clone, Copy, Debug)]
pub struct Physics {
    tick_rate: i32,
    walk: i32,
    sprint: i32,
    crouch: i32,
    jump: i32,
    top_speed: i32,
    gravity: i32,
    acceleration: i32,
    crouch_step: u8,
}

impl Physics {
    /// Converts validated rules.
    pub fn new(rules: &Rules) -> Self {
        let rate = rules.tick_rate as f32;
        let per_tick = |value: f32| (value * UNITS_PER_M as f32 / rate) as i32;
        Self {
            tick_rate: rules.tick_rate as i32,
            walk: per_tick(rules.walk_speed),
            sprint: per_tick(rules.sprint_speed),
            crouch: per_tick(rules.crouch_speed),
            jump: per_tick(rules.jump_speed),
            top_speed: per_tick(TOP_SPEED),
            gravity: per_tick(rules.gravity / rate),
            acceleration: per_tick(ACCELERATION / rate),
            crouch_step: (255.0 / (CROUCH_SECONDS * rate)) as u8,
        }
    }

    /// A velocity in eighths of a metre a second.
    #[inline]
    pub(crate) fn eighths(&self, velocity: i32) -> i8 {
        (velocity * self.tick_rate / (UNITS_PER_M / 8)) as i8
    }
}

/// Where a player is and how it moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlayerBody {
    /// The position of the point between the feet.
    pub position: [i32; 3],
    /// The velocity, in units a tick.
    pub velocity: [i32; 3],
    /// See [`angle::direction`].
    pub yaw: u16,
    /// See [`angle::direction`].
    pub pitch: i16,
    /// How far the player is crouching, from 0 (upright) to 255.
    pub crouch: u8,
    /// The phase of the walk cycle, as an angle.
    pub gait: u16,
}

impl PlayerBody {
    /// A player at rest with their feet at `place`.
    pub fn standing_at(place: Vec3) -> Self {
        Self {
            position: (place * UNITS_PER_M as f32).as_ivec3().to_array(),
            ..Self::default()
        }
    }

    /// The point between the feet, in metres.
    #[inline]
    pub fn feet(&self) -> Vec3 {
        Vec3::from_array(self.position.map(|units| units as f32)) / UNITS_PER_M as f32
    }

    /// Where shots start.
    #[inline]
    pub fn eye(&self) -> Vec3 {
        self.feet() + Vec3::Y * (1.65 - 0.55 * f32::from(self.crouch) / 255.0)
    }

    /// Whether a decoded body can be simulated.
    #[inline]
    pub fn is_valid(&self, physics: &Physics) -> bool {
        let slow = |speed: &i32| speed.unsigned_abs() <= physics.top_speed as u32;
        let near = |units: &i32| units.unsigned_abs() < 256 * UNITS_PER_M as u32;
        self.velocity.iter().all(slow) && self.position.iter().all(near)
    }

    /// Adds a horizontal velocity, in metres a second, and lifts the player off the ground a
    /// little.
    pub fn push(&mut self, velocity: Vec3, physics: &Physics) {
        let is_low = self.position[1] < HIGHEST_LIFT;
        let lift = if is_low { velocity.length() / 2.0 } else { 0.0 };
        let gain = velocity.with_y(lift) * UNITS_PER_M as f32;
        for (speed, gain) in self.velocity.iter_mut().zip(gain.to_array()) {
            *speed += gain as i32 / physics.tick_rate;
            *speed = (*speed).clamp(-physics.top_speed, physics.top_speed);
        }
        self.velocity[1] = self.velocity[1].min(physics.jump);
    }

    /// Runs one command.
    #[inline]
    pub fn step(&mut self, command: UserCommand, physics: &Physics, arena: &Arena) {
        self.yaw = command.yaw;
        self.pitch = command.pitch.clamp(-MAX_PITCH, MAX_PITCH);
        self.crouch = if command.holds(UserCommand::CROUCH) {
            self.crouch.saturating_add(physics.crouch_step)
        } else {
            self.crouch.saturating_sub(physics.crouch_step)
        };
        let grounded = self.position[1] == 0;
        let grip = if grounded {
            physics.acceleration
        } else {
            physics.acceleration / 4
        };
        for (axis, wish) in [0, 2].into_iter().zip(wished_velocity(command, physics)) {
            self.velocity[axis] += (wish - self.velocity[axis]).clamp(-grip, grip);
            self.position[axis] += self.velocity[axis];
            if !arena.has_room(self.position[0], self.position[2]) {
                self.position[axis] -= self.velocity[axis];
                self.velocity[axis] = 0;
            }
        }
        if grounded && command.holds(UserCommand::JUMP) {
            self.velocity[1] = physics.jump;
        }
        self.velocity[1] = (self.velocity[1] - physics.gravity).max(-physics.top_speed);
        self.position[1] += self.velocity[1];
        if self.position[1] <= 0 {
            (self.position[1], self.velocity[1]) = (0, 0);
            let (x, z) = (self.velocity[0].abs(), self.velocity[2].abs());
            // About one cycle of the legs in two metres.
            let distance = x.max(z) + x.min(z) / 2;
            self.gait = self.gait.wrapping_add((distance / 2) as u16);
        }
    }
}

#[inline]
fn wished_velocity(command: UserCommand, physics: &Physics) -> [i32; 2] {
    let eighths = match (command.forward.signum(), command.left.signum()) {
        (0, 0) => return [0, 0],
        (1, left) => i32::from(left),
        (0, left) => 2 * i32::from(left),
        (_, left) => 4 - i32::from(left),
    };
    let speed = if command.holds(UserCommand::CROUCH) {
        physics.crouch
    } else if command.holds(UserCommand::SPRINT) {
        physics.sprint
    } else {
        physics.walk
    };
    let heading = i32::from(command.yaw) + eighths * (angle::QUARTER / 2);
    let along = |share: i32| (i64::from(speed) * i64::from(share) / i64::from(angle::ONE)) as i32;
    [along(angle::sin(heading)), along(angle::cos(heading))]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(ticks: u32, start: Vec3, command: UserCommand, cells: Vec<u8>) -> PlayerBody {
        let physics = Physics::new(&Rules::default());
        let arena = Arena::from_cells(3, cells).unwrap();
        let mut body = PlayerBody::standing_at(start);
        (0..ticks).for_each(|_| body.step(command, &physics, &arena));
        body
    }

    fn moving(forward: i8, left: i8, buttons: u8) -> UserCommand {
        UserCommand {
            forward,
            left,
            buttons,
            ..UserCommand::default()
        }
    }

    #[test]
    fn each_gait_reaches_its_speed_in_its_direction() {
        for (command, expected) in [
            (moving(1, 0, 0), Vec3::Z * 4.0),
            (moving(-1, 0, UserCommand::SPRINT), Vec3::Z * -7.0),
            (moving(0, 1, UserCommand::CROUCH), Vec3::X * 2.0),
            (moving(-1, -1, 0), Vec3::new(-2.83, 0.0, -2.83)),
        ] {
            let at = |ticks| after(ticks, Vec3::ZERO, command, vec![0; 9]).feet();
            assert!((at(80) - at(20)).distance(expected) < 0.01, "{command:?}");
        }
    }

    #[test]
    fn walls_and_the_fence_stop_a_player() {
        let run = moving(1, 0, UserCommand::SPRINT);
        let at_wall = after(300, Vec3::Z * -4.0, run, vec![3; 9]).feet().z;
        assert!((-0.65..=-0.625).contains(&at_wall), "{at_wall}");
        let at_fence = after(300, Vec3::Z * -4.0, run, vec![0; 9]).feet().z;
        assert!((11.6..=11.625).contains(&at_fence), "{at_fence}");
    }

    #[test]
    fn endless_pushes_leave_a_body_valid() {
        let rules = Rules {
            gravity: 1.0,
            jump_speed: 8.0,
            ..Rules::default()
        };
        let (physics, mut body) = (Physics::new(&rules), PlayerBody::default());
        let arena = Arena::from_cells(3, vec![0; 9]).unwrap();
        for _ in 0..10_000 {
            body.push(Vec3::X * 10.0, &physics);
            body.step(UserCommand::default(), &physics, &arena);
            assert!(body.is_valid(&physics), "{body:?}");
        }
    }

    #[test]
    fn a_jump_rises_and_lands() {
        let height = |ticks| {
            after(
                ticks,
                Vec3::ZERO,
                moving(0, 0, UserCommand::JUMP),
                vec![0; 9],
            )
            .feet()
            .y
        };
        assert!((height(24) - 0.78).abs() < 0.02, "{}", height(24));
        assert_eq!(height(49), 0.0);
    }
}
