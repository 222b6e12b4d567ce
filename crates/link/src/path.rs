//! What a network does to packets in one direction, whatever they carry.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use lagswarm_base::seed::derive;
use lagswarm_base::time::{Time, micros};

use crate::bottleneck::Bottleneck;
use crate::profile::{Direction, Profile, Recurrence};

const DEFAULT_QUEUE: Duration = Duration::from_millis(250);
/// A longer pause between two messages counts as this long in their smoothed interval.
pub(crate) const LONGEST_INTERVAL_US: u64 = 200_000;

/// Its fields hold times in microseconds.
#[derive(Debug)]
pub(crate) struct PacketPath {
    pub(crate) rng: Rng,
    delay: u64,
    pub(crate) jitter: f32,
    /// The jitter of the last packet.
    deviation: i64,
    /// Whether a message draws a jitter even when it takes that of the last.
    pub(crate) has_fixed_draws: bool,
    losses: LossModel,
    pub(crate) bottleneck: Bottleneck,
    /// The longest wait that the bottleneck's queue holds.
    pub(crate) queue: u64,
    spike: u64,
    spikes: PhasedRecurrence,
    outages: PhasedRecurrence,
    last_sent: u64,
    pub(crate) last_arrival: u64,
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

impl PacketPath {
    /// Makes the uplink and the downlink of one connection.
    pub(crate) fn pair(profile: &Profile, seed: u64) -> (Self, Self) {
        (
            Self::new(&profile.up, seed, 1),
            Self::new(&profile.down, seed, 2),
        )
    }

    fn new(direction: &Direction, seed: u64, stream: u64) -> Self {
        // Both directions get the same phases, so that their outages coincide.
        let mut phases = Rng::with_seed(derive(seed, 0));
        Self {
            rng: Rng::with_seed(derive(seed, stream)),
            delay: micros(direction.delay),
            jitter: direction.jitter.as_secs_f32() * 1e6,
            deviation: 0,
            has_fixed_draws: false,
            losses: LossModel::new(direction.loss, direction.burst),
            bottleneck: Bottleneck::new(&direction.bandwidth, phases.f64()),
            queue: micros(direction.queue.unwrap_or(DEFAULT_QUEUE)),
            spike: micros(direction.spike),
            spikes: PhasedRecurrence::new(direction.spikes, phases.f64()),
            outages: PhasedRecurrence::new(direction.outages, phases.f64()),
            last_sent: 0,
            last_arrival: 0,
        }
    }

    /// Begins a message. Returns when it is sent, and how long after the last one.
    #[inline]
    pub(crate) fn enter(&mut self, sent: Time) -> (u64, u64) {
        let sent = sent.as_micros().max(self.last_sent);
        let gap = (sent - self.last_sent).min(LONGEST_INTERVAL_US);
        self.last_sent = sent;
        // Messages that are sent at the same moment get the same jitter.
        if gap > 0 {
            let deviation = (self.jitter * approximate_normal(self.rng.u64(..))) as i64;
            // Half of the delay counts as propagation time, which jitter cannot shorten.
            self.deviation = deviation.max(-((self.delay / 2) as i64));
        } else if self.has_fixed_draws {
            self.rng.u64(..);
        }
        (sent, gap)
    }

    /// Returns how much longer the outage at `time` lasts, or 0 if there is none.
    #[inline]
    pub(crate) fn outage_left(&self, time: u64) -> u64 {
        self.outages.remaining(time)
    }

    /// Returns whether any of the next packets is lost.
    #[inline]
    pub(crate) fn loses_any(&mut self, packets: u64) -> bool {
        (0..packets).fold(false, |lost, _| lost | self.losses.next(&mut self.rng))
    }

    /// Returns whether a packet is lost that is sent long after the others, outside any burst.
    pub(crate) fn loses_lone_packet(&mut self) -> bool {
        self.rng.f64() < self.losses.rate
    }

    /// Returns when a packet arrives that leaves the bottleneck at `left`. Jitter changes no order,
    /// so that is never before the last packet.
    #[inline]
    pub(crate) fn arrive(&mut self, left: u64, extra_delay: u64) -> Time {
        let spike = if self.spikes.remaining(left) > 0 {
            self.spike
        } else {
            0
        };
        let delay = self.delay.saturating_add_signed(self.deviation) + spike + extra_delay;
        let arrival = left.saturating_add(delay).max(self.last_sent + 1);
        self.last_arrival = self.last_arrival.max(arrival);
        Time::from_micros(self.last_arrival)
    }

    pub(crate) fn longest_outage(&self, span: Range<Time>) -> Duration {
        let (from, to) = (span.start.as_micros(), span.end.as_micros());
        let has_outage = self.outages.overlaps(from, to);
        let has_spike = self.spikes.overlaps(from.saturating_sub(self.spike), to);
        let outage = if has_outage { self.outages.length } else { 0 };
        let spike = if has_spike { self.spike } else { 0 };
        let gap = self.bottleneck.longest_gap_us(from, to);
        Duration::from_micros(outage.max(spike).max(gap))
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
