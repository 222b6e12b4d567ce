//! What is on the bot's screen: others, blended between two snapshots.
//!
//! Shots are traced here one box at a time, with none of the server's rewind code, so that the
//! audit compares two independent answers.

use std::collections::VecDeque;

use glam::{Vec3, Vec3A};
use lagswarm_base::geometry::Sweep;
use lagswarm_shared::arena::Arena;
use lagswarm_shared::player_snapshot::PlayerSnapshot;
use lagswarm_shared::pose::{BOUNDING_RADIUS, Pose, RIG, pose};
use lagswarm_shared::protocol::PlayerId;
use lagswarm_shared::screen::{Moment, Screen};

/// More than the longest interpolation needs at the highest rate.
const MAX_SNAPSHOTS: usize = 192;
/// A player whose first box moved further than this was moved, and is not blended.
const TELEPORT_M: f32 = 3.0;
/// No blended box comes within a projectile's radius of a point this far from the older feet.
const FARTHEST_M: f32 = TELEPORT_M + BOUNDING_RADIUS + 3.0;

type Record = [u8; PlayerSnapshot::BYTES];

#[derive(Debug)]
pub(crate) struct Snapshot {
    tick: u64,
    pub(crate) figures: Vec<Record>,
}

/// The snapshots that may still be shown, in order of tick.
#[derive(Debug, Default)]
pub(crate) struct Snapshots {
    pub(crate) held: VecDeque<Snapshot>,
    pub(crate) spare: Vec<Record>,
}

impl Snapshots {
    /// `tick` must be after the newest.
    pub(crate) fn push(&mut self, tick: u64, records: &[Record]) {
        if self.held.len() == MAX_SNAPSHOTS {
            self.drop_oldest();
        }
        let mut figures = std::mem::take(&mut self.spare);
        figures.clear();
        // Rounded up, or each respawn would move the buffer.
        figures.reserve_exact(records.len().next_multiple_of(16));
        figures.extend_from_slice(records);
        self.held.push_back(Snapshot { tick, figures });
    }

    /// The ticks of the oldest and the newest.
    pub(crate) fn span(&self) -> Option<(u64, u64)> {
        Some((self.held.front()?.tick, self.held.back()?.tick))
    }

    /// Drops those that neither `moment` nor any later one needs.
    pub(crate) fn forget_before(&mut self, moment: Moment) {
        while self
            .held
            .get(1)
            .is_some_and(|next| Moment::of_tick(next.tick) <= moment)
        {
            self.drop_oldest();
        }
    }

    pub(crate) fn picture(&self, moment: Moment, viewer: PlayerId) -> Option<Picture<'_>> {
        let (screen, index) = Screen::locate(moment, &self.held, |snapshot| snapshot.tick)?;
        let older = self.held[index].figures.as_slice();
        let newer = self.held[index + usize::from(screen.newer != screen.older)]
            .figures
            .as_slice();
        Some(Picture {
            screen,
            viewer,
            older,
            newer,
        })
    }

    fn drop_oldest(&mut self) {
        if let Some(oldest) = self.held.pop_front() {
            self.spare = oldest.figures;
        }
    }
}

/// One moment on the screen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Picture<'a> {
    pub(crate) screen: Screen,
    viewer: PlayerId,
    older: &'a [Record],
    newer: &'a [Record],
}

/// One player on the screen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shown {
    pub(crate) older: PlayerSnapshot,
    /// The older one again, where the two may not be blended.
    newer: PlayerSnapshot,
    weight: f32,
}

/// A pellet that the bot saw hit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sighting {
    pub(crate) pellet: u8,
    pub(crate) victim: Shown,
    pub(crate) hitbox: u8,
    pub(crate) origin: Vec3,
    pub(crate) impact: Vec3,
}

/// One pellet's path through a picture, and what it met.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Path {
    pub(crate) pellet: u8,
    /// Tracing shortens it to its first contact.
    pub(crate) sweep: Sweep,
    pub(crate) met_wall: bool,
    pub(crate) seen: Option<Sighting>,
}

impl Path {
    pub(crate) fn new(pellet: u8, sweep: Sweep) -> Self {
        Self {
            pellet,
            sweep,
            met_wall: false,
            seen: None,
        }
    }

    fn meet(&mut self, victim: Shown, boxes: &Pose) {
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
                self.seen = Some(Sighting {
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

impl Shown {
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
        (
            (older + newer) / 2.0 + Vec3::Y,
            BOUNDING_RADIUS + travel / 2.0,
        )
    }
}

impl Picture<'_> {
    /// Everyone but the viewer, as in the older snapshot, in order of id.
    pub(crate) fn others(&self) -> impl Iterator<Item = PlayerSnapshot> {
        let older = self.older.iter().map(|&record| PlayerSnapshot(record));
        older.filter(|figure| figure.id() != self.viewer)
    }

    pub(crate) fn find(&self, id: PlayerId) -> Option<Shown> {
        search(self.older, id).map(|older| self.shown(older))
    }

    pub(crate) fn shown(&self, older: PlayerSnapshot) -> Shown {
        let newer = search(self.newer, older.id()).filter(|newer| newer.life() == older.life());
        Shown {
            older,
            newer: newer.unwrap_or(older),
            weight: self.screen.weight(),
        }
    }

    /// Finds where each path first meets something.
    pub(crate) fn trace(&self, paths: &mut [Path], arena: &Arena) {
        let (mut least, mut most) = (Vec3A::MAX, Vec3A::MIN);
        for Path {
            sweep, met_wall, ..
        } in paths.iter_mut()
        {
            if let Some(distance) = arena.first_wall(sweep) {
                (sweep.length, *met_wall) = (distance, true);
            }
            let (start, end) = (
                Vec3A::from(sweep.origin),
                Vec3A::from(sweep.at(sweep.length)),
            );
            (least, most) = (least.min(start.min(end)), most.max(start.max(end)));
        }
        let may_reach = |figure: &PlayerSnapshot| {
            let feet = Vec3A::from(figure.feet());
            (least - feet)
                .max(feet - most)
                .cmplt(Vec3A::splat(FARTHEST_M))
                .all()
        };
        for victim in self
            .others()
            .filter(may_reach)
            .map(|older| self.shown(older))
        {
            let (center, radius) = victim.bounds();
            if paths
                .iter()
                .any(|path| passes_near(&path.sweep, center, radius))
            {
                let boxes = victim.boxes();
                let near = paths
                    .iter_mut()
                    .filter(|path| passes_near(&path.sweep, center, radius));
                near.for_each(|path| path.meet(victim, &boxes));
            }
        }
    }
}

fn search(records: &[Record], id: PlayerId) -> Option<PlayerSnapshot> {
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
