//! The bots of one worker or one virtual match, from their first connection to their last.
//!
//! A swarm reads no clock, and does I/O only through its [`BotTransport`]. Its owner calls `step` when
//! `next_due` comes, and passes the transport's events to the `handle_*` methods and to
//! `with_session`.

use std::collections::VecDeque;
use std::mem::replace;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use lagswarm_base::time::Time;
use lagswarm_metrics::names;
use lagswarm_net::redact;

use super::assignment::BotSlot;
use super::attribution::{
    AmbiguousFailure, EVIDENCE_WAIT, JoinHistory, REACTION_TIME, count_failure,
};
use super::factory::BotFactory;
use super::failure::{BotFailure, Fault};
use super::planner::BotPlanner;
use super::session::{BotSession, OWN_STALL, SessionEnd};
use super::stats::ThreadStats;
use super::timer_queue::{NEVER, TimerQueue};
use super::transport::BotTransport;
use crate::driver::{Bot, HttpResponse, Message, Transport};

pub(super) struct BotSwarm<'a, D: BotFactory, T> {
    planner: &'a BotPlanner<'a>,
    driver: &'a D,
    pub(super) transport: T,
    pub(super) entries: Vec<BotEntry<D::Bot>>,
    pub(super) timers: TimerQueue,
    /// The number of bots that are not `Done`.
    unfinished: usize,
    finished_at: Time,
    stopped: bool,
    /// Until this time, the server may be reacting to the swarm's latest stall.
    stall_felt_until: Time,
    /// The failures that are not counted yet, each with its bot and the end of its wait.
    ambiguous: VecDeque<(usize, Time, AmbiguousFailure)>,
    server_failed_at: Option<Time>,
}

pub(super) struct BotEntry<B> {
    slot: BotSlot,
    pub(super) state: BotState<B>,
    /// It decides churn and the waits between sessions.
    rng: Rng,
    /// The end of the period in which the plan wants this bot to play.
    active_until: Time,
    sessions: u32,
    failures_in_a_row: u32,
    has_started: bool,
    history: JoinHistory,
}

pub(super) enum BotState<B> {
    Offline,
    /// The bot has been logging in, or connecting, since this time.
    Connecting(Box<B>, Time),
    Open(Box<BotSession<B>>),
    Done,
}

impl<'a, D: BotFactory, T: BotTransport> BotSwarm<'a, D, T> {
    pub(super) fn new(
        planner: &'a BotPlanner<'a>,
        driver: &'a D,
        slots: &[BotSlot],
        transport: T,
    ) -> Self {
        let entry = |&slot| BotEntry {
            slot,
            state: BotState::Offline,
            rng: planner.rng(slot),
            active_until: Time::ZERO,
            sessions: 0,
            failures_in_a_row: 0,
            has_started: false,
            history: JoinHistory::default(),
        };
        let mut swarm = Self {
            planner,
            driver,
            transport,
            entries: slots.iter().map(entry).collect(),
            timers: TimerQueue::new(slots.len()),
            unfinished: slots.len(),
            finished_at: Time::ZERO,
            stopped: false,
            stall_felt_until: Time::ZERO,
            ambiguous: VecDeque::new(),
            server_failed_at: None,
        };
        for index in 0..slots.len() {
            swarm.go_offline(index, Time::ZERO, Some(Time::ZERO));
        }
        swarm
    }

    /// Returns when [`step`](Self::step) has something to do, or [`NEVER`] if nothing is planned.
    #[inline]
    pub(super) fn next_due(&self) -> Time {
        self.timers.first().0
    }

    pub(super) fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    /// Ends an interval: records how many bots are in the game, how far behind the swarm is, and
    /// whether it has finished.
    pub(super) fn record_state(&mut self, now: Time, stats: &mut ThreadStats<'_>) {
        self.count_ambiguous(if self.is_done() { NEVER } else { now }, stats);
        let partial = &mut stats.partial;
        for entry in &self.entries {
            let is_in = matches!(&entry.state, BotState::Open(session) if session.has_joined());
            partial.bots += u32::from(is_in);
        }
        partial.busy_swarms += u32::from(!self.is_done());
        partial.finished_at = partial.finished_at.max(self.finished_at);
        partial.backlog = partial.backlog.max(now - self.next_due());
    }

    fn count_ambiguous(&mut self, now: Time, stats: &mut ThreadStats<'_>) {
        while let Some((index, _, it)) = self.ambiguous.pop_front_if(|waiting| waiting.1 <= now) {
            let entry = &mut self.entries[index];
            let history = match &mut entry.state {
                BotState::Open(session) => &mut session.history,
                _ => &mut entry.history,
            };
            let failure = it.resolve(self.server_failed_at);
            count_failure(failure, it.has_joined, history, entry.slot, it.time, stats);
        }
    }

