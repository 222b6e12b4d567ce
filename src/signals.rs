//! Ctrl-C and SIGTERM: the first asks for an orderly stop, the second ends the process.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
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
}

impl Signals {
    pub(crate) fn watch() -> io::Result<Self> {
        let signals = Self::default();
        let shared = signals.clone();
        watch_signals(move |signal| shared.handle(signal))?;
        Ok(signals)
    }

    fn handle(&self, signal: i32) {
        match self.first.get() {
            None => {
                self.first.get_or_init(|| (signal, Instant::now()));
                self.stop.store(true, Ordering::SeqCst);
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
