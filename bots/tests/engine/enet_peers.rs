//! An ENet server on virtual time, and bots that account for every request.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use lagswarm_bots::driver::{
    Bot, BotInfo, Context, Delivery, Driver, Ending, Handshake, Message, MessageFate, Reliability,
    Time,
};
use lagswarm_bots::engine::VIRTUAL_EPOCH;
use lagswarm_metrics::{DisconnectReason, Measurements, MetricsRecorder};
use lagswarm_net::{ConnectionId, Outbox, ServerCore};
use rusty_enet::{
    Address, EventNoRef, Host, HostSettings, MTU_MAX, Packet, PacketKind, PacketReceived,
    RangeCoder, Socket,
};

use crate::results::ms;

/// A connection, and how often its number has been used before.
#[derive(Clone, Copy, PartialEq)]
struct ClientAddress(ConnectionId, u32);

impl Address for ClientAddress {
    fn same_host(&self, other: &Self) -> bool {
        self == other
    }
    fn same(&self, other: &Self) -> bool {
        self == other
    }
    fn is_broadcast(&self) -> bool {
        false
    }
}

#[derive(Default)]
struct ServerSocket {
    incoming: VecDeque<(ClientAddress, Vec<u8>)>,
    outgoing: Vec<(ClientAddress, Vec<u8>)>,
}

impl Socket for ServerSocket {
    type Address = ClientAddress;
    type Error = Infallible;

    fn send(&mut self, to: ClientAddress, bytes: &[u8]) -> Result<usize, Infallible> {
        self.outgoing.push((to, bytes.into()));
        Ok(bytes.len())
    }

    fn receive(
        &mut self,
        out: &mut [u8; MTU_MAX],
    ) -> Result<Option<(ClientAddress, PacketReceived)>, Infallible> {
        Ok(self.incoming.pop_front().map(|(from, bytes)| {
            out[..bytes.len()].copy_from_slice(&bytes);
            (from, PacketReceived::Complete(bytes.len()))
        }))
    }
}

/// What the server does besides echoing. Times are milliseconds of the run.
#[derive(Clone, Default)]
pub(crate) struct EchoSettings {
    pub(crate) peers: Option<usize>,
    pub(crate) channels: Option<usize>,
    pub(crate) incoming_bandwidth: Option<u32>,
    pub(crate) compression: bool,
    pub(crate) checksum: bool,
    /// It reads nothing in this stretch.
    pub(crate) frozen: Range<u64>,
    /// It acknowledges, but does not answer, in this stretch.
    pub(crate) mute: Range<u64>,
    /// From this time on, it disconnects whoever speaks, with this data.
    pub(crate) kick: Option<(u64, u32)>,
    /// Each answer is padded to this length.
    pub(crate) answer_bytes: usize,
    /// Each datagram is followed by a damaged copy.
    pub(crate) damages: bool,
}

pub(crate) struct EnetEcho {
    settings: EchoSettings,
    host: Host<ServerSocket>,
    clock: Rc<Cell<Duration>>,
    generations: BTreeMap<ConnectionId, u32>,
    rng: fastrand::Rng,
    recorder: MetricsRecorder,
}

impl EnetEcho {
    pub(crate) fn new(settings: EchoSettings) -> Self {
        let clock = Rc::<Cell<Duration>>::default();
        let shared = clock.clone();
        let host_settings = HostSettings {
            peer_limit: settings.peers.unwrap_or(64),
            channel_limit: settings.channels.unwrap_or(255),
            incoming_bandwidth_limit: settings.incoming_bandwidth,
            compressor: settings
                .compression
                .then(|| Box::new(RangeCoder::new()) as _),
            checksum: settings.checksum.then(|| Box::new(rusty_enet::crc32) as _),
            time: Box::new(move || shared.get() + ms(1)),
            seed: Some(1),
            ..HostSettings::default()
        };
        Self {
            host: Host::new(ServerSocket::default(), host_settings)
                .ok()
                .unwrap(),
            settings,
            clock,
            generations: BTreeMap::new(),
            rng: fastrand::Rng::with_seed(1),
            recorder: MetricsRecorder::default(),
        }
    }

    fn service(&mut self, now: Time, outbox: &mut dyn Outbox) {
        self.clock.set(now - VIRTUAL_EPOCH - Time::ZERO);
        let millis = self.clock.get().as_millis() as u64;
        if self.settings.frozen.contains(&millis) {
            return self.host.socket_mut().incoming.clear();
        }
        while let Some(event) = self.host.service().unwrap().map(|it| it.no_ref()) {
            self.handle_event(event, millis);
        }
        for (ClientAddress(to, generation), mut bytes) in self.host.socket_mut().outgoing.drain(..)
        {
            if self.generations.get(&to) != Some(&generation) {
                continue;
            }
            outbox.send(to, &[&bytes]);
            if self.settings.damages {
                for _ in 0..self.rng.usize(1..4) {
                    let at = self.rng.usize(..bytes.len());
                    bytes[at] ^= self.rng.u8(1..);
                }
                let len = bytes.len().min(self.rng.usize(..3 * bytes.len()));
                outbox.send(to, &[&bytes[..len]]);
            }
        }
    }

