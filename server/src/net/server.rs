//! Starts and stops the server's threads.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use lagswarm_net::ServerCore;
use tokio::sync::watch;

use super::listener;
use super::options::ServeOptions;
use super::routes::Router;
use super::worker::{self, UnixClock};

/// The most worker threads.
pub const MAX_WORKERS: u32 = 256;

/// Why a server did not start, or failed later.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// The address is taken, or is not this machine's.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    /// The system refused a thread, a descriptor or a poll.
    #[error("the server cannot run: {0}")]
    System(#[from] io::Error),
    /// A bug.
    #[error("one of the server's threads panicked")]
    Panicked,
}

/// A running server. Dropping it begins the same orderly stop as [`stop`](Self::stop).
pub struct Server {
    address: SocketAddr,
    stopping: watch::Sender<()>,
    threads: Vec<JoinHandle<io::Result<()>>>,
}

impl Server {
    /// Listens, and starts the threads. `make_core` gets each worker's number.
    ///
    /// # Errors
    /// The address cannot be used, or the system has no thread or descriptor left.
    pub fn start<S: ServerCore + Send + 'static>(
        options: ServeOptions,
        make_core: impl FnMut(u32) -> S,
    ) -> Result<Self, ServeError> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = runtime.block_on(async { lagswarm_net::listen(options.listen) });
        let listener = listener.map_err(|error| ServeError::Listen(options.listen, error))?;
        let (address, clock) = (listener.local_addr()?, UnixClock::start());
        let cores = (0..options.workers.clamp(1, MAX_WORKERS)).map(make_core);
        let started = cores.map(|core| worker::start(core, clock, &options));
        let (workers, mut threads): (Vec<_>, Vec<_>) = started.collect::<io::Result<_>>()?;

        let (stopping, stop) = watch::channel(());
        let router = Arc::new(Router::new(workers, options, stop));
        let serve = move || {
            runtime.block_on(listener::run(listener, router));
            Ok(())
        };
        threads.push(
            thread::Builder::new()
                .name("listener".into())
                .spawn(serve)?,
        );
        Ok(Self {
            address,
            stopping,
            threads,
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns false once any of its threads has failed.
    pub fn is_running(&self) -> bool {
        !self.threads.iter().any(JoinHandle::is_finished)
    }

    /// Gives subscribers a last record, closes every connection cleanly, and waits for that.
    ///
    /// # Errors
    /// Says why a thread failed, if one did.
    pub fn stop(self) -> Result<(), ServeError> {
        drop(self.stopping);
        let outcomes: Vec<_> = self.threads.into_iter().map(JoinHandle::join).collect();
        outcomes
            .into_iter()
            .try_for_each(|outcome| Ok(outcome.map_err(|_| ServeError::Panicked)??))
    }
}
