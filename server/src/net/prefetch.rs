//! The memory that a worker's next reads will touch.

use lagswarm_base::prefetch::{HOPS, prefetch};
use lagswarm_net::{ServerCore, SocketSet};

/// `states` is the worker's own table, indexed by connection.
#[inline]
pub(super) fn next_reads<T>(sockets: &SocketSet, states: &[T], core: &impl ServerCore) {
    for hop in HOPS {
        for id in sockets.next_to_read() {
            prefetch(&states[id.0 as usize]);
            core.prefetch(id, hop);
        }
    }
}
