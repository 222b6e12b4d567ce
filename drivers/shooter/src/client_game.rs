//! A bot's side of a match, which turns snapshots into inputs.

use std::sync::Arc;
use std::time::Duration;

use glam::Vec3;
use lagswarm_base::time::{FixedRateSchedule, Time, micros};
use lagswarm_bots::driver::Context;
use lagswarm_metrics::names;
use lagswarm_shared::movement::UserCommand;
use lagswarm_shared::player_snapshot::{PackedPlayer, PlayerSnapshot};
use lagswarm_shared::protocol::{
    ActionKind, Input, MatchEvent, MatchPhase, MatchState, OwnerSnapshot, PICKUP_REACH, Welcome,
    WorldSnapshot,
};
use lagswarm_shared::rules::MAX_MATCH_SIZE;
use lagswarm_shared::screen_time::TickTime;

use crate::ai::BotAi;
use crate::audit::HitAuditor;
use crate::interpolation::{PlayerRecord, SnapshotTicks, in_ticks};
use crate::prediction::{Avatar, Level, PredictedAction, Prediction};
use crate::settings::{Behaviour, ShooterSettings};
use crate::silence::SilenceMonitor;
use crate::weapon_controller::{FireContext, WeaponController};

/// The screen never trails the newest snapshot by more than its delay and this, so a wrong clock
/// cannot make an honest shot look backdated.
const MAX_EXTRA_LAG: Duration = Duration::from_millis(50);
/// How far the worst-case bot stays within the rewind limit, to allow for ticks and jitter.
const REACH_MARGIN: Duration = Duration::from_millis(60);
const PICKUP_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct ClientGame {
    pub(crate) prediction: Prediction,
    pub(crate) weapons: WeaponController,
    pub(crate) level: Level,
    pub(crate) silence: SilenceMonitor,
    settings: Arc<ShooterSettings>,
    ai: BotAi,
    /// Whether the bot had someone to shoot at in its last input.
    holds_trigger: bool,

    ticks: FixedRateSchedule,
    state: MatchState,
    /// The interpolation delay that the bot declared.
    declared_delay: Duration,
    max_rewind: Duration,
    slack: Duration,
    pub(crate) snapshots: SnapshotTicks,
    newest_arrived: Time,
    shown: TickTime,
    acknowledged: Option<u64>,
    /// Pick-ups that have been taken, with the tick of their return.
    pub(crate) taken: Vec<(u16, u64)>,
    next_pickup: Time,
}

impl ClientGame {
    pub(crate) fn new(
        welcome: Welcome,
        settings: Arc<ShooterSettings>,
        ai: BotAi,
        audit: HitAuditor,
        declared_delay: Duration,
        link_allowance: Duration,
    ) -> Self {
        let Welcome { rules, arena, .. } = welcome;
        let mut game = Self {
            prediction: Prediction::default(),
            weapons: WeaponController::new(audit, welcome.seed),
            ticks: FixedRateSchedule::new(welcome.first_tick, rules.tick_rate),
            level: Level::new(rules, arena),
            silence: SilenceMonitor::new(link_allowance),
            settings,
            ai,
            holds_trigger: false,

            state: welcome.state,
            declared_delay,
            max_rewind: Duration::from_millis(welcome.max_rewind_ms.into()),
            slack: Duration::from_millis(welcome.slack_ms.into()),
            snapshots: SnapshotTicks::default(),
            newest_arrived: Time::ZERO,
            shown: TickTime::default(),
            acknowledged: None,
            taken: Vec::new(),
            next_pickup: Time::ZERO,
        };
        game.handle_events(&welcome.events);
        game
    }

