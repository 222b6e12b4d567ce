//! Why recording fails.

use lagswarm_base::time::Time;

use crate::config::{MAX_BYTES, MAX_COORDINATE, MAX_FRAMES, MAX_MOVING_WALLS, MAX_PLAYERS, SCALES};

/// Why a frame, or a player or wall in it, was not recorded. The history is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// The frame is not later than the newest, whose time this is.
    #[error("a frame must be later than the one before it, which is at {} µs", .0.as_micros())]
    NotLater(Time),
    /// The window already holds as many frames as it may.
    #[error("more than {MAX_FRAMES} frames fall within the history's window")]
    TooManyFrames,
    /// The frame already holds as many players as it may.
    #[error("a frame holds at most {MAX_PLAYERS} players")]
    TooManyPlayers,
    /// The frame already holds the player with this id.
    #[error("player {0} is in the frame twice")]
    Repeated(u32),
    /// The pose does not fit the rig.
    #[error("player {id} has {given} boxes, but the rig has {rig}")]
    #[non_exhaustive]
    BoxCount {
        /// The player.
        id: u32,
        /// The boxes in the pose.
        given: usize,
        /// The boxes in the rig.
        rig: usize,
    },
    /// This player has a position that is not finite or is too far out.
    #[error("player {0} has a box that is not within {MAX_COORDINATE} m of the origin")]
    Position(u32),
    /// This player has a rotation that is zero or not finite.
    #[error("player {0} has a box whose quaternion is zero or not finite")]
    Rotation(u32),
    /// This player names a rig that the history does not have.
    #[error("player {0} has a rig that is not in the configuration")]
    Rig(u32),
    /// This player's scale is out of range.
    #[error("player {0} needs a scale from {least} to {most}", least = SCALES.start(), most = SCALES.end())]
    Scale(u32),
    /// This player's bounds are negative, not finite or too far out.
    #[error("player {0} needs bounds of no negative size, within {MAX_COORDINATE} m of the origin")]
    Bounds(u32),
    /// The wall with this id has an impossible size, place or rotation.
    #[error(
        "wall {0} needs a finite centre, half-extents of 0 or more, and a quaternion that is not zero"
    )]
    Wall(u32),
    /// The frame already holds the wall with this id.
    #[error("wall {0} is in the frame twice")]
    RepeatedWall(u32),
    /// The frame already holds as many walls as it may.
    #[error("a frame holds at most {MAX_MOVING_WALLS} walls that move")]
    TooManyWalls,
    /// The history has far outgrown its configuration.
    #[error("the history would grow past {} GiB; keep a shorter window", MAX_BYTES >> 30)]
    TooLarge,
}
