//! One direction of one bot's link: whether and when each message arrives.

use std::ops::Range;
use std::time::Duration;

use lagswarm_base::time::Time;

use crate::datagram::{Arrival, DatagramLayer};
use crate::path::PacketPath;
use crate::profile::Profile;
use crate::stream::StreamLayer;

/// Decides what becomes of each message in one direction.
#[derive(Debug)]
pub struct LinkDirection {
    path: PacketPath,
    layer: Layer,
}

#[derive(Debug)]
enum Layer {
    Stream(StreamLayer),
    Datagram(DatagramLayer),
}

impl LinkDirection {
    /// Makes the uplink and the downlink of a TCP connection.
    pub fn stream_pair(profile: &Profile, seed: u64) -> (Self, Self) {
        let (up, down) = PacketPath::pair(profile, seed);
        let build = |path| Self {
            path,
            layer: Layer::Stream(StreamLayer::new(profile.rtt())),
        };
        (build(up), build(down))
    }

    /// Makes the uplink and the downlink of a UDP client.
    pub fn datagram_pair(profile: &Profile, seed: u64) -> (Self, Self) {
        let (up, down) = PacketPath::pair(profile, seed);
        let build = |path, direction| Self {
            path,
            layer: Layer::Datagram(DatagramLayer::new(direction)),
        };
        (build(up, &profile.up), build(down, &profile.down))
    }

    /// Makes a message's loss follow from its number alone, not from which messages were sent at
    /// the same moment. That suits messages whose times come from a real clock.
    #[must_use]
    pub fn with_fixed_draws(mut self) -> Self {
        self.path.has_fixed_draws = true;
        self
    }

    /// Returns whether the bottleneck's queue is over half full, so that TCP would wait.
    pub fn is_congested(&self, now: Time) -> bool {
        self.path.bottleneck.wait_us(now.as_micros()) > self.path.queue / 2
    }

    /// Sends a message, and returns `None` if it is lost. A stream loses none, and keeps their
    /// order.
    #[inline]
    pub fn send(&mut self, sent: Time, bytes: usize) -> Option<Arrival> {
        match &mut self.layer {
            Layer::Datagram(layer) => layer.send(&mut self.path, sent, bytes as u64),
            Layer::Stream(layer) => Some(Arrival {
                time: layer.arrival(&mut self.path, sent, bytes as u64),
                is_duplicated: false,
                is_reordered: false,
            }),
        }
    }

    /// Returns the whole length of the longest stretch that overlaps `span` and in which nothing
    /// gets through: an outage, a gap in a trace, the delay of a spike, or a run of drops.
    pub fn longest_outage(&self, span: Range<Time>) -> Duration {
        let drops = match &self.layer {
            Layer::Datagram(layer) => layer.drops_during(&span),
            Layer::Stream(_) => Duration::ZERO,
        };
        self.path.longest_outage(span).max(drops)
    }

    /// Returns how many messages a stream had to send again since the last call.
    #[inline]
    pub fn take_retransmissions(&mut self) -> u64 {
        match &mut self.layer {
            Layer::Stream(layer) => std::mem::take(&mut layer.retransmissions),
            Layer::Datagram(_) => 0,
        }
    }
}
