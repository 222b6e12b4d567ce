//! Assigns bots to shards, network profiles and targets.

use lagswarm_link::interleave;

use super::plan::{Plan, PlanShard};

/// One bot's place in the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BotSlot {
    /// Its seed, profile and target follow from this alone, however the run is sharded.
    pub(super) id: u32,
    /// Its place in the order of joining, over all shards.
    pub(super) rank: u32,
    pub(super) profile: usize,
    pub(super) target: usize,
}

impl BotSlot {
    /// Whether it is the bot that a dry run prints.
    pub(super) fn is_first(self) -> bool {
        self.id == 0
    }
}

/// Returns this shard's bots, in the order of joining.
///
/// A shard takes a block of ids, since any block holds the profiles in proportion, and every Nth
/// rank, so that all shards ramp together.
pub(super) fn assign_bots(plan: &Plan) -> Vec<BotSlot> {
    let (peak, PlanShard { index, count }) = (plan.peak_bots(), plan.shard);
    let first_id = index * (peak / count) + index.min(peak % count);
    let profiles: Vec<_> = interleave(&plan.profiles).take(peak as usize).collect();

    // Targets take turns within each profile, so that no target gets a network to itself.
    let first_turn = |profile| profiles.iter().filter(|&&other| other < profile).count();
    let mut turns: Vec<_> = (0..plan.profiles.len()).map(first_turn).collect();
    let targets = plan.network.targets.len().max(1);
    let all_bots = profiles.iter().zip(0..).map(|(&profile, id)| {
        turns[profile] += 1;
        (id, profile, (turns[profile] - 1) % targets)
    });
    let ours = all_bots
        .skip(first_id as usize)
        .zip((index..peak).step_by(count as usize));
    ours.map(|((id, profile, target), rank)| BotSlot {
        id,
        rank,
        profile,
        target,
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use lagswarm_link::Profile;

    fn plan(bots: u32, specs: &[&str]) -> Plan {
        let mut plan = Plan::new(bots, Duration::ZERO, Duration::from_secs(1));
        plan.profiles = specs
            .iter()
            .map(|spec| Profile::parse(spec).unwrap())
            .collect();
        plan.network.targets = vec![String::new(); 2];
        plan
    }

    fn count(slots: &[BotSlot], which: impl Fn(&BotSlot) -> bool) -> usize {
        slots.iter().filter(|slot| which(slot)).count()
    }

    #[test]
    fn profiles_and_targets_get_their_exact_shares() {
        let slots = assign_bots(&plan(1000, &["fibre:50", "4g:30", "geo:20"]));
        for (profile, share) in [500, 300, 200].into_iter().enumerate() {
            assert_eq!(
                count(&slots[..100], |slot| slot.profile == profile),
                share / 10
            );
            for target in 0..2 {
                let there = count(&slots, |slot| {
                    (slot.profile, slot.target) == (profile, target)
                });
                assert_eq!(there, share / 2);
            }
        }
    }

    #[test]
    fn shards_add_up_to_the_whole_run() {
        let mut plan = plan(1003, &["fibre", "4g"]);
        let identity = |slot: &BotSlot| (slot.id, slot.profile, slot.target);
        let whole: Vec<_> = assign_bots(&plan).iter().map(identity).collect();
        let mut together = Vec::new();
        for (index, share) in (0..).zip([251, 251, 251, 250]) {
            plan.shard = PlanShard { index, count: 4 };
            let slots = assign_bots(&plan);
            assert_eq!((slots.len(), plan.shard_bots() as usize), (share, share));
            assert!((125..=126).contains(&count(&slots, |slot| slot.profile == 0)));
            together.extend(slots);
        }
        assert_eq!(together.iter().map(identity).collect::<Vec<_>>(), whole);
        together.sort_by_key(|slot| slot.rank);
        assert!(together.iter().map(|slot| slot.rank).eq(0..1003));
    }
}
