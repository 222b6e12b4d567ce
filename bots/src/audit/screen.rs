//! What is on a bot's screen: the other players, interpolated between two snapshots.

use fastrand::Rng;
use glam::Vec3;

use super::hitbox::Hitbox;
use super::obstacles::{Obstacles, is_clear};
use super::player::AuditedPlayer;
use super::pose::PosePairs;

/// How many of the nearest players are checked for a line of sight.
const MAX_TARGETS_TRIED: usize = 16;
/// The aim spreads a little beyond the hitbox, since only shots near its edge can show an error.
const AIM_SPREAD: f32 = 1.1;

/// One moment on a bot's screen.
#[derive(Debug)]
pub struct Screen<'a, P: AuditedPlayer> {
    pub(super) time: f64,
    /// The times of the two snapshots.
    pub(super) between: (f64, f64),
    pub(super) weight: f32,
    pub(super) viewer: Option<&'a P::Id>,
    pub(super) teleport: f32,
    pub(super) older: &'a [P],
    pub(super) newer: &'a [P],
}

/// One player on the screen.
#[derive(Clone, Copy, Debug)]
pub struct ShownPlayer<P> {
    older: P,
    /// The newer record, or the older one again if the two must not be blended.
    newer: P,
    weight: f32,
    teleport: f32,
}

/// Whom to shoot at, and which way.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Aim<Id> {
    /// The player aimed at.
    pub target: Id,
    /// It has unit length.
    pub direction: Vec3,
    /// The moment on the screen, in the server's time.
    pub time: f64,
}

impl<'a, P: AuditedPlayer> Screen<'a, P> {
    /// Returns the moment shown, in the server's time.
    pub fn time(&self) -> f64 {
        self.time
    }

    /// Returns everyone but the bot's own player, as in the older snapshot, in order of id.
    #[inline]
    pub fn others(&self) -> impl Iterator<Item = &'a P> + use<'a, P> {
        let viewer = self.viewer.cloned();
        (self.older.iter()).filter(move |player| Some(player.id()) != viewer)
    }

    /// Returns the player with this id, if the screen shows one.
    #[inline]
    pub fn find(&self, id: &P::Id) -> Option<ShownPlayer<P>> {
        search(self.older, id).map(|older| self.blend(older))
    }

    /// Returns one of the [`others`](Self::others) as the screen shows it.
    #[inline]
    pub fn blend(&self, older: &P) -> ShownPlayer<P> {
        let newer = search(self.newer, &older.id()).filter(|newer| newer.life() == older.life());
        ShownPlayer {
            older: older.clone(),
            newer: newer.unwrap_or(older).clone(),
            weight: self.weight,
            teleport: self.teleport,
        }
    }

    pub(super) fn aim(
        &self,
        eye: Vec3,
        obstacles: &impl Obstacles,
        rng: &mut Rng,
    ) -> Option<Aim<P::Id>> {
        let mut others: Vec<_> = self.others().collect();
        let distance = |player: &P| player.position().distance_squared(eye);
        others.retain(|player| distance(player).is_finite());
        others.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
        others.iter().take(MAX_TARGETS_TRIED).find_map(|older| {
            let hitbox = rng.choice(self.blend(older).hitboxes())?;
            let offset = Vec3::new(rng.f32(), rng.f32(), rng.f32()) * 2.0 - 1.0;
            let offset = offset * (hitbox.half + hitbox.radius) * AIM_SPREAD;
            let center = hitbox.place.position;
            Some(Aim {
                target: is_clear(obstacles, eye, center).then(|| older.id())?,
                direction: (center + hitbox.place.rotation * offset - eye).try_normalize()?,
                time: self.time,
            })
        })
    }
}

impl<P: AuditedPlayer> ShownPlayer<P> {
    /// Returns the player's record in the older of the two snapshots.
    #[inline]
    pub fn record(&self) -> &P {
        &self.older
    }

    /// Returns its record in the newer snapshot, or the older one again if that life has ended.
    #[inline]
    pub fn newer_record(&self) -> &P {
        &self.newer
    }

    /// Returns how far the screen is from the older record to the newer, from 0 to 1.
    #[inline]
    pub fn weight(&self) -> f32 {
        self.weight
    }

    /// Returns where the player is shown.
    #[inline]
    pub fn position(&self) -> Vec3 {
        let (older, newer) = (self.older.position(), self.newer.position());
        match older.distance_squared(newer) > self.teleport * self.teleport {
            true => older,
            false => older.lerp(newer, self.weight),
        }
    }

    /// A sphere around the hitboxes, at any weight.
    #[inline]
    pub(super) fn bounds(&self) -> (Vec3, f32) {
        let ((older, radius), (newer, newer_radius)) = (self.older.bounds(), self.newer.bounds());
        let travel = (newer - older).abs().element_sum();
        (
            older.midpoint(newer),
            radius.max(newer_radius) + travel / 2.0,
        )
    }

    pub(super) fn hitboxes(&self) -> Vec<Hitbox> {
        let mut poses = PosePairs::default();
        self.pose(&mut poses);
        poses.blended(self.weight).collect()
    }

    pub(super) fn pose(&self, poses: &mut PosePairs) {
        poses.add(&self.older, &self.newer, self.teleport);
    }
}

#[inline]
pub(super) fn search<'a, P: AuditedPlayer>(players: &'a [P], id: &P::Id) -> Option<&'a P> {
    let index = players.binary_search_by(|player| player.id().cmp(id));
    Some(&players[index.ok()?])
}
