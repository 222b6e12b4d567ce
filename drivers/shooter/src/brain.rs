//! Where a bot goes and what it aims at.

use std::time::Duration;

use fastrand::Rng;
use glam::{Vec2, Vec3};
use lagswarm_base::time::Time;
use lagswarm_shared::angle;
use lagswarm_shared::movement::Command;
use lagswarm_shared::protocol::PlayerId;

use crate::picture::{Picture, Shown};
use crate::prediction::{Avatar, Level};
use crate::settings::Behaviour;

const UNITS_PER_DEGREE: f32 = 65_536.0 / 360.0;
const TURN_DEGREES_PER_S: f32 = 720.0;
/// How many of the nearest players it looks for, before it gives up for a moment.
const CANDIDATES: usize = 6;
const LOOK_EVERY: Duration = Duration::from_millis(250);
const CROWD_RADIUS_M: f32 = 3.0;

/// What a bot means to do until its next input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Intent {
    pub(crate) command: Command,
    /// The point that it would shoot at, once it has reacted and turned.
    pub(crate) mark: Option<Vec3>,
}

#[derive(Clone, Copy, Debug)]
struct Target {
    id: PlayerId,
    ready_at: Time,
    /// Of the point aimed at, above an upright player's feet.
    height: f32,
}

/// A stretch of one kind of movement.
#[derive(Clone, Copy, Debug, Default)]
struct Manoeuvre {
    until: Time,
    left: i8,
    buttons: u8,
    goal: Vec3,
}

#[derive(Debug)]
pub(crate) struct Brain {
    pub(crate) behaviour: Behaviour,
    rng: Rng,
    /// The standard deviation of the aim, in angle units.
    unsteadiness: f32,
    /// The turn that one input allows, in angle units.
    turn: i32,
    error: Vec2,
    target: Option<Target>,
    next_look: Time,
    manoeuvre: Manoeuvre,
}

impl Brain {
    pub(crate) fn new(
        behaviour: Behaviour,
        seed: u64,
        aim_error_degrees: f32,
        input_rate: u32,
    ) -> Self {
        Self {
            behaviour,
            rng: Rng::with_seed(seed),
            unsteadiness: aim_error_degrees * UNITS_PER_DEGREE,
            turn: (TURN_DEGREES_PER_S * UNITS_PER_DEGREE) as i32 / input_rate as i32,
            error: Vec2::ZERO,
            target: None,
            next_look: Time::ZERO,
            manoeuvre: Manoeuvre::default(),
        }
    }

    /// `errand` is a place that it should reach, whatever its behaviour.
    pub(crate) fn think(
        &mut self,
        now: Time,
        avatar: &Avatar,
        picture: &Picture<'_>,
        errand: Option<Vec3>,
        level: &Level,
    ) -> Intent {
        let mut command = Command {
            yaw: avatar.body.yaw,
            ..Command::default()
        };
        if self.behaviour == Behaviour::Idle {
            return Intent {
                command,
                mark: None,
            };
        }
        if now >= self.manoeuvre.until {
            self.manoeuvre = self.next_manoeuvre(now, avatar, level);
        }
        let enemy = self.keep_or_find_target(now, avatar.body.eye(), picture, level);
        let mark = enemy
            .zip(self.target)
            .map(|(enemy, target)| mark_on(&enemy, target.height));
        let look_at = match enemy.zip(mark) {
            Some((enemy, mark)) => lead(mark, &enemy, avatar, level),
            None => errand
                .unwrap_or(self.manoeuvre.goal)
                .with_y(avatar.body.eye().y),
        };
        let on_target = self.aim(&mut command, avatar, look_at);
        self.steer(&mut command, avatar, mark, errand);
        let reacted = self.target.is_some_and(|target| now >= target.ready_at);
        Intent {
            command,
            mark: mark.filter(|_| on_target && reacted),
        }
    }

    fn keep_or_find_target(
        &mut self,
        now: Time,
        eye: Vec3,
        picture: &Picture<'_>,
        level: &Level,
    ) -> Option<Shown> {
        let kept = self.target.and_then(|target| picture.find(target.id));
        if now < self.next_look {
            return kept;
        }
        self.next_look = now + LOOK_EVERY;
        let visible = |enemy: &Shown| level.arena.is_clear(eye, mark_on(enemy, 1.3));
        if let Some(enemy) = kept.filter(visible) {
            return Some(enemy);
        }
        let mut passed = -1.0;
        let nearest_first = std::iter::from_fn(|| {
            let ranked = picture
                .others()
                .map(|enemy| (enemy.feet().distance_squared(eye), enemy));
            let next = ranked
                .filter(|ranked| ranked.0 > passed)
                .min_by(|a, b| a.0.total_cmp(&b.0))?;
            passed = next.0;
            Some(picture.shown(next.1))
        });
        let found = nearest_first.take(CANDIDATES).find(visible);
        self.target = found.map(|enemy| Target {
            id: enemy.older.id(),
            ready_at: now + Duration::from_millis(self.rng.u64(150..300)),
            height: if self.rng.u8(..5) == 0 { 1.65 } else { 1.3 },
        });
        found
    }

