//! End-to-end tests of the binary, in one crate so that it is linked once.

// Tests that need signals or a shell are left out there, and what only they use with them.
#![cfg_attr(windows, allow(dead_code, unused_imports))]

mod capacity;
mod connections;
mod enet;
mod faults;
#[cfg(unix)]
mod gate;
mod harness;
mod kubernetes;
#[cfg(unix)]
mod launch;
mod live;
mod proxy;
mod results;
mod rewind;
mod scenarios;
mod shots;
#[cfg(unix)]
mod signals;
mod summary;
mod swarm;
mod sweep;
#[cfg(unix)]
mod terminal;
mod thresholds;
mod udp;
mod usage;
mod virtual_runs;
