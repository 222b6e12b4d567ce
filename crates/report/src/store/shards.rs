//! Checks that folders are the shards of one run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::settings::scenario_differences;
use crate::error::ReportError;
use crate::format::{date, printable};
use crate::info::{RunInfo, ShardInfo};

/// Settings that each machine of one run may have for itself.
const PER_SHARD_SETTINGS: [&str; 3] = ["workers", "source_addresses", "source_dir"];
const MAX_MISSING_NAMED: usize = 8;

/// A stored run, or one shard of it.
#[derive(Clone, Debug)]
pub(crate) struct RunFolder {
    pub(crate) dir: PathBuf,
    pub(crate) info: RunInfo,
}

/// Refuses a foreign or repeated shard, and names those that are missing.
pub(crate) fn check(parts: &[RunFolder]) -> Result<Option<String>, ReportError> {
    let Some(reference) = majority(parts) else {
        return Ok(None);
    };
    let mut seen = BTreeMap::new();
    for part in parts {
        let is_other = !std::ptr::eq(part, reference);
        if let Some(difference) = difference(&reference.info, &part.info).filter(|_| is_other) {
            let (foreign, reference) = (part.dir.clone(), reference.dir.clone());
            return Err(ReportError::ForeignShard {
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
            return Err(ReportError::RepeatedShard {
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
        .map(|index| ShardInfo { index, count }.to_string())
        .collect();
    if let Some(last) = named.get_mut(MAX_MISSING_NAMED) {
        *last = "more".into();
    }
    let verb = if named.len() == 1 { "is" } else { "are" };
    Ok((!named.is_empty()).then(|| format!("{} {verb}", named.join(", "))))
}

/// A folder of the run that most folders belong to, by Boyer and Moore's majority vote. The foreign
/// folder may be the first one given.
fn majority(parts: &[RunFolder]) -> Option<&RunFolder> {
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
    let (Some(ours), Some(theirs)) = (shared_facts(run), shared_facts(other)) else {
        let text =
            "only runs made with --shard can be merged; to set two side by side, use `compare`";
        return Some(text.into());
    };
    let facts = ours.into_iter().zip(theirs);
    let facts = facts.map(|((what, ours), (_, theirs))| (what.to_owned(), ours, theirs));
    let mut settings = scenario_differences(&run.scenario, &other.scenario);
    settings.retain(|(key, ..)| !PER_SHARD_SETTINGS.contains(&key.as_str()));
    let (what, ours, theirs) = facts.chain(settings).find(|fact| fact.1 != fact.2)?;
    Some(printable(&format!("its {what} is {theirs}, not {ours}")))
}

/// What all shards of a run must agree on, besides their scenario. A whole run gives `None`.
fn shared_facts(info: &RunInfo) -> Option<[(&'static str, String); 7]> {
    let start = info.has_start_at.then(|| date(info.started_unix_ms));
    let profiles: Vec<_> = info.profiles.iter().map(|profile| &profile.name).collect();
    Some([
        ("number of shards", info.shard?.count.to_string()),
        ("seed", info.seed.to_string()),
        ("--start-at", start.unwrap_or_else(|| "none".into())),
        ("transport", info.transport().into()),
        ("--virtual", info.is_virtual.to_string()),
        ("list of profiles", format!("{profiles:?}")),
        ("list of thresholds", format!("{:?}", info.thresholds)),
    ])
}
