//! The bounds of a player who is posed on demand.

use glam::Vec3A;

use crate::body::{Extent, PackedBounds};
use crate::frame_player::FramePlayer;
use crate::record_error::RecordError;
use crate::shape::Cylinder;
use crate::storage::Storage;

/// All that the bounds depend on: the rig, the scale beside the mark of a teleport, and the
/// cylinder's two sizes.
type SizeKey = (usize, u64, u64);

#[inline(always)]
pub(crate) fn size_key(player: &FramePlayer, bounds: &Cylinder) -> SizeKey {
    let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
    (
        player.rig,
        pair(player.scale.to_bits(), player.teleported.into()),
        pair(bounds.radius.to_bits(), bounds.half_height.to_bits()),
    )
}

/// Players are mostly alike, so a history keeps the last of these.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PackedSize {
    pub(crate) key: SizeKey,
    pub(crate) bounds: PackedBounds,
    /// How far the shapes may reach along the ground.
    pub(crate) reach: f32,
}

impl PackedSize {
    /// No player has its key.
    pub(crate) const NONE: Self = Self {
        key: (0, u64::MAX, 0),
        bounds: PackedBounds::VACANT,
        reach: 0.0,
    };

    pub(crate) fn new(
        Storage { space, rigs, .. }: &Storage,
        player: &FramePlayer,
        cylinder: &Cylinder,
    ) -> Result<Self, RecordError> {
        let largest_radius = player.rig_in(rigs)?.largest_radius * player.scale;
        let half = space.upright(cylinder.radius, cylinder.half_height);
        if !(space.holds(half) && half.cmpge(Vec3A::ZERO).all()) {
            return Err(RecordError::Bounds(player.id));
        }
        let half = half + largest_radius;
        let extent = Extent::new(Vec3A::ZERO, half, half, 0.0);
        Ok(Self {
            key: size_key(player, cylinder),
            bounds: PackedBounds::new(
                fearless_simd::Fallback::new(),
                &extent,
                player.rig_and_mark(),
            ),
            // Packing rounds the bounds up, and a pose may use all of that.
            reach: cylinder.radius + largest_radius + half.max_element() / 60.0,
        })
    }
}
