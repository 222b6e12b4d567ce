//! The timer queue says which bot or client is due next.

use crate::time::Time;

const INDEX_BITS: u32 = 20;
/// The most timers in one queue.
pub const MAX_TIMERS: u32 = 1 << INDEX_BITS;

/// This is later than anything in a run: about 200 days.
pub const NEVER: Time = Time::from_micros(u64::MAX >> INDEX_BITS);

/// One time for each bot, in a tournament tree. Unlike a heap, it changes a time in place without a
/// branch to mispredict. `bots/benches/timer_queue.rs` measures the difference.
pub struct TimerQueue {
    /// Each node packs a time above a bot's index. Node `n` is the least of nodes `2n` and `2n +
    /// 1`.
    nodes: Vec<u64>,
}

impl TimerQueue {
    /// Makes a queue for indices below `bots`, none of which is due.
    pub fn new(bots: usize) -> Self {
        let nodes = vec![u64::MAX; 2 * bots.next_power_of_two()];
        Self { nodes }
    }

    /// Replaces the time at which `index` is due.
    #[inline]
    pub fn set(&mut self, index: usize, time: Time) {
        let mut least = time.min(NEVER).as_micros() << INDEX_BITS | index as u64;
        let mut node = self.nodes.len() / 2 + index;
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

    /// Replaces `indices` with those that are due by `time`, which must be before [`NEVER`].
    pub fn due_by(&self, time: Time, indices: &mut Vec<usize>) {
        let latest = time.as_micros() << INDEX_BITS | ((1 << INDEX_BITS) - 1);
        let first_leaf = self.nodes.len() / 2;
        indices.clear();
        indices.extend((self.nodes[1] <= latest).then_some(1));
        // The search goes level by level, with no branch on a time, which would be mispredicted.
        for _ in 0..first_leaf.ilog2() {
            let parents = indices.len();
            let mut end = parents;
            indices.resize(3 * parents + 1, 0);
            for parent in 0..parents {
                for child in [2 * indices[parent], 2 * indices[parent] + 1] {
                    indices[end] = child;
                    end += usize::from(self.nodes[child] <= latest);
                }
            }
            indices.truncate(end);
            indices.drain(..parents);
        }
        indices.iter_mut().for_each(|leaf| *leaf -= first_leaf);
    }

    /// Returns the earliest time, which may be [`NEVER`], and the lowest index that has it.
    #[inline]
    pub fn first(&self) -> (Time, usize) {
        let least = self.nodes[1];
        let index = least & ((1 << INDEX_BITS) - 1);
        (Time::from_micros(least >> INDEX_BITS), index as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seed::derive;

    #[test]
    fn finds_exactly_the_bots_that_are_due() {
        let mut found = Vec::new();
        for bots in [1, 2, 3, 64, 1000] {
            let mut queue = TimerQueue::new(bots);
            let times: Vec<_> = (0..bots as u64).map(|it| 1 + derive(1, it) % 49).collect();
            for (index, &time) in times.iter().enumerate() {
                queue.set(index, Time::from_micros(time));
            }
            for by in 0..50 {
                queue.due_by(Time::from_micros(by), &mut found);
                let due: Vec<_> = (0..bots).filter(|&index| times[index] <= by).collect();
                assert_eq!(found, due, "{bots} bots, by {by}");
            }
        }
    }
}
