//! The bots of one worker or one virtual world, from their first connection to their last.
//!
//! It does no I/O and reads no clock: a runner calls `step` when `next_due` comes, passes on what
//! happens through `handle_*`, and carries out what the swarm asks of its [`Wire`].

mod prefetch;

use std::mem::replace;
use std::time::Duration;

use fastrand::Rng;
use lagswarm_base::time::Time;

use super::agenda::{Agenda, NEVER};
use super::failure::{Failure, Fault};
use super::roster::Seat;
use super::script::Script;
use super::session::{Exit, Session};
use super::tally::{Part, Tally, blot_out};
use super::wire::Wire;
use crate::driver::{Bot, Driver, HttpResponse, Message};

pub(super) struct Swarm<'a, D: Driver> {
    script: &'a Script<'a>,
    driver: &'a D,
    slots: Vec<Slot<D::Bot>>,
    agenda: Agenda,
    /// Slots that are not `Done`.
    busy: usize,
    finished_at: Time,
    stopped: bool,
}

struct Slot<B> {
    seat: Seat,
    state: State<B>,
    /// For churn and for the waits between sessions.
    rng: Rng,
    /// When the plan stops wanting this bot, for now.
    stay_end: Time,
    sessions: u32,
    failures_in_a_row: u32,
    has_started: bool,
    has_joined: bool,
    was_ignored: bool,
}

enum State<B> {
    Away,
    /// Logging in, or connecting, since this time.
    Connecting(Box<B>, Time),
    Open(Box<Session<B>>),
    Done,
}

impl<'a, D: Driver> Swarm<'a, D> {
    pub(super) fn new(
        script: &'a Script<'a>,
        driver: &'a D,
        seats: impl Iterator<Item = Seat>,
    ) -> Self {
        let slot = |seat| Slot {
            seat,
            state: State::Away,
            rng: script.rng(seat),
            stay_end: Time::ZERO,
            sessions: 0,
            failures_in_a_row: 0,
            has_started: false,
            has_joined: false,
            was_ignored: false,
        };
        let slots: Vec<_> = seats.map(slot).collect();
        let mut swarm = Self {
            script,
            driver,
            agenda: Agenda::new(slots.len()),
            busy: slots.len(),
            slots,
            finished_at: Time::ZERO,
            stopped: false,
        };
        for slot in 0..swarm.slots.len() {
            swarm.rest(slot, Time::ZERO, Some(Time::ZERO));
        }
        swarm
    }

    /// When [`step`](Self::step) has something to do; [`NEVER`] if nothing is planned.
    #[inline]
    pub(super) fn next_due(&self) -> Time {
        self.agenda.first().0
    }

    /// Whose turn that is.
    #[inline]
    pub(super) fn next_slot(&self) -> usize {
        self.agenda.first().1
    }

    pub(super) fn is_done(&self) -> bool {
        self.busy == 0
    }

    /// Adds the swarm's present state to a part.
    pub(super) fn describe(&self, part: &mut Part) {
        let in_game = |slot: &&Slot<D::Bot>| matches!(&slot.state, State::Open(session) if session.has_joined());
        part.bots += self.slots.iter().filter(in_game).count() as u32;
        part.busy += u32::from(!self.is_done());
        part.finished_at = part.finished_at.max(self.finished_at);
    }

    /// Does the one thing that is due next, which must be due by `now`.
    #[inline]
    pub(super) fn step(&mut self, now: Time, wire: &mut impl Wire, tally: &mut Tally<'_>) {
        let (due, slot) = self.agenda.first();
        match &mut self.slots[slot].state {
            State::Open(session) => match session.step((due, now), slot, wire, tally) {
                None => self.agenda.set(slot, session.next_due()),
                Some(exit) => self.end(slot, &exit, now, wire, tally),
            },
            _ => self.start(slot, (due, now), wire, tally),
        }
    }

