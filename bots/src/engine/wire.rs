//! The seam between the swarm's logic and what carries its messages: sockets or a virtual server.

use lagswarm_base::prefetch::Hop;

use lagswarm_base::time::Time;

use crate::driver::{Handshake, HttpRequest, Message};

/// What a [`Swarm`](super::swarm::Swarm) asks of the world. Answers come through its `handle_*`.
pub(super) trait Wire {
    /// Must be answered by `handle_login` or `handle_refusal`, by about `deadline`.
    fn login(&mut self, slot: usize, request: HttpRequest, deadline: Time);

    /// Must be answered by `handle_open` or `handle_refusal`, by about `deadline`.
    fn connect(&mut self, slot: usize, handshake: Handshake, deadline: Time);

    /// Never waits. A connection that cannot take the message ends through `handle_loss`.
    fn send(&mut self, slot: usize, message: Message<'_>);

    /// Starts fetching what a `send` touches.
    fn prefetch(&self, _slot: usize, _hop: Hop) {}

    /// Ends the slot's connection, if it has one, in good order. No more is heard of it.
    fn close(&mut self, slot: usize);

    /// Ends the slot's connection or attempt, if it has one, at once. No more is heard of it.
    fn abort(&mut self, slot: usize);
}
