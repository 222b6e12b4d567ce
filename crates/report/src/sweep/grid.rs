//! The settings of a sweep. A setting has one value for each key, and is known by its index.

use std::ops::Range;

/// The colours that a chart has for its lines.
const MAX_LINES: usize = 12;

/// A scenario key that a sweep varies.
#[derive(Clone, Debug)]
pub struct VariedKey {
    /// Its dotted name.
    pub name: String,
    /// Its values as people read them, at least one.
    pub values: Vec<String>,
    /// Whether it describes the players, such as their network, and so is not the user's to choose.
    pub is_condition: bool,
}

/// Every combination of the values of one or more keys. The first key changes fastest.
#[derive(Clone, Debug)]
pub struct SweepGrid(pub Vec<VariedKey>);

impl SweepGrid {
    /// The number of settings.
    pub fn settings(&self) -> usize {
        self.stride(self.0.len())
    }

    /// How far apart two settings are that differ by one step of this key.
    fn stride(&self, key: usize) -> usize {
        let counts = self.0[..key].iter().map(|key| key.values.len());
        counts.fold(1, usize::saturating_mul)
    }

    /// Which of a key's values a setting has.
    pub fn choice(&self, setting: usize, key: usize) -> usize {
        setting / self.stride(key) % self.0[key].values.len()
    }

    /// A setting's value for each key.
    pub(crate) fn values(&self, setting: usize) -> impl Iterator<Item = &str> {
        let keys = self.0.iter().enumerate();
        keys.map(move |(index, key)| &*key.values[self.choice(setting, index)])
    }

    /// The settings that differ from this one in only one key, itself among them.
    pub(crate) fn along(&self, setting: usize, key: usize) -> Vec<usize> {
        let stride = self.stride(key);
        let first = setting - self.choice(setting, key) * stride;
        let choices = 0..self.0[key].values.len();
        choices.map(|choice| first + choice * stride).collect()
    }

    /// A setting as `KEY=VALUE, KEY=VALUE`.
    pub fn describe(&self, setting: usize) -> String {
        self.describe_keys(setting, 0..self.0.len())
    }

    pub(crate) fn describe_keys(
        &self,
        setting: usize,
        keys: impl IntoIterator<Item = usize>,
    ) -> String {
        let pair = |index: usize| {
            let key = &self.0[index];
            format!("{}={}", key.name, key.values[self.choice(setting, index)])
        };
        Vec::from_iter(keys.into_iter().map(pair)).join(", ")
    }

    /// The keys within one chart: the first along its axis, and the second as its lines.
    pub(crate) fn charted_keys(&self) -> Range<usize> {
        let lines = self.0.get(1).filter(|key| key.values.len() <= MAX_LINES);
        0..1 + usize::from(lines.is_some())
    }

    /// The settings of each chart, which share the values of all the other keys.
    pub(crate) fn panels(&self) -> impl Iterator<Item = Range<usize>> {
        let size = self.stride(self.charted_keys().end);
        let firsts = (0..self.settings()).step_by(size);
        firsts.map(move |first| first..first + size)
    }

    /// The keys over which a least cost is chosen: the first two that are no conditions.
    pub(crate) fn tuned_keys(&self) -> Vec<usize> {
        let keys = 0..self.0.len();
        Vec::from_iter(keys.filter(|&key| !self.0[key].is_condition).take(2))
    }

    /// The groups of settings that differ only in the tuned keys. There are none without such keys.
    pub(crate) fn alternatives(&self) -> impl Iterator<Item = Vec<usize>> {
        let keys = self.tuned_keys();
        (0..self.settings()).filter_map(move |first| {
            let is_first = !keys.is_empty() && keys.iter().all(|&it| self.choice(first, it) == 0);
            let widen = |group: Vec<usize>, &key: &usize| {
                Vec::from_iter(group.iter().flat_map(|&setting| self.along(setting, key)))
            };
            is_first.then(|| keys.iter().rev().fold(vec![first], widen))
        })
    }

    /// What the settings of this one's panel share. It is empty if there is only one panel.
    pub(crate) fn describe_panel(&self, setting: usize) -> String {
        self.describe_keys(setting, self.charted_keys().end..self.0.len())
    }
}
