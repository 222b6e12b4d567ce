//! The driver for servers that speak JSON or MessagePack. A scenario sets it up, with no code.
//!
//! A [`JsonConfig`] is compiled once, before the run. To send, a bot fills in a template, and
//! `framing` wraps it. To receive, `framing` takes the values out of a message, `select` finds what
//! the scenario's paths name in each, and `matcher` and `requests` pair replies with requests.

mod accounts;
mod bot;
mod compile;
mod compiled;
mod config;
mod diagnosis;
mod driver;
mod error;
mod field;
mod framing;
mod handshake;
mod login;
mod matcher;
mod prefix;
mod reliability;
mod requests;
mod sample;
mod schedule;
mod select;
mod sender;
mod shooter;
mod shooter_table;
mod snapshots;
mod template;
#[cfg(test)]
mod tests;
mod values;
mod wait_limit;
mod walk;

pub use bot::JsonBot;
pub use config::{
    Encoding, JoinTable, JsonConfig, LoginTable, MessageFraming, ReceiveTable, RunParameters,
    SendTable, WalkTable,
};
pub use driver::JsonDriver;
pub use error::JsonConfigError;
pub use reliability::ReliabilityName;
pub use sample::SECRET_WORDS;
pub use shooter_table::{
    AxisName, AxisSource, CapsuleTable, HitboxTable, PositionSource, ShooterTable,
};
// It is public only for the benchmark.
#[doc(hidden)]
pub use select::selector;
