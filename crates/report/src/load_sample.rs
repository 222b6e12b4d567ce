//! How a server ran under some load.

use serde::{Deserialize, Serialize};

/// A server's rates with a certain number of bots, to compare its later rates with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoadSample {
    /// The bots in the game.
    pub(crate) bots: f64,
    /// The ticks a second of all rooms together.
    pub(crate) ticks: f64,
    /// The threads that those ticks would fill.
    pub(crate) threads: f64,
    /// A bot's snapshots a second or, where the driver cannot tell them, its other messages than replies.
    pub(crate) updates: f64,
    /// Whether the number of bots stood still. If not, the messages of joining blur the figures.
    pub(crate) is_steady: bool,
}

impl LoadSample {
    /// Makes this a mean of itself and `next`, which has the given share of the weight.
    pub(crate) fn add(&mut self, next: &Self, share: f64) {
        for (mean, value) in [
            (&mut self.bots, next.bots),
            (&mut self.ticks, next.ticks),
            (&mut self.threads, next.threads),
            (&mut self.updates, next.updates),
        ] {
            *mean += (value - *mean) * share;
        }
    }
}
