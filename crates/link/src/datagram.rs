//! UDP above a path: a lost packet is gone, and the next one is not held up.

use std::ops::Range;
use std::time::Duration;

use lagswarm_base::time::Time;

use crate::path::{LONGEST_INTERVAL_US, PacketPath};
use crate::profile::Direction;

/// A longer datagram is split, and is lost if any of its packets is.
const PAYLOAD_BYTES: u64 = 1472;
/// What IPv4 and UDP add to a packet.
const HEADER_BYTES: u64 = 28;
const SHORTEST_HOLD_US: u64 = 1000;
const LONG_DROPS: Duration = Duration::from_millis(250);

/// When and how a message arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// It is after the time of sending.
    pub time: Time,
    /// Whether a copy follows at once.
    pub is_duplicated: bool,
    /// Whether it was held back, so that later messages can arrive before it.
    pub is_reordered: bool,
}

#[derive(Debug)]
pub(crate) struct DatagramLayer {
    duplicate: f64,
    reorder: f64,
    /// The smoothed time between two moments of sending.
    send_interval_us: u64,
    /// When the first and the last datagram were sent, in the run of drops that is going on and in
    /// the latest long one.
    drops: Option<Range<Time>>,
    long_drops: Range<Time>,
}

impl DatagramLayer {
    pub(crate) fn new(direction: &Direction) -> Self {
        Self {
            duplicate: direction.duplicate,
            reorder: direction.reorder,
            send_interval_us: LONGEST_INTERVAL_US / 4,
            drops: None,
            long_drops: Time::ZERO..Time::ZERO,
        }
    }

    #[inline]
    pub(crate) fn send(
        &mut self,
        path: &mut PacketPath,
        sent: Time,
        bytes: u64,
    ) -> Option<Arrival> {
        let arrival = self.cross(path, sent, bytes);
        let start = self.drops.take().map_or(sent, |run| run.start);
        if arrival.is_none() {
            self.drops = Some(start..sent);
            if sent - start >= LONG_DROPS {
                self.long_drops = start..sent;
            }
        }
        arrival
    }

    /// Returns the length of the latest long run of drops, if it overlaps `span`. Whatever its
    /// cause, both ends feel it as an outage.
    pub(crate) fn drops_during(&self, span: &Range<Time>) -> Duration {
        match self.long_drops.start <= span.end && span.start <= self.long_drops.end {
            true => self.long_drops.end - self.long_drops.start,
            false => Duration::ZERO,
        }
    }

    #[inline]
    fn cross(&mut self, path: &mut PacketPath, sent: Time, bytes: u64) -> Option<Arrival> {
        let (sent, gap) = path.enter(sent);
        if gap > 0 {
            self.send_interval_us = (3 * self.send_interval_us + gap) / 4;
        }
        if path.outage_left(sent) > 0 || path.bottleneck.wait_us(sent) > path.queue {
            return None;
        }
        let packets = bytes.div_ceil(PAYLOAD_BYTES).max(1);
        let left = path.bottleneck.pass(sent, bytes + packets * HEADER_BYTES);
        if path.loses_any(packets) {
            return None;
        }
        let mut happens = |share: f64| share > 0.0 && path.rng.f64() < share;
        let (is_duplicated, is_reordered) = (happens(self.duplicate), happens(self.reorder));
        let last_arrival = path.last_arrival;
        let mut time = path.arrive(left, 0);
        if is_reordered {
            // The hold is long enough for the next datagram to pass, even with its jitter.
            let hold = self.send_interval_us * 3 / 2 + 2 * path.jitter as u64;
            time = Time::from_micros(time.as_micros() + hold.max(SHORTEST_HOLD_US));
            path.last_arrival = last_arrival;
        }
        Some(Arrival {
            time,
            is_duplicated,
            is_reordered,
        })
    }
}
