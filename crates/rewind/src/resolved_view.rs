//! The two frames that a shot is judged between, and who blends from one into the other.

use glam::Vec3A;
use lagswarm_base::geometry::{Sweep, Transform, Wall};
use lagswarm_base::prefetch::prefetch_lines;

use crate::blend::Blend;
use crate::body::{BodyHeader, StoredBody};
use crate::frame_ring::{Frame, FramePair};
use crate::grid::MAX_UNSORTED;
use crate::storage::Storage;

/// A player of the older frame, and the pose that they blend into. If the older pose holds, both
/// cells are the same.
#[derive(Clone, Copy, Default)]
pub(crate) struct CellPair {
    pub(crate) older: u32,
    pub(crate) newer: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct ResolvedView<'a> {
    pub(crate) storage: &'a Storage,
    pub(crate) older: &'a Frame,
    headers: &'a [BodyHeader],
    /// The older frame's place.
    pub(crate) place: usize,
    /// The indices of the two frames, and the cell of slot 0 in each.
    indices: [usize; 2],
    cells: [usize; 2],
    pub(crate) fraction: f32,
    /// How far from their anchor in the older frame a player's shapes may be, along the ground.
    pub(crate) reach: f32,
    /// The square of the furthest move that blends without a look at the frames between.
    plain_move_squared: f32,
    /// For each unit of scale, how far shapes of the older size may stand out of blended bounds.
    pub(crate) overhang: f32,
}

impl<'a> ResolvedView<'a> {
    #[inline(always)]
    pub(crate) fn new(storage: &'a Storage, (from, to, fraction): FramePair<'a>) -> Self {
        let (places, teleport) = ([from.place, to.place], storage.space.teleport);
        let (older, newer) = (from.frame, to.frame);
        let moved = (newer.total_movement - older.total_movement) as f32;
        let (mut plain_move_squared, mut overhang) = (teleport * teleport, 0.0);
        let mut reach = if newer.reach > older.reach {
            newer.reach
        } else {
            older.reach
        };
        if older.irregularities != newer.irregularities {
            std::hint::cold_path();
            (plain_move_squared, overhang) = (-1.0, storage.largest_radius);
            reach += older.reach;
        }
        Self {
            storage,
            older,
            headers: &storage.headers.items,
            place: places[0],
            indices: [from.index, to.index],
            cells: [places[0] * storage.room(), places[1] * storage.room()],
            fraction,
            reach: reach + moved * fraction,
            plain_move_squared,
            overhang,
        }
    }

