//! The bot's projectiles, flown a tick at a time against what its screen shows.

use arrayvec::ArrayVec;
use lagswarm_base::geometry::Flight;
use lagswarm_base::time::Time;
use lagswarm_bots::driver::audit::HitAudit;
use lagswarm_shared::protocol::{Claim, Impact, MAX_PROJECTILES};
use lagswarm_shared::rules::{MAX_PELLETS, Weapon};
use lagswarm_shared::screen_time::TickTime;
use lagswarm_shared::weapon_state::PelletSpread;

use crate::interpolation::{ArenaWalls, PlayerRecord, SnapshotTicks, in_ticks, ray_of};
use crate::prediction::Level;

/// How long a claim waits for more pellets after the first hit. The reach limit applies to each
/// impact, so waiting for those that missed would make the hits too old.
const GATHER_MS: u32 = 50;

/// The projectiles of one shot.
#[derive(Debug)]
pub(crate) struct ProjectileShot {
    pub(crate) claim: Claim,
    pub(crate) first_impact: Option<Time>,
    launched: TickTime,
    steps: u32,
    last_step: u32,
    flying: Vec<(u8, Flight)>,
}

/// Every projectile shot in flight.
#[derive(Debug, Default)]
pub(crate) struct Projectiles(pub(crate) Vec<ProjectileShot>);

impl Projectiles {
    pub(crate) fn has_room(&self) -> bool {
        self.0.len() < MAX_PROJECTILES
    }

    pub(crate) fn launch(
        &mut self,
        shot: u32,
        weapon: Weapon,
        pellets: &PelletSpread,
        launched: TickTime,
        level: &Level,
    ) {
        let rules = level.rules.weapon(weapon);
        let flights = pellets
            .directions(rules)
            .map(|direction| pellets.launch(direction, rules, &level.rules));
        self.0.push(ProjectileShot {
            claim: Claim {
                shot,
                impacts: ArrayVec::new(),
            },
            first_impact: None,
            launched,
            steps: 0,
            last_step: level.rules.ticks(rules.flight_ms),
            flying: (0..).zip(flights).collect(),
        });
    }
}

impl ProjectileShot {
    /// Flies up to the moment on the screen, and returns whether any pellet flies on.
    pub(crate) fn fly(
        &mut self,
        now: Time,
        shown: TickTime,
        (snapshots, audit): (&SnapshotTicks, &mut HitAudit<PlayerRecord>),
        level: &Level,
    ) -> bool {
        while !self.flying.is_empty() && self.launched.after_ticks(self.steps + 1) <= shown {
            self.step(snapshots, audit, level);
        }
        if !self.claim.impacts.is_empty() {
            self.first_impact.get_or_insert(now);
        }
        !self.flying.is_empty()
    }

    fn step(
        &mut self,
        snapshots: &SnapshotTicks,
        audit: &mut HitAudit<PlayerRecord>,
        level: &Level,
    ) {
        self.steps += 1;
        let Some(screen) = snapshots.locate(self.launched.after_ticks(self.steps)) else {
            // A burst after a long stall pushed that moment's snapshots out.
            return self.flying.clear();
        };
        let seconds = 1.0 / level.rules.tick_rate as f32;
        let flights = self.flying.iter_mut();
        let rays = flights.map(|(pellet, flight)| (*pellet, ray_of(flight.step(seconds))));
        let (number, walls) = (self.claim.shot.into(), ArenaWalls(&level.arena));
        let mut stopped = ArrayVec::<_, MAX_PELLETS>::new();
        audit.fly(number, in_ticks(screen), rays, &walls, |pellet, hit| {
            stopped.push(pellet);
            let Some(hit) = hit else { return };
            let impact = Impact {
                pellet,
                step: self.steps as u16,
                victim: hit.victim,
            };
            let impacts = &mut self.claim.impacts;
            impacts.insert(
                impacts.partition_point(|other| other.pellet < pellet),
                impact,
            );
            let deadline = self.steps + level.rules.ticks(GATHER_MS);
            self.last_step = self.last_step.min(deadline);
        });
        let goes_on = self.steps < self.last_step;
        self.flying
            .retain(|(pellet, _)| goes_on && !stopped.contains(pellet));
    }
}
