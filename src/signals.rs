//! Ctrl-C and SIGTERM: the first asks for an orderly stop, the second ends the process.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::exit::Exit;

pub(crate) struct Signals {
    /// Set by the first signal, or by whoever else wants the work to stop.
    pub(crate) stop: Arc<AtomicBool>,
    received: Arc<AtomicUsize>,
}

impl Signals {
    pub(crate) fn watch() -> io::Result<Self> {
        let signals = Self {
            stop: Arc::default(),
            received: Arc::default(),
        };
        let signalled = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM] {
            // Actions run in this order, so the first signal finds `signalled` still clear.
            let code = Exit::Interrupted(signal).code().into();
            flag::register_conditional_shutdown(signal, code, signalled.clone())?;
            flag::register(signal, signalled.clone())?;
            flag::register_usize(signal, signals.received.clone(), signal as usize)?;
            flag::register(signal, signals.stop.clone())?;
        }
        // A limit on file size then fails a write, as a full disk does, and ends nothing.
        #[cfg(unix)]
        flag::register(signal_hook::consts::SIGXFSZ, Arc::default())?;
        Ok(signals)
    }

    /// The signal that came, if one did.
    pub(crate) fn received(&self) -> Option<i32> {
        let signal = self.received.load(Ordering::SeqCst);
        (signal != 0).then_some(signal as i32)
    }
}
