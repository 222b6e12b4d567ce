//! What is on the bot's screen: the other players, interpolated between two snapshots.
//!
//! Shots are traced here one box at a time, with none of the server's rewind code, so that the
//! audit compares two independent answers.

use std::cell::LazyCell;
use std::collections::VecDeque;

use glam::{Vec3, Vec3A};
use lagswarm_base::geometry::Sweep;
use lagswarm_shared::arena::Arena;
use lagswarm_shared::player_snapshot::{PackedPlayer, PlayerSnapshot};
use lagswarm_shared::pose::{BOUNDING_RADIUS, Pose, RIG, pose};
use lagswarm_shared::protocol::PlayerId;
use lagswarm_shared::screen_time::{ScreenTime, TickTime};

/// More than the longest interpolation needs at the highest rate.
const MAX_SNAPSHOTS: usize = 192;
/// A player whose first box moved further than this has teleported, and is not interpolated.
const TELEPORT_M: f32 = 3.0;
/// No blended box comes within a projectile's radius of a point this far from the older feet.
const FARTHEST_M: f32 = TELEPORT_M + BOUNDING_RADIUS + 3.0;

#[derive(Debug)]
pub(crate) struct Snapshot {
    tick: u64,
    pub(crate) players: Vec<PackedPlayer>,
}

/// The snapshots that may still be shown, in order of tick.
#[derive(Debug, Default)]
pub(crate) struct SnapshotBuffer {
    /// The bot's own player.
    pub(crate) viewer: PlayerId,
    pub(crate) held: VecDeque<Snapshot>,
    pub(crate) spare: Vec<PackedPlayer>,
}

impl SnapshotBuffer {
    /// `tick` must be after the newest.
    pub(crate) fn push(&mut self, tick: u64, records: &[PackedPlayer]) {
        if self.held.len() == MAX_SNAPSHOTS {
            self.drop_oldest();
        }
        let mut players = std::mem::take(&mut self.spare);
        players.clear();
        // The capacity is rounded up, or each respawn would reallocate the buffer.
        players.reserve_exact(records.len().next_multiple_of(16));
        players.extend_from_slice(records);
        self.held.push_back(Snapshot { tick, players });
    }

    /// The ticks of the oldest and the newest.
    pub(crate) fn span(&self) -> Option<(u64, u64)> {
        Some((self.held.front()?.tick, self.held.back()?.tick))
    }

    /// Drops those that neither `moment` nor any later one needs.
    pub(crate) fn forget_before(&mut self, moment: TickTime) {
        while let Some(next) = self.held.get(1)
            && TickTime::of_tick(next.tick) <= moment
        {
            self.drop_oldest();
        }
    }

    pub(crate) fn view(&self, moment: TickTime) -> Option<InterpolatedView<'_>> {
        let (screen, index) = ScreenTime::locate(moment, &self.held, |snapshot| snapshot.tick)?;
        Some(InterpolatedView {
            screen,
            viewer: self.viewer,
            older: &self.held[index].players,
            newer: &self.held[index + usize::from(screen.newer != screen.older)].players,
        })
    }

    fn drop_oldest(&mut self) {
        if let Some(oldest) = self.held.pop_front() {
            self.spare = oldest.players;
        }
    }
}

/// One moment on the screen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InterpolatedView<'a> {
    pub(crate) screen: ScreenTime,
    viewer: PlayerId,
    older: &'a [PackedPlayer],
    newer: &'a [PackedPlayer],
}

/// One player on the screen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InterpolatedPlayer {
    pub(crate) older: PlayerSnapshot,
    /// The newer snapshot, or the older one again if the two must not be interpolated.
    newer: PlayerSnapshot,
    weight: f32,
}

/// A pellet that the bot saw hit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SeenHit {
    pub(crate) pellet: u8,
    pub(crate) victim: InterpolatedPlayer,
    pub(crate) hitbox: u8,
    pub(crate) origin: Vec3,
    pub(crate) impact: Vec3,
}

/// One pellet's path through a view, and what it hit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PelletPath {
    pub(crate) pellet: u8,
    /// Tracing shortens it to its first contact.
    pub(crate) sweep: Sweep,
    pub(crate) hit_wall: bool,
    pub(crate) seen: Option<SeenHit>,
}

impl PelletPath {
    pub(crate) fn new(pellet: u8, sweep: Sweep) -> Self {
        Self {
            pellet,
            sweep,
            hit_wall: false,
            seen: None,
        }
    }

