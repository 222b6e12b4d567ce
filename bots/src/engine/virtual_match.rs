//! One match and its bots on a virtual clock.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_base::timer_queue::NEVER;
use lagswarm_net::{Cause, ConnectionId, Outbox, ServerCore};

use super::assignment::BotSlot;
use super::factory::BotFactory;
use super::failure::{BotFailure, Fault};
use super::planner::BotPlanner;
use super::stats::ThreadStats;
use super::swarm::BotSwarm;
use super::transport::BotTransport;
use crate::driver::{Handshake, HttpRequest, Message};

/// The Unix time at which every virtual run begins. The server's clock counts from 1970, as it
/// does in a live run.
pub const VIRTUAL_EPOCH: Duration = Duration::from_secs(1_700_000_000);

pub(super) type VirtualMatch<'a, D, S> = BotSwarm<'a, D, InProcessTransport<S>>;

/// Hands messages straight to the server, and keeps its answers until the swarm can take them.
pub(super) struct InProcessTransport<S> {
    server: S,
    now: Time,
    is_open: Vec<bool>,
    pending: PendingEvents,
    /// The swarm's stall, until it is over.
    stall: Range<Time>,
    /// This is [`NEVER`] unless a crash is still to come.
    crash_at: Time,
    has_crashed: bool,
}

#[derive(Default)]
struct PendingEvents {
    events: VecDeque<(usize, PendingEvent)>,
    bytes: Vec<u8>,
}

enum PendingEvent {
    Opened,
    Refused(BotFailure),
    /// The message is the next so many of the pending bytes.
    Message(usize),
    Lost(BotFailure),
}

impl<'a, D: BotFactory, S: ServerCore> VirtualMatch<'a, D, S> {
    pub(super) fn start(
        planner: &'a BotPlanner<'a>,
        driver: &'a D,
        slots: &[BotSlot],
        server: S,
    ) -> Self {
        let faults = &planner.plan.faults;
        let transport = InProcessTransport {
            server,
            now: Time::ZERO,
            is_open: vec![false; slots.len()],
            pending: PendingEvents::default(),
            stall: match faults.swarm_stall.is_empty() {
                true => NEVER..NEVER,
                false => faults.swarm_stall.clone(),
            },
            crash_at: faults.server_crash.unwrap_or(NEVER),
            has_crashed: false,
        };
        Self::new(planner, driver, slots, transport)
    }

    /// Does everything that is due before `end`, and records the match's state and its server's
    /// measurements. The server stops ticking once the last bot has left.
    pub(super) fn run_interval(&mut self, end: Time, stats: &mut ThreadStats<'_>) {
        while !self.is_done() {
            let (tick, stall) = (self.transport.next_tick(), self.transport.stall.clone());
            let step = match self.next_due() {
                due if due < stall.start => due,
                _ => stall.end,
            };
            let crash = self.transport.crash_at;
            let now = tick.min(step).min(crash).max(self.transport.now);
            if now >= end {
                break;
            }
            self.transport.now = now;
            if now == stall.end {
                self.transport.stall = NEVER..NEVER;
                stats.record_stall(&stall);
                self.handle_stall(&stall);
            } else if now == crash {
                self.transport.crash();
            } else if tick <= now {
                let InProcessTransport {
                    server, pending, ..
                } = &mut self.transport;
                server.handle_deadline(now + VIRTUAL_EPOCH, pending);
            } else {
                self.step(now, stats);
            }
            if !self.transport.pending.events.is_empty() && !stall.contains(&now) {
                self.handle_pending(now, stats);
            }
        }
        if self.transport.stall.start < end && !self.is_done() {
            stats.record_stall(&self.transport.stall);
        }
        self.record_state(end, stats);
        let measured = self.transport.server.take_measurements();
        stats.partial.servers.push(measured);
    }

    fn handle_pending(&mut self, now: Time, stats: &mut ThreadStats<'_>) {
        let mut bytes = std::mem::take(&mut self.transport.pending.bytes);
        let mut unread = bytes.as_slice();
        while let Some((index, event)) = self.transport.pending.events.pop_front() {
            match event {
                PendingEvent::Opened => self.handle_open(index, now, stats),
                PendingEvent::Refused(failure) => {
                    self.handle_refusal(index, now, &failure, stats);
                }
                PendingEvent::Lost(failure) => {
                    self.with_session(index, |it| it.handle_loss(now, failure))
                }
                PendingEvent::Message(len) => {
                    let message = Message::Binary(&unread[..len]);
                    self.with_session(index, |session| session.receive(now, message, stats));
                    unread = &unread[len..];
                }
            }
        }
        // The buffer goes back, so that its memory is used again.
        bytes.clear();
        self.transport.pending.bytes = bytes;
    }
}

impl<S: ServerCore> InProcessTransport<S> {
    fn next_tick(&self) -> Time {
        let deadline = self.server.next_deadline().filter(|_| !self.has_crashed);
        deadline.map_or(NEVER, |deadline| deadline - VIRTUAL_EPOCH)
    }

    fn crash(&mut self) {
        (self.crash_at, self.has_crashed) = (NEVER, true);
        for (index, is_open) in self.is_open.iter_mut().enumerate() {
            if std::mem::take(is_open) {
                let failure = Fault::Reset.because("the connection broke");
                self.pending.push(index, PendingEvent::Lost(failure));
            }
        }
    }
}

impl PendingEvents {
    fn push(&mut self, index: usize, event: PendingEvent) {
        self.events.push_back((index, event));
    }
}

impl Outbox for PendingEvents {
    fn send(&mut self, connection: ConnectionId, parts: &[&[u8]]) {
        let before = self.bytes.len();
        for part in parts {
            self.bytes.extend_from_slice(part);
        }
        let event = PendingEvent::Message(self.bytes.len() - before);
        self.push(connection.0 as usize, event);
    }
}

impl<S: ServerCore> BotTransport for InProcessTransport<S> {
    fn login(&mut self, index: usize, _: HttpRequest, _: Time) {
        let failure = Fault::VirtualLogin.because("a virtual run has no HTTP to log in with");
        self.pending.push(index, PendingEvent::Refused(failure));
    }

    fn connect(&mut self, index: usize, _: Handshake, _: Time) {
        if self.has_crashed {
            let failure = BotFailure::to_connect(Cause::Refused, "connection refused".into());
            return self.pending.push(index, PendingEvent::Refused(failure));
        }
        self.is_open[index] = true;
        self.pending.push(index, PendingEvent::Opened);
    }

    #[inline]
    fn send(&mut self, index: usize, message: Message<'_>) {
        let (now, connection) = (self.now + VIRTUAL_EPOCH, ConnectionId(index as u32));
        let (bytes, outbox) = (message.as_bytes(), &mut self.pending);
        if let Err(reason) = self.server.handle_message(now, connection, bytes, outbox) {
            self.abort(index);
            let detail = format!("the server closed the connection: {}", reason.as_ref());
            let failure = BotFailure::disconnect(reason.as_ref(), detail);
            self.pending.push(index, PendingEvent::Lost(failure));
        }
    }

    fn close(&mut self, index: usize) {
        self.abort(index);
    }

    fn abort(&mut self, index: usize) {
        if std::mem::take(&mut self.is_open[index]) {
            self.server.handle_disconnect(ConnectionId(index as u32));
        }
    }
}
