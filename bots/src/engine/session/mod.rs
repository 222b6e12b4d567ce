//! One bot on one open connection: its link and its timers.

mod ending;
mod pauses;

use std::mem::replace;
use std::ops::Range;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_base::timer_queue::NEVER;
use lagswarm_link::{DelayQueue, LinkDirection};
use lagswarm_metrics::names;

use super::assignment::BotSlot;
use super::attribution::{AmbiguousFailure, JoinHistory};
use super::failure::{BotFailure, Fault};
use super::message_tag::MessageTag;
use super::requests::Requests;
use super::stats::ThreadStats;
use crate::driver::{Bot, Context, Message, MessageFate};

/// A swarm this late has stalled: it may have kept the server waiting, or left its answers unread.
pub(super) const OWN_STALL: Duration = Duration::from_millis(250);
/// After a stop, a bot waits this long for its last answers, and again for its link to empty.
pub(super) const STOP_GRACE: Duration = Duration::from_millis(500);
/// A bot that is woken this often with no time passing is stuck.
const MAX_WAKES_AT_ONCE: u32 = 100_000;
/// A server may send one connection 5,000 messages a second, or 32 MB, and run a second ahead.
const FLOOD_US_PER_MESSAGE: u64 = 200;
const FLOOD_BYTES_PER_US: u64 = 32;
const FLOOD_BURST: Duration = Duration::from_secs(1);
/// A server that is this far ahead when the link is full has filled it by flooding.
const FLOOD_THAT_FILLS: Duration = Duration::from_millis(25);

/// The times that the plan sets for a session.
pub(super) struct SessionDeadlines {
    pub(super) join_by: Time,
    pub(super) leave_at: Time,
    /// When a storm breaks the connection.
    pub(super) cut_at: Time,
    /// The whole wait to be let in, which starts again after a stall.
    pub(super) join: Duration,
    pub(super) grace: Duration,
    pub(super) silence: Option<Duration>,
}

/// How a session ended.
pub(super) enum SessionEnd {
    Left,
    CutByStorm,
    /// The server did not let the bot in.
    Unanswered,
    Failed(BotFailure),
    Ambiguous(AmbiguousFailure),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SessionPhase {
    Joining,
    Playing,
    /// The bot waits for its last answers.
    Stopping,
    /// The bot is done; what it sent is still crossing the link.
    Closing,
}

/// The bot is the last field, so that all the others can be prefetched as one block.
#[repr(C)]
pub(super) struct BotSession<B> {
    slot: BotSlot,
    deadlines: SessionDeadlines,
    pub(super) requests: Requests,
    pub(super) down: DelayQueue<MessageTag>,
    /// When the phase is over at the latest.
    deadline: Time,
    opened: Time,
    joined_at: Time,
    /// The swarm's latest stall while this connection was open.
    stall: Option<Range<Time>>,
    last_event: Time,
    /// How often the bot has been woken at that same time.
    wakes: u32,
    last_up_delay: Option<Duration>,
    last_sent: Time,
    /// When the newest message that the bot has been given entered the downlink.
    newest_delivered: Time,
    /// Whether the swarm's kernel has dropped any bot's datagrams while this one was joining.
    may_have_kernel_drops: bool,
    /// When the bot sent its first message since it last heard from the server.
    unanswered_since: Time,
    /// When the server will count as silent.
    silent_at: Time,
    /// A leaky bucket: each message moves this time forward by its cost.
    flood_level: Time,
    /// The allowance for what piled up while the swarm itself stood still.
    pub(super) flood_excused: Duration,
    phase: SessionPhase,
    has_heard: bool,
    pub(super) history: JoinHistory,
    is_run_stopped: bool,
    /// When and why the connection was lost. The bot learns of it after what is still in the
    /// downlink.
    loss: Option<(Time, BotFailure)>,
    pub(super) bot: B,
}

impl<B: Bot> BotSession<B> {
    pub(super) fn open(
        bot: B,
        slot: BotSlot,
        deadlines: SessionDeadlines,
        history: JoinHistory,
        (up, down): (LinkDirection, LinkDirection),
        now: Time,
        stats: &mut ThreadStats<'_>,
    ) -> Self {
        let mut session = Self {
            bot,
            slot,
            requests: Requests::new(DelayQueue::new(up)),
            down: DelayQueue::new(down),
            phase: SessionPhase::Joining,
            deadline: deadlines.join_by,
            deadlines,
            opened: now,
            joined_at: now,
            stall: None,
            last_event: now,
            wakes: 0,
            last_up_delay: None,
            last_sent: now,
            newest_delivered: Time::ZERO,
            may_have_kernel_drops: false,
            unanswered_since: NEVER,
            silent_at: NEVER,
            has_heard: false,
            flood_level: Time::ZERO,
            flood_excused: Duration::ZERO,
            history,
            is_run_stopped: false,
            loss: None,
        };
        session.call(now, now, stats, B::on_open);
        session
    }

