//! A shot from its trigger until it is counted.

use std::collections::VecDeque;

use lagswarm_base::time::Time;

use crate::audit::counters::WeaponIndex;
use crate::audit::history::SnapshotHistory;
use crate::audit::player::AuditedPlayer;
use crate::audit::retrace::{JudgedRay, RayOutcome};
use crate::audit::trace::SeenShot;
use crate::audit::verdict::ServerVerdict;

#[derive(Debug)]
pub(super) struct OpenShot<P: AuditedPlayer> {
    pub(super) number: u64,
    pub(super) weapon: WeaponIndex,
    /// The time of the trigger or, for a projectile, the impact.
    pub(super) since: Time,
    /// The moment on the screen.
    pub(super) time: f64,
    /// How many rays it has. It is 0 for projectiles.
    pub(super) rays: usize,
    pub(super) is_checked: bool,
    /// Whether a snapshot has since shown a victim dead, gone or teleported.
    pub(super) is_victim_gone: bool,
    pub(super) seen: SeenShot<P>,
    /// When its verdict came, and the time of the newest snapshot then.
    pub(super) answered: (Time, f64),
}

impl<P: AuditedPlayer> OpenShot<P> {
    /// Looks through the snapshots from `time` on.
    pub(super) fn watch_victims(&mut self, history: &SnapshotHistory<P>, time: f64) {
        let victims = self
            .seen
            .hits
            .chunk_by(|a, b| a.victim_id() == b.victim_id());
        let mut records = victims.map(|hits| hits[0].victim.record());
        self.is_victim_gone = self.is_victim_gone || records.any(|it| history.has_lost(it, time));
    }

    pub(super) fn judged_ray(&self, verdict: &ServerVerdict<P::Id>) -> Option<JudgedRay<P::Id>> {
        Some(JudgedRay {
            time: self.time,
            sweep: self.seen.path.filter(|_| self.rays > 0)?,
            outcome: RayOutcome::of_first_pellet(&verdict.result, self.rays)?,
            was_seen_to_hit: !self.seen.hits.is_empty(),
        })
    }
}

pub(super) fn take<P: AuditedPlayer>(
    shots: &mut VecDeque<OpenShot<P>>,
    number: u64,
) -> Option<OpenShot<P>> {
    shots.remove(shots.iter().position(|shot| shot.number == number)?)
}
