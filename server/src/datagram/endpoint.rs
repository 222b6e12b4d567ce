//! One worker's end of the UDP protocol: it turns datagrams into a core's messages, and back.

use std::sync::Arc;
use std::time::Duration;

use lagswarm_base::prefetch::{Hop, prefetch};
use lagswarm_base::time::Time;
use lagswarm_metrics::{DisconnectReason, Measurements, MetricsRecorder, catalogue, names};
use lagswarm_net::{AddressPair, ConnectionId, ServerCore};
use lagswarm_shared::datagram::{Channel, Discard, HandshakePacket, Messages, Packet, Route};
use strum::VariantArray;

use super::admissions::Admissions;
use super::connections::{Closed, DatagramSink, UdpConnection, UdpConnections, UdpOutbox, open};
use crate::connection_limits::{ConnectionState, disconnect_counter};

/// The time for a client's first message, and for each later sign of life.
const TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that has been sent nothing between two sweeps gets a keep-alive.
const SWEEP_PAUSE: Duration = Duration::from_millis(500);
/// How long a dropped client can still learn why. It is longer than any emulated outage.
const KEEP_DROPPED: Duration = Duration::from_secs(120);
/// How long the repeats of a goodbye may take.
const KEEP_LEFT: Duration = Duration::from_secs(2);
/// Beyond this many, closed connections are forgotten at once.
const MAX_CLOSED: usize = 16_384;
/// A stopping server cannot answer later, so it sends its reason this many times.
const SHUTDOWN_REPEATS: usize = 3;

pub(crate) fn discard_counter(cause: Discard) -> String {
    catalogue::member(names::SERVER_DATAGRAMS_DISCARDED, cause.as_ref())
}

pub(crate) struct DatagramEndpoint<S> {
    core: S,
    worker: u8,
    admissions: Arc<Admissions>,
    connections: UdpConnections,
    open: usize,
    closed: usize,
    next_sweep: Time,
    messages: Vec<u8>,
    /// They are counted by number, so that a flood of garbage is cheap.
    discards: [u64; Discard::VARIANTS.len()],
    pub(crate) recorder: MetricsRecorder,
}

impl<S: ServerCore> DatagramEndpoint<S> {
    pub(crate) fn new(core: S, worker: u8, admissions: Arc<Admissions>) -> Self {
        Self {
            core,
            worker,
            admissions,
            connections: UdpConnections::default(),
            open: 0,
            closed: 0,
            next_sweep: Time::ZERO,
            messages: Vec::new(),
            discards: Default::default(),
            recorder: MetricsRecorder::default(),
        }
    }

    pub(crate) fn connections(&self) -> usize {
        self.open
    }

    /// Starts fetching what this datagram will touch.
    #[inline]
    pub(crate) fn prefetch(&self, datagram: &[u8], hop: Hop) {
        if let Some(slot) = Route::of_connected(datagram).map(Route::slot)
            && let Some(connection) = self.connections.slots.get(slot as usize)
        {
            match (hop, connection) {
                (Hop::First, _) => prefetch(connection),
                (_, Some(connection)) => prefetch(connection.channel.backlog()),
                _ => {}
            }
            self.core.prefetch(ConnectionId(slot), hop);
        }
    }

    #[inline]
    pub(crate) fn handle_datagram(
        &mut self,
        now: Time,
        addresses: AddressPair,
        datagram: &[u8],
        sink: &mut impl DatagramSink,
    ) {
        let handled = match Route::of_connected(datagram) {
            Some(route) => self.handle_connected(now, addresses, route, datagram, sink),
            None => self.handle_handshake(now, addresses, datagram, sink),
        };
        if let Err(cause) = handled {
            self.discards[cause as usize] += 1;
        }
    }

    #[cold]
    fn handle_handshake(
        &mut self,
        now: Time,
        addresses: AddressPair,
        datagram: &[u8],
        sink: &mut impl DatagramSink,
    ) -> Result<(), Discard> {
        let request = HandshakePacket::decode(datagram)?;
        let answer = self
            .admissions
            .answer(now, addresses, request, &mut self.recorder)?;
        sink.push(addresses, answer.encode(&mut self.connections.datagram));
        Ok(())
    }

    #[inline]
    fn handle_connected(
        &mut self,
        now: Time,
        addresses: AddressPair,
        route: Route,
        datagram: &[u8],
        sink: &mut impl DatagramSink,
    ) -> Result<(), Discard> {
        let id = ConnectionId(route.slot());
        if !matches!(self.connections.slots.get(id.0 as usize), Some(Some(_))) {
            self.add_new(now);
        }
        let slot = self
            .connections
            .slots
            .get_mut(id.0 as usize)
            .and_then(Option::as_mut);
        let connection = slot
            .filter(|it| it.addresses == addresses)
            .ok_or(Discard::Foreign)?;
        match (connection.session.decode(datagram)?, connection.closed) {
            (Packet::Data(data), None) => {
                let mut buffer = std::mem::take(&mut self.messages);
                let received = connection.channel.receive(data, &mut buffer);
                let handled = received.map(|messages| self.deliver(now, id, messages, sink));
                self.messages = buffer;
                if let Err(reason) = handled? {
                    self.close(id, Some(reason), sink);
                }
                self.close_overflowed(sink);
            }
            (Packet::Close(_), None) => self.close(id, None, sink),
            (
                Packet::Data(_),
                Some(Closed {
                    reason: reason @ Some(_),
                    ..
                }),
            ) => {
                let buffer = &mut self.connections.datagram;
                sink.push(addresses, connection.session.encode_close(reason, buffer));
            }
            (_, Some(_)) => {}
        }
        Ok(())
    }

