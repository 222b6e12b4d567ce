//! A player as others see it: the quantised state from which both ends compute its pose.

use glam::Vec3;

use crate::movement::{Physics, PlayerBody};
use crate::weapon_state::WeaponState;

/// A player's number in its match. It is given again after the player leaves.
pub type PlayerId = u16;

/// The bytes of a [`PlayerSnapshot`].
pub type PackedPlayer = [u8; 18];

/// One player in a snapshot. It has a fixed size, so a client decodes only the players that it
/// needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlayerSnapshot(pub PackedPlayer);

impl PlayerSnapshot {
    /// Quantises a player.
    #[inline]
    pub fn new(
        id: PlayerId,
        life: u16,
        body: &PlayerBody,
        weapon_state: &WeaponState,
        physics: &Physics,
    ) -> Self {
        let [x, y, z] = body.position.map(|units| (units >> 9) as u16);
        let mut bytes = PackedPlayer::default();
        for (index, word) in [id, life, x, y, z, body.yaw].into_iter().enumerate() {
            bytes[2 * index..][..2].copy_from_slice(&word.to_le_bytes());
        }
        bytes[12] = (body.pitch >> 7) as u8;
        bytes[13] = physics.eighths(body.velocity[0]) as u8;
        bytes[14] = physics.eighths(body.velocity[2]) as u8;
        bytes[15] = (body.gait >> 8) as u8;
        bytes[16] = body.crouch;
        bytes[17] = (weapon_state.spent as u8) << 2 | weapon_state.weapon as u8;
        Self(bytes)
    }

    #[inline]
    fn word(&self, index: usize) -> u16 {
        u16::from_le_bytes([self.0[2 * index], self.0[2 * index + 1]])
    }

    /// The player's id.
    #[inline]
    pub fn id(&self) -> PlayerId {
        self.word(0)
    }

    /// Which of the player's lives it is.
    #[inline]
    pub fn life(&self) -> u16 {
        self.word(1)
    }

    /// The point between the feet, in metres.
    #[inline]
    pub fn feet(&self) -> Vec3 {
        Vec3::from_array([2, 3, 4].map(|index| f32::from(self.word(index) as i16))) / 128.0
    }

    /// The horizontal velocity, in metres a second.
    #[inline]
    pub fn velocity(&self) -> Vec3 {
        let [x, z] = [13, 14].map(|index| f32::from(self.0[index] as i8));
        Vec3::new(x, 0.0, z) / 8.0
    }

    /// How far the player is crouching, from 0 (upright) to 255.
    #[inline]
    pub fn crouch(&self) -> u8 {
        self.0[16]
    }

    /// Rounds spent in this life, modulo 64. When it rises, other clients draw a cosmetic shot.
    pub fn shots(&self) -> u8 {
        self.0[17] >> 2
    }

    #[inline]
    pub(crate) fn yaw(&self) -> i32 {
        self.word(5).into()
    }

    #[inline]
    pub(crate) fn pitch(&self) -> i32 {
        i32::from(self.0[12] as i8) << 7
    }

    #[inline]
    pub(crate) fn gait(&self) -> i32 {
        i32::from(self.0[15]) << 8
    }
}