    pub(super) fn has_joined(&self) -> bool {
        self.requests.joined
    }

    /// Returns when [`step`](Self::step) has something to do.
    #[inline]
    pub(super) fn next_due(&self) -> Time {
        let (up, down) = (self.requests.up.next_arrival(), self.down.next_arrival());
        let traffic = up.min(down).min(self.requests.wake_at);
        let limit = self.deadline.min(self.silent_at).min(self.deadlines.cut_at);
        traffic.min(limit).min(self.ends_at())
    }

    /// Returns when a session that has nothing left to wait for is over.
    #[inline]
    fn ends_at(&self) -> Time {
        let sent_all = self.phase == SessionPhase::Closing && self.requests.up.is_empty();
        match &self.loss {
            _ if sent_all || self.requests.failure.is_some() => self.last_event,
            Some((time, _)) if self.down.is_empty() => self.last_event.max(*time),
            _ => NEVER,
        }
    }

    /// Does the one thing that is due at `due`.
    pub(super) fn step(
        &mut self,
        (due, now): (Time, Time),
        send: impl FnOnce(Message<'_>),
        stats: &mut ThreadStats<'_>,
    ) -> Option<SessionEnd> {
        if now - due > OWN_STALL {
            self.handle_stall(due..now);
            if self.next_due() != due {
                stats.profiles[self.slot.profile].record_lag(due, now);
                return None;
            }
        }
        if due >= self.ends_at() {
            return Some(self.exit(now));
        }
        if due != self.last_event {
            (self.last_event, self.wakes) = (due, 0);
        }
        stats.profiles[self.slot.profile].record_lag(due, now);
        if due == self.deadlines.cut_at {
            return Some(SessionEnd::CutByStorm);
        } else if due == self.requests.up.next_arrival() {
            self.transmit(now, send, stats);
        } else if due == self.down.next_arrival() {
            self.deliver(now, stats);
        } else if due == self.deadline {
            return self.expire(now, stats);
        } else if due == self.silent_at {
            self.notice_silence(now, stats);
        } else {
            self.wake(now, stats);
        }
        None
    }

    fn transmit(&mut self, now: Time, send: impl FnOnce(Message<'_>), stats: &mut ThreadStats<'_>) {
        let profile = &mut stats.profiles[self.slot.profile];
        profile.traffic.link_retransmissions += self.requests.up.link.take_retransmissions();
        let Some((in_flight, bytes)) = self.requests.up.pop() else {
            return;
        };
        let is_input = in_flight.tag.is_input && !in_flight.is_copy;
        if self.loss.is_some() {
            return profile.recorder.count(names::INPUTS_LOST, is_input.into());
        }
        send(in_flight.tag.message(bytes));
        if !in_flight.is_copy {
            profile.traffic.count_sent(in_flight.len, is_input);
        }
        (self.last_up_delay, self.last_sent) = (Some(in_flight.delay), now);
        if self.unanswered_since == NEVER {
            self.unanswered_since = now;
            self.silent_at = self
                .deadlines
                .silence
                .map_or(NEVER, |silence| now + silence);
        }
    }

    /// Takes a message from the server into the downlink.
    pub(super) fn receive(&mut self, now: Time, message: Message<'_>, stats: &mut ThreadStats<'_>) {
        let bytes = message.as_bytes().len() as u64;
        let traffic = &mut stats.profiles[self.slot.profile].traffic;
        traffic.messages_received += 1;
        traffic.bytes_received += bytes;
        (self.unanswered_since, self.silent_at) = (NEVER, NEVER);
        self.has_heard = true;
        self.check_flood(now, bytes);
        if self.phase == SessionPhase::Closing || self.requests.failure.is_some() {
            return;
        }
        let tag = MessageTag::of(message, false);
        match self.down.push(now, message.as_bytes(), tag) {
            Ok(fate) => {
                traffic.count_fate(fate);
                if fate.is_none() {
                    self.down.keep_dropped(now, message.as_bytes(), tag);
                }
            }
            Err(_) if self.flood_level > now + FLOOD_THAT_FILLS => {
                let detail = "the server sent one bot over 1 MiB at once";
                self.give_up(now, Fault::ServerFlood, detail);
            }
            Err(_) => {
                let detail = "the server sends more than a bot's emulated downlink carries";
                self.give_up(now, Fault::LinkOverflow, detail);
            }
        }
        traffic.link_retransmissions += self.down.link.take_retransmissions();
    }

    /// Gives up on a server that floods the connection.
    #[inline]
    pub(super) fn check_flood(&mut self, now: Time, bytes: u64) {
        let cost = Duration::from_micros(FLOOD_US_PER_MESSAGE.max(bytes / FLOOD_BYTES_PER_US));
        let excused = cost.min(self.flood_excused);
        self.flood_excused -= excused;
        self.flood_level = self.flood_level.max(now) + (cost - excused);
        if self.flood_level > now + FLOOD_BURST {
            let detail = "the server sent one bot over 5,000 messages or 32 MB a second";
            self.give_up(now, Fault::ServerFlood, detail);
        }
    }

    #[cold]
    fn give_up(&mut self, now: Time, fault: Fault, detail: &str) {
        self.last_event = self.last_event.max(now);
        self.requests.fail(|| fault.because(detail));
    }

    pub(super) fn handle_loss(&mut self, now: Time, failure: BotFailure) {
        self.loss.get_or_insert((now, failure));
        (self.unanswered_since, self.silent_at) = (NEVER, NEVER);
    }

    fn deliver(&mut self, now: Time, stats: &mut ThreadStats<'_>) {
        let Some((in_flight, bytes)) = self.down.pop() else {
            return;
        };
        let message = in_flight.tag.message(bytes);
        if let Some(up_delay) = (self.requests.up.last_delay).filter(|_| !in_flight.is_dropped) {
            stats.record(
                self.slot.profile,
                names::LINK_DELAY,
                up_delay + in_flight.delay,
            );
        }
        let at = self.last_event;
        let entered = at - in_flight.delay;
        self.requests.fate = match (in_flight.is_copy, entered < self.newest_delivered) {
            _ if in_flight.is_dropped => MessageFate::Dropped,
            (true, _) => MessageFate::Duplicate,
            (_, true) => MessageFate::Overtaken,
            _ => MessageFate::Delivered,
        };
        if !in_flight.is_dropped {
            self.newest_delivered = self.newest_delivered.max(entered);
        }
        let mut host = self.requests.host(&self.slot, at, stats);
        let mut context = Context::new(now, at, &mut host);
        match in_flight.is_dropped {
            true => self.bot.on_dropped(message, &mut context),
            false => self.bot.on_message(message, &mut context),
        }
        self.follow_requests(now, stats);
    }

    fn wake(&mut self, now: Time, stats: &mut ThreadStats<'_>) {
        self.requests.wake_at = NEVER;
        self.wakes += 1;
        if self.wakes > MAX_WAKES_AT_ONCE {
            let detail = "a bot keeps asking to be woken at a time that has come already";
            self.requests.failure = Some(Fault::DriverStuck.because(detail));
        } else {
            self.call(now, self.requests.wake_due, stats, B::on_wake);
        }
    }

    fn call(
        &mut self,
        now: Time,
        due: Time,
        stats: &mut ThreadStats<'_>,
        method: impl FnOnce(&mut B, &mut Context<'_>),
    ) {
        let mut host = self.requests.host(&self.slot, self.last_event, stats);
        method(&mut self.bot, &mut Context::new(now, due, &mut host));
        self.follow_requests(now, stats);
    }

    #[inline]
    fn follow_requests(&mut self, now: Time, stats: &mut ThreadStats<'_>) {
        self.requests
            .store_explanations(&self.bot, self.slot, now, stats);
        if self.phase == SessionPhase::Joining && self.requests.joined {
            self.phase = SessionPhase::Playing;
            self.deadline = self.deadlines.leave_at.max(self.last_event);
            let counter = match replace(&mut self.history.has_joined, true) {
                true => names::REJOINS,
                false => names::BOTS_JOINED,
            };
            (self.joined_at, self.requests.inputs) = (self.last_event, 0);
            stats.partial.bot_changes.push((now, 1));
            stats.count(self.slot.profile, counter);
            stats.record(self.slot.profile, names::JOIN_TIME, now - self.opened);
        }
        if self.requests.close && self.phase != SessionPhase::Closing {
            self.begin_closing(now, stats);
        }
    }

    #[cold]
    fn begin_closing(&mut self, now: Time, stats: &mut ThreadStats<'_>) {
        self.phase = SessionPhase::Closing;
        self.call(now, self.last_event, stats, B::on_leave);
        self.deadline = self.last_event + self.deadlines.grace;
        self.requests.wake_at = NEVER;
        drop(self.down.clear());
    }
}
