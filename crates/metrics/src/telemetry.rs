//! The JSON record through which any server reports its ticks and rewinds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::bucket::MAX_SAMPLE_NS;
use crate::interval::ProcessUsage;
use crate::measurements::Measurements;
use crate::names::{POSSIBLE_OVERRUNS, TICK, TICK_OVERRUNS, TICKS};
use crate::pairs::saturating_sum;
use crate::recorder::MAX_NAMES;
use crate::samples::Samples;

/// The version of the record that this build writes, and the newest that it reads.
pub const FORMAT: u32 = 1;
/// The text with which the swarm asks for a record at once. A server may ignore it.
pub const FLUSH: &str = "flush";
/// The size of the largest record.
pub const MAX_RECORD_BYTES: usize = 8 << 20;
/// The length of the longest name of a metric or a counter.
const MAX_NAME_BYTES: usize = 96;
/// The most samples that one entry stands for, which keeps every later sum in range.
const MAX_COUNT: f64 = 1e12;
const NANOS_PER_MILLI: f64 = 1e6;

/// What a server measured since its last record to the same subscriber.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TelemetryRecord {
    /// The samples, and what the counters gained.
    pub measurements: Measurements,
    /// The level of each gauge. The JSON record has none.
    pub gauges: BTreeMap<String, f64>,
    /// The time that the server has for one tick.
    pub tick_budget_ns: Option<u64>,
    /// What the server's process has used since it started.
    pub process: Option<ProcessUsage>,
    /// Whether this record answers a [`FLUSH`].
    pub flushed: bool,
}

/// Why a record was not read.
#[derive(Debug, thiserror::Error)]
pub enum TelemetryError {
    /// It is not JSON of the documented shape.
    #[error("the telemetry record is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    /// It comes from a later version.
    #[error("the telemetry record has format {0}; this lagswarm reads format {FORMAT}")]
    Format(u32),
    /// It is over a limit.
    #[error("a telemetry record holds at most {MAX_RECORD_BYTES} bytes and {MAX_NAMES} names")]
    TooLarge,
    /// A name could not be used in a threshold or a histogram log.
    #[error("the telemetry name {0:?} must be 1 to {MAX_NAME_BYTES} letters, digits, _ - or .")]
    Name(String),
    /// A figure is out of range.
    #[error("telemetry for `{name}` holds {value}, but must be {expected}")]
    Value {
        /// The metric, counter or field.
        name: String,
        /// The value that was given.
        value: f64,
        /// A description of the values that are allowed.
        expected: &'static str,
    },
}

#[derive(Deserialize)]
struct FormatField {
    format: u32,
}

#[derive(Default, Serialize, Deserialize)]
struct JsonRecord {
    format: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    tick_budget_ms: Option<f64>,
    #[serde(default)]
    metrics: BTreeMap<String, Vec<JsonSample>>,
    #[serde(default)]
    counters: BTreeMap<String, serde_json::Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    process: Option<ProcessUsage>,
    #[serde(default)]
    flushed: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "a sample must be milliseconds or [milliseconds, count]"
)]
enum JsonSample {
    Repeated(f64, serde_json::Number),
    One(f64),
}

impl TelemetryRecord {
    /// The record as one line of JSON.
    pub fn to_json(&self) -> String {
        let Measurements {
            metrics, counters, ..
        } = &self.measurements;
        let mut raw = JsonRecord {
            format: FORMAT,
            tick_budget_ms: self.tick_budget_ns.map(millis),
            process: self.process,
            flushed: self.flushed,
            ..JsonRecord::default()
        };
        let entry =
            |&(nanos, count): &(u64, u64)| JsonSample::Repeated(millis(nanos), count.into());
        for (name, samples) in metrics {
            let entries = samples.pairs().iter().map(entry).collect();
            raw.metrics.insert(name.clone(), entries);
        }
        if counters.contains_key(TICKS) {
            // Overruns are counted along with ticks, so the reader must not estimate them.
            raw.counters.insert(TICK_OVERRUNS.into(), 0.into());
        }
        for (name, &gain) in counters {
            raw.counters.insert(name.clone(), gain.into());
        }
        serde_json::to_string(&raw).expect("string keys and plain numbers always serialise")
    }

