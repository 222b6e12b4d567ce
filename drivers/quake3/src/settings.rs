//! How the bots play.

use std::time::Duration;

use crate::map::BspMap;

/// A run's settings. They hold a password, so they are not `Debug`.
pub struct Quake3Settings {
    /// The map that the server should play, with the server's name for it.
    pub map: Option<(String, BspMap)>,
    /// The server's `g_password`.
    pub password: Option<String>,
    /// How far the screen is behind the arriving snapshots.
    pub interpolation: Duration,
    /// Commands a second, each in a packet of its own. It must not be 0.
    pub input_rate: u32,
    /// The snapshots a second to ask for. The server sends at most one for each frame.
    pub snapshot_rate: u32,
    /// The most bots that the run has, over all shards.
    pub bots: u32,
    /// Whether the scenario names the addresses to connect from.
    pub has_source_addresses: bool,
}

impl Default for Quake3Settings {
    fn default() -> Self {
        Self {
            map: None,
            password: None,
            // One frame at the server's default rate, as in the game's own client.
            interpolation: Duration::from_millis(50),
            input_rate: 60,
            // The server blends all its frames, so a screen that has them all can agree exactly.
            snapshot_rate: 125,
            bots: 1,
            has_source_addresses: false,
        }
    }
}
