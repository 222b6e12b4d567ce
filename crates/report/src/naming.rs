//! What metrics and counters are called in results, where the bots' and the server's stand together.

use std::collections::BTreeSet;

use crate::info::RunInfo;
use crate::tally::member_of;

const MAX_NAME_CHARS: usize = 128;
/// The bots' counters, and families of them, that verdicts and summaries tell of in words of
/// their own.
const INTERPRETED: &[&str] = &[
    "bots_started",
    "bots_joined",
    "bots_dropped",
    "bots_ignored",
    "connect_failures",
    "local_failures",
    "disconnects",
    "inputs_scheduled",
    "inputs_sent",
    "messages_sent",
    "messages_received",
    "messages_unreadable",
    "messages_skipped",
    "bytes_sent",
    "bytes_received",
    "requests_sent",
    "requests_answered",
    "requests_timed_out",
    "requests_in_flight",
    "shots_fired",
    "shots_answered",
    "shots_no_claim",
    "shots_lost",
    "shots_in_flight",
    "shots_seen_hit",
    "shots_confirmed",
    "shots_denied",
    "shots_unseen_hit",
    "hits_behind_cover",
    "corrections",
    "correction_mm",
    "honest_refused",
    "rule_breaks_sent",
    "rule_breaks_accepted",
    "rule_breaks_refused",
];

/// A name as it stands in results. A histogram log's tag can hold no space or comma, and a metric
/// must have one name everywhere.
pub(crate) fn plain_name(name: &str) -> String {
    let is_plain = |c: char| !(c.is_whitespace() || c.is_control() || c == ',');
    let chars = name.chars().take(MAX_NAME_CHARS);
    let plain: String = chars.map(|c| if is_plain(c) { c } else { '_' }).collect();
    if plain.is_empty() { "_".into() } else { plain }
}

/// Whether reports give this counter a meaning, in all or by weapon.
pub(crate) fn is_interpreted(counter: &str) -> bool {
    let by_weapon = member_of("weapon", counter).and_then(|rest| rest.split_once('.'));
    INTERPRETED.contains(&root(by_weapon.map_or(counter, |split| split.1)))
}

/// A name that the bots declared, though reports take it for the server's.
pub(crate) fn usurped(info: &RunInfo) -> Option<&String> {
    let metric = info.metrics.iter().find(|name| *name == "tick");
    let is_of_ticks = |name: &&String| matches!(root(name), "ticks" | "tick_overruns");
    metric.or_else(|| info.counters.iter().find(is_of_ticks))
}

/// `disconnects` of `disconnects.reset`.
fn root(name: &str) -> &str {
    name.split_once('.').map_or(name, |split| split.0)
}

/// Names what a server reports, so that it never mixes with what the bots measured.
#[derive(Debug)]
pub(crate) struct ServerNames {
    bot_metrics: BTreeSet<String>,
    /// Counters are summed by family, so a whole family is taken by any member.
    bot_families: BTreeSet<String>,
}

impl ServerNames {
    pub(crate) fn new(info: &RunInfo) -> Self {
        let families = info.counters.iter().map(|name| root(name));
        Self {
            bot_metrics: info.metrics.iter().map(|name| plain_name(name)).collect(),
            bot_families: families.map(plain_name).collect(),
        }
    }

    pub(crate) fn metric(&self, name: &str) -> String {
        match plain_name(name) {
            name if self.bot_metrics.contains(&name) => format!("server.{name}"),
            name => name,
        }
    }

    pub(crate) fn counter(&self, name: &str) -> String {
        match plain_name(name) {
            name if is_interpreted(&name) || self.bot_families.contains(root(&name)) => {
                format!("server.{name}")
            }
            name => name,
        }
    }
}
