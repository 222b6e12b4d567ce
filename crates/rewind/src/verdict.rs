//! The results of queries.

use std::ops::AddAssign;
use std::time::Duration;

/// Where a shot met a player.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Contact {
    /// The player's id.
    pub victim: u32,
    /// The life that the player was living at the moment seen.
    pub life: u32,
    /// The index of the rig that the player had at that moment.
    pub rig: usize,
    /// The shape's index in that rig.
    pub box_index: usize,
    /// The distance along the shot's path.
    pub distance: f32,
}

/// Why a shot was not traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rejection {
    /// Its view is past the reach limit, or before the oldest frame.
    TooOld,
    /// Its view is more than a tick after the newest frame.
    Future,
    /// It has no direction, a number that is not finite or is out of range, or frames out of order.
    Invalid,
}

/// What became of one ray, pellet or projectile.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Verdict {
    /// It met a player who is still living that life.
    Hit(Contact),
    /// It stopped at a body that has since died, respawned or left, and harms nobody.
    Stale(Contact),
    /// It met a wall before any player.
    #[non_exhaustive]
    Blocked {
        /// The distance along the shot's path.
        distance: f32,
    },
    /// It met nothing.
    #[default]
    Miss,
    /// It was not traced.
    Rejected(Rejection),
}

/// How far back a shot reached.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Reach {
    /// The time from the moment judged to the newest frame. For a rejected shot, it runs from the
    /// moment it named.
    pub depth: Duration,
    /// Whether it named an older moment, and was judged at the limit.
    pub clamped: bool,
    /// In an [`OnDemandHistory`](crate::OnDemandHistory), a player whose pose left the bounds that
    /// were recorded with it, or was unusable. Shots can miss that player wrongly, so mend the game.
    pub bad_pose: Option<u32>,
    #[doc(hidden)]
    pub work: Work,
}

/// The answer for one ray or projectile.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Judgement {
    /// What it met.
    pub verdict: Verdict,
    /// How far back it reached.
    pub reach: Reach,
    /// The step, from 0, in which a projectile ended. 0 for a ray.
    pub step: u32,
}

/// Counters of the work that a query did. Not part of the stable surface.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// Players whose place in the grid was compared with the shot's path.
    pub players: u32,
    /// Players whose bounds were blended and tested.
    pub bounds: u32,
    /// Players whose boxes were unpacked.
    pub bodies: u32,
    /// Nodes of the wall tree that were tested.
    pub wall_nodes: u32,
}

impl AddAssign for Work {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.players = self.players.wrapping_add(other.players);
        self.bounds = self.bounds.wrapping_add(other.bounds);
        self.bodies = self.bodies.wrapping_add(other.bodies);
        self.wall_nodes = self.wall_nodes.wrapping_add(other.wall_nodes);
    }
}