    fn start(
        &mut self,
        index: usize,
        (due, now): (Time, Time),
        wire: &mut impl Wire,
        tally: &mut Tally<'_>,
    ) {
        let slot = &mut self.slots[index];
        tally.sheets[slot.seat.profile].record_lag(due, now);
        if !replace(&mut slot.has_started, true) {
            tally.count(slot.seat.profile, "bots_started");
        }
        let mut bot = Box::new(
            self.driver
                .bot(&self.script.bot_info(slot.seat, slot.sessions)),
        );
        let login = bot.login(self.script.target(slot.seat));
        slot.state = State::Connecting(bot, now);
        self.agenda.set(index, NEVER);
        match login {
            Some(request) => wire.login(index, request, self.script.connect_by(now, slot.stay_end)),
            None => self.connect(index, now, wire),
        }
    }

    fn connect(&mut self, index: usize, now: Time, wire: &mut impl Wire) {
        let slot = &mut self.slots[index];
        if let State::Connecting(bot, since) = &mut slot.state {
            *since = now;
            let mut handshake = self.script.handshake(slot.seat);
            bot.on_connect(&mut handshake);
            wire.connect(index, handshake, self.script.connect_by(now, slot.stay_end));
        }
    }

    /// A failure is for [`handle_refusal`](Self::handle_refusal).
    pub(super) fn handle_login(
        &mut self,
        index: usize,
        now: Time,
        response: &HttpResponse,
        wire: &mut impl Wire,
        tally: &mut Tally<'_>,
    ) -> Result<(), Failure> {
        let slot = &mut self.slots[index];
        if let State::Connecting(bot, since) = &mut slot.state {
            tally.record(slot.seat.profile, "login_time", now - *since);
            bot.on_login(response)
                .map_err(|why| Fault::LoginAnswer.because(blot_out(&why, &bot.secrets())))?;
            self.connect(index, now, wire);
        }
        Ok(())
    }

    /// A login or a connection attempt has failed.
    pub(super) fn handle_refusal(
        &mut self,
        index: usize,
        now: Time,
        failure: &Failure,
        tally: &mut Tally<'_>,
    ) {
        let slot = &mut self.slots[index];
        if matches!(slot.state, State::Connecting(..)) {
            tally.fail(slot.seat.profile, (now, slot.seat.id), failure);
            self.retry(index, now);
        }
    }

    pub(super) fn handle_open(&mut self, index: usize, now: Time, tally: &mut Tally<'_>) {
        let slot = &mut self.slots[index];
        let State::Connecting(bot, since) = replace(&mut slot.state, State::Away) else {
            unreachable!("a wire opens only what it was asked to, and not after an abort");
        };
        tally.record(slot.seat.profile, "connect_time", now - since);
        let terms = self.script.terms(
            slot.seat,
            now..slot.stay_end,
            !slot.has_joined,
            &mut slot.rng,
        );
        let link = self.script.link(slot.seat, slot.sessions);
        let mut session = Box::new(Session::open(*bot, slot.seat, terms, link, now, tally));
        session.was_ignored = slot.was_ignored;
        self.agenda.set(index, session.next_due());
        slot.sessions += 1;
        slot.state = State::Open(session);
    }

    #[inline]
    pub(super) fn handle_message(
        &mut self,
        slot: usize,
        now: Time,
        message: Message<'_>,
        tally: &mut Tally<'_>,
    ) {
        if let State::Open(session) = &mut self.slots[slot].state {
            session.receive(now, message, tally);
            self.agenda.set(slot, session.next_due());
        }
    }

    /// No socket was read for this long, so what comes next may be a backlog and no flood.
    pub(super) fn handle_stall(&mut self, length: Duration) {
        for slot in &mut self.slots {
            if let State::Open(session) = &mut slot.state {
                session.flood_excused += length;
            }
        }
    }

    /// Traffic that is no message, such as a WebSocket ping.
    pub(super) fn handle_control(&mut self, slot: usize, now: Time) {
        if let State::Open(session) = &mut self.slots[slot].state {
            session.meter(now, 0);
            self.agenda.set(slot, session.next_due());
        }
    }

