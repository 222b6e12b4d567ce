//! One direction of one bot's link: when each message arrives.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use lagswarm_base::seed::derive;
use lagswarm_base::time::{Time, micros};

use crate::bottleneck::Bottleneck;
use crate::profile::{Direction, Profile, Recurrence};

/// The most of a message that one packet carries.
const SEGMENT_BYTES: u64 = 1448;
/// What IP and TCP, with timestamps, add to a packet.
pub(crate) const HEADER_BYTES: u64 = 52;
const DEFAULT_QUEUE: Duration = Duration::from_millis(250);
/// TCP's retransmission timer is the round trip plus at least this much.
const MIN_TIMEOUT_US: u64 = 200_000;
/// The later packets that must arrive before the sender learns of a loss.
const DUPLICATE_ACKS: u64 = 3;
/// After so many time-outs in a row, a packet gets through.
const MAX_TIMEOUTS: u32 = 6;

/// Decides when each message in one direction arrives. Its fields hold times in microseconds.
#[derive(Debug)]
pub struct LinkDirection {
    rng: Rng,
    delay: u64,
    jitter: f32,
    /// The jitter of the last message.
    deviation: i64,
    round_trip: u64,
    losses: LossModel,
    bottleneck: Bottleneck,
    queue: u64,
    spike: u64,
    spikes: PhasedRecurrence,
    outages: PhasedRecurrence,
    last_sent: u64,
    /// The smoothed time between two messages.
    send_interval: u64,
    last_arrival: u64,
    retransmissions: u64,
}

/// The two-state model of Gilbert and Elliott, with every packet lost in the bad state.
#[derive(Debug)]
struct LossModel {
    rate: f64,
    after_delivery: f64,
    after_loss: f64,
    last_was_lost: bool,
}

#[derive(Debug)]
struct PhasedRecurrence {
    every: u64,
    length: u64,
    offset: u64,
}

impl LinkDirection {
    /// Makes the uplink and the downlink of one connection.
    pub fn pair(profile: &Profile, seed: u64) -> (Self, Self) {
        let build = |direction, stream| Self::new(direction, profile.rtt(), seed, stream);
        (build(&profile.up, 1), build(&profile.down, 2))
    }

    fn new(direction: &Direction, round_trip: Duration, seed: u64, stream: u64) -> Self {
        // Both directions get the same phases, so that their outages coincide.
        let mut phases = Rng::with_seed(derive(seed, 0));
        Self {
            rng: Rng::with_seed(derive(seed, stream)),
            delay: micros(direction.delay),
            jitter: direction.jitter.as_secs_f32() * 1e6,
            deviation: 0,
            round_trip: micros(round_trip),
            losses: LossModel::new(direction.loss, direction.burst),
            bottleneck: Bottleneck::new(&direction.bandwidth, phases.f64()),
            queue: micros(direction.queue.unwrap_or(DEFAULT_QUEUE)),
            spike: micros(direction.spike),
            spikes: PhasedRecurrence::new(direction.spikes, phases.f64()),
            outages: PhasedRecurrence::new(direction.outages, phases.f64()),
            last_sent: 0,
            send_interval: MIN_TIMEOUT_US,
            last_arrival: 0,
            retransmissions: 0,
        }
    }

    /// Returns when a message arrives. That is after `sent`, and never before an earlier message.
    pub fn arrival(&mut self, sent: Time, bytes: usize) -> Time {
        let sent = sent.as_micros().max(self.last_sent);
        let gap = (sent - self.last_sent).min(MIN_TIMEOUT_US);
        self.send_interval = (3 * self.send_interval + gap) / 4;
        self.last_sent = sent;
        // Messages that are sent at the same moment get the same jitter.
        if gap > 0 {
            let deviation = (self.jitter * approximate_normal(self.rng.u64(..))) as i64;
            // Half of the delay counts as propagation time, which jitter cannot shorten.
            self.deviation = deviation.max(-((self.delay / 2) as i64));
        }

        let packets = (bytes as u64).div_ceil(SEGMENT_BYTES).max(1);
        let after_outage = sent + self.outages.remaining(sent);
        let (queued, left) = self
            .bottleneck
            .pass(after_outage, bytes as u64 + packets * HEADER_BYTES);
        let mut lost = queued > self.queue;
        for _ in 0..packets {
            lost |= self.losses.next(&mut self.rng);
        }
        let resend_delay = if lost { self.retransmit() } else { 0 };
        let arrival = left.saturating_add(self.one_way_delay(left) + resend_delay);
        self.last_arrival = self.last_arrival.max(arrival).max(sent + 1);
        Time::from_micros(self.last_arrival)
    }

