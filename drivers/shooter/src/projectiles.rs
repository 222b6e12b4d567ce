//! The bot's projectiles, flown a tick at a time against what its screen shows.

use arrayvec::ArrayVec;
use lagswarm_base::geometry::Flight;
use lagswarm_base::time::Time;
use lagswarm_shared::protocol::{Claim, Impact, MAX_PROJECTILES};
use lagswarm_shared::rules::{MAX_PELLETS, Weapon};
use lagswarm_shared::screen_time::TickTime;
use lagswarm_shared::weapon_state::PelletSpread;

use crate::interpolation::SnapshotBuffer;
use crate::pellet_trace::{PelletPath, SeenShot};
use crate::prediction::Level;

/// How long a claim waits for more pellets after the first hit. The reach limit applies to each
/// impact, so waiting for those that missed would make the hits too old.
const GATHER_MS: u32 = 50;

/// The projectiles of one shot.
#[derive(Debug)]
pub(crate) struct ProjectileShot {
    pub(crate) weapon: Weapon,
    pub(crate) claim: Claim,
    pub(crate) seen: SeenShot,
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

    pub(crate) fn weapons(&self) -> impl Iterator<Item = Weapon> {
        self.0.iter().map(|shot| shot.weapon)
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
            weapon,
            claim: Claim {
                shot,
                impacts: ArrayVec::new(),
            },
            seen: SeenShot::default(),
            first_impact: None,
            launched,
            steps: 0,
            last_step: level.rules.ticks(rules.flight_ms),
            flying: (0..).zip(flights).collect(),
        });
    }

    /// Flies everything up to the moment on the screen, and returns the shots that have ended.
    pub(crate) fn fly<'a>(
        &'a mut self,
        now: Time,
        shown: TickTime,
        snapshots: &'a SnapshotBuffer,

        level: &'a Level,
    ) -> impl Iterator<Item = ProjectileShot> {
        self.0.extract_if(.., move |shot| {
            while !shot.flying.is_empty() && shot.launched.after_ticks(shot.steps + 1) <= shown {
                shot.step(snapshots, level);
            }
            if !shot.seen.hits.is_empty() {
                shot.first_impact.get_or_insert(now);
            }
            shot.flying.is_empty()
        })
    }
}

impl ProjectileShot {
    fn step(&mut self, snapshots: &SnapshotBuffer, level: &Level) {
        self.steps += 1;
        let Some(view) = snapshots.view(self.launched.after_ticks(self.steps)) else {
            // A burst after a long stall pushed that moment's snapshots out.
            return self.flying.clear();
        };
        let seconds = 1.0 / level.rules.tick_rate as f32;
        let mut paths = ArrayVec::<_, MAX_PELLETS>::new();
        let flights = self.flying.iter_mut();
        paths
            .extend(flights.map(|(pellet, flight)| PelletPath::new(*pellet, flight.step(seconds))));
        let earlier = self.seen.hits.len();
        self.seen.trace(&mut paths, &view, &level.arena);
        for seen in &self.seen.hits[earlier..] {
            let impact = Impact {
                pellet: seen.pellet,
                step: self.steps as u16,
                victim: seen.victim.id(),
            };
            let impacts = &mut self.claim.impacts;
            let place = impacts.partition_point(|other| other.pellet < seen.pellet);
            impacts.insert(place, impact);
            let deadline = self.steps + level.rules.ticks(GATHER_MS);
            self.last_step = self.last_step.min(deadline);
        }
        let goes_on = self.steps < self.last_step;
        let mut paths = paths.iter();
        self.flying
            .retain(|_| goes_on && paths.next().is_some_and(PelletPath::is_clear));
    }
}
