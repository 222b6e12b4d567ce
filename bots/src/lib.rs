//! lagswarm's swarm: emulated links, the engine and its drivers.
//!
//! This crate is internal: its items may change in any release, except [`driver`], which
//! `lagswarm` exports again.

pub mod driver;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod link;
#[doc(hidden)]
pub mod shooter;
