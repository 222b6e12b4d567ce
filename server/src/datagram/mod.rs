//! Puts a [`ServerCore`](lagswarm_net::ServerCore) behind the game's UDP protocol, with no I/O.

mod admissions;
mod connections;
mod endpoint;
mod in_process;
#[cfg(test)]
mod tests;

pub(crate) use admissions::Admissions;
pub(crate) use endpoint::{DatagramEndpoint, discard_counter};
pub use in_process::InProcessUdp;
