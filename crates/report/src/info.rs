//! What is known of a run before it starts.

use std::fmt;
use std::time::Duration;

use lagswarm_metrics::names::{TICK_OVERRUNS, TICKS};
use lagswarm_metrics::{SeriesKind, catalogue};
use serde::{Deserialize, Serialize};

use crate::load_sample::LoadSample;

/// A run's description, which is stored with its results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunInfo {
    /// The scenario's name.
    pub name: String,
    /// The seed of all its randomness.
    pub seed: u64,
    /// Whether it ran on a virtual clock.
    pub is_virtual: bool,
    /// Whether its bots sent datagrams, and did not use WebSocket.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_udp: bool,
    /// Whether those datagrams were ENet's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_enet: bool,
    /// Which part of a larger run this is.
    pub shard: Option<ShardInfo>,
    /// The time of day at which it began.
    pub started_unix_ms: u64,
    /// Whether that time was agreed beforehand, and so is the same in every shard.
    pub has_start_at: bool,
    /// The most bots that this process was asked for at any time.
    pub bots: u32,
    /// The ramp and the measured time together.
    pub planned: Duration,
    /// The server's address, without secrets; `None` when this process had a server to itself.
    pub target: Option<String>,
    /// The network profiles, in the order that reports show them.
    pub profiles: Vec<ProfileInfo>,
    /// The stages' names, by index.
    pub stages: Vec<String>,
    /// The metrics that bots record.
    pub metrics: Vec<String>,
    /// The counters that bots add to.
    pub counters: Vec<String>,
    /// The metrics that telemetry may bring.
    pub server_metrics: Vec<String>,
    /// The counters that telemetry may bring.
    pub server_counters: Vec<String>,
    /// The gauges of the server's own that telemetry may bring.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub server_gauges: Vec<String>,
    /// Whether telemetry comes from Prometheus pages or logs, whose samples may be coarse.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_scraped: bool,
    /// The ticks a second that each room should reach, if the scenario says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tick_rate: Option<f64>,
    /// How the server ran in the earlier steps of a capacity search.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub load_samples: Vec<LoadSample>,
    /// The thresholds, as the user wrote them.
    pub thresholds: Vec<String>,
    /// The scenario as resolved, in TOML and without secrets.
    pub scenario: String,
    /// How late the swarm may be.
    pub lag_limits: LagLimits,
}

impl RunInfo {
    /// Adds a name that telemetry may bring.
    pub fn declare_server_name(&mut self, name: &str, kind: SeriesKind) {
        let names = match kind {
            SeriesKind::Metric => &mut self.server_metrics,
            SeriesKind::Counter => &mut self.server_counters,
            SeriesKind::Gauge => &mut self.server_gauges,
        };
        if !names.iter().any(|known| known == name) {
            names.push(name.into());
        }
    }

    /// Whether telemetry without this counter means that it is 0. A record may leave out a built-in
    /// counter that did not move, but any other may be misspelt or not counted at all.
    pub(crate) fn implies_zero(&self, counter: &str) -> bool {
        let is_built_in = catalogue::find(counter).is_some();
        is_built_in && !self.is_scraped && !matches!(counter, TICKS | TICK_OVERRUNS)
    }

    /// The name of what carried its messages.
    pub(crate) fn transport(&self) -> &'static str {
        match (self.is_enet, self.is_udp) {
            (true, _) => "ENet",
            (false, true) => "UDP",
            (false, false) => "WebSocket",
        }
    }
}

/// One process of several that share a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardInfo {
    /// Its index, counted from 0.
    pub index: u32,
    /// How many shards the run has.
    pub count: u32,
}

impl fmt::Display for ShardInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shard {}/{}", self.index, self.count)
    }
}

/// A network profile, as reports name it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProfileInfo {
    /// The name under which its bots' measurements come.
    pub name: String,
    /// Its settings, in one line.
    pub description: String,
}

/// Limits on the 99th percentile of `generator_lag`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LagLimits {
    /// Over this, the report warns.
    pub warn: Duration,
    /// Over this, the run is invalid.
    pub invalid: Duration,
}

impl Default for LagLimits {
    fn default() -> Self {
        Self {
            warn: Duration::from_millis(5),
            invalid: Duration::from_millis(25),
        }
    }
}
