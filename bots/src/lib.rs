//! The bot runner: the [`driver`] interface that a game's client implements, and the engine that
//! calls it. It knows no game.
//!
//! This crate is internal: its items may change in any release, except [`driver`], which
//! `lagswarm` exports again.

mod audit;
pub mod driver;
#[doc(hidden)]
pub mod engine;
