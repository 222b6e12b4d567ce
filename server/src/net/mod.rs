//! Puts a [`ServerCore`](lagswarm_net::ServerCore) on the network.
//!
//! One thread, the listener, runs every handshake and the `/telemetry`, `/metrics` and `/health`
//! routes. It hands each player's socket to a worker, which owns a core and its ticks.

mod disconnect;
mod exposition;
mod listener;
mod metrics_aggregator;
mod options;
mod prefetch;
mod routes;
mod server;
mod telemetry;
mod worker;

pub use exposition::counters;
pub use options::ServeOptions;
pub use server::{MAX_WORKERS, ServeError, Server};
