//! Fetches a Prometheus page, and makes a record of what changed since the last one.

use lagswarm_metrics::ProcessUsage;
use lagswarm_metrics::telemetry::TelemetryRecord;
use lagswarm_net::{ClientRequest, Connector};

use super::deltas::SeriesDeltas;
use super::page::MetricsPage;
use crate::config::TelemetryConfig;
use crate::source::PolledSource;

const MAX_PAGE_BYTES: usize = 16 << 20;
const ACCEPT: &str = "text/plain;version=0.0.4, application/openmetrics-text;version=1.0.0;q=0.5";
const START_TIME: &str = "process_start_time_seconds";
const CPU_TIME: &str = "process_cpu_seconds_total";
const MAX_NAMES_LISTED: usize = 4;
/// Some libraries work the start time out anew for each scrape, so it wavers by this much.
const START_TIME_SLACK_S: f64 = 1.0;

pub(crate) struct Scraper {
    request: ClientRequest,
    connector: Connector,
    mappings: Vec<SeriesDeltas>,
    /// The standard figures of the server's process, as the last page gave them.
    start_s: Option<f64>,
    cpu_s: Option<f64>,
    was_alone: bool,
    peak_rss_bytes: u64,
    has_restarted: bool,
    /// Some histograms of the last page, if there was one.
    offered: Option<String>,
}

impl Scraper {
    pub(crate) fn new(
        mut request: ClientRequest,
        connector: Connector,
        config: &TelemetryConfig,
    ) -> Self {
        request.headers.push(("accept".into(), ACCEPT.into()));
        request.max_body_bytes = MAX_PAGE_BYTES;
        Self {
            request,
            connector,
            mappings: (config.series.iter().cloned().map(SeriesDeltas::new)).collect(),
            start_s: None,
            cpu_s: None,
            was_alone: true,
            peak_rss_bytes: 0,
            has_restarted: false,
            offered: None,
        }
    }

    /// The first page gives only the levels of gauges.
    pub(super) fn take_page(&mut self, text: &str) -> TelemetryRecord {
        let page = MetricsPage::new(text);
        let mut record = TelemetryRecord {
            process: self.follow_process(&page),
            ..TelemetryRecord::default()
        };
        for mapping in &mut self.mappings {
            mapping.add_to(&mut record, &page);
        }
        let mut names: Vec<_> = page.distributions().collect();
        names.sort_by_key(|name| !name.contains("tick") && !name.contains("rewind"));
        names.truncate(MAX_NAMES_LISTED);
        self.offered = Some(names.join(", "));
        record
    }

    fn follow_process(&mut self, page: &MetricsPage<'_>) -> Option<ProcessUsage> {
        let start_s = page.total(START_TIME);
        let cpu_s = page.total(CPU_TIME);
        let has_moved = |(old, new): (f64, f64)| (new - old).abs() > START_TIME_SLACK_S;
        let has_fallen = |(old, new)| new < old;
        // One worker of several may come or go while the others keep their totals.
        let is_alone = [START_TIME, CPU_TIME]
            .iter()
            .all(|it| page.series_count(it) <= 1);
        if is_alone
            && self.was_alone
            && (self.start_s.zip(start_s).is_some_and(has_moved)
                || self.cpu_s.zip(cpu_s).is_some_and(has_fallen))
        {
            self.has_restarted = true;
            self.mappings.iter_mut().for_each(SeriesDeltas::restart);
        }
        (self.start_s, self.cpu_s, self.was_alone) = (start_s, cpu_s, is_alone);
        let rss_bytes = page.total("process_resident_memory_bytes")? as u64;
        self.peak_rss_bytes = self.peak_rss_bytes.max(rss_bytes);
        Some(ProcessUsage {
            cpu_s: cpu_s?.max(0.0),
            rss_bytes,
            peak_rss_bytes: self.peak_rss_bytes,
        })
    }
}

impl PolledSource for Scraper {
    async fn read(&mut self) -> Result<TelemetryRecord, String> {
        let prefix = format!("{}: ", self.request.url);
        let fetched = self.connector.fetch(&self.request, "GET", &[]).await;
        let response = fetched.map_err(|error| error.detail.replacen(&prefix, "", 1))?;
        match response.status {
            200 => Ok(self.take_page(&String::from_utf8_lossy(&response.body))),
            _ => Err(format!("it answered {}", response.status_line())),
        }
    }

    fn remarks(&self) -> Vec<String> {
        let Some(offered) = &self.offered else {
            return Vec::new();
        };
        let mut remarks: Vec<_> = (self.mappings.iter().filter_map(SeriesDeltas::remark)).collect();
        if self.mappings.is_empty() {
            remarks.push("no series was read; name some under [telemetry.metrics]".into());
        }
        if !remarks.is_empty() && !offered.is_empty() {
            remarks.push(format!("the page's histograms include {offered}"));
        }
        if self.has_restarted || self.mappings.iter().any(|mapping| mapping.was_reset) {
            let what = "the server restarted or reset a series, so up to a second of it is missing";
            remarks.push(what.into());
        }
        remarks
    }
}
