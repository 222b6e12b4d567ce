//! Runs `async` tasks, such as handshakes and telemetry, on a thread of their own.

use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

/// Dropping it cancels its tasks and ends its thread.
pub struct BackgroundRuntime {
    /// Spawns its tasks.
    pub handle: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl BackgroundRuntime {
    /// Starts a thread of that name.
    ///
    /// # Errors
    /// Says in one line why the system refused.
    pub fn start(name: &str) -> Result<Self, String> {
        let failed = |error| format!("cannot start the {name} thread: {error}");
        let runtime = Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(failed)?;
        let handle = runtime.handle().clone();
        let (keep_running, dropped) = oneshot::channel();
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            let _ = runtime.block_on(dropped);
            // A name look-up cannot be cancelled, and the run must not wait for one.
            runtime.shutdown_background();
        });
        let running = Some((keep_running, thread.map_err(failed)?));
        Ok(Self { handle, running })
    }
}

impl Drop for BackgroundRuntime {
    fn drop(&mut self) {
        if let Some((keep_running, thread)) = self.running.take() {
            drop(keep_running);
            // Its tasks' panics are caught by the runtime, so the thread has none to pass on.
            let _ = thread.join();
        }
    }
}
