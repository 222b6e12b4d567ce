//! The client's estimate of the server's clock.

use std::collections::VecDeque;
use std::time::Duration;

use lagswarm_base::time::{Time, micros};

/// How many pings a bot sends in a row when it joins. The clock is set once they are answered.
pub(crate) const BURST: usize = 5;
const WINDOW: usize = 16;
const REVISE_EVERY: Duration = Duration::from_secs(5);
/// A correction runs the clock one part in this many fast or slow.
const SLEW: u64 = 20;

#[derive(Clone, Copy, Debug)]
struct ClockSample {
    round_trip: Duration,
    offset_us: i64,
}

/// Follows the sample with the lowest round trip, which queueing has distorted least.
#[derive(Debug, Default)]
pub(crate) struct ServerClock {
    samples: VecDeque<ClockSample>,
    slew: Option<Slew>,
}

#[derive(Clone, Copy, Debug)]
struct Slew {
    since: Time,
    from_us: i64,
    toward: ClockSample,
}

impl Slew {
    fn offset_us(&self, now: Time) -> i64 {
        let most = (micros(now - self.since) / SLEW) as i64;
        let error = self.toward.offset_us.saturating_sub(self.from_us);
        self.from_us + error.clamp(-most, most)
    }
}

impl ServerClock {
    pub(crate) fn handle_pong(&mut self, sent: Time, server_time: Time, now: Time) {
        let round_trip = now - sent;
        let arrival = (server_time + round_trip / 2).as_micros();
        let offset_us = (arrival as i64).wrapping_sub(now.as_micros() as i64);
        if self.samples.len() == WINDOW {
            self.samples.pop_front();
        }
        self.samples.push_back(ClockSample {
            round_trip,
            offset_us,
        });
        let due = match self.slew {
            Some(slew) => now - slew.since >= REVISE_EVERY,
            None => self.samples.len() >= BURST,
        };
        // Newest first, so that among equals the one that drift has aged least wins.
        let best = self
            .samples
            .iter()
            .rev()
            .min_by_key(|sample| sample.round_trip);
        if let Some(&toward) = best.filter(|_| due) {
            let from_us = self.slew.map_or(toward.offset_us, |old| old.offset_us(now));
            self.slew = Some(Slew {
                since: now,
                from_us,
                toward,
            });
        }
    }

    /// The server's time, and the lowest recent round trip; `None` until the clock is set.
    pub(crate) fn read(&self, now: Time) -> Option<(Time, Duration)> {
        let slew = self.slew?;
        let synced = now.as_micros().saturating_add_signed(slew.offset_us(now));
        Some((Time::from_micros(synced), slew.toward.round_trip))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(millis: u64) -> Time {
        Time::from_micros(millis * 1000)
    }

    const WEEK_MS: u64 = 7 * 86_400_000;

    fn error_ms(clock: &ServerClock, now_ms: u64, offset_ms: u64) -> u64 {
        let synced = clock.read(ms(now_ms)).unwrap().0.as_micros() / 1000;
        synced.abs_diff(now_ms + offset_ms)
    }

    #[test]
    fn the_burst_sets_it_by_the_quickest_answer_however_old_the_server() {
        let mut clock = ServerClock::default();
        for (sent, up, down) in [(0, 200, 20), (300, 20, 20), (400, 20, 90), (600, 70, 20)] {
            clock.handle_pong(ms(sent), ms(WEEK_MS + sent + up), ms(sent + up + down));
            assert!(clock.read(ms(700)).is_none());
        }
        clock.handle_pong(ms(700), ms(WEEK_MS + 720), ms(900));
        assert_eq!(error_ms(&clock, 900, WEEK_MS), 0);
    }

    #[test]
    fn it_slews_to_a_server_that_fell_behind_and_never_steps_back() {
        let mut clock = ServerClock::default();
        let mut last = Time::ZERO;
        for now in (0..30_000).step_by(10) {
            let offset = if now < 8000 { 1000 } else { 700 };
            if now % 1000 == 0 && now > 0 {
                clock.handle_pong(ms(now - 40), ms(now - 20 + offset), ms(now));
            }
            if let Some((synced, _)) = clock.read(ms(now)) {
                let step = synced - last;
                assert!(last == Time::ZERO || (9500..=10_500).contains(&step.as_micros()));
                last = synced;
            }
        }
        assert_eq!(error_ms(&clock, 30_000, 700), 0);
    }
}
