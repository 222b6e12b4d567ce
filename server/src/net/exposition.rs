//! The server's figures since it started, as a Prometheus page.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use lagswarm_metrics::Measurements;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::{Registry, Unit};

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Upper bounds in seconds, from a rewind's cost to a stall. The last stands for infinity.
const BOUNDS: [f64; 23] = [
    2.5e-7,
    5e-7,
    1e-6,
    2.5e-6,
    5e-6,
    1e-5,
    2.5e-5,
    5e-5,
    1e-4,
    2.5e-4,
    5e-4,
    1e-3,
    2.5e-3,
    5e-3,
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1.0,
    5.0,
    f64::MAX,
];

#[derive(Clone, Debug, Default)]
struct Buckets {
    sum_s: f64,
    counts: [u64; BOUNDS.len()],
}

#[derive(Clone, Debug, Default)]
pub(super) struct Totals {
    metrics: BTreeMap<String, Buckets>,
    counters: BTreeMap<String, u64>,
}

impl Totals {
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

    pub(super) fn page(&self, connections: u32, tick_budget: Duration) -> String {
        let mut totals = self.clone();
        // A counter that appears only with its first event would hide that event from `rate`.
        for name in crate::match_manager::counters()
            .into_iter()
            .chain(super::counters())
        {
            totals.counters.entry(name).or_default();
        }
        let mut registry = Registry::with_prefix("lagswarm");
        registry.register(
            "connections",
            "Open player connections",
            ConstGauge::new(connections),
        );
        let budget = ConstGauge::new(tick_budget.as_secs_f64());
        registry.register_with_unit(
            "tick_budget",
            "The time for one tick",
            Unit::Seconds,
            budget,
        );
        registry.register_collector(Box::new(totals));
        let mut page = String::new();
        text::encode(&mut page, &registry).expect("a String takes any text");
        page
    }
}

impl Collector for Totals {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, Buckets { sum_s, counts }) in &self.metrics {
            let (family, help) = (name.replace('.', "_"), format!("The metric {name}."));
            let buckets: Vec<_> = BOUNDS.into_iter().zip(*counts).collect();
            let mut metric = encoder.encode_descriptor(
                &family,
                &help,
                Some(&Unit::Seconds),
                MetricType::Histogram,
            )?;
            metric.encode_histogram::<NoLabelSet>(*sum_s, counts.iter().sum(), &buckets, None)?;
        }
        for (name, count) in &self.counters {
            let (family, help) = (name.replace('.', "_"), format!("The counter {name}."));
            let mut metric =
                encoder.encode_descriptor(&family, &help, None, MetricType::Counter)?;
            metric.encode_counter::<NoLabelSet, _, u64>(count, None)?;
        }
        Ok(())
    }
}
