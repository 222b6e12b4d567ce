//! Server-side rewind for shooters, and lagswarm's reference game server.

mod game;
#[doc(hidden)]
pub mod hall;
mod meter;
#[cfg(feature = "net")]
#[doc(hidden)]
pub mod net;
pub mod rewind;
