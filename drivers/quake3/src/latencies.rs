//! Times a bot's commands and the snapshots that answer them.

use std::collections::VecDeque;
use std::time::Duration;

use lagswarm_bots::driver::{Context, Ending, Time};
use lagswarm_metrics::names;

/// Beyond so many commands without an answer, the oldest counts as unanswered.
const MAX_PENDING: usize = 4096;
/// An answer is overdue when it has taken this much longer than the link may.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Latencies {
    /// Each command's time, and when it was due.
    pending: VecDeque<(i32, Time)>,
    last_snapshot: Option<Time>,
    /// When the last call was due, and when the swarm last ended a stall.
    last_due: Time,
    stalled_until: Time,
}

impl Latencies {
    /// The swarm's own stall is no part of a wait for the server.
    pub(crate) fn handle_wake(&mut self, is_late: bool, cx: &Context<'_>) {
        self.last_due = cx.due();
        if is_late {
            self.stalled_until = cx.now();
        }
    }

    pub(crate) fn handle_command(&mut self, time: i32, cx: &mut Context<'_>) {
        if self.pending.len() == MAX_PENDING {
            self.pending.pop_front();
            cx.unanswered(names::INPUT_LATENCY, 1);
        }
        self.pending.push_back((time, cx.due()));
    }

    /// Takes a snapshot, with the time of the last command that has run.
    pub(crate) fn handle_snapshot(&mut self, command_time: i32, cx: &mut Context<'_>) {
        if let Some(last) = self.last_snapshot.replace(cx.now()) {
            cx.record(names::SNAPSHOT_GAP, cx.now() - last);
        }
        while let Some((_, due)) = self.pending.pop_front_if(|it| it.0 <= command_time) {
            cx.record(names::INPUT_LATENCY, cx.now() - due);
        }
    }

    /// Forgets the commands that a server owes no answer, as after a restart.
    pub(crate) fn forget_commands(&mut self) {
        self.pending.clear();
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    fn waited(&self, since: Time) -> Duration {
        self.last_due - since.max(self.stalled_until)
    }

    pub(crate) fn is_overdue(&self, since: Time, allowance: Duration) -> bool {
        self.waited(since) > allowance + PATIENCE
    }

    pub(crate) fn close(&mut self, ending: Ending, cx: &mut Context<'_>) {
        cx.count(names::INPUTS_UNANSWERED, self.pending.len() as u64);
        let gap = self.last_snapshot.map(|last| self.waited(last));
        if let Some(gap) = gap.filter(|&gap| gap > PATIENCE) {
            cx.record(names::SNAPSHOT_GAP, gap);
        }
        let allowance = cx.link_allowance();
        let dues = self.pending.iter().map(|it| it.1);
        let overdue: Vec<_> = dues.filter(|&it| self.is_overdue(it, allowance)).collect();
        if ending == Ending::Lost {
            // The answers might still have come, so each wait so far is a lower bound.
            for due in overdue {
                cx.record(names::INPUT_LATENCY, cx.now() - due);
            }
        } else if let Some(&oldest) = overdue.first() {
            cx.unanswered(names::INPUT_LATENCY, overdue.len() as u64);
            // If nothing comes at all, only the engine can tell whether the link is the cause.
            if gap <= Some(PATIENCE) {
                let wait = self.waited(oldest).as_secs_f64();
                cx.ignored(format!(
                    "the server sent snapshots, but ran none of a bot's commands for {wait:.1}s"
                ));
            }
        }
    }
}
