//! Collects what a server says of itself, from three kinds of source: lagswarm's records over a
//! WebSocket, a Prometheus or OpenMetrics page, and lines of a log.
//!
//! Each source is followed on a background thread. At the end of each interval, the caller asks
//! all of them for their news, and waits only a short time for the answers.
//!
//! ```
//! use lagswarm_metrics::Interval;
//! use lagswarm_telemetry::{Telemetry, TelemetryConfig};
//!
//! let mut telemetry = Telemetry::new(&TelemetryConfig::default())?;
//! telemetry.connect(&lagswarm_net::Connector::default())?;
//! let reports = telemetry.collect(&mut Interval::default(), None);
//! assert!(reports.current.is_empty() && telemetry.warnings(&[]).is_empty());
//! # Ok::<(), String>(())
//! ```
//!
//! This crate is internal: its items may change in any release.

mod collector;
mod config;
mod records;
mod source;
mod log {
    pub(crate) mod reader;
    pub(crate) mod rule;
    mod tail;
}
mod prometheus {
    mod deltas;
    pub(crate) mod page;
    pub(crate) mod scraper;
    pub(crate) mod selector;
    #[cfg(test)]
    mod tests;
}

pub use collector::{ServerReports, Telemetry};
pub use config::{SeriesMapping, TelemetryConfig, is_scrape_url};
pub use log::rule::LogRule;
pub use prometheus::selector::SeriesSelector;
