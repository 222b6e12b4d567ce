//! Reads a threshold's text.

use std::time::Duration;

use lagswarm_base::time::micros;
use lagswarm_base::units::parse_duration;

use super::names::{Names, unknown};
use super::quantity::{Quantity, Unit};
use super::{Comparison, Threshold, ThresholdError};
use crate::analysis::Totals;
use crate::info::RunInfo;

const MAX_TEXT_BYTES: usize = 512;
/// A window holds a histogram for each of its seconds.
const MAX_WINDOW: Duration = Duration::from_secs(600);
/// Measurements come a second at a time.
const MIN_WINDOW: Duration = Duration::from_secs(1);
const FORM: &str = "write it like `tick.p99 < 4ms` or `shots_denied.mismatch == 0`";

/// Longer signs stand first, so that `<=` is not read as `=`.
const SIGNS: [(&str, Comparison); 9] = [
    ("<=", Comparison::AtMost),
    (">=", Comparison::AtLeast),
    ("==", Comparison::Equal),
    ("!=", Comparison::Unequal),
    ("≤", Comparison::AtMost),
    ("≥", Comparison::AtLeast),
    ("<", Comparison::Under),
    (">", Comparison::Over),
    ("=", Comparison::Equal),
];

/// A quantity, and the part of a run that it is taken from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Selector {
    pub(crate) quantity: Quantity,
    pub(super) profile: Option<String>,
    /// The indices of the stages that bear the name asked for.
    pub(super) stages: Option<Vec<usize>>,
    pub(super) window_us: Option<u64>,
}

impl Threshold {
    pub(crate) fn parse(text: &str, info: &RunInfo) -> Result<Self, ThresholdError> {
        Self::read(text.trim(), info).map_err(|problem| ThresholdError {
            text: text.chars().take(MAX_TEXT_BYTES).collect(),
            problem,
        })
    }

    fn read(text: &str, info: &RunInfo) -> Result<Self, String> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(format!("a threshold has at most {MAX_TEXT_BYTES} bytes"));
        }
        let before_abort = text.strip_suffix("abort");
        let (left, comparison, limit) = split_at_sign(before_abort.unwrap_or(text))?;
        let selector = Selector::parse(left, info)?;
        let unit = selector.quantity.unit();
        let is_exact = matches!(comparison, Comparison::Equal | Comparison::Unequal);
        if is_exact && unit == Unit::Millis {
            return Err("times are kept to three digits: compare them with <, <=, > or >=".into());
        }
        Ok(Self {
            text: text.into(),
            limit: parse_limit(limit, unit)?,
            selector,
            comparison,
            abort: before_abort.is_some(),
        })
    }
}

/// Splits at the last sign, since a scope or a user's own name may hold others.
fn split_at_sign(text: &str) -> Result<(&str, Comparison, &str), String> {
    let is_sign = |c: char| "<>=≤≥".contains(c);
    let (at, last) = text.rmatch_indices(is_sign).next().unwrap_or_default();
    let (head, limit) = text.split_at(at + last.len());
    if limit.contains('}') {
        return Err(
            "a scope goes before the comparison, as in `rtt.p99{profile=4g} < 150ms`".into(),
        );
    }
    let split = SIGNS.iter().find_map(|&(sign, comparison)| {
        Some((head.strip_suffix(sign)?.trim(), comparison, limit.trim()))
    });
    split
        .filter(|(left, _, limit)| !left.is_empty() && !limit.is_empty())
        .filter(|(left, ..)| !left.ends_with(['<', '=']))
        .ok_or_else(|| format!("this is not a comparison: {FORM}"))
}

/// A limit in its quantity's unit.
pub(crate) fn parse_limit(text: &str, unit: Unit) -> Result<f64, String> {
    // Scaling the text and not the number keeps `0.1%` the very float that 1 / 1000 is.
    let scaled = |digits: &str, exponent: &str| {
        let number = format!("{}{exponent}", digits.trim().replace('_', "")).parse::<f64>();
        number
            .ok()
            .filter(|number| number.is_finite() && *number >= 0.0)
    };
    let number = |digits| scaled(digits, "");
    match unit {
        Unit::Millis => parse_duration(text)
            .map(|span| span.as_nanos() as f64 / 1e6)
            .map_err(|error| error.to_string()),
        Unit::Count => number(text).ok_or_else(|| {
            format!("`{text}` is not a count; for a share, divide: `PART / WHOLE < 1%`")
        }),
        Unit::PerSecond => number(text.strip_suffix("/s").unwrap_or(text))
            .ok_or_else(|| format!("`{text}` is not a rate such as `100/s`")),
        Unit::Fraction => match (text.strip_suffix('%'), number(text)) {
            (Some(digits), _) => scaled(digits, "e-2"),
            (None, Some(0.0)) => Some(0.0),
            // `< 1` may mean 1% or 100%, and the second would hardly ever fail.
            (None, Some(fraction)) if fraction < 1.0 => Some(fraction),
            (None, Some(_)) => {
                return Err(format!("`{text}` needs a unit: did you mean `{text}%`?"));
            }
            (None, None) => None,
        }
        .ok_or_else(|| format!("`{text}` is not a share such as `1%`")),
    }
}

impl Selector {
    /// Reads `NAME{SCOPE}`. The braces may also stand before the figure: `rtt{profile=4g}.p99`.
    pub(crate) fn parse(text: &str, info: &RunInfo) -> Result<Self, String> {
        let (name, scope) = match text.split_once('{') {
            Some((before, rest)) => {
                let (scope, after) = rest.rsplit_once('}').ok_or("a `{` is never closed")?;
                (format!("{}{}", before.trim(), after.trim()), scope)
            }
            None => (text.trim().into(), ""),
        };
        let mut selector = Self {
            quantity: Names::of(info).quantity(&name)?,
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

    /// Its value over a whole run.
    pub(crate) fn total(&self, totals: &Totals) -> Option<f64> {
        let tallies = match self.quantity {
            Quantity::Rate(_) => &totals.measured_counters,
            _ => &totals.tallies,
        };
        let reading = self
            .quantity
            .read(tallies, self.profile.as_deref(), totals.measured_us);
        self.quantity.value(&reading)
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
    let tests = [<str as PartialEq>::eq, str::eq_ignore_ascii_case];
    let positions = |test: fn(&str, &str) -> bool| -> Vec<usize> {
        (0..known.len())
            .filter(|&index| test(&known[index], name))
            .collect()
    };
    let found = tests
        .into_iter()
        .map(positions)
        .find(|found| !found.is_empty());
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
