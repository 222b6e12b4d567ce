//! Counts the moves that a replay takes for teleports, though the trace does not mark them.

use glam::Vec3;
use rustc_hash::FxHashMap;

use super::event::TraceFrame;
use super::notes::TraceNotes;

pub(super) struct HeldPoses {
    limit: f32,
    /// Each player's life and first shape in the last frame.
    last: FxHashMap<u32, (u32, Vec3)>,
    count: u64,
    /// The first one's line, player and distance.
    first: Option<(u64, u32, f32)>,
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
        for (player, shapes) in frame.poses() {
            let place = shapes[0].position;
            self.last.insert(player.id, (player.life, place));
            let before = last
                .get(&player.id)
                .filter(|before| before.0 == player.life && !player.teleported);
            if let Some(distance) = before
                .map(|before| before.1.distance(place))
                .filter(|&it| it > self.limit)
            {
                self.count += 1;
                self.first.get_or_insert((line, player.id, distance));
            }
        }
    }

    pub(super) fn add_note(&self, notes: &mut TraceNotes) {
        let Self { limit, count, .. } = self;
        if let Some((line, id, distance)) = self.first {
            notes.add(format!(
                "line {line}: player {id} moved {distance} in one frame, which is over the limit of {limit}, so the older pose was held \
                 and not blended (such moves: {count}); in format 2, raise `teleport`, or mark real ones as `teleported`"
            ));
        }
    }
}
