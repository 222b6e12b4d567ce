//! The JSON record through which any server reports its ticks and rewinds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{MAX_NAMES, MAX_SAMPLE_NS, Measurements, ProcessUsage, Samples};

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
pub struct Record {
    /// The samples, and what the counters gained.
    pub measurements: Measurements,
    /// The time that the server has for one tick.
    pub tick_budget_ns: Option<u64>,
    /// What the server's process has used since it started.
    pub process: Option<ProcessUsage>,
    /// Whether this record answers a [`FLUSH`].
    pub flushed: bool,
}

/// Why a record was not read.
#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    /// It is not JSON of the documented shape.
    #[error("the telemetry record is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    /// It comes from a later version.
    #[error("the telemetry record has format {0}; this lagswarm reads format {FORMAT}")]
    Format(u32),
    /// It is over a limit.
    #[error("a telemetry record holds at most {MAX_RECORD_BYTES} bytes and {MAX_NAMES} names")]
    TooLarge,
    /// A name could not stand in a threshold or a histogram log.
    #[error("the telemetry name {0:?} must be 1 to {MAX_NAME_BYTES} letters, digits, _ - or .")]
    Name(String),
    /// A figure is out of range.
    #[error("telemetry for `{name}` holds {value}, where {expected} must stand")]
    Value {
        /// The metric, counter or field.
        name: String,
        /// What stood there.
        value: f64,
        /// What may stand there.
        expected: &'static str,
    },
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Wire {
    format: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    tick_budget_ms: Option<f64>,
    #[serde(default)]
    metrics: BTreeMap<String, Vec<Entry>>,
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
enum Entry {
    Repeated(f64, serde_json::Number),
    One(f64),
}

impl Record {
    /// The record as one line of JSON.
    pub fn to_json(&self) -> String {
        let entries = |samples: &Samples| {
            let pairs = samples.pairs().iter();
            pairs
                .map(|&(nanos, count)| Entry::Repeated(millis(nanos), count.into()))
                .collect()
        };
        let Measurements { metrics, counters } = &self.measurements;
        let mut wire = Wire {
            format: FORMAT,
            tick_budget_ms: self.tick_budget_ns.map(millis),
            metrics: (metrics
                .iter()
                .map(|(name, samples)| (name.clone(), entries(samples))))
            .collect(),
            counters: (counters
                .iter()
                .map(|(name, &gain)| (name.clone(), gain.into())))
            .collect(),
            process: self.process,
            flushed: self.flushed,
        };
        if counters.contains_key("ticks") {
            // Whoever counts ticks counts overruns too: the reader must not estimate them.
            wire.counters
                .entry("tick_overruns".into())
                .or_insert(0.into());
        }
        serde_json::to_string(&wire).expect("string keys and plain numbers always serialise")
    }

    /// Reads a record from any server. Where it gives `tick` but not the counters `ticks` and
    /// `tick_overruns`, they follow from the samples and the budget.
    ///
    /// # Errors
    /// Names what is wrong with it.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, RecordError> {
        let wire = parse(json.as_ref())?;
        let budget = wire.tick_budget_ms.map(|ms| nanos("tick_budget_ms", ms));
        let mut record = Self {
            measurements: Measurements::default(),
            tick_budget_ns: budget.transpose()?.filter(|&nanos| nanos > 0),
            process: wire.process,
            flushed: wire.flushed,
        };
        if let Some(usage) = wire.process {
            at_least_zero("cpu_s", usage.cpu_s)?;
        }
        for (name, entries) in wire.metrics {
            let pairs = entries.iter().map(|entry| match entry {
                Entry::One(ms) => Ok((nanos(&name, *ms)?, 1)),
                Entry::Repeated(ms, times) => Ok((nanos(&name, *ms)?, count(&name, times)?)),
            });
            let samples = Samples::from_pairs(pairs.collect::<Result<_, RecordError>>()?);
            if samples.count() > 0 {
                record.measurements.metrics.insert(name, samples);
            }
        }
        for (name, gain) in wire.counters {
            let gain = count(&name, &gain)?;
            record.measurements.counters.insert(name, gain);
        }
        record.count_ticks();
        Ok(record)
    }

    fn count_ticks(&mut self) {
        let Measurements { metrics, counters } = &mut self.measurements;
        let Some(ticks) = metrics.get("tick") else {
            return;
        };
        counters.entry("ticks".into()).or_insert(ticks.count());
        if let Some(budget) = self.tick_budget_ns {
            let over = ticks.pairs().iter().filter(|pair| pair.0 > budget);
            let overruns = over.map(|pair| pair.1).sum();
            counters.entry("tick_overruns".into()).or_insert(overruns);
        }
    }
}

/// Whether `name` can stand in a threshold and in a histogram log.
fn is_valid_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(allowed)
}

fn parse(json: &[u8]) -> Result<Wire, RecordError> {
    if json.len() > MAX_RECORD_BYTES {
        return Err(RecordError::TooLarge);
    }
    // First, because a later format need not have this one's shape.
    let Version { format } = serde_json::from_slice(json)?;
    if format != FORMAT {
        return Err(RecordError::Format(format));
    }
    let wire: Wire = serde_json::from_slice(json)?;
    if wire.metrics.len().max(wire.counters.len()) > MAX_NAMES {
        return Err(RecordError::TooLarge);
    }
    let mut names = wire.metrics.keys().chain(wire.counters.keys());
    if let Some(name) = names.find(|name| !is_valid_name(name)) {
        return Err(RecordError::Name(
            name.chars().take(MAX_NAME_BYTES).collect(),
        ));
    }
    Ok(wire)
}

fn millis(nanos: u64) -> f64 {
    nanos as f64 / NANOS_PER_MILLI
}

fn nanos(name: &str, millis: f64) -> Result<u64, RecordError> {
    at_least_zero(name, millis)?;
    Ok(((millis * NANOS_PER_MILLI).round() as u64).min(MAX_SAMPLE_NS))
}

fn at_least_zero(name: &str, value: f64) -> Result<(), RecordError> {
    require(value >= 0.0, name, value, "a time of 0 or more")
}

fn count(name: &str, number: &serde_json::Number) -> Result<u64, RecordError> {
    let value = number.as_f64().unwrap_or(f64::NAN);
    let whole = value.fract() == 0.0 && (0.0..=MAX_COUNT).contains(&value);
    require(whole, name, value, "a whole number from 0 to 10^12")?;
    Ok(value as u64)
}

fn require(holds: bool, name: &str, value: f64, expected: &'static str) -> Result<(), RecordError> {
    let error = || RecordError::Value {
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
        let record = Record::from_json(json).unwrap();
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
            let error = Record::from_json(json).unwrap_err().to_string();
            assert!(error.contains(expected), "{json}: {error}");
        }
    }

    proptest! {
        #[test]
        fn keeps_every_nanosecond(pairs in prop::collection::vec((0..=MAX_SAMPLE_NS, 1..1000_u64), 1..50)) {
            let mut record = Record { tick_budget_ns: Some(16_666_667), flushed: true, ..Record::default() };
            record.measurements.metrics.insert("rewind".into(), Samples::from_pairs(pairs));
            record.measurements.counters.insert("kills".into(), 3);
            prop_assert_eq!(Record::from_json(record.to_json()).unwrap(), record);
        }
    }
}
