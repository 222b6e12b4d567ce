//! The interface between a server's logic and what carries its messages: sockets or a virtual clock.

use lagswarm_base::prefetch::Hop;
use lagswarm_base::time::Time;
use lagswarm_metrics::{DisconnectReason, Measurements};

/// Identifies a connection within one worker. Numbers are small, and reused after a disconnect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u32);

/// Where a server puts what it sends.
pub trait Outbox {
    /// Queues one binary message, made of `parts` end to end.
    fn send(&mut self, connection: ConnectionId, parts: &[&[u8]]);

    /// Queues a message that is worthless once it is late. A transport may lose it.
    fn send_unreliable(&mut self, connection: ConnectionId, parts: &[&[u8]]) {
        self.send(connection, parts);
    }

    /// Whether `send_unreliable` really may lose messages.
    fn is_lossy(&self) -> bool {
        false
    }

    /// Starts fetching what a `send` touches.
    fn prefetch(&self, _connection: ConnectionId) {}
}

/// One worker's share of a server, free of I/O.
pub trait ServerCore {
    /// Takes one message. A connection exists from its first message.
    ///
    /// # Errors
    /// The caller must close the connection for that reason, and call `handle_disconnect`.
    fn handle_message(
        &mut self,
        now: Time,
        connection: ConnectionId,
        bytes: &[u8],
        outbox: &mut dyn Outbox,
    ) -> Result<(), DisconnectReason>;

    /// Starts fetching what a message on this connection touches.
    fn prefetch(&self, _connection: ConnectionId, _hop: Hop) {}

    /// Forgets a connection, even one that never sent a message.
    fn handle_disconnect(&mut self, connection: ConnectionId);

    /// When the next tick of any match is due.
    fn next_deadline(&self) -> Option<Time>;

    /// Runs one tick of one match, if one is due at `now`.
    fn handle_deadline(&mut self, now: Time, outbox: &mut dyn Outbox);

    /// What was measured since the last call.
    fn take_measurements(&mut self) -> Measurements;
}
