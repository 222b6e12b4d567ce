//! The memory that a set's next reads and sends will touch.

use lagswarm_base::prefetch::prefetch;

use super::socket_set::{SocketSet, SocketState};
use crate::server_core::ConnectionId;

/// About as many reads as fit in a millisecond.
const PREFETCHED_READS: usize = 192;

impl SocketSet {
    /// The connections that will be read soonest, so that the caller can fetch their state.
    #[inline]
    pub fn next_to_read(&self) -> impl Iterator<Item = ConnectionId> {
        let soonest = self.readable.iter().copied().take(PREFETCHED_READS);
        soonest.filter(|id| {
            let slot = self.slots[id.0 as usize].as_ref();
            slot.is_some_and(|slot| matches!(slot.state, SocketState::Open))
        })
    }

    /// Starts fetching what a send or a read on this connection touches.
    #[inline]
    pub fn prefetch(&self, id: ConnectionId) {
        self.slots
            .get(id.0 as usize)
            .inspect(|slot| prefetch(*slot));
    }

    /// Starts fetching the slot of every socket that the last poll reported.
    #[inline]
    pub(super) fn prefetch_polled(&self) {
        for event in self.poller.events() {
            self.prefetch(ConnectionId(event.token().0 as u32));
        }
    }
}
