//! Recording a frame.

use std::ops::Range;

use fearless_simd::Simd;
use glam::Vec3A;
use lagswarm_base::geometry::{Transform, Wall};
use lagswarm_base::prefetch::prefetch_lines;
use lagswarm_base::time::Time;

use crate::body::{BodyHeader, Extent, PackedBounds};
use crate::config::{MAX_FRAMES, MAX_MOVING_WALLS, MAX_PLAYERS, MAX_SHAPES, SCALES};
use crate::frame_player::FramePlayer;
use crate::frame_ring::Frame;
use crate::lanes::{LANES, with_simd};
use crate::pack::{PoseFault, normalise, pack, pack_remainders};
use crate::record_error::RecordError;
use crate::storage::{Storage, window_mut};
use crate::walls::checked_wall;

/// Slots mostly come in order, so each one prefetches for a later one. Fetching a whole frame at
/// once would stall until most of it had come.
pub(crate) const SLOTS_AHEAD: usize = 12;

/// A frame being recorded. It joins the history when it is finished or dropped.
#[derive(Debug)]
pub struct FrameWriter<'a> {
    storage: &'a mut Storage,
    time: Time,
    place: usize,
    /// The cell of slot 0.
    first_cell: usize,
    /// The corners of the box around all anchors.
    low: Vec3A,
    high: Vec3A,
    /// The furthest that any player has moved, on each axis.
    moved: Vec3A,
    /// The furthest that any player reaches along the ground.
    reach: f32,
    moving_walls: usize,
    /// Every slot before this is taken, in this frame or in the one before it.
    first_unclaimed: usize,
    /// Every slot before this is taken in this frame.
    first_vacant: usize,
}

impl<'a> FrameWriter<'a> {
    /// Also gives the places that the ring had to add.
    pub(crate) fn begin(
        storage: &'a mut Storage,
        time: Time,
    ) -> Result<(Self, Range<usize>), RecordError> {
        if let Some(newest) = storage.ring.present().filter(|&newest| newest >= time) {
            return Err(RecordError::NotLater(newest));
        }
        // Frames that expire do not change the next one's place.
        let mut place = storage.ring.place(storage.ring.len());
        let first_cell = place * storage.room();
        let starts = [
            storage.slots.address(0),
            storage.headers.address(first_cell),
            storage.pose_address(first_cell),
        ];
        // One line of each table comes first, so that their addresses are translated side by side.
        starts.into_iter().for_each(prefetch_lines::<1>);
        storage.ring.prefetch();
        prefetch_lines::<1>(storage.rigs.as_ptr().cast());
        storage.grids.prefetch(place);
        starts
            .into_iter()
            .for_each(prefetch_lines::<{ SLOTS_AHEAD / 2 }>);
        storage.ring.expire(time);
        let (frames, mut added) = (storage.ring.len(), 0..0);
        if frames == MAX_FRAMES {
            return Err(RecordError::TooManyFrames);
        }
        if frames == storage.ring.frames.len() {
            if !storage.may_grow() {
                return Err(RecordError::TooLarge);
            }
            added = storage.lengthen((frames / 8 + 1).min(MAX_FRAMES - frames));
            place = added.start;
            storage.present = storage.ring.place(frames - 1) * storage.room();
        }
        storage.slots.begin_frame();
        let writer = Self {
            time,
            place,
            first_cell: place * storage.room(),
            low: Vec3A::MAX,
            high: Vec3A::MIN,
            moved: Vec3A::ZERO,
            reach: 0.0,
            moving_walls: 0,
            first_unclaimed: 0,
            first_vacant: 0,
            storage,
        };
        Ok((writer, added))
    }

    /// Records one player of rig 0: a transform for each of its shapes. `life` must change at each
    /// respawn.
    ///
    /// Positions are kept to 0.13 mm or better. In metres, those on a grid of 2⁻¹², and near-unit
    /// quaternions on a grid of 2⁻¹⁴, are kept exactly.
    ///
    /// # Errors
    /// If the pose is unusable or the player is already there. The rest of the frame is kept.
    #[inline]
    pub fn add(&mut self, id: u32, life: u32, boxes: &[Transform]) -> Result<(), RecordError> {
        self.add_player(&FramePlayer::new(id, life), boxes)
    }

    /// Like [`add`](Self::add), for a player who has another rig or scale, or has teleported.
    ///
    /// # Errors
    /// As for `add`, and if the rig or the scale is out of range.
    pub fn add_player(
        &mut self,
        player: &FramePlayer,
        shapes: &[Transform],
    ) -> Result<(), RecordError> {
        match with_simd!(self.storage.backend, simd => self.store(simd, player, shapes)) {
            Err(RecordError::Rotation(_)) => self.add_normalised(player, shapes),
            done => done,
        }
    }

