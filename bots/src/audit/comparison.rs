//! How the server's verdict differs from what the bot saw.

use super::counters::{HIGH_PING, MISMATCH, STALE, TOO_OLD, UNVERIFIED};
use super::player::AuditedPlayer;
use super::trace::{SeenHit, SeenShot};
use super::verdict::{PelletImpact, ServerResult, ServerVerdict};

#[derive(Debug)]
pub(super) struct Differences<'a, P> {
    /// The first pellet that hit another player, or nobody.
    pub(super) other_victim: Option<&'a SeenHit<P>>,
    /// The first pellet that hit its victim in another box.
    other_box: Option<&'a SeenHit<P>>,
    /// Some pellet differs only by rounding.
    pub(super) has_tie: bool,
    pub(super) has_unseen_hit: bool,
    /// The server found some of the pellets that were seen to hit, and none of them did damage.
    is_stale: bool,
}

impl<'a, P: AuditedPlayer> Differences<'a, P> {
    pub(super) fn between(shot: &'a SeenShot<P>, result: &ServerResult<P::Id>) -> Self {
        let mut differences = Self {
            other_victim: None,
            other_box: None,
            has_tie: false,
            has_unseen_hit: false,
            is_stale: false,
        };
        match result {
            ServerResult::Hit(victim) => differences.compare_victim(shot, victim.as_ref()),
            ServerResult::Pellets(hits) => differences.compare_pellets(shot, hits),
            ServerResult::Refused(_) => differences.other_victim = shot.hits.first(),
        }
        differences
    }

    fn compare_victim(&mut self, shot: &'a SeenShot<P>, victim: Option<&P::Id>) {
        let is_named = |seen: &SeenHit<P>| victim.is_none_or(|id| *id == seen.victim_id());
        if !shot.hits.iter().any(is_named) {
            self.has_tie = shot.allows_hit(victim);
            self.has_unseen_hit = !self.has_tie;
            self.other_victim = shot.hits.first().filter(|_| !self.has_tie);
        }
    }

    fn compare_pellets(&mut self, shot: &'a SeenShot<P>, hits: &[PelletImpact<P::Id>]) {
        let hit_of = |seen: &SeenHit<P>| {
            let mut own = hits.iter().filter(|hit| hit.pellet == seen.pellet);
            own.find(|hit| !shot.pierces || hit.victim == seen.victim_id())
        };
        for seen in &shot.hits {
            let found = hit_of(seen);
            let on_victim = found.filter(|hit| hit.victim == seen.victim_id());
            match on_victim {
                Some(hit) if hit.hitbox.is_none_or(|hitbox| hitbox == seen.hitbox) => {}
                _ if shot.allows(seen.pellet, found) => self.has_tie = true,
                Some(_) => _ = self.other_box.get_or_insert(seen),
                None => _ = self.other_victim.get_or_insert(seen),
            }
        }
        let was_seen = |victim: &P::Id| shot.hits.iter().any(|seen| seen.victim_id() == *victim);
        for hit in hits.iter().filter(|hit| !was_seen(&hit.victim)) {
            if shot.allows(hit.pellet, Some(hit)) {
                self.has_tie = true;
            } else {
                self.has_unseen_hit |= !hit.is_stale;
            }
        }
        let mut found = shot.hits.iter().filter_map(hit_of).peekable();
        self.is_stale = found.peek().is_some() && found.all(|hit| hit.is_stale);
    }

    pub(super) fn missing(&self) -> Option<&'a SeenHit<P>> {
        self.other_victim.or(self.other_box)
    }

    /// Why a traced shot is denied. It is confirmed only when every pellet that was seen to hit was
    /// found in the same box. `is_victim_gone` says what the snapshots show.
    pub(super) fn denial(
        &self,
        verdict: &ServerVerdict<P::Id>,
        is_victim_gone: bool,
        has_unknown_walls: bool,
    ) -> Option<&'static str> {
        let may_be_wall = has_unknown_walls && self.other_victim.is_some() && !self.has_unseen_hit;
        match self.missing() {
            Some(_) if verdict.is_high_ping => Some(HIGH_PING),
            Some(_) if verdict.is_clamped => Some(TOO_OLD),
            Some(_) if is_victim_gone => Some(STALE),
            Some(_) if may_be_wall => Some(UNVERIFIED),
            Some(_) => Some(MISMATCH),
            None => self.is_stale.then_some(STALE),
        }
    }
}
