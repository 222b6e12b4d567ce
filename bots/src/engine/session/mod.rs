//! One bot on one open connection: its link and its timers.

mod ending;
mod prefetch;

use std::time::Duration;

use lagswarm_base::time::Time;

pub(super) use self::ending::{Exit, OWN_STALL, STOP_GRACE};
use super::agenda::NEVER;
use super::call::Requests;
use super::failure::{Failure, Fault};
use super::pipe::Pipe;
use super::roster::Seat;
use super::tally::Tally;
use super::wire::Wire;
use crate::driver::{Bot, Context, Message};
use lagswarm_link::LinkDirection;

/// A bot that is woken this often with no time passing is stuck.
const MAX_WAKES_AT_ONCE: u32 = 100_000;
/// A server may send one connection 5,000 messages a second, or 32 MB, and run a second ahead.
const FLOOD_US_PER_MESSAGE: u64 = 200;
const FLOOD_BYTES_PER_US: u64 = 32;
const FLOOD_BURST: Duration = Duration::from_secs(1);
/// A server that is this far ahead when the link is full has filled it by flooding.
const FLOOD_THAT_FILLS: Duration = Duration::from_millis(25);
/// A server may give up on a connection that has said nothing for this long.
const MUTE: Duration = Duration::from_secs(1);

/// The times that the plan sets for a session.
pub(super) struct Terms {
    pub(super) join_by: Time,
    pub(super) leave_at: Time,
    /// When a storm breaks the connection.
    pub(super) cut_at: Time,
    pub(super) grace: Duration,
    pub(super) silence: Option<Duration>,
    /// Whether no earlier session of this bot was let in.
    pub(super) is_first: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Joining,
    Playing,
    /// The bot waits for its last answers.
    Stopping,
    /// The bot is done; what it sent is still crossing the link.
    Closing,
}

/// In this order, so that all but the bot can be fetched as one.
#[repr(C)]
pub(super) struct Session<B> {
    seat: Seat,
    terms: Terms,
    requests: Requests,
    down: Pipe,
    /// When the step is over at the latest.
    deadline: Time,
    opened: Time,
    /// The time of the last event, and how many wakes have come at it.
    clock: (Time, u32),
    last_up_delay: Option<Duration>,
    /// When the first message went out that nothing has followed from the server.
    unanswered_since: Time,
    /// When that becomes a silence.
    silent_at: Time,
    flood_level: Time,
    /// The allowance for what piled up while the swarm itself stood still.
    pub(super) flood_excused: Duration,
    step: Step,
    has_heard: bool,
    /// Whether this bot counts in `bots_ignored` already, from this session or an earlier one.
    pub(super) was_ignored: bool,
    /// Whether the run was stopped.
    hurried: bool,
    /// The connection has gone. The bot learns of it after what is still in the downlink.
    loss: Option<(Time, Failure)>,
    bot: B,
}

impl<B: Bot> Session<B> {
    pub(super) fn open(
        bot: B,
        seat: Seat,
        terms: Terms,
        (up, down): (LinkDirection, LinkDirection),
        now: Time,
        tally: &mut Tally<'_>,
    ) -> Self {
        let mut session = Self {
            bot,
            seat,
            requests: Requests::new(Pipe::new(up)),
            down: Pipe::new(down),
            step: Step::Joining,
            deadline: terms.join_by,
            terms,
            opened: now,
            clock: (now, 0),
            last_up_delay: None,
            unanswered_since: NEVER,
            silent_at: NEVER,
            has_heard: false,
            flood_level: Time::ZERO,
            flood_excused: Duration::ZERO,
            was_ignored: false,
            hurried: false,
            loss: None,
        };
        session.call(now, now, tally, B::on_open);
        session
    }

    pub(super) fn has_joined(&self) -> bool {
        self.requests.joined
    }

    /// When [`step`](Self::step) has something to do.
    #[inline]
    pub(super) fn next_due(&self) -> Time {
        let Requests { up, wake_at, .. } = &self.requests;
        let traffic = up
            .next_arrival()
            .min(self.down.next_arrival())
            .min(*wake_at);
        let limit = self.deadline.min(self.silent_at).min(self.terms.cut_at);
        traffic.min(limit).min(self.ends_at())
    }

    /// When a session that has nothing left to wait for is over.
    #[inline]
    fn ends_at(&self) -> Time {
        let sent_all = self.step == Step::Closing && self.requests.up.is_empty();
        match &self.loss {
            _ if sent_all || self.requests.failure.is_some() => self.clock.0,
            Some((time, _)) if self.down.is_empty() => self.clock.0.max(*time),
            _ => NEVER,
        }
    }

    /// Does the one thing that is due at `due`.
    pub(super) fn step(
        &mut self,
        (due, now): (Time, Time),
        slot: usize,
        wire: &mut impl Wire,
        tally: &mut Tally<'_>,
    ) -> Option<Exit> {
        if due >= self.ends_at() {
            return Some(self.exit());
        }
        if due != self.clock.0 {
            self.clock = (due, 0);
        }
        tally.sheets[self.seat.profile].record_lag(due, now);
        if due == self.terms.cut_at {
            return Some(Exit::Cut);
        } else if due == self.requests.up.next_arrival() {
            self.transmit(now, slot, wire, tally);
        } else if due == self.down.next_arrival() {
            self.deliver(now, tally);
        } else if due == self.deadline {
            return self.expire(now, tally);
        } else if due == self.silent_at {
            self.notice_silence(now, tally);
        } else {
            self.wake(now, tally);
        }
        None
    }

