//! The driver for servers that speak JSON or MessagePack. A scenario sets it up, with no code.
//!
//! A [`JsonConfig`] is compiled once, before the run. To send, a bot fills in a template. To
//! receive, it reads the message once and keeps only the values that a JSON pointer names.

mod accounts;
mod bot;
mod compile;
mod compiled;
mod config;
mod driver;
mod error;
mod field;
mod handshake;
mod login;
mod requests;
mod sample;
// It is public only for the benchmark.
#[doc(hidden)]
pub mod selector;
mod snapshots;
mod template;
#[cfg(test)]
mod tests;
mod values;
mod wait_limit;
mod walk;

pub use bot::JsonBot;
pub use config::{
    Encoding, JoinTable, JsonConfig, LoginTable, ReceiveTable, RunParameters, SendTable, WalkTable,
};
pub use driver::JsonDriver;
pub use error::JsonConfigError;
pub use sample::SECRET_WORDS;
