//! What the audit must know about a game.

use std::sync::Arc;
use std::time::Duration;

use lagswarm_metrics::catalogue::declared;
use lagswarm_metrics::{Origin, SeriesKind, names};

use super::counters::AuditCounters;

/// The axis that points against gravity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum UpAxis {
    /// The first axis.
    X,
    /// As in Unity and Godot.
    #[default]
    Y,
    /// As in Quake and Unreal.
    Z,
}

/// A game's weapons, units and netcode. Make one for the driver, and set the fields that differ.
/// Its clones share their names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AuditSettings {
    /// How far the screen is behind the arriving snapshots.
    pub interpolation: Duration,
    /// What 1 of the server's time is, such as a tick's length. It starts as 1 ms.
    pub time_unit: Duration,
    /// What 1 of the game's lengths is, in metres. It starts as 1.
    pub unit_m: f32,
    /// Only drawings depend on it. It starts as Y.
    pub up: UpAxis,
    /// A player who moves further between two snapshots is not blended. It starts as 3 m.
    pub teleport_m: f32,
    /// How far a surface may be from where snapshots put it, because the server rounds what it
    /// sends. A verdict that this can explain is a tie, and agrees. It starts as 0.
    pub rounding_m: f32,
    /// Set it if the level has walls that the driver cannot give. A miss then proves nothing, and
    /// counts as `shots_denied.unverified` where it would be a mismatch.
    pub has_unknown_walls: bool,
    /// Set it if the verdicts say [`is_behind_cover`](super::ServerVerdict::is_behind_cover).
    /// Without it the run has no `behind_cover_rate`.
    pub knows_cover: bool,
    pub(super) counters: Arc<AuditCounters>,
}

impl AuditSettings {
    /// Each of `weapons` gets counters of its own. A name consists of letters, digits and `_`.
    pub fn new(weapons: &[&str], interpolation: Duration) -> Self {
        Self {
            interpolation,
            time_unit: Duration::from_millis(1),
            unit_m: 1.0,
            up: UpAxis::Y,
            teleport_m: 3.0,
            rounding_m: 0.0,
            has_unknown_walls: false,
            knows_cover: false,
            counters: Arc::new(AuditCounters::new(weapons, &[])),
        }
    }

    /// Lists the reasons for which the server refuses shots. Each is counted as
    /// `shots_denied.REASON`, and any other as `shots_denied.refused`.
    #[must_use]
    pub fn with_refusals(mut self, reasons: &[&str]) -> Self {
        let weapons: Vec<_> = self.counters.weapons().collect();
        self.counters = Arc::new(AuditCounters::new(&weapons, reasons));
        self
    }

    /// Returns the names to include in [`Driver::metrics`](crate::driver::Driver::metrics).
    pub fn metrics(&self) -> Vec<String> {
        vec![names::SHOT_LATENCY.into()]
    }

    /// Returns the names to include in [`Driver::counters`](crate::driver::Driver::counters).
    pub fn counters(&self) -> Vec<String> {
        let mut all = self.counters.names(self.has_unknown_walls);
        all.retain(|name| self.knows_cover || !name.ends_with(names::HITS_COVER_CHECKED));
        all.extend(declared(Origin::Screen, SeriesKind::Counter));
        all
    }

    /// How much of the server's time makes a second.
    #[inline]
    pub(super) fn units_per_s(&self) -> f64 {
        1e9 / self.time_unit.as_nanos().max(1) as f64
    }
}
