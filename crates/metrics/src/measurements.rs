//! Histograms and counters by name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::catalogue::member_of;
use crate::pairs::saturating_sum;
use crate::samples::Samples;
use crate::shifts::ShiftCounts;

/// Histograms and counters by name, for one stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measurements {
    /// Only metrics that have samples.
    pub metrics: BTreeMap<String, Samples>,
    /// What each counter gained.
    pub counters: BTreeMap<String, u64>,
    /// What the hit audit found by tracing shots again, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shifts: Option<Box<ShiftCounts>>,
}

impl Measurements {
    /// Adds everything in `other`.
    pub fn merge(&mut self, other: &Self) {
        for (name, samples) in &other.metrics {
            self.metrics.entry(name.clone()).or_default().merge(samples);
        }
        self.merge_counters(other);
    }

    /// Adds only the counters of `other`.
    pub fn merge_counters(&mut self, other: &Self) {
        for (name, &gain) in &other.counters {
            self.count(name, gain);
        }
        self.merge_shifts(other);
    }

    /// Adds only the shift counts of `other`.
    pub fn merge_shifts(&mut self, other: &Self) {
        if let Some(shifts) = &other.shifts {
            let sum = self.shifts.get_or_insert_default();
            sum.combine(shifts, u64::saturating_add);
        }
    }

    /// Adds to a counter.
    pub fn count(&mut self, name: &str, gain: u64) {
        let total = self.counters.entry(name.into()).or_default();
        *total = total.saturating_add(gain);
    }

    /// A metric's histogram, if it has samples.
    pub fn metric(&self, name: &str) -> Option<&Samples> {
        self.metrics.get(name).filter(|samples| !samples.is_empty())
    }

    /// A counter's value; 0 when it is absent.
    pub fn counter(&self, name: &str) -> u64 {
        self.counters.get(name).copied().unwrap_or(0)
    }

    /// The counter of that name or, if there is none, the sum of its family: `disconnects` is all
    /// of `disconnects.REASON`.
    pub fn total(&self, name: &str) -> u64 {
        let own = self.counters.get(name).copied();
        own.unwrap_or_else(|| saturating_sum(self.family(name).iter().map(|member| member.1)))
    }

    /// The counters `FAMILY.MEMBER` above 0, by member, the largest first.
    pub fn family(&self, family: &str) -> Vec<(&str, u64)> {
        let counted = self.counters.iter().filter(|counter| *counter.1 > 0);
        let members = counted.filter_map(|(name, &count)| Some((member_of(family, name)?, count)));
        let mut members: Vec<_> = members.collect();
        members.sort_by_key(|member| std::cmp::Reverse(member.1));
        members
    }
}
