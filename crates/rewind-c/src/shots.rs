//! Judging shots.

use lagswarm_rewind::trace::{
    MAX_PELLETS, MAX_STEPS, ShotPath, StatedVerdict, TraceEvent, TraceShot, view_of_step,
};
use lagswarm_rewind::{Flight, MAX_PLAYERS, Options, Reach, Rejection, Vec3, Verdict, View};

use crate::error::{CallError, LagswarmStatus, call};
use crate::history::{LagswarmHistory, time};
use crate::memory::{growable, items, null_error, read, size_at, write};
use crate::types::{LagswarmVec3, known_bits};

/// The shooter saw the time `view_us`. This is the default.
pub const LAGSWARM_VIEW_AT: u32 = 0;
/// The shot is judged at the newest frame.
pub const LAGSWARM_VIEW_PRESENT: u32 = 1;
/// The shooter saw a blend of the frames at `view_us` and `newer_us`, by `fraction`.
pub const LAGSWARM_VIEW_BETWEEN: u32 = 2;

/// The configuration's `head` wins if it lies anywhere on the victim's part of the path.
pub const LAGSWARM_SHOT_HEAD_FIRST: u32 = 1;
/// A view beyond the rewind limit is judged at the limit.
pub const LAGSWARM_SHOT_CLAMP: u32 = 2;
/// Only the players in `claimed` can be hit.
pub const LAGSWARM_SHOT_CLAIMED: u32 = 4;

/// It met nothing.
pub const LAGSWARM_MISS: u32 = 0;
/// It met a player who is still living that life.
pub const LAGSWARM_HIT: u32 = 1;
/// It stopped at a player who has since died, respawned or left, and harms nobody.
pub const LAGSWARM_STALE: u32 = 2;
/// It met a wall before any player.
pub const LAGSWARM_BLOCKED: u32 = 3;
/// Its view is past the rewind limit, or before the oldest frame.
pub const LAGSWARM_TOO_OLD: u32 = 4;
/// Its view is more than a tick after the newest frame.
pub const LAGSWARM_FUTURE: u32 = 5;
/// It has no direction, or a number that is not finite or is out of range.
pub const LAGSWARM_INVALID: u32 = 6;

/// Pellets are judged this many at a time, so that nothing is allocated.
const CHUNK: usize = 16;

/// What every kind of shot has.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct LagswarmShot {
    /// The size of this struct.
    pub size: u32,
    /// The player who fired, whose shapes the shot passes through.
    pub shooter: u32,
    /// Its id in a trace.
    pub id: u64,
    /// The time that the shooter saw, or that of the older frame.
    pub view_us: u64,
    /// The time of the newer frame, for `LAGSWARM_VIEW_BETWEEN`.
    pub newer_us: u64,
    /// The ids that `LAGSWARM_SHOT_CLAIMED` allows.
    pub claimed: *const u32,
    /// How many there are.
    pub claimed_count: u32,
    /// One of the `LAGSWARM_VIEW_` constants.
    pub view: u32,
    /// From 0 at the older frame to 1 at the newer.
    pub fraction: f32,
    /// Any of the `LAGSWARM_SHOT_` flags.
    pub flags: u32,
    /// Where it starts.
    pub origin: LagswarmVec3,
    /// How far a ray or a pellet goes. To keep your own level, give the distance to its first wall.
    pub range: f32,
}

/// A sphere in flight. Each step takes gravity from its velocity, and then moves it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct LagswarmProjectile {
    /// The size of this struct.
    pub size: u32,
    /// From 1 to 10,000. The first is seen at the shot's view, and each later one `step_s` later.
    pub steps: u32,
    /// The length of a step, in seconds: above 0, and up to 10.
    pub step_s: f32,
    /// The sphere's radius.
    pub radius: f32,
    /// The distance that it covers in a second.
    pub velocity: LagswarmVec3,
    /// Its downward acceleration.
    pub gravity: f32,
}

/// What became of a ray, a pellet or a projectile. Set `size` before the call.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct LagswarmVerdict {
    /// The size of this struct. In an array, only the first one needs it.
    pub size: u32,
    /// `LAGSWARM_HIT`, `LAGSWARM_MISS` or another of those constants.
    pub kind: u32,
    /// The time from the moment judged to the newest frame.
    pub depth_us: u64,
    /// The player's id, for a hit or a stale shot.
    pub victim: u32,
    /// The life that the victim was living.
    pub life: u32,
    /// The index of the victim's rig.
    pub rig: u32,
    /// The shape's index in that rig.
    pub shape: u32,
    /// The distance along the path, to the victim or the wall.
    pub distance: f32,
    /// The step, from 0, in which a projectile ended.
    pub step: u32,
    /// 1 if it was judged at the rewind limit.
    pub clamped: u32,
    /// It is 0.
    pub reserved: u32,
}

