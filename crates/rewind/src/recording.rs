//! What the storage does to begin and end a frame, and to find room in it.

use std::ops::Range;

use lagswarm_base::geometry::Wall;
use lagswarm_base::prefetch::prefetch_lines;
use lagswarm_base::time::Time;

use crate::config::{MAX_FRAMES, MAX_MOVING_WALLS, MAX_PLAYERS};
use crate::frame_ring::Frame;
use crate::lanes::{LANES, with_simd};
use crate::record_error::RecordError;
use crate::slot_table::SLOTS_AHEAD;
use crate::storage::Storage;
use crate::walls::checked_wall;

impl Storage {
    /// The place of the frame being recorded, or of the next one.
    #[inline(always)]
    pub(crate) fn open_place(&self) -> usize {
        self.ring.place(self.ring.len())
    }

    /// Makes room for a frame. Gives the places that the ring had to add.
    pub(crate) fn begin_frame(&mut self, time: Time) -> Result<Range<usize>, RecordError> {
        if let Some(newest) = self.ring.present().filter(|&newest| newest >= time) {
            return Err(RecordError::NotLater(newest));
        }
        // Frames that expire do not change the next one's place.
        let place = self.open_place();
        let first_cell = place * self.room();
        let addresses = |slot: usize| {
            [
                self.slots.address(slot),
                self.headers.address(first_cell + slot),
                self.pose_address(first_cell + slot),
            ]
        };
        let (starts, ends) = (
            addresses(0),
            addresses(self.slots.len().saturating_sub(LANES)),
        );
        // One line of each table comes first, so that their addresses are translated side by side.
        starts.into_iter().for_each(prefetch_lines::<1>);
        self.ring.prefetch();
        self.grids.prefetch(place);
        starts
            .into_iter()
            .for_each(prefetch_lines::<{ SLOTS_AHEAD / 2 }>);
        // Those who joined last have the last slots, but may come anywhere in the order.
        ends.into_iter().for_each(prefetch_lines::<4>);
        self.ring.expire_oldest(time);
        let (frames, mut added) = (self.ring.len(), 0..0);
        if frames == MAX_FRAMES {
            return Err(RecordError::TooManyFrames);
        }
        if frames == self.ring.frames.len() {
            if !self.may_grow() {
                return Err(RecordError::TooLarge);
            }
            added = self.lengthen((frames / 8 + 1).min(MAX_FRAMES - frames));
            self.present = self.ring.place(frames - 1) * self.room();
        }
        self.slots.begin_frame();
        Ok(added)
    }

    /// The slot of a player who has not come in the usual order. It may add room to every frame.
    #[cold]
    pub(crate) fn find_slot(&mut self, id: u32) -> Result<usize, RecordError> {
        let slot = match self.slots.find(id) {
            Some(slot) if self.slots.is_taken(slot) => return Err(RecordError::Repeated(id)),
            Some(slot) => slot,
            None => {
                let last = &self.headers.items[self.present..][..self.room()];
                let slot = self
                    .slots
                    .free_slot(last)
                    .map_or_else(|| self.add_slots(), Ok)?;
                self.slots.assign(id, slot);
                slot
            }
        };
        self.slots.expect(slot);
        Ok(slot)
    }

    /// Gives the first of the new slots.
    fn add_slots(&mut self) -> Result<usize, RecordError> {
        let room = self.room();
        if room >= MAX_PLAYERS {
            return Err(RecordError::TooManyPlayers);
        }
        if !self.may_grow() {
            return Err(RecordError::TooLarge);
        }
        self.widen((room + room / 4 + 1).min(MAX_PLAYERS));
        Ok(room)
    }

    /// Adds a wall to the frame being recorded, which has `count` so far.
    pub(crate) fn add_wall(
        &mut self,
        count: usize,
        id: u32,
        wall: Wall,
    ) -> Result<(), RecordError> {
        let (wall, place) = (
            checked_wall(wall).ok_or(RecordError::Wall(id))?,
            self.open_place(),
        );
        let walls = &self.moving_walls.row(place)[..count];
        let Err(at) = walls.binary_search_by_key(&id, |wall| wall.0) else {
            return Err(RecordError::RepeatedWall(id));
        };
        if count == MAX_MOVING_WALLS {
            return Err(RecordError::TooManyWalls);
        }
        if count == self.moving_walls.width {
            if !self.may_grow() {
                return Err(RecordError::TooLarge);
            }
            self.moving_walls.widen(count + count / 4 + 1);
        }
        let walls = self.moving_walls.row_mut(place);
        walls.copy_within(at..count, at + 1);
        walls[at] = (id, wall);
        Ok(())
    }

    /// Makes the frame being recorded the present. Its players have at most this `reach`.
    pub(crate) fn end_frame(&mut self, time: Time, reach: f32, moving_walls: usize) {
        let (place, space) = (self.open_place(), &self.space);
        let (grid, moved) = with_simd!(self.backend, simd => {
            let headers = &mut self.headers.row_mut(place)[..self.slots.len().next_multiple_of(LANES)];
            let anchors = self.slots.end_frame(headers);
            (self.grids.build(simd, place, space, headers, [anchors.low, anchors.high]), anchors.moved)
        });
        let moved = space.on_ground(moved).length().min(space.teleport);
        self.total_movement += f64::from(moved);
        self.present = place * self.room();
        self.ring.push(Frame {
            time,
            total_movement: self.total_movement,
            reach,
            evictions: self.slots.evictions,
            irregularities: self.slots.irregularities,
            moving_walls,
            grid,
        });
    }
}
