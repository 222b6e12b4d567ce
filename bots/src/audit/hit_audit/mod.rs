//! One bot's audit: its snapshots, its screen, and its shots from the trigger to the verdict.

mod judging;
mod open_shot;

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use glam::Vec3;
use lagswarm_base::seed;
use lagswarm_base::time::Time;
use lagswarm_metrics::names;
use lagswarm_metrics::shifts::FIRST_SHIFT_MS;

use self::open_shot::{OpenShot, take};
use super::clock::ArrivalClock;
use super::comparison::Differences;
use super::counters::WeaponIndex;
use super::freezes::FreezeMeter;
use super::history::SnapshotHistory;
use super::hitbox::Ray;
use super::obstacles::Obstacles;
use super::player::AuditedPlayer;
use super::retrace::JudgedRay;
use super::screen::{Aim, Screen};
use super::settings::AuditSettings;
use super::trace::{SeenHit, SeenShot, Tolerance};
use super::verdict::{AuditedShot, PelletImpact, ServerVerdict};
use crate::driver::{BotInfo, Context, Ending, Prefetch};

/// Beyond so many shots without a verdict, or in the air, the oldest counts as lost.
const MAX_OPEN_SHOTS: usize = 4096;
/// The most verdicts that wait for the next snapshot, and the most rays that wait to be retraced.
const MAX_WAITING: usize = 64;
/// A verdict is overdue when it has taken this much longer than the link may.
const PATIENCE: Duration = Duration::from_secs(1);
/// No snapshot is kept, or searched, for the sake of a shot that is older than this.
const LONGEST_WATCH_S: f64 = 3.0;
/// After so many snapshots in a row from over a second ago, the server has started its time anew.
const RESTART_AFTER: u8 = 8;

/// One connection's hit audit. Give it every snapshot, shot and verdict, and it does the counting.
///
/// Times are `f64` in the server's own unit and from any origin, and lengths are in the game's
/// unit. Its memory is bounded.
#[derive(Debug)]
pub struct HitAudit<P: AuditedPlayer> {
    history: SnapshotHistory<P>,
    /// The moment on the screen.
    shown: f64,
    /// Whether the driver moves the screen itself.
    is_steered: bool,
    /// What such a driver's clock last read, and when.
    own_clock: Option<(f64, Time)>,
    freezes: FreezeMeter,
    retraces: bool,
    /// It is false once the server is known to say which hits are stale.
    watches_victims: bool,
    /// Whether the bot has yet to draw a mismatch, another denial, and a confirmed hit.
    first_samples: [bool; 3],
    old_snapshots: u8,
    open: VecDeque<OpenShot<P>>,
    flying: VecDeque<OpenShot<P>>,
    /// Denials that the next snapshot may yet explain.
    disputed: Vec<(OpenShot<P>, ServerVerdict<P::Id>)>,
    /// These wait for the snapshots of the latest shift.
    judged: VecDeque<JudgedRay<P::Id>>,
    retrace_cost: f64,
    first_retrace: Option<Time>,
    clock: Option<ArrivalClock>,
    rng: Rng,
    settings: AuditSettings,
}

impl<P: AuditedPlayer> HitAudit<P> {
    /// Makes the audit for one bot's connection.
    pub fn new(settings: &AuditSettings, info: &BotInfo) -> Self {
        Self {
            history: SnapshotHistory::new(settings.teleport_m / settings.unit_m),
            shown: f64::NEG_INFINITY,
            is_steered: false,
            own_clock: None,
            freezes: FreezeMeter::default(),
            retraces: info.retraces,
            watches_victims: true,
            first_samples: [true, true, info.id.is_multiple_of(16)],
            old_snapshots: 0,
            open: VecDeque::new(),
            flying: VecDeque::new(),
            disputed: Vec::new(),
            judged: VecDeque::new(),
            retrace_cost: 0.0,
            first_retrace: None,
            clock: None,
            rng: Rng::with_seed(seed::derive(info.seed, u64::MAX - 1)),
            settings: settings.clone(),
        }
    }

