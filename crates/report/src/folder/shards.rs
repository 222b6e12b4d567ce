//! Checks that folders are the shards of one run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::error::Error;
use crate::info::{RunInfo, Shard};
use crate::render::format;

/// Settings that each machine of one run may have for itself.
const OWN_SETTINGS: [&str; 3] = ["workers", "source_addresses", "source_dir"];
const MAX_MISSING_NAMED: usize = 8;

/// A stored run, or one shard of it.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) dir: PathBuf,
    pub(super) info: RunInfo,
}

/// Refuses a foreign or repeated shard, and names those that are missing.
pub(super) fn check(parts: &[Part]) -> Result<Option<String>, Error> {
    let Some(reference) = majority(parts) else {
        return Ok(None);
    };
    let mut seen = BTreeMap::new();
    for part in parts {
        let is_other = !std::ptr::eq(part, reference);
        if let Some(difference) = difference(&reference.info, &part.info).filter(|_| is_other) {
            let (foreign, reference) = (part.dir.clone(), reference.dir.clone());
            return Err(Error::ForeignShard {
                foreign,
                reference,
                difference,
            });
        }
        let Some(shard) = part.info.shard else {
            continue;
        };
        if let Some(first) = seen.insert(shard.index, &part.dir) {
            let (first, second) = (first.clone(), part.dir.clone());
            return Err(Error::RepeatedShard {
                shard,
                first,
                second,
            });
        }
    }
    let count = reference.info.shard.map_or(0, |shard| shard.count);
    let missing = (0..count).filter(|index| !seen.contains_key(index));
    let mut named: Vec<_> = missing
        .take(MAX_MISSING_NAMED + 1)
        .map(|index| Shard { index, count }.to_string())
        .collect();
    if let Some(last) = named.get_mut(MAX_MISSING_NAMED) {
        *last = "more".into();
    }
    let verb = if named.len() == 1 { "is" } else { "are" };
    Ok((!named.is_empty()).then(|| format!("{} {verb}", named.join(", "))))
}

/// A part of the run that most parts belong to, by Boyer and Moore's vote. A stranger need not be
/// the last one given.
fn majority(parts: &[Part]) -> Option<&Part> {
    let (mut leader, mut lead) = (parts.first()?, 0_usize);
    for part in parts {
        if lead == 0 {
            (leader, lead) = (part, 1);
        } else if difference(&leader.info, &part.info).is_none() {
            lead += 1;
        } else {
            lead -= 1;
        }
    }
    Some(leader)
}

/// Why `other` cannot be a shard of the same run as `run`.
fn difference(run: &RunInfo, other: &RunInfo) -> Option<String> {
    let (Some(shard), Some(other_shard)) = (run.shard, other.shard) else {
        return Some(
            "only runs made with --shard can be merged; to set two side by side, use `compare`"
                .into(),
        );
    };
    let start = |info: &RunInfo| {
        if info.has_start_at {
            format::date(info.started_unix_ms)
        } else {
            "none".into()
        }
    };
    let profiles = |info: &RunInfo| {
        format!(
            "{:?}",
            info.profiles.iter().map(|p| &p.name).collect::<Vec<_>>()
        )
    };
    let facts = [
        (
            "number of shards",
            shard.count.to_string(),
            other_shard.count.to_string(),
        ),
        ("seed", run.seed.to_string(), other.seed.to_string()),
        ("--start-at", start(run), start(other)),
        (
            "--virtual",
            run.is_virtual.to_string(),
            other.is_virtual.to_string(),
        ),
        ("list of profiles", profiles(run), profiles(other)),
        (
            "list of thresholds",
            format!("{:?}", run.thresholds),
            format!("{:?}", other.thresholds),
        ),
    ];
    let facts = facts
        .into_iter()
        .map(|(what, ours, theirs)| (what.to_owned(), ours, theirs));
    let settings = scenario_differences(&run.scenario, &other.scenario);
    let settings = settings
        .into_iter()
        .filter(|(key, ..)| !OWN_SETTINGS.contains(&key.as_str()));
    let (what, ours, theirs) = facts
        .chain(settings)
        .find(|(_, ours, theirs)| ours != theirs)?;
    Some(format::printable(&format!(
        "its {what} is {theirs}, not {ours}"
    )))
}

/// Each setting in which two resolved scenarios differ, with its value in both.
pub(crate) fn scenario_differences(first: &str, second: &str) -> Vec<(String, String, String)> {
    let (first, second) = (settings(first), settings(second));
    let keys: BTreeSet<_> = first.keys().chain(second.keys()).collect();
    let shown = |value: Option<&String>| value.map_or("unset".into(), String::clone);
    keys.into_iter()
        .filter(|key| first.get(*key) != second.get(*key))
        .map(|key| (key.clone(), shown(first.get(key)), shown(second.get(key))))
        .collect()
}

/// Every value by its dotted key.
fn settings(scenario: &str) -> BTreeMap<String, String> {
    let Ok(table) = scenario.parse::<toml::Table>() else {
        return BTreeMap::from([("scenario".into(), scenario.into())]);
    };
    let mut settings = BTreeMap::new();
    let mut pending: Vec<_> = table.into_iter().collect();
    while let Some((key, value)) = pending.pop() {
        match value {
            toml::Value::Table(inner) => {
                pending.extend(
                    inner
                        .into_iter()
                        .map(|(name, value)| (format!("{key}.{name}"), value)),
                );
            }
            toml::Value::Array(items) if items.iter().any(toml::Value::is_table) => {
                let items = items.into_iter().enumerate();
                pending.extend(items.map(|(index, value)| (format!("{key}[{index}]"), value)));
            }
            value => drop(settings.insert(key, value.to_string())),
        }
    }
    settings
}
