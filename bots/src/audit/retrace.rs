//! Traces a shot again at other moments, to find those at which the server's verdict is right.

use lagswarm_base::geometry::Sweep;
use lagswarm_base::seed;
use lagswarm_metrics::shifts::{SHIFTS, ShiftSet, shift_ms};

use super::history::SnapshotHistory;
use super::hitbox::passes_near;
use super::player::AuditedPlayer;
use super::pose::PosePairs;
use super::screen::ShownPlayer;
use super::trace::Tolerance;
use super::verdict::ServerResult;

/// About so many bots of a run retrace their shots, since that takes a longer history.
const RETRACING_BOTS: u64 = 96;
/// The fewest and the most of them in one profile.
const RETRACING_BOTS_IN_PROFILE: (u64, u64) = (12, 48);
/// Posing a hitbox costs about as much as testing it so many times.
const POSE_COST: usize = 4;

/// Whether a bot is among those that retrace. It does not depend on how the run is sharded.
pub(crate) fn is_retracing_bot(seed: u64, id: u32, bots_in_profile: u64, profiles: usize) -> bool {
    let (fewest, most) = RETRACING_BOTS_IN_PROFILE;
    let wanted = (RETRACING_BOTS / profiles.max(1) as u64).clamp(fewest, most);
    seed::derive(!seed, id.into()) % bots_in_profile.max(1) < wanted
}

/// What the server says about one ray.
#[derive(Clone, Debug)]
pub(super) enum RayOutcome<Id> {
    Miss,
    /// It hit this player, or someone unnamed.
    Hit(Option<Id>),
    /// It hit this player in the hitbox with this index.
    HitIn(Id, u8),
}

impl<Id: Clone> RayOutcome<Id> {
    /// What a verdict says about the first of a shot's `pellets`, if it says anything.
    pub(super) fn of_first_pellet(result: &ServerResult<Id>, pellets: usize) -> Option<Self> {
        match result {
            ServerResult::Hit(victim) => (pellets == 1).then(|| Self::Hit(victim.clone())),
            ServerResult::Pellets(hits) => match hits.iter().find(|hit| hit.pellet == 0) {
                Some(hit) if hit.is_stale => None,
                Some(hit) => Some(match hit.hitbox {
                    Some(hitbox) => Self::HitIn(hit.victim.clone(), hitbox),
                    None => Self::Hit(Some(hit.victim.clone())),
                }),
                None => Some(Self::Miss),
            },
            ServerResult::Refused(_) => None,
        }
    }
}

/// A ray whose verdict is known.
#[derive(Clone, Debug)]
pub(super) struct JudgedRay<Id> {
    /// The moment on the screen.
    pub(super) time: f64,
    pub(super) sweep: Sweep,
    pub(super) outcome: RayOutcome<Id>,
    pub(super) was_seen_to_hit: bool,
}

impl<Id: Clone> JudgedRay<Id> {
    pub(super) fn is_hit(&self) -> bool {
        !matches!(self.outcome, RayOutcome::Miss)
    }

    /// Returns the shifts at which the verdict is right, among those that `history` reaches, and
    /// about how many tests of a hitbox that cost.
    pub(super) fn retrace<P: AuditedPlayer<Id = Id>>(
        &self,
        history: &SnapshotHistory<P>,
        units_per_s: f64,
        tolerance: Tolerance,
    ) -> (ShiftSet, usize) {
        let (sweep, is_hit) = (&self.sweep, self.is_hit());
        let (mut agreeing, mut cost) = (ShiftSet::default(), 0);
        let (mut posed_between, mut poses) = (None, PosePairs::default());
        let most_margin = tolerance.at(sweep.origin, sweep.length);
        for index in 0..SHIFTS {
            let Some(screen) = history.screen(self.time + shift_ms(index) / 1e3 * units_per_s)
            else {
                continue;
            };
            if posed_between.replace(screen.between) != Some(screen.between) {
                poses.clear();
                let mut pose = |player: ShownPlayer<P>| {
                    let (center, radius) = player.bounds();
                    if passes_near(sweep, center, radius + 2.0 * most_margin) {
                        player.pose(&mut poses);
                    }
                };
                if let RayOutcome::Hit(Some(victim)) | RayOutcome::HitIn(victim, _) = &self.outcome
                {
                    screen.find(victim).into_iter().for_each(pose);
                } else {
                    for older in screen.others() {
                        let (center, radius) = older.bounds();
                        if passes_near(sweep, center, screen.teleport + 3.0 * radius) {
                            pose(screen.blend(older));
                        }
                    }
                    cost += screen.older.len();
                }
                cost += poses.len() * POSE_COST;
                if let RayOutcome::HitIn(_, hitbox) = self.outcome {
                    poses.keep_only(hitbox.into());
                }
            }
            cost += 1 + poses.len();
            let hits = poses
                .near(sweep, screen.weight, most_margin)
                .any(|(_, hitbox)| {
                    // A tie within rounding goes to the server.
                    let margin =
                        tolerance.at(sweep.origin, hitbox.place.position.distance(sweep.origin));
                    (hitbox.distance(sweep, if is_hit { margin } else { -margin })).is_some()
                });
            if hits == is_hit {
                agreeing.insert(index);
            }
        }
        (agreeing, cost)
    }
}
