//! The hit audit: what became of each shot.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::distribution::sum;
use crate::tally::{Tally, member_of};

/// The shots of one profile, one weapon, both or neither.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Audit {
    pub(crate) fired: u64,
    pub(crate) answered: u64,
    pub(crate) no_claim: u64,
    pub(crate) lost: u64,
    pub(crate) in_flight: u64,
    pub(crate) seen_hit: u64,
    pub(crate) confirmed: u64,
    pub(crate) denied: BTreeMap<String, u64>,
    pub(crate) unseen_hit: u64,
    pub(crate) behind_cover: u64,
    pub(crate) hit_agreement: Option<f64>,
    pub(crate) mismatch_rate: Option<f64>,
}

impl Audit {
    pub(crate) fn of(tally: &Tally, weapon: Option<&str>) -> Self {
        let prefix = weapon.map_or(String::new(), |weapon| format!("weapon.{weapon}."));
        let count = |name: &str| tally.counter(&format!("{prefix}{name}"));
        let seen_hit = count("shots_seen_hit");
        let share = |name| (seen_hit > 0).then(|| count(name) as f64 / seen_hit as f64);
        let denied = tally.family(&format!("{prefix}shots_denied"));
        Self {
            fired: count("shots_fired"),
            answered: count("shots_answered"),
            no_claim: count("shots_no_claim"),
            lost: count("shots_lost"),
            in_flight: count("shots_in_flight"),
            seen_hit,
            confirmed: count("shots_confirmed"),
            denied: denied
                .iter()
                .map(|&(cause, count)| (cause.into(), count))
                .collect(),
            unseen_hit: count("shots_unseen_hit"),
            behind_cover: count("hits_behind_cover"),
            hit_agreement: share("shots_confirmed"),
            mismatch_rate: share("shots_denied.mismatch"),
        }
    }

    /// An audit for each weapon that was fired.
    pub(crate) fn by_weapon(tally: &Tally) -> BTreeMap<&str, Self> {
        let names = tally
            .counters
            .keys()
            .filter_map(|name| member_of("weapon", name));
        let weapons: BTreeSet<_> = names
            .filter_map(|n| n.strip_suffix(".shots_fired"))
            .collect();
        weapons
            .into_iter()
            .map(|weapon| (weapon, Self::of(tally, Some(weapon))))
            .collect()
    }

    /// The shots whose fate is known. In a run that reached its end, that is all of them.
    pub(crate) fn accounted(&self) -> u64 {
        sum([self.answered, self.no_claim, self.lost, self.in_flight])
    }
}
