//! Puts a [`ServerCore`](lagswarm_net::ServerCore) on the network.
//!
//! One thread, the listener, runs every handshake and the `/telemetry`, `/metrics` and `/health`
//! routes. It hands each player's socket to a worker, which owns a core and its ticks. UDP has
//! workers of its own, each with a socket on the same port.

mod clock;
mod disconnect;
mod exposition;
mod handle;
mod listener;
mod metrics_aggregator;
mod options;
mod prefetch;
mod routes;
mod server;
mod telemetry;
mod udp_worker;
mod websocket_worker;

pub use exposition::counters;
pub use options::ServeOptions;
pub use server::{MAX_WORKERS, ServeError, Server};
