//! Which worker gets a new connection.

use std::cmp::Reverse;

/// The fullest part-filled match comes first, so that churn does not split matches between workers.
/// If there is none, the next match opens on the worker with the fewest connections.
pub(crate) fn rank(connections: u32, per_match: u32) -> impl Ord {
    (Reverse(connections % per_match), connections)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_player_goes_to_the_fullest_match_with_room() {
        for (workers, chosen) in [([31, 1], 31), ([2, 62], 62), ([64, 32], 32), ([32, 65], 65)] {
            let best = workers.into_iter().min_by_key(|&n| super::rank(n, 32));
            assert_eq!(best, Some(chosen));
        }
    }
}
