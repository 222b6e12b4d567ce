//! The hit audit: what became of each shot.

use std::collections::BTreeMap;

use lagswarm_metrics::catalogue::member_of;
use lagswarm_metrics::names::{
    BY_WEAPON, HITS_BEHIND_COVER, HITS_COVER_CHECKED, SHOTS_ANSWERED, SHOTS_CONFIRMED,
    SHOTS_DENIED, SHOTS_DENIED_MISMATCH, SHOTS_FIRED, SHOTS_IN_FLIGHT, SHOTS_LOST,
    SHOTS_MISMATCHED_BOX, SHOTS_MISMATCHED_VICTIM, SHOTS_NO_CLAIM, SHOTS_SEEN_HIT,
    SHOTS_UNSEEN_HIT, VIEW_FROZEN_US, VIEW_US,
};
use lagswarm_metrics::{Measurements, saturating_sum};
use serde::Serialize;

/// The shots of one profile, one weapon, both or neither.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct AuditCounts {
    pub(crate) fired: u64,
    pub(crate) answered: u64,
    pub(crate) no_claim: u64,
    pub(crate) lost: u64,
    pub(crate) in_flight: u64,
    pub(crate) seen_hit: u64,
    pub(crate) confirmed: u64,
    pub(crate) denied: BTreeMap<String, u64>,
    /// `None` for a run that was stored without these counters.
    pub(crate) mismatched: Option<MismatchCounts>,
    pub(crate) unseen_hit: u64,
    pub(crate) behind_cover: u64,
    pub(crate) hit_agreement: Option<f64>,
    pub(crate) mismatch_rate: Option<f64>,
    /// `None` if the driver cannot tell.
    pub(crate) behind_cover_rate: Option<f64>,
}

/// The two parts of `shots_denied.mismatch`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct MismatchCounts {
    pub(crate) victim: u64,
    #[serde(rename = "box")]
    pub(crate) hitbox: u64,
}

fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// `None` if no bot's screen was timed.
pub(crate) fn frozen_view_rate(measured: &Measurements) -> Option<f64> {
    share(measured.counter(VIEW_FROZEN_US), measured.counter(VIEW_US))
}

impl AuditCounts {
    pub(crate) fn of(measured: &Measurements, weapon: Option<&str>) -> Self {
        let prefix = weapon.map_or(String::new(), |weapon| format!("{BY_WEAPON}.{weapon}."));
        let count = |name: &str| measured.total(&format!("{prefix}{name}"));
        let seen_hit = count(SHOTS_SEEN_HIT);
        let denied = measured
            .family(&format!("{prefix}{SHOTS_DENIED}"))
            .into_iter();
        let [victim, hitbox] = [SHOTS_MISMATCHED_VICTIM, SHOTS_MISMATCHED_BOX].map(count);
        let is_split = saturating_sum([victim, hitbox]) == count(SHOTS_DENIED_MISMATCH);
        Self {
            fired: count(SHOTS_FIRED),
            answered: count(SHOTS_ANSWERED),
            no_claim: count(SHOTS_NO_CLAIM),
            lost: count(SHOTS_LOST),
            in_flight: count(SHOTS_IN_FLIGHT),
            seen_hit,
            confirmed: count(SHOTS_CONFIRMED),
            denied: denied.map(|(cause, shots)| (cause.into(), shots)).collect(),
            mismatched: is_split.then_some(MismatchCounts { victim, hitbox }),
            unseen_hit: count(SHOTS_UNSEEN_HIT),
            behind_cover: count(HITS_BEHIND_COVER),
            hit_agreement: share(count(SHOTS_CONFIRMED), seen_hit),
            mismatch_rate: share(count(SHOTS_DENIED_MISMATCH), seen_hit),
            behind_cover_rate: share(count(HITS_BEHIND_COVER), count(HITS_COVER_CHECKED)),
        }
    }

    /// An audit for each weapon that was fired.
    pub(crate) fn by_weapon(measured: &Measurements) -> BTreeMap<&str, Self> {
        let audit = |name| {
            let name = member_of(BY_WEAPON, name)?.strip_suffix(SHOTS_FIRED)?;
            let weapon = name.strip_suffix('.')?;
            Some((weapon, Self::of(measured, Some(weapon))))
        };
        let names = measured.counters.keys().map(String::as_str);
        names.filter_map(audit).collect()
    }

    pub(crate) fn denied_as(&self, cause: &str) -> u64 {
        self.denied.get(cause).copied().unwrap_or(0)
    }

    /// The shots whose result is known. In a run that reached its end, that is all of them.
    pub(crate) fn accounted(&self) -> u64 {
        saturating_sum([self.answered, self.no_claim, self.lost, self.in_flight])
    }
}
