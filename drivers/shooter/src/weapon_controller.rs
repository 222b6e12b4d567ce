//! Turns pulls of the trigger into actions and claims, and tells the audit what was seen.

use arrayvec::ArrayVec;
use lagswarm_base::geometry::Sweep;
use lagswarm_base::time::Time;
use lagswarm_bots::driver::Context;
use lagswarm_metrics::names;
use lagswarm_shared::protocol::{Action, ActionKind, Claim, Impact, Input, ShotRequest};
use lagswarm_shared::rules::{MAX_PELLETS, WeaponRules};
use lagswarm_shared::screen_time::TickTime;
use lagswarm_shared::weapon_state::PelletSpread;

use crate::audit::{HitAuditor, UnansweredShot};
use crate::counters::count_shot;
use crate::interpolation::{InterpolatedView, SnapshotBuffer};
use crate::pellet_trace::{PelletPath, SeenShot};
use crate::prediction::{Avatar, Level};
use crate::projectiles::Projectiles;
use crate::rule_breaks;

/// Everything that the bot knows when it pulls the trigger.
pub(crate) struct FireContext<'a> {
    /// The bot's player, with the round already spent.
    pub(crate) avatar: &'a Avatar,
    pub(crate) view: InterpolatedView<'a>,
    pub(crate) server_time: Time,
    pub(crate) level: &'a Level,
}

impl FireContext<'_> {
    fn shot(&self) -> ShotRequest {
        ShotRequest {
            weapon: self.avatar.weapon_state.weapon,
            origin: self.avatar.body.eye().to_array(),
            screen: self.view.screen,
            fired_at: self.server_time,
            victims: ArrayVec::new(),
        }
    }

    fn weapon(&self) -> &WeaponRules {
        self.level.rules.weapon(self.avatar.weapon_state.weapon)
    }

    fn trace(&self, pellets: &PelletSpread) -> SeenShot {
        let ray = |direction| Sweep {
            origin: pellets.origin,
            direction,
            length: self.weapon().range,
            radius: 0.0,
        };
        let rays = (0..).zip(pellets.directions(self.weapon()).map(ray));
        let mut paths = ArrayVec::<_, MAX_PELLETS>::new();
        paths.extend(rays.map(|(pellet, ray)| PelletPath::new(pellet, ray)));
        let mut seen = SeenShot::default();
        seen.trace(&mut paths, &self.view, &self.level.arena);
        seen
    }
}

#[derive(Debug)]
pub(crate) struct WeaponController {
    pub(crate) audit: HitAuditor,
    pub(crate) projectiles: Projectiles,
    seed: u64,
    actions: u32,
}

impl WeaponController {
    pub(crate) fn new(audit: HitAuditor, seed: u64) -> Self {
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

    pub(crate) fn fire(
        &mut self,
        firing: &FireContext<'_>,
        input: &mut Input,
        cx: &mut Context<'_>,
    ) {
        let (Avatar { body, weapon_state }, mut shot) = (firing.avatar, firing.shot());
        let (number, weapon) = (self.actions + 1, weapon_state.weapon);
        let seed = PelletSpread::seed(self.seed, input.life, weapon_state.spent);
        let pellets = PelletSpread {
            origin: body.eye(),
            yaw: body.yaw,
            pitch: body.pitch,
            seed,
        };
        count_shot(names::SHOTS_FIRED, weapon, cx);
        if firing.weapon().is_projectile() {
            self.projectiles
                .launch(number, weapon, &pellets, shot.screen.moment(), firing.level);
        } else {
            let seen = firing.trace(&pellets);
            for victim in seen.hits.iter().map(|seen| seen.victim.id()) {
                if !shot.victims.contains(&victim) {
                    shot.victims.push(victim);
                }
            }
            let open = UnansweredShot::new(number, weapon, cx.due(), seen);
            self.audit.open.push_back(open);
        }
        self.act(ActionKind::Fire(shot), input);
    }

    pub(crate) fn break_rules(
        &mut self,
        firing: &FireContext<'_>,
        too_early: Option<u64>,
        input: &mut Input,
        cx: &mut Context<'_>,
    ) {
        let weapon_state = firing.avatar.weapon_state;
        let mut honest = firing.shot();
        // Naming everyone on screen gives the shot every chance to harm, if the server let it
        // through.
        let others = firing.view.others().map(|other| other.id());
        honest.victims.extend(others.take(MAX_PELLETS));
        let victim = honest.victims.first().copied().unwrap_or_default();
        for (number, shot) in
            rule_breaks::corrupt(honest, self.actions + 1, weapon_state.spent, too_early)
        {
            if number > self.actions && firing.weapon().is_projectile() {
                let impact = Impact {
                    pellet: 0,
                    step: 1,
                    victim,
                };
                input.claims.push(Claim {
                    shot: number,
                    impacts: ArrayVec::from_iter([impact]),
                });
            }
            self.actions = self.actions.max(number);
            input.actions.push(Action {
                number,
                kind: ActionKind::Fire(shot),
            });
            count_shot(names::SHOTS_FIRED, weapon_state.weapon, cx);
            cx.count(names::RULE_BREAKS_SENT, 1);
            let mut open =
                UnansweredShot::new(number, weapon_state.weapon, cx.due(), SeenShot::default());
            open.breaks_rules = true;
            self.audit.open.push_back(open);
        }
    }

    /// Flies the projectiles up to the moment shown, and claims those that hit.
    pub(crate) fn follow_projectiles(
        &mut self,
        shown: TickTime,
        snapshots: &SnapshotBuffer,
        level: &Level,
        input: &mut Input,
        cx: &mut Context<'_>,
    ) {
        for shot in self.projectiles.fly(cx.due(), shown, snapshots, level) {
            let Some(since) = shot.first_impact else {
                count_shot(names::SHOTS_NO_CLAIM, shot.weapon, cx);
                continue;
            };
            let open = UnansweredShot::new(shot.claim.shot, shot.weapon, since, shot.seen);
            self.audit.open.push_back(open);
            input.claims.push(shot.claim);
        }
    }
}
