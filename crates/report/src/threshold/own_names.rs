//! Finds the names in a threshold that may be the server's own, and what kind each must be.

use lagswarm_base::spelling::is_typo_of;
use lagswarm_metrics::SeriesKind;
use lagswarm_metrics::catalogue::member_of;

use super::condition::{parse_limit, split_at_sign};
use super::lookup::{NameLookup, split_statistic};
use super::quantity::{Statistic, Unit};
use super::scope::split_scope;
use crate::info::RunInfo;

impl RunInfo {
    /// The names in a threshold, or in a figure alone, that this run does not declare. A name that
    /// looks like a slip of the pen is left out, unless it is among `given`.
    pub fn undeclared_names(&self, text: &str, given: &[&str]) -> Vec<(String, SeriesKind)> {
        let text = text.trim().trim_end_matches("abort");
        let (figure, limit) = split_at_sign(text).map_or((text, ""), |it| (it.0, it.2));
        let (lookup, (figure, _)) = (
            NameLookup::of(self),
            split_scope(figure).unwrap_or_default(),
        );
        if lookup.quantity(&figure).is_ok() {
            return Vec::new();
        }
        let is_new = |&(name, kind): &(&str, SeriesKind)| {
            let is_mistaken = |(known, on_server): (&str, bool)| {
                // Only the server's times have members of its own, as in `tick.physics`.
                let family = known.split('.').next().unwrap_or(known);
                let is_open = on_server && kind == SeriesKind::Metric;
                name == family
                    || is_typo_of(name, known)
                    || !is_open && member_of(family, name).is_some()
            };
            let is_known = lookup.names().any(|known| known.0 == name);
            !is_known && (given.contains(&name) || !lookup.names().any(is_mistaken))
        };
        let names = figure.split('/').map(|part| kind_of(part.trim(), limit));
        (names.filter(is_new).map(|(name, kind)| (name.into(), kind))).collect()
    }
}

/// A time has a unit and a gauge's level has none, so the limit tells the two apart.
fn kind_of<'a>(figure: &'a str, limit: &str) -> (&'a str, SeriesKind) {
    match split_statistic(figure) {
        None => (figure.trim_end_matches(".rate"), SeriesKind::Counter),
        Some((name, Statistic::Count)) if name.ends_with("_total") => (name, SeriesKind::Counter),
        Some((name, Statistic::Min | Statistic::Mean | Statistic::Max))
            if parse_limit(limit, Unit::Number).is_ok() =>
        {
            (name, SeriesKind::Gauge)
        }
        Some((name, _)) => (name, SeriesKind::Metric),
    }
}
