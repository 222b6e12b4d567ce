//! A bot in a match: snapshots in, inputs out.

use std::sync::Arc;
use std::time::Duration;

use glam::Vec3;
use lagswarm_base::time::{Cadence, Time, micros};
use lagswarm_shared::movement::{Command, Physics};
use lagswarm_shared::player_snapshot::PlayerSnapshot;
use lagswarm_shared::protocol::{
    ActionKind, Event, Input, MatchState, Own, PICKUP_REACH, Period, PlayerId, Welcome, World,
};
use lagswarm_shared::rules::MAX_MATCH_SIZE;
use lagswarm_shared::screen::Moment;

use crate::audit::Audit;
use crate::brain::Brain;
use crate::gunner::{Gunner, Trigger};
use crate::picture::Snapshots;
use crate::prediction::{Avatar, Deed, Level, Prediction};
use crate::settings::{Behaviour, ShooterSettings};
use lagswarm_bots::driver::Context;

/// The screen never trails the newest snapshot by more than its delay and this, so a wrong clock
/// cannot make an honest shot look backdated.
const MAX_EXTRA_LAG: Duration = Duration::from_millis(50);
/// What the worst-case bot leaves of the reach limit for ticks and jitter.
const REACH_MARGIN: Duration = Duration::from_millis(60);
const PICKUP_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Play {
    pub(crate) prediction: Prediction,
    pub(crate) gunner: Gunner,
    pub(crate) level: Level,
    /// When the newest input that the server has acknowledged was due.
    pub(crate) last_acknowledged: Time,
    settings: Arc<ShooterSettings>,
    brain: Brain,
    player: PlayerId,
    ticks: Cadence,
    state: MatchState,
    /// The interpolation delay that the bot declared.
    declared_delay: Duration,
    max_rewind: Duration,
    slack: Duration,
    pub(crate) snapshots: Snapshots,
    newest_arrived: Time,
    shown: Moment,
    acknowledged: Option<u64>,
    /// Pick-ups that are away, with the tick of their return.
    pub(crate) taken: Vec<(u16, u64)>,
    next_pickup: Time,
}

impl Play {
    pub(crate) fn new(
        welcome: Welcome,
        settings: Arc<ShooterSettings>,
        brain: Brain,
        audit: Audit,
        declared_delay: Duration,
    ) -> Self {
        let Welcome { rules, arena, .. } = welcome;
        let mut play = Self {
            prediction: Prediction::default(),
            gunner: Gunner::new(audit, welcome.seed),
            ticks: Cadence::new(welcome.first_tick, rules.tick_rate),
            level: Level {
                physics: Physics::new(&rules),
                rules,
                arena,
            },
            last_acknowledged: Time::ZERO,
            settings,
            brain,
            player: welcome.player,
            state: welcome.state,
            declared_delay,
            max_rewind: Duration::from_millis(welcome.max_rewind_ms.into()),
            slack: Duration::from_millis(welcome.slack_ms.into()),
            snapshots: Snapshots::default(),
            newest_arrived: Time::ZERO,
            shown: Moment::default(),
            acknowledged: None,
            taken: Vec::new(),
            next_pickup: Time::ZERO,
        };
        play.handle_events(&welcome.events);
        play
    }

