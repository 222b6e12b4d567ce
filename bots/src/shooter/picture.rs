//! What is on the bot's screen: others, blended between two snapshots.
//!
//! Shots are traced here one box at a time, with none of the server's rewind code, so that the
//! audit compares two independent answers.

use std::collections::VecDeque;

use arrayvec::ArrayVec;
use glam::Vec3;
use lagswarm_shared::arena::Arena;
use lagswarm_shared::figure::Figure;
use lagswarm_shared::geometry::Sweep;
use lagswarm_shared::pose::{BOUNDING_RADIUS, Pose, RIG, pose};
use lagswarm_shared::protocol::PlayerId;
use lagswarm_shared::rules::MAX_PELLETS;
use lagswarm_shared::screen::{Moment, Screen};

/// More than the longest interpolation needs at the highest rate.
const MAX_SNAPSHOTS: usize = 192;
/// A player whose first box moved further than this was moved, and is not blended.
const TELEPORT_M: f32 = 3.0;

type Record = [u8; Figure::BYTES];

#[derive(Debug)]
struct Snapshot {
    tick: u64,
    figures: Vec<Record>,
}

/// The snapshots that may still be shown, in order of tick.
#[derive(Debug, Default)]
pub(super) struct Snapshots {
    held: VecDeque<Snapshot>,
    spare: Vec<Record>,
}

impl Snapshots {
    /// `tick` must be after the newest.
    pub(super) fn push(&mut self, tick: u64, records: &[Record]) {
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
    pub(super) fn span(&self) -> Option<(u64, u64)> {
        Some((self.held.front()?.tick, self.held.back()?.tick))
    }

    /// Drops those that neither `moment` nor any later one needs.
    pub(super) fn forget_before(&mut self, moment: Moment) {
        while self
            .held
            .get(1)
            .is_some_and(|next| Moment::of_tick(next.tick) <= moment)
        {
            self.drop_oldest();
        }
    }

    pub(super) fn picture(&self, moment: Moment, viewer: PlayerId) -> Option<Picture<'_>> {
        let (screen, index) = Screen::locate(moment, &self.held, |snapshot| snapshot.tick)?;
        Some(Picture {
            screen,
            viewer,
            older: &self.held[index].figures,
            newer: &self.held[index + usize::from(screen.newer != screen.older)].figures,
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
pub(super) struct Picture<'a> {
    pub(super) screen: Screen,
    viewer: PlayerId,
    older: &'a [Record],
    newer: &'a [Record],
}

/// One player on the screen.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shown {
    pub(super) older: Figure,
    /// The older one again, where the two may not be blended.
    newer: Figure,
    weight: f32,
}

/// A pellet that the bot saw hit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sighting {
    pub(super) pellet: u8,
    pub(super) victim: Shown,
    pub(super) hitbox: u8,
    pub(super) origin: Vec3,
    pub(super) impact: Vec3,
}

/// Where a pellet's sweep ended.
#[derive(Clone, Copy, Debug)]
pub(super) enum Landing {
    Air,
    Wall,
    Body(Sighting),
}

impl Shown {
    pub(super) fn feet(&self) -> Vec3 {
        self.older.feet().lerp(self.newer.feet(), self.weight)
    }

    pub(super) fn boxes(&self) -> Pose {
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
    /// Everyone but the viewer, in order of id.
    pub(super) fn others(&self) -> impl Iterator<Item = Shown> {
        let mut newer = self.newer.iter().map(|&record| Figure(record)).peekable();
        let older = self.older.iter().map(|&record| Figure(record));
        older
            .filter(|figure| figure.id() != self.viewer)
            .map(move |figure| {
                while newer.next_if(|next| next.id() < figure.id()).is_some() {}
                self.shown(figure, newer.peek().copied())
            })
    }

    pub(super) fn find(&self, id: PlayerId) -> Option<Shown> {
        let search = |records: &[Record]| {
            let index = records.binary_search_by_key(&id, |&record| Figure(record).id());
            Some(Figure(records[index.ok()?]))
        };
        Some(self.shown(search(self.older)?, search(self.newer)))
    }

    fn shown(&self, older: Figure, newer: Option<Figure>) -> Shown {
        let same = |newer: &Figure| (newer.id(), newer.life()) == (older.id(), older.life());
        Shown {
            older,
            newer: newer.filter(same).unwrap_or(older),
            weight: self.screen.weight(),
        }
    }

    /// Where each numbered sweep first meets something.
    pub(super) fn trace(
        &self,
        sweeps: &[(u8, Sweep)],
        arena: &Arena,
    ) -> ArrayVec<Landing, MAX_PELLETS> {
        let mut rest = ArrayVec::<Sweep, MAX_PELLETS>::new();
        let mut landings = ArrayVec::<Landing, MAX_PELLETS>::new();
        for (_, sweep) in sweeps {
            let wall = arena.first_wall(sweep);
            landings.push(wall.map_or(Landing::Air, |_| Landing::Wall));
            rest.push(Sweep {
                length: wall.unwrap_or(sweep.length),
                ..*sweep
            });
        }
        for victim in self.others() {
            let (center, radius) = victim.bounds();
            let mut boxes = None;
            for ((sweep, landing), &(pellet, _)) in rest.iter_mut().zip(&mut landings).zip(sweeps) {
                if !passes_near(sweep, center, radius) {
                    continue;
                }
                let boxes = boxes.get_or_insert_with(|| victim.boxes());
                for (hitbox, (&place, (_, half))) in (0..).zip(boxes.iter().zip(RIG)) {
                    let near = passes_near(sweep, place.position, half.element_sum());
                    let Some(distance) = near.then(|| sweep.against_box(place, half)).flatten()
                    else {
                        continue;
                    };
                    // A tie stays with the lower player, then the lower box.
                    if distance < sweep.length || !matches!(landing, Landing::Body(_)) {
                        sweep.length = distance;
                        let (origin, impact) = (sweep.origin, sweep.at(distance));
                        *landing = Landing::Body(Sighting {
                            pellet,
                            victim,
                            hitbox,
                            origin,
                            impact,
                        });
                    }
                }
            }
        }
        landings
    }
}

fn passes_near(sweep: &Sweep, center: Vec3, radius: f32) -> bool {
    let along = (center - sweep.origin)
        .dot(sweep.direction)
        .max(0.0)
        .min(sweep.length);
    sweep.at(along).distance_squared(center) <= (radius + sweep.radius).powi(2)
}
