//! The reference game's protocol and rules, on which its client and its server must agree.
//! Nothing here does I/O or reads a clock.
//!
//! This crate is internal: its items may change in any release.

pub mod angle;
pub mod arena;
pub mod codec;
pub mod datagram;
pub mod movement;
pub mod player_snapshot;
pub mod pose;
pub mod protocol;
mod refusal;
pub mod rules;
pub mod screen_time;
pub mod settings;
pub mod weapon_state;
