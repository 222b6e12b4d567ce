//! Asks every source for its news at the end of an interval, and adds them up.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lagswarm_metrics::{Interval, Measurements, RunPhase};
use lagswarm_net::{BackgroundRuntime, ClientRequest, ConnectError, Connector, sanitize};

use crate::config::{TelemetryConfig, is_scrape_url};
use crate::log::reader::LogReader;
use crate::prometheus::scraper::Scraper;
use crate::records;
use crate::source::TelemetrySource;

/// How long the run's start waits for the connections.
const CONNECT_WAIT: Duration = Duration::from_secs(1);
/// How long an interval waits for the answer to a flush. A later one goes into the next interval.
const FLUSH_WAIT: Duration = Duration::from_millis(400);
/// How long the run's start waits for a slow page.
const FIRST_READING_WAIT: Duration = Duration::from_secs(5);
/// How long the last interval waits, beyond the slowest reading: enough for a server that only
/// pushes, once a second.
const LAST_WAIT: Duration = Duration::from_millis(1200);

/// Follows a run's sources of telemetry. Dropping it ends its connections.
pub struct Telemetry {
    config: Arc<TelemetryConfig>,
    requests: Vec<ClientRequest>,
    sources: Vec<Arc<TelemetrySource>>,
    thread: Option<BackgroundRuntime>,
}

/// What servers have measured since the last interval.
#[derive(Default)]
pub struct ServerReports {
    /// One for each record, scrape or stretch of a log.
    pub current: Vec<Measurements>,
    /// Those that arrived during the drain, but cover the time before it.
    pub overdue: Vec<Measurements>,
}

impl Telemetry {
    /// Checks the sources without connecting.
    ///
    /// # Errors
    /// Says in one line what is wrong with a URL or the token.
    pub fn new(config: &TelemetryConfig) -> Result<Self, String> {
        let request = |url: &String| {
            let mut request = ClientRequest::new(url)?;
            let bearer = |token| ("authorization".into(), format!("Bearer {token}"));
            request.headers.extend(config.token.as_ref().map(bearer));
            request.validate().map(|()| request)
        };
        let requests: Result<_, ConnectError> = config.urls.iter().map(request).collect();
        Ok(Self {
            config: Arc::new(config.clone()),
            requests: requests.map_err(|error| format!("telemetry: {error}"))?,
            sources: Vec::new(),
            thread: None,
        })
    }

    /// Connects, and throws away what the servers have measured before the run.
    ///
    /// # Errors
    /// The system refused a thread.
    pub fn connect(&mut self, connector: &Connector) -> Result<(), String> {
        let thread = self.thread.insert(BackgroundRuntime::start("telemetry")?);
        let (tasks, config) = (&thread.handle, &self.config);
        let mut new_source =
            |name| Arc::clone(self.sources.push_mut(Arc::new(TelemetrySource::new(name))));
        for (url, request) in config.urls.iter().zip(take(&mut self.requests)) {
            let (source, connector) = (new_source(request.url.to_string()), connector.clone());
            if is_scrape_url(url) {
                let scraper = Scraper::new(request, connector, config);
                tasks.spawn(source.poll(scraper, Arc::clone(config)));
            } else {
                tasks.spawn(records::follow(source, request, connector));
            }
        }
        let files: BTreeSet<_> = config.logs.iter().map(|rule| &rule.file).collect();
        for file in files {
            let path = file.clone().unwrap_or_default();
            let rules = config.logs.iter().filter(|rule| rule.file == *file);
            let source = new_source(path.display().to_string());
            let reader = LogReader::new(path, rules.cloned().collect());
            tasks.spawn(source.poll(reader, Arc::clone(config)));
        }
        let deadline = Instant::now() + CONNECT_WAIT;
        for source in &self.sources {
            drop(source.wait_while(deadline, |state| !state.is_tried));
        }
        self.collect(&mut Interval::default(), Some(FLUSH_WAIT));
        // All that a page's totals gain before its first reading is lost.
        self.await_readings(FIRST_READING_WAIT);
        for source in &self.sources {
            source.state().waiting.clear();
        }
        Ok(())
    }

