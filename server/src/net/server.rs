//! Starts and stops the server's threads.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::thread::{self, JoinHandle};

use lagswarm_net::{DatagramListener, ServerCore};
use lagswarm_shared::datagram::Route;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::clock::UnixClock;
use super::listener;
use super::options::ServeOptions;
use super::routes::Router;
use super::{udp_worker, websocket_worker};
use crate::datagram::{Admissions, DatagramEndpoint};

/// The most worker threads.
pub const MAX_WORKERS: u32 = 256;

/// How often to try for a free port, since the one that TCP picks may be taken for UDP.
const PORT_ATTEMPTS: u32 = 16;

/// Why a server did not start, or failed later.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// The address is taken, or is not this machine's.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    /// The address is taken for UDP.
    #[error("cannot listen on udp://{0}: {1}")]
    ListenUdp(SocketAddr, io::Error),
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
    /// Listens, and starts the threads. `make_core` gets each worker's number, and those for UDP
    /// come first.
    ///
    /// # Errors
    /// The address cannot be used, or the system has no thread or descriptor left.
    pub fn start<S: ServerCore + Send + 'static>(
        options: ServeOptions,
        mut make_core: impl FnMut(u32) -> S,
    ) -> Result<Self, ServeError> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let count = options.workers.clamp(1, MAX_WORKERS);
        let (listener, udp_listeners) = runtime.block_on(async { bind(&options, count) })?;
        let (address, clock) = (listener.local_addr()?, UnixClock::start());
        let udp_workers = udp_listeners.len();
        let loads: Vec<Arc<AtomicU32>> = (0..udp_workers + count as usize)
            .map(|_| Arc::default())
            .collect();
        let (per_match, most) = (options.clients_per_match, options.max_connections);
        let admissions = Arc::new(Admissions::new(loads.clone(), udp_workers, per_match, most));
        let mut udp_listeners = udp_listeners.into_iter();
        let started = (0..).zip(loads).map(|(number, load)| {
            let core = make_core(number);
            let Some(listener) = udp_listeners.next() else {
                return websocket_worker::start(core, clock, &options, load);
            };
            let endpoint = DatagramEndpoint::new(core, number as u8, Arc::clone(&admissions));
            udp_worker::start(endpoint, listener, clock, load)
        });
        let (workers, mut threads): (Vec<_>, Vec<_>) = started.collect::<io::Result<_>>()?;

        let (stopping, stop) = watch::channel(());
        let router = Arc::new(Router::new(workers, udp_workers, options, stop));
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

fn bind(
    options: &ServeOptions,
    workers: u32,
) -> Result<(TcpListener, Vec<DatagramListener>), ServeError> {
    let mut attempts_left = if options.listen.port() == 0 {
        PORT_ATTEMPTS
    } else {
        1
    };
    loop {
        let listener = lagswarm_net::listen(options.listen);
        let listener = listener.map_err(|error| ServeError::Listen(options.listen, error))?;
        if !options.takes_udp {
            return Ok((listener, Vec::new()));
        }
        let address = listener.local_addr()?;
        attempts_left -= 1;
        match DatagramListener::bind(address, workers, Route::WORKER_OFFSET) {
            Ok(udp_listeners) => return Ok((listener, udp_listeners)),
            Err(error) if attempts_left == 0 => return Err(ServeError::ListenUdp(address, error)),
            Err(_) => {}
        }
    }
}
