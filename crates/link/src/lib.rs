//! The emulated network between one bot and the server.
//!
//! A [`Profile`] describes a kind of network. Each bot gets a link of its own from it: two seeded
//! lanes, one a direction, that say when each message arrives. WebSocket runs on TCP, so a lane
//! never drops or reorders; what the network loses comes late, and holds up all behind it.

mod capacity;
mod describe;
mod link_direction;
mod mahimahi;
mod presets;
mod profile;
mod spec;
#[cfg(test)]
mod tests;

pub use link_direction::LinkDirection;
pub use mahimahi::{Trace, read_trace_file};
pub use presets::{Preset, default_mix, preset, presets};
pub use profile::{Bandwidth, Direction, Period, Profile, ProfileError, mix};
pub use spec::ReadTrace;
