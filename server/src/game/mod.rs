//! One match of the reference game. It does no I/O and reads no clock.
//!
//! A tick is four calls, so that the caller can time each: [`Match::simulate`], [`Match::record`],
//! [`Match::judge_next`] until it returns `None`, and [`Match::send_snapshots`].

mod combat;
mod hit_detection;
mod hitbox_history;
mod host;
mod interest;
mod player;
mod pose_cache;
pub(crate) mod prefetch;
mod rewind_target;
mod round_trip;
mod shot_checks;
mod simulate;
mod snapshot;
mod state;
#[cfg(test)]
mod tests;
mod trace_buffer;

pub(crate) use state::Match;
