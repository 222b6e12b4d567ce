//! The driver for OpenArena, a shooter on the Quake 3 engine.
//!
//! It is written from a description of the protocol and from experiments with the server, and holds
//! none of the engine's code. `wire` reads and writes packets, and `connection` keeps what they
//! build up. `game` plays: it sends commands, `shooter` gives each shot to the hit audit, and `map`
//! knows the walls.
//!
//! This crate is internal: its items may change in any release.

mod bot;
mod clock;
mod connection;
mod driver;
mod game;
mod handshake;
mod latencies;
mod map;
mod movement;
mod pacing;
mod refusal;
mod settings;
mod shooter;
#[cfg(test)]
mod tests;
mod wire;

pub use driver::Quake3Driver;
pub use map::{BspError, BspMap};
pub use pacing::JoinLimits;
pub use settings::Quake3Settings;