    /// Reads a record from any server. Where it gives `tick` but not the counters `ticks` and
    /// `tick_overruns`, they follow from the samples and the budget.
    ///
    /// # Errors
    /// The record is malformed, too large, or of another format.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, TelemetryError> {
        let raw = parse(json.as_ref())?;
        let budget = raw.tick_budget_ms.map(|ms| nanos("tick_budget_ms", ms));
        let mut record = Self {
            tick_budget_ns: budget.transpose()?.filter(|&nanos| nanos > 0),
            process: raw.process,
            flushed: raw.flushed,
            ..Self::default()
        };
        if let Some(usage) = raw.process {
            at_least_zero("cpu_s", usage.cpu_s)?;
        }
        for (name, entries) in raw.metrics {
            let pairs = entries.iter().map(|entry| match entry {
                JsonSample::One(ms) => Ok((nanos(&name, *ms)?, 1)),
                JsonSample::Repeated(ms, times) => Ok((nanos(&name, *ms)?, count(&name, times)?)),
            });
            let samples = Samples::from_pairs(pairs.collect::<Result<_, TelemetryError>>()?);
            if samples.count() > 0 {
                record.measurements.metrics.insert(name, samples);
            }
        }
        for (name, gain) in raw.counters {
            let gain = count(&name, &gain)?;
            record.measurements.counters.insert(name, gain);
        }
        record.count_ticks(|_| false);
        Ok(record)
    }

    /// Works `ticks` and `tick_overruns` out from `tick` and the budget, unless the record has
    /// them or they come from elsewhere.
    pub fn count_ticks(&mut self, comes_from_elsewhere: impl Fn(&str) -> bool) {
        let Measurements {
            metrics, counters, ..
        } = &mut self.measurements;
        let Some(ticks) = metrics.get(TICK) else {
            return;
        };
        let is_missing = |name| !counters.contains_key(name) && !comes_from_elsewhere(name);
        let [lacks_ticks, lacks_overruns] = [TICKS, TICK_OVERRUNS].map(is_missing);
        if lacks_ticks {
            counters.insert(TICKS.into(), ticks.count());
        }
        let Some(budget) = self.tick_budget_ns.filter(|_| lacks_overruns) else {
            return;
        };
        let exact = ticks.pairs().iter().filter(|pair| pair.0 > budget);
        let [sure, possible] = [0, 1].map(|end| {
            // A range does not hold its bottom.
            let is_over = |ends: [f64; 2]| ends[end] + [1.0, 0.0][end] > budget as f64;
            let coarse = ticks.ranges().iter().filter(|it| is_over(it.0.ends()));
            saturating_sum(coarse.map(|it| it.1).chain(exact.clone().map(|it| it.1)))
        });
        counters.insert(TICK_OVERRUNS.into(), sure);
        if possible > sure {
            counters.insert(POSSIBLE_OVERRUNS.into(), possible - sure);
        }
    }
}

/// Whether `name` can be used in a threshold and in a histogram log.
pub fn is_valid_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(allowed)
}

fn parse(json: &[u8]) -> Result<JsonRecord, TelemetryError> {
    if json.len() > MAX_RECORD_BYTES {
        return Err(TelemetryError::TooLarge);
    }
    // The version is read first, because a later format need not have this one's shape.
    let FormatField { format } = serde_json::from_slice(json)?;
    if format != FORMAT {
        return Err(TelemetryError::Format(format));
    }
    let raw: JsonRecord = serde_json::from_slice(json)?;
    if raw.metrics.len().max(raw.counters.len()) > MAX_NAMES {
        return Err(TelemetryError::TooLarge);
    }
    let mut names = raw.metrics.keys().chain(raw.counters.keys());
    if let Some(name) = names.find(|name| !is_valid_name(name)) {
        let shown = name.chars().take(MAX_NAME_BYTES).collect();
        return Err(TelemetryError::Name(shown));
    }
    Ok(raw)
}

