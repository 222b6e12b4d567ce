//! The interface between a swarm and what carries its messages: sockets or an in-process server.

use lagswarm_base::time::Time;

use super::failure::BotFailure;
use crate::driver::{Handshake, HttpRequest, Message};

/// Carries the messages of one swarm's bots, which it knows by their index in the swarm. Whoever
/// drives the swarm passes the results to its `handle_*` methods and to `with_session`.
pub(super) trait BotTransport {
    /// Starts a login. `handle_login` or `handle_refusal` must follow by about `deadline`.
    fn login(&mut self, index: usize, request: HttpRequest, deadline: Time);

    /// Starts connecting. `handle_open` or `handle_refusal` must follow by about `deadline`.
    fn connect(&mut self, index: usize, handshake: Handshake, deadline: Time);

    /// Sends without waiting. A connection that cannot take the message ends in `handle_loss`.
    fn send(&mut self, index: usize, message: Message<'_>);

    /// Ends the bot's connection, if it has one, in good order. No event follows.
    fn close(&mut self, index: usize);

    /// Ends the bot's connection or attempt, if it has one, at once. No event follows.
    fn abort(&mut self, index: usize);

    /// Learns why a session has failed. Over ENet, that may be a handshake that it cannot see.
    fn note_failure(&mut self, _index: usize, _now: Time, _failure: &BotFailure) {}
}
