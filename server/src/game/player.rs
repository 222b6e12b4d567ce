//! A player's slot in a match, and the client that occupies it.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use glam::Vec3;
use lagswarm_base::time::{FixedRateSchedule, Time, micros};
use lagswarm_metrics::DisconnectReason;
use lagswarm_net::ConnectionId;
use lagswarm_rewind::View;
use lagswarm_shared::arena::Arena;
use lagswarm_shared::movement::{Physics, PlayerBody};
use lagswarm_shared::player_snapshot::PlayerSnapshot;
use lagswarm_shared::protocol::{
    Input, Join, MAX_INTERPOLATION_MS, MAX_PROJECTILES, MatchEvent, Notice, PlayerId, SnapshotGap,
};
use lagswarm_shared::rules::{Rules, Weapon};
use lagswarm_shared::settings::Settings;
use lagswarm_shared::weapon_state::WeaponState;

use super::rewind_target::SentSnapshot;
use super::round_trip::RoundTrip;
use super::shot_checks::FiredShot;

/// The most inputs of one client that wait for a tick: over two minutes' worth.
const MAX_QUEUED_INPUTS: u32 = 4096;
const MAX_ACTIONS_PER_INPUT: usize = 8;
/// A client's commands may run this far ahead of the server's clock, plus 2% for drift.
const COMMAND_LEAD: Duration = Duration::from_millis(250);
/// How many judged shots each client can still ask about.
pub(super) const MAX_JUDGED_SHOTS: usize = 16;
/// How many inspections one connection may ask for.
const INSPECTIONS: u8 = 8;

pub(super) struct Player {
    pub(super) id: PlayerId,
    pub(super) occupied: bool,
    pub(super) life: u16,
    pub(super) health: u32,
    pub(super) body: PlayerBody,
    pub(super) weapon_state: WeaponState,
    pub(super) respawn_tick: u64,
    /// The last tick in which a hit moved the player, which it could not predict.
    pub(super) pushed_tick: Option<u64>,
    pub(super) kills: u32,
    pub(super) deaths: u32,
    loadout: Weapon,
    /// `None` for the host.
    pub(super) client: Option<RemoteClient>,
}

impl Player {
    pub(super) fn new(
        id: PlayerId,
        life: u16,
        loadout: Weapon,
        client: Option<RemoteClient>,
        rules: &Rules,
    ) -> Self {
        Self {
            id,
            occupied: true,
            life,
            health: 0,
            body: PlayerBody::default(),
            weapon_state: WeaponState::new(loadout, rules),
            respawn_tick: 0,
            pushed_tick: None,
            kills: 0,
            deaths: 0,
            loadout,
            client,
        }
    }

    pub(super) fn is_alive(&self) -> bool {
        self.health > 0
    }

    pub(super) fn is_living(&self, life: u16) -> bool {
        self.is_alive() && self.life == life
    }

    pub(super) fn respawn(&mut self, arena: &Arena, rules: &Rules, rng: &mut Rng) {
        let scatter = Vec3::new(rng.f32() - 0.5, 0.0, rng.f32() - 0.5) * 2.5;
        // Life 0 is what a client sends before its first snapshot.
        self.life = self.life.checked_add(1).unwrap_or(1);
        self.health = rules.health;
        self.body = PlayerBody::standing_at(arena.corner(rng.u32(..)) + scatter);
        self.weapon_state = WeaponState::new(self.loadout, rules);
        self.pushed_tick = None;
    }

    pub(super) fn vacate(&mut self) {
        (self.occupied, self.client) = (false, None);
        (self.health, self.kills, self.deaths) = (0, 0, 0);
    }

    pub(super) fn snapshot(&self, physics: &Physics) -> PlayerSnapshot {
        PlayerSnapshot::new(self.id, self.life, &self.body, &self.weapon_state, physics)
    }

    pub(super) fn score(&self) -> MatchEvent {
        MatchEvent::Score {
            player: self.id,
            kills: self.kills,
            deaths: self.deaths,
        }
    }

    pub(super) fn notify(&mut self, notice: Notice) {
        if let Some(client) = &mut self.client {
            client.notices.push(notice);
        }
    }
}

/// What the server remembers of a judged shot, in order to answer an inspection.
#[derive(Clone, Copy, Debug)]
pub(super) struct JudgedShot {
    pub(super) shot: u32,
    pub(super) view: Option<View>,
    pub(super) present: Time,
    pub(super) depth: Duration,
}

pub(super) struct RemoteClient {
    pub(super) connection: ConnectionId,
    pub(super) seed: u64,
    pub(super) interpolation: Duration,
    pub(super) joined: Time,
    received: u32,
    commands: u64,
    /// When its weapon is ready again by the server's clock, going by the shots that arrived.
    weapon_ready: Time,
    /// The newest snapshot named by any input received, and by any that has run.
    snapshot_received: Option<u64>,
    pub(super) snapshot_run: Option<u64>,
    /// The gaps on its screen that a shot may still name, in order of tick.
    pub(super) gaps: VecDeque<SnapshotGap>,
    pub(super) input_run: u32,
    pub(super) action_run: u32,
    pub(super) round_trip: RoundTrip,
    pub(super) notices: Vec<Notice>,
    /// The projectile shots in flight. When the pool is full, a new shot evicts the oldest.
    pub(super) projectiles: VecDeque<FiredShot>,
    /// The number of the last shot that was evicted.
    pub(super) evicted: u32,
    pub(super) judged_shots: VecDeque<JudgedShot>,
    pub(super) inspections_left: u8,
}

