//! rusty_enet's host with its one peer, on the engine's clock and without a socket.

use std::cell::Cell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use lagswarm_base::time::Time;
use rusty_enet::consts::{PEER_PACKET_THROTTLE_INTERVAL, PEER_PACKET_THROTTLE_SCALE};
use rusty_enet::{
    EventNoRef, HostSettings, MTU_MAX, Packet, PacketKind, PacketReceived, Peer, PeerID, Socket,
};

use super::wire::SharedRangeCoder;
use crate::driver::{Delivery, EnetOptions, Reliability};

/// The size of the largest message, in either direction.
pub(super) const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// What ENet may hold of messages that wait for a fragment or for an earlier message.
pub(super) const MAX_WAITING_BYTES: usize = 4 << 20;
/// About what ENet allocates for a message besides its bytes.
const MESSAGE_OVERHEAD: usize = 200;
/// What a datagram takes for its header, a checksum and the fields of a fragment.
const FRAGMENT_OVERHEAD: usize = 32;
/// ENet takes a time of 0 for none.
const CLOCK_START: Duration = Duration::from_secs(1);

pub(super) struct EnetEndpoint {
    host: rusty_enet::Host<DatagramQueues>,
    opened: Time,
    shared: Rc<SharedState>,
}

/// What rusty_enet reaches through its callbacks.
#[derive(Default)]
struct SharedState {
    clock: Cell<Duration>,
    backlog_bytes: Cell<usize>,
}

#[derive(Default)]
struct DatagramQueues {
    incoming: Option<Vec<u8>>,
    outgoing: VecDeque<Vec<u8>>,
}

impl Socket for DatagramQueues {
    type Address = ();
    type Error = Infallible;

    fn send(&mut self, (): (), datagram: &[u8]) -> Result<usize, Infallible> {
        self.outgoing.push_back(datagram.into());
        Ok(datagram.len())
    }

    fn receive(
        &mut self,
        out: &mut [u8; MTU_MAX],
    ) -> Result<Option<((), PacketReceived)>, Infallible> {
        Ok(self.incoming.take().map(|datagram| {
            out[..datagram.len()].copy_from_slice(&datagram);
            ((), PacketReceived::Complete(datagram.len()))
        }))
    }
}

/// A message counts in the backlog until ENet drops it, when it is sent or acknowledged.
struct QueuedMessage(Box<[u8]>, Rc<SharedState>);

impl AsRef<[u8]> for QueuedMessage {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for QueuedMessage {
    fn drop(&mut self) {
        (self.1.backlog_bytes).update(|bytes| bytes - self.0.len() - MESSAGE_OVERHEAD);
    }
}

impl EnetEndpoint {
    /// Begins the handshake.
    pub(super) fn connect(options: &EnetOptions, seed: u32, now: Time) -> Self {
        let shared = Rc::<SharedState>::default();
        let state = shared.clone();
        let settings = HostSettings {
            peer_limit: 1,
            compressor: options.compression.then(|| Box::new(SharedRangeCoder) as _),
            checksum: options.checksum.then(|| Box::new(rusty_enet::crc32) as _),
            time: Box::new(move || CLOCK_START + state.clock.get()),
            seed: Some(seed),
            ..HostSettings::default()
        };
        let host = rusty_enet::Host::new(DatagramQueues::default(), settings);
        let mut host = host.unwrap_or_else(|_| unreachable!("these settings are valid"));
        (host.set_maximum_packet_size(MAX_MESSAGE_BYTES)).expect("it is not 0");
        (host.set_maximum_waiting_data(MAX_WAITING_BYTES)).expect("it is not 0");
        let peer = host.connect((), options.channels.into(), options.connect_data);
        peer.expect("a new host has a free peer");
        Self {
            host,
            opened: now,
            shared,
        }
    }

    pub(super) fn set_time(&mut self, now: Time) {
        self.shared.clock.set(now - self.opened);
    }

    fn peer(&self) -> &Peer<DatagramQueues> {
        self.host.peer(PeerID(0))
    }

    fn peer_mut(&mut self) -> &mut Peer<DatagramQueues> {
        self.host.peer_mut(PeerID(0))
    }

    /// ENet drops unreliable messages while the round trip is above its usual. That would take load
    /// off a server just as it slows down, so both ends are told never to do it.
    pub(super) fn disable_throttle(&mut self) {
        let (interval, full) = (PEER_PACKET_THROTTLE_INTERVAL, PEER_PACKET_THROTTLE_SCALE);
        self.peer_mut().set_throttle(interval, full, 0);
    }

    /// Lets ENet send what is due, and returns its next event.
    pub(super) fn service(&mut self) -> Option<EventNoRef> {
        let Ok(event) = self.host.service();
        event.map(rusty_enet::Event::no_ref)
    }

    /// The next [`service`](Self::service) reads it.
    pub(super) fn put_incoming(&mut self, datagram: &[u8]) {
        self.host.socket_mut().incoming = Some(datagram.into());
    }

    /// It grows with each datagram whose address and checksum are right, and is reset each second.
    pub(super) fn accepted_bytes(&self) -> u32 {
        self.peer().incoming_data_total()
    }

    pub(super) fn take_outgoing(&mut self) -> Option<Vec<u8>> {
        self.host.socket_mut().outgoing.pop_front()
    }

    /// Returns false if the connection has no such channel, or the message is too long.
    pub(super) fn send(&mut self, bytes: &[u8], delivery: Delivery) -> bool {
        let kind = match delivery.reliability {
            Reliability::Reliable => PacketKind::Reliable,
            Reliability::Unreliable => PacketKind::Unreliable { sequenced: true },
            Reliability::Unsequenced => PacketKind::Unreliable { sequenced: false },
        };
        (self.shared.backlog_bytes).update(|sum| sum + bytes.len() + MESSAGE_OVERHEAD);
        let message = Box::new(QueuedMessage(bytes.into(), self.shared.clone()));
        let queued = (self.peer_mut()).send(delivery.channel, &Packet::new(message, kind));
        self.host.flush();
        queued.is_ok()
    }

    /// Whether a message surely goes out in one piece.
    pub(super) fn fits_datagram(&self, bytes: &[u8]) -> bool {
        bytes.len() + FRAGMENT_OVERHEAD <= self.peer().mtu().into()
    }

    pub(super) fn backlog_bytes(&self) -> usize {
        self.shared.backlog_bytes.get()
    }

    pub(super) fn channels(&self) -> usize {
        self.peer().channel_count()
    }

    /// How long ENet waits before it first sends a new command again.
    pub(super) fn resend_timeout(&self) -> Duration {
        self.peer().round_trip_time() + 4 * self.peer().round_trip_time_variance()
    }

    /// rusty_enet goes on counting a message as waiting after it has discarded it. Without this, a
    /// long session with loss would fill the limit, and receive nothing more.
    pub(super) fn forget_waiting(&mut self, bytes: usize) {
        let limit = self.host.maximum_waiting_data().saturating_add(bytes);
        self.host
            .set_maximum_waiting_data(limit)
            .expect("it is not 0");
    }

    /// Says goodbye reliably, once all that was sent has been acknowledged.
    pub(super) fn disconnect_later(&mut self) {
        self.peer_mut().disconnect_later(0);
    }

    /// Says goodbye once, and at once.
    pub(super) fn disconnect_now(&mut self) {
        self.peer_mut().disconnect_now(0);
    }
}
