//! The left side of a threshold: a quantity, narrowed to a profile, a stage or a window.

use std::time::Duration;

use lagswarm_base::time::micros;
use lagswarm_base::units::parse_duration;

use super::lookup::{NameLookup, unknown};
use super::quantity::{Quantity, QuantitySums};
use crate::analysis::totals::RunTotals;
use crate::info::RunInfo;
use crate::store::interval::StoredInterval;

/// A window holds a histogram for each of its seconds.
const MAX_WINDOW: Duration = Duration::from_secs(600);
/// Measurements come a second at a time.
const MIN_WINDOW: Duration = Duration::from_secs(1);

/// A quantity, and the part of a run that it is taken from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ScopedQuantity {
    pub(crate) quantity: Quantity,
    pub(super) profile: Option<String>,
    /// The indices of the stages that bear the name asked for.
    pub(super) stages: Option<Vec<usize>>,
    pub(super) window_us: Option<u64>,
}

impl ScopedQuantity {
    /// Reads `NAME{SCOPE}`. The braces may also stand before the figure: `rtt{profile=4g}.p99`.
    pub(crate) fn parse(text: &str, info: &RunInfo) -> Result<Self, String> {
        let (name, scope) = split_scope(text)?;
        let mut selector = Self {
            quantity: NameLookup::of(info).quantity(&name)?,
            profile: None,
            stages: None,
            window_us: None,
        };
        for entry in scope.split(',').filter(|entry| !entry.trim().is_empty()) {
            selector.narrow(entry.trim(), info)?;
        }
        if selector.profile.is_some() && selector.quantity.needs_server() {
            return Err(format!(
                "`{name}` comes from the server, which knows no profiles"
            ));
        }
        Ok(selector)
    }

    /// Like [`parse`](Self::parse), for a figure of a whole run.
    pub(crate) fn parse_total(text: &str, info: &RunInfo) -> Result<Self, String> {
        let selector = Self::parse(text, info)?;
        if selector.stages.is_some() || selector.window_us.is_some() {
            return Err(
                "only `profile` can narrow this; stages and windows are for thresholds".into(),
            );
        }
        Ok(selector)
    }

    /// Its two ends over a whole run. Like the summary's figures, it is of the answers that came.
    pub(crate) fn total(&self, totals: &RunTotals) -> Option<[f64; 2]> {
        self.range_of_answers(self.sums(totals, self.profile.as_deref()))
    }

    pub(crate) fn range_of_answers(&self, mut sums: QuantitySums) -> Option<[f64; 2]> {
        sums.unanswered = 0;
        self.quantity.range(&sums)
    }

    /// What one interval adds to it.
    pub(crate) fn sums_in(&self, interval: &StoredInterval) -> QuantitySums {
        let profile = self.profile.as_deref();
        (self.quantity).read(&interval.by_source, profile, interval.measured_us())
    }

    /// Whether its value over a whole run falls on an answer that never came.
    pub(crate) fn is_unanswered(&self, totals: &RunTotals) -> bool {
        let sums = self.sums(totals, self.profile.as_deref());
        self.quantity.value(&sums).is_some_and(f64::is_infinite)
    }

    pub(super) fn sums(&self, totals: &RunTotals, profile: Option<&str>) -> QuantitySums {
        let by_source = match self.quantity {
            Quantity::Rate(_) => &totals.measured_counters,
            _ => &totals.by_source,
        };
        self.quantity.read(by_source, profile, totals.measured_us)
    }

    fn narrow(&mut self, entry: &str, info: &RunInfo) -> Result<(), String> {
        let (key, value) = entry.split_once(['=', ':']).ok_or_else(|| {
            format!("`{entry}` is not a scope such as `profile=4g`, `stage=spike` or `window=5s`")
        })?;
        let (key, value) = (key.trim(), value.trim().trim_matches(['"', '\'']));
        let repeated = match key {
            "profile" => {
                let known: Vec<_> = info.profiles.iter().map(|p| p.name.clone()).collect();
                let first = matching(key, value, &known)?[0];
                self.profile.replace(known[first].clone()).is_some()
            }
            "stage" => self
                .stages
                .replace(matching(key, value, &info.stages)?)
                .is_some(),
            "window" => self.window_us.replace(window_us(value)?).is_some(),
            _ => {
                let keys = ["profile", "stage", "window"];
                return Err(unknown("scope", key, keys.into_iter()));
            }
        };
        if repeated {
            return Err(format!(
                "`{key}` is given twice; write a threshold for each"
            ));
        }
        Ok(())
    }
}

/// The positions of `name` among `known`, at least one. Case counts only where it tells two apart.
fn matching(kind: &str, name: &str, known: &[String]) -> Result<Vec<usize>, String> {
    let positions = |equals: fn(&str, &str) -> bool| {
        let indices = (0..known.len()).filter(|&index| equals(&known[index], name));
        Some(indices.collect::<Vec<_>>()).filter(|found| !found.is_empty())
    };
    let found = positions(str::eq).or_else(|| positions(str::eq_ignore_ascii_case));
    found.ok_or_else(|| unknown(kind, name, known.iter().map(String::as_str)))
}

fn window_us(text: &str) -> Result<u64, String> {
    let window = parse_duration(text).map_err(|error| error.to_string())?;
    if !(MIN_WINDOW..=MAX_WINDOW).contains(&window) {
        return Err(format!(
            "a window is from {MIN_WINDOW:?} to {MAX_WINDOW:?}, not `{text}`"
        ));
    }
    Ok(micros(window))
}

/// Returns a figure without its braces, and what stood between them.
pub(super) fn split_scope(text: &str) -> Result<(String, &str), String> {
    let Some((before, rest)) = text.split_once('{') else {
        return Ok((text.trim().into(), ""));
    };
    let (scope, after) = rest.rsplit_once('}').ok_or("a `{` is never closed")?;
    Ok((format!("{}{}", before.trim(), after.trim()), scope))
}