    /// Names the bot's own player, whom it neither aims at nor hits.
    pub fn set_own_id(&mut self, id: P::Id) {
        self.history.viewer = Some(id);
    }

    /// Takes the players who can be hit at `time`, in any order. Leave out the dead. The screen
    /// blends across snapshots that never came.
    ///
    /// Returns false, and ignores the snapshot, unless `time` is after that of the last one.
    pub fn snapshot(
        &mut self,
        time: f64,
        players: impl IntoIterator<Item = P>,
        cx: &mut Context<'_>,
    ) -> bool {
        let newest = self.history.span().map(|span| span.1);
        if !time.is_finite() || newest.is_some_and(|it| time <= it && !self.restarts(it - time)) {
            return false;
        }
        self.old_snapshots = 0;
        self.measure_freeze(cx.due());
        self.freezes.count_if_due(cx);
        self.history.push(time, players);
        if !self.is_steered {
            let time_s = time / self.settings.units_per_s();
            match &mut self.clock {
                Some(clock) => clock.handle_snapshot(time_s, cx.now()),
                None => self.clock = Some(ArrivalClock::new(time_s, cx.now())),
            }
        }
        if self.watches_victims && !(self.open.is_empty() && self.disputed.is_empty()) {
            self.watch_victims(newest.unwrap_or(time), time);
            self.settle_disputes(cx);
        }
        if !self.judged.is_empty() {
            self.retrace(cx);
        }
        if !self.is_steered {
            self.move_screen(cx.now());
        }
        true
    }

