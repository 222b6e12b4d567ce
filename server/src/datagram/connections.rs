//! One worker's UDP connections, and the outbox through which its core reaches them.

use std::time::Duration;

use lagswarm_base::prefetch::prefetch;
use lagswarm_metrics::DisconnectReason;
use lagswarm_net::{AddressPair, ConnectionId, Outbox, SendBatch};
use lagswarm_shared::datagram::{Channel, Session};

use crate::connection_limits::ConnectionState;

/// Where a server puts its datagrams.
pub(crate) trait DatagramSink {
    fn push(&mut self, addresses: AddressPair, datagram: &[u8]);
}

impl DatagramSink for SendBatch {
    #[inline]
    fn push(&mut self, addresses: AddressPair, datagram: &[u8]) {
        Self::push(self, addresses, datagram);
    }
}

pub(super) struct UdpConnection {
    pub(super) session: Session,
    pub(super) addresses: AddressPair,
    pub(super) channel: Channel,
    pub(super) limits: ConnectionState,
    /// Whether a reliable message has been queued since the last flush.
    pub(super) has_news: bool,
    /// Whether anything has been sent since the last sweep.
    pub(super) has_flushed: bool,
    pub(super) closed: Option<Closed>,
}

/// A connection is kept after its end, to tell a client that has missed why.
#[derive(Clone, Copy)]
pub(super) struct Closed {
    /// It is `None` if the client said goodbye.
    pub(super) reason: Option<DisconnectReason>,
    pub(super) kept_for: Duration,
}

#[derive(Default)]
pub(super) struct UdpConnections {
    /// A connection's slot is also its id in the core.
    pub(super) slots: Vec<Option<UdpConnection>>,
    /// The connections whose backlog has overflowed, and which are yet to be closed.
    pub(super) overflowed: Vec<ConnectionId>,
    message: Vec<u8>,
    pub(super) datagram: Vec<u8>,
}

pub(super) struct UdpOutbox<'a, K>(pub(super) &'a mut UdpConnections, pub(super) &'a mut K);

impl UdpConnection {
    #[inline]
    pub(super) fn flush(
        &mut self,
        unreliable: &[u8],
        buffer: &mut Vec<u8>,
        sink: &mut impl DatagramSink,
    ) {
        (self.has_news, self.has_flushed) = (false, true);
        let send = |datagram: &[u8]| sink.push(self.addresses, datagram);
        self.channel.flush(self.session, unreliable, buffer, send);
    }
}

#[inline]
pub(super) fn open(
    slots: &mut [Option<UdpConnection>],
    id: ConnectionId,
) -> Option<&mut UdpConnection> {
    slots
        .get_mut(id.0 as usize)?
        .as_mut()
        .filter(|it| it.closed.is_none())
}

impl<K: DatagramSink> Outbox for UdpOutbox<'_, K> {
    /// The message leaves with the next unreliable one, or in answer to the client's next datagram.
    fn send(&mut self, id: ConnectionId, parts: &[&[u8]]) {
        if let Some(connection) = open(&mut self.0.slots, id) {
            connection.has_news = true;
            if connection.channel.queue(parts).is_err() {
                self.0.overflowed.push(id);
            }
        }
    }

    fn send_unreliable(&mut self, id: ConnectionId, parts: &[&[u8]]) {
        let UdpConnections {
            slots,
            message,
            datagram,
            ..
        } = self.0;
        if let Some(connection) = open(slots, id) {
            message.clear();
            parts
                .iter()
                .for_each(|part| message.extend_from_slice(part));
            connection.flush(message, datagram, self.1);
        }
    }

    fn is_lossy(&self) -> bool {
        true
    }

    fn prefetch(&self, id: ConnectionId) {
        self.0
            .slots
            .get(id.0 as usize)
            .inspect(|slot| prefetch(*slot));
    }
}
