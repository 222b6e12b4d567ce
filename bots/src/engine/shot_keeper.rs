//! Chooses the shots that a run keeps: the first of each kind, and then one in each period.
//!
//! A shot that fails this rule among one thread's shots fails it among all of them. So each thread
//! applies it alone, and applying it again to what they kept gives one result for any number of
//! threads.

use std::collections::BTreeMap;
use std::mem::take;

use lagswarm_base::time::{Time, micros};
use lagswarm_metrics::shots::{
    CONFIRMED, CONFIRMED_SHOTS, FIRST_SHOTS, FULL_SHARDS, MAX_CAUSES, MISMATCH, PERIODS, UNSEEN,
    shortened,
};
use lagswarm_metrics::{MAX_NAMES, ShotSample};

use super::plan::Plan;

/// The time of an event and the id of its bot. Where not all events fit, the earliest are kept.
pub(super) type EventKey = (Time, u32);

/// What one process may keep of one kind.
#[derive(Clone, Copy)]
struct ShotQuota {
    first: usize,
    periods: u64,
    period_us: u64,
}

impl ShotQuota {
    fn new(plan: &Plan, kind: &str) -> Self {
        let shards = (plan.shard.count as usize).max(FULL_SHARDS);
        let share = |whole: usize| (whole * FULL_SHARDS).div_ceil(shards);
        let (first, periods) = match kind {
            CONFIRMED => (share(CONFIRMED_SHOTS), 1),
            _ => (share(FIRST_SHOTS), share(PERIODS) as u64),
        };
        Self {
            first,
            periods,
            period_us: (micros(plan.ramp + plan.duration()) / periods).max(1),
        }
    }

    /// The drain belongs to the last period.
    fn period(self, time: Time) -> u64 {
        (time.as_micros() / self.period_us).min(self.periods - 1)
    }
}

struct ShotsOfKind {
    quota: ShotQuota,
    earliest: EventKey,
    /// How many shots earlier intervals kept, and the time of the last one.
    kept_before: usize,
    last_before: Option<Time>,
    /// This interval's shots, in order. They are boxed so that inserting one moves little.
    shots: Vec<(EventKey, Box<ShotSample>)>,
}

impl ShotsOfKind {
    /// Returns whether a shot would be kept if it followed the first `index` of this interval.
    fn admits(&self, index: usize, time: Time) -> bool {
        let previous = self.shots[..index].last().map(|((time, _), _)| *time);
        let previous = previous.max(self.last_before);
        self.kept_before + index < self.quota.first
            || previous.is_none_or(|it| self.quota.period(it) < self.quota.period(time))
    }

    fn place(&self, key: EventKey) -> usize {
        self.shots.partition_point(|(kept, _)| *kept <= key)
    }

    /// Drops the shots that earlier ones have displaced.
    fn prune(&mut self) {
        let room = self.quota.first.saturating_sub(self.kept_before);
        for (key, shot) in self.shots.split_off(room.min(self.shots.len())) {
            if self.admits(self.shots.len(), key.0) {
                self.shots.push((key, shot));
            }
        }
    }
}

/// The shots of one interval by kind, with what the rule needs to know of the intervals before.
#[derive(Default)]
pub(super) struct ShotKeeper(BTreeMap<String, ShotsOfKind>);

impl ShotKeeper {
    pub(super) fn wants(&self, kind: &str, key: EventKey) -> bool {
        match self.0.get(shortened(kind)) {
            Some(kept) => kept.admits(kept.place(key), key.0),
            None => self.0.len() < MAX_NAMES || is_always_kept(kind),
        }
    }

    /// Adds a shot that [`wants`](Self::wants) has accepted.
    pub(super) fn add(&mut self, plan: &Plan, kind: &str, key: EventKey, shot: ShotSample) {
        let kept = self.0.entry(shortened(kind).into());
        let kept = kept.or_insert_with(|| ShotsOfKind {
            quota: ShotQuota::new(plan, kind),
            earliest: key,
            kept_before: 0,
            last_before: None,
            shots: Vec::new(),
        });
        kept.earliest = kept.earliest.min(key);
        kept.shots.insert(kept.place(key), (key, Box::new(shot)));
        kept.prune();
    }

    /// Returns the keeper that the same thread begins its next interval with.
    pub(super) fn successor(&self) -> Self {
        let carry = |(kind, kept): (&String, &ShotsOfKind)| {
            let last = kept.shots.last().map(|((time, _), _)| *time);
            let next = ShotsOfKind {
                kept_before: kept.kept_before + kept.shots.len(),
                last_before: last.max(kept.last_before),
                shots: Vec::new(),
                ..*kept
            };
            (kind.clone(), next)
        };
        Self(self.0.iter().map(carry).collect())
    }

    /// Adds another thread's share of the same interval.
    pub(super) fn merge(&mut self, other: Self) {
        for (kind, theirs) in other.0 {
            let Some(ours) = self.0.get_mut(&kind) else {
                self.0.insert(kind, theirs);
                continue;
            };
            ours.earliest = ours.earliest.min(theirs.earliest);
            ours.kept_before += theirs.kept_before;
            ours.last_before = ours.last_before.max(theirs.last_before);
            ours.shots.extend(theirs.shots);
            ours.shots.sort_by_key(|(key, _)| *key);
            ours.prune();
        }
    }

