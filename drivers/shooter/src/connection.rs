//! Sends and receives the game's messages, over either transport.

use std::cell::RefCell;
use std::time::{Duration, UNIX_EPOCH};

use lagswarm_base::seed::derive;
use lagswarm_base::time::{Time, micros};
use lagswarm_bots::driver::{BotInfo, Context, Message, Prefetch, Transport};
use lagswarm_metrics::DisconnectReason;
use lagswarm_shared::codec::encode;
use lagswarm_shared::datagram::{ClientEvent, DatagramClient, Messages};
use lagswarm_shared::protocol::ClientMessage;

use crate::counters::{self, count_discard};

/// Over UDP, a bot that sends no inputs repeats itself this often.
pub(crate) const REPEAT_EVERY: Duration = Duration::from_millis(100);
/// A bot gives up after this long without a datagram, on top of what its link may take.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A longer pause between two flushes is a stall of the swarm, in which the bot was not listening.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

thread_local! {
    /// Buffers for a message and for a datagram. All of a worker's bots share them, so that they
    /// stay in the cache.
    static BUFFERS: RefCell<[Vec<u8>; 2]> = const { RefCell::new([Vec::new(), Vec::new()]) };
}

/// It holds nothing for a WebSocket, where the engine does all the work.
#[derive(Debug)]
pub(crate) struct GameConnection(Option<UdpState>);

#[derive(Debug)]
struct UdpState {
    client: DatagramClient,
    last_flush: Time,
    /// How long the bot has listened since the last datagram, once one has come.
    silent_for: Option<Duration>,
}

impl GameConnection {
    pub(crate) fn new(info: &BotInfo) -> Self {
        let started = info.epoch.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self((info.transport == Transport::Udp).then(|| UdpState {
            client: DatagramClient::new(derive(info.seed, micros(started))),
            last_flush: Time::ZERO,
            silent_for: None,
        }))
    }

    /// Whether pings and snapshots may be lost.
    #[inline]
    pub(crate) fn is_lossy(&self) -> bool {
        self.0.is_some()
    }

    /// Sends a message that must arrive. Over UDP it leaves with the next flush.
    pub(crate) fn send(&mut self, message: &ClientMessage, cx: &mut Context<'_>) {
        BUFFERS.with_borrow_mut(|[buffer, _]| {
            let bytes = encode(message, buffer);
            match (&mut self.0, message) {
                (Some(udp), _) => {
                    if udp.client.channel.queue(&[bytes]).is_err() {
                        let why = "the server left 256 KiB of a bot's messages unacknowledged";
                        cx.fail(counters::UNANSWERED, why);
                    }
                }
                (None, ClientMessage::Input(_)) => cx.send_input(Message::Binary(bytes)),
                (None, _) => cx.send(Message::Binary(bytes)),
            }
        });
    }

    /// Sends an input, and with it a ping if one is given.
    #[inline]
    pub(crate) fn send_input(
        &mut self,
        input: &ClientMessage,
        ping: Option<Time>,
        cx: &mut Context<'_>,
    ) {
        let ping = ping.map(ClientMessage::Ping);
        if let Some(ping) = ping.as_ref().filter(|_| !self.is_lossy()) {
            self.send(ping, cx);
        }
        self.send(input, cx);
        if let Some(udp) = &mut self.0 {
            udp.flush(ping.as_ref(), true, cx);
        }
    }

    /// Over UDP, sends all that is unacknowledged, or else a keep-alive.
    pub(crate) fn flush(&mut self, cx: &mut Context<'_>) {
        if let Some(udp) = &mut self.0 {
            udp.flush(None, false, cx);
        }
    }

    pub(crate) fn say_goodbye(&self, cx: &mut Context<'_>) {
        if let Some(udp) = &self.0 {
            let send = |datagram: &[u8]| cx.send(Message::Binary(datagram));
            BUFFERS.with_borrow_mut(|[_, buffer]| udp.client.say_goodbye(buffer, send));
        }
    }

    /// Returns the game's messages in what the engine delivered. They may lie in `buffer`.
    #[inline]
    pub(crate) fn receive<'a>(
        &mut self,
        bytes: &'a [u8],
        buffer: &'a mut Vec<u8>,
        cx: &mut Context<'_>,
    ) -> Messages<'a> {
        let Some(udp) = &mut self.0 else {
            return Messages::one(bytes);
        };
        let event = udp.client.receive(bytes, buffer);
        if event.is_ok() {
            udp.silent_for = Some(Duration::ZERO);
        }
        match event {
            Ok(ClientEvent::Received(messages)) => return messages,
            Ok(ClientEvent::Advanced) => udp.flush(None, false, cx),
            Ok(ClientEvent::Closed(reason)) => fail(reason, cx),
            Err(cause) => count_discard(cause, cx),
        }
        Messages::default()
    }

    #[inline]
    pub(crate) fn prefetch(&self, ahead: Prefetch) {
        if let Some(udp) = &self.0 {
            ahead.fetch(udp.client.channel.backlog());
        }
    }
}

impl UdpState {
    #[inline]
    fn flush(&mut self, ping: Option<&ClientMessage>, mut has_input: bool, cx: &mut Context<'_>) {
        let pause = cx.now() - std::mem::replace(&mut self.last_flush, cx.now());
        if let Some(silence) = &mut self.silent_for {
            *silence += pause.min(LONGEST_PAUSE);
            if *silence > TIMEOUT && *silence > TIMEOUT + cx.link_allowance() {
                let why = "no datagram came from the server for 10s";
                return cx.fail(counters::TIMEOUT, why);
            }
        }
        BUFFERS.with_borrow_mut(|[message, buffer]| {
            let ping = ping.map_or(&[][..], |ping| encode(ping, message));
            self.client.flush(ping, buffer, |datagram| {
                match std::mem::take(&mut has_input) {
                    true => cx.send_input(Message::Binary(datagram)),
                    false => cx.send(Message::Binary(datagram)),
                }
            });
        });
    }
}

fn fail(reason: DisconnectReason, cx: &mut Context<'_>) {
    let reason = reason.as_ref();
    cx.fail(
        reason,
        &format!("the server closed the connection: {reason}"),
    );
}
