//! Servers on loopback that do whatever a test tells them to, with a thread for each connection.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use lagswarm_bots::engine::{Plan, run_live};
use lagswarm_metrics::Measurements;
use lagswarm_net::tungstenite::{self, WebSocket};

use crate::pinger::Pingers;
use crate::results::{Results, ms, plan};

pub(crate) type Socket = WebSocket<TcpStream>;

/// Whether a [`Mock`] has been dropped.
pub(crate) struct Lifetime(AtomicBool);

impl Lifetime {
    pub(crate) fn is_over(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    pub(crate) fn wait_until_over(&self) {
        while !self.is_over() {
            thread::sleep(ms(20));
        }
    }
}

/// Dropping it closes its port.
pub(crate) struct Mock {
    pub(crate) address: SocketAddr,
    lifetime: Arc<Lifetime>,
    acceptor: Option<JoinHandle<()>>,
}

impl Mock {
    pub(crate) fn tcp(serve: impl Fn(TcpStream, &Lifetime) + Send + Sync + 'static) -> Self {
        Self::tcp_at(([127, 0, 0, 1], 0).into(), serve)
    }

    pub(crate) fn tcp_at(
        address: SocketAddr,
        serve: impl Fn(TcpStream, &Lifetime) + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let address = listener.local_addr().unwrap();
        let (lifetime, serve) = (Arc::new(Lifetime(AtomicBool::new(false))), Arc::new(serve));
        let shared = Arc::clone(&lifetime);
        let acceptor = thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| !shared.is_over())
            {
                let (lifetime, serve) = (Arc::clone(&shared), Arc::clone(&serve));
                let _ = stream.set_nodelay(true);
                thread::spawn(move || serve(stream, &lifetime));
            }
        });
        Self {
            address,
            lifetime,
            acceptor: Some(acceptor),
        }
    }

    pub(crate) fn websocket(serve: impl Fn(Socket, &Lifetime) + Send + Sync + 'static) -> Self {
        Self::tcp(upgraded(serve))
    }

    /// Answers every request with this status and body.
    pub(crate) fn http(status: u16, body: &'static str) -> Self {
        Self::tcp(move |mut stream, _| {
            let _ = stream.read(&mut [0; 4096]);
            let _ = write!(
                stream,
                "HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
            let _ = stream.read(&mut [0; 4096]);
        })
    }

    /// Keeps the port from other programs after the mock is dropped, so that it refuses
    /// connections.
    pub(crate) fn reserve_port(&self) -> TcpStream {
        TcpStream::connect(self.address).unwrap()
    }

    pub(crate) fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}/", self.address)
    }

    /// Four bots against this server, with waits that a loaded machine does not use up.
    pub(crate) fn plan(&self, duration_ms: u64) -> Plan {
        let mut plan = plan(4, duration_ms, "rtt=0ms");
        plan.network.targets = vec![self.url("ws")];
        plan.timeouts.drain = ms(10_000);
        plan.reconnect = None;
        plan
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.lifetime.0.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
        self.acceptor.take().map(JoinHandle::join);
    }
}

pub(crate) fn upgraded(serve: impl Fn(Socket, &Lifetime)) -> impl Fn(TcpStream, &Lifetime) {
    move |stream, lifetime| {
        if let Ok(socket) = tungstenite::accept(stream) {
            serve(socket, lifetime);
        }
    }
}

/// Echoes one message. Returns false once the connection is over.
pub(crate) fn echo_one(socket: &mut Socket) -> bool {
    socket
        .read()
        .is_ok_and(|message| !message.is_binary() || socket.send(message).is_ok())
}

/// Echoes until the mock is dropped, and then hangs up as a killed process would.
pub(crate) fn echo(mut socket: Socket, lifetime: &Lifetime) {
    while !lifetime.is_over() && echo_one(&mut socket) {}
}

pub(crate) fn run(plan: &Plan, driver: &Pingers) -> Results {
    run_watching(plan, driver, |_| false)
}

/// Shows `watch` the results so far after each interval, and stops the run when it says so.
pub(crate) fn run_watching(
    plan: &Plan,
    driver: &Pingers,
    mut watch: impl FnMut(&Measurements) -> bool,
) -> Results {
    let (stop, mut intervals, mut total) =
        (AtomicBool::new(false), Vec::new(), Measurements::default());
    let ended = run_live(plan, driver, &stop, |interval| {
        interval
            .profiles
            .values()
            .for_each(|profile| total.merge(profile));
        stop.fetch_or(watch(&total), Ordering::Relaxed);
        intervals.push(interval);
    });
    Results::new(ended, intervals)
}
