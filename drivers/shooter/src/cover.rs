//! The `cover` behaviour: a bot steps out from behind a high wall, fights, and runs back.

use std::f32::consts::FRAC_PI_2;
use std::time::Duration;

use fastrand::Rng;
use glam::{Vec2, Vec3, Vec3Swizzles};
use lagswarm_base::time::Time;
use lagswarm_shared::arena::Arena;

/// How far from a wall's corners a bot passes.
const CLEARANCE_M: f32 = 0.9;
/// A bot circles its wall in steps of this many radians, whose chords still clear the corners.
const MAX_TURN: f32 = 0.6;
/// A bot that has seen nobody for this long goes to look for a fight.
const MEMORY: Duration = Duration::from_secs(4);

#[derive(Debug, Default)]
pub(crate) struct CoverSeeker {
    /// Where and when the bot last saw its target.
    threat: Option<(Vec3, Time)>,
    /// How far round the wall it wants to be from the hidden side, in radians.
    angle: f32,
    until: Time,
}

impl CoverSeeker {
    /// Returns the point to run to, or `None` to move as a strafer does.
    pub(crate) fn destination(
        &mut self,
        now: Time,
        feet: Vec3,
        enemy: Option<Vec3>,
        arena: &Arena,
        rng: &mut Rng,
    ) -> Option<Vec3> {
        self.threat = enemy.map(|enemy| (enemy, now)).or(self.threat);
        let (threat, _) = self.threat.filter(|&(_, seen)| now - seen < MEMORY)?;
        let wall = arena.nearest_high_wall(feet)?;
        if now >= self.until {
            let (angle, millis) = match (self.angle == 0.0, rng.bool()) {
                (true, true) => (FRAC_PI_2, 900..1400),
                (true, false) => (-FRAC_PI_2, 900..1400),
                (false, _) => (0.0, 700..1100),
            };
            (self.angle, self.until) = (angle, now + Duration::from_millis(rng.u64(millis)));
        }
        let center = wall.center.xz();
        let hidden_side = (center - threat.xz()).try_normalize()?;
        let here = (feet.xz() - center).try_normalize()?;
        let turn = here.angle_to(Vec2::from_angle(self.angle).rotate(hidden_side));
        let next = Vec2::from_angle(turn.clamp(-MAX_TURN, MAX_TURN)).rotate(here);
        let goal = center + next * (wall.half.xz().length() + CLEARANCE_M);
        Some(Vec3::new(goal.x, feet.y, goal.y))
    }
}
