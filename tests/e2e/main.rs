//! End-to-end tests of the binary, in one crate so that it is linked once.

mod capacity;
mod faults;
mod harness;
mod kubernetes;
mod live;
mod results;
mod rewind;
mod scenarios;
mod signals;
mod terminal;
mod thresholds;
mod usage;
mod virtual_runs;