    /// The error says what makes the snapshot impossible.
    pub(crate) fn handle_snapshot(
        &mut self,
        own: &Own<'_>,
        world: &World<'_>,
        figures: &[[u8; PlayerSnapshot::BYTES]],
        cx: &mut Context<'_>,
    ) -> Result<(), &'static str> {
        let now = cx.now();
        if !own.body.is_valid(&self.level.physics) || figures.len() > MAX_MATCH_SIZE as usize {
            return Err("a snapshot holds an impossible body, or too many players");
        }
        if !figures.is_sorted_by(|&a, &b| PlayerSnapshot(a).id() < PlayerSnapshot(b).id()) {
            return Err("a snapshot's figures are not in rising order of id");
        }
        if let Some((_, newest)) = self.snapshots.span() {
            if world.tick <= newest {
                return Err("a snapshot's tick is not after the last one's");
            }
            cx.record("snapshot_gap", now - self.newest_arrived);
        }
        self.newest_arrived = now;
        self.snapshots.push(world.tick, figures);
        self.taken.retain(|&(_, until)| until > world.tick);
        self.handle_events(&world.events);
        let acknowledged = |due| {
            self.last_acknowledged = due;
            cx.record("input_latency", now - due);
        };
        if let Some(correction) = self.prediction.reconcile(own, &self.level, acknowledged) {
            cx.count("corrections", (correction.metres > 0.0).into());
            cx.count("correction_mm", (correction.metres * 1000.0).round() as u64);
            cx.count("ammo_corrections", correction.ammo.into());
        }
        Ok(())
    }

    /// When the newest snapshot arrived.
    pub(crate) fn last_heard(&self) -> Option<Time> {
        self.snapshots.span().map(|_| self.newest_arrived)
    }

    fn handle_events(&mut self, events: &[Event]) {
        for event in events {
            match *event {
                Event::State(state) => self.state = state,
                Event::Taken { pickup, until } if pickup < self.level.arena.pickups() => {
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
            held_us: micros(cx.due() - self.newest_arrived)
                .try_into()
                .unwrap_or(u32::MAX),
            life: self.prediction.life,
            commands: std::iter::repeat_n(Command::default(), commands).collect(),
            ..Input::default()
        };
        let server_time = self.advance_screen(clock);
        let screen = (self.shown, &self.snapshots);
        self.gunner
            .follow_projectiles(screen, self.player, &self.level, &mut input, cx);
        self.snapshots.forget_before(self.shown);
        let mut deed = None;
        if let Some(mut avatar) = self.prediction.avatar {
            let mark = self.steer(&mut avatar, &mut input, cx.due());
            if let Some(server_time) = server_time.filter(|_| !self.prediction.awaits_pickup()) {
                deed = self.use_arms(&mut avatar, mark, server_time, &mut input, cx);
            }
            self.prediction.avatar = Some(avatar);
        }
        self.prediction.sent(&input, cx.due(), deed);
        self.acknowledged = input.snapshot;
        input
    }

    /// Moves the screen on, and gives the server's time if the bot is in sync.
    fn advance_screen(&mut self, clock: Option<(Time, Duration)>) -> Option<Time> {
        let (oldest, newest) = self.snapshots.span()?;
        let newest_time = self.ticks.time_of(newest);
        let (server_time, round_trip) = clock.unwrap_or((newest_time, Duration::ZERO));
        let delay = if self.brain.behaviour == Behaviour::WorstCase {
            let deepest = self.max_rewind.saturating_sub(round_trip + REACH_MARGIN);
            deepest
                .max(self.settings.interpolation)
                .min(self.declared_delay)
        } else {
            self.declared_delay
        };
        let wanted =
            (server_time - round_trip / 2 - delay).max(newest_time - delay - MAX_EXTRA_LAG);
        let moment = Moment::at(wanted, self.ticks)
            .max(self.shown)
            .max(Moment::of_tick(oldest));
        // With no newer snapshot the picture holds: nothing is extrapolated.
        self.shown = moment.min(Moment::of_tick(newest));
        clock.map(|_| server_time.max(newest_time))
    }

    /// Fills in the commands and runs them. Gives the point that the bot is ready to shoot at.
    fn steer(&mut self, avatar: &mut Avatar, input: &mut Input, now: Time) -> Option<Vec3> {
        let out_of_ammo = avatar.arms.magazine == 0 && avatar.arms.reserve == 0;
        let errand = out_of_ammo
            .then(|| self.wanted_pickup(avatar))
            .flatten()
            .map(|pickup| pickup.1);
        let picture = self.snapshots.picture(self.shown, self.player);
        let intent =
            picture.map(|picture| self.brain.think(now, avatar, &picture, errand, &self.level));
        for command in &mut input.commands {
            *command = intent.map_or(*command, |intent| intent.command);
            avatar.step(*command, &self.level);
        }
        intent?.mark
    }

    fn use_arms(
        &mut self,
        avatar: &mut Avatar,
        mark: Option<Vec3>,
        server_time: Time,
        input: &mut Input,
        cx: &mut Context<'_>,
    ) -> Option<Deed> {
        let rules = &self.level.rules;
        if cx.due() >= self.next_pickup
            && let Some((index, place)) = self.wanted_pickup(avatar)
            && place.distance(avatar.body.feet()) < PICKUP_REACH * 0.75
        {
            self.next_pickup = cx.due() + PICKUP_PAUSE;
            self.gunner.act(ActionKind::PickUp(index), input);
            return Some(Deed::PickUp);
        }
        if avatar.arms.magazine == 0 && avatar.arms.reload(rules) {
            self.gunner.act(ActionKind::Reload, input);
            return Some(Deed::Reload);
        }
        let ready = avatar.arms.hindrance().is_none()
            && self.state.period == Period::InProgress
            && !self.state.countdown(rules, server_time).is_zero()
            && self.gunner.projectiles.has_room();
        mark.filter(|&mark| ready && self.level.arena.is_clear(avatar.body.eye(), mark))?;
        let picture = self.snapshots.picture(self.shown, self.player)?;
        avatar.arms.fire(rules).ok()?;
        let trigger = Trigger {
            avatar,
            picture,
            server_time,
            level: &self.level,
        };
        if self.brain.behaviour == Behaviour::RuleBreaker {
            let allowed_ms = (self.declared_delay + self.slack).as_millis() as u32;
            let beyond = u64::from(rules.ticks(allowed_ms.saturating_add(100)));
            let too_early = self.acknowledged.and_then(|tick| tick.checked_sub(beyond));
            self.gunner.break_rules(&trigger, too_early, input, cx);
        } else {
            self.gunner.fire(&trigger, input, cx);
        }
        Some(Deed::Fire)
    }

    /// The nearest pick-up, if it is there and the bot would be better off with it.
    fn wanted_pickup(&self, Avatar { body, arms }: &Avatar) -> Option<(u16, Vec3)> {
        let index = self.level.arena.nearest_pickup(body.feet());
        let (place, weapon) = self.level.arena.pickup(index)?;
        let better = match self.brain.behaviour {
            Behaviour::Idle => false,
            Behaviour::WorstCase => weapon == arms.weapon && arms.reserve == 0,
            _ => self.settings.uses(weapon) && (weapon != arms.weapon || arms.reserve == 0),
        };
        (better && self.taken.iter().all(|taken| taken.0 != index)).then_some((index, place))
    }
}
