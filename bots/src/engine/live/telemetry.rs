//! Follows what servers report about their ticks and rewinds.

use std::mem::take;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::{SinkExt, StreamExt};
use lagswarm_metrics::telemetry::{FLUSH, MAX_RECORD_BYTES, TelemetryRecord};
use lagswarm_metrics::{Interval, Measurements, ProcessUsage, RunPhase};
use lagswarm_net::tungstenite::Message;
use lagswarm_net::{AsyncWebSocket, Cause, ClientRequest, ConnectionLimits, Connector};
use tokio::sync::Notify;

use super::background::BackgroundRuntime;
use crate::engine::outcome::EngineError;
use crate::engine::partial_interval::PartialInterval;
use crate::engine::plan::Network;
use crate::engine::redact::sanitize;

/// How long the run's start waits for the connections.
const CONNECT_WAIT: Duration = Duration::from_secs(1);
/// How long an interval waits for the answer to a flush. A later one goes into the next interval.
const FLUSH_WAIT: Duration = Duration::from_millis(400);
/// How long the last interval waits: enough for a server that only pushes, once a second.
const LAST_WAIT: Duration = Duration::from_millis(1200);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How often an address is tried that has never given a record.
const MAX_ATTEMPTS_WITHOUT_RECORD: u32 = 5;
/// What one server may report in one interval.
const MAX_BYTES_PER_INTERVAL: usize = 2 * MAX_RECORD_BYTES;

pub(super) struct Telemetry {
    sources: Vec<Arc<TelemetrySource>>,
    thread: Option<BackgroundRuntime>,
}

struct TelemetrySource {
    request: ClientRequest,
    state: Mutex<TelemetryState>,
    changed: Condvar,
    flush_wanted: Notify,
}

#[derive(Default)]
struct TelemetryState {
    is_tried: bool,
    is_connected: bool,
    has_reported: bool,
    answers_flushes: bool,
    unanswered_flushes: u32,
    /// Whether an answer has come since the latest flush was asked for.
    has_answered: bool,
    /// Whether the next record covers the time before the drain.
    is_behind: bool,
    waiting: Vec<Measurements>,
    waiting_bytes: usize,
    tick_budget_ns: Option<u64>,
    /// The server's last report of its process.
    process: Option<ProcessUsage>,
    /// The part of its CPU time that fell in this run.
    cpu_s: f64,
    /// The first thing that went wrong.
    problem: Option<String>,
}

impl Telemetry {
    pub(super) fn new(network: &Network) -> Result<Self, EngineError> {
        let source = |url: &String| {
            let mut request = ClientRequest::new(url)?;
            let bearer = |token| ("authorization".into(), format!("Bearer {token}"));
            let token = network.telemetry_token.as_ref();
            request.headers.extend(token.map(bearer));
            request.validate().map(|()| {
                Arc::new(TelemetrySource {
                    request,
                    state: Mutex::default(),
                    changed: Condvar::new(),
                    flush_wanted: Notify::new(),
                })
            })
        };
        let sources: Result<_, _> = network.telemetry.iter().map(source).collect();
        Ok(Self {
            sources: sources.map_err(|error| EngineError::Plan(format!("telemetry: {error}")))?,
            thread: None,
        })
    }

    /// Connects, and throws away what the servers have measured before the run.
    pub(super) fn connect(&mut self, connector: &Connector) -> Result<(), EngineError> {
        let thread = self.thread.insert(BackgroundRuntime::start("telemetry")?);
        for source in &self.sources {
            let task = Arc::clone(source).follow(connector.clone());
            thread.handle.spawn(task);
        }
        let deadline = Instant::now() + CONNECT_WAIT;
        for source in &self.sources {
            drop(source.wait_while(deadline, |state| !state.is_tried));
        }
        let (mut interval, mut partial) = Default::default();
        self.collect(&mut interval, &mut partial, Some(FLUSH_WAIT));
        Ok(())
    }

    /// Asks each server for a record, and adds all that has come to `interval` and `partial`. It
    /// waits at most `limit`, which is `None` for the last interval of a run.
    pub(super) fn collect(
        &self,
        interval: &mut Interval,
        partial: &mut PartialInterval,
        limit: Option<Duration>,
    ) {
        for source in &self.sources {
            source.state().begin_flush();
            source.flush_wanted.notify_one();
        }
        let deadline = Instant::now() + limit.map_or(LAST_WAIT, |limit| limit.min(FLUSH_WAIT));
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
                state.is_behind = !state.answers_flushes || state.unanswered_flushes > 0;
            } else if !state.waiting.is_empty() && take(&mut state.is_behind) {
                partial.overdue.push(state.waiting.remove(0));
            }
            state.end_flush();
            partial.servers.append(&mut state.waiting);
            state.waiting_bytes = 0;
            interval.tick_budget_ns = interval.tick_budget_ns.or(state.tick_budget_ns);
            if let Some(process) = state.process {
                let total = interval.server_process.get_or_insert_default();
                total.cpu_s += state.cpu_s;
                total.rss_bytes = total.rss_bytes.saturating_add(process.rss_bytes);
                total.peak_rss_bytes = total.peak_rss_bytes.saturating_add(process.peak_rss_bytes);
            }
        }
    }

    pub(super) fn warnings(&self, secrets: &[String]) -> Vec<String> {
        let warning = |source: &Arc<TelemetrySource>| {
            let (state, url) = (source.state(), &source.request.url);
            let text = match (&state.problem, state.has_reported) {
                (None, true) => return None,
                (Some(problem), true) => format!("the telemetry of {url} has gaps: {problem}"),
                (Some(problem), false) => format!("no telemetry from {url}: {problem}"),
                (None, false) => format!("no telemetry from {url}: it sent no record"),
            };
            Some(sanitize(&text, secrets))
        };
        self.sources.iter().filter_map(warning).collect()
    }
}

