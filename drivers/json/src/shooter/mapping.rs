//! The compiled form of `[driver.shooter]`.

use lagswarm_bots::driver::audit::{AuditSettings, Vec3};
use lagswarm_metrics::catalogue::member;
use lagswarm_metrics::names::{SESSIONS_UNMAPPED, SNAPSHOTS_UNMAPPED, VICTIMS_UNKNOWN};

use super::players::PlayerMapping;
use super::verdicts::VerdictMapping;
use crate::select::ValuePath;
use crate::template::Template;

/// The name of the shots among the sends, as in `reply.shooter`.
pub(super) const SEND_NAME: &str = "shooter";
pub(super) const WEAPON: &str = "gun";
/// The keys that can find nothing.
const KEYS: [&str; 9] = [
    "time",
    "players",
    "id",
    "position",
    "me",
    "time_unit",
    "victim",
    "hit",
    "verdicts",
];

pub(crate) struct ShooterMapping {
    /// The shots' place among the sends.
    pub(crate) send: usize,
    pub(crate) audit: AuditSettings,
    pub(super) me: Template,
    pub(super) time: ValuePath,
    /// Whether any message with players is a snapshot, for want of `driver.snapshot`.
    pub(super) implies_snapshot: bool,
    pub(super) players: PlayerMapping,
    pub(super) verdicts: VerdictMapping,
    pub(super) eye: Vec3,
    pub(super) range: f32,
    /// The tangent of the largest error.
    pub(super) aim_error: f32,
    /// It is 0 along an axis that a flat game lacks, and otherwise 1.
    pub(super) aim_axes: Vec3,
}

impl ShooterMapping {
    pub(crate) fn counters(&self) -> impl Iterator<Item = String> {
        let own = [SNAPSHOTS_UNMAPPED, VICTIMS_UNKNOWN].map(String::from);
        let unmapped = KEYS.map(|key| member(SESSIONS_UNMAPPED, key));
        self.audit.counters().into_iter().chain(own).chain(unmapped)
    }
}
