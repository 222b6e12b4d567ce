//! The commands that other threads send to a worker.

use std::sync::mpsc::Sender;

use lagswarm_base::time::Time;
use lagswarm_net::Waker;

use super::connect::AttemptResult;

/// The queue is bounded: it holds at most one `Attempted` for each bot, and a few other commands.
pub(super) enum WorkerCommand {
    /// Report the interval at this time or, if `if_done`, as soon as the last bot has left.
    Report {
        at: Time,
        if_done: bool,
    },
    /// Report the interval now, and make the bots leave.
    Stop,
    /// End every session at once, for this cause.
    Abandon(String),
    Quit,
    /// The login or handshake of the bot with this index is over. The time is when the worker would
    /// have learnt of it if neither thread had kept it waiting.
    Attempted(usize, AttemptResult, Time),
}

#[derive(Clone)]
pub(super) struct WorkerInbox(pub(super) Sender<WorkerCommand>, pub(super) Waker);

impl WorkerInbox {
    pub(super) fn send(&self, command: WorkerCommand) {
        // If the worker has ended, the coordinator notices that its report is missing.
        let _ = self.0.send(command);
        self.1.wake();
    }
}