    fn trace_player(&mut self, victim: InterpolatedPlayer, boxes: &Pose) {
        let Self { pellet, sweep, .. } = self;
        for (hitbox, (&place, (_, half))) in (0..).zip(boxes.iter().zip(RIG)) {
            let near = passes_near(sweep, place.position, half.element_sum());
            let Some(distance) = near.then(|| sweep.against_box(place, half)).flatten() else {
                continue;
            };
            // A tie stays with the lower player, then the lower box.
            if distance < sweep.length || self.seen.is_none() {
                sweep.length = distance;
                let (origin, impact) = (sweep.origin, sweep.at(distance));
                self.seen = Some(SeenHit {
                    pellet: *pellet,
                    victim,
                    hitbox,
                    origin,
                    impact,
                });
            }
        }
    }
}

impl InterpolatedPlayer {
    pub(crate) fn id(&self) -> PlayerId {
        self.older.id()
    }

    pub(crate) fn feet(&self) -> Vec3 {
        self.older.feet().lerp(self.newer.feet(), self.weight)
    }

    pub(crate) fn boxes(&self) -> Pose {
        let (older, newer) = (pose(&self.older), pose(&self.newer));
        let moved = older[0].position.distance(newer[0].position) > TELEPORT_M;
        let weight = if moved { 0.0 } else { self.weight };
        std::array::from_fn(|index| older[index].blend(newer[index], weight))
    }

    /// A sphere around the boxes, blended or not.
    fn bounds(&self) -> (Vec3, f32) {
        let (older, newer) = (self.older.feet(), self.newer.feet());
        let travel = (newer - older).abs().element_sum();
        let center = (older + newer) / 2.0 + Vec3::Y;
        (center, BOUNDING_RADIUS + travel / 2.0)
    }
}

impl InterpolatedView<'_> {
    /// Everyone but the viewer, as in the older snapshot, in order of id.
    pub(crate) fn others(&self) -> impl Iterator<Item = PlayerSnapshot> {
        let older = self.older.iter().map(|&record| PlayerSnapshot(record));
        older.filter(|player| player.id() != self.viewer)
    }

    pub(crate) fn find(&self, id: PlayerId) -> Option<InterpolatedPlayer> {
        search(self.older, id).map(|older| self.shown(older))
    }

    pub(crate) fn shown(&self, older: PlayerSnapshot) -> InterpolatedPlayer {
        let newer = search(self.newer, older.id()).filter(|newer| newer.life() == older.life());
        InterpolatedPlayer {
            older,
            newer: newer.unwrap_or(older),
            weight: self.screen.weight(),
        }
    }

    /// Finds where each path first meets something.
    pub(crate) fn trace(&self, paths: &mut [PelletPath], arena: &Arena) {
        let (mut least, mut most) = (Vec3A::MAX, Vec3A::MIN);
        for PelletPath {
            sweep, hit_wall, ..
        } in paths.iter_mut()
        {
            if let Some(distance) = arena.first_wall(sweep) {
                (sweep.length, *hit_wall) = (distance, true);
            }
            let start = Vec3A::from(sweep.origin);
            let end = Vec3A::from(sweep.at(sweep.length));
            (least, most) = (least.min(start.min(end)), most.max(start.max(end)));
        }
        let may_reach = |player: &PlayerSnapshot| {
            let feet = Vec3A::from(player.feet());
            let gap = (least - feet).max(feet - most);
            gap.cmplt(Vec3A::splat(FARTHEST_M)).all()
        };
        for older in self.others().filter(may_reach) {
            let victim = self.shown(older);
            let (center, radius) = victim.bounds();
            // Posing is costly, so it waits until a path comes near.
            let boxes = LazyCell::new(|| victim.boxes());
            for path in paths.iter_mut() {
                if passes_near(&path.sweep, center, radius) {
                    path.trace_player(victim, &boxes);
                }
            }
        }
    }
}

fn search(records: &[PackedPlayer], id: PlayerId) -> Option<PlayerSnapshot> {
    let index = records.binary_search_by_key(&id, |&record| PlayerSnapshot(record).id());
    Some(PlayerSnapshot(records[index.ok()?]))
}

fn passes_near(sweep: &Sweep, center: Vec3, radius: f32) -> bool {
    let along = (center - sweep.origin)
        .dot(sweep.direction)
        .max(0.0)
        .min(sweep.length);
    sweep.at(along).distance_squared(center) <= (radius + sweep.radius).powi(2)
}
