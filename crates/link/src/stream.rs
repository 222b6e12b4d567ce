//! TCP above a path: a lost packet arrives late, and holds up all that follow it.

use std::time::Duration;

use lagswarm_base::time::{Time, micros};

use crate::path::{LONGEST_INTERVAL_US, PacketPath};

/// The most of a message that one packet carries.
const SEGMENT_BYTES: u64 = 1448;
/// What IP and TCP, with timestamps, add to a packet.
pub(crate) const HEADER_BYTES: u64 = 52;
/// TCP's retransmission timer is the round trip plus at least this much.
const MIN_TIMEOUT_US: u64 = 200_000;
/// The later packets that must arrive before the sender learns of a loss.
const DUPLICATE_ACKS: u64 = 3;
/// After so many time-outs in a row, a packet gets through.
const MAX_TIMEOUTS: u32 = 6;

/// Its fields hold times in microseconds.
#[derive(Debug)]
pub(crate) struct StreamLayer {
    round_trip: u64,
    /// The smoothed time between two messages.
    send_interval: u64,
    pub(crate) retransmissions: u64,
}

impl StreamLayer {
    pub(crate) fn new(round_trip: Duration) -> Self {
        Self {
            round_trip: micros(round_trip),
            send_interval: LONGEST_INTERVAL_US,
            retransmissions: 0,
        }
    }

    #[inline]
    pub(crate) fn arrival(&mut self, path: &mut PacketPath, sent: Time, bytes: u64) -> Time {
        let (sent, gap) = path.enter(sent);
        self.send_interval = (3 * self.send_interval + gap) / 4;
        let packets = bytes.div_ceil(SEGMENT_BYTES).max(1);
        let (start, size) = (
            sent + path.outage_left(sent),
            bytes + packets * HEADER_BYTES,
        );
        let is_queue_full = path.bottleneck.wait_us(start) > path.queue;
        let left = path.bottleneck.pass(start, size);
        let is_lost = path.loses_any(packets) || is_queue_full;
        let resend_delay = if is_lost { self.retransmit(path) } else { 0 };
        path.arrive(left, resend_delay)
    }

    /// Returns how much later a lost packet arrives than it would have.
    fn retransmit(&mut self, path: &mut PacketPath) -> u64 {
        self.retransmissions += 1;
        let noticed = (DUPLICATE_ACKS * self.send_interval).min(MIN_TIMEOUT_US);
        let timeouts = (0..MAX_TIMEOUTS).take_while(|_| path.loses_lone_packet());
        let waits = timeouts.map(|doublings| (self.round_trip + MIN_TIMEOUT_US) << doublings);
        self.round_trip + noticed + waits.sum::<u64>()
    }
}
