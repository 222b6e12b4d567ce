//! Ctrl-C and SIGTERM: the first asks for an orderly stop, the second ends the process.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};

use lagswarm_system::{exit_at_once, watch_signals};

use crate::exit::CliExit;

/// `timeout` and other supervisors signal a process and then its group. The same signal again
/// within this time is a duplicate, not a second request.
const DUPLICATE_WINDOW: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub(crate) struct Signals {
    /// Set by the first signal, or by whoever else wants the work to stop.
    pub(crate) stop: Arc<AtomicBool>,
    first: Arc<OnceLock<(i32, Instant)>>,
    /// The flags that [`with_own_stop`](Self::with_own_stop) has made.
    other_stops: Arc<Mutex<Vec<Weak<AtomicBool>>>>,
}

impl Signals {
    pub(crate) fn watch() -> io::Result<Self> {
        let signals = Self::default();
        let shared = signals.clone();
        watch_signals(move |signal| shared.handle(signal))?;
        Ok(signals)
    }

    /// A copy for a run that may stop itself without stopping others. It misses a signal that has
    /// already come, so check [`received`](Self::received) afterwards.
    pub(crate) fn with_own_stop(&self) -> Self {
        let stop = Arc::default();
        let others = self.other_stops.lock();
        let mut others = others.unwrap_or_else(PoisonError::into_inner);
        others.retain(|other| other.strong_count() > 0);
        others.push(Arc::downgrade(&stop));
        Self {
            stop,
            ..self.clone()
        }
    }

    fn handle(&self, signal: i32) {
        match self.first.get() {
            None => {
                self.first.get_or_init(|| (signal, Instant::now()));
                let others = self.other_stops.lock();
                let others = others.unwrap_or_else(PoisonError::into_inner);
                let stops = others.iter().filter_map(Weak::upgrade);
                for stop in stops.chain([self.stop.clone()]) {
                    stop.store(true, Ordering::SeqCst);
                }
            }
            Some(&(first, at)) if first == signal && at.elapsed() < DUPLICATE_WINDOW => {}
            Some(_) => exit_at_once(CliExit::Interrupted(signal).code().into()),
        }
    }

    /// The signal that came, if one did.
    pub(crate) fn received(&self) -> Option<i32> {
        self.first.get().map(|&(signal, _)| signal)
    }
}