    #[inline]
    fn deliver(
        &mut self,
        now: Time,
        id: ConnectionId,
        messages: Messages<'_>,
        sink: &mut impl DatagramSink,
    ) -> Result<(), DisconnectReason> {
        let mut is_keep_alive = true;
        for message in messages {
            is_keep_alive = false;
            if let Some(connection) = open(&mut self.connections.slots, id) {
                connection.limits.handle_message(now)?;
            }
            let mut outbox = UdpOutbox(&mut self.connections, sink);
            self.core.handle_message(now, id, message, &mut outbox)?;
        }
        match open(&mut self.connections.slots, id) {
            Some(connection) if is_keep_alive => connection.limits.handle_keep_alive(now)?,
            Some(connection) if connection.has_news => {
                connection.flush(&[], &mut self.connections.datagram, sink)
            }
            _ => {}
        }
        Ok(())
    }

    #[cold]
    fn add_new(&mut self, now: Time) {
        for (session, addresses) in self.admissions.take_new(self.worker) {
            let (slots, slot) = (&mut self.connections.slots, session.route.slot() as usize);
            slots.resize_with(slots.len().max(slot + 1), || None);
            slots[slot] = Some(UdpConnection {
                session,
                addresses,
                channel: Channel::default(),
                limits: ConnectionState::new(now),
                has_news: false,
                has_flushed: true,
                closed: None,
            });
            self.open += 1;
            self.recorder.count(names::SERVER_CONNECTIONS, 1);
        }
    }

    #[inline]
    fn close_overflowed(&mut self, sink: &mut impl DatagramSink) {
        while let Some(id) = self.connections.overflowed.pop() {
            self.close(id, Some(DisconnectReason::SlowReader), sink);
        }
    }

    #[cold]
    fn close(
        &mut self,
        id: ConnectionId,
        reason: Option<DisconnectReason>,
        sink: &mut impl DatagramSink,
    ) {
        let Some(connection) = open(&mut self.connections.slots, id) else {
            return;
        };
        self.core.handle_disconnect(id);
        self.admissions.handle_close(connection.session.route);
        let kept_for = reason.map_or(KEEP_LEFT, |_| KEEP_DROPPED);
        (connection.closed, connection.channel) =
            (Some(Closed { reason, kept_for }), Channel::default());
        if let Some(reason) = reason {
            self.recorder.count(&disconnect_counter(reason), 1);
            let buffer = &mut self.connections.datagram;
            sink.push(
                connection.addresses,
                connection.session.encode_close(Some(reason), buffer),
            );
        }
        (self.open, self.closed) = (self.open - 1, self.closed + 1);
        if self.closed > MAX_CLOSED {
            self.forget(id);
        }
    }

    fn forget(&mut self, id: ConnectionId) {
        if let Some(connection) = self.connections.slots[id.0 as usize].take() {
            self.admissions.release(connection.session.route);
            self.closed -= 1;
        }
    }

    pub(crate) fn next_deadline(&self) -> Time {
        self.core
            .next_deadline()
            .map_or(self.next_sweep, |tick| tick.min(self.next_sweep))
    }

    /// Runs one tick or one sweep, if either is due.
    pub(crate) fn handle_deadline(&mut self, now: Time, sink: &mut impl DatagramSink) {
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP_PAUSE;
            return self.sweep(now, sink);
        }
        self.core
            .handle_deadline(now, &mut UdpOutbox(&mut self.connections, sink));
        self.close_overflowed(sink);
    }

    fn sweep(&mut self, now: Time, sink: &mut impl DatagramSink) {
        self.add_new(now);
        for id in (0..self.connections.slots.len() as u32).map(ConnectionId) {
            let Some(connection) = &mut self.connections.slots[id.0 as usize] else {
                continue;
            };
            if let Some(Closed { kept_for, .. }) = &mut connection.closed {
                match kept_for.checked_sub(SWEEP_PAUSE) {
                    Some(left) => *kept_for = left,
                    None => self.forget(id),
                }
            } else if let Err(reason) = connection.limits.sweep(SWEEP_PAUSE, TIMEOUT, TIMEOUT) {
                self.close(id, Some(reason), sink);
            } else if !std::mem::take(&mut connection.has_flushed) {
                connection.flush(&[], &mut self.connections.datagram, sink);
            }
        }
    }

    /// Tells every client that the server is stopping.
    pub(crate) fn shut_down(&mut self, sink: &mut impl DatagramSink) {
        let UdpConnections {
            slots, datagram, ..
        } = &mut self.connections;
        for _ in 0..SHUTDOWN_REPEATS {
            for connection in slots.iter().flatten().filter(|it| it.closed.is_none()) {
                let close = connection
                    .session
                    .encode_close(Some(DisconnectReason::Shutdown), datagram);
                sink.push(connection.addresses, close);
            }
        }
    }

    /// What was measured since the last call.
    pub(crate) fn take_measurements(&mut self) -> Measurements {
        for (&cause, count) in Discard::VARIANTS
            .iter()
            .zip(std::mem::take(&mut self.discards))
        {
            self.recorder.count(&discard_counter(cause), count);
        }
        let mut measured = self.core.take_measurements();
        measured.merge(&self.recorder.take());
        measured
    }
}
