//! A player's hitboxes in two snapshots, and a quick way to find those near a path.

use std::cell::RefCell;

use glam::Vec3A;
use lagswarm_base::geometry::Sweep;

use super::hitbox::Hitbox;
use super::player::AuditedPlayer;

const MAX_HITBOXES: usize = 256;
/// A rotation that is not quite of unit length makes a box a little larger.
const REACH_FACTOR: f32 = 1.01;

thread_local! {
    /// One buffer for all of a worker's bots stays in the cache.
    pub(super) static SCRATCH: RefCell<PosePairs> = RefCell::default();
}

/// Each hitbox of `older` has its counterpart at the same index of `newer`.
#[derive(Debug, Default)]
pub(super) struct PosePairs {
    older: Vec<Hitbox>,
    newer: Vec<Hitbox>,
}

impl PosePairs {
    pub(super) fn clear(&mut self) {
        self.older.clear();
        self.newer.clear();
    }

    pub(super) fn len(&self) -> usize {
        self.older.len()
    }

    /// Adds one player. It stays in its older pose if its first hitbox moves over `teleport`.
    pub(super) fn add<P: AuditedPlayer>(&mut self, older: &P, newer: &P, teleport: f32) {
        let first = self.len();
        older.hitboxes(&mut self.older);
        newer.hitboxes(&mut self.newer);
        self.older.truncate(first + MAX_HITBOXES);
        let ends = self.older.get(first).zip(self.newer.get(first));
        let jumps =
            ends.is_some_and(|(a, b)| a.place.position.distance(b.place.position) > teleport);
        self.newer.truncate(if jumps { first } else { self.len() });
        self.newer
            .extend_from_slice(&self.older[self.newer.len()..]);
    }

    /// Drops all but the hitbox with this index.
    pub(super) fn keep_only(&mut self, index: usize) {
        for hitboxes in [&mut self.older, &mut self.newer] {
            let kept = hitboxes.get(index).copied();
            hitboxes.clear();
            hitboxes.extend(kept);
        }
    }

    pub(super) fn blended(&self, weight: f32) -> impl Iterator<Item = Hitbox> {
        let pairs = self.older.iter().zip(&self.newer);
        pairs.map(move |(older, newer)| older.blend(newer, weight))
    }

    /// The hitboxes that may come within `margin` of the line of `sweep`, with their indices.
    /// Blending a rotation is costly, so only these are blended.
    #[inline]
    pub(super) fn near(
        &self,
        sweep: &Sweep,
        weight: f32,
        margin: f32,
    ) -> impl Iterator<Item = (usize, Hitbox)> + use<'_> {
        let (origin, direction) = (Vec3A::from(sweep.origin), Vec3A::from(sweep.direction));
        let margin = sweep.radius + 2.0 * margin;
        let pairs = self.older.iter().zip(&self.newer).enumerate();
        let near = pairs.filter(move |(_, (older, newer))| {
            let (from, to) = (
                Vec3A::from(older.place.position),
                Vec3A::from(newer.place.position),
            );
            let gap = (from - origin + (to - from) * weight).cross(direction);
            gap.length_squared() <= (older.reach() * REACH_FACTOR + margin).powi(2)
        });
        near.map(move |(index, (older, newer))| (index, older.blend(newer, weight)))
    }
}