impl TelemetrySource {
    fn state(&self) -> MutexGuard<'_, TelemetryState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_while(
        &self,
        deadline: Instant,
        condition: impl FnMut(&mut TelemetryState) -> bool,
    ) -> MutexGuard<'_, TelemetryState> {
        let timeout = deadline.saturating_duration_since(Instant::now());
        let waited = self
            .changed
            .wait_timeout_while(self.state(), timeout, condition);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn update(&self, change: impl FnOnce(&mut TelemetryState)) {
        change(&mut self.state());
        self.changed.notify_all();
    }

    /// Stays connected, also across a restart of the server.
    async fn follow(self: Arc<Self>, connector: Connector) {
        let limits = ConnectionLimits {
            max_message_bytes: MAX_RECORD_BYTES,
            ..ConnectionLimits::default()
        };
        for attempt in 1.. {
            let (problem, may_come_up) = match connector.connect(&self.request, limits).await {
                Ok(connection) => (self.listen(connection.into_stream().await).await, false),
                Err(error) => {
                    let prefix = format!("{}: ", self.request.url);
                    let may_come_up = !matches!(error.cause, Cause::Rejected | Cause::Handshake);
                    (error.detail.trim_start_matches(&prefix).into(), may_come_up)
                }
            };
            self.update(|state| {
                (state.is_tried, state.is_connected) = (true, false);
                state.note_problem(problem);
            });
            if !(self.state().has_reported || may_come_up && attempt < MAX_ATTEMPTS_WITHOUT_RECORD)
            {
                return;
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Reads records until the connection ends, and returns why it did.
    async fn listen(&self, mut stream: AsyncWebSocket) -> String {
        self.update(|state| {
            (state.is_tried, state.is_connected) = (true, true);
            state.unanswered_flushes = 0;
        });
        loop {
            tokio::select! {
                () = self.flush_wanted.notified() => {
                    if let Err(error) = stream.send(Message::text(FLUSH)).await {
                        return error.to_string();
                    }
                }
                message = stream.next() => match message {
                    Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => self.receive(&message.into_data()),
                    Some(Ok(_)) => {}
                    Some(Err(error)) => return error.to_string(),
                    None => return "the server closed the connection".into(),
                },
            }
        }
    }

    fn receive(&self, json: &[u8]) {
        if self.state().waiting_bytes > MAX_BYTES_PER_INTERVAL {
            let limit = MAX_BYTES_PER_INTERVAL >> 20;
            let problem = format!("it sent over {limit} MiB in a second");
            return self.update(|state| state.discard(problem));
        }
        let record = TelemetryRecord::from_json(json);
        self.update(|state| {
            state.waiting_bytes += json.len().max(size_of::<Measurements>());
            match record {
                Ok(record) => state.add(record),
                Err(error) => state.discard(error.to_string()),
            }
        });
    }
}

impl TelemetryState {
    fn add(&mut self, mut record: TelemetryRecord) {
        self.has_reported = true;
        self.waiting.push(take(&mut record.measurements));
        self.tick_budget_ns = record.tick_budget_ns.or(self.tick_budget_ns);
        if record.flushed {
            self.answers_flushes = true;
            self.note_answer();
        }
        if let Some(new) = record.process
            && let Some(old) = self.process.replace(new)
        {
            let restarted = new.cpu_s < old.cpu_s;
            self.cpu_s += new.cpu_s - if restarted { 0.0 } else { old.cpu_s };
        }
    }

    /// A record that is not read may have been the answer to a flush, so none is awaited for it.
    fn discard(&mut self, problem: String) {
        self.note_answer();
        self.note_problem(problem);
    }

    fn begin_flush(&mut self) {
        self.unanswered_flushes += 1;
        self.has_answered = false;
    }

    fn note_answer(&mut self) {
        self.unanswered_flushes = self.unanswered_flushes.saturating_sub(1);
        self.has_answered = true;
    }

    /// A server that answers again, but not every flush, has skipped the others for good.
    fn end_flush(&mut self) {
        if self.has_answered {
            self.unanswered_flushes = 0;
        }
    }

    fn note_problem(&mut self, problem: String) {
        self.problem.get_or_insert(problem);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = r#"{"format":1,"flushed":true}"#;

    /// Gives each flush its answer, if it has one, and returns which of them use up their wait.
    fn waits<const N: usize>(answers: [Option<&str>; N]) -> [bool; N] {
        let network = Network {
            telemetry: vec!["ws://127.0.0.1:1".into()],
            ..Network::default()
        };
        let source = &Telemetry::new(&network).unwrap().sources[0];
        answers.map(|answer| {
            source.state().begin_flush();
            answer.inspect(|json| source.receive(json.as_bytes()));
            let waits = source.state().unanswered_flushes > 0;
            source.state().end_flush();
            waits
        })
    }

    #[test]
    fn a_malformed_answer_to_a_flush_holds_up_no_interval() {
        assert_eq!(waits([GOOD, "{", GOOD, GOOD].map(Some)), [false; 4]);
    }

    #[test]
    fn a_flush_that_is_never_answered_is_forgotten() {
        let answers = [Some(GOOD), None, Some(GOOD), Some(GOOD)];
        assert_eq!(waits(answers), [false, true, true, false]);
    }
}