    /// Records a wall that moves, such as a door. It blends with the wall of the same `id` in
    /// other frames, and keeps the older frame's size.
    ///
    /// # Errors
    /// If the wall is unusable or is already there. The rest of the frame is kept.
    pub fn add_wall(&mut self, id: u32, wall: Wall) -> Result<(), RecordError> {
        let wall = checked_wall(wall).ok_or(RecordError::Wall(id))?;
        let count = self.moving_walls;
        let walls = &self.storage.moving_walls.row(self.place)[..count];
        let Err(at) = walls.binary_search_by_key(&id, |wall| wall.0) else {
            return Err(RecordError::RepeatedWall(id));
        };
        if count == MAX_MOVING_WALLS {
            return Err(RecordError::TooManyWalls);
        }
        if count == self.storage.moving_walls.width {
            if !self.storage.may_grow() {
                return Err(RecordError::TooLarge);
            }
            self.storage.moving_walls.widen(count + count / 4 + 1);
        }
        let walls = self.storage.moving_walls.row_mut(self.place);
        walls.copy_within(at..count, at + 1);
        walls[at] = (id, wall);
        self.moving_walls += 1;
        Ok(())
    }

    /// Makes this frame the present.
    pub fn finish(self) {}

    #[cold]
    fn add_normalised(
        &mut self,
        player: &FramePlayer,
        shapes: &[Transform],
    ) -> Result<(), RecordError> {
        let mut normalised = [Transform::default(); MAX_SHAPES];
        let normalised = &mut normalised[..shapes.len()];
        normalised.copy_from_slice(shapes);
        normalise(normalised).map_err(|fault| pose_error(fault, player.id))?;
        self.store(fearless_simd::Fallback::new(), player, normalised)
    }

    #[inline(always)]
    fn store<S: Simd>(
        &mut self,
        simd: S,
        player: &FramePlayer,
        shapes: &[Transform],
    ) -> Result<(), RecordError> {
        let (id, given, rig) = (player.id, shapes.len(), self.checked_rig(player)?.0);
        if given != rig {
            return Err(RecordError::BoxCount { id, given, rig });
        }
        let slot = self.slot_for(id)?;
        let storage = &mut *self.storage;
        let start = (self.first_cell + slot) * storage.stride;
        prefetch_lines::<4>(storage.rows.address(start + 4 * storage.stride));
        let (model, rows) = (
            (&storage.space, &storage.rigs[player.rig]),
            window_mut(&mut storage.rows, start),
        );
        let packed = pack(
            simd,
            model,
            (player.scale, None),
            shapes,
            &mut storage.offsets,
            rows,
        );
        let (extent, reach) = packed.map_err(|fault| pose_error(fault, id))?;
        if storage.is_wide(extent.step) {
            storage.remainders.widen(storage.rows.width);
            let rows = window_mut(&mut storage.rows, start);
            pack_remainders(
                &extent,
                shapes,
                rows,
                window_mut(&mut storage.remainders, start),
            );
        }
        self.reach = if reach > self.reach {
            reach
        } else {
            self.reach
        };
        self.insert(
            slot,
            player,
            extent.anchor,
            PackedBounds::new(&extent, player.rig_and_mark()),
        );
        Ok(())
    }

    /// Packs the bounds of a player whose shapes have their centres in an upright cylinder.
    #[inline(never)]
    pub(crate) fn pack_bounds(
        &mut self,
        player: &FramePlayer,
        radius: f32,
        half_height: f32,
    ) -> Result<PackedBounds, RecordError> {
        let largest_radius = self.checked_rig(player)?.1 * player.scale;
        let half = self.storage.space.upright(radius, half_height);
        if !(self.storage.space.holds(half) && half.cmpge(Vec3A::ZERO).all()) {
            return Err(RecordError::Bounds(player.id));
        }
        let half = half + largest_radius;
        // Packing rounds the bounds up, and a pose may use all of that.
        self.reach = self
            .reach
            .max(radius + largest_radius + half.max_element() / 60.0);
        Ok(PackedBounds::new(
            &Extent::new(Vec3A::ZERO, half, half, 0.0),
            player.rig_and_mark(),
        ))
    }

    /// Records a player with bounds that were packed for this frame. Gives the player's cell.
    #[inline(always)]
    pub(crate) fn add_bounds(
        &mut self,
        player: &FramePlayer,
        center: Vec3A,
        bounds: PackedBounds,
    ) -> Result<usize, RecordError> {
        if !self.storage.space.holds(center) {
            return Err(RecordError::Bounds(player.id));
        }
        let slot = self.slot_for(player.id)?;
        self.insert(slot, player, center, bounds);
        Ok(self.first_cell + slot)
    }

