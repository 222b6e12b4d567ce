//! Which bot is due next.

use lagswarm_base::time::Time;

use super::MAX_BOTS;

const SLOT_BITS: u32 = 20;
const _: () = assert!(MAX_BOTS <= 1 << SLOT_BITS);

/// Later than anything in a run: about 200 days.
pub(super) const NEVER: Time = Time::from_micros(u64::MAX >> SLOT_BITS);

/// One time for each slot, in a tournament tree. Unlike a heap, it changes a slot's time in place,
/// without a branch to mispredict.
pub(super) struct Agenda {
    /// Time and slot in one number. Node `n` is the least of nodes `2n` and `2n + 1`.
    nodes: Vec<u64>,
}

impl Agenda {
    pub(super) fn new(slots: usize) -> Self {
        let nodes = vec![u64::MAX; 2 * slots.next_power_of_two()];
        Self { nodes }
    }

    #[inline]
    pub(super) fn set(&mut self, slot: usize, time: Time) {
        let mut least = time.min(NEVER).as_micros() << SLOT_BITS | slot as u64;
        let mut node = self.nodes.len() / 2 + slot;
        if self.nodes[node] == least {
            return;
        }
        while node > 1 {
            self.nodes[node] = least;
            least = least.min(self.nodes[node ^ 1]);
            node /= 2;
        }
        self.nodes[1] = least;
    }

    /// Replaces `slots` with those that are due by `time`, which must be before [`NEVER`].
    pub(super) fn due_by(&self, time: Time, slots: &mut Vec<usize>) {
        let latest = time.as_micros() << SLOT_BITS | ((1 << SLOT_BITS) - 1);
        let first_leaf = self.nodes.len() / 2;
        slots.clear();
        slots.extend((self.nodes[1] <= latest).then_some(1));
        // Level by level, and with no branch on a time, which would be mispredicted.
        for _ in 0..first_leaf.ilog2() {
            let parents = slots.len();
            let mut end = parents;
            slots.resize(3 * parents + 1, 0);
            for parent in 0..parents {
                for child in [2 * slots[parent], 2 * slots[parent] + 1] {
                    slots[end] = child;
                    end += usize::from(self.nodes[child] <= latest);
                }
            }
            slots.truncate(end);
            slots.drain(..parents);
        }
        slots.iter_mut().for_each(|leaf| *leaf -= first_leaf);
    }

    /// The earliest time, which may be [`NEVER`], and the lowest slot that has it.
    #[inline]
    pub(super) fn first(&self) -> (Time, usize) {
        let least = self.nodes[1];
        let slot = least & ((1 << SLOT_BITS) - 1);
        (Time::from_micros(least >> SLOT_BITS), slot as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_exactly_the_slots_that_are_due() {
        let (mut rng, mut found) = (fastrand::Rng::with_seed(1), Vec::new());
        for slots in [1, 2, 3, 64, 1000] {
            let mut agenda = Agenda::new(slots);
            let times: Vec<_> = (0..slots).map(|_| rng.u64(1..50)).collect();
            for (slot, &time) in times.iter().enumerate() {
                agenda.set(slot, Time::from_micros(time));
            }
            for by in 0..50 {
                agenda.due_by(Time::from_micros(by), &mut found);
                let due: Vec<_> = (0..slots).filter(|&slot| times[slot] <= by).collect();
                assert_eq!(found, due, "{slots} slots, by {by}");
            }
        }
    }
}
