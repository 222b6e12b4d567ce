//! Merges what the threads have measured into one interval. The result never depends on which
//! thread ran which bot.

use std::collections::BTreeMap;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_metrics::catalogue::member_of;
use lagswarm_metrics::names::{TICK, TICK_LATE};
use lagswarm_metrics::{Interval, Measurements, RunPhase};

use super::plan::Plan;
use super::shot_keeper::{EventKey, ShotKeeper};

const MAX_CAUSES: usize = 64;

/// One thread's share of an interval, or several shares merged.
#[derive(Default)]
pub(super) struct PartialInterval {
    pub(super) profiles: Vec<Measurements>,
    /// The explanation of each counter's earliest failure.
    causes: BTreeMap<String, (EventKey, String)>,
    pub(super) shots: ShotKeeper,
    pub(super) bots: u32,
    /// When bots joined, as 1, and when they left, as -1.
    pub(super) bot_changes: Vec<(Time, i32)>,
    /// How long the oldest step had been due when the interval was reported.
    pub(super) backlog: Duration,
    /// What servers have reported.
    pub(super) servers: Vec<Measurements>,
    /// Servers' reports that arrived during the drain, but cover the time before it.
    pub(super) overdue: Vec<Measurements>,
    pub(super) busy_swarms: u32,
    /// The latest time at which a swarm finished.
    pub(super) finished_at: Time,
}

impl PartialInterval {
    pub(super) fn add_cause(&mut self, counter: &str, key: EventKey, why: impl FnOnce() -> String) {
        if self.causes.get(counter).is_none_or(|(kept, _)| key < *kept) {
            self.causes.insert(counter.into(), (key, why()));
        }
        if self.causes.len() > MAX_CAUSES {
            self.causes.pop_last();
        }
    }

    pub(super) fn merge(&mut self, other: Self) {
        let profiles = self.profiles.len().max(other.profiles.len());
        self.profiles.resize_with(profiles, Measurements::default);
        for (ours, theirs) in self.profiles.iter_mut().zip(&other.profiles) {
            ours.merge(theirs);
        }
        for (counter, (key, why)) in other.causes {
            self.add_cause(&counter, key, || why);
        }
        self.shots.merge(other.shots);
        self.servers.extend(other.servers);
        self.bots += other.bots;
        self.bot_changes.extend(other.bot_changes);
        self.backlog = self.backlog.max(other.backlog);
        self.busy_swarms += other.busy_swarms;
        self.finished_at = self.finished_at.max(other.finished_at);
    }

    /// Adds the measurements to an `interval` that has none yet.
    pub(super) fn into_interval(self, mut interval: Interval, plan: &Plan) -> Interval {
        let mut server = sum(self.servers);
        if interval.phase == RunPhase::Drain {
            if self.busy_swarms == 0 {
                interval.end = self.finished_at.clamp(interval.start, interval.end);
            }
            // The ticks of emptying matches are cheap, and would make the server look faster.
            let is_tick =
                |name: &str| matches!(name, TICK | TICK_LATE) || member_of(TICK, name).is_some();
            if let Some(server) = &mut server {
                server.metrics.retain(|name, _| !is_tick(name));
            }
        }
        let names = plan.profiles.iter().map(|profile| profile.name.clone());
        let planned_budget = plan.tick_budget.map(|budget| budget.as_nanos() as u64);
        let causes = self.causes.into_iter();
        Interval {
            bots: self.bots,
            peak_bots: peak(self.bots, self.bot_changes),
            profiles: names.zip(self.profiles).collect(),
            server: sum(server.into_iter().chain(self.overdue).collect()),
            tick_budget_ns: interval.tick_budget_ns.or(planned_budget),
            shots: self.shots.into_shots(),
            causes: causes.map(|(counter, (_, why))| (counter, why)).collect(),
            ..interval
        }
    }
}

/// Returns the most bots at any time, going back from the number at the end. A bot that leaves at
/// the moment when another joins is not in the game with it.
fn peak(at_end: u32, mut changes: Vec<(Time, i32)>) -> u32 {
    changes.sort_unstable();
    let earlier = changes
        .iter()
        .rev()
        .scan(at_end as i32, |bots, (_, change)| {
            *bots -= change;
            Some(*bots)
        });
    earlier.fold(at_end as i32, i32::max) as u32
}

/// Merges in halves, so that hundreds of matches do not each pass over the growing total.
fn sum(mut all: Vec<Measurements>) -> Option<Measurements> {
    while all.len() > 1 {
        let upper = all.split_off(all.len().div_ceil(2));
        for (into, from) in all.iter_mut().zip(&upper) {
            into.merge(from);
        }
    }
    all.pop()
}
