//! Puts a [`ServerCore`] on the network.
//!
//! One thread, the door, runs every handshake and the `/telemetry`, `/metrics` and `/health`
//! routes. It hands each player's socket to a worker, which owns a core and its ticks.

mod door;
mod exposition;
mod hub;
mod worker;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use lagswarm_metrics::DisconnectReason;
use lagswarm_net::ServerCore;
use tokio::sync::watch;

use door::Door;
use hub::Hub;
use strum::VariantArray;
use worker::Clock;

/// The most worker threads.
pub const MAX_WORKERS: u32 = 256;

/// How to serve.
#[derive(Clone)]
pub struct Options {
    /// Port 0 picks a free one.
    pub listen: SocketAddr,
    /// Threads that run matches.
    pub workers: u32,
    /// Connections go to one worker until they fill a match of this many.
    pub clients_per_match: u32,
    /// Reported with the telemetry.
    pub tick_budget: Duration,
    /// Players beyond this are turned away.
    pub max_connections: u32,
    /// Guards telemetry and metrics. Off loopback they are shut without one.
    pub token: Option<String>,
    /// For the handshake, and again for the first message.
    pub handshake_timeout: Duration,
    /// For every later message.
    pub idle_timeout: Duration,
}

impl Options {
    /// The defaults, with one worker.
    pub fn new(listen: SocketAddr, clients_per_match: u32, tick_budget: Duration) -> Self {
        Self {
            listen,
            workers: 1,
            clients_per_match,
            tick_budget,
            max_connections: 16_384,
            token: None,
            handshake_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(60),
        }
    }
}

/// Why a server did not start, or did not last.
#[derive(Debug, thiserror::Error)]
pub enum Error {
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

/// The counters that the network side adds to the core's.
pub fn counters() -> Vec<String> {
    let drops = DisconnectReason::VARIANTS.iter().copied().map(drop_counter);
    drops
        .chain(["server_connections", "server_accept_errors"].map(String::from))
        .collect()
}

fn drop_counter(reason: DisconnectReason) -> String {
    format!("server_disconnects.{}", reason.as_ref())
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
        options: Options,
        make_core: impl FnMut(u32) -> S,
    ) -> Result<Self, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listener = runtime.block_on(async { lagswarm_net::listen(options.listen) });
        let listener = listener.map_err(|error| Error::Listen(options.listen, error))?;
        let (address, clock) = (listener.local_addr()?, Clock::start());
        let cores = (0..options.workers.clamp(1, MAX_WORKERS)).map(make_core);
        let started = cores.map(|core| worker::start(core, clock, &options));
        let (workers, mut threads): (Vec<_>, Vec<_>) = started.collect::<io::Result<_>>()?;

        let (stopping, stop) = watch::channel(());
        let door = Arc::new(Door::new(
            Hub::new(workers, options.tick_budget),
            options,
            stop,
        ));
        let serve = move || {
            runtime.block_on(door.serve(listener));
            Ok(())
        };
        threads.push(thread::Builder::new().name("door".into()).spawn(serve)?);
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

    /// False once any of its threads has failed.
    pub fn is_running(&self) -> bool {
        !self.threads.iter().any(JoinHandle::is_finished)
    }

    /// Gives subscribers a last record, closes every connection cleanly, and waits for that.
    ///
    /// # Errors
    /// Says why a thread failed, if one did.
    pub fn stop(self) -> Result<(), Error> {
        drop(self.stopping);
        let outcomes: Vec<_> = self.threads.into_iter().map(JoinHandle::join).collect();
        outcomes
            .into_iter()
            .try_for_each(|outcome| Ok(outcome.map_err(|_| Error::Panicked)??))
    }
}
