//! The vocabulary that lagswarm's crates have in common: time, timers, seeds, units and shapes.
//! Nothing here knows a game, does I/O or reads a clock.
//!
//! This crate is internal: its items may change in any release, except those that `lagswarm`
//! or `lagswarm_server::rewind` export again.

pub mod geometry;
pub mod prefetch;
pub mod seed;
pub mod spelling;
pub mod time;
pub mod timer_queue;
pub mod units;