    /// Does the one thing that is due next, which must be due by `now`.
    #[inline]
    pub(super) fn step(&mut self, now: Time, stats: &mut ThreadStats<'_>) {
        let (due, index) = self.timers.first();
        let BotState::Open(session) = &mut self.entries[index].state else {
            return self.start_bot(index, due, now, stats);
        };
        let send = |message: Message<'_>| self.transport.send(index, message);
        match session.step((due, now), send, stats) {
            None => self.timers.set(index, session.next_due()),
            Some(end) => self.end(index, &end, now, stats),
        }
    }

    fn start_bot(&mut self, index: usize, due: Time, now: Time, stats: &mut ThreadStats<'_>) {
        let entry = &mut self.entries[index];
        stats.profiles[entry.slot.profile].record_lag(due, now);
        if !replace(&mut entry.has_started, true) {
            stats.count(entry.slot.profile, names::BOTS_STARTED);
        }
        let info = self.planner.bot_info(entry.slot, entry.sessions);
        let target = self.planner.target(entry.slot);
        if let Some(later) = self
            .driver
            .deferred_until(&info, target, now)
            .filter(|&it| it > now)
        {
            return self.go_offline(index, now, Some(later));
        }
        let mut bot = Box::new(self.driver.make_bot(&info));
        let login = bot.login(target);
        entry.state = BotState::Connecting(bot, now);
        self.timers.set(index, NEVER);
        let deadline = self.planner.connect_by(now, entry.active_until);
        match login {
            Some(request) => self.transport.login(index, request, deadline),
            None => self.connect(index, now),
        }
    }

    fn connect(&mut self, index: usize, now: Time) {
        let entry = &mut self.entries[index];
        if let BotState::Connecting(bot, since) = &mut entry.state {
            *since = now;
            let mut handshake = self.planner.handshake(entry.slot);
            bot.on_connect(&mut handshake);
            let deadline = self.planner.connect_by(now, entry.active_until);
            self.transport.connect(index, handshake, deadline);
        }
    }

    /// If the bot cannot use the response, pass the error to `handle_refusal`.
    pub(super) fn handle_login(
        &mut self,
        index: usize,
        now: Time,
        response: &HttpResponse,
        stats: &mut ThreadStats<'_>,
    ) -> Result<(), BotFailure> {
        let entry = &mut self.entries[index];
        if let BotState::Connecting(bot, since) = &mut entry.state {
            stats.record(entry.slot.profile, names::LOGIN_TIME, now - *since);
            bot.on_login(response)
                .map_err(|why| Fault::LoginAnswer.because(redact(&why, &bot.secrets())))?;
            self.connect(index, now);
        }
        Ok(())
    }

    /// Counts a failed login or connection attempt, and plans the next. An attempt that a stall of
    /// the swarm may have spoilt is only made again. Returns whether the failure counts.
    pub(super) fn handle_refusal(
        &mut self,
        index: usize,
        now: Time,
        failure: &BotFailure,
        stats: &mut ThreadStats<'_>,
    ) -> bool {
        let entry = &self.entries[index];
        let BotState::Connecting(_, since) = entry.state else {
            return false;
        };
        if since < self.stall_felt_until && !failure.is_local() {
            self.go_offline(index, now, Some(now.max(self.stall_felt_until)));
            return false;
        }
        stats.count_with_cause(entry.slot, now, &failure.counter, &failure.detail);
        self.note_failure(failure, now);
        self.retry(index, now);
        true
    }

    fn note_failure(&mut self, failure: &BotFailure, now: Time) {
        if !failure.is_local() {
            self.server_failed_at = Some(now);
        }
    }

    pub(super) fn handle_open(&mut self, index: usize, now: Time, stats: &mut ThreadStats<'_>) {
        let entry = &mut self.entries[index];
        let BotState::Connecting(bot, since) = replace(&mut entry.state, BotState::Offline) else {
            unreachable!("a transport opens only what it was asked to, and not after an abort");
        };
        let (slot, span) = (entry.slot, now..entry.active_until);
        // ENet's handshake is still to come.
        if self.planner.plan.transport != Transport::Enet {
            stats.record(slot.profile, names::CONNECT_TIME, now - since);
        }
        let deadlines = self.planner.deadlines(slot, span, &mut entry.rng);
        let link = self.planner.link(slot, entry.sessions);
        let session = BotSession::open(*bot, slot, deadlines, entry.history, link, now, stats);
        self.timers.set(index, session.next_due());
        entry.sessions += 1;
        entry.state = BotState::Open(Box::new(session));
    }

    /// Passes an event to the bot's session, if it has one, and sets its timer anew.
    #[inline]
    pub(super) fn with_session(&mut self, index: usize, f: impl FnOnce(&mut BotSession<D::Bot>)) {
        self.with_session_and_transport(index, |session, _| f(session));
    }

