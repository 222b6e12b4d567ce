//! Gathers the workers' measurements, and gives every reader all of them exactly once.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use lagswarm_metrics::telemetry::Record;
use lagswarm_metrics::{Measurements, Recorder};
use lagswarm_net::process_usage;
use tokio::sync::oneshot;

use super::exposition::Totals;
use super::worker::Handle;

/// Anyone may ask for health, and asking interrupts the workers, so an answer is kept this long.
const HEALTH_KEPT: Duration = Duration::from_millis(100);

/// What one subscriber has yet to be sent.
pub(super) type Subscription = Arc<Mutex<Measurements>>;

pub(super) struct Hub {
    workers: Vec<Handle>,
    tick_budget: Duration,
    own: Mutex<Recorder>,
    ledger: tokio::sync::Mutex<Ledger>,
    health: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

#[derive(Default)]
struct Ledger {
    /// Kept here, so that a reader who gives up waiting loses nobody's figures.
    awaited: Vec<oneshot::Receiver<Measurements>>,
    totals: Totals,
    subscriptions: Vec<Weak<Mutex<Measurements>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ledger {
    fn enter(&mut self, measured: &Measurements) {
        self.totals.add(measured);
        let deliver = |subscription: Subscription| lock(&subscription).merge(measured);
        self.subscriptions
            .retain(|subscription| subscription.upgrade().map(deliver).is_some());
    }

    /// False if a worker has failed.
    async fn settle(&mut self) -> bool {
        let mut all_answered = true;
        while let Some(answer) = self.awaited.last_mut() {
            match answer.await {
                Ok(measured) => self.enter(&measured),
                Err(_) => all_answered = false,
            }
            self.awaited.pop();
        }
        all_answered
    }
}

impl Hub {
    pub(super) fn new(workers: Vec<Handle>, tick_budget: Duration) -> Self {
        Self {
            workers,
            tick_budget,
            own: Mutex::default(),
            ledger: tokio::sync::Mutex::default(),
            health: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn workers(&self) -> &[Handle] {
        &self.workers
    }

    pub(super) fn connections(&self) -> u32 {
        self.workers.iter().map(Handle::connections).sum()
    }

    pub(super) fn count(&self, counter: &str) {
        lock(&self.own).count(counter, 1);
    }

    /// Brings the ledger up to now, and says whether every worker answered.
    async fn gather(&self) -> (tokio::sync::MutexGuard<'_, Ledger>, bool) {
        let mut ledger = self.ledger.lock().await;
        ledger.settle().await;
        ledger
            .awaited
            .extend(self.workers.iter().map(Handle::report));
        let all_answered = ledger.settle().await;
        ledger.enter(&lock(&self.own).take());
        (ledger, all_answered)
    }

    pub(super) async fn is_healthy(&self) -> bool {
        let mut health = self.health.lock().await;
        if let Some((_, is_healthy)) = health.filter(|(at, _)| at.elapsed() < HEALTH_KEPT) {
            return is_healthy;
        }
        let is_healthy = self.gather().await.1;
        *health = Some((Instant::now(), is_healthy));
        is_healthy
    }

    pub(super) async fn exposition(&self) -> String {
        self.gather()
            .await
            .0
            .totals
            .page(self.connections(), self.tick_budget)
    }

    /// It gets what is measured from now on.
    pub(super) async fn subscribe(&self) -> Subscription {
        let subscription = Subscription::default();
        self.gather()
            .await
            .0
            .subscriptions
            .push(Arc::downgrade(&subscription));
        subscription
    }

    pub(super) async fn record(&self, subscription: &Subscription, flushed: bool) -> Record {
        drop(self.gather().await);
        Record {
            measurements: std::mem::take(&mut lock(subscription)),
            tick_budget_ns: self.tick_budget.as_nanos().try_into().ok(),
            process: process_usage(),
            flushed,
        }
    }
}
