//! One player in one snapshot.

use std::fmt::{Debug, Display};

use glam::Vec3;

use super::hitbox::Hitbox;

/// What one snapshot says about one player. [`SimplePlayer`] will do for one hitbox.
///
/// The audit stores these, and asks for the hitboxes only when a shot comes near. So keep the
/// record as small as it came, and pose it in [`hitboxes`](Self::hitboxes).
pub trait AuditedPlayer: Clone {
    /// What the server calls a player by. It should be cheap to clone, like a number or `Rc<str>`.
    type Id: Clone + Debug + Display + Ord;

    /// Returns the player's id.
    fn id(&self) -> Self::Id;

    /// Returns a number that changes when the player respawns or teleports. Two snapshots in which
    /// it differs are not blended.
    fn life(&self) -> u32 {
        0
    }

    /// Returns where the player is.
    fn position(&self) -> Vec3;

    /// Returns the centre and the radius of a sphere that holds all the hitboxes.
    fn bounds(&self) -> (Vec3, f32);

    /// Appends the hitboxes to `list`, in the same order in every snapshot. The first 256 count.
    fn hitboxes(&self, list: &mut Vec<Hitbox>);

    /// Returns the name that reports give to the hitbox with this index.
    fn hitbox_name(&self, _index: u8) -> &str {
        "body"
    }
}

/// A player with one hitbox.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SimplePlayer<Id = u64> {
    /// The player's id.
    pub id: Id,
    /// Where it can be hit.
    pub hitbox: Hitbox,
    /// Change it when the player respawns or teleports. It starts as 0.
    pub life: u32,
}

impl<Id> SimplePlayer<Id> {
    /// A player whose position is the centre of `hitbox`.
    pub fn new(id: Id, hitbox: Hitbox) -> Self {
        Self {
            id,
            hitbox,
            life: 0,
        }
    }
}

impl<Id: Clone + Debug + Display + Ord> AuditedPlayer for SimplePlayer<Id> {
    type Id = Id;

    fn id(&self) -> Id {
        self.id.clone()
    }

    fn life(&self) -> u32 {
        self.life
    }

    fn position(&self) -> Vec3 {
        self.hitbox.place.position
    }

    fn bounds(&self) -> (Vec3, f32) {
        (self.position(), self.hitbox.reach())
    }

    fn hitboxes(&self, list: &mut Vec<Hitbox>) {
        list.push(self.hitbox);
    }
}
