//! The bot's projectiles, flown a tick at a time against what its screen shows.

use arrayvec::ArrayVec;
use lagswarm_base::geometry::Flight;
use lagswarm_base::time::Time;
use lagswarm_shared::protocol::{Claim, Impact, MAX_PROJECTILES, PlayerId};
use lagswarm_shared::rules::{MAX_PELLETS, Weapon};
use lagswarm_shared::screen::Moment;
use lagswarm_shared::weapon_state::Volley;

use crate::picture::{Path, Sighting, Snapshots};
use crate::prediction::Level;

/// How long a claim waits for more pellets after the first hit. The reach limit applies to each
/// impact, so waiting for those that missed would make the hits too old.
const GATHER_MS: u32 = 50;

/// The projectiles of one shot.
#[derive(Debug)]
pub(crate) struct Salvo {
    pub(crate) weapon: Weapon,
    pub(crate) claim: Claim,
    pub(crate) seen: Vec<Sighting>,
    pub(crate) first_impact: Option<Time>,
    launched: Moment,
    steps: u32,
    last_step: u32,
    flying: Vec<(u8, Flight)>,
}

/// Every salvo in the air.
#[derive(Debug, Default)]
pub(crate) struct Projectiles(pub(crate) Vec<Salvo>);

impl Projectiles {
    pub(crate) fn has_room(&self) -> bool {
        self.0.len() < MAX_PROJECTILES
    }

    pub(crate) fn weapons(&self) -> impl Iterator<Item = Weapon> {
        self.0.iter().map(|salvo| salvo.weapon)
    }

    pub(crate) fn launch(
        &mut self,
        shot: u32,
        weapon: Weapon,
        volley: &Volley,
        launched: Moment,
        level: &Level,
    ) {
        let rules = level.rules.weapon(weapon);
        let flights = volley
            .directions(rules)
            .map(|direction| volley.launch(direction, rules, &level.rules));
        self.0.push(Salvo {
            weapon,
            claim: Claim {
                shot,
                impacts: ArrayVec::new(),
            },
            seen: Vec::new(),
            first_impact: None,
            launched,
            steps: 0,
            last_step: level.rules.ticks(rules.flight_ms),
            flying: (0..).zip(flights).collect(),
        });
    }

    /// Flies everything up to the moment on the screen, and gives the salvos that have ended.
    pub(crate) fn fly<'a>(
        &'a mut self,
        now: Time,
        shown: Moment,
        snapshots: &'a Snapshots,
        viewer: PlayerId,
        level: &'a Level,
    ) -> impl Iterator<Item = Salvo> {
        self.0.extract_if(.., move |salvo| {
            while !salvo.flying.is_empty() && salvo.launched.after_ticks(salvo.steps + 1) <= shown {
                salvo.step(snapshots, viewer, level);
            }
            if !salvo.seen.is_empty() {
                salvo.first_impact.get_or_insert(now);
            }
            salvo.flying.is_empty()
        })
    }
}

impl Salvo {
    fn step(&mut self, snapshots: &Snapshots, viewer: PlayerId, level: &Level) {
        self.steps += 1;
        let Some(picture) = snapshots.picture(self.launched.after_ticks(self.steps), viewer) else {
            // A burst after a long stall pushed that moment's snapshots out.
            return self.flying.clear();
        };
        let seconds = 1.0 / level.rules.tick_rate as f32;
        let mut paths = ArrayVec::<_, MAX_PELLETS>::new();
        let flights = self.flying.iter_mut();
        paths.extend(flights.map(|(pellet, flight)| Path::new(*pellet, flight.step(seconds))));
        picture.trace(&mut paths, &level.arena);
        for seen in paths.iter().filter_map(|path| path.seen) {
            let (pellet, victim, step) = (seen.pellet, seen.victim.older.id(), self.steps as u16);
            let impacts = &mut self.claim.impacts;
            let place = impacts.partition_point(|impact| impact.pellet < pellet);
            impacts.insert(
                place,
                Impact {
                    pellet,
                    step,
                    victim,
                },
            );
            self.seen.push(seen);
            self.last_step = self
                .last_step
                .min(self.steps + level.rules.ticks(GATHER_MS));
        }
        let goes_on = self.steps < self.last_step;
        let mut clear = paths
            .iter()
            .map(|path| !path.met_wall && path.seen.is_none());
        self.flying
            .retain(|_| goes_on && clear.next() == Some(true));
    }
}
