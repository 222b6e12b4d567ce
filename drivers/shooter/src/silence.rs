//! Decides, as a session ends, which answers are overdue and whether the server is to blame.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_shared::datagram::KEEP_ALIVE_BYTES;

/// An answer is overdue when it has taken this much longer than the link may.
pub(crate) const PATIENCE: Duration = Duration::from_secs(1);
/// A bot that has stopped playing still wakes this often, to notice the swarm's own stalls.
pub(crate) const WAKE_EVERY: Duration = Duration::from_millis(100);
/// A wake that is later than this shows a stall of the swarm.
const OWN_STALL: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub(crate) struct SilenceMonitor {
    /// How long the bot's link may hold a message and its answer.
    allowance: Duration,
    last_wake: Time,
    /// When the swarm's recent stalls ended, and their total length.
    stalled_until: Time,
    stalled_for: Duration,
    /// When the newest input or ping that has been answered was due, and when an answer last came.
    newest_answered: Time,
    last_answer: Time,
    /// Over UDP, whether the server's latest datagram was only a keep-alive.
    is_server_idle: Option<bool>,
}

impl SilenceMonitor {
    pub(crate) fn new(allowance: Duration) -> Self {
        Self {
            allowance,
            ..Self::default()
        }
    }

    #[inline]
    pub(crate) fn handle_wake(&mut self, due: Time, now: Time) {
        self.last_wake = now;
        if now - due > OWN_STALL {
            // Whatever has waited since before the earlier stalls is overdue without them.
            if due - self.stalled_until > self.allowance + PATIENCE {
                self.stalled_for = Duration::ZERO;
            }
            self.stalled_for += now - due.max(self.stalled_until);
            self.stalled_until = now;
        }
    }

    #[inline]
    pub(crate) fn handle_answer(&mut self, due: Time, now: Time) {
        (self.newest_answered, self.last_answer) = (self.newest_answered.max(due), now);
    }

    /// Takes a datagram that the server sent, even if the link dropped it.
    #[inline]
    pub(crate) fn handle_datagram(&mut self, len: usize) {
        self.is_server_idle = Some(len <= KEEP_ALIVE_BYTES);
    }

    /// How long the bot has listened since a time.
    pub(crate) fn waited(&self, since: Time) -> Duration {
        let stalled = self.stalled_for.min(self.stalled_until - since);
        (self.last_wake - since).saturating_sub(stalled)
    }

    pub(crate) fn is_overdue(&self, due: Time) -> bool {
        self.waited(due) > self.allowance + PATIENCE
    }

    /// Whether the link cannot be what holds an overdue answer. If nothing comes at all, only the
    /// engine can tell, and it blames the server itself.
    pub(crate) fn is_ignored(&self, due: Time, last_snapshot: Option<Time>, now: Time) -> bool {
        // The link keeps messages in order, so only the server can have skipped this one.
        let is_passed_over = self.newest_answered - due > PATIENCE;
        // A slow link or server still brings answers to older messages.
        let has_stopped = self.waited(self.last_answer) > PATIENCE;
        let downlink_works = last_snapshot.is_some_and(|heard| self.waited(heard) < PATIENCE);
        // A session outlasts its wakes for as long as its uplink holds a message.
        let uplink_is_empty = now - self.last_wake <= WAKE_EVERY + OWN_STALL;
        let link_works = match self.is_server_idle {
            None => downlink_works && uplink_is_empty,
            // Inputs are repeated, and keep-alives hide a dead game from the engine.
            Some(is_idle) => downlink_works || is_idle,
        };
        is_passed_over || (has_stopped && link_works)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(millis: u64) -> Time {
        Time::from_micros(millis * 1000)
    }

    #[test]
    fn the_swarms_own_stall_is_no_part_of_a_wait() {
        let mut monitor = SilenceMonitor::new(Duration::from_millis(500));
        // The wakes that fell due in a stall of 5 s all come at its end.
        for due in (3700..=9000).step_by(100) {
            monitor.handle_wake(ms(due), ms(due.max(8700)));
        }
        let waited = [3000, 6000, 8800].map(|due| monitor.waited(ms(due)).as_millis());
        assert_eq!(waited, [1000, 300, 200]);
        assert!(!monitor.is_overdue(ms(2500)) && monitor.is_overdue(ms(2400)));

        monitor.handle_wake(ms(20_000), ms(20_100));
        assert_eq!(monitor.waited(ms(18_000)).as_millis(), 2000);
    }
}