    /// The error says what makes the snapshot impossible.
    pub(crate) fn handle_snapshot(
        &mut self,
        own: &OwnerSnapshot<'_>,
        world: &WorldSnapshot<'_>,
        players: &[PackedPlayer],
        cx: &mut Context<'_>,
    ) -> Result<(), &'static str> {
        let now = cx.now();
        if !own.body.is_valid(&self.level.physics) || players.len() > MAX_MATCH_SIZE as usize {
            return Err("a snapshot holds an impossible body, or too many players");
        }
        if !players.is_sorted_by(|&a, &b| PlayerSnapshot(a).id() < PlayerSnapshot(b).id()) {
            return Err("a snapshot's players are not in rising order of id");
        }
        if let Some((_, newest)) = self.snapshots.span() {
            if world.tick <= newest {
                return Err("a snapshot's tick is not after the last one's");
            }
            cx.record(names::SNAPSHOT_GAP, now - self.newest_arrived);
        }
        self.newest_arrived = now;
        self.snapshots.push(world.tick);
        let records = players
            .iter()
            .map(|&packed| PlayerRecord(PlayerSnapshot(packed)));
        self.weapons
            .audit
            .shots
            .snapshot(world.tick as f64, records, cx);
        self.taken.retain(|&(_, until)| until > world.tick);
        self.handle_events(&world.events);
        let acknowledged = |due| {
            self.silence.handle_answer(due, now);
            cx.record(names::INPUT_LATENCY, now - due);
        };
        if let Some(correction) = self.prediction.reconcile(own, &self.level, acknowledged) {
            cx.count(names::CORRECTIONS, (correction.metres > 0.0).into());
            cx.count(
                names::CORRECTION_MM,
                (correction.metres * 1000.0).round() as u64,
            );
            cx.count(names::AMMO_CORRECTIONS, correction.ammo.into());
        }
        Ok(())
    }

    pub(crate) fn newest_tick(&self) -> Option<u64> {
        self.snapshots.span().map(|(_, newest)| newest)
    }

    /// When the newest snapshot arrived.
    pub(crate) fn last_heard(&self) -> Option<Time> {
        self.snapshots.span().map(|_| self.newest_arrived)
    }

    pub(crate) fn handle_events(&mut self, events: &[MatchEvent]) {
        for event in events {
            match *event {
                MatchEvent::State(state) => self.state = state,
                MatchEvent::Taken { pickup, until } if pickup < self.level.arena.pickups() => {
                    self.taken.retain(|taken| taken.0 != pickup);
                    self.taken.push((pickup, until));
                }
                _ => {}
            }
        }
    }

    /// Plays `commands` ticks. `clock` is the server's time and the round trip, once known.
    pub(crate) fn next_input(
        &mut self,
        sequence: u32,
        commands: usize,
        clock: Option<(Time, Duration)>,
        cx: &mut Context<'_>,
    ) -> Input {
        let mut input = Input {
            sequence,
            snapshot: self.snapshots.span().map(|(_, newest)| newest),
            held_us: micros(cx.due() - self.newest_arrived).min(u32::MAX.into()) as u32,
            life: self.prediction.life,
            commands: std::iter::repeat_n(UserCommand::default(), commands).collect(),
            ..Input::default()
        };
        let server_time = self.advance_screen(clock, cx);
        self.weapons
            .follow_projectiles(self.shown, &self.snapshots, &self.level, &mut input, cx);
        self.snapshots.forget_before(self.shown);
        if let Some(screen) = self.snapshots.locate(self.shown) {
            self.weapons.audit.shots.show(in_ticks(screen));
        }
        let mut action = None;
        if let Some(mut avatar) = self.prediction.avatar {
            let aim_point = self.steer(&mut avatar, &mut input, cx.due());
            self.holds_trigger = aim_point.is_some();
            if let Some(server_time) = server_time.filter(|_| !self.prediction.awaits_pickup) {
                action = self.use_weapon(&mut avatar, aim_point, server_time, &mut input, cx);
            }
            self.prediction.avatar = Some(avatar);
        }
        self.prediction.sent(&input, cx.due(), action);
        self.acknowledged = input.snapshot;
        input
    }

    /// The most commands that the next input should hold, if something cannot wait for longer.
    /// `period` is the usual number.
    pub(crate) fn command_limit(&self, period: u32) -> Option<u32> {
        let avatar = self.prediction.avatar.filter(|_| self.holds_trigger);
        let ready_in = avatar.map(|it| it.weapon_state.cooldown.max(it.weapon_state.reloading));
        // After an early input, a claim that waited for the next regular one could come too late.
        let claim_in = (!self.weapons.projectiles.0.is_empty()).then_some(period);
        let limits = ready_in.into_iter().chain(claim_in);
        limits.filter(|&commands| commands > 0).min()
    }

    /// Advances the moment on the screen, and returns the server's time if the bot is in sync.
    fn advance_screen(
        &mut self,
        clock: Option<(Time, Duration)>,
        cx: &mut Context<'_>,
    ) -> Option<Time> {
        let (oldest, newest) = self.snapshots.span()?;
        let newest_time = self.ticks.time_of(newest);
        let (server_time, round_trip) = clock.unwrap_or((newest_time, Duration::ZERO));
        let delay = if self.ai.behaviour == Behaviour::WorstCase {
            let deepest = self.max_rewind.saturating_sub(round_trip + REACH_MARGIN);
            deepest
                .max(self.settings.interpolation)
                .min(self.declared_delay)
        } else {
            self.declared_delay
        };
        let wanted =
            (server_time - round_trip / 2 - delay).max(newest_time - delay - MAX_EXTRA_LAG);
        let wanted = TickTime::at(wanted, self.ticks);
        if clock.is_some() {
            self.weapons.audit.shots.set_clock(wanted.in_ticks(), cx);
        }
        let moment = wanted.max(self.shown).max(TickTime::of_tick(oldest));
        // With no newer snapshot the view stands still: nothing is extrapolated.
        self.shown = moment.min(TickTime::of_tick(newest));
        clock.map(|_| server_time.max(newest_time))
    }

    /// Fills in the commands and runs them. Returns the point that the bot is ready to shoot at.
    fn steer(&mut self, avatar: &mut Avatar, input: &mut Input, now: Time) -> Option<Vec3> {
        let out_of_ammo = avatar.weapon_state.magazine == 0 && avatar.weapon_state.reserve == 0;
        let pickup = out_of_ammo.then(|| self.wanted_pickup(avatar));
        let pickup_goal = pickup.flatten().map(|(_, place)| place);
        let view = self.weapons.audit.shots.screen();
        let intent = view.map(|view| self.ai.decide(now, avatar, &view, pickup_goal, &self.level));
        for command in &mut input.commands {
            *command = intent.map_or(*command, |intent| intent.command);
            avatar.step(*command, &self.level);
        }
        intent?.aim_point
    }

    fn use_weapon(
        &mut self,
        avatar: &mut Avatar,
        aim_point: Option<Vec3>,
        server_time: Time,
        input: &mut Input,
        cx: &mut Context<'_>,
    ) -> Option<PredictedAction> {
        let rules = &self.level.rules;
        if cx.due() >= self.next_pickup
            && let Some((index, place)) = self.wanted_pickup(avatar)
            && place.distance(avatar.body.feet()) < PICKUP_REACH * 0.75
        {
            self.next_pickup = cx.due() + PICKUP_PAUSE;
            self.weapons.act(ActionKind::PickUp(index), input);
            return Some(PredictedAction::PickUp);
        }
        if avatar.reload_if_empty(&self.level) {
            self.weapons.act(ActionKind::Reload, input);
            return Some(PredictedAction::Reload);
        }
        let ready = avatar.weapon_state.fire_refusal().is_none()
            && self.state.phase == MatchPhase::InProgress
            && !self.state.countdown(rules, server_time).is_zero()
            && self.weapons.projectiles.has_room();
        aim_point.filter(|&aim_point| {
            ready && self.level.arena.is_clear(avatar.body.eye(), aim_point)
        })?;
        let screen = self.snapshots.locate(self.shown)?;
        avatar.weapon_state.fire(rules).ok()?;
        let firing = FireContext {
            avatar,
            screen,
            server_time,
            level: &self.level,
        };
        if self.ai.behaviour == Behaviour::RuleBreaker {
            let allowed_ms = (self.declared_delay + self.slack).as_millis() as u32;
            let beyond = u64::from(rules.ticks(allowed_ms.saturating_add(100)));
            let too_early = self.acknowledged.and_then(|tick| tick.checked_sub(beyond));
            self.weapons.break_rules(&firing, too_early, input, cx);
        } else {
            self.weapons.fire(&firing, input, cx);
        }
        if avatar.reload_if_empty(&self.level) {
            self.weapons.act(ActionKind::Reload, input);
        }
        Some(PredictedAction::Fire)
    }

    /// The nearest pick-up, if it is there and the bot would be better off with it.
    fn wanted_pickup(&self, Avatar { body, weapon_state }: &Avatar) -> Option<(u16, Vec3)> {
        let index = self.level.arena.nearest_pickup(body.feet());
        let (place, weapon) = self.level.arena.pickup(index)?;
        let better = match self.ai.behaviour {
            Behaviour::Idle => false,
            Behaviour::WorstCase => weapon == weapon_state.weapon && weapon_state.reserve == 0,
            _ => {
                self.settings.uses(weapon)
                    && (weapon != weapon_state.weapon || weapon_state.reserve == 0)
            }
        };
        (better && self.taken.iter().all(|taken| taken.0 != index)).then_some((index, place))
    }
}
