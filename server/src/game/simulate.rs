//! The first phase of a tick: the match's clock, respawns, and what the players sent.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_shared::protocol::{
    Action, ActionKind, Claim, Input, MatchEvent, MatchPhase, MatchState, Notice, PICKUP_REACH,
    PlayerId, Refusal, ShotRequest,
};
use lagswarm_shared::settings::TooOldPolicy;
use lagswarm_shared::weapon_state::PelletSpread;

use super::prefetch;
use super::shot_checks::{ClaimedHits, FiredShot, ShotTimeBounds};
use super::state::Match;

const PICKUP_RETURN_MS: u32 = 5000;

impl Match {
    /// Begins the latest tick that is due, and returns how many before it were skipped.
    pub(crate) fn simulate(&mut self, now: Time) -> u64 {
        prefetch::tick(self);
        self.tick = self.ticks.index_at(now).max(self.next_tick);
        let skipped = self.tick - self.next_tick;
        self.next_tick = self.tick + 1;
        self.advance_state();
        for player in self.players.iter_mut().filter(|player| player.occupied) {
            if !player.is_alive() && self.tick >= player.respawn_tick {
                player.respawn(&self.arena, &self.settings.rules, &mut self.rng);
            }
            let client = player.client.as_mut();
            if let Some(on) = client.and_then(|client| client.round_trip.check(now, &self.settings))
            {
                player.notify(Notice::Rewind(on));
            }
        }
        let mut inputs = std::mem::take(&mut self.inputs);
        for (id, input) in &inputs {
            self.run_input(*id, input);
        }
        inputs.clear();
        self.inputs = inputs;
        if self.settings.host_player {
            self.play_host();
        }
        skipped
    }

    fn advance_state(&mut self) {
        let since = self.state.end(&self.settings.rules);
        if self.ticks.time_of(self.tick) < since {
            return;
        }
        let phase = match self.state.phase {
            MatchPhase::Waiting => MatchPhase::InProgress,
            MatchPhase::InProgress => MatchPhase::PostMatch,
            MatchPhase::PostMatch => MatchPhase::Waiting,
        };
        self.state = MatchState { phase, since };
        self.events.push(MatchEvent::State(self.state));
        if phase == MatchPhase::Waiting {
            for player in &mut self.players {
                (player.health, player.respawn_tick) = (0, 0);
                (player.kills, player.deaths) = (0, 0);
            }
        }
    }

    fn run_input(&mut self, id: PlayerId, input: &Input) {
        let player = &mut self.players[usize::from(id)];
        if player.is_living(input.life) {
            for &command in &input.commands {
                player.body.step(command, &self.physics, &self.arena);
                player.weapon_state.step(&self.settings.rules);
            }
        }
        let Some(client) = &mut player.client else {
            return;
        };
        client.input_run = input.sequence;
        // Use the snapshot that the previous input acknowledged, because the client may have acted
        // just before this input's snapshot arrived.
        let known = std::mem::replace(&mut client.snapshot_run, input.snapshot);
        if input.actions.is_empty() && input.claims.is_empty() {
            return;
        }
        let known_time = known.map_or(client.joined, |tick| self.ticks.time_of(tick));
        let slack = Duration::from_millis(self.settings.slack_ms.into());
        let timely_trigger = self.ticks.time_of(self.tick) - client.round_trip.estimate() - slack;
        let between_snapshots = Duration::from_secs(1) / self.settings.rules.snapshot_rate;
        let bounds = ShotTimeBounds {
            timely_trigger,
            timely_screen: timely_trigger - client.interpolation.max(between_snapshots),
            earliest_trigger: known_time - slack,
            earliest_screen: known_time - slack - client.interpolation,
            newest_snapshot: input.snapshot,
            unaware_of_push: player.pushed_tick > known,
        };
        for action in &input.actions {
            self.run_action(id, input.life, action, bounds);
        }
        for claim in &input.claims {
            self.take_claim(id, claim, bounds);
        }
    }