    fn handle_event(&mut self, event: EventNoRef, millis: u64) {
        match event {
            EventNoRef::Connect { data, .. } => self.recorder.count("connect_data", data.into()),
            EventNoRef::Disconnect { .. } => self.recorder.count("goodbyes", 1),
            EventNoRef::Receive { packet, .. } if packet.data() == b"bye" => {
                self.recorder.count("last_words", 1)
            }
            EventNoRef::Receive {
                peer,
                channel_id,
                packet,
            } => {
                let (peer, mut answer) = (self.host.peer_mut(peer), packet.data().to_vec());
                let kind = match answer[0] {
                    0 => PacketKind::Reliable,
                    kind => PacketKind::AlwaysUnreliable {
                        sequenced: kind == 1,
                    },
                };
                answer.resize(self.settings.answer_bytes.max(answer.len()), 0);
                match self.settings.kick {
                    Some((from, data)) if millis >= from => peer.disconnect(data),
                    _ if self.settings.mute.contains(&millis) => {}
                    _ => _ = peer.send(channel_id, &Packet::new(answer, kind)),
                }
            }
        }
    }
}

impl ServerCore for EnetEcho {
    fn handle_message(
        &mut self,
        now: Time,
        connection: ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason> {
        let from = ClientAddress(connection, *self.generations.entry(connection).or_default());
        self.host
            .socket_mut()
            .incoming
            .push_back((from, bytes.into()));
        self.service(now, outbox);
        Ok(())
    }

    /// Only the bot's socket has closed, which ENet is not told.
    fn handle_disconnect(&mut self, connection: ConnectionId) {
        *self.generations.entry(connection).or_default() += 1;
    }

    fn next_deadline(&self) -> Option<Time> {
        Some(Time::ZERO + VIRTUAL_EPOCH + self.clock.get() + ms(5))
    }

    fn handle_deadline(&mut self, now: Time, outbox: &mut dyn Outbox) {
        self.service(now, outbox);
    }

    fn take_measurements(&mut self) -> Measurements {
        self.recorder.take()
    }
}

/// Each bot sends a request every `period`, and takes the ways of delivery in turn.
#[derive(Clone)]
pub(crate) struct Requesters {
    pub(crate) deliveries: Vec<Delivery>,
    pub(crate) period: Duration,
    pub(crate) request_bytes: usize,
}

pub(crate) struct Requester {
    settings: Requesters,
    id: u32,
    sent: u64,
    open: BTreeMap<u64, (Time, u8)>,
    is_stopping: bool,
}

impl Driver for Requesters {
    type Bot = Requester;

    fn bot(&self, info: &BotInfo) -> Requester {
        Requester {
            settings: self.clone(),
            id: info.id,
            sent: 0,
            open: BTreeMap::new(),
            is_stopping: false,
        }
    }
}

impl Requester {
    /// A request must end in exactly one way.
    fn settle(&mut self, number: u64, outcome: &str, cx: &mut Context<'_>) -> Option<(Time, u8)> {
        let request = self.open.remove(&number);
        cx.count(request.map_or("settled_twice", |_| outcome), 1);
        if self.is_stopping && self.open.is_empty() {
            cx.close();
        }
        request
    }
}

fn number_of(message: Message<'_>) -> u64 {
    let bytes = message.as_bytes().get(1..9);
    bytes.map_or(0, |bytes| u64::from_le_bytes(bytes.try_into().unwrap()))
}

impl Bot for Requester {
    fn on_connect(&mut self, handshake: &mut Handshake) {
        (handshake.enet.channels, handshake.enet.connect_data) = (4, 1 + self.id);
    }

    fn on_open(&mut self, cx: &mut Context<'_>) {
        cx.joined();
        cx.wake_at(cx.due());
    }

    fn on_wake(&mut self, cx: &mut Context<'_>) {
        if self.is_stopping {
            return;
        }
        self.sent += 1;
        let deliveries = &self.settings.deliveries;
        let delivery = deliveries[self.sent as usize % deliveries.len()];
        let mut request = vec![match delivery.reliability {
            Reliability::Reliable => 0,
            Reliability::Unreliable => 1,
            _ => 2,
        }];
        request.extend(self.sent.to_le_bytes());
        request.resize(self.settings.request_bytes, 0);
        cx.send_input_with(Message::Binary(&request), delivery.tag(self.sent));
        cx.count("requests", 1);
        self.open.insert(self.sent, (cx.due(), delivery.channel));
        if cx.fate() == MessageFate::Dropped {
            self.settle(self.sent, "dropped", cx);
        }
        cx.wake_at(cx.due() + self.settings.period);
    }

    fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        if let Some((sent, channel)) = self.settle(number_of(message), "answered", cx) {
            cx.record("rtt", cx.now() - sent);
            cx.count("wrong_channel", (cx.channel() != channel).into());
        }
    }

    fn on_dropped(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
        self.settle(number_of(message), "reply_lost", cx);
    }

    fn on_discarded(&mut self, tag: u64, cx: &mut Context<'_>) {
        self.settle(tag, "discarded", cx);
    }

    fn on_stop(&mut self, cx: &mut Context<'_>) {
        self.is_stopping = true;
        if self.open.is_empty() {
            cx.close();
        }
    }

    fn on_leave(&mut self, cx: &mut Context<'_>) {
        cx.send(Message::Text("bye"));
    }

    fn on_close(&mut self, _: Ending, cx: &mut Context<'_>) {
        cx.count("unsettled", self.open.len() as u64);
    }
}
