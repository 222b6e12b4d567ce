//! What lagswarm's bots and server must agree on. Nothing here does I/O or reads a clock.
//!
//! This crate is internal: its items serve the other lagswarm crates and may change in any
//! release, except those that `lagswarm` or `lagswarm_server::rewind` export again.

pub mod endpoint;
pub mod geometry;
pub mod measure;
pub mod rules;
pub mod seed;
pub mod settings;
pub mod time;
