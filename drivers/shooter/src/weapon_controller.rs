//! Turns pulls of the trigger into actions and claims, and tells the audit what was seen.

use arrayvec::ArrayVec;
use lagswarm_base::time::Time;
use lagswarm_bots::driver::Context;
use lagswarm_bots::driver::audit::Ray;
use lagswarm_metrics::names;
use lagswarm_shared::protocol::{Action, ActionKind, Claim, Impact, Input, ShotRequest};
use lagswarm_shared::rules::{MAX_PELLETS, WeaponRules};
use lagswarm_shared::screen_time::{ScreenTime, TickTime};
use lagswarm_shared::weapon_state::PelletSpread;

use crate::audit::HitAuditor;
use crate::interpolation::{ArenaWalls, SnapshotTicks};
use crate::prediction::{Avatar, Level};
use crate::projectiles::Projectiles;
use crate::rule_breaks;

/// Everything that the bot knows when it pulls the trigger.
pub(crate) struct FireContext<'a> {
    /// The bot's player, with the round already spent.
    pub(crate) avatar: &'a Avatar,
    pub(crate) screen: ScreenTime,
    pub(crate) server_time: Time,
    pub(crate) level: &'a Level,
}

impl FireContext<'_> {
    fn shot(&self) -> ShotRequest {
        ShotRequest {
            weapon: self.avatar.weapon_state.weapon,
            origin: self.avatar.body.eye().to_array(),
            screen: self.screen,
            fired_at: self.server_time,
            victims: ArrayVec::new(),
        }
    }

    fn weapon(&self) -> &WeaponRules {
        self.level.rules.weapon(self.avatar.weapon_state.weapon)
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
        let audit = &mut self.audit.shots;
        if firing.weapon().is_projectile() {
            audit.launch(number.into(), weapon.as_ref(), cx);
            self.projectiles
                .launch(number, weapon, &pellets, shot.screen.moment(), firing.level);
        } else {
            let (rules, walls) = (firing.weapon(), ArenaWalls(&firing.level.arena));
            let ray = |direction| Ray::new(pellets.origin, direction, rules.range);
            let rays = pellets.directions(rules).map(ray);
            let seen = audit.fire(number.into(), weapon.as_ref(), rays, &walls, cx);
            for victim in seen.iter().map(|seen| seen.victim) {
                if !shot.victims.contains(&victim) {
                    shot.victims.push(victim);
                }
            }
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
        if let Some(screen) = self.audit.shots.screen() {
            let others = screen.others().map(|other| other.0.id());
            honest.victims.extend(others.take(MAX_PELLETS));
        }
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
            cx.count(names::RULE_BREAKS_SENT, 1);
            let weapon = weapon_state.weapon.as_ref();
            self.audit.shots.fire_unchecked(number.into(), weapon, cx);
        }
    }

    /// Flies the projectiles up to the moment shown, and claims those that hit.
    pub(crate) fn follow_projectiles(
        &mut self,
        shown: TickTime,
        snapshots: &SnapshotTicks,
        level: &Level,
        input: &mut Input,
        cx: &mut Context<'_>,
    ) {
        let audit = &mut self.audit.shots;
        self.projectiles.0.retain_mut(|shot| {
            let is_flying = shot.fly(cx.due(), shown, (snapshots, audit), level);
            if !is_flying {
                audit.land(shot.claim.shot.into(), shot.first_impact, cx);
                input
                    .claims
                    .extend(shot.first_impact.map(|_| shot.claim.clone()));
            }
            is_flying
        });
    }
}
