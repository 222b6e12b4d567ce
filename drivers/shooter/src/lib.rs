//! The reference bot: a complete client of the reference game, which audits every shot.

mod ai;
mod audit;
mod client;
mod client_game;
mod clock;
mod counters;
mod driver;
mod input_schedule;
mod interpolation;
mod prediction;
mod prefetch;
mod projectiles;
mod rule_breaks;
mod settings;
mod silence;
mod weapon_controller;

pub use client::Shooter;
pub use driver::Shooters;
pub use settings::{Behaviour, InvalidShooterSettings, ShooterSettings};
