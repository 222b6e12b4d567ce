//! Starting and joining a run's threads.

use std::thread::{self, Scope, ScopedJoinHandle};

use super::Error;

pub(super) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

pub(super) fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>, Error> {
    let spawned = thread::Builder::new()
        .name(name.into())
        .spawn_scoped(scope, work);
    spawned.map_err(|error| Error::Swarm(format!("cannot start a thread: {error}")))
}

/// Waits for every thread. A panic, as of a user's driver, becomes an error, so that the run's
/// results so far are still written.
pub(super) fn join_all<T>(handles: Vec<ScopedJoinHandle<'_, T>>) -> Result<Vec<T>, Error> {
    let results: Vec<_> = handles.into_iter().map(ScopedJoinHandle::join).collect();
    let results = results.into_iter().collect::<Result<_, _>>();
    // The panic's text is on standard error already. It may quote a secret, so it is not stored.
    results.map_err(|_| Error::Swarm("a worker thread panicked".into()))
}