    /// An open connection has ended from the other side.
    pub(super) fn handle_loss(&mut self, slot: usize, now: Time, failure: Failure) {
        if let State::Open(session) = &mut self.slots[slot].state {
            session.lose(now, failure);
            self.agenda.set(slot, session.next_due());
        }
    }

    /// Has every bot leave soon. From here on, no failure is counted.
    pub(super) fn stop(&mut self, now: Time, wire: &mut impl Wire) {
        self.stopped = true;
        for slot in 0..self.slots.len() {
            match &mut self.slots[slot].state {
                State::Open(session) => {
                    session.hurry(now);
                    self.agenda.set(slot, session.next_due());
                }
                State::Away | State::Connecting(..) => {
                    wire.abort(slot);
                    self.rest(slot, now, None);
                }
                State::Done => {}
            }
        }
    }

    /// Ends every session at once, for a swarm that is too far behind to finish in good order.
    pub(super) fn abandon(&mut self, now: Time, wire: &mut impl Wire, tally: &mut Tally<'_>) {
        let was_stopped = self.stopped;
        self.stop(now, wire);
        let detail = "the swarm was too far behind its schedule to finish";
        let behind = Fault::FellBehind.because(detail);
        for slot in 0..self.slots.len() {
            if let Slot {
                seat,
                state: State::Open(_),
                ..
            } = &self.slots[slot]
            {
                if !was_stopped {
                    tally.fail(seat.profile, (now, seat.id), &behind);
                }
                self.end(slot, &Exit::Left, now, wire, tally);
            }
        }
    }

    #[cold]
    fn end(
        &mut self,
        index: usize,
        exit: &Exit,
        now: Time,
        wire: &mut impl Wire,
        tally: &mut Tally<'_>,
    ) {
        let slot = &mut self.slots[index];
        let State::Open(mut session) = replace(&mut slot.state, State::Away) else {
            return;
        };
        slot.has_joined |= session.has_joined();
        if matches!(exit, Exit::Left | Exit::Cut) {
            slot.failures_in_a_row = 0;
        }
        session.finish(exit, now, self.stopped, tally);
        slot.was_ignored = session.was_ignored;
        match exit {
            Exit::Left => {
                wire.close(index);
                let back = self.script.plan.churn.map(|churn| now + churn.pause);
                self.rest(index, now, back);
            }
            Exit::Cut => {
                wire.abort(index);
                let back = now + self.script.storm_pause(slot.seat, now, &mut slot.rng);
                self.rest(index, now, Some(back));
            }
            Exit::Unanswered | Exit::Failed(_) => {
                wire.close(index);
                self.retry(index, now);
            }
        }
    }

    fn retry(&mut self, index: usize, now: Time) {
        const MAX_DOUBLINGS: u32 = 2;
        let slot = &mut self.slots[index];
        let factor =
            f64::from(1 << slot.failures_in_a_row.min(MAX_DOUBLINGS)) * (0.5 + slot.rng.f64());
        slot.failures_in_a_row += 1;
        let back = |wait: Duration| now + wait.mul_f64(factor);
        self.rest(index, now, self.script.plan.reconnect.map(back));
    }

    /// Leaves a slot empty until `back`. If its stay is over by then, or there is no such time, it
    /// waits for its next stay.
    fn rest(&mut self, index: usize, now: Time, back: Option<Time>) {
        let slot = &mut self.slots[index];
        let start = match back {
            _ if self.stopped => None,
            Some(back) if back < slot.stay_end => Some(back),
            _ => self
                .script
                .timeline
                .stay(slot.seat.rank, slot.stay_end.max(now))
                .map(|stay| {
                    slot.stay_end = stay.end;
                    stay.start.max(now)
                }),
        };
        self.agenda.set(index, start.unwrap_or(NEVER));
        slot.state = State::Away;
        if start.is_none() {
            slot.state = State::Done;
            self.busy -= 1;
            self.finished_at = now;
        }
    }
}