growable!(LagswarmShot: 64 + 1, LagswarmProjectile: 32 + 0, LagswarmVerdict: 48 + 0);

impl LagswarmVerdict {
    fn of(verdict: Verdict, reach: Reach, step: u32) -> Self {
        let mut given = Self {
            kind: match verdict {
                Verdict::Miss => LAGSWARM_MISS,
                Verdict::Hit(_) => LAGSWARM_HIT,
                Verdict::Stale(_) => LAGSWARM_STALE,
                Verdict::Blocked { .. } => LAGSWARM_BLOCKED,
                Verdict::Rejected(Rejection::TooOld) => LAGSWARM_TOO_OLD,
                Verdict::Rejected(Rejection::Future) => LAGSWARM_FUTURE,
                _ => LAGSWARM_INVALID,
            },
            depth_us: reach.depth.as_micros() as u64,
            step,
            clamped: reach.clamped.into(),
            ..Self::default()
        };
        match verdict {
            Verdict::Hit(contact) | Verdict::Stale(contact) => {
                (given.victim, given.life, given.distance) =
                    (contact.victim, contact.life, contact.distance);
                (given.rig, given.shape) = (contact.rig as u32, contact.box_index as u32);
            }
            Verdict::Blocked { distance, .. } => given.distance = distance,
            _ => {}
        }
        given
    }
}

/// The arguments that every kind of shot has, checked.
struct CheckedShot<'a> {
    history: &'a LagswarmHistory,
    shot: LagswarmShot,
    view: View,
    options: Options<'a>,
}

impl CheckedShot<'_> {
    /// # Safety
    /// Each pointer is null or valid, for as long as the result lives.
    unsafe fn read(
        history: *const LagswarmHistory,
        shot: *const LagswarmShot,
    ) -> Result<Self, CallError> {
        // SAFETY: the caller vouches for the pointers.
        let (history, shot, claimed) = unsafe {
            let shot = read(shot)?;
            (
                history.as_ref().ok_or_else(null_error::<LagswarmHistory>)?,
                shot,
                items(shot.claimed, shot.claimed_count)?,
            )
        };
        let flags = known_bits(
            "the shot's `flags`",
            shot.flags,
            LAGSWARM_SHOT_HEAD_FIRST | LAGSWARM_SHOT_CLAMP | LAGSWARM_SHOT_CLAIMED,
        )?;
        let mut options = Options::by(shot.shooter);
        options.clamp = flags & LAGSWARM_SHOT_CLAMP != 0;
        options.claimed = (flags & LAGSWARM_SHOT_CLAIMED != 0).then_some(claimed);
        if claimed.len() > options.claimed.map_or(0, |_| MAX_PLAYERS) {
            return Err(CallError::argument(format!(
                "`claimed` needs LAGSWARM_SHOT_CLAIMED, and at most {MAX_PLAYERS} ids"
            )));
        }
        if flags & LAGSWARM_SHOT_HEAD_FIRST != 0 {
            if history.heads.is_empty() {
                return Err(CallError::argument(
                    "LAGSWARM_SHOT_HEAD_FIRST needs the configuration's `head`",
                ));
            }
            options.head_first_by_rig = &history.heads;
        }
        let view = match shot.view {
            LAGSWARM_VIEW_AT => View::At(time(shot.view_us)?),
            LAGSWARM_VIEW_PRESENT => View::Present,
            LAGSWARM_VIEW_BETWEEN => View::Between {
                older: time(shot.view_us)?,
                newer: time(shot.newer_us)?,
                fraction: shot.fraction,
            },
            view => {
                return Err(CallError::argument(format!(
                    "{view} is not one of the LAGSWARM_VIEW_ constants"
                )));
            }
        };
        Ok(Self {
            history,
            shot,
            view,
            options,
        })
    }

    /// Adds it to the trace, if there is one and the format can hold the shot.
    fn trace(&self, verdicts: &[Verdict], path: impl FnOnce() -> ShotPath) {
        let Some((_, recorder)) = &self.history.trace else {
            return;
        };
        let mut shot = TraceShot::new(self.shot.id, self.shot.shooter, path());
        shot.claimed = self.options.claimed.map(Vec::from);
        (shot.head_first, shot.clamp) = (self.options.head_first_by_rig.into(), self.options.clamp);
        shot.stated = StatedVerdict::of(&shot.path, verdicts, &self.history.header);
        if shot.is_readable(&self.history.header) {
            recorder.add(vec![TraceEvent::Shot(Box::new(shot))]);
        }
    }
}

