//! The rules written again, plainly, over parry3d: every shape of every player, with no culls.

use lagswarm_rewind::trace::{ShotPath, TraceFrame, TraceShot};
use lagswarm_rewind::{
    Axis, Config, FramePlayer, Rejection, Shape, Time, Transform, Vec3, Verdict, View, Wall,
};
use parry3d::math::{Pose, Rotation, Vector};
use parry3d::query::Ray;
use parry3d::shape::{Ball, Capsule, Cuboid, Shape as Solid};

/// The rewind must be right for shapes that are within this of their true size.
const SLACK_M: f32 = 0.0005;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    Wall,
    Box {
        victim: u32,
        life: u32,
        rig: usize,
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

pub(crate) fn unit_vector(axis: Axis) -> Vec3 {
    Vec3::AXES[axis as usize]
}

fn find(frame: &TraceFrame, id: u32) -> Option<(&FramePlayer, &[Transform])> {
    frame.poses().find(|pose| pose.0.id == id)
}

/// The shape at this scale, grown by `slack`.
fn solid(shape: Shape, scale: f32, slack: f32) -> Box<dyn Solid> {
    match shape {
        Shape::Box { half } => Box::new(Cuboid::new(vector(half * scale + slack))),
        Shape::Sphere { radius } => Box::new(Ball::new(radius * scale + slack)),
        Shape::Capsule {
            radius,
            half_length,
            axis,
        } => {
            let end = vector(unit_vector(axis) * half_length * scale);
            Box::new(Capsule::new(-end, end, radius * scale + slack))
        }
        _ => unreachable!(),
    }
}

fn blended(from: &Transform, to: &Transform, fraction: f32, origin: Vec3) -> Pose {
    let place = |at: &Transform| vector(at.position - origin);
    let turn = |at: &Transform| Rotation::from_array(at.rotation.to_array());
    Pose::from_parts(
        place(from).lerp(place(to), fraction),
        turn(from).lerp(turn(to), fraction),
    )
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
    /// Where it first touches a solid, whose pose is measured from the leg's origin.
    fn contact(&self, pose: &Pose, solid: &dyn Solid) -> Option<f32> {
        let direction = vector(self.direction);
        // parry3d's cast against a capsule is iterative, and less exact than its distances.
        if self.radius == 0.0 && solid.as_cuboid().is_some() {
            return solid.cast_ray(pose, &Ray::new(Vector::ZERO, direction), self.length, true);
        }
        let abreast = direction * pose.translation.dot(direction).clamp(0.0, self.length);
        let reach = solid.compute_local_bounding_sphere().radius + self.radius;
        if pose.translation.distance(abreast) > 1.1 * reach {
            return None;
        }
        // The distance to a solid is convex along a line: find its least, then where it first fits.
        let gap = |along: f32| solid.distance_to_point(pose, direction * along, true);
        let (mut from, mut to) = (0.0, self.length);
        for _ in 0..40 {
            if gap(to) <= self.radius {
                break;
            }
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

    fn meet(
        &self,
        target: Target,
        pose: &Pose,
        shape: Shape,
        scale: f32,
        slack: f32,
    ) -> Option<Meeting> {
        let contact = |slack| Some(self.flown + self.contact(pose, &*solid(shape, scale, slack))?);
        Some(Meeting {
            target,
            soonest: contact(slack)?,
            latest: contact(-slack),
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

    /// The frames from a view's older one to its newer one, and the fraction between those two.
    fn frames_of(&self, view: View) -> (&[TraceFrame], f32) {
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
            } => (&self.frames[at(older)..=at(newer)], fraction),
            View::At(time) if time < self.present().time => {
                let (older, newer) = (self.frames[at(time)].time, self.frames[at(time) + 1].time);
                (
                    &self.frames[at(time)..][..2],
                    (time - older).div_duration_f32(newer - older),
                )
            }
            _ => (&self.frames[self.frames.len() - 1..], 0.0),
        }
    }

    fn slack(&self) -> f32 {
        SLACK_M / self.config.unit_m
    }

    /// Whether a path's ends are near each other, or else each step of it is short and unbroken.
    fn is_smooth(&self, path: &[Vec3], is_broken: bool) -> bool {
        let limit = self.config.teleport.unwrap_or(3.0 / self.config.unit_m);
        path[0].distance(path[path.len() - 1]) <= limit
            || (!is_broken
                && path
                    .windows(2)
                    .all(|step| step[0].distance(step[1]) <= limit))
    }

    fn walls_met(&self, leg: &Leg) -> Vec<Meeting> {
        let (frames, fraction) = self.frames_of(leg.view);
        let moving = frames[0].walls.iter().map(|(id, from)| {
            let find = |frame: &TraceFrame| {
                frame
                    .walls
                    .iter()
                    .find(|wall| wall.0 == *id)
                    .map(|wall| wall.1)
            };
            let path: Vec<_> = frames
                .iter()
                .filter_map(find)
                .map(|wall| wall.center)
                .collect();
            let to = find(&frames[frames.len() - 1]).filter(|_| self.is_smooth(&path, false));
            (*from, to.unwrap_or(*from))
        });
        let place = |wall: Wall| Transform::new(wall.center, wall.rotation);
        let walls = self
            .config
            .walls
            .iter()
            .map(|&wall| (wall, wall))
            .chain(moving);
        let met = walls.filter_map(|(from, to)| {
            let pose = blended(&place(from), &place(to), fraction, leg.origin);
            leg.meet(
                Target::Wall,
                &pose,
                Shape::Box { half: from.half },
                1.0,
                self.slack(),
            )
        });
        met.collect()
    }

    fn meetings(&self, shot: &TraceShot, leg: &Leg) -> Vec<Meeting> {
        let (mut met, rigs) = (self.walls_met(leg), Vec::from_iter(self.config.all_rigs()));
        let (frames, fraction) = self.frames_of(leg.view);
        for (player, from) in frames[0].poses() {
            let FramePlayer {
                id: victim,
                life,
                rig,
                scale,
                ..
            } = *player;
            if victim == shot.shooter
                || shot
                    .claimed
                    .as_ref()
                    .is_some_and(|ids| !ids.contains(&victim))
            {
                continue;
            }
            let seen: Vec<_> = frames
                .iter()
                .filter_map(|frame| find(frame, victim))
                .collect();
            let path: Vec<_> = seen.iter().map(|pose| pose.1[0].position).collect();
            let to = match find(&frames[frames.len() - 1], victim) {
                Some((next, to))
                    if (next.life, next.rig) == (life, rig)
                        && !seen[1..].iter().any(|pose| pose.0.teleported)
                        && self.is_smooth(&path, seen.iter().any(|pose| pose.0.life != life)) =>
                {
                    to
                }
                _ => from,
            };
            let stale = find(self.present(), victim).is_none_or(|(now, _)| now.life != life);
            for (index, ((from, to), &shape)) in from.iter().zip(to).zip(&rigs[rig]).enumerate() {
                let target = Target::Box {
                    victim,
                    life,
                    rig,
                    index,
                    stale,
                };
                let pose = blended(from, to, fraction, leg.origin);
                met.extend(leg.meet(target, &pose, shape, scale, self.slack()));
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
        let legs = legs(&shot.path, pellet, unit_vector(self.config.up));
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
            distance <= surely_by + self.slack()
                && met
                    .iter()
                    .any(|one| one.target == target && one.soonest <= distance + self.slack())
        };
        let right = match verdict {
            Verdict::Hit(at) | Verdict::Stale(at) => {
                let stale = matches!(verdict, Verdict::Stale(_));
                could_be(
                    Target::Box {
                        victim: at.victim,
                        life: at.life,
                        rig: at.rig,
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

fn legs(path: &ShotPath, pellet: usize, up: Vec3) -> Vec<Leg> {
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
                velocity -= up * flight.gravity * step_seconds;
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
