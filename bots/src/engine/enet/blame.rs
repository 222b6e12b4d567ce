//! Keeps what shows whether the link or the swarm, and not the server, has ended a connection.
//!
//! An ENet peer gives up when it has sent one command six times in vain, and says nothing. The other
//! end notices many seconds later, when the outage or the stall that caused it is long over.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use lagswarm_base::time::Time;

use super::wire::{Command, CommandId, CommandKind};
use crate::engine::failure::{BotFailure, Fault, rounded};

/// One fewer than ENet makes, since a slow link reaches ENet's longest wait before the last.
const FATAL_TRIES: u8 = 5;
/// No command is sent again after so long a pause.
const LONGEST_RESEND_WAIT: Duration = Duration::from_secs(30);
const MAX_FAILING_COMMANDS: usize = 1024;
/// A server may give up on a bot that stands still for this long.
const FATAL_STALL: Duration = Duration::from_secs(2);
/// In an exchange of fewer messages than this, any one may have been needed.
const FEW_MESSAGES: u64 = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum EnetSide {
    Bot,
    Server,
}

#[derive(Default)]
pub(super) struct LocalEvidence {
    /// For each command that is still unacknowledged through the link's fault: how often the link
    /// has dropped it or its acknowledgement, and when it last did.
    failing: BTreeMap<(EnetSide, CommandId), (u8, Time)>,
    /// The swarm's latest long stall, unless the server has kept the connection since.
    stall: Option<Range<Time>>,
    /// The game's messages in both directions, and those of them that were lost for good.
    pub(super) messages: u64,
    pub(super) lost_messages: u64,
}

impl LocalEvidence {
    /// Takes every command that `sender` puts on the link.
    pub(super) fn observe(
        &mut self,
        sender: EnetSide,
        command: &Command<'_>,
        is_dropped: bool,
        now: Time,
    ) {
        let is_ack = command.kind == CommandKind::Ack;
        let owner = match (sender, is_ack) {
            (EnetSide::Bot, false) | (EnetSide::Server, true) => EnetSide::Bot,
            _ => EnetSide::Server,
        };
        if is_dropped && (is_ack || command.needs_ack) {
            self.count_failed_try((owner, command.id), now);
        } else if is_ack {
            self.failing.remove(&(owner, command.id));
        }
    }

    fn count_failed_try(&mut self, key: (EnetSide, CommandId), now: Time) {
        let is_live =
            |&(tries, last): &(u8, Time)| tries >= FATAL_TRIES || now - last < LONGEST_RESEND_WAIT;
        self.failing.retain(|_, it| is_live(it));
        if self.failing.len() < MAX_FAILING_COMMANDS || self.failing.contains_key(&key) {
            let (tries, last) = self.failing.entry(key).or_default();
            (*tries, *last) = (tries.saturating_add(1), now);
        }
    }

    pub(super) fn note_stall(&mut self, stall: Range<Time>) {
        if stall.end - stall.start >= FATAL_STALL {
            self.stall = Some(stall);
        }
    }

    /// The server was still sending at this time. What is read just after a stall may be old.
    pub(super) fn note_heard(&mut self, time: Time) {
        self.stall.take_if(|stall| time - stall.end > FATAL_STALL);
    }

    /// Returns what on this side would explain a connection that has ended or fallen silent.
    pub(super) fn cause(&self, has_joined: bool) -> Option<BotFailure> {
        let tries = self.failing.values().map(|(tries, _)| *tries).max();
        let (all, lost) = (self.messages, self.lost_messages);
        if let Some(stall) = &self.stall {
            let length = rounded(stall.end - stall.start);
            Some(Fault::Stalled.because(format!("the swarm stalled for {length}")))
        } else if let Some(tries @ FATAL_TRIES..) = tries {
            Some(Fault::LinkLoss.because(format!(
                "the emulated link dropped a message or its acknowledgement {tries} times in a row"
            )))
        } else if !has_joined && lost > 0 && (all < FEW_MESSAGES || 3 * lost > all) {
            Some(Fault::LinkLoss.because(format!(
                "the emulated link lost {lost} of the {all} messages of a bot's join"
            )))
        } else {
            None
        }
    }
}
