//! The rules written again, plainly, over parry3d: every box of every player, with no culls.

use lagswarm_rewind::trace::{ShotPath, TraceFrame, TraceShot};
use lagswarm_rewind::{Config, Rejection, Time, Transform, Vec3, Verdict, View};
use parry3d::math::{Pose, Rotation, Vector};
use parry3d::query::{PointQuery, Ray, RayCast};
use parry3d::shape::Cuboid;

/// The rewind must be right for boxes that are within this of their true size.
const SLACK_M: f32 = 0.0005;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    Wall,
    Box {
        victim: u32,
        life: u32,
        index: usize,
        stale: bool,
    },
}

/// How far along a shot a target is met, if it is a little larger and if it is a little smaller.
#[derive(Debug)]
struct Meeting {
    target: Target,
    soonest: f32,
    latest: Option<f32>,
}

/// One straight piece of a shot's path.
struct Leg {
    view: View,
    origin: Vec3,
    direction: Vec3,
    length: f32,
    radius: f32,
    flown: f32,
}

pub(crate) struct Oracle<'a> {
    pub(crate) config: &'a Config,
    /// Every frame so far.
    pub(crate) frames: &'a [TraceFrame],
}

fn vector(v: Vec3) -> Vector {
    Vector::from_array(v.to_array())
}

fn find(frame: &TraceFrame, id: u32) -> Option<(u32, &[Transform])> {
    frame
        .poses()
        .find(|pose| pose.0 == id)
        .map(|(_, life, boxes)| (life, boxes))
}

fn micros(view: View, present: Time) -> f64 {
    let exact = |time: Time| time.as_micros() as f64;
    match view {
        View::At(time) => exact(time),
        View::Between {
            older,
            newer,
            fraction,
        } => exact(older) + ((exact(newer) - exact(older)) * f64::from(fraction)).round(),
        _ => exact(present),
    }
}

impl Leg {
    /// Where it first touches a box, whose pose is measured from the leg's origin.
    fn contact(&self, pose: &Pose, half: Vec3) -> Option<f32> {
        let (cuboid, direction) = (Cuboid::new(vector(half)), vector(self.direction));
        if self.radius == 0.0 {
            return cuboid.cast_ray(pose, &Ray::new(Vector::ZERO, direction), self.length, true);
        }
        if pose.translation.length() > self.length + half.length() + self.radius + 0.01 {
            return None;
        }
        // The distance to a box is convex along a line: find its least, then where it first fits.
        let gap = |along: f32| cuboid.distance_to_point(pose, direction * along, true);
        let (mut from, mut to) = (0.0, self.length);
        for _ in 0..40 {
            let (early, late) = (from + (to - from) / 3.0, to - (to - from) / 3.0);
            if gap(early) <= gap(late) {
                to = late
            } else {
                from = early
            }
        }
        let (mut outside, mut inside) = (0.0, to);
        for _ in 0..30 {
            let middle = f32::midpoint(outside, inside);
            if gap(middle) <= self.radius {
                inside = middle
            } else {
                outside = middle
            }
        }
        (gap(to) <= self.radius).then_some(inside)
    }

    fn meet(&self, target: Target, pose: &Pose, half: Vec3) -> Option<Meeting> {
        Some(Meeting {
            target,
            soonest: self.flown + self.contact(pose, half + SLACK_M)?,
            latest: self
                .contact(pose, half - SLACK_M)
                .map(|along| self.flown + along),
        })
    }
}

