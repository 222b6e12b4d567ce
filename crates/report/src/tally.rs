//! Histograms and counters by name, and by who measured them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::distribution::{Distribution, sum};

/// Metrics that have samples, and counters that moved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) metrics: BTreeMap<String, Distribution>,
    pub(crate) counters: BTreeMap<String, u64>,
}

impl Tally {
    pub(crate) fn add(&mut self, other: &Self) {
        for (name, samples) in &other.metrics {
            self.metrics.entry(name.clone()).or_default().add(samples);
        }
        self.add_counters(other);
    }

    pub(crate) fn add_counters(&mut self, other: &Self) {
        for (name, &gain) in &other.counters {
            self.count(name, gain);
        }
    }

    pub(crate) fn count(&mut self, name: &str, gain: u64) {
        let total = self.counters.entry(name.into()).or_default();
        *total = total.saturating_add(gain);
    }

    /// `None` without samples.
    pub(crate) fn metric(&self, name: &str) -> Option<&Distribution> {
        self.metrics.get(name).filter(|samples| !samples.is_empty())
    }

    /// The counter of that name or, if there is none, the sum of its family: `disconnects` is all
    /// of `disconnects.REASON`.
    pub(crate) fn counter(&self, name: &str) -> u64 {
        let own = self.counters.get(name).copied();
        own.unwrap_or_else(|| sum(self.family(name).iter().map(|member| member.1)))
    }

    /// The counters `FAMILY.MEMBER` above 0, by member, the largest first.
    pub(crate) fn family(&self, family: &str) -> Vec<(&str, u64)> {
        let counted = self.counters.iter().filter(|counter| *counter.1 > 0);
        let members = counted.filter_map(|(name, &count)| Some((member_of(family, name)?, count)));
        let mut members: Vec<_> = members.collect();
        members.sort_by_key(|member| std::cmp::Reverse(member.1));
        members
    }
}

/// What follows `family` and a dot in `name`.
pub(crate) fn member_of<'a>(family: &str, name: &'a str) -> Option<&'a str> {
    name.strip_prefix(family)?.strip_prefix('.')
}

/// A tally for each profile, and one for the server if it reported.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tallies {
    pub(crate) profiles: BTreeMap<String, Tally>,
    pub(crate) server: Option<Tally>,
}

impl Tallies {
    /// Joins each of `other`'s tallies to its counterpart here.
    pub(crate) fn join(&mut self, other: &Self, add: fn(&mut Tally, &Tally)) {
        for (name, tally) in &other.profiles {
            add(self.profiles.entry(name.clone()).or_default(), tally);
        }
        if let Some(tally) = &other.server {
            add(self.server.get_or_insert_default(), tally);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Tally> {
        self.profiles.values().chain(&self.server)
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Tally> {
        self.profiles.values_mut().chain(&mut self.server)
    }

    /// Whether the server's counter is known, so that its absence means 0. A server that reports
    /// no ticks, or no budget, has not said that none overran.
    pub(crate) fn tells(&self, counter: &str) -> bool {
        let must_be_told = matches!(counter, "ticks" | "tick_overruns");
        let told = self.server.as_ref();
        told.is_some_and(|told| !must_be_told || told.counters.contains_key(counter))
    }

    /// All of them in one.
    pub(crate) fn overall(&self) -> Tally {
        let mut overall = Tally::default();
        self.iter().for_each(|tally| overall.add(tally));
        overall
    }
}
