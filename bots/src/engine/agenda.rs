//! Which bot is due next.

use lagswarm_shared::time::Time;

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

    /// The slot that comes after the first; out of range if there is none.
    #[inline]
    pub(super) fn second(&self) -> usize {
        let leaf = self.nodes.len() / 2 + self.first().1;
        let rivals = (0..leaf.ilog2()).filter_map(|level| self.nodes.get((leaf >> level) ^ 1));
        (rivals.fold(u64::MAX, |least, &rival| least.min(rival)) & ((1 << SLOT_BITS) - 1)) as usize
    }

    /// The earliest time, which may be [`NEVER`], and the lowest slot that has it.
    #[inline]
    pub(super) fn first(&self) -> (Time, usize) {
        let least = self.nodes[1];
        let slot = least & ((1 << SLOT_BITS) - 1);
        (Time::from_micros(least >> SLOT_BITS), slot as usize)
    }
}