    fn transmit(&mut self, now: Time, slot: usize, wire: &mut impl Wire, tally: &mut Tally<'_>) {
        let sheet = &mut tally.sheets[self.seat.profile];
        sheet.traffic.link_retransmissions += self.requests.up.take_retransmissions();
        let Some((parcel, message)) = self.requests.up.pop() else {
            return;
        };
        if self.loss.is_some() {
            return sheet.recorder.count("inputs_lost", parcel.is_input.into());
        }
        wire.send(slot, message);
        sheet.traffic.messages_sent += 1;
        sheet.traffic.bytes_sent += parcel.len as u64;
        sheet.traffic.inputs_sent += u64::from(parcel.is_input);
        self.last_up_delay = Some(parcel.delay);
        if self.unanswered_since == NEVER {
            self.unanswered_since = now;
            self.silent_at = self.terms.silence.map_or(NEVER, |silence| now + silence);
        }
    }

    /// Takes a message from the server into the downlink.
    pub(super) fn receive(&mut self, now: Time, message: Message<'_>, tally: &mut Tally<'_>) {
        let bytes = message.as_bytes().len() as u64;
        let traffic = &mut tally.sheets[self.seat.profile].traffic;
        traffic.messages_received += 1;
        traffic.bytes_received += bytes;
        (self.unanswered_since, self.silent_at) = (NEVER, NEVER);
        self.has_heard = true;
        self.meter(now, bytes);
        if self.step == Step::Closing || self.requests.failure.is_some() {
            return;
        }
        if self.down.push(now, message, false).is_err() {
            let (fault, detail) = if self.flood_level > now + FLOOD_THAT_FILLS {
                (
                    Fault::ServerFlood,
                    "the server sent one bot over 1 MiB at once",
                )
            } else {
                (
                    Fault::LinkOverflow,
                    "the server sends more than a bot's emulated downlink carries",
                )
            };
            self.give_up(now, fault, detail);
        }
        traffic.link_retransmissions += self.down.take_retransmissions();
    }

    /// Gives up on a server that floods the connection.
    #[inline]
    pub(super) fn meter(&mut self, now: Time, bytes: u64) {
        let cost = Duration::from_micros(FLOOD_US_PER_MESSAGE.max(bytes / FLOOD_BYTES_PER_US));
        let excused = cost.min(self.flood_excused);
        self.flood_excused -= excused;
        self.flood_level = self.flood_level.max(now) + (cost - excused);
        if self.flood_level > now + FLOOD_BURST {
            self.give_up(
                now,
                Fault::ServerFlood,
                "the server sent one bot over 5,000 messages or 32 MB a second",
            );
        }
    }

    #[cold]
    fn give_up(&mut self, now: Time, fault: Fault, detail: &str) {
        self.clock.0 = self.clock.0.max(now);
        self.requests
            .failure
            .get_or_insert_with(|| fault.because(detail));
    }

    pub(super) fn lose(&mut self, now: Time, mut failure: Failure) {
        // The handshake does not cross the link, so it gets through an outage that holds all else.
        let is_held = self.last_up_delay.is_none() && now < self.requests.up.next_arrival();
        let is_mute = is_held && !self.requests.up.is_empty() && now - self.opened >= MUTE;
        if is_mute && failure.may_be_impatience() {
            failure = Fault::LinkOutage.because(format!(
                "the emulated link held a bot's first message, and then: {}",
                failure.detail
            ));
        }
        self.loss.get_or_insert((now, failure));
        (self.unanswered_since, self.silent_at) = (NEVER, NEVER);
    }

    fn deliver(&mut self, now: Time, tally: &mut Tally<'_>) {
        let Some((parcel, message)) = self.down.pop() else {
            return;
        };
        if let Some(up_delay) = self.last_up_delay {
            tally.record(self.seat.profile, "link_delay", up_delay + parcel.delay);
        }
        let at = self.clock.0;
        let mut call = self.requests.call(&self.seat, at, tally);
        self.bot.on_message(message, &mut call.context(now, at));
        self.follow_requests(now, tally);
    }

    fn wake(&mut self, now: Time, tally: &mut Tally<'_>) {
        self.requests.wake_at = NEVER;
        self.clock.1 += 1;
        if self.clock.1 > MAX_WAKES_AT_ONCE {
            let detail = "a bot keeps asking to be woken at a time that has come already";
            self.requests.failure = Some(Fault::DriverStuck.because(detail));
        } else {
            self.call(now, self.requests.wake_due, tally, B::on_wake);
        }
    }

    fn call(
        &mut self,
        now: Time,
        due: Time,
        tally: &mut Tally<'_>,
        method: impl FnOnce(&mut B, &mut Context<'_>),
    ) {
        let mut call = self.requests.call(&self.seat, self.clock.0, tally);
        method(&mut self.bot, &mut call.context(now, due));
        self.follow_requests(now, tally);
    }

    #[inline]
    fn follow_requests(&mut self, now: Time, tally: &mut Tally<'_>) {
        if self.step == Step::Joining && self.requests.joined {
            self.step = Step::Playing;
            self.deadline = self.terms.leave_at.max(self.clock.0);
            let counter = if self.terms.is_first {
                "bots_joined"
            } else {
                "rejoins"
            };
            tally.count(self.seat.profile, counter);
            tally.record(self.seat.profile, "join_time", now - self.opened);
        }
        if self.requests.close && self.step != Step::Closing {
            self.begin_closing();
        }
    }

    fn begin_closing(&mut self) {
        self.step = Step::Closing;
        self.deadline = self.clock.0 + self.terms.grace;
        self.requests.wake_at = NEVER;
        self.down.clear();
    }
}