/// Judges one ray. `direction` may have any length.
///
/// # Safety
/// Each pointer is null or valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lagswarm_judge_ray(
    history: *const LagswarmHistory,
    shot: *const LagswarmShot,
    direction: *const LagswarmVec3,
    verdict: *mut LagswarmVerdict,
) -> LagswarmStatus {
    call(|| {
        // SAFETY: the caller vouches for the pointers.
        let (checked, direction, size) = unsafe {
            (
                CheckedShot::read(history, shot)?,
                items(direction, 1)?[0].into(),
                size_at(verdict)?,
            )
        };
        let (view, origin, range) = (checked.view, checked.shot.origin.into(), checked.shot.range);
        let judged =
            (checked.history.history).ray(view, origin, direction, range, &checked.options);
        checked.trace(&[judged.verdict], || ShotPath::Ray {
            view,
            origin,
            direction,
            range,
        });
        // SAFETY: the verdict has the size that it gave.
        unsafe {
            write(
                verdict,
                size,
                0,
                &LagswarmVerdict::of(judged.verdict, judged.reach, 0),
            )
        };
        Ok(())
    })
}

/// Judges from 1 to 1,024 rays from one origin, and fills a verdict for each.
///
/// # Safety
/// Each pointer is null or valid, and both arrays have `count` items.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lagswarm_judge_pellets(
    history: *const LagswarmHistory,
    shot: *const LagswarmShot,
    directions: *const LagswarmVec3,
    count: u32,
    verdicts: *mut LagswarmVerdict,
) -> LagswarmStatus {
    call(|| {
        if !(1..=MAX_PELLETS).contains(&(count as usize)) {
            return Err(CallError::argument(format!(
                "there are {count} pellets, but must be from 1 to {MAX_PELLETS}"
            )));
        }
        // SAFETY: the caller vouches for the pointers.
        let (checked, given, size) = unsafe {
            (
                CheckedShot::read(history, shot)?,
                items(directions, count)?,
                size_at(verdicts)?,
            )
        };
        let (view, origin, range) = (checked.view, checked.shot.origin.into(), checked.shot.range);
        let mut traced = Vec::new();
        for (chunk, given) in given.chunks(CHUNK).enumerate() {
            let directions: [Vec3; CHUNK] =
                std::array::from_fn(|index| given[index % given.len()].into());
            let (directions, judged) = (
                &directions[..given.len()],
                &mut [Verdict::Miss; CHUNK][..given.len()],
            );
            let reach = (checked.history.history).pellets(
                view,
                origin,
                directions,
                range,
                &checked.options,
                judged,
            );
            for (index, &verdict) in judged.iter().enumerate() {
                // SAFETY: there are `count` verdicts, of the size that the first gave.
                unsafe {
                    write(
                        verdicts,
                        size,
                        chunk * CHUNK + index,
                        &LagswarmVerdict::of(verdict, reach, 0),
                    )
                };
            }
            traced.extend(judged.iter().filter(|_| checked.history.trace.is_some()));
        }
        checked.trace(&traced, || {
            let directions = given.iter().map(|&direction| direction.into()).collect();
            ShotPath::Pellets {
                view,
                origin,
                directions,
                range,
            }
        });
        Ok(())
    })
}

/// Flies a projectile until it meets something or its steps are over. The rewind limit applies to
/// its last step. Its view cannot be `LAGSWARM_VIEW_BETWEEN`.
///
/// # Safety
/// Each pointer is null or valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lagswarm_judge_projectile(
    history: *const LagswarmHistory,
    shot: *const LagswarmShot,
    projectile: *const LagswarmProjectile,
    verdict: *mut LagswarmVerdict,
) -> LagswarmStatus {
    call(|| {
        // SAFETY: the caller vouches for the pointers.
        let (checked, given, size) = unsafe {
            (
                CheckedShot::read(history, shot)?,
                read(projectile)?,
                size_at(verdict)?,
            )
        };
        let (steps, step_seconds) = (given.steps, given.step_s);
        if !((1..=MAX_STEPS).contains(&(steps as usize))
            && step_seconds > 0.0
            && step_seconds <= 10.0)
        {
            return Err(CallError::argument(format!(
                "a projectile needs from 1 to {MAX_STEPS} steps, and a step_s above 0 and up to 10"
            )));
        }
        if checked.shot.view == LAGSWARM_VIEW_BETWEEN {
            return Err(CallError::argument(
                "a projectile's view must be a time or the present",
            ));
        }
        let flight = Flight::new(
            checked.shot.origin.into(),
            given.velocity.into(),
            given.gravity,
            given.radius,
        );
        let view_of = |step| view_of_step(checked.view, step_seconds, step);
        let judged = (checked.history.history).projectile(
            flight,
            step_seconds,
            steps,
            view_of,
            &checked.options,
        );
        checked.trace(&[judged.verdict], || ShotPath::Projectile {
            flight,
            step_seconds,
            views: (0..steps).map(view_of).collect(),
        });
        // SAFETY: the verdict has the size that it gave.
        unsafe {
            write(
                verdict,
                size,
                0,
                &LagswarmVerdict::of(judged.verdict, judged.reach, judged.step),
            )
        };
        Ok(())
    })
}
