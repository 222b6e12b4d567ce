//! The UDP sockets of one worker's bots.

use std::io::{self, ErrorKind};
use std::mem::replace;
use std::net::SocketAddr;
use std::time::Instant;

use lagswarm_base::prefetch::Hop;
use lagswarm_net::{
    Cause, ConnectError, DatagramEvent, DatagramSet, LocalAddress, MAX_UDP_PAYLOAD, Waker,
};

use super::connect::Destination;
use super::sockets::{BotSockets, Incoming};
use crate::driver::Message;
use crate::engine::assignment::BotSlot;
use crate::engine::failure::{BotFailure, Fault};
use crate::engine::plan::MAX_BOTS;

pub(super) struct UdpSockets {
    sockets: DatagramSet,
    /// What errors put before a server's address.
    scheme: &'static str,
    bots: Vec<UdpBot>,
    /// Whether anything has come for each bot since it was opened.
    has_heard: Vec<bool>,
    /// What the next read gives, if it is known already.
    pending: Option<Incoming>,
}

struct UdpBot {
    /// It picks the bot's next address on loopback. No other bot or session has the same.
    number: u64,
    peer: Option<SocketAddr>,
}

impl UdpSockets {
    pub(super) fn new(slots: &[BotSlot], scheme: &'static str) -> io::Result<Self> {
        let closed = |slot: &BotSlot| UdpBot {
            number: slot.id.into(),
            peer: None,
        };
        Ok(Self {
            sockets: DatagramSet::new(slots.len())?,
            scheme,
            bots: slots.iter().map(closed).collect(),
            has_heard: vec![false; slots.len()],
            pending: None,
        })
    }

    fn end(&mut self, index: usize, failure: BotFailure) -> Incoming {
        self.close(index);
        let detail = failure.detail.clone();
        Incoming::Ended(index, (failure, detail).into())
    }

    fn failure(&self, index: usize, error: &io::Error) -> BotFailure {
        let ConnectError { cause, mut detail } = error.into();
        if error.kind() == ErrorKind::ConnectionRefused {
            detail = "nothing listens on that UDP port".into();
        }
        if cause == Cause::BadRequest {
            detail = format!(
                "a bot sent a message of over {MAX_UDP_PAYLOAD} bytes, which no datagram holds"
            );
        }
        let peer = self.bots[index]
            .peer
            .map(|peer| format!("{}://{peer}: ", self.scheme));
        let detail = peer.unwrap_or_default() + &detail;
        match self.has_heard[index] && !cause.is_local() {
            true => Fault::Reset.because(format!("the server has gone: {detail}")),
            false => BotFailure::to_connect(cause, detail),
        }
    }
}

impl BotSockets for UdpSockets {
    fn waker(&self) -> Waker {
        self.sockets.waker()
    }

    fn open(&mut self, index: usize, to: Destination, _: bool) -> Result<(), BotFailure> {
        let Destination::Udp(peer, source) = to else {
            unreachable!("a run has one transport");
        };
        let bot = &mut self.bots[index];
        let local = source.filter(|it| !it.is_unspecified()).map_or(
            LocalAddress::numbered(peer, bot.number),
            LocalAddress::Shared,
        );
        bot.number += u64::from(MAX_BOTS);
        let failed = |error: ConnectError| {
            BotFailure::to_connect(error.cause, format!("{}://{peer}: {error}", self.scheme))
        };
        self.sockets.open(index, peer, local).map_err(failed)?;
        (bot.peer, self.has_heard[index]) = (Some(peer), false);
        Ok(())
    }

    fn send(&mut self, index: usize, message: Message<'_>) {
        self.sockets.send(index, message.as_bytes());
    }

    /// A datagram waits for up to 63 others, which takes a fraction of the poll's pace.
    fn end_bots_turn(&mut self) {}

    fn flush(&mut self) {
        self.sockets.flush();
    }

    fn close(&mut self, index: usize) -> bool {
        self.sockets.close(index);
        self.bots[index].peer.take().is_some()
    }

    fn abort(&mut self, index: usize) {
        self.close(index);
    }

    fn wait(&mut self, deadline: Instant) -> io::Result<()> {
        self.sockets.wait(deadline)
    }

    fn read(&mut self) -> Option<Incoming> {
        if self.pending.is_some() {
            return self.pending.take();
        }
        Some(match self.sockets.next_event()? {
            DatagramEvent::Received(index) if replace(&mut self.has_heard[index], true) => {
                Incoming::Message(index)
            }
            DatagramEvent::Received(index) => {
                self.pending = Some(Incoming::Message(index));
                Incoming::Reached(index)
            }
            DatagramEvent::Failed(index, error) => self.end(index, self.failure(index, &error)),
            DatagramEvent::Batch => Incoming::Batch,
        })
    }

    fn message(&self) -> Message<'_> {
        Message::Binary(self.sockets.datagram())
    }

    fn take_kernel_drops(&mut self) -> u64 {
        self.sockets.take_kernel_drops()
    }

    fn next_to_read(&self, indices: &mut Vec<usize>) {
        indices.extend(self.sockets.next_to_read());
    }

    fn prefetch_send(&self, index: usize, hop: Hop) {
        if hop == Hop::First {
            self.sockets.prefetch(index);
        }
    }
}
