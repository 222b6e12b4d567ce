//! Load-test a shooter's server with thousands of bots behind emulated networks.

mod commands;
mod exit;

use std::process::ExitCode;

pub use lagswarm_bots::driver::{Bot, BotInfo, Context, Driver, Ending, Message, Time};

/// The command line with the built-in drivers.
#[doc(hidden)]
pub fn main() -> ExitCode {
    commands::main()
}
