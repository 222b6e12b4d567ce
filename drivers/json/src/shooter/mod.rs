//! `[driver.shooter]`: bots that read players from snapshots, aim, and audit the verdicts.
//!
//! A shot is a periodic send like any other, so its time-outs and silences are a request's.

mod compile;
mod mapping;
mod pace;
mod players;
mod session;
mod verdicts;

pub(crate) use compile::compile_shooter;
pub(crate) use mapping::ShooterMapping;
pub(crate) use session::MappedSession;
