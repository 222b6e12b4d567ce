//! What a worker needs of its bots' sockets. Each transport implements it.

use std::io;
use std::time::Instant;

use lagswarm_base::prefetch::Hop;
use lagswarm_net::Waker;

use super::connect::Destination;
use crate::driver::Message;
use crate::engine::failure::BotFailure;

/// What reading can give. Bots are known by their index in the swarm.
pub(super) enum Incoming {
    /// This bot has a message, which [`BotSockets::message`] gives.
    Message(usize),
    /// The server has sent this bot something that is no message.
    Control(usize),
    /// The first datagram has come for this bot, and follows as a message.
    Reached(usize),
    /// This bot's connection is gone. The last field has its cause with nothing left out.
    Ended(usize, Box<(BotFailure, String)>),
    /// [`BotSockets::next_to_read`] has news.
    Batch,
}

/// The sockets of one worker's bots. Calls for a bot that is not open do nothing.
pub(super) trait BotSockets: Send {
    fn waker(&self) -> Waker;

    /// Opens a bot whose attempt has succeeded. `is_confidential` says that the server may know a
    /// credential of the bot's, so its words must not be stored.
    fn open(
        &mut self,
        index: usize,
        to: Destination,
        is_confidential: bool,
    ) -> Result<(), BotFailure>;

    /// Queues a message.
    fn send(&mut self, index: usize, message: Message<'_>);

    /// Says that the last bot has sent all that it has for now.
    fn end_bots_turn(&mut self);

    /// Sends all that is queued.
    fn flush(&mut self);

    /// Ends a bot's connection in good order, and returns whether it had one.
    fn close(&mut self, index: usize) -> bool;

    fn abort(&mut self, index: usize);

    /// Flushes, and sleeps until there may be something to read, or until `deadline`.
    fn wait(&mut self, deadline: Instant) -> io::Result<()>;

    /// Returns the next thing that the last wait found.
    fn read(&mut self) -> Option<Incoming>;

    /// Returns the message that was read last.
    fn message(&self) -> Message<'_>;

    /// Returns how many datagrams the kernel has dropped since the last call.
    fn take_kernel_drops(&mut self) -> u64 {
        0
    }

    /// Adds the bots that will be read next to `indices`.
    fn next_to_read(&self, indices: &mut Vec<usize>);

    /// Starts fetching what a send touches.
    fn prefetch_send(&self, index: usize, hop: Hop);

    /// Waits briefly for the connections that are still closing.
    fn shut_down(&mut self) -> io::Result<()> {
        Ok(())
    }
}