impl Oracle<'_> {
    fn present(&self) -> &TraceFrame {
        &self.frames[self.frames.len() - 1]
    }

    fn rejection(&self, view: View, limit_us: u128) -> Option<Rejection> {
        let now = self.present().time;
        let (time, now_us) = (micros(view, now), now.as_micros() as f64);
        if time < self.frames[0].time.as_micros() as f64 || now_us - time > limit_us as f64 {
            return Some(Rejection::TooOld);
        }
        (time - now_us > self.config.tick.as_micros() as f64).then_some(Rejection::Future)
    }

    fn frames_of(&self, view: View) -> (&TraceFrame, &TraceFrame, f32) {
        let at = |time: Time| {
            self.frames
                .iter()
                .rposition(|frame| frame.time <= time)
                .unwrap()
        };
        match view {
            View::Between {
                older,
                newer,
                fraction,
            } => (&self.frames[at(older)], &self.frames[at(newer)], fraction),
            View::At(time) if time < self.present().time => {
                let (older, newer) = (&self.frames[at(time)], &self.frames[at(time) + 1]);
                (
                    older,
                    newer,
                    (time - older.time).div_duration_f32(newer.time - older.time),
                )
            }
            _ => (self.present(), self.present(), 0.0),
        }
    }

    fn meetings(&self, shot: &TraceShot, leg: &Leg) -> Vec<Meeting> {
        let mut met = Vec::new();
        for wall in &self.config.walls {
            let pose = Pose::from_translation(vector(wall.center - leg.origin));
            met.extend(leg.meet(Target::Wall, &pose, wall.half));
        }
        let (older, newer, fraction) = self.frames_of(leg.view);
        for (victim, life, from) in older.poses() {
            if victim == shot.shooter
                || shot
                    .claimed
                    .as_ref()
                    .is_some_and(|ids| !ids.contains(&victim))
            {
                continue;
            }
            let to = match find(newer, victim) {
                Some((next, to))
                    if next == life && to[0].position.distance(from[0].position) <= 3.0 =>
                {
                    to
                }
                _ => from,
            };
            let stale = find(self.present(), victim).is_none_or(|(now, _)| now != life);
            for (index, ((from, to), &half)) in
                from.iter().zip(to).zip(&self.config.rig).enumerate()
            {
                let place = |at: &Transform| vector(at.position - leg.origin);
                let turn = |at: &Transform| Rotation::from_array(at.rotation.to_array());
                let pose = Pose::from_parts(
                    place(from).lerp(place(to), fraction),
                    turn(from).lerp(turn(to), fraction),
                );
                met.extend(leg.meet(
                    Target::Box {
                        victim,
                        life,
                        index,
                        stale,
                    },
                    &pose,
                    half,
                ));
            }
        }
        met
    }

    /// Checks the verdict of one of a shot's rays, pellets or projectiles.
    pub(crate) fn check(
        &self,
        shot: &TraceShot,
        pellet: usize,
        verdict: Verdict,
    ) -> Result<(), String> {
        let legs = legs(&shot.path, pellet);
        let last = self.rejection(
            legs[legs.len() - 1].view,
            self.config.max_rewind.as_micros(),
        );
        let first = self.rejection(legs[0].view, self.config.history.as_micros());
        if let Some(rejection) = last.or(first) {
            let right = verdict == Verdict::Rejected(rejection);
            return right
                .then_some(())
                .ok_or(format!("{verdict:?}, not {rejection:?}"));
        }
        let met: Vec<_> = legs
            .iter()
            .flat_map(|leg| self.meetings(shot, leg))
            .collect();
        let surely_by = met
            .iter()
            .filter_map(|one| one.latest)
            .fold(f32::INFINITY, f32::min);
        let could_be = |target: Target, distance: f32| {
            distance <= surely_by + SLACK_M
                && met
                    .iter()
                    .any(|one| one.target == target && one.soonest <= distance + SLACK_M)
        };
        let right = match verdict {
            Verdict::Hit(at) | Verdict::Stale(at) => {
                let stale = matches!(verdict, Verdict::Stale(_));
                could_be(
                    Target::Box {
                        victim: at.victim,
                        life: at.life,
                        index: at.box_index,
                        stale,
                    },
                    at.distance,
                )
            }
            Verdict::Blocked { distance, .. } => could_be(Target::Wall, distance),
            Verdict::Miss => surely_by.is_infinite(),
            _ => false,
        };
        right
            .then_some(())
            .ok_or_else(|| format!("{verdict:?}, but parry3d meets {met:#?}"))
    }
}

fn legs(path: &ShotPath, pellet: usize) -> Vec<Leg> {
    let ray = |view, origin, direction: Vec3, length| {
        vec![Leg {
            view,
            origin,
            direction: direction.normalize(),
            length,
            radius: 0.0,
            flown: 0.0,
        }]
    };
    match *path {
        ShotPath::Ray {
            view,
            origin,
            direction,
            range,
        } => ray(view, origin, direction, range),
        ShotPath::Pellets {
            view,
            origin,
            ref directions,
            range,
        } => ray(view, origin, directions[pellet], range),
        ShotPath::Projectile {
            flight,
            step_seconds,
            ref views,
        } => {
            let (mut origin, mut velocity, mut flown) = (flight.position, flight.velocity, 0.0);
            let step = |&view: &View| {
                velocity.y -= flight.gravity * step_seconds;
                let (direction, length) = (velocity.normalize(), velocity.length() * step_seconds);
                let leg = Leg {
                    view,
                    origin,
                    direction,
                    length,
                    radius: flight.radius,
                    flown,
                };
                (origin, flown) = (origin + velocity * step_seconds, flown + length);
                leg
            };
            views.iter().map(step).collect()
        }
    }
}