    /// Returns the interval's shots in order of time, once every thread's share has been merged.
    pub(super) fn into_shots(self) -> Vec<ShotSample> {
        let (mut kinds, mut causes): (Vec<_>, Vec<_>) =
            (self.0.into_iter()).partition(|(kind, _)| is_always_kept(kind));
        causes.sort_by_key(|(_, kept)| kept.earliest);
        kinds.extend(causes.into_iter().take(MAX_CAUSES));
        let shots = kinds.iter_mut().flat_map(|(_, kept)| take(&mut kept.shots));
        let mut shots: Vec<_> = shots.collect();
        shots.sort_by_key(|(key, _)| *key);
        shots.into_iter().map(|(_, shot)| *shot).collect()
    }
}

/// No number of other causes displaces these kinds.
fn is_always_kept(kind: &str) -> bool {
    matches!(kind, MISMATCH | UNSEEN | CONFIRMED)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use lagswarm_base::seed::derive;
    use lagswarm_metrics::shots::kind;

    use super::*;
    use crate::engine::PlanShard;

    fn plan(seconds: u64) -> Plan {
        Plan::new(100, Duration::ZERO, Duration::from_secs(seconds))
    }

    /// In each second, every bot fires the kind that `fire(second, bot)` gives. Returns what was
    /// kept, and how many shots were drawn for it.
    fn play(
        plan: &Plan,
        threads: u32,
        fire: impl Fn(u64, u32) -> String,
    ) -> (Vec<ShotSample>, usize) {
        let mut keepers: Vec<_> = (0..threads).map(|_| ShotKeeper::default()).collect();
        let (mut kept, mut drawn) = (Vec::new(), 0);
        for second in 0..plan.duration().as_secs() {
            for bot in 0..plan.bots {
                // As in a virtual run, a thread does not meet its shots in order of time.
                let time_us = second * 1_000_000 + derive(second, bot.into()) % 50 * 20_000;
                let (kind, key) = (fire(second, bot), (Time::from_micros(time_us), bot));
                let keeper = &mut keepers[(bot % threads) as usize];
                if keeper.wants(&kind, key) {
                    let mut shot = ShotSample::default();
                    (shot.bot, shot.time_s) = (Some(bot), Some(time_us as f64 / 1e6));
                    shot.denied = (kind != CONFIRMED).then(|| kind.clone());
                    keeper.add(plan, &kind, key, shot);
                    drawn += 1;
                }
            }
            let mut merged = ShotKeeper::default();
            for keeper in &mut keepers {
                let next = keeper.successor();
                merged.merge(std::mem::replace(keeper, next));
            }
            kept.extend(merged.into_shots());
        }
        (kept, drawn)
    }

    fn count(shots: &[ShotSample], wanted: &str) -> usize {
        shots.iter().filter(|shot| kind(shot) == wanted).count()
    }

    #[test]
    fn a_small_run_keeps_every_denied_shot_even_from_one_second() {
        let plan = Plan {
            bots: FIRST_SHOTS as u32,
            ..plan(3)
        };
        let (kept, _) = play(&plan, 3, |second, _| {
            if second == 0 { "stale" } else { CONFIRMED }.into()
        });
        assert_eq!(count(&kept, "stale"), FIRST_SHOTS);
        assert_eq!(count(&kept, CONFIRMED), CONFIRMED_SHOTS);
    }

    #[test]
    fn a_long_run_draws_few_shots_and_keeps_some_to_its_end_and_every_rare_one() {
        let (kept, drawn) = play(&plan(10_000), 4, |second, bot| {
            let is_rare = bot == 99 && second % 100 == 99;
            if is_rare { MISMATCH } else { "stale" }.into()
        });
        assert_eq!(count(&kept, MISMATCH), 100);
        // The first 2,000 fill two of the periods.
        assert_eq!(count(&kept, "stale"), FIRST_SHOTS + PERIODS - 2);
        let last_stale = kept.iter().rfind(|shot| kind(shot) == "stale").unwrap();
        assert_eq!(last_stale.time_s.map(f64::floor), Some(9990.0));
        assert!(drawn < 1_000_000 / 40, "{drawn}");
    }

    #[test]
    fn the_number_of_threads_changes_nothing() {
        let fire = |second: u64, bot: u32| match bot % 10 {
            0 => format!("cause{}", (second + u64::from(bot)) % 40),
            1 => CONFIRMED.into(),
            2 | 3 => MISMATCH.into(),
            _ => "stale".into(),
        };
        let (alone, _) = play(&plan(130), 1, fire);
        assert!(count(&alone, MISMATCH) > FIRST_SHOTS);
        for threads in [2, 7, 100] {
            assert!(play(&plan(130), threads, fire).0 == alone, "{threads}");
        }
    }

    #[test]
    fn endless_causes_are_bounded_and_leave_room_for_a_mismatch() {
        let (kept, drawn) = play(&plan(20), 1, |second, bot| match (second, bot) {
            (19, 0) => MISMATCH.into(),
            _ => format!("refused at {second} for {bot}"),
        });
        assert_eq!((kept.len(), count(&kept, MISMATCH)), (MAX_CAUSES + 1, 1));
        assert_eq!(drawn, MAX_NAMES + 1);
    }

    #[test]
    fn many_shards_share_the_bound() {
        let kept = |count| {
            let shard = PlanShard { index: 0, count };
            let plan = Plan {
                shard,
                ..plan(1000)
            };
            play(&plan, 1, |_, _| "stale".into()).0.len()
        };
        assert_eq!([1, 4, 40].map(kept), [2980, 2980, 299]);
    }
}
