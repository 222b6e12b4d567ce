//! The rate beyond which datagrams count as a flood, which must not take other clients' time.

use std::time::Duration;

use lagswarm_base::time::Time;

/// A datagram of one packet may come this often.
const PACKET_COST: Duration = Duration::from_micros(100);
const PACKET_BYTES: usize = 1472;

pub(crate) struct RateLimit {
    /// How far senders may get ahead of the rate.
    burst: Duration,
    /// When the packets so far will have been paid for.
    paid_at: Time,
}

impl RateLimit {
    pub(crate) fn with_burst(packets: u32) -> Self {
        Self {
            burst: PACKET_COST * packets,
            paid_at: Time::ZERO,
        }
    }

    /// Charges for a datagram, unless that would exceed the rate.
    pub(crate) fn admits(&mut self, now: Time, bytes: usize) -> bool {
        let packets = bytes.div_ceil(PACKET_BYTES).max(1) as u32;
        let paid_at = self.paid_at.max(now) + PACKET_COST * packets;
        let is_within = paid_at <= now + self.burst;
        if is_within {
            self.paid_at = paid_at;
        }
        is_within
    }
}