    /// The slots that every frame has.
    #[inline(always)]
    pub(crate) fn room(&self) -> usize {
        self.storage.room()
    }

    /// Tells later frames and queries where to prefetch states from.
    #[inline(always)]
    pub(crate) fn note_states(&mut self, first: *const u8, size: usize) {
        self.storage.states = (first.addr(), size);
    }

    /// The number of shapes in the player's rig, and the radius of the largest.
    #[inline(always)]
    fn checked_rig(&self, player: &FramePlayer) -> Result<(usize, f32), RecordError> {
        let rig = self
            .storage
            .rigs
            .get(player.rig)
            .ok_or(RecordError::Rig(player.id))?;
        match SCALES.contains(&player.scale) {
            true => Ok((rig.len(), rig.largest_radius)),
            false => Err(RecordError::Scale(player.id)),
        }
    }

    #[inline(always)]
    fn slot_for(&mut self, id: u32) -> Result<usize, RecordError> {
        let slot = match self.storage.slots.expected(id) {
            Some(slot) => slot,
            None => self.find_slot(id)?,
        };
        prefetch_lines::<1>(self.storage.slots.address(slot + SLOTS_AHEAD));
        prefetch_lines::<1>(
            self.storage
                .headers
                .address(self.first_cell + slot + SLOTS_AHEAD),
        );
        match self.storage.slots.is_taken(slot) {
            false => Ok(slot),
            true => Err(RecordError::Repeated(id)),
        }
    }

    #[inline(never)]
    fn find_slot(&mut self, id: u32) -> Result<usize, RecordError> {
        let slot = match self.storage.slots.find(id) {
            Some(slot) => slot,
            None => {
                let slot = self.free_slot()?;
                self.storage.slots.assign(id, slot);
                slot
            }
        };
        self.storage.slots.expect(slot);
        Ok(slot)
    }

    /// A slot that nobody has had, or else that of an absent player, or else any that is vacant.
    fn free_slot(&mut self) -> Result<usize, RecordError> {
        let (used, room) = (self.storage.slots.len(), self.storage.room());
        if used < room {
            return Ok(used);
        }
        while self.first_unclaimed < room {
            let slot = self.first_unclaimed;
            let was_absent = self.storage.headers.items[self.storage.present + slot].is_vacant();
            if was_absent && !self.storage.slots.is_taken(slot) {
                return Ok(slot);
            }
            self.first_unclaimed += 1;
        }
        while self.first_vacant < room {
            // The last slots are the least likely to be claimed next.
            let slot = room - 1 - self.first_vacant;
            if !self.storage.slots.is_taken(slot) {
                return Ok(slot);
            }
            self.first_vacant += 1;
        }
        if room >= MAX_PLAYERS {
            return Err(RecordError::TooManyPlayers);
        }
        if !self.storage.may_grow() {
            return Err(RecordError::TooLarge);
        }
        self.storage.widen((room + room / 4 + 1).min(MAX_PLAYERS));
        (self.first_cell, self.first_vacant) = (self.place * self.storage.room(), 0);
        Ok(used)
    }

    #[inline(always)]
    fn insert(&mut self, slot: usize, player: &FramePlayer, anchor: Vec3A, bounds: PackedBounds) {
        let header = BodyHeader::new(player.id, player.life, anchor.extend(player.scale), bounds);
        self.storage.headers.items[self.first_cell + slot] = header;
        self.moved = self.moved.max(self.storage.slots.update(slot, &header));
        (self.low, self.high) = (
            self.low.min(header.anchor()),
            self.high.max(header.anchor()),
        );
    }
}

fn pose_error(fault: PoseFault, id: u32) -> RecordError {
    match fault {
        PoseFault::Position => RecordError::Position(id),
        PoseFault::Rotation => RecordError::Rotation(id),
    }
}

impl Drop for FrameWriter<'_> {
    fn drop(&mut self) {
        let storage = &mut *self.storage;
        storage.slots.end_frame(storage.headers.row_mut(self.place));
        let (space, slots) = (&storage.space, &storage.slots);
        let headers = &storage.headers.row(self.place)[..slots.len().next_multiple_of(LANES)];
        let grid = with_simd!(storage.backend, simd => {
            storage.grids.build(simd, self.place, space, headers, [self.low, self.high])
        });
        let moved = space.on_ground(self.moved).length().min(space.teleport);
        storage.total_movement += f64::from(moved);
        storage.present = self.first_cell;
        storage.ring.push(Frame {
            time: self.time,
            total_movement: storage.total_movement,
            reach: self.reach,
            evictions: slots.evictions,
            irregularities: slots.irregularities,
            moving_walls: self.moving_walls,
            grid,
        });
    }
}
