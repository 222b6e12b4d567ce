//! What a plan means for one bot: its seeds, its link, and when it leaves.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use lagswarm_base::seed::derive;
use lagswarm_base::time::Time;

use super::agenda::NEVER;
use super::roster::Seat;
use super::session::Terms;
use super::timeline::Timeline;
use super::{Plan, Storm};
use crate::driver::{BotInfo, Handshake};
use lagswarm_link::LinkDirection;

/// The independent sources of a bot's randomness.
#[derive(Clone, Copy)]
enum Stream {
    Driver,
    Link,
    LifeCycle,
}

pub(super) struct Script<'a> {
    pub(super) plan: &'a Plan,
    pub(super) timeline: Timeline,
    epoch: SystemTime,
}

impl<'a> Script<'a> {
    pub(super) fn new(plan: &'a Plan, epoch: SystemTime) -> Self {
        let timeline = Timeline::new(plan);
        Self {
            plan,
            timeline,
            epoch,
        }
    }

    fn seed(&self, seat: Seat, stream: Stream, session: u32) -> u64 {
        let path = [stream as u64, seat.id.into(), session.into()];
        path.into_iter().fold(self.plan.seed, derive)
    }

    pub(super) fn rng(&self, seat: Seat) -> Rng {
        Rng::with_seed(self.seed(seat, Stream::LifeCycle, 0))
    }

    pub(super) fn link(&self, seat: Seat, session: u32) -> (LinkDirection, LinkDirection) {
        LinkDirection::pair(
            &self.plan.profiles[seat.profile],
            self.seed(seat, Stream::Link, session),
        )
    }

    pub(super) fn bot_info(&self, seat: Seat, session: u32) -> BotInfo {
        BotInfo {
            id: seat.id,
            session,
            seed: self.seed(seat, Stream::Driver, session),
            profile: self.plan.profiles[seat.profile].name.clone(),
            epoch: self.epoch,
        }
    }

    /// Empty in a virtual run.
    pub(super) fn target(&self, seat: Seat) -> &'a str {
        self.plan
            .network
            .targets
            .get(seat.target)
            .map_or("", String::as_str)
    }

    pub(super) fn handshake(&self, seat: Seat) -> Handshake {
        Handshake {
            url: self.target(seat).into(),
            headers: self.plan.network.headers.clone(),
            subprotocols: self.plan.network.subprotocols.clone(),
        }
    }

    /// When an attempt that begins `now` is given up. It may outlast the stay by the drain time.
    pub(super) fn connect_by(&self, now: Time, stay_end: Time) -> Time {
        let timeouts = &self.plan.timeouts;
        (now + timeouts.connect).min(stay_end.max(now) + timeouts.drain)
    }

    /// The terms of a session that may last for `span`.
    pub(super) fn terms(
        &self,
        seat: Seat,
        span: Range<Time>,
        is_first: bool,
        rng: &mut Rng,
    ) -> Terms {
        let timeouts = &self.plan.timeouts;
        let allowance = self.plan.profiles[seat.profile].allowance();
        let grace = timeouts.drain + allowance;
        let churned_at = self.plan.churn.map_or(NEVER, |churn| {
            let stays = churn.session.mul_f64(-(1.0 - rng.f64()).ln());
            span.start.max(self.timeline.ramp_end()) + stays
        });
        let cuts = self.storms(seat).map(|(time, _)| time);
        Terms {
            join_by: (span.start + timeouts.join + allowance).min(span.end.max(span.start) + grace),
            leave_at: span.end.min(churned_at),
            cut_at: cuts
                .filter(|&time| time > span.start)
                .min()
                .unwrap_or(NEVER),
            grace,
            silence: timeouts.silence,
            is_first,
        }
    }

    /// How long a bot stays away after the storm that has just hit it.
    pub(super) fn storm_pause(&self, seat: Seat, now: Time, rng: &mut Rng) -> Duration {
        let past = self.storms(seat).filter(|&(time, _)| time <= now);
        let last = past.max_by_key(|&(time, _)| time);
        last.map_or(Duration::ZERO, |(_, storm)| storm.over.mul_f64(rng.f64()))
    }

    /// The storms that hit a bot, with their times.
    fn storms(&self, seat: Seat) -> impl Iterator<Item = (Time, &Storm)> {
        // Steps of the golden ratio cover 0 to 1 evenly, so a storm hits its share to within a few bots.
        const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
        let hits = move |&(storm, index): &(&Storm, u64)| {
            let step = u64::from(seat.rank).wrapping_mul(GOLDEN);
            let place = derive(!self.plan.seed, index).wrapping_add(step);
            ((place >> 32) as f64) < storm.share * 2_f64.powi(32)
        };
        let storms = self.plan.storms.iter().zip(0..).filter(hits);
        storms.map(|(storm, _)| (self.timeline.ramp_end() + storm.at, storm))
    }

    /// By when every bot of a swarm that keeps up has gone.
    pub(super) fn latest_end(&self) -> Time {
        let allowances = self.plan.profiles.iter().map(|profile| profile.allowance());
        let grace = self.plan.timeouts.drain + allowances.max().unwrap_or_default();
        // To log in, to connect, to join, for the last answers, and to empty the link.
        self.timeline.end() + 5 * grace
    }
}
