//! The C interface of the rewind. `include/lagswarm_rewind.h` is generated from it, and
//! `docs/rewind-c.md` explains it.
#![allow(unsafe_code, reason = "C gives pointers")]

mod config;
mod error;
mod history;
mod memory;
mod shots;
#[cfg(test)]
mod tests;
mod types;

pub use config::*;
pub use error::*;
pub use history::*;
pub use shots::*;
pub use types::*;
