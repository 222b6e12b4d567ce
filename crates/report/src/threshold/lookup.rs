//! Looks a threshold's names up among a run's, and suggests the nearest for an unknown one.

use std::collections::BTreeSet;

use lagswarm_base::spelling::nearest;
use lagswarm_metrics::catalogue::{self, member_of};
use lagswarm_metrics::names::{BY_WEAPON, SHOTS_DENIED_MISMATCH};
use lagswarm_metrics::{Origin, SeriesKind};

use super::quantity::{
    MeasuredName, Quantity, RATIOS, REWIND_OFFSET, REWIND_OFFSET_SIZE, Statistic,
};
use crate::info::RunInfo;
use crate::naming::{ServerNames, sanitised};

const MAX_LISTED: usize = 12;
const STATISTICS: &str = "min, mean, max, count or a percentile such as p99 or p99.9";

/// What a run declares: the bots' names, then the server's.
pub(super) struct NameLookup {
    metrics: Vec<MeasuredName>,
    counters: Vec<MeasuredName>,
    gauges: Vec<MeasuredName>,
}

impl NameLookup {
    pub(super) fn of(info: &RunInfo) -> Self {
        let server_names = ServerNames::new(info);
        let source = |name, on_server, is_zero_if_absent| MeasuredName {
            name,
            on_server,
            is_family: false,
            is_zero_if_absent,
        };
        let of_bots = |name: &String| source(sanitised(name), false, true);
        let metric = |name: &String| source(server_names.metric(name), true, true);
        let counter = |it: &String| source(server_names.counter(it), true, info.implies_zero(it));
        let metrics = info.metrics.iter().map(of_bots);
        let counters = info.counters.iter().map(of_bots);
        let gauges = catalogue::declared(Origin::Server, SeriesKind::Gauge);
        let gauges = gauges.chain(info.server_gauges.iter().map(|name| sanitised(name)));
        Self {
            metrics: metrics
                .chain(info.server_metrics.iter().map(metric))
                .collect(),
            counters: (counters.chain(info.server_counters.iter().map(counter))).collect(),
            gauges: gauges.map(|name| source(name, true, false)).collect(),
        }
    }

    /// Every name that a threshold can begin with, and whether the server measures it.
    pub(super) fn names(&self) -> impl Iterator<Item = (&str, bool)> {
        let all = self
            .metrics
            .iter()
            .chain(&self.counters)
            .chain(&self.gauges);
        let derived = RATIOS.iter().map(|ratio| ratio.0).chain([REWIND_OFFSET]);
        (all.map(|known| (known.name.as_str(), known.on_server)))
            .chain(derived.map(|name| (name, false)))
    }

    pub(super) fn quantity(&self, text: &str) -> Result<Quantity, String> {
        if let Some(found) = (self.metric_figure(text)).or_else(|| self.counter_figure(text)) {
            return Ok(found);
        }
        if let Some((part, whole)) = text.split_once('/') {
            let find = |name| {
                let unknown = || unknown("counter", name, self.counters_and_families());
                self.counter(name).ok_or_else(unknown)
            };
            return Ok(Quantity::Ratio(find(part.trim())?, find(whole.trim())?));
        }
        Err(self.explain(text))
    }

    fn metric_figure(&self, text: &str) -> Option<Quantity> {
        let (name, figure) = split_statistic(text)?;
        let is_level = matches!(figure, Statistic::Min | Statistic::Mean | Statistic::Max);
        match self.gauge(name) {
            Some(gauge) if is_level => Some(Quantity::Gauge(gauge.clone(), figure)),
            _ => Some(Quantity::Metric(self.metric(name)?.clone(), figure)),
        }
    }

    fn counter_figure(&self, text: &str) -> Option<Quantity> {
        let before = |suffix| self.counter(text.strip_suffix(suffix)?);
        (self.counter(text).map(Quantity::Counter))
            .or_else(|| before(".rate").map(Quantity::Rate))
            .or_else(|| before(".count").map(Quantity::Counter))
            .or_else(|| self.named_ratio(text))
            .or_else(|| self.offset(text))
    }

    fn offset(&self, text: &str) -> Option<Quantity> {
        let is_size = text == REWIND_OFFSET_SIZE;
        let mismatches = self.counter(SHOTS_DENIED_MISMATCH)?;
        (is_size || text == REWIND_OFFSET).then_some(Quantity::Offset {
            mismatches,
            is_size,
        })
    }

