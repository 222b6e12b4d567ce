//! A run's threads, and what they use of the machine.

use std::thread::{self, Scope, ScopedJoinHandle};

use lagswarm_metrics::ProcessUsage;
use lagswarm_system::process_usage;

use super::outcome::EngineError;

pub(super) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

pub(super) fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>, EngineError> {
    let spawned = thread::Builder::new()
        .name(name.into())
        .spawn_scoped(scope, work);
    spawned.map_err(|error| EngineError::Swarm(format!("cannot start a thread: {error}")))
}

/// A panic, such as one in a user's driver, becomes an error, so that the results so far are still
/// written.
pub(super) fn join<T>(handle: ScopedJoinHandle<'_, T>) -> Result<T, EngineError> {
    // The panic's text is on standard error already. It may quote a secret, so it is not stored.
    handle
        .join()
        .map_err(|_| EngineError::Swarm("one of its threads panicked".into()))
}

/// Waits for every thread, even after one has failed.
pub(super) fn join_all<T>(handles: Vec<ScopedJoinHandle<'_, T>>) -> Result<Vec<T>, EngineError> {
    let results: Vec<_> = handles.into_iter().map(join).collect();
    results.into_iter().collect()
}

/// Measures the process's use of the machine, with CPU time counted from the start of one run.
pub(super) struct UsageMeter {
    earlier_cpu_s: f64,
}

impl UsageMeter {
    pub(super) fn from_now() -> Self {
        let earlier_cpu_s = process_usage().map_or(0.0, |usage| usage.cpu_s);
        Self { earlier_cpu_s }
    }

    pub(super) fn so_far(&self) -> Option<ProcessUsage> {
        let usage = process_usage()?;
        let cpu_s = usage.cpu_s - self.earlier_cpu_s;
        Some(ProcessUsage { cpu_s, ..usage })
    }
}
