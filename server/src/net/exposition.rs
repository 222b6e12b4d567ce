//! The server's measurements since it started, as a Prometheus page.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use lagswarm_metrics::{DisconnectReason, Measurements, catalogue};
use lagswarm_shared::datagram::Discard;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::{Registry, Unit};
use strum::VariantArray;

use crate::connection_limits::disconnect_counter;
use crate::datagram::discard_counter;
use crate::tick_profiler::NETWORK_COUNTERS;

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The buckets' upper bounds in seconds, from a rewind's cost to a stall.
const BOUNDS: [f64; 22] = [
    2.5e-7, 5e-7, 1e-6, 2.5e-6, 5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3,
    0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0,
];

/// The counters that the network side adds to the core's.
pub fn counters() -> Vec<String> {
    let reasons = DisconnectReason::VARIANTS.iter().copied();
    let discards = Discard::VARIANTS.iter().copied().map(discard_counter);
    let plain = NETWORK_COUNTERS.map(String::from);
    reasons
        .map(disconnect_counter)
        .chain(discards)
        .chain(plain)
        .collect()
}

#[derive(Clone, Debug, Default)]
struct Buckets {
    sum_s: f64,
    /// The last bucket has no upper bound.
    counts: [u64; BOUNDS.len() + 1],
}

#[derive(Clone, Debug, Default)]
pub(super) struct PrometheusTotals {
    metrics: BTreeMap<String, Buckets>,
    counters: BTreeMap<String, u64>,
}

impl PrometheusTotals {
    pub(super) fn add(&mut self, measured: &Measurements) {
        for (name, samples) in &measured.metrics {
            let buckets = self.metrics.entry(name.clone()).or_default();
            for &(nanos, count) in samples.pairs() {
                let seconds = nanos as f64 / 1e9;
                buckets.counts[BOUNDS.partition_point(|&bound| bound < seconds)] += count;
                buckets.sum_s += seconds * count as f64;
            }
        }
        for (name, gain) in &measured.counters {
            *self.counters.entry(name.clone()).or_default() += gain;
        }
    }

    pub(super) fn page(mut self, connections: u32, tick_budget: Duration) -> String {
        // A counter that appears only with its first event would hide that event from `rate`.
        for name in [crate::match_manager::counters(), counters()].concat() {
            self.counters.entry(name).or_default();
        }
        let mut registry = Registry::with_prefix("lagswarm");
        let open = ConstGauge::new(connections);
        registry.register("connections", "Open player connections", open);
        let (help, budget) = ("The time for one tick", tick_budget.as_secs_f64());
        registry.register_with_unit("tick_budget", help, Unit::Seconds, ConstGauge::new(budget));
        registry.register_collector(Box::new(self));
        let mut page = String::new();
        text::encode(&mut page, &registry).expect("a String takes any text");
        page
    }
}

impl Collector for PrometheusTotals {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, Buckets { sum_s, counts }) in &self.metrics {
            let bounds = BOUNDS.into_iter().chain([f64::INFINITY]);
            let buckets: Vec<_> = bounds.zip(*counts).collect();
            let (family, help) = family_and_help(name);
            encoder
                .encode_descriptor(&family, help, Some(&Unit::Seconds), MetricType::Histogram)?
                .encode_histogram::<NoLabelSet>(*sum_s, counts.iter().sum(), &buckets, None)?;
        }
        for (name, count) in &self.counters {
            let (family, help) = family_and_help(name);
            encoder
                .encode_descriptor(&family, help, None, MetricType::Counter)?
                .encode_counter::<NoLabelSet, _, u64>(count, None)?;
        }
        Ok(())
    }
}

fn family_and_help(name: &str) -> (String, &str) {
    let help = catalogue::find(name).map_or(name, |entry| entry.meaning);
    (name.replace('.', "_"), help)
}
