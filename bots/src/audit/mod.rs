//! The hit audit, for any game: it checks the server's verdicts against what each bot saw.
//!
//! It shares no search or storage with the rewind, so that the two are independent witnesses.

mod clock;
mod comparison;
mod counters;
mod freezes;
mod history;
mod hit_audit;
mod hitbox;
mod obstacles;
mod player;
mod pose;
mod retrace;
mod sample;
mod screen;
mod settings;
mod trace;
mod verdict;

pub use glam::{Quat, Vec3};
pub use hit_audit::HitAudit;
pub use hitbox::{Hitbox, Ray};
pub use obstacles::{NoObstacles, Obstacles};
pub use player::{AuditedPlayer, SimplePlayer};
pub(crate) use retrace::is_retracing_bot;
pub use screen::{Aim, Screen, ShownPlayer};
pub use settings::{AuditSettings, UpAxis};
pub use verdict::{AuditedShot, PelletImpact, ServerVerdict};

#[cfg(test)]
mod tests;
