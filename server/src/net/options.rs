//! The settings of the server's network side.

use std::net::SocketAddr;
use std::time::Duration;

/// How to serve.
#[derive(Clone)]
pub struct ServeOptions {
    /// The address to listen on. Port 0 picks a free port.
    pub listen: SocketAddr,
    /// Whether to take the game's datagrams too, on the same port number.
    pub takes_udp: bool,
    /// Threads that run matches, for each transport.
    pub workers: u32,
    /// Connections go to one worker until they fill a match of this many.
    pub clients_per_match: u32,
    /// The time for one tick, which telemetry reports.
    pub tick_budget: Duration,
    /// Players beyond this are refused.
    pub max_connections: u32,
    /// Protects telemetry and metrics. Without one, they are served only on a loopback address.
    pub token: Option<String>,
    /// The time allowed for a WebSocket's handshake, and again for its first message.
    pub handshake_timeout: Duration,
    /// The time allowed between later messages.
    pub idle_timeout: Duration,
}

impl ServeOptions {
    /// The defaults, with one worker.
    pub fn new(listen: SocketAddr, clients_per_match: u32, tick_budget: Duration) -> Self {
        Self {
            listen,
            takes_udp: false,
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