    /// Moves the screen on to `now`, and returns it. The screen trails the snapshots' mean time of
    /// arrival by the interpolation delay. It never goes back, and stands still at the newest
    /// snapshot. There is none until the snapshots reach back far enough.
    pub fn advance(&mut self, now: Time) -> Option<Screen<'_, P>> {
        if !self.is_steered {
            self.measure_freeze(now);
            self.move_screen(now);
        }
        self.screen()
    }

    /// Puts `time` on the screen, for a client that keeps a clock of its own. From the first call,
    /// only this moves the screen. Earlier snapshots may then be dropped.
    #[inline]
    pub fn show(&mut self, time: f64) {
        (self.shown, self.is_steered, self.clock) = (time, true, None);
        self.forget();
    }

    /// Says which moment the client's own clock wants on the screen at `cx.due()`, even if no
    /// snapshot has reached it. A driver that calls [`show`](Self::show) needs this as well, or the
    /// run has no `frozen_view_rate`.
    #[inline]
    pub fn set_clock(&mut self, time: f64, cx: &mut Context<'_>) {
        self.measure_freeze(cx.due());
        self.freezes.count_if_due(cx);
        self.own_clock = Some((time, cx.due()));
    }

    /// Returns the screen as it stands, if snapshots lie on both sides of its moment.
    #[inline]
    pub fn screen(&self) -> Option<Screen<'_, P>> {
        self.history.screen(self.shown)
    }

    /// [Advances](Self::advance) the screen, and aims at the nearest player that `eye` can see.
    ///
    /// The aim is spread over the target and a little beyond. Shots at its very centre would hit
    /// even under a wrong rewind, and so could not measure one.
    pub fn aim(&mut self, now: Time, eye: Vec3, obstacles: &impl Obstacles) -> Option<Aim<P::Id>> {
        self.advance(now);
        let screen = self.history.screen(self.shown)?;
        screen.aim(eye, obstacles, &mut self.rng)
    }

    /// Counts a shot that was due at `cx.due()`, and traces its rays, up to 256, on the screen as
    /// it stands. Returns the hits that the bot sees. A `weapon` that the settings do not list
    /// counts in the totals alone.
    pub fn fire(
        &mut self,
        number: u64,
        weapon: &str,
        rays: impl IntoIterator<Item = Ray>,
        obstacles: &impl Obstacles,
        cx: &mut Context<'_>,
    ) -> Vec<PelletImpact<P::Id>> {
        let mut shot = self.begin(number, weapon, cx);
        // With nothing on the screen, there is nothing to hold the verdict against.
        shot.is_checked = self.screen().is_some();
        if !shot.is_checked {
            self.count(names::SHOTS_UNCHECKED, shot.weapon, cx);
        }
        if let Some(screen) = self.screen() {
            let rays = (0..=u8::MAX).zip(rays).inspect(|_| shot.rays += 1);
            (shot.seen).trace(rays, (&screen, self.tolerance()), obstacles, |_, _| {});
        }
        let hits = shot.seen.hits.iter().map(SeenHit::to_impact).collect();
        self.await_verdict(shot, cx);
        hits
    }

    /// Counts a shot whose verdict is timed but not compared, such as one sent to break a rule.
    pub fn fire_unchecked(&mut self, number: u64, weapon: &str, cx: &mut Context<'_>) {
        let mut shot = self.begin(number, weapon, cx);
        shot.is_checked = false;
        self.await_verdict(shot, cx);
    }

    /// Counts a shot of projectiles. Call [`fly`](Self::fly) for each step of their flight, and
    /// then [`land`](Self::land).
    pub fn launch(&mut self, number: u64, weapon: &str, cx: &mut Context<'_>) {
        let shot = self.begin(number, weapon, cx);
        if self.flying.len() == MAX_OPEN_SHOTS
            && let Some(oldest) = self.flying.pop_front()
        {
            self.count(names::SHOTS_LOST, oldest.weapon, cx);
        }
        self.flying.push_back(shot);
    }

    /// Traces one step of a launched shot's pellets against the screen of `time`, and calls
    /// `on_stop` for each that meets a player or a wall. Fly no stopped pellet again.
    ///
    /// Returns false if the shot is unknown, or the snapshots of that time are not held.
    pub fn fly(
        &mut self,
        number: u64,
        time: f64,
        pellets: impl IntoIterator<Item = (u8, Ray)>,
        obstacles: &impl Obstacles,
        mut on_stop: impl FnMut(u8, Option<PelletImpact<P::Id>>),
    ) -> bool {
        let tolerance = self.tolerance();
        let shot = self.flying.iter_mut().find(|shot| shot.number == number);
        let Some((shot, screen)) = shot.zip(self.history.screen(time)) else {
            return false;
        };
        shot.time = time;
        (shot.seen).trace(pellets, (&screen, tolerance), obstacles, |pellet, hit| {
            on_stop(pellet, hit.map(SeenHit::to_impact));
        });
        true
    }

    /// Ends a flight. Its verdict is timed from `since`. With `None` it expects no verdict, and
    /// counts in `shots_no_claim`.
    pub fn land(&mut self, number: u64, since: Option<Time>, cx: &mut Context<'_>) {
        match (take(&mut self.flying, number), since) {
            (Some(shot), Some(since)) => self.await_verdict(OpenShot { since, ..shot }, cx),
            (Some(shot), None) => self.count(names::SHOTS_NO_CLAIM, shot.weapon, cx),
            (None, _) => {}
        }
    }

    /// Takes the server's verdict on a shot. Returns false if no such shot was waiting.
    ///
    /// A denied hit is `stale`, and no mismatch, if its victim has died, left or teleported by the
    /// next snapshot. So a denial is counted only when that snapshot comes.
    pub fn verdict(
        &mut self,
        number: u64,
        verdict: ServerVerdict<P::Id>,
        cx: &mut Context<'_>,
    ) -> bool {
        let Some(shot) = self.answer(number, cx) else {
            return false;
        };
        self.watches_victims = true;
        let differences = Differences::between(&shot.seen, &verdict.result);
        let differs = differences.missing().is_some() || differences.has_unseen_hit;
        if differs && self.disputed.len() < MAX_WAITING {
            self.disputed.push((shot, verdict));
        } else {
            self.settle(&shot, &verdict, cx);
        }
        true
    }

    /// Like [`verdict`](Self::verdict), for a server that itself says which hits are stale. It
    /// counts the shot at once, and leaves its drawing to the caller.
    pub fn judge(
        &mut self,
        number: u64,
        verdict: ServerVerdict<P::Id>,
        cx: &mut Context<'_>,
    ) -> Option<AuditedShot<P::Id>> {
        let mut shot = self.answer(number, cx)?;
        (shot.is_victim_gone, self.watches_victims) = (false, false);
        Some(self.compare(&shot, &verdict, cx))
    }

    /// Keeps a shot's verdict from being compared, as when the swarm's own lateness may have held
    /// the shot back. It is still timed, and counts in `shots_unchecked`.
    pub fn uncheck(&mut self, number: u64, cx: &mut Context<'_>) {
        if let Some(shot) = self.open.iter_mut().rfind(|shot| shot.number == number)
            && std::mem::take(&mut shot.is_checked)
        {
            let weapon = shot.weapon;
            self.count(names::SHOTS_UNCHECKED, weapon, cx);
        }
    }

    /// Gives up on a shot whose verdict cannot come, through no fault of the server, as when a
    /// datagram was lost. It counts in `shots_lost`, but thresholds do not take it as slow.
    pub fn lose(&mut self, number: u64, cx: &mut Context<'_>) {
        if let Some(shot) = take(&mut self.open, number) {
            self.count(names::SHOTS_LOST, shot.weapon, cx);
        }
    }

    /// Returns how many shots wait for a verdict. A bot that is to stop may close when none does.
    pub fn unanswered(&self) -> usize {
        self.open.len()
    }

    /// Counts the shots that got no verdict. Call it from `on_close`. A verdict is overdue when it
    /// has taken 1 s longer than the link may.
    pub fn close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        let (now, longest) = (cx.now(), cx.link_allowance() + PATIENCE);
        self.close_with(ending, |since| now - since > longest, cx);
    }

    /// Like [`close`](Self::close), where `is_overdue` judges a shot by the time at which it was
    /// due. Returns that time for the oldest shot, if it is overdue.
    pub fn close_with(
        &mut self,
        ending: Ending,
        is_overdue: impl Fn(Time) -> bool,
        cx: &mut Context<'_>,
    ) -> Option<Time> {
        self.settle_disputes(cx);
        // A closing bot hears nothing, so the time since it last looked is no freeze.
        self.freezes.count(cx);
        let (open, flying) = (
            std::mem::take(&mut self.open),
            std::mem::take(&mut self.flying),
        );
        let waiting = open.iter().map(|shot| (shot, is_overdue(shot.since)));
        for (shot, is_overdue) in waiting.chain(flying.iter().map(|shot| (shot, false))) {
            match is_overdue || ending == Ending::Lost {
                true => self.count(names::SHOTS_LOST, shot.weapon, cx),
                false => self.count(names::SHOTS_IN_FLIGHT, shot.weapon, cx),
            }
        }
        let oldest = Some(open.front()?.since).filter(|&since| is_overdue(since))?;
        for shot in &open {
            match ending {
                // The verdicts might still have come, so each wait so far is a lower bound.
                Ending::Lost => cx.record(names::SHOT_LATENCY, cx.now() - shot.since),
                _ => cx.unanswered(names::SHOT_LATENCY, is_overdue(shot.since).into()),
            }
        }
        Some(oldest)
    }

    /// Fetches what the next call will read. Call it from `Bot::prefetch`, if you implement that.
    #[inline]
    pub fn prefetch(&self, ahead: Prefetch) {
        self.history.prefetch(ahead, self.shown);
    }

    /// The moment that the screen would show at `now`, if it had every snapshot.
    #[inline]
    fn wanted(&self, now: Time) -> Option<f64> {
        let units_per_s = self.settings.units_per_s();
        if let Some(clock) = &self.clock {
            let wanted_s = clock.read(now) - self.settings.interpolation.as_secs_f64();
            return Some(wanted_s * units_per_s);
        }
        let (time, read_at) = self.own_clock?;
        Some(time + (now - read_at).as_secs_f64() * units_per_s)
    }

    fn move_screen(&mut self, now: Time) {
        if let Some((wanted, (_, newest))) = self.wanted(now).zip(self.history.span()) {
            self.shown = wanted.max(self.shown).min(newest);
            self.forget();
        }
    }

    #[inline]
    fn measure_freeze(&mut self, now: Time) {
        let known = self.wanted(now).zip(self.history.span());
        let overrun = known.map(|(wanted, (_, newest))| wanted - newest);
        let overrun_s = overrun.map(|overrun| overrun / self.settings.units_per_s());
        self.freezes.measure(now, overrun_s);
    }

    fn tolerance(&self) -> Tolerance {
        let rounding = self.settings.rounding_m / self.settings.unit_m;
        Tolerance { rounding }
    }

    fn count(&self, counter: &str, weapon: WeaponIndex, cx: &mut Context<'_>) {
        self.settings.counters.count(counter, weapon, cx);
    }

    /// Notes a snapshot that is `age` older than the newest, and starts afresh after enough of them.
    fn restarts(&mut self, age: f64) -> bool {
        self.old_snapshots += u8::from(age > self.settings.units_per_s());
        if self.old_snapshots < RESTART_AFTER {
            return false;
        }
        self.history.clear();
        self.judged.clear();
        (self.clock, self.own_clock, self.shown) = (None, None, f64::NEG_INFINITY);
        true
    }

    #[inline]
    fn forget(&mut self) {
        let mut needed = self.shown;
        if self.retraces {
            let units_per_s = self.settings.units_per_s();
            let oldest = needed - LONGEST_WATCH_S * units_per_s;
            let open = self.open.iter().rev().map(|shot| shot.time);
            let disputed = self.disputed.iter().map(|(shot, _)| shot.time);
            let judged = self.judged.iter().map(|ray| ray.time);
            let times = open.take_while(|&time| time > oldest).chain(disputed);
            needed = times.chain(judged).fold(needed, f64::min).max(oldest);
            needed += FIRST_SHIFT_MS / 1e3 * units_per_s;
        }
        self.history.forget_before(needed);
    }

    fn begin(&self, number: u64, weapon: &str, cx: &mut Context<'_>) -> OpenShot<P> {
        let weapon = self.settings.counters.find_weapon(weapon);
        self.count(names::SHOTS_FIRED, weapon, cx);
        OpenShot {
            number,
            weapon,
            since: cx.due(),
            time: self.shown,
            rays: 0,
            is_checked: true,
            is_victim_gone: false,
            seen: SeenShot::new(),
            answered: (Time::ZERO, self.shown),
        }
    }

    fn await_verdict(&mut self, mut shot: OpenShot<P>, cx: &mut Context<'_>) {
        if self.open.len() == MAX_OPEN_SHOTS
            && let Some(oldest) = self.open.pop_front()
        {
            self.count(names::SHOTS_LOST, oldest.weapon, cx);
            cx.unanswered(names::SHOT_LATENCY, 1);
        }
        if self.watches_victims {
            shot.watch_victims(&self.history, shot.time);
        }
        self.open.push_back(shot);
    }

    fn watch_victims(&mut self, previous: f64, newest: f64) {
        let oldest = newest - LONGEST_WATCH_S * self.settings.units_per_s();
        let open = (self.open.iter_mut().rev()).take_while(|shot| shot.time > oldest);
        for shot in open.chain(self.disputed.iter_mut().map(|(shot, _)| shot)) {
            shot.watch_victims(&self.history, previous);
        }
    }
}
