//! End-to-end tests of the binary, in one crate so that it is linked once.

mod capacity;
mod connections;
mod enet;
mod faults;
mod harness;
mod kubernetes;
mod live;
mod proxy;
mod results;
mod rewind;
mod scenarios;
mod shots;
mod signals;
mod summary;
mod swarm;
mod terminal;
mod thresholds;
mod udp;
mod usage;
mod virtual_runs;
