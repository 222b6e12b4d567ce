//! Fetching the memory of many bots at once, in the rounds that [`lagswarm_base::prefetch`] explains.

use lagswarm_base::prefetch::{Hop, prefetch};
use lagswarm_base::time::Time;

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
        for hop in [None, Some(Hop::First), Some(Hop::Second)] {
            for (slot, session) in self.sessions(slots) {
                session.prefetch_step(hop, slot, wire);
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
