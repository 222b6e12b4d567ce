//! Derives from the plan each bot's seeds, its link, and its deadlines.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use lagswarm_base::seed::derive;
use lagswarm_base::time::Time;
use lagswarm_base::timer_queue::NEVER;
use lagswarm_link::LinkDirection;

use super::assignment::BotSlot;
use super::plan::{Plan, Storm};
use super::schedule::LoadSchedule;
use super::session::SessionDeadlines;
use crate::audit::is_retracing_bot;
use crate::driver::{BotInfo, Handshake, Transport};

/// The independent sources of a bot's randomness.
#[derive(Clone, Copy)]
enum SeedStream {
    Driver,
    Link,
    LifeCycle,
}

pub(super) struct BotPlanner<'a> {
    pub(super) plan: &'a Plan,
    pub(super) schedule: LoadSchedule,
    epoch: SystemTime,
}

impl<'a> BotPlanner<'a> {
    pub(super) fn new(plan: &'a Plan, epoch: SystemTime) -> Self {
        let schedule = LoadSchedule::new(plan);
        Self {
            plan,
            schedule,
            epoch,
        }
    }

    fn seed(&self, slot: BotSlot, stream: SeedStream, session: u32) -> u64 {
        let path = [stream as u64, slot.id.into(), session.into()];
        path.into_iter().fold(self.plan.seed, derive)
    }

    pub(super) fn rng(&self, slot: BotSlot) -> Rng {
        Rng::with_seed(self.seed(slot, SeedStream::LifeCycle, 0))
    }

    pub(super) fn link(&self, slot: BotSlot, session: u32) -> (LinkDirection, LinkDirection) {
        let seed = self.seed(slot, SeedStream::Link, session);
        let profile = &self.plan.profiles[slot.profile];
        match self.plan.transport {
            Transport::WebSocket => LinkDirection::stream_pair(profile, seed),
            Transport::Udp | Transport::Enet => LinkDirection::datagram_pair(profile, seed),
        }
    }

    pub(super) fn bot_info(&self, slot: BotSlot, session: u32) -> BotInfo {
        let seed = self.seed(slot, SeedStream::Driver, session);
        let profile = self.plan.profiles[slot.profile].name.clone();
        let (plan, profiles) = (self.plan, &self.plan.profiles);
        let weights: u64 = profiles.iter().map(|it| u64::from(it.weight)).sum();
        let weighted = u64::from(plan.peak_bots()) * u64::from(profiles[slot.profile].weight);
        let peers = weighted / weights.max(1);
        BotInfo {
            retraces: is_retracing_bot(plan.seed, slot.id, peers, profiles.len()),
            transport: plan.transport,
            shards: plan.shard.count,
            ..BotInfo::new(slot.id, session, seed, profile, self.epoch)
        }
    }

    /// Returns the bot's URL, which is empty in a virtual run.
    pub(super) fn target(&self, slot: BotSlot) -> &'a str {
        let targets = &self.plan.network.targets;
        targets.get(slot.target).map_or("", String::as_str)
    }

    pub(super) fn handshake(&self, slot: BotSlot) -> Handshake {
        Handshake {
            url: self.target(slot).into(),
            headers: self.plan.network.headers.clone(),
            subprotocols: self.plan.network.subprotocols.clone(),
            enet: self.plan.network.enet,
            error: None,
        }
    }

    /// Returns when to give up an attempt that begins `now`. It may outlast the bot's time in the
    /// run by the drain time.
    pub(super) fn connect_by(&self, now: Time, active_until: Time) -> Time {
        let timeouts = &self.plan.timeouts;
        (now + timeouts.connect).min(active_until.max(now) + timeouts.drain)
    }

    /// Returns the deadlines of a session that may last for `span`.
    pub(super) fn deadlines(
        &self,
        slot: BotSlot,
        span: Range<Time>,
        rng: &mut Rng,
    ) -> SessionDeadlines {
        let timeouts = &self.plan.timeouts;
        let allowance = self.plan.allowance(&self.plan.profiles[slot.profile]);
        let grace = timeouts.drain + allowance;
        let churned_at = self.plan.churn.map_or(NEVER, |churn| {
            let length = churn.session.mul_f64(-(1.0 - rng.f64()).ln());
            span.start.max(self.schedule.ramp_end()) + length
        });
        let cuts = self.storms(slot).map(|(time, _)| time);
        let next_cut = cuts.filter(|&time| time > span.start).min();
        SessionDeadlines {
            join_by: (span.start + timeouts.join + allowance).min(span.end.max(span.start) + grace),
            leave_at: span.end.min(churned_at),
            cut_at: next_cut.unwrap_or(NEVER),
            join: timeouts.join + allowance,
            grace,
            // ENet's layer watches for silence itself, since an acknowledgement is no answer.
            silence: (timeouts.silence).filter(|_| self.plan.transport != Transport::Enet),
        }
    }

    /// Returns how long a bot stays away after the storm that has just hit it.
    pub(super) fn storm_pause(&self, slot: BotSlot, now: Time, rng: &mut Rng) -> Duration {
        let past = self.storms(slot).filter(|&(time, _)| time <= now);
        let last = past.max_by_key(|&(time, _)| time);
        last.map_or(Duration::ZERO, |(_, storm)| storm.over.mul_f64(rng.f64()))
    }

    /// Returns the storms that hit a bot, with their times.
    fn storms(&self, slot: BotSlot) -> impl Iterator<Item = (Time, &Storm)> {
        // Steps of the golden ratio cover 0 to 1 evenly, so a storm hits its share to within a few
        // bots.
        const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
        let hits = move |&(storm, index): &(&Storm, u64)| {
            let step = u64::from(slot.rank).wrapping_mul(GOLDEN);
            let place = derive(!self.plan.seed, index).wrapping_add(step);
            ((place >> 32) as f64) < storm.share * 2_f64.powi(32)
        };
        let storms = self.plan.storms.iter().zip(0..).filter(hits);
        storms.map(|(storm, _)| (self.schedule.ramp_end() + storm.at, storm))
    }

    /// Returns the time by which every bot has left, if the swarm keeps up.
    pub(super) fn latest_end(&self) -> Time {
        let allowances = self.plan.profiles.iter().map(|it| self.plan.allowance(it));
        let grace = self.plan.timeouts.drain + allowances.max().unwrap_or_default();
        // A bot may wait to log in, to connect, to join, to drain and to empty its link.
        self.schedule.end() + 5 * grace
    }
}