    /// As [`with_session`](Self::with_session), for an event whose bytes the transport holds.
    #[inline]
    pub(super) fn with_session_and_transport(
        &mut self,
        index: usize,
        f: impl FnOnce(&mut BotSession<D::Bot>, &T),
    ) {
        if let BotState::Open(session) = &mut self.entries[index].state {
            f(session, &self.transport);
            self.timers.set(index, session.next_due());
        }
    }

    /// The swarm has done nothing during `stall`, which has just ended.
    pub(super) fn handle_stall(&mut self, stall: &Range<Time>) {
        let length = stall.end - stall.start;
        if length <= OWN_STALL {
            return;
        }
        self.stall_felt_until = stall.end + REACTION_TIME;
        for index in 0..self.entries.len() {
            self.with_session(index, |session| {
                // The burst that follows may be a backlog and not a flood.
                session.flood_excused += length;
                session.handle_stall(stall.clone());
            });
        }
    }

    /// Makes every bot leave soon. From here on, no failure is counted.
    pub(super) fn stop(&mut self, now: Time) {
        self.stopped = true;
        for index in 0..self.entries.len() {
            match self.entries[index].state {
                BotState::Open(_) => self.with_session(index, |session| session.stop(now)),
                BotState::Offline | BotState::Connecting(..) => {
                    self.transport.abort(index);
                    self.go_offline(index, now, None);
                }
                BotState::Done => {}
            }
        }
    }

    /// Ends every session at once, for a swarm that is too far behind to finish in good order.
    pub(super) fn abandon(&mut self, now: Time, cause: &str, stats: &mut ThreadStats<'_>) {
        let failure = Fault::FellBehind.because(cause);
        for entry in &self.entries {
            if !self.stopped && !matches!(entry.state, BotState::Done) {
                stats.count_with_cause(entry.slot, now, &failure.counter, cause);
            }
            if let BotState::Open(session) = &entry.state {
                session.count_backlog(now, stats);
            }
        }
        self.stop(now);
        let end = SessionEnd::Failed(failure);
        for index in 0..self.entries.len() {
            if let BotState::Open(_) = self.entries[index].state {
                self.end(index, &end, now, stats);
            }
        }
    }

    #[cold]
    fn end(&mut self, index: usize, end: &SessionEnd, now: Time, stats: &mut ThreadStats<'_>) {
        let entry = &mut self.entries[index];
        let BotState::Open(mut session) = replace(&mut entry.state, BotState::Offline) else {
            return;
        };
        if matches!(end, SessionEnd::Left | SessionEnd::CutByStorm) {
            entry.failures_in_a_row = 0;
        }
        session.finish(end, now, stats);
        entry.history = session.history;
        let slot = entry.slot;
        match end {
            SessionEnd::Failed(failure) => {
                self.note_failure(failure, now);
                self.transport.note_failure(index, now, failure);
            }
            SessionEnd::Ambiguous(failure) if !self.stopped => {
                let waiting = (index, now + EVIDENCE_WAIT, failure.clone());
                self.ambiguous.push_back(waiting);
            }
            _ => {}
        }
        match end {
            SessionEnd::Left => {
                self.transport.close(index);
                let back = self.planner.plan.churn.map(|churn| now + churn.pause);
                self.go_offline(index, now, back);
            }
            SessionEnd::CutByStorm => {
                self.transport.abort(index);
                let back = now
                    + self
                        .planner
                        .storm_pause(slot, now, &mut self.entries[index].rng);
                self.go_offline(index, now, Some(back));
            }
            SessionEnd::Unanswered | SessionEnd::Failed(_) | SessionEnd::Ambiguous(_) => {
                self.transport.close(index);
                self.retry(index, now);
            }
        }
    }

    fn retry(&mut self, index: usize, now: Time) {
        const MAX_DOUBLINGS: u32 = 2;
        let entry = &mut self.entries[index];
        let backoff = f64::from(1 << entry.failures_in_a_row.min(MAX_DOUBLINGS));
        let factor = backoff * (0.5 + entry.rng.f64());
        entry.failures_in_a_row += 1;
        let back = |wait: Duration| now + wait.mul_f64(factor);
        self.go_offline(index, now, self.planner.plan.reconnect.map(back));
    }

    /// Keeps a bot offline until `back`. If its active period is over by then, or `back` is `None`,
    /// the bot waits for its next active period.
    fn go_offline(&mut self, index: usize, now: Time, back: Option<Time>) {
        let (entry, schedule) = (&mut self.entries[index], &self.planner.schedule);
        let start = match back {
            _ if self.stopped => None,
            Some(back) if back < entry.active_until => Some(back),
            _ => {
                let next = schedule.active_period(entry.slot.rank, entry.active_until.max(now));
                next.map(|period| {
                    entry.active_until = period.end;
                    period.start.max(now)
                })
            }
        };
        self.timers.set(index, start.unwrap_or(NEVER));
        entry.state = BotState::Offline;
        if start.is_none() {
            entry.state = BotState::Done;
            self.unfinished -= 1;
            self.finished_at = now;
        }
    }
}
