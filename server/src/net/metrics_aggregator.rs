//! Gathers the workers' measurements, and gives every reader all of them exactly once.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use lagswarm_metrics::telemetry::TelemetryRecord;
use lagswarm_metrics::{Measurements, MetricsRecorder};
use lagswarm_system::process_usage;
use tokio::sync::oneshot;

use super::exposition::PrometheusTotals;
use super::handle::ServerWorkerHandle;

/// Anyone may ask for health, and asking interrupts the workers, so an answer is kept this long.
const HEALTH_LIFETIME: Duration = Duration::from_millis(100);

/// What one subscriber has yet to be sent.
pub(super) type Subscription = Arc<Mutex<Measurements>>;

pub(super) struct MetricsAggregator {
    pub(super) workers: Vec<ServerWorkerHandle>,
    tick_budget: Duration,
    /// The listener thread's own counters.
    recorder: Mutex<MetricsRecorder>,
    gathered: tokio::sync::Mutex<GatheredMetrics>,
    health: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

#[derive(Default)]
struct GatheredMetrics {
    /// The reports are awaited here, so that none is lost when a reader gives up waiting.
    awaited: Vec<oneshot::Receiver<Measurements>>,
    totals: PrometheusTotals,
    subscriptions: Vec<Weak<Mutex<Measurements>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl GatheredMetrics {
    fn add(&mut self, measured: &Measurements) {
        self.totals.add(measured);
        let deliver = |subscription: Subscription| lock(&subscription).merge(measured);
        self.subscriptions
            .retain(|subscription| subscription.upgrade().map(deliver).is_some());
    }

    /// Adds the awaited reports. Returns false if a worker has failed.
    async fn receive_reports(&mut self) -> bool {
        let mut all_answered = true;
        while let Some(answer) = self.awaited.last_mut() {
            match answer.await {
                Ok(measured) => self.add(&measured),
                Err(_) => all_answered = false,
            }
            self.awaited.pop();
        }
        all_answered
    }
}

impl MetricsAggregator {
    pub(super) fn new(workers: Vec<ServerWorkerHandle>, tick_budget: Duration) -> Self {
        Self {
            workers,
            tick_budget,
            recorder: Mutex::default(),
            gathered: tokio::sync::Mutex::default(),
            health: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn connections(&self) -> u32 {
        self.workers
            .iter()
            .map(ServerWorkerHandle::connections)
            .sum()
    }

    pub(super) fn count(&self, counter: &str) {
        lock(&self.recorder).count(counter, 1);
    }

    /// Collects what was measured until now, and says whether every worker answered.
    async fn gather(&self) -> (tokio::sync::MutexGuard<'_, GatheredMetrics>, bool) {
        let mut gathered = self.gathered.lock().await;
        gathered.receive_reports().await;
        gathered.awaited = self
            .workers
            .iter()
            .map(ServerWorkerHandle::report)
            .collect();
        let all_answered = gathered.receive_reports().await;
        gathered.add(&lock(&self.recorder).take());
        (gathered, all_answered)
    }

    pub(super) async fn is_healthy(&self) -> bool {
        let mut health = self.health.lock().await;
        if let Some((_, is_healthy)) = health.filter(|(at, _)| at.elapsed() < HEALTH_LIFETIME) {
            return is_healthy;
        }
        let is_healthy = self.gather().await.1;
        *health = Some((Instant::now(), is_healthy));
        is_healthy
    }

    pub(super) async fn page(&self) -> String {
        let totals = self.gather().await.0.totals.clone();
        totals.page(self.connections(), self.tick_budget)
    }

    /// The subscription gets everything that is measured from now on.
    pub(super) async fn subscribe(&self) -> Subscription {
        let subscription = Subscription::default();
        let (mut gathered, _) = self.gather().await;
        gathered.subscriptions.push(Arc::downgrade(&subscription));
        subscription
    }

    pub(super) async fn record(
        &self,
        subscription: &Subscription,
        flushed: bool,
    ) -> TelemetryRecord {
        drop(self.gather().await);
        TelemetryRecord {
            measurements: std::mem::take(&mut lock(subscription)),
            tick_budget_ns: self.tick_budget.as_nanos().try_into().ok(),
            process: process_usage(),
            flushed,
            ..TelemetryRecord::default()
        }
    }
}