    fn await_readings(&self, limit: Duration) {
        let deadline = Instant::now() + limit;
        for source in &self.sources {
            drop(source.wait_while(deadline, |state| state.is_reading));
        }
    }

    /// Asks each source for its news. It puts the gauges, the tick budget and the process's figures
    /// into `interval`, and returns the rest. It waits at most `limit`, which is `None` for the
    /// last interval of a run.
    pub fn collect(&self, interval: &mut Interval, limit: Option<Duration>) -> ServerReports {
        let mut reports = ServerReports::default();
        let slowest = self.sources.iter().map(|it| it.state().slowest_reading);
        let last_wait = LAST_WAIT + slowest.max().unwrap_or_default();
        if limit.is_none() {
            // A reading that is under way may lack the end of the run.
            self.await_readings(last_wait);
        }
        for source in &self.sources {
            source.state().begin_flush();
            source.flush_wanted.notify_one();
        }
        let deadline = Instant::now() + limit.map_or(last_wait, |limit| limit.min(FLUSH_WAIT));
        for source in &self.sources {
            let already = source.state().waiting.len();
            let mut state = source.wait_while(deadline, |state| {
                let awaited = match (state.answers_flushes, state.has_reported) {
                    (true, _) => state.unanswered_flushes > 0,
                    (false, true) => limit.is_none() && state.waiting.len() == already,
                    (false, false) => state.unanswered_flushes > 0,
                };
                state.is_connected && awaited
            });
            if interval.phase != RunPhase::Drain {
                state.is_behind =
                    !state.answers_flushes || state.unanswered_flushes > 0 || state.has_failed;
            } else if !state.waiting.is_empty() && take(&mut state.is_behind) {
                reports.overdue.push(state.waiting.remove(0));
            }
            state.end_flush();
            reports.current.append(&mut state.waiting);
            state.waiting_bytes = 0;
            interval.tick_budget_ns = interval.tick_budget_ns.or(state.tick_budget_ns);
            if let Some(process) = state.process {
                let total = interval.server_process.get_or_insert_default();
                total.cpu_s += state.cpu_s;
                total.rss_bytes = total.rss_bytes.saturating_add(process.rss_bytes);
                total.peak_rss_bytes = total.peak_rss_bytes.saturating_add(process.peak_rss_bytes);
            }
        }
        self.add_gauges(interval);
        reports
    }

    /// A sum that lacked one server's level would be a false minimum, so each last level holds.
    fn add_gauges(&self, interval: &mut Interval) {
        let mut has_news = false;
        for source in &self.sources {
            let mut state = source.state();
            has_news |= take(&mut state.has_new_gauges);
            for (name, level) in &state.gauges {
                *interval.server_gauges.entry(name.clone()).or_default() += level;
            }
        }
        if !has_news {
            interval.server_gauges.clear();
        }
    }

    /// What went wrong with each source, without secrets.
    pub fn warnings(&self, secrets: &[String]) -> Vec<String> {
        let mut warnings = Vec::new();
        for source in &self.sources {
            let (state, name) = (source.state(), &source.name);
            warnings.extend(match (&state.problem, state.has_reported) {
                (None, true) => None,
                (Some(problem), true) => {
                    Some(format!("the telemetry of {name} has gaps: {problem}"))
                }
                (Some(problem), false) => Some(format!("no telemetry from {name}: {problem}")),
                (None, false) => Some(format!("no telemetry from {name}: it sent no record")),
            });
            warnings.extend((state.remarks.iter()).map(|remark| format!("{remark} ({name})")));
        }
        warnings
            .iter()
            .map(|text| sanitize(text, secrets))
            .collect()
    }
}
