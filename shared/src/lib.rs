//! What lagswarm's bots and server must agree on. Nothing here does I/O or reads a clock.
//!
//! This crate is internal: its items serve the other lagswarm crates and may change in any
//! release, except those that `lagswarm` or `lagswarm_server::rewind` export again.

pub mod angle;
pub mod arena;
pub mod arms;
pub mod codec;
pub mod endpoint;
pub mod figure;
pub mod geometry;
pub mod measure;
pub mod movement;
pub mod pose;
pub mod prefetch;
pub mod protocol;
pub mod rules;
pub mod screen;
pub mod seed;
pub mod settings;
pub mod spelling;
pub mod telemetry;
pub mod time;
pub mod units;
