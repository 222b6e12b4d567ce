//! What a frame says of a player.

use crate::body::TELEPORTED;
use crate::config::SCALES;
use crate::record_error::RecordError;
use crate::rig::Rig;

/// A player in one frame, apart from the pose.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FramePlayer {
    /// Any number that no other player in the frame has.
    pub id: u32,
    /// It must change at each respawn.
    pub life: u32,
    /// The index of the player's rig. 0 by default.
    pub rig: usize,
    /// Multiplies the sizes of the player's shapes, but not their positions. 1 by default.
    pub scale: f32,
    /// Whether this pose is not to be blended with any before it. False by default.
    pub teleported: bool,
}

impl FramePlayer {
    /// A player with the defaults.
    #[inline]
    pub const fn new(id: u32, life: u32) -> Self {
        Self {
            id,
            life,
            rig: 0,
            scale: 1.0,
            teleported: false,
        }
    }

    /// The player's rig, if that and the scale are in range.
    #[inline(always)]
    pub(crate) fn rig_in<'a>(&self, rigs: &'a [Rig]) -> Result<&'a Rig, RecordError> {
        let rig = rigs.get(self.rig).ok_or(RecordError::Rig(self.id))?;
        (SCALES.contains(&self.scale).then_some(rig)).ok_or(RecordError::Scale(self.id))
    }

    #[inline(always)]
    pub(crate) fn rig_and_mark(&self) -> u8 {
        self.rig as u8 | if self.teleported { TELEPORTED } else { 0 }
    }
}