    /// Turns toward a point with an unsteady hand, and says whether the turn got there.
    fn aim(&mut self, command: &mut Command, avatar: &Avatar, point: Vec3) -> bool {
        // Close to a standard normal; the weights below keep the error's variance as it drifts.
        let mut normal = || (self.rng.f32() + self.rng.f32() + self.rng.f32() - 1.5) * 2.0;
        self.error = self.error * 0.8 + Vec2::new(normal(), normal()) * (0.6 * self.unsteadiness);
        let (yaw, pitch) = angle::aim_along(point - avatar.body.eye());
        let wanted = yaw
            .wrapping_add_signed(self.error.x as i16)
            .wrapping_sub(avatar.body.yaw);
        let wanted = i32::from(wanted as i16);
        command.yaw = avatar
            .body
            .yaw
            .wrapping_add(wanted.clamp(-self.turn, self.turn) as u16);
        command.pitch = pitch.saturating_add(self.error.y as i16);
        wanted.abs() <= self.turn
    }

    fn steer(
        &self,
        command: &mut Command,
        avatar: &Avatar,
        enemy: Option<Vec3>,
        errand: Option<Vec3>,
    ) {
        let feet = avatar.body.feet();
        let Manoeuvre {
            left,
            buttons,
            goal,
            ..
        } = self.manoeuvre;
        let far = |place: Vec3, metres: f32| {
            place.with_y(feet.y).distance_squared(feet) > metres * metres
        };
        let destination = errand.or(match (self.behaviour, enemy) {
            (Behaviour::WorstCase, _) => {
                Some(Vec3::ZERO).filter(|&centre| far(centre, CROWD_RADIUS_M))
            }
            (Behaviour::Rusher, Some(enemy)) => Some(enemy).filter(|&enemy| far(enemy, 4.0)),
            (_, Some(_)) => None,
            (_, None) => Some(goal),
        });
        if let Some(destination) = destination {
            let heading = angle::aim_along(destination - feet)
                .0
                .wrapping_sub(command.yaw);
            let key = |share: i32| (share / (angle::ONE * 3 / 8)).signum() as i8;
            command.forward = key(angle::cos(heading.into()));
            command.left = key(angle::sin(heading.into()));
            command.buttons = Command::SPRINT;
            if avatar.body.velocity[0] == 0 && avatar.body.velocity[2] == 0 {
                // A wall is in the way.
                command.left = left;
            }
        } else if self.behaviour == Behaviour::Camper {
            command.buttons = if avatar.arms.reloading > 0 {
                Command::CROUCH
            } else {
                0
            };
        } else {
            (command.left, command.buttons) = (left, buttons);
        }
    }

    fn next_manoeuvre(&mut self, now: Time, avatar: &Avatar, level: &Level) -> Manoeuvre {
        let last = self.manoeuvre;
        let arrived = last.goal.distance(avatar.body.feet()) < 3.0;
        let wanders = arrived || last.until == Time::ZERO || self.rng.u8(..8) == 0;
        Manoeuvre {
            until: now + Duration::from_millis(self.rng.u64(400..1200)),
            left: if last.left > 0 { -1 } else { 1 },
            buttons: match self.rng.u8(..10) {
                0 => Command::JUMP,
                1 => Command::CROUCH,
                2..5 => Command::SPRINT,
                _ => 0,
            },
            goal: if wanders {
                level.arena.corner(self.rng.u32(..))
            } else {
                last.goal
            },
        }
    }
}

fn mark_on(enemy: &Shown, height: f32) -> Vec3 {
    enemy.feet() + Vec3::Y * (height - 0.53 * f32::from(enemy.older.crouch()) / 255.0)
}

/// Where to point so that a projectile and a moving target meet.
fn lead(mark: Vec3, enemy: &Shown, avatar: &Avatar, level: &Level) -> Vec3 {
    let weapon = level.rules.weapon(avatar.arms.weapon);
    if !weapon.is_projectile() {
        return mark;
    }
    let seconds = (mark.distance(avatar.body.eye()) / weapon.speed).min(2.0);
    mark + enemy.older.velocity() * seconds
        + Vec3::Y * (level.rules.gravity * seconds * seconds / 2.0)
}
