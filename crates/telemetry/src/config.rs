//! Where a server's figures come from, and what they are called.

use std::time::Duration;

use crate::log::rule::LogRule;
use crate::prometheus::selector::SeriesSelector;

/// The sources of a run's telemetry. What they report is added up.
#[derive(Clone, Default)]
pub struct TelemetryConfig {
    /// WebSocket URLs that send records, and HTTP URLs of Prometheus pages.
    pub urls: Vec<String>,
    /// This is sent to the URLs as a bearer token.
    pub token: Option<String>,
    /// What is taken from the pages.
    pub series: Vec<SeriesMapping>,
    /// What is taken from logs.
    pub logs: Vec<LogRule>,
    /// The time that the server has for one tick, which pages and logs do not tell.
    pub tick_budget: Option<Duration>,
}

/// Some series of a Prometheus page, and the name under which their sum is reported.
#[derive(Clone)]
pub struct SeriesMapping {
    /// The name in results.
    pub name: String,
    /// Which series.
    pub selector: SeriesSelector,
    /// What 1 stands for in a histogram. Without it, the end of the series' name tells.
    pub unit: Option<Duration>,
}

impl TelemetryConfig {
    /// Whether there is no source at all.
    pub fn is_empty(&self) -> bool {
        self.urls.is_empty() && self.logs.is_empty()
    }

    /// Whether some URL is a Prometheus page.
    pub fn scrapes(&self) -> bool {
        self.urls.iter().any(|url| is_scrape_url(url))
    }

    /// Whether some URL sends records, which may hold any name.
    pub fn has_records(&self) -> bool {
        self.urls.iter().any(|url| !is_scrape_url(url))
    }

    /// The names that pages and logs give.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let of_pages = self.series.iter().map(|mapping| mapping.name.as_str());
        of_pages.chain(self.logs.iter().flat_map(LogRule::names))
    }
}

/// Whether the URL is that of a Prometheus page.
pub fn is_scrape_url(url: &str) -> bool {
    let scheme = url.split_once("://").unwrap_or_default().0;
    matches!(&*scheme.to_lowercase(), "http" | "https")
}
