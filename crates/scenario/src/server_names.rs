//! Which names a server may report, including those of its own that thresholds ask for.

use lagswarm_metrics::names::{TICK, TICK_OVERRUNS, TICKS};
use lagswarm_metrics::{SeriesKind, catalogue};
use lagswarm_report::RunInfo;
use lagswarm_telemetry::{SeriesMapping, TelemetryConfig};

/// Adds the names that pages and logs give. Without records, the server can report no others.
pub(crate) fn declare_mapped(info: &mut RunInfo, telemetry: &TelemetryConfig) {
    info.is_scraped = telemetry.scrapes() || !telemetry.logs.is_empty();
    if info.is_scraped && !telemetry.has_records() {
        (info.server_metrics, info.server_counters) = Default::default();
    }
    for mapping in &telemetry.series {
        if let Some(entry) = catalogue::find(&mapping.name) {
            info.declare_server_name(&mapping.name, entry.kind);
        }
    }
    for rule in &telemetry.logs {
        (rule.metrics()).for_each(|name| info.declare_server_name(name, SeriesKind::Metric));
        if let Some(name) = &rule.counter {
            info.declare_server_name(name, SeriesKind::Counter);
        }
    }
    if telemetry.names().any(|name| name == TICK) {
        info.declare_server_name(TICKS, SeriesKind::Counter);
        info.declare_server_name(TICK_OVERRUNS, SeriesKind::Counter);
    }
}

/// Takes the unknown names in a threshold or a figure for the server's own, if it may have any.
pub(crate) fn declare_own(info: &mut RunInfo, telemetry: &mut TelemetryConfig, text: &str) {
    let mapped: Vec<_> = telemetry.names().collect();
    let mut unmapped = Vec::new();
    for (name, kind) in info.undeclared_names(text, &mapped) {
        let is_mapped = mapped.contains(&&*name);
        let may_be_series = telemetry.scrapes() && catalogue::find(&name).is_none();
        let selector = name.parse().ok().filter(|_| may_be_series && !is_mapped);
        if is_mapped || selector.is_some() || telemetry.has_records() {
            info.declare_server_name(&name, kind);
        }
        let unit = None;
        unmapped.extend(selector.map(|selector| SeriesMapping {
            name,
            selector,
            unit,
        }));
    }
    telemetry.series.append(&mut unmapped);
}
