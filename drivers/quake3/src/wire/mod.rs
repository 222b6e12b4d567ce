//! The bytes of the Quake 3 protocol, version 71.

pub(crate) mod adaptive;
pub(crate) mod bits;
pub(crate) mod channel;
pub(crate) mod command;
pub(crate) mod snapshot;
pub(crate) mod tables;

/// What is wrong with a packet from the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Malformed(pub(crate) &'static str);
