//! One match and its bots on a virtual clock.

use std::collections::VecDeque;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_net::{ConnectionId, Outbox, ServerCore};

use super::agenda::NEVER;
use super::failure::{Failure, Fault};
use super::swarm::Swarm;
use super::tally::{Part, Tally};
use super::wire::Wire;
use crate::driver::{Driver, Handshake, HttpRequest, Message};

/// The Unix time at which every virtual run begins. The server's clock counts from 1970, as it
/// does in a live run.
pub const VIRTUAL_EPOCH: Duration = Duration::from_secs(1_700_000_000);

pub(super) struct World<'a, D: Driver, S> {
    swarm: Swarm<'a, D>,
    wire: DirectWire<S>,
}

/// Hands messages straight to the server, and keeps its answers until the swarm can take them.
struct DirectWire<S> {
    server: S,
    now: Time,
    is_open: Vec<bool>,
    news: News,
}

#[derive(Default)]
struct News {
    events: VecDeque<(usize, Event)>,
    bytes: Vec<u8>,
}

enum Event {
    Opened,
    Refused(Failure),
    /// So many of the bytes.
    Message(usize),
    Lost(Failure),
}

impl<'a, D: Driver, S: ServerCore> World<'a, D, S> {
    pub(super) fn new(swarm: Swarm<'a, D>, bots: usize, server: S) -> Self {
        let wire = DirectWire {
            server,
            now: Time::ZERO,
            is_open: vec![false; bots],
            news: News::default(),
        };
        Self { swarm, wire }
    }

    /// Does everything that is due before `end`. The server rests once the last bot has gone.
    pub(super) fn run_until(&mut self, end: Time, tally: &mut Tally<'_>) {
        while !self.swarm.is_done() {
            let deadline = self.wire.server.next_deadline();
            let tick = deadline.map_or(NEVER, |deadline| deadline - VIRTUAL_EPOCH);
            let now = tick.min(self.swarm.next_due()).max(self.wire.now);
            if now >= end {
                break;
            }
            self.wire.now = now;
            if tick <= now {
                self.wire
                    .server
                    .handle_deadline(now + VIRTUAL_EPOCH, &mut self.wire.news);
            } else {
                self.swarm.step(now, &mut self.wire, tally);
            }
            self.pass_on_news(tally);
        }
    }

    #[inline]
    fn pass_on_news(&mut self, tally: &mut Tally<'_>) {
        let DirectWire { now, news, .. } = &mut self.wire;
        let mut bytes = news.bytes.as_slice();
        while let Some((slot, event)) = news.events.pop_front() {
            match event {
                Event::Opened => self.swarm.handle_open(slot, *now, tally),
                Event::Refused(failure) => self.swarm.handle_refusal(slot, *now, &failure, tally),
                Event::Lost(failure) => self.swarm.handle_loss(slot, *now, failure),
                Event::Message(len) => {
                    let (message, rest) = bytes.split_at(len);
                    self.swarm
                        .handle_message(slot, *now, Message::Binary(message), tally);
                    bytes = rest;
                }
            }
        }
        news.bytes.clear();
    }

    pub(super) fn stop(&mut self, now: Time) {
        self.swarm.stop(now, &mut self.wire);
    }

    /// Adds the world's state, and what its server has measured, to a part.
    pub(super) fn report(&mut self, part: &mut Part) {
        self.swarm.describe(part);
        part.servers.push(self.wire.server.take_measurements());
    }
}

impl Outbox for News {
    fn send(&mut self, connection: ConnectionId, parts: &[&[u8]]) {
        let before = self.bytes.len();
        for part in parts {
            self.bytes.extend_from_slice(part);
        }
        let event = Event::Message(self.bytes.len() - before);
        self.events.push_back((connection.0 as usize, event));
    }
}

impl<S: ServerCore> Wire for DirectWire<S> {
    fn login(&mut self, slot: usize, _: HttpRequest, _: Time) {
        let failure = Fault::VirtualLogin.because("a virtual run has no HTTP to log in with");
        self.news.events.push_back((slot, Event::Refused(failure)));
    }

    fn connect(&mut self, slot: usize, _: Handshake, _: Time) {
        self.is_open[slot] = true;
        self.news.events.push_back((slot, Event::Opened));
    }

    #[inline]
    fn send(&mut self, slot: usize, message: Message<'_>) {
        let (now, connection) = (self.now + VIRTUAL_EPOCH, ConnectionId(slot as u32));
        if let Err(reason) =
            self.server
                .handle_message(now, connection, message.as_bytes(), &mut self.news)
        {
            self.abort(slot);
            let detail = format!("the server closed the connection: {}", reason.as_ref());
            let failure = Failure::disconnect(reason.as_ref(), detail);
            self.news.events.push_back((slot, Event::Lost(failure)));
        }
    }

    fn close(&mut self, slot: usize) {
        self.abort(slot);
    }

    fn abort(&mut self, slot: usize) {
        if std::mem::take(&mut self.is_open[slot]) {
            self.server.handle_disconnect(ConnectionId(slot as u32));
        }
    }
}