    fn run_action(&mut self, id: PlayerId, life: u16, action: &Action, bounds: ShotTimeBounds) {
        let number = action.number;
        let player = &mut self.players[usize::from(id)];
        let living = player.is_living(life);
        let Some(client) = &mut player.client else {
            return;
        };
        let fresh = number > client.action_run;
        client.action_run = client.action_run.max(number);
        let done = match &action.kind {
            ActionKind::Fire(shot) if fresh => return self.fire(id, life, number, shot, bounds),
            ActionKind::Fire(_) => return self.queue_shot(id, number, Err(Refusal::Repeated)),
            ActionKind::Reload => {
                fresh && living && player.weapon_state.reload(&self.settings.rules)
            }
            ActionKind::PickUp(index) => fresh && living && self.pick_up(id, *index),
        };
        if !done {
            self.players[usize::from(id)].notify(Notice::Declined(number));
        }
    }

    /// A shot that the weapon allows spends its round even if it is refused later. The client
    /// predicts the same, so the two never disagree on ammo.
    fn fire(
        &mut self,
        id: PlayerId,
        life: u16,
        number: u32,
        shot: &ShotRequest,
        bounds: ShotTimeBounds,
    ) {
        let (player, rules) = (&mut self.players[usize::from(id)], &self.settings.rules);
        let round = if !player.is_living(life) {
            Err(Refusal::ShooterDead)
        } else if shot.weapon != player.weapon_state.weapon {
            Err(Refusal::WrongWeapon)
        } else {
            player.weapon_state.fire(rules)
        };
        let Some(client) = &mut player.client else {
            return;
        };
        let out_of_play =
            (self.state.phase != MatchPhase::InProgress).then_some(Refusal::NotInProgress);
        // An overdue shot that will be refused anyway must not crowd out the timely ones behind it.
        let overdue = bounds.overdue(shot.screen, shot.fired_at, self.ticks);
        let clamps = self.settings.too_old == TooOldPolicy::Clamp;
        let may_count = round.is_ok() && (overdue.is_zero() || clamps);
        let in_burst = may_count
            && !client.pace_shot(self.ticks.time_of(self.tick), shot.weapon, &self.settings);
        let fired = FiredShot {
            in_burst,
            number,
            life,
            weapon: shot.weapon,
            pellets: PelletSpread {
                origin: shot.origin.into(),
                yaw: player.body.yaw,
                pitch: player.body.pitch,
                seed: PelletSpread::seed(client.seed, life, round.unwrap_or(0)),
            },
            eye: player.body.eye(),
            screen: shot.screen,
            fired_at: shot.fired_at,
            bounds,
            refusal: round.err().or(out_of_play),
        };
        if rules.weapon(shot.weapon).is_projectile() {
            client.launch(fired);
        } else {
            let victims = ClaimedHits::Victims(shot.victims.clone());
            self.queue_shot(id, number, fired.with(victims));
        }
    }

    fn take_claim(&mut self, id: PlayerId, claim: &Claim, bounds: ShotTimeBounds) {
        let player = &mut self.players[usize::from(id)];
        let Some(client) = &mut player.client else {
            return;
        };
        let is_claimed = |fired: &FiredShot| fired.number == claim.shot;
        let index = client.projectiles.iter().position(is_claimed);
        let Some(mut fired) = index.and_then(|index| client.projectiles.remove(index)) else {
            let refusal = match claim.shot {
                shot if shot > client.action_run => Refusal::Impossible,
                shot if shot <= client.evicted => Refusal::TooOld,
                _ => Refusal::Repeated,
            };
            return self.queue_shot(id, claim.shot, Err(refusal));
        };
        if !player.is_living(fired.life) {
            fired.refusal.get_or_insert(Refusal::ShooterDead);
        } else if self.state.phase != MatchPhase::InProgress {
            fired.refusal.get_or_insert(Refusal::NotInProgress);
        }
        let impacts = ClaimedHits::Impacts(claim.impacts.clone(), bounds);
        self.queue_shot(id, claim.shot, fired.with(impacts));
    }

    fn pick_up(&mut self, id: PlayerId, pickup: u16) -> bool {
        let (player, rules) = (&mut self.players[usize::from(id)], &self.settings.rules);
        let Some((place, weapon)) = self.arena.pickup(pickup) else {
            return false;
        };
        let away_until = &mut self.pickups[usize::from(pickup)];
        let granted =
            *away_until <= self.tick && place.distance(player.body.feet()) <= PICKUP_REACH;
        if granted {
            let until = self.tick + u64::from(rules.ticks(PICKUP_RETURN_MS));
            *away_until = until;
            player.weapon_state.swap(weapon, rules);
            self.events.push(MatchEvent::Taken { pickup, until });
        }
        granted
    }
}
