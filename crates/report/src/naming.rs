//! The names that metrics and counters have in results, where bots and server appear together.

use std::collections::BTreeSet;

use lagswarm_metrics::catalogue;
use lagswarm_metrics::catalogue::member_of;
use lagswarm_metrics::names::{BY_WEAPON, TICK, TICK_OVERRUNS, TICKS};

use crate::info::RunInfo;

const MAX_NAME_CHARS: usize = 128;

/// A name as it appears in results. A histogram log's tag can hold no space or comma, and a metric
/// must have one name everywhere.
pub(crate) fn sanitised(name: &str) -> String {
    let is_plain = |c: char| !(c.is_whitespace() || c.is_control() || c == ',');
    let chars = name.chars().take(MAX_NAME_CHARS);
    let plain: String = chars.map(|c| if is_plain(c) { c } else { '_' }).collect();
    if plain.is_empty() { "_".into() } else { plain }
}

/// Whether reports give this counter a place of its own, in all or by weapon.
pub(crate) fn is_summarised(counter: &str) -> bool {
    let by_weapon = member_of(BY_WEAPON, counter).and_then(|rest| rest.split_once('.'));
    let family = root(by_weapon.map_or(counter, |split| split.1));
    catalogue::find(family).is_some_and(|entry| entry.is_summarised)
}

/// A name that the bots declared, although it is reserved for the server's ticks.
pub(crate) fn reserved_name(info: &RunInfo) -> Option<&String> {
    let metric = info.metrics.iter().find(|name| *name == TICK);
    let is_of_ticks = |name: &&String| matches!(root(name), TICKS | TICK_OVERRUNS);
    metric.or_else(|| info.counters.iter().find(is_of_ticks))
}

/// Returns `disconnects`, given `disconnects.reset`.
fn root(name: &str) -> &str {
    name.split_once('.').map_or(name, |split| split.0)
}

/// Names what a server reports, so that it never mixes with what the bots measured.
#[derive(Debug)]
pub(crate) struct ServerNames {
    bot_metrics: BTreeSet<String>,
    /// Counters are summed by family, so declaring one member reserves the whole family.
    bot_families: BTreeSet<String>,
}

impl ServerNames {
    pub(crate) fn new(info: &RunInfo) -> Self {
        let families = info.counters.iter().map(|name| root(name));
        Self {
            bot_metrics: info.metrics.iter().map(|name| sanitised(name)).collect(),
            bot_families: families.map(sanitised).collect(),
        }
    }

    pub(crate) fn metric(&self, name: &str) -> String {
        let name = sanitised(name);
        prefixed_if(self.bot_metrics.contains(&name), name)
    }

    pub(crate) fn counter(&self, name: &str) -> String {
        let name = sanitised(name);
        let is_taken = is_summarised(&name) || self.bot_families.contains(root(&name));
        prefixed_if(is_taken, name)
    }
}

fn prefixed_if(is_taken: bool, name: String) -> String {
    let prefix = if is_taken { "server." } else { "" };
    format!("{prefix}{name}")
}
