//! Where a bot goes and what it aims at.

use std::time::Duration;

use fastrand::Rng;
use glam::{Vec2, Vec3};
use lagswarm_base::time::Time;
use lagswarm_shared::angle;
use lagswarm_shared::movement::UserCommand;
use lagswarm_shared::protocol::PlayerId;

use crate::cover::CoverSeeker;
use crate::interpolation::{InterpolatedPlayer, InterpolatedView, PlayerRecord};
use crate::prediction::{Avatar, Level};
use crate::settings::Behaviour;

const UNITS_PER_DEGREE: f32 = 65_536.0 / 360.0;
const TURN_DEGREES_PER_S: f32 = 720.0;
/// How many of the nearest players a bot checks for visibility when it looks for a target.
const CANDIDATES: usize = 6;
const LOOK_EVERY: Duration = Duration::from_millis(250);
const CROWD_RADIUS_M: f32 = 3.0;

/// What a bot intends to do until its next input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Intent {
    pub(crate) command: UserCommand,
    /// The point that it would shoot at, once it has reacted and turned.
    pub(crate) aim_point: Option<Vec3>,
}

#[derive(Clone, Copy, Debug)]
struct Target {
    id: PlayerId,
    ready_at: Time,
    /// The height of the aim point, above an upright player's feet.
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
pub(crate) struct BotAi {
    pub(crate) behaviour: Behaviour,
    rng: Rng,
    /// The standard deviation of the aim, in angle units.
    aim_deviation: f32,
    /// The turn that one input allows, in angle units.
    turn: i32,
    error: Vec2,
    target: Option<Target>,
    next_look: Time,
    manoeuvre: Manoeuvre,
    /// Only the `cover` behaviour has one, and the others stay small.
    cover: Option<Box<CoverSeeker>>,
}

impl BotAi {
    pub(crate) fn new(
        behaviour: Behaviour,
        seed: u64,
        aim_error_degrees: f32,
        input_rate: u32,
    ) -> Self {
        Self {
            behaviour,
            rng: Rng::with_seed(seed),
            aim_deviation: aim_error_degrees * UNITS_PER_DEGREE,
            turn: (TURN_DEGREES_PER_S * UNITS_PER_DEGREE) as i32 / input_rate as i32,
            error: Vec2::ZERO,
            target: None,
            next_look: Time::ZERO,
            manoeuvre: Manoeuvre::default(),
            cover: (behaviour == Behaviour::Cover).then(Box::default),
        }
    }

    /// Decides the next command. The bot walks to `pickup_goal`, if given, whatever its behaviour.
    pub(crate) fn decide(
        &mut self,
        now: Time,
        avatar: &Avatar,
        view: &InterpolatedView<'_>,
        pickup_goal: Option<Vec3>,
        level: &Level,
    ) -> Intent {
        let mut command = UserCommand {
            yaw: avatar.body.yaw,
            ..UserCommand::default()
        };
        if self.behaviour == Behaviour::Idle {
            return Intent {
                command,
                aim_point: None,
            };
        }
        if now >= self.manoeuvre.until {
            self.manoeuvre = self.next_manoeuvre(now, avatar, level);
        }
        let enemy = self.keep_or_find_target(now, avatar.body.eye(), view, level);
        let aim_point = enemy
            .zip(self.target)
            .map(|(enemy, target)| aim_point_on(&enemy, target.height));
        let look_at = match enemy.zip(aim_point) {
            Some((enemy, aim_point)) => lead(aim_point, &enemy, avatar, level),
            None => pickup_goal
                .unwrap_or(self.manoeuvre.goal)
                .with_y(avatar.body.eye().y),
        };
        let on_target = self.aim(&mut command, avatar, look_at);
        let goal = pickup_goal.or_else(|| {
            let (cover, feet) = (self.cover.as_mut()?, avatar.body.feet());
            cover.destination(now, feet, aim_point, &level.arena, &mut self.rng)
        });
        self.steer(&mut command, avatar, aim_point, goal);
        let reacted = self.target.is_some_and(|target| now >= target.ready_at);
        Intent {
            command,
            aim_point: aim_point.filter(|_| on_target && reacted),
        }
    }

