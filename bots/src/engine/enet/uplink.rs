//! Follows a bot's commands: when ENet must send one again, and what the server's ENet makes of it.

use std::collections::VecDeque;
use std::time::Duration;

use lagswarm_base::time::Time;
use rusty_enet::consts::PEER_PING_INTERVAL;

use super::sequencer::Sequencer;
use super::wire::{Command, CommandId, CommandKind, HANDSHAKE, MessageOrder};

const PING_INTERVAL: Duration = Duration::from_millis(PEER_PING_INTERVAL as u64);
/// If ENet has not acted when it was expected to, it is called again this much later.
const RETRY: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct UplinkTracker {
    /// They are in the order of their last sending, as in ENet.
    unacked: VecDeque<UnackedCommand>,
    pub(super) last_ack: Time,
    /// What is crossing the link, in order of arrival.
    crossing: VecDeque<(Time, CrossingCommand)>,
    /// Until the bot's last step of the handshake has arrived, the server takes no message.
    is_server_ready: bool,
    server: Sequencer,
    /// The tags of the messages that the server's ENet has discarded.
    pub(super) discarded: Vec<u64>,
}

struct UnackedCommand {
    id: CommandId,
    sent: Time,
    timeout: Duration,
}

enum CrossingCommand {
    HandshakeAck,
    /// It holds the channel and the tag.
    Data(u8, MessageOrder, u64),
}

impl UplinkTracker {
    /// Notes a command that needs an acknowledgement, and returns whether it was sent before.
    pub(super) fn await_ack(&mut self, id: CommandId, now: Time, first_timeout: Duration) -> bool {
        let earlier = self.remove(id);
        let timeout = earlier.as_ref().map_or(first_timeout, |it| 2 * it.timeout);
        let sent = now;
        self.unacked.push_back(UnackedCommand { id, sent, timeout });
        earlier.is_some()
    }

    pub(super) fn acknowledge(&mut self, id: CommandId, now: Time) {
        self.remove(id);
        self.last_ack = now;
    }

    fn remove(&mut self, id: CommandId) -> Option<UnackedCommand> {
        let index = self.unacked.iter().position(|it| it.id == id)?;
        self.unacked.remove(index)
    }

    /// Returns when ENet will want to resend or to ping.
    pub(super) fn next_deadline(&self, now: Time) -> Time {
        let oldest = self.unacked.front();
        let due = oldest.map_or(self.last_ack + PING_INTERVAL, |it| it.sent + it.timeout);
        match due > now {
            true => due.min(now + PING_INTERVAL),
            false => now + RETRY,
        }
    }

    /// Notes a command that will reach the server at `arrival`.
    pub(super) fn cross(&mut self, command: &Command<'_>, tag: u64, arrival: Time) {
        let crossing = match command.kind {
            CommandKind::Ack if command.id == HANDSHAKE => CrossingCommand::HandshakeAck,
            CommandKind::Data(order) => CrossingCommand::Data(command.id.0, order, tag),
            _ => return,
        };
        let place = self.crossing.partition_point(|it| it.0 <= arrival);
        self.crossing.insert(place, (arrival, crossing));
    }

    /// Follows what has arrived by `now`, which nothing can overtake any more. Returns when the
    /// server's game was first given any of it.
    pub(super) fn advance(&mut self, now: Time) -> Option<Time> {
        let mut first = None;
        while let Some((arrival, command)) = self.crossing.pop_front_if(|it| it.0 <= now) {
            match command {
                CrossingCommand::HandshakeAck => self.is_server_ready = true,
                CrossingCommand::Data(channel, order, tag) if self.is_server_ready => {
                    let discard = |tag| self.discarded.push(tag);
                    if self.server.arrive((channel, order), tag, discard) {
                        first = first.or(Some(arrival));
                    }
                }
                CrossingCommand::Data(_, MessageOrder::Reliable { .. }, _) => {}
                CrossingCommand::Data(.., tag) => self.discarded.push(tag),
            }
        }
        first
    }
}
