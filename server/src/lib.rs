//! Server-side rewind for shooters, and lagswarm's reference game server.
//!
//! Start at [`rewind`], which any game can use alone. It is this crate's only stable part, and
//! all that is compiled with `default-features = false`.

#[cfg(feature = "net")]
mod connection_limits;
#[cfg(feature = "net")]
#[doc(hidden)]
pub mod datagram;
#[cfg(feature = "net")]
mod game;
#[cfg(feature = "net")]
#[doc(hidden)]
pub mod match_manager;
#[cfg(feature = "net")]
#[doc(hidden)]
pub mod net;
#[cfg(feature = "net")]
mod placement;
#[cfg(feature = "net")]
mod stopwatch;
#[cfg(feature = "net")]
mod tick_profiler;

#[doc(inline)]
pub use lagswarm_rewind as rewind;
