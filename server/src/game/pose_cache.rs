//! The last few poses that were made on demand.
//!
//! Each pellet of a scatter gun, and each step of a flight, asks for its victim's poses again.

use std::cell::RefCell;

use lagswarm_base::geometry::Transform;
use lagswarm_shared::player_snapshot::{PackedPlayer, PlayerSnapshot};
use lagswarm_shared::pose::{Pose, pose};

/// Enough for two players, between two snapshots.
const KEPT: usize = 4;

#[derive(Default)]
struct PoseCache {
    states: [Option<PackedPlayer>; KEPT],
    poses: [Pose; KEPT],
    oldest: usize,
}

thread_local! {
    /// A pose follows from its state alone, so a worker's matches can share this.
    static CACHE: RefCell<PoseCache> = RefCell::default();
}

pub(super) fn pose_into(&state: &PackedPlayer, boxes: &mut [Transform]) {
    CACHE.with_borrow_mut(|cache| {
        let found = cache.states.iter().position(|&kept| kept == Some(state));
        let index = found.unwrap_or(cache.oldest);
        if found.is_none() {
            (cache.states[index], cache.oldest) = (Some(state), (index + 1) % KEPT);
            cache.poses[index] = pose(&PlayerSnapshot(state));
        }
        boxes.copy_from_slice(&cache.poses[index]);
    });
}