    #[inline(always)]
    pub(crate) fn header(&self, cell: u32) -> &'a BodyHeader {
        &self.headers[cell as usize]
    }

    /// The cell of a slot in the older frame.
    #[inline(always)]
    pub(crate) fn cell(&self, slot: usize) -> u32 {
        (self.cells[0] + slot) as u32
    }

    /// A player's slot in the older frame.
    pub(crate) fn find(&self, id: u32) -> Option<usize> {
        let slots = &self.storage.slots;
        (self.storage).find(self.place, id, slots.find(id), slots.evictions)
    }

    /// The cell that the player of the older frame in `cell` has in the frame at `index`.
    fn find_again(&self, index: usize, cell: u32) -> Option<u32> {
        let (place, id) = (self.storage.ring.place(index), self.header(cell).id);
        let usual = Some(cell as usize - self.cells[0]);
        let slot = self.storage.find(place, id, usual, self.older.evictions)?;
        Some((place * self.storage.room() + slot) as u32)
    }

    /// What the player in a cell of the older frame blends into.
    #[inline(always)]
    pub(crate) fn pair(&self, older: u32) -> CellPair {
        let newer = (older as usize - self.cells[0] + self.cells[1]) as u32;
        let (from, to) = (self.header(older), self.header(newer));
        let is_plain = (from.id, from.life) == (to.id, to.life)
            && from.anchor().distance_squared(to.anchor()) <= self.plain_move_squared;
        let newer = if is_plain {
            newer
        } else {
            self.successor(older).unwrap_or(older)
        };
        CellPair { older, newer }
    }

    #[cold]
    fn successor(&self, cell: u32) -> Option<u32> {
        let [from, to] = self.indices;
        let successor = self.find_again(to, cell)?;
        let (first, last) = (self.header(cell), self.header(successor));
        let later = (from + 1..=to).filter_map(|index| self.find_again(index, cell));
        let later = later.map(|cell| self.header(cell));
        // Another life in between is as good as any distance.
        let path = later.clone().map(|header| match header.life == first.life {
            true => header.anchor(),
            false => Vec3A::INFINITY,
        });
        let blends = (first.life, first.rig()) == (last.life, last.rig())
            && !later.clone().any(BodyHeader::has_teleported)
            && self.is_continuous(first.anchor(), last.anchor(), path);
        blends.then_some(successor)
    }

    /// Whether something got from `start` to `end` along `path` without a teleport.
    fn is_continuous(
        &self,
        start: Vec3A,
        end: Vec3A,
        mut path: impl Iterator<Item = Vec3A>,
    ) -> bool {
        let limit = self.storage.space.teleport;
        let is_near = |from: Vec3A, to: Vec3A| from.distance_squared(to) <= limit * limit;
        let step = |from, to| is_near(from, to).then_some(to);
        is_near(start, end)
            || (!self.storage.space.teleport_per_view && path.try_fold(start, step).is_some())
    }

    /// The fraction by which a pair blends.
    #[inline(always)]
    pub(crate) fn fraction_of(&self, pair: CellPair) -> f32 {
        if pair.older == pair.newer {
            0.0
        } else {
            self.fraction
        }
    }

    /// A pair's stored shapes.
    #[inline(always)]
    pub(crate) fn blend(&self, pair: CellPair) -> Blend<'a, StoredBody<'a>> {
        let (storage, header) = (self.storage, self.header(pair.older));
        Blend {
            rig: &storage.rigs[header.rig()],
            older: storage.body(pair.older as usize, header),
            newer: storage.body(pair.newer as usize, self.header(pair.newer)),
            fraction: self.fraction_of(pair),
        }
    }

    /// Whether the player in a cell of the older frame is living the same life in the present.
    #[inline(always)]
    pub(crate) fn is_same_life(&self, cell: u32) -> bool {
        let usual = (cell as usize - self.cells[0] + self.storage.present) as u32;
        let then = self.header(cell);
        let now = match self.header(usual).is_player(then.id) {
            true => Some(usual),
            false => self.find_again(self.storage.ring.len() - 1, cell),
        };
        now.is_some_and(|now| self.header(now).life == then.life)
    }

    #[inline(always)]
    pub(crate) fn prefetch_headers(&self, slot: usize) {
        for first in self.cells {
            prefetch_lines::<1>(self.headers.as_ptr().wrapping_add(first + slot).cast());
        }
    }

    #[inline(always)]
    pub(crate) fn prefetch_states(&self, slot: usize) {
        for first in self.cells {
            prefetch_lines::<1>(self.storage.state_address(first + slot));
            prefetch_lines::<1>(self.storage.state_address(first + slot + 1).wrapping_sub(1));
        }
    }

    /// Prefetches the header that a hit on this slot will read.
    #[inline(always)]
    pub(crate) fn prefetch_present(&self, slot: usize) {
        prefetch_lines::<1>(self.storage.headers.address(self.storage.present + slot));
    }

    #[inline(always)]
    pub(crate) fn prefetch_rows(&self, pair: CellPair) {
        let (rows, stride) = (&self.storage.rows, self.storage.stride);
        for cell in [pair.older, pair.newer] {
            // Enough for 18 shapes, wherever they begin. The processor follows on for more.
            prefetch_lines::<5>(rows.address(cell as usize * stride));
        }
    }

    /// Touches the pages that a search of a small match will read. Their addresses are then
    /// translated side by side, and that takes longer than the reads themselves.
    #[inline(always)]
    pub(crate) fn prefetch_pages(&self) {
        let storage = self.storage;
        storage.grids.prefetch(self.place);
        if storage.room() <= MAX_UNSORTED {
            for cell in [self.cells[0], self.cells[1] + storage.room() / 2] {
                prefetch_lines::<1>(self.headers.as_ptr().wrapping_add(cell).cast());
                if storage.stride == 0 {
                    prefetch_lines::<1>(storage.state_address(cell));
                }
            }
        }
        // Recording reads the rig only if it stores poses.
        if storage.stride == 0 {
            prefetch_lines::<12>(storage.rigs.as_ptr().cast());
        }
    }

    /// How far along `sweep` the first wall that moves is.
    #[inline(never)]
    pub(crate) fn first_moving_wall(&self, mut sweep: Sweep, grow: f32) -> Option<f32> {
        let (mut nearest, [from, to]) = (None, self.indices);
        // No wall that blends moves further than this.
        let reach = grow + self.storage.space.teleport * (to - from) as f32 * self.fraction;
        for (id, wall) in self.storage.walls_at(self.place) {
            let abreast = (wall.center - sweep.origin)
                .dot(sweep.direction)
                .clamp(0.0, sweep.length);
            if sweep.at(abreast).distance(wall.center) <= 1.001 * (wall.half.length() + reach)
                && let Some(distance) = sweep.against_wall(&self.blend_wall(*id, wall))
            {
                (nearest, sweep.length) = (Some(distance), distance);
            }
        }
        nearest
    }

    fn blend_wall(&self, id: u32, older: &Wall) -> Wall {
        let [from, to] = self.indices;
        let wall_at = |index: usize| {
            let walls = self.storage.walls_at(self.storage.ring.place(index));
            let found = walls.binary_search_by_key(&id, |wall| wall.0).ok()?;
            Some(&walls[found].1)
        };
        let centre = |wall: &Wall| Vec3A::from(wall.center);
        let path = (from + 1..=to).filter_map(wall_at).map(centre);
        let mut wall = *older;
        if let Some(newer) = wall_at(to).filter(|newer| *newer != older)
            && self.is_continuous(centre(older), centre(newer), path)
        {
            let place = |wall: &Wall| Transform::new(wall.center, wall.rotation);
            let blended = place(older).blend(place(newer), self.fraction);
            (wall.center, wall.rotation) = (blended.position, blended.rotation);
        }
        wall
    }
}
