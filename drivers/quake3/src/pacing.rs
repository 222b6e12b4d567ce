//! Keeps the bots' challenges within what a server answers.
//!
//! It answers ten at once, and then one a second for each address and ten a second in all. It drops
//! any others, which would look like a slow server.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use lagswarm_bots::driver::Time;

/// These are a tenth longer than the server's, for jitter.
const SERVER_PERIOD: Duration = Duration::from_millis(110);
const ADDRESS_PERIOD: Duration = Duration::from_millis(1100);
/// New bots leave the rest of the server's ten to those who must ask again.
const FIRST_BURST: u32 = 8;
const REPEAT_BURST: u32 = 10;

/// How fast bots can join one server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JoinLimits {
    period: Duration,
}

impl JoinLimits {
    /// The limits for a target's URL. On Linux's IPv4 loopback, each bot has an address of its own,
    /// unless the scenario names some.
    pub fn of(target: &str, has_source_addresses: bool) -> Self {
        let authority = target.split('/').nth(2).unwrap_or_default();
        let is_loopback = (authority.parse()).is_ok_and(|it: SocketAddrV4| it.ip().is_loopback());
        let period = match is_loopback && !has_source_addresses && cfg!(target_os = "linux") {
            true => SERVER_PERIOD,
            false => ADDRESS_PERIOD,
        };
        Self { period }
    }

    /// The time from the first of so many bots to the last.
    pub fn time_for(self, bots: u32) -> Duration {
        self.period * bots.saturating_sub(FIRST_BURST)
    }
}

/// A leaky bucket for each target, shared by all threads.
#[derive(Default)]
pub(crate) struct ChallengePacer {
    /// When each bucket will be empty.
    empty_at: Mutex<BTreeMap<String, Time>>,
}

#[derive(Clone, Copy)]
pub(crate) struct ChallengeRequest<'a> {
    pub(crate) target: &'a str,
    pub(crate) limits: JoinLimits,
    /// Each shard gets an equal part of the limits.
    pub(crate) shards: u32,
    pub(crate) is_repeat: bool,
}

impl ChallengePacer {
    /// Counts a challenge that is sent `now`, or else returns when to ask again.
    pub(crate) fn admit(&self, request: ChallengeRequest<'_>, now: Time) -> Result<(), Time> {
        let burst = match request.is_repeat {
            true => REPEAT_BURST,
            false => FIRST_BURST,
        };
        let shards = request.shards.max(1);
        let period = request.limits.period * shards;
        let mut buckets = self.empty_at.lock().unwrap_or_else(PoisonError::into_inner);
        let empty_at = buckets.entry(request.target.into()).or_default();
        let has_room_at = *empty_at - period * (burst / shards).saturating_sub(1);
        if has_room_at > now {
            return Err(has_room_at);
        }
        *empty_at = now.max(*empty_at) + period;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When each of 64 bots that all want to join at once may ask, over all shards.
    fn admissions(target: &str, shards: u32) -> Vec<Time> {
        let request = ChallengeRequest {
            target,
            limits: JoinLimits::of(target, false),
            shards,
            is_repeat: false,
        };
        let pacers: Vec<_> = (0..shards).map(|_| ChallengePacer::default()).collect();
        let admit = |pacer: &ChallengePacer| {
            let mut now = Time::ZERO;
            while let Err(later) = pacer.admit(request, now) {
                now = later;
            }
            now
        };
        let mut times: Vec<_> = pacers.iter().cycle().take(64).map(admit).collect();
        times.sort();
        times
    }

    #[test]
    fn no_span_holds_more_challenges_than_the_server_answers() {
        for shards in [1, 2, 3, 8] {
            let times = admissions("quake3://game.example:27960", shards);
            for (first, since) in times.iter().enumerate() {
                for (count, until) in (1..).zip(&times[first..]) {
                    assert!(count <= 10 + (*until - *since).as_secs(), "{shards} shards");
                }
            }
        }
    }

    #[test]
    fn the_time_to_join_is_as_promised() {
        for target in ["quake3://127.0.0.1:27960", "quake3://[::1]:27960"] {
            let last = admissions(target, 1)[63] - Time::ZERO;
            assert_eq!(last, JoinLimits::of(target, false).time_for(64));
        }
        let from_one_address = JoinLimits::of("quake3://127.0.0.1:27960", true);
        assert_eq!(from_one_address.time_for(64).as_secs(), 61);
    }

    #[test]
    fn a_bot_that_asks_again_goes_before_new_ones() {
        let (pacer, target) = (ChallengePacer::default(), "quake3://game.example:1");
        let admitted = |is_repeat| {
            let request = ChallengeRequest {
                target,
                limits: JoinLimits::of(target, false),
                shards: 1,
                is_repeat,
            };
            let tries = (0..20).map(|_| pacer.admit(request, Time::ZERO));
            tries.filter(Result::is_ok).count()
        };
        assert_eq!([admitted(false), admitted(true)], [8, 2]);
    }
}
