//! Fetching the memory of many bots at once, in the rounds that [`lagswarm_shared::prefetch`] explains.

use lagswarm_shared::prefetch::prefetch;
use lagswarm_shared::time::Time;

use super::{State, Swarm};
use crate::driver::Driver;
use crate::engine::session::Session;
use crate::engine::wire::Wire;

impl<D: Driver> Swarm<'_, D> {
    /// Replaces `slots` with those that have a step due by `time`.
    pub(in crate::engine) fn due_by(&self, time: Time, slots: &mut Vec<usize>) {
        self.agenda.due_by(time, slots);
    }

    /// Fetches what the next step of each of these slots touches.
    pub(in crate::engine) fn prefetch_steps(&self, slots: &[usize], wire: &impl Wire) {
        self.prefetch_sessions(slots);
        for depth in 0..3 {
            for (slot, session) in self.sessions(slots) {
                session.prefetch_step(depth, slot, wire);
            }
        }
    }

    /// Fetches what a message for each of these slots touches.
    pub(in crate::engine) fn prefetch_receipts(&self, slots: &[usize]) {
        self.prefetch_sessions(slots);
        for (_, session) in self.sessions(slots) {
            session.prefetch_receipt();
        }
    }

    fn prefetch_sessions(&self, slots: &[usize]) {
        for &slot in slots {
            prefetch(&self.slots[slot].state);
        }
        for (_, session) in self.sessions(slots) {
            session.prefetch_link();
        }
    }

    fn sessions(&self, slots: &[usize]) -> impl Iterator<Item = (usize, &Session<D::Bot>)> {
        slots
            .iter()
            .filter_map(|&slot| match &self.slots[slot].state {
                State::Open(session) => Some((slot, &**session)),
                _ => None,
            })
    }
}
