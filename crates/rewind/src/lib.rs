//! Server-side rewind: a history of hitboxes, and shots judged against the past.
//!
//! Record every player's boxes each tick, then ask what a ray, a spread of pellets or a
//! projectile met at the moment that its shooter saw. A query only reads: no hitbox is moved and
//! put back. Neither recording nor judging allocates while the game keeps to its [`Config`].
//!
//! This crate is also available as `lagswarm_server::rewind`, with the same items.
//!
//! Players are made of boxes, spheres and capsules, in any unit and with any axis up; the defaults
//! are metres and Y. An [`OnDemandHistory`] stores states in place of poses, and costs far less.
//!
//! [`Vec3`] and [`Quat`] are glam's; from another version of it, or
//! another library, convert through arrays.
//!
//! ```
//! use lagswarm_rewind::{Config, History, Options, Quat, Time, Transform, Vec3};
//! use lagswarm_rewind::{Verdict, View};
//!
//! let mut history = History::new(&Config::new(vec![Vec3::splat(0.25)]))?;
//! for tick in 0..30 {
//!     let place = Vec3::new(tick as f32 * 0.1, 1.5, 10.0);
//!     let mut frame = history.begin_frame(Time::from_micros(tick * 16_667))?;
//!     frame.add(7, 0, &[Transform::new(place, Quat::IDENTITY)])?;
//!     frame.finish();
//! }
//!
//! let (eye, options) = (Vec3::new(1.0, 1.5, 0.0), Options::default());
//! let seen = View::At(Time::from_micros(170_000));
//! let then = history.ray(seen, eye, Vec3::Z, 200.0, &options);
//! assert!(matches!(then.verdict, Verdict::Hit(contact) if contact.victim == 7));
//! let now = history.ray(View::Present, eye, Vec3::Z, 200.0, &options);
//! assert_eq!(now.verdict, Verdict::Miss);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod any_history;
mod blend;
mod body;
mod config;
mod frame_player;
mod frame_ring;
mod frame_table;
mod frame_writer;
mod grid;
mod history;
mod intersect;
mod lanes;
mod narrow_phase;
mod on_demand;
mod options;
mod pack;
mod packed_size;
mod pose_source;
mod query;
mod record_error;
mod recording;
mod resolved_view;
mod rig;
mod search;
mod shape;
mod slot_table;
mod space;
mod storage;
#[cfg(feature = "trace")]
#[doc(hidden)]
pub mod trace;
mod verdict;
mod view;
mod walls;

#[doc(hidden)]
pub use any_history::AnyHistory;
#[doc(hidden)]
pub use config::CodePath;
pub use config::{
    Config, ConfigError, MAX_BOXES, MAX_COORDINATE, MAX_FRAMES, MAX_MOVING_WALLS, MAX_PLAYERS,
    MAX_RIGS, MAX_SHAPES,
};
pub use frame_player::FramePlayer;
pub use frame_writer::FrameWriter;
pub use glam::{Quat, Vec3};
pub use history::History;
pub use lagswarm_base::geometry::{Flight, Transform, Wall};
pub use lagswarm_base::time::Time;
pub use on_demand::{OnDemandHistory, StateWriter};
pub use options::Options;
pub use record_error::RecordError;
pub use shape::{Axis, Cylinder, Shape};
#[doc(hidden)]
pub use verdict::Work;
pub use verdict::{Contact, Judgement, Reach, Rejection, Verdict};
pub use view::View;