impl RemoteClient {
    pub(super) fn new(now: Time, connection: ConnectionId, join: &Join, seed: u64) -> Self {
        Self {
            connection,
            seed,
            interpolation: Duration::from_millis(
                join.interpolation_ms.min(MAX_INTERPOLATION_MS).into(),
            ),
            joined: now,
            received: 0,
            commands: 0,
            weapon_ready: now,
            snapshot_received: None,
            snapshot_run: None,
            gaps: VecDeque::new(),
            input_run: 0,
            action_run: 0,
            round_trip: RoundTrip::default(),
            notices: Vec::with_capacity(4),
            projectiles: VecDeque::with_capacity(MAX_PROJECTILES),
            evicted: 0,
            judged_shots: VecDeque::with_capacity(MAX_JUDGED_SHOTS),
            inspections_left: INSPECTIONS,
        }
    }

    /// Checks an input's order and rate, and measures the round trip of the snapshot that it
    /// acknowledges.
    pub(super) fn admit(
        &mut self,
        now: Time,
        input: &Input,
        sent: &VecDeque<SentSnapshot>,
        ticks: FixedRateSchedule,
        rules: &Rules,
    ) -> Result<(), DisconnectReason> {
        let in_order = self.received.checked_add(1) == Some(input.sequence)
            && input.snapshot >= self.snapshot_received
            && input.snapshot <= sent.back().map(|newest| newest.tick);
        if !in_order
            || input.actions.len() > MAX_ACTIONS_PER_INPUT
            || input.claims.len() > MAX_PROJECTILES
        {
            return Err(DisconnectReason::Malformed);
        }
        self.received = input.sequence;

        // Counted from the join, so that the burst after a stall of any length is within it.
        self.commands += input.commands.len() as u64;
        let elapsed_us = micros(now - self.joined + COMMAND_LEAD);
        let allowed = (elapsed_us + elapsed_us / 50) * u64::from(rules.tick_rate) / 1_000_000;
        if self.commands > allowed || self.received - self.input_run > MAX_QUEUED_INPUTS {
            return Err(DisconnectReason::Flood);
        }

        if let Some(tick) = input.snapshot
            && input.snapshot > self.snapshot_received
        {
            let found = sent.iter().rev().find(|snapshot| snapshot.tick <= tick);
            let sent_at = found.map_or(ticks.time_of(tick), |snapshot| snapshot.at);
            let held_us = input.held_us.min(1_000_000 / rules.snapshot_rate);
            self.round_trip
                .sample(now - Duration::from_micros(held_us.into()) - sent_at);
            self.snapshot_received = input.snapshot;
        }
        Ok(())
    }

    /// Takes a gap, which must lie after every snapshot that the client has named so far.
    pub(super) fn admit_gap(
        &mut self,
        gap: SnapshotGap,
        sent: &VecDeque<SentSnapshot>,
    ) -> Result<(), DisconnectReason> {
        let oldest = sent.front().map_or(0, |oldest| oldest.tick);
        let was_sent =
            |tick| tick < oldest || sent.binary_search_by_key(&tick, |it| it.tick).is_ok();
        let named = self
            .snapshot_received
            .max(self.gaps.back().map(|last| last.newer));
        if !(named <= Some(gap.older)
            && gap.older < gap.newer
            && was_sent(gap.older)
            && was_sent(gap.newer))
        {
            return Err(DisconnectReason::Malformed);
        }
        self.gaps.push_back(gap);
        // The newest stays, since the next gap is checked against it.
        while self.gaps.len() > 1 && self.gaps[0].newer < oldest {
            self.gaps.pop_front();
        }
        Ok(())
    }

    /// Whether a shot keeps to the weapon's rate on the server's clock, within the slack. Commands
    /// alone would let a client save up time and then empty a magazine in one tick.
    pub(super) fn pace_shot(&mut self, now: Time, weapon: Weapon, settings: &Settings) -> bool {
        let keeps_pace = self.weapon_ready <= now + Duration::from_millis(settings.slack_ms.into());
        if keeps_pace {
            let cooldown_ms = settings.rules.weapon(weapon).cooldown_ms;
            self.weapon_ready =
                self.weapon_ready.max(now) + Duration::from_millis(cooldown_ms.into());
        }
        keeps_pace
    }

    pub(super) fn launch(&mut self, fired: FiredShot) {
        if self.projectiles.len() == MAX_PROJECTILES
            && let Some(oldest) = self.projectiles.pop_front()
        {
            self.evicted = oldest.number;
        }
        self.projectiles.push_back(fired);
    }
}
