//! Which metrics are latencies that a player feels, and the order in which reports show them.

use lagswarm_metrics::names::{
    CLOCK_ERROR, CONNECT_TIME, GENERATOR_LAG, INPUT_LATENCY, JOIN_TIME, LINK_DELAY, LOGIN_TIME,
    RTT, SHOT_LATENCY, SNAPSHOT_GAP,
};

use crate::info::RunInfo;
use crate::naming::sanitised;

/// Metrics of the swarm and its links, as opposed to what a player feels.
pub(crate) const NOT_LATENCIES: [&str; 6] = [
    GENERATOR_LAG,
    LINK_DELAY,
    CLOCK_ERROR,
    LOGIN_TIME,
    CONNECT_TIME,
    JOIN_TIME,
];
/// These come first, in this order; a driver's own follow.
const FIRST_LATENCIES: [&str; 3] = [RTT, INPUT_LATENCY, SHOT_LATENCY];

impl RunInfo {
    /// The declared metrics that measure what a player feels, the most important first.
    pub fn latencies(&self) -> Vec<&str> {
        self.rank_latencies(self.metrics.iter().map(String::as_str))
    }

    pub(crate) fn rank_latencies<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let mut names: Vec<_> = names.filter(|name| !NOT_LATENCIES.contains(name)).collect();
        names.sort_by_key(|&name| {
            let first = rank(FIRST_LATENCIES, name);
            let declared = self.metrics.iter().map(|known| sanitised(known));
            (name == SNAPSHOT_GAP, first, rank(declared, sanitised(name)))
        });
        names
    }
}

/// A sort key that follows the order of `list`, and puts what is not in it last.
pub(crate) fn rank<T: PartialEq>(list: impl IntoIterator<Item = T>, item: T) -> usize {
    let position = list.into_iter().position(|listed| listed == item);
    position.unwrap_or(usize::MAX)
}
