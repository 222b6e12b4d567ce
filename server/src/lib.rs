//! Server-side rewind for shooters, and lagswarm's reference game server.
//!
//! Start at [`rewind`], which any game can use alone. It is this crate's only stable part.

#[doc(hidden)]
pub mod bench;
mod game;
#[doc(hidden)]
pub mod hall;
mod meter;
#[cfg(feature = "net")]
#[doc(hidden)]
pub mod net;
pub mod rewind;
#[doc(hidden)]
pub mod trace;
