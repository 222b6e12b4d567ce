//! Server-side rewind for shooters, and lagswarm's reference game server.

mod game;
#[doc(hidden)]
pub mod hall;
mod meter;
pub mod rewind;