    /// `hit_agreement`, and likewise `weapon.rifle.hit_agreement`.
    fn named_ratio(&self, text: &str) -> Option<Quantity> {
        RATIOS.iter().find_map(|(name, part, whole)| {
            let prefix = text.strip_suffix(name)?;
            let find = |name| self.counter(&format!("{prefix}{name}"));
            Some(Quantity::Ratio(find(part)?, find(whole)?))
        })
    }

    fn metric(&self, name: &str) -> Option<&MeasuredName> {
        self.metrics.iter().find(|known| known.name == name)
    }

    fn gauge(&self, name: &str) -> Option<&MeasuredName> {
        self.gauges.iter().find(|known| known.name == name)
    }

    /// A counter, or a family such as `disconnects`.
    fn counter(&self, name: &str) -> Option<MeasuredName> {
        let exact = self.counters.iter().find(|known| known.name == name);
        exact.cloned().or_else(|| {
            let is_member =
                |known: &&MeasuredName| families(&known.name).any(|family| family == name);
            Some(MeasuredName {
                name: name.into(),
                is_family: true,
                ..*self.counters.iter().find(is_member)?
            })
        })
    }

    fn counters_and_families(&self) -> impl Iterator<Item = &str> {
        let names = self.counters.iter().map(|known| known.name.as_str());
        names.flat_map(|name| families(name).chain([name]))
    }

    fn explain(&self, text: &str) -> String {
        let is_metric = |name: &str| self.metric(name).is_some();
        let metrics = self.metrics.iter().map(|known| known.name.as_str());
        if is_metric(text) {
            return format!("say which figure of the metric, as in `{text}.p99`: {STATISTICS}");
        }
        let name = split_statistic(text).map_or(text, |split| split.0);
        if self.gauge(name).is_some() {
            return format!("`{name}` is a gauge: write `{name}.min`, `.mean` or `.max`");
        }
        if name != text {
            if self.counter(name).is_some() {
                return format!("`{name}` is a counter: write `{name}` or `{name}.rate`");
            }
            let gauges = self.gauges.iter().map(|known| known.name.as_str());
            return unknown("metric", name, metrics.chain(gauges));
        }
        if let Some((name, figure)) = text.rsplit_once('.').filter(|split| is_metric(split.0)) {
            return format!("`{figure}` is not a figure of `{name}`: use {STATISTICS}");
        }
        if let Some((_, part, whole)) = RATIOS.iter().find(|ratio| ratio.0 == text) {
            return format!("`{text}` is `{part} / {whole}`, which this run's bots do not count");
        }
        let ratios = RATIOS.iter().map(|ratio| ratio.0);
        let ratios = ratios.filter(|name| self.named_ratio(name).is_some());
        let figures: Vec<_> = metrics.map(|name| format!("{name}.p99")).collect();
        let offsets = [REWIND_OFFSET, REWIND_OFFSET_SIZE].into_iter();
        let offsets = offsets.filter(|name| self.offset(name).is_some());
        let known = self.counters_and_families().chain(ratios).chain(offsets);
        let known = known.chain(figures.iter().map(String::as_str));
        unknown("name", text, known)
    }
}

/// The families that a counter is summed in. A weapon's counters count unlike things, so
/// `weapon.rifle` is none.
fn families(counter: &str) -> impl Iterator<Item = &str> {
    let skipped = member_of(BY_WEAPON, counter).map_or(0, |_| 2);
    let dots = counter.match_indices('.').skip(skipped);
    dots.map(|(dot, _)| &counter[..dot])
}

/// Tries each dot in turn, since both a name and a percentile may hold one.
pub(super) fn split_statistic(text: &str) -> Option<(&str, Statistic)> {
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
            let bracketed = digits.strip_prefix('(').and_then(|d| d.strip_suffix(')'));
            let percent: f64 = bracketed.unwrap_or(digits).parse().ok()?;
            (percent > 0.0 && percent <= 100.0).then_some(Statistic::Percentile(percent))?
        }
    })
}

/// Says that `name` is no `kind` of this run, with the nearest that is or else a few of them.
pub(super) fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let mut seen = BTreeSet::new();
    let mut known: Vec<_> = known.filter(|&other| seen.insert(other)).collect();
    if let Some(nearest) = nearest(name, &known) {
        return format!("unknown {kind} `{name}`; did you mean `{nearest}`?");
    }
    if known.len() > MAX_LISTED {
        known.truncate(MAX_LISTED);
        known.push("…");
    }
    if known.is_empty() {
        known.push("none");
    }
    format!("unknown {kind} `{name}`; this run has {}", known.join(", "))
}
