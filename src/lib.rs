//! Load-test a shooter's server with thousands of bots behind emulated networks.
//!
//! This library aims lagswarm at a protocol of your own. Implement [`Driver`] and [`Bot`], and
//! pass the driver to [`main_with`]: your binary then has the whole command line, with its
//! network profiles, schedules, thresholds and reports.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use lagswarm::{Bot, BotInfo, Context, Driver, Message, Time};
//!
//! struct Echo;
//! struct Pinger;
//!
//! impl Driver for Echo {
//!     type Bot = Pinger;
//!
//!     fn bot(&self, _info: &BotInfo) -> Pinger {
//!         Pinger
//!     }
//!
//!     fn metrics(&self) -> Vec<String> {
//!         vec!["echo".into()]
//!     }
//! }
//!
//! impl Bot for Pinger {
//!     fn on_open(&mut self, cx: &mut Context<'_>) {
//!         cx.joined();
//!         cx.wake_at(cx.now());
//!     }
//!
//!     fn on_wake(&mut self, cx: &mut Context<'_>) {
//!         cx.send_input(Message::Binary(&cx.due().as_micros().to_le_bytes()));
//!         cx.wake_at(cx.due() + Duration::from_millis(100));
//!     }
//!
//!     fn on_message(&mut self, message: Message<'_>, cx: &mut Context<'_>) {
//!         if let Message::Binary(bytes) = message
//!             && let Ok(sent) = bytes.try_into()
//!         {
//!             cx.record("echo", cx.now() - Time::from_micros(u64::from_le_bytes(sent)));
//!         }
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     lagswarm::main_with(Echo)
//! }
//! ```
//!
//! Then: `your-binary run --target ws://127.0.0.1:9000 --threshold 'echo.p99 < 150ms'`.
//!
//! To check the server's hits as well, add the [`audit`].

pub mod audit;
mod capacity;
mod child_server;
mod commands;
mod erased_driver;
mod exit;
mod kubernetes;
mod launch;
mod live;
mod log_archive;
mod output;
mod preflight;
mod record;
mod runner;
mod scenarios;
mod signals;
mod start_time;
mod sweep;

use std::process::ExitCode;

pub use lagswarm_bots::driver::{
    Bot, BotInfo, Context, Delivery, DrawnBox, Driver, Ending, EnetOptions, Handshake, Hop,
    HttpRequest, HttpResponse, Message, MessageFate, Prefetch, Reliability, ShotSample, Time,
    Transport,
};

/// Runs the `lagswarm` command line with your driver's bots in place of the reference shooters.
///
/// Call it once, from `main`, and return what it returns. It reads the process's arguments and
/// handles Ctrl-C and SIGTERM. A run needs a target; a scenario with a `[driver]` table still gets
/// the built-in driver that it names.
#[must_use = "this is the verdict; return it from main"]
pub fn main_with(driver: impl Driver) -> ExitCode {
    commands::main(Some(&driver))
}

/// The command line with only the built-in drivers.
#[doc(hidden)]
pub fn main() -> ExitCode {
    commands::main(None)
}