    fn keep_or_find_target(
        &mut self,
        now: Time,
        eye: Vec3,
        view: &InterpolatedView<'_>,
        level: &Level,
    ) -> Option<InterpolatedPlayer> {
        let kept = self.target.and_then(|target| view.find(&target.id));
        if now < self.next_look {
            return kept;
        }
        self.next_look = now + LOOK_EVERY;
        let visible =
            |enemy: &InterpolatedPlayer| level.arena.is_clear(eye, aim_point_on(enemy, 1.3));
        if let Some(enemy) = kept.filter(visible) {
            return Some(enemy);
        }
        let mut passed = -1.0;
        let nearest_first = std::iter::from_fn(|| {
            let with_distance =
                |enemy: &PlayerRecord| (enemy.0.feet().distance_squared(eye), *enemy);
            let ranked = view.others().map(with_distance);
            let farther = ranked.filter(|ranked| ranked.0 > passed);
            let next = farther.min_by(|a, b| a.0.total_cmp(&b.0))?;
            passed = next.0;
            Some(view.blend(&next.1))
        });
        let found = nearest_first.take(CANDIDATES).find(visible);
        self.target = found.map(|enemy| Target {
            id: enemy.record().0.id(),
            ready_at: now + Duration::from_millis(self.rng.u64(150..300)),
            height: if self.rng.u8(..5) == 0 { 1.65 } else { 1.3 },
        });
        found
    }

    /// Turns toward a point with some aim error, and returns whether the turn was completed.
    fn aim(&mut self, command: &mut UserCommand, avatar: &Avatar, point: Vec3) -> bool {
        // Close to a standard normal; the weights below keep the error's variance as it drifts.
        let mut normal = || (self.rng.f32() + self.rng.f32() + self.rng.f32() - 1.5) * 2.0;
        self.error = self.error * 0.8 + Vec2::new(normal(), normal()) * (0.6 * self.aim_deviation);
        let (yaw, pitch) = angle::aim_along(point - avatar.body.eye());
        let yaw = yaw.wrapping_add_signed(self.error.x as i16);
        let wanted = i32::from(yaw.wrapping_sub(avatar.body.yaw) as i16);
        let turn = wanted.clamp(-self.turn, self.turn);
        command.yaw = avatar.body.yaw.wrapping_add(turn as u16);
        command.pitch = pitch.saturating_add(self.error.y as i16);
        wanted.abs() <= self.turn
    }

    fn steer(
        &self,
        command: &mut UserCommand,
        avatar: &Avatar,
        enemy: Option<Vec3>,
        goal: Option<Vec3>,
    ) {
        let feet = avatar.body.feet();

        let far = |place: Vec3, metres: f32| {
            place.with_y(feet.y).distance_squared(feet) > metres * metres
        };
        let destination = goal.or(match (self.behaviour, enemy) {
            (Behaviour::WorstCase, _) => {
                Some(Vec3::ZERO).filter(|&centre| far(centre, CROWD_RADIUS_M))
            }
            (Behaviour::Rusher, Some(enemy)) => Some(enemy).filter(|&enemy| far(enemy, 4.0)),
            (_, Some(_)) => None,
            (_, None) => Some(self.manoeuvre.goal),
        });
        if let Some(destination) = destination {
            let (yaw, _) = angle::aim_along(destination - feet);
            let heading = yaw.wrapping_sub(command.yaw);
            let key = |share: i32| (share / (angle::ONE * 3 / 8)).signum() as i8;
            command.forward = key(angle::cos(heading.into()));
            command.left = key(angle::sin(heading.into()));
            command.buttons = UserCommand::SPRINT;
            if avatar.body.velocity[0] == 0 && avatar.body.velocity[2] == 0 {
                // A wall is in the way.
                command.left = self.manoeuvre.left;
            }
        } else if self.behaviour != Behaviour::Camper {
            (command.left, command.buttons) = (self.manoeuvre.left, self.manoeuvre.buttons);
        } else if avatar.weapon_state.reloading > 0 {
            command.buttons = UserCommand::CROUCH;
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
                0 => UserCommand::JUMP,
                1 => UserCommand::CROUCH,
                2..5 => UserCommand::SPRINT,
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

fn aim_point_on(enemy: &InterpolatedPlayer, height: f32) -> Vec3 {
    let (older, newer) = (enemy.record().0, enemy.newer_record().0);
    let feet = older.feet().lerp(newer.feet(), enemy.weight());
    feet + Vec3::Y * (height - 0.53 * f32::from(older.crouch()) / 255.0)
}

/// Where to point so that a projectile and a moving target meet.
fn lead(aim_point: Vec3, enemy: &InterpolatedPlayer, avatar: &Avatar, level: &Level) -> Vec3 {
    let weapon = level.rules.weapon(avatar.weapon_state.weapon);
    if !weapon.is_projectile() {
        return aim_point;
    }
    let seconds = (aim_point.distance(avatar.body.eye()) / weapon.speed).min(2.0);
    aim_point
        + enemy.record().0.velocity() * seconds
        + Vec3::Y * (level.rules.gravity * seconds * seconds / 2.0)
}
