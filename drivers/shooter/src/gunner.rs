//! Turns pulls of the trigger into actions and claims, and tells the audit what was seen.

use arrayvec::ArrayVec;
use lagswarm_base::geometry::Sweep;
use lagswarm_base::time::Time;
use lagswarm_shared::protocol::{Action, ActionKind, Claim, Impact, Input, PlayerId, Shot};
use lagswarm_shared::rules::{MAX_PELLETS, WeaponRules};
use lagswarm_shared::screen::Moment;
use lagswarm_shared::weapon_state::Volley;

use crate::audit::{Audit, OpenShot};
use crate::picture::{Path, Picture, Sighting, Snapshots};
use crate::prediction::{Avatar, Level};
use crate::projectiles::Projectiles;
use crate::rule_breaks;
use crate::tally::Tally;
use lagswarm_bots::driver::Context;

/// All that is known at a pull of the trigger.
pub(crate) struct Trigger<'a> {
    /// With the round already spent.
    pub(crate) avatar: &'a Avatar,
    pub(crate) picture: Picture<'a>,
    pub(crate) server_time: Time,
    pub(crate) level: &'a Level,
}

impl Trigger<'_> {
    fn shot(&self) -> Shot {
        Shot {
            weapon: self.avatar.arms.weapon,
            origin: self.avatar.body.eye().to_array(),
            screen: self.picture.screen,
            fired_at: self.server_time,
            victims: ArrayVec::new(),
        }
    }

    fn weapon(&self) -> &WeaponRules {
        self.level.rules.weapon(self.avatar.arms.weapon)
    }

    fn sightings(&self, volley: &Volley) -> Vec<Sighting> {
        let ray = |direction| Sweep {
            origin: volley.origin,
            direction,
            length: self.weapon().range,
            radius: 0.0,
        };
        let rays = (0..).zip(volley.directions(self.weapon()).map(ray));
        let mut paths = ArrayVec::<_, MAX_PELLETS>::new();
        paths.extend(rays.map(|(pellet, ray)| Path::new(pellet, ray)));
        self.picture.trace(&mut paths, &self.level.arena);
        paths.iter().filter_map(|path| path.seen).collect()
    }
}

#[derive(Debug)]
pub(crate) struct Gunner {
    pub(crate) audit: Audit,
    pub(crate) projectiles: Projectiles,
    seed: u64,
    actions: u32,
}

impl Gunner {
    pub(crate) fn new(audit: Audit, seed: u64) -> Self {
        Self {
            audit,
            projectiles: Projectiles::default(),
            seed,
            actions: 0,
        }
    }

    /// Adds the next numbered action to an input.
    pub(crate) fn act(&mut self, kind: ActionKind, input: &mut Input) {
        self.actions += 1;
        input.actions.push(Action {
            number: self.actions,
            kind,
        });
    }

    pub(crate) fn fire(&mut self, trigger: &Trigger<'_>, input: &mut Input, cx: &mut Context<'_>) {
        let (Avatar { body, arms }, mut shot) = (trigger.avatar, trigger.shot());
        let (number, weapon) = (self.actions + 1, arms.weapon);
        let seed = Volley::seed(self.seed, input.life, arms.spent);
        let volley = Volley {
            origin: body.eye(),
            yaw: body.yaw,
            pitch: body.pitch,
            seed,
        };
        Tally::Fired.count(weapon, cx);
        if trigger.weapon().is_projectile() {
            self.projectiles
                .launch(number, weapon, &volley, shot.screen.moment(), trigger.level);
        } else {
            let seen = trigger.sightings(&volley);
            for victim in seen.iter().map(|seen| seen.victim.older.id()) {
                if !shot.victims.contains(&victim) {
                    shot.victims.push(victim);
                }
            }
            self.audit.expect(OpenShot {
                number,
                weapon,
                since: cx.due(),
                seen,
                breaks_rules: false,
            });
        }
        self.act(ActionKind::Fire(shot), input);
    }

    pub(crate) fn break_rules(
        &mut self,
        trigger: &Trigger<'_>,
        too_early: Option<u64>,
        input: &mut Input,
        cx: &mut Context<'_>,
    ) {
        let arms = trigger.avatar.arms;
        let mut honest = trigger.shot();
        // Naming everyone on screen gives the shot every chance to harm, were it let through.
        honest.victims.extend(
            trigger
                .picture
                .others()
                .map(|other| other.id())
                .take(MAX_PELLETS),
        );
        let victim = honest.victims.first().copied().unwrap_or_default();
        for (number, shot) in rule_breaks::corrupt(honest, self.actions + 1, arms.spent, too_early)
        {
            if number > self.actions && trigger.weapon().is_projectile() {
                let impacts = [Impact {
                    pellet: 0,
                    step: 1,
                    victim,
                }]
                .into_iter()
                .collect();
                input.claims.push(Claim {
                    shot: number,
                    impacts,
                });
            }
            self.actions = self.actions.max(number);
            input.actions.push(Action {
                number,
                kind: ActionKind::Fire(shot),
            });
            Tally::Fired.count(arms.weapon, cx);
            cx.count("rule_breaks_sent", 1);
            let (weapon, since) = (arms.weapon, cx.due());
            self.audit.expect(OpenShot {
                number,
                weapon,
                since,
                seen: Vec::new(),
                breaks_rules: true,
            });
        }
    }

    /// Flies the projectiles up to the moment shown, and claims those that hit.
    pub(crate) fn follow_projectiles(
        &mut self,
        (shown, snapshots): (Moment, &Snapshots),
        viewer: PlayerId,
        level: &Level,
        input: &mut Input,
        cx: &mut Context<'_>,
    ) {
        for salvo in self
            .projectiles
            .fly(cx.due(), shown, snapshots, viewer, level)
        {
            let Some(since) = salvo.first_impact else {
                Tally::NoClaim.count(salvo.weapon, cx);
                continue;
            };
            let (number, weapon, seen) = (salvo.claim.shot, salvo.weapon, salvo.seen);
            self.audit.expect(OpenShot {
                number,
                weapon,
                since,
                seen,
                breaks_rules: false,
            });
            input.claims.push(salvo.claim);
        }
    }
}
