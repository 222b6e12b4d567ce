//! How much one connection may send, and how long it may be silent.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::{DisconnectReason, catalogue, names};

/// The frames of any kind that one connection may send in a second. Honest clients need under half,
/// or three quarters while they repair a gap over UDP.
const FRAMES_PER_SECOND: u64 = 400;
/// Unused allowance is kept for the burst that follows a stall, up to this much.
const MAX_SAVED_ALLOWANCE: Duration = Duration::from_secs(60);
const FIRST_ALLOWANCE: Duration = Duration::from_secs(2);

pub(crate) fn disconnect_counter(reason: DisconnectReason) -> String {
    catalogue::member(names::SERVER_DISCONNECTS, reason.as_ref())
}

pub(crate) struct ConnectionState {
    has_sent: bool,
    /// It grows only in sweeps, so that a pause of the whole server times no client out.
    idle_for: Duration,
    /// The frames so far have used up the rate limit's allowance until this time.
    spent_until: Time,
}

impl ConnectionState {
    pub(crate) fn new(now: Time) -> Self {
        Self {
            has_sent: false,
            idle_for: Duration::ZERO,
            spent_until: now - FIRST_ALLOWANCE,
        }
    }

    /// Counts a frame against the rate limit.
    #[inline]
    pub(crate) fn spend(&mut self, now: Time) -> Result<(), DisconnectReason> {
        let cost = Duration::from_micros(1_000_000 / FRAMES_PER_SECOND);
        self.spent_until = self.spent_until.max(now - MAX_SAVED_ALLOWANCE) + cost;
        (self.spent_until <= now)
            .then_some(())
            .ok_or(DisconnectReason::Flood)
    }

    /// Counts a message, which is also a sign of life.
    #[inline]
    pub(crate) fn handle_message(&mut self, now: Time) -> Result<(), DisconnectReason> {
        self.has_sent = true;
        self.handle_keep_alive(now)
    }

    /// Counts a sign of life, which does not lengthen the wait for the first message.
    #[inline]
    pub(crate) fn handle_keep_alive(&mut self, now: Time) -> Result<(), DisconnectReason> {
        if self.has_sent {
            self.idle_for = Duration::ZERO;
        }
        self.spend(now)
    }

    /// Adds the time since the last sweep, and fails if the client has been silent for too long.
    pub(crate) fn sweep(
        &mut self,
        pause: Duration,
        handshake_timeout: Duration,
        idle_timeout: Duration,
    ) -> Result<(), DisconnectReason> {
        let (limit, reason) = match self.has_sent {
            true => (idle_timeout, DisconnectReason::Idle),
            false => (handshake_timeout, DisconnectReason::HandshakeTimeout),
        };
        self.idle_for += pause;
        (self.idle_for <= limit).then_some(()).ok_or(reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_burst_after_a_stall_is_allowed_and_a_flood_is_not() {
        let start = Time::ZERO + Duration::from_secs(1000);
        let burst_after = |seconds| {
            let mut state = ConnectionState {
                has_sent: true,
                idle_for: Duration::ZERO,
                spent_until: start,
            };
            let now = start + Duration::from_secs(seconds);
            std::iter::from_fn(|| state.spend(now).ok()).count()
        };
        assert_eq!([1, 30, 600].map(burst_after), [400, 12_000, 24_000]);
    }
}
