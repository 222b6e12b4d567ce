//! The emulated network between one bot and the server.
//!
//! A [`Profile`] describes a kind of network. Each bot gets two seeded [`LinkDirection`]s from it,
//! which say when each message arrives. They model TCP, so they never drop or reorder: a lost
//! packet arrives late, and holds up all that follow it.
//!
//! ```
//! use lagswarm_base::time::Time;
//! use lagswarm_link::{LinkDirection, Profile};
//!
//! let (profile, seed, bytes) = (Profile::parse("rtt=80ms")?, 1, 100);
//! let (mut up, mut down) = LinkDirection::pair(&profile, seed);
//! let at_server = up.arrival(Time::ZERO, bytes);
//! let answered = down.arrival(at_server, bytes);
//! assert_eq!((answered - Time::ZERO).as_millis(), 80);
//! # Ok::<(), lagswarm_link::ProfileError>(())
//! ```

mod bottleneck;
mod describe;
mod link_direction;
mod mahimahi;
mod presets;
mod profile;
mod spec;
#[cfg(test)]
mod tests;

pub use link_direction::LinkDirection;
pub use mahimahi::{BandwidthTrace, read_trace_file};
pub use presets::{ProfilePreset, presets};
pub use profile::{Bandwidth, Direction, Profile, ProfileError, Recurrence, mix};
pub use spec::{ReadTrace, default_mix, preset};
