//! The emulated network between one client and the server.
//!
//! A [`Profile`] describes a kind of network. Each bot gets two seeded [`LinkDirection`]s from it,
//! which say what becomes of each message. Both kinds lie above the same model of packets. Datagrams
//! are dropped, duplicated and reordered. In a stream, a lost packet arrives late and holds up all
//! that follow it.
//!
//! ```
//! use lagswarm_base::time::Time;
//! use lagswarm_link::{LinkDirection, Profile};
//!
//! let (profile, seed, bytes) = (Profile::parse("rtt=80ms")?, 1, 100);
//! let (mut up, mut down) = LinkDirection::datagram_pair(&profile, seed);
//! let at_server = up.send(Time::ZERO, bytes).unwrap().time;
//! let answered = down.send(at_server, bytes).unwrap().time;
//! assert_eq!((answered - Time::ZERO).as_millis(), 80);
//! # Ok::<(), lagswarm_link::ProfileError>(())
//! ```

mod bottleneck;
mod datagram;
mod delay_queue;
mod describe;
mod link_direction;
mod mahimahi;
mod path;
mod presets;
mod profile;
mod spec;
mod stream;
#[cfg(test)]
mod tests;

pub use datagram::Arrival;
pub use delay_queue::{DelayQueue, InFlightMessage, QueueFull};
pub use link_direction::LinkDirection;
pub use mahimahi::{BandwidthTrace, read_trace_file};
pub use presets::{ProfilePreset, presets};
pub use profile::{Bandwidth, Direction, Profile, ProfileError, Recurrence, interleave, mix};
pub use spec::{ReadTrace, default_mix, preset};