    /// Returns the whole length of the longest stretch that overlaps `span` and in which nothing
    /// gets through: an outage, a gap in a trace, or the delay of a spike.
    pub fn longest_outage(&self, span: Range<Time>) -> Duration {
        let (from, to) = (span.start.as_micros(), span.end.as_micros());
        let has_outage = self.outages.overlaps(from, to);
        let has_spike = self.spikes.overlaps(from.saturating_sub(self.spike), to);
        let outage = if has_outage { self.outages.length } else { 0 };
        let spike = if has_spike { self.spike } else { 0 };
        let gap = self.bottleneck.longest_gap_us(from, to);
        Duration::from_micros(outage.max(spike).max(gap))
    }

    /// Returns how many messages had to be sent again since the last call.
    pub fn take_retransmissions(&mut self) -> u64 {
        std::mem::take(&mut self.retransmissions)
    }

    fn one_way_delay(&self, at: u64) -> u64 {
        let in_spike = self.spikes.remaining(at) > 0;
        self.delay.saturating_add_signed(self.deviation) + if in_spike { self.spike } else { 0 }
    }

    /// Returns how much later a lost packet arrives than it would have.
    fn retransmit(&mut self) -> u64 {
        self.retransmissions += 1;
        let noticed = (DUPLICATE_ACKS * self.send_interval).min(MIN_TIMEOUT_US);
        let mut late = self.round_trip + noticed;
        for doublings in 0..MAX_TIMEOUTS {
            if self.rng.f64() >= self.losses.rate {
                break;
            }
            late += (self.round_trip + MIN_TIMEOUT_US) << doublings;
        }
        late
    }
}

/// Sums four uniform numbers, which gives a mean of 0 and a deviation of 1, within ±3.5.
fn approximate_normal(bits: u64) -> f32 {
    let sum: u32 = [0, 16, 32, 48]
        .map(|shift| u32::from((bits >> shift) as u16))
        .iter()
        .sum();
    (sum as f32 / 65_535.0 - 2.0) * 3_f32.sqrt()
}

impl LossModel {
    fn new(rate: f64, burst: Option<f64>) -> Self {
        let (after_delivery, after_loss) = match burst {
            Some(burst) => (rate / (burst * (1.0 - rate)), 1.0 - 1.0 / burst),
            None => (rate, rate),
        };
        Self {
            rate,
            after_delivery,
            after_loss,
            last_was_lost: false,
        }
    }

    fn next(&mut self, rng: &mut Rng) -> bool {
        let chance = if self.last_was_lost {
            self.after_loss
        } else {
            self.after_delivery
        };
        self.last_was_lost = chance > 0.0 && rng.f64() < chance;
        self.last_was_lost
    }
}

impl PhasedRecurrence {
    fn new(period: Recurrence, phase: f64) -> Self {
        let every = micros(period.every).max(1);
        Self {
            every,
            length: micros(period.length),
            offset: (every as f64 * phase) as u64,
        }
    }

    fn overlaps(&self, from: u64, to: u64) -> bool {
        let next_start = from + self.every - from.wrapping_add(self.offset) % self.every;
        self.length > 0 && (self.remaining(from) > 0 || next_start <= to)
    }

    /// Returns how much longer the spike or outage at `time` lasts, or 0 if there is none.
    fn remaining(&self, time: u64) -> u64 {
        if self.length == 0 {
            return 0;
        }
        self.length
            .saturating_sub(time.wrapping_add(self.offset) % self.every)
    }
}
