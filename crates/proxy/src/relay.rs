//! What the proxy's loop needs of its sockets.

use std::io;
use std::time::Instant;

use lagswarm_base::time::Time;
use lagswarm_net::PollPacing;

use crate::client::Flow;
use crate::link_table::LinkTable;

/// The sockets on both sides of the links.
pub(crate) trait Relay: Send {
    /// Sleeps until there may be something to read, or `deadline` comes.
    fn wait(&mut self, deadline: Instant, pace: PollPacing) -> io::Result<()>;

    /// Moves a bounded part of what has come into the links. The clock is read as it goes, since a
    /// packet that was stamped before it came would leave early.
    fn read(&mut self, clock: &dyn Fn() -> Time, links: &mut LinkTable<'_>) -> Backlog;

    /// Sends a flow's first packet, now or with the next flush.
    fn deliver(&mut self, now: Time, index: usize, flow: Flow, links: &mut LinkTable<'_>);

    fn flush(&mut self);

    /// Closes the sockets of a client that has left the table.
    fn close(&mut self, index: usize);
}

/// What a round has left unread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backlog {
    None,
    /// It holds up only those who sent it.
    Own,
    /// It lies in a socket that all clients share, so they all wait behind it.
    Shared,
}
