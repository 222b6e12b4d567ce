//! Looks a threshold's names up among a run's, and suggests the nearest for an unknown one.

use super::quantity::{Quantity, RATIOS, Source, Statistic};
use crate::info::RunInfo;
use crate::slice::plain_name;
use crate::tally::member_of;

/// How alike a known name must be, from 0 to 1, to be suggested.
const LEAST_LIKENESS: f64 = 0.5;
/// Every run has these, though a driver may add members that it does not declare.
const OPEN_FAMILIES: [&str; 3] = ["connect_failures", "local_failures", "disconnects"];
const STATISTICS: &str = "min, mean, max, count or a percentile such as p99 or p99.9";

pub(super) fn quantity(text: &str, info: &RunInfo) -> Result<Quantity, String> {
    if let Some(found) = metric_figure(text, info).or_else(|| counter_figure(text, info)) {
        return Ok(found);
    }
    if let Some((part, whole)) = text.split_once('/') {
        let find = |name: &str| {
            let unknown = || unknown("counter", name.trim(), counters(info).map(|c| c.name));
            counter(name.trim(), info).ok_or_else(unknown)
        };
        return Ok(Quantity::Ratio(find(part)?, find(whole)?));
    }
    Err(explain(text, info))
}

fn metric_figure(text: &str, info: &RunInfo) -> Option<Quantity> {
    let (name, figure) = split_statistic(text)?;
    let source = metrics(info).find(|source| source.name == name)?;
    Some(Quantity::Metric(source, figure))
}

fn counter_figure(text: &str, info: &RunInfo) -> Option<Quantity> {
    let plain = || counter(text, info).map(Quantity::Counter);
    let rate = || counter(text.strip_suffix(".rate")?, info).map(Quantity::Rate);
    let count = || counter(text.strip_suffix(".count")?, info).map(Quantity::Counter);
    plain()
        .or_else(rate)
        .or_else(count)
        .or_else(|| named_ratio(text, info))
}

/// `hit_agreement`, and likewise `weapon.rifle.hit_agreement`.
fn named_ratio(text: &str, info: &RunInfo) -> Option<Quantity> {
    RATIOS.iter().find_map(|(name, part, whole)| {
        let prefix = text.strip_suffix(name)?;
        let find = |name| counter(&format!("{prefix}{name}"), info);
        Some(Quantity::Ratio(find(part)?, find(whole)?))
    })
}

/// Tries each dot in turn, since both a name and a percentile may hold one.
fn split_statistic(text: &str) -> Option<(&str, Statistic)> {
    let mut dots = text.rmatch_indices('.');
    dots.find_map(|(dot, _)| Some((&text[..dot], statistic(&text[dot + 1..])?)))
}

fn statistic(text: &str) -> Option<Statistic> {
    Some(match text.to_ascii_lowercase().as_str() {
        "count" => Statistic::Count,
        "min" => Statistic::Min,
        "mean" | "avg" => Statistic::Mean,
        "max" => Statistic::Max,
        "median" | "med" => Statistic::Percentile(50.0),
        other => {
            let digits = other.strip_prefix('p')?;
            let bracketed = digits
                .strip_prefix('(')
                .and_then(|rest| rest.strip_suffix(')'));
            let percent: f64 = bracketed.unwrap_or(digits).parse().ok()?;
            (percent > 0.0 && percent <= 100.0).then_some(Statistic::Percentile(percent))?
        }
    })
}

/// The bots' names, then the server's. A name that both use is `server.NAME` for the server.
fn sources<'a>(bots: &'a [String], server: &'a [String]) -> impl Iterator<Item = Source> + 'a {
    let of_bots = bots.iter().map(|name| (plain_name(name), false));
    let of_server = server.iter().map(|name| {
        let prefix = if bots.contains(name) { "server." } else { "" };
        (format!("{prefix}{}", plain_name(name)), true)
    });
    of_bots
        .chain(of_server)
        .map(|(name, on_server)| Source { name, on_server })
}

fn metrics(info: &RunInfo) -> impl Iterator<Item = Source> + '_ {
    sources(&info.metrics, &info.server_metrics)
}

fn counters(info: &RunInfo) -> impl Iterator<Item = Source> + '_ {
    sources(&info.counters, &info.server_counters)
}

/// A counter, or a family such as `disconnects`.
fn counter(name: &str, info: &RunInfo) -> Option<Source> {
    let is_member = |known: &Source| member_of(name, &known.name).is_some_and(|m| !m.contains('.'));
    let exact = counters(info).find(|known| known.name == name);
    let on_server = match exact.or_else(|| counters(info).find(is_member)) {
        Some(known) => known.on_server,
        None if OPEN_FAMILIES.contains(&name) => false,
        None => return None,
    };
    Some(Source {
        name: name.into(),
        on_server,
    })
}

fn explain(text: &str, info: &RunInfo) -> String {
    let is_metric = |name: &str| metrics(info).any(|known| known.name == name);
    if is_metric(text) {
        return format!("say which figure of the metric, as in `{text}.p99`: {STATISTICS}");
    }
    if let Some((name, _)) = split_statistic(text) {
        if counter(name, info).is_some() {
            return format!("`{name}` is a counter: write `{name}` or `{name}.rate`");
        }
        return unknown("metric", name, metrics(info).map(|known| known.name));
    }
    if let Some((name, figure)) = text.rsplit_once('.').filter(|split| is_metric(split.0)) {
        return format!("`{figure}` is not a figure of `{name}`: use {STATISTICS}");
    }
    let ratios = RATIOS.iter().map(|ratio| ratio.0.to_owned());
    let known = counters(info).map(|known| known.name);
    let known = known.flat_map(|name| [name.rsplit_once('.').map(|s| s.0.to_owned()), Some(name)]);
    let known = known.flatten().chain(ratios);
    let known = known.filter(|name| counter_figure(name, info).is_some());
    let figures = metrics(info).map(|known| format!("{}.p99", known.name));
    unknown("name", text, known.chain(figures))
}

/// Says that `name` is no `kind` of this run, with the nearest that is or else a few of them.
pub(super) fn unknown(kind: &str, name: &str, known: impl Iterator<Item = String>) -> String {
    const MAX_LISTED: usize = 12;
    let mut known: Vec<_> = known.collect();
    known.dedup();
    let lower = name.to_lowercase();
    let likeness =
        |other: &str| strsim::normalized_damerau_levenshtein(&lower, &other.to_lowercase());
    let nearest = known
        .iter()
        .rev()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match nearest {
        Some(near) if likeness(near) >= LEAST_LIKENESS => {
            format!("unknown {kind} `{name}`; did you mean `{near}`?")
        }
        Some(_) => {
            let more = if known.len() > MAX_LISTED {
                ", …"
            } else {
                ""
            };
            known.truncate(MAX_LISTED);
            format!(
                "unknown {kind} `{name}`; this run has {}{more}",
                known.join(", ")
            )
        }
        None => format!("unknown {kind} `{name}`; this run has none"),
    }
}