fn millis(nanos: u64) -> f64 {
    nanos as f64 / NANOS_PER_MILLI
}

fn nanos(name: &str, millis: f64) -> Result<u64, TelemetryError> {
    at_least_zero(name, millis)?;
    Ok(((millis * NANOS_PER_MILLI).round() as u64).min(MAX_SAMPLE_NS))
}

fn at_least_zero(name: &str, value: f64) -> Result<(), TelemetryError> {
    require(value >= 0.0, name, value, "a time of 0 or more")
}

fn count(name: &str, number: &serde_json::Number) -> Result<u64, TelemetryError> {
    let value = number.as_f64().unwrap_or(f64::NAN);
    let whole = value.fract() == 0.0 && (0.0..=MAX_COUNT).contains(&value);
    require(whole, name, value, "a whole number from 0 to 10^12")?;
    Ok(value as u64)
}

fn require(
    holds: bool,
    name: &str,
    value: f64,
    expected: &'static str,
) -> Result<(), TelemetryError> {
    let error = || TelemetryError::Value {
        name: name.into(),
        value,
        expected,
    };
    holds.then_some(()).ok_or_else(error)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_format_1_as_another_language_writes_it() {
        let json = r#"{"format":1,"tick_budget_ms":50,"later":[],"counters":{"kills":2.0},
            "metrics":{"tick":[1.5,60,[2,3]],"rewind":[]}}"#;
        let record = TelemetryRecord::from_json(json).unwrap();
        let measured = &record.measurements;
        assert_eq!(
            measured.metrics["tick"].pairs(),
            [(1_500_000, 1), (2_000_000, 3), (60_000_000, 1)]
        );
        assert!(!measured.metrics.contains_key("rewind"));
        let counters = ["ticks", "tick_overruns", "kills"].map(|name| measured.counter(name));
        assert_eq!(
            (counters, record.tick_budget_ns),
            ([5, 1, 2], Some(50_000_000))
        );
    }

    #[test]
    fn names_what_is_wrong() {
        for (json, expected) in [
            (r#"{"format":2,"metrics":7}"#, "has format 2"),
            (r#"{"metrics":{}}"#, "missing field `format`"),
            (r#"{"format":1,"metrics":{"tick":[-1]}}"#, "`tick` holds -1"),
            (
                r#"{"format":1,"metrics":{"tick":["1"]}}"#,
                "[milliseconds, count]",
            ),
            (r#"{"format":1,"metrics":{"a b":[1]}}"#, "\"a b\" must be"),
            (r#"{"format":1,"counters":{"kills":0.5}}"#, "a whole number"),
            (
                r#"{"format":1,"metrics":{"tick":[[1,1e19]]}}"#,
                "a whole number",
            ),
        ] {
            let error = TelemetryRecord::from_json(json).unwrap_err().to_string();
            assert!(error.contains(expected), "{json}: {error}");
        }
    }

    proptest! {
        #[test]
        fn keeps_every_nanosecond(pairs in prop::collection::vec((0..=MAX_SAMPLE_NS, 1..1000_u64), 1..50)) {
            let mut record = TelemetryRecord { tick_budget_ns: Some(16_666_667), flushed: true, ..TelemetryRecord::default() };
            record.measurements.metrics.insert("rewind".into(), Samples::from_pairs(pairs));
            record.measurements.counters.insert("kills".into(), 3);
            prop_assert_eq!(TelemetryRecord::from_json(record.to_json()).unwrap(), record);
        }
    }
}
