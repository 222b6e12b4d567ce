//! The reference game as the hit audit sees it: its players, its walls and its ticks.

use std::collections::VecDeque;

use glam::Vec3;
use lagswarm_base::geometry::Sweep;
use lagswarm_bots::driver::audit::{AuditedPlayer, Hitbox, Obstacles, Ray, Screen, ShownPlayer};
use lagswarm_shared::arena::Arena;
use lagswarm_shared::player_snapshot::PlayerSnapshot;
use lagswarm_shared::pose::{BOUNDING_RADIUS, RIG, pose};
use lagswarm_shared::protocol::PlayerId;
use lagswarm_shared::screen_time::{ScreenTime, TickTime};

/// More than the longest interpolation needs at the highest rate.
const MAX_SNAPSHOTS: usize = 192;

pub(crate) type InterpolatedView<'a> = Screen<'a, PlayerRecord>;
pub(crate) type InterpolatedPlayer = ShownPlayer<PlayerRecord>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct PlayerRecord(pub(crate) PlayerSnapshot);

impl AuditedPlayer for PlayerRecord {
    type Id = PlayerId;

    #[inline]
    fn id(&self) -> PlayerId {
        self.0.id()
    }

    #[inline]
    fn life(&self) -> u32 {
        self.0.life().into()
    }

    #[inline]
    fn position(&self) -> Vec3 {
        self.0.feet()
    }

    #[inline]
    fn bounds(&self) -> (Vec3, f32) {
        (self.0.feet() + Vec3::Y, BOUNDING_RADIUS)
    }

    fn hitboxes(&self, list: &mut Vec<Hitbox>) {
        let places = pose(&self.0);
        let boxes = places.iter().zip(&RIG);
        list.extend(
            boxes.map(|(at, &(_, half))| Hitbox::oriented_box(at.position, at.rotation, half)),
        );
    }

    fn hitbox_name(&self, index: u8) -> &str {
        RIG.get(usize::from(index)).map_or("unknown", |it| it.0)
    }
}

pub(crate) struct ArenaWalls<'a>(pub(crate) &'a Arena);

impl Obstacles for ArenaWalls<'_> {
    fn boxes_near(&self, ray: &Ray, mut visit: impl FnMut(Vec3, Vec3)) {
        let sweep = Sweep {
            origin: ray.origin,
            direction: ray.direction,
            length: ray.length,
            radius: ray.radius,
        };
        (self.0).visit_walls_near(&sweep, |wall| visit(wall.center, wall.half));
    }
}

/// The path of one step of a projectile.
pub(crate) fn ray_of(sweep: Sweep) -> Ray {
    let mut ray = Ray::new(sweep.origin, sweep.direction, sweep.length);
    ray.radius = sweep.radius;
    ray
}

/// A moment in ticks, which are the audit's unit of time. No bit is lost in decades of play.
pub(crate) fn in_ticks(screen: ScreenTime) -> f64 {
    screen.older as f64 + (screen.newer - screen.older) as f64 * f64::from(screen.weight())
}

/// The ticks of the snapshots that may still be shown, by which a shot names its moment.
#[derive(Debug, Default)]
pub(crate) struct SnapshotTicks(pub(crate) VecDeque<u64>);

impl SnapshotTicks {
    /// `tick` must be after the newest.
    pub(crate) fn push(&mut self, tick: u64) {
        if self.0.len() == MAX_SNAPSHOTS {
            self.0.pop_front();
        }
        self.0.push_back(tick);
    }

    /// The oldest and the newest.
    pub(crate) fn span(&self) -> Option<(u64, u64)> {
        Some((*self.0.front()?, *self.0.back()?))
    }

    /// Drops those that neither `moment` nor any later one needs.
    pub(crate) fn forget_before(&mut self, moment: TickTime) {
        while (self.0.get(1)).is_some_and(|&next| TickTime::of_tick(next) <= moment) {
            self.0.pop_front();
        }
    }

    pub(crate) fn locate(&self, moment: TickTime) -> Option<ScreenTime> {
        Some(ScreenTime::locate(moment, &self.0, |&tick| tick)?.0)
    }
}
