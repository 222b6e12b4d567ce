//! The reference bot: a complete client of the reference game, which audits every shot.

mod ai;
mod audit;
mod client;
mod client_game;
mod clock;
mod connection;
mod counters;
mod cover;
mod driver;
mod input_schedule;
mod interpolation;
mod pings;
mod prediction;
mod prefetch;
mod projectiles;
mod rule_breaks;
mod settings;
mod silence;
mod snapshot_counts;
mod weapon_controller;

pub use client::Shooter;
pub use driver::Shooters;
pub use settings::{Behaviour, InvalidShooterSettings, ShooterSettings};
