//! Counts the moves that a replay takes for teleports, though the trace does not mark them.

use glam::Vec3;
use rustc_hash::FxHashMap;

use super::event::TraceFrame;
use super::notes::TraceNotes;

/// A player or a wall, with its id.
type Mover = (&'static str, u32);

pub(super) struct HeldPoses {
    limit: f32,
    /// Each one's life and place in the last frame. A player's place is that of the first shape.
    last: FxHashMap<Mover, (u32, Vec3)>,
    count: u64,
    /// The first one's line and distance.
    first: Option<(u64, Mover, f32)>,
}

impl HeldPoses {
    pub(super) fn new(limit: f32) -> Self {
        Self {
            limit,
            last: FxHashMap::default(),
            count: 0,
            first: None,
        }
    }

    /// Takes a frame that the history has accepted.
    pub(super) fn add(&mut self, frame: &TraceFrame, line: u64) {
        let last = std::mem::take(&mut self.last);
        let players = (frame.poses()).map(|(it, shapes)| {
            (
                ("player", it.id),
                it.life,
                shapes[0].position,
                it.teleported,
            )
        });
        let walls = (frame.walls.iter()).map(|(id, wall)| (("wall", *id), 0, wall.center, false));
        for (mover, life, place, is_marked) in players.chain(walls) {
            self.last.insert(mover, (life, place));
            let before = (last.get(&mover)).filter(|before| before.0 == life && !is_marked);
            if let Some(distance) = before
                .map(|before| before.1.distance(place))
                .filter(|&it| it > self.limit)
            {
                self.count += 1;
                self.first.get_or_insert((line, mover, distance));
            }
        }
    }

    pub(super) fn add_note(&self, notes: &mut TraceNotes) {
        let Self { limit, count, .. } = self;
        if let Some((line, (kind, id), distance)) = self.first {
            notes.add(format!(
                "line {line}: {kind} {id} moved {distance} in one frame, which is over the limit of {limit}, so the older pose was held \
                 and not blended (such moves: {count}); in format 2, raise `teleport`, or mark real ones as `teleported`"
            ));
        }
    }
}
