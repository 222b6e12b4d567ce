//! Recording a frame.

use fearless_simd::Simd;
use glam::Vec3A;
use lagswarm_base::geometry::{Transform, Wall};
use lagswarm_base::prefetch::prefetch_lines;
use lagswarm_base::time::Time;

use crate::body::{BodyHeader, PackedBounds};
use crate::config::MAX_SHAPES;
use crate::frame_player::FramePlayer;
use crate::lanes::with_simd;
use crate::pack::{PoseFault, normalise, pack, pack_remainders};
use crate::packed_size::{PackedSize, size_key};
use crate::record_error::RecordError;
use crate::shape::Cylinder;
use crate::slot_table::prefetch_ahead;
use crate::storage::{Storage, window_mut};

/// A frame being recorded. It joins the history when it is finished or dropped.
#[derive(Debug)]
pub struct FrameWriter<'a> {
    pub(crate) storage: &'a mut Storage,
    time: Time,
    /// The cell of slot 0.
    first_cell: usize,
    /// The slot that is likely to come next.
    expected: usize,
    /// The furthest that any player reaches along the ground.
    reach: f32,
    moving_walls: usize,
}

impl<'a> FrameWriter<'a> {
    /// The storage must have begun the frame.
    #[inline(always)]
    pub(crate) fn new(storage: &'a mut Storage, time: Time) -> Self {
        Self {
            time,
            first_cell: storage.open_place() * storage.room(),
            expected: storage.slots.expected(),
            reach: 0.0,
            moving_walls: 0,
            storage,
        }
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
    #[inline]
    pub fn add_wall(&mut self, id: u32, wall: Wall) -> Result<(), RecordError> {
        self.storage.add_wall(self.moving_walls, id, wall)?;
        self.moving_walls += 1;
        Ok(())
    }

    /// Makes this frame the present.
    #[inline]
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
        let (id, given, rig) = (
            player.id,
            shapes.len(),
            player.rig_in(&self.storage.rigs)?.len(),
        );
        if given != rig {
            return Err(RecordError::BoxCount { id, given, rig });
        }
        let cell = self.cell_for(id, |_| ())?;
        let storage = &mut *self.storage;
        let start = cell * storage.stride;
        prefetch_lines::<4>(storage.rows.address(start + 4 * storage.stride));
        let (model, rows) = (
            (&storage.space, &storage.rigs[player.rig]),
            window_mut(&mut storage.rows, start),
        );
        let packed = pack(
            simd,
            model,
            player.scale,
            shapes,
            &mut storage.offsets,
            rows,
        );
        let (extent, reach) = packed.map_err(|fault| pose_error(fault, id))?;
        if storage.is_wide(extent.step) {
            if storage.remainders.width == 0 {
                storage.add_remainders()?;
            }
            let rows = window_mut(&mut storage.rows, start);
            pack_remainders(
                &extent,
                shapes,
                rows,
                window_mut(&mut storage.remainders, start),
            );
        }
        self.insert(
            player,
            extent.anchor,
            (
                PackedBounds::new(simd, &extent, player.rig_and_mark()),
                reach,
            ),
        );
        Ok(())
    }

    /// Finds the cell that [`insert`](Self::insert) will fill. `widen` gets the slots that every
    /// frame has, whenever that may have changed.
    #[inline(always)]
    pub(crate) fn cell_for(
        &mut self,
        id: u32,
        mut widen: impl FnMut(usize),
    ) -> Result<usize, RecordError> {
        let storage = &mut *self.storage;
        while !storage.slots.awaits(self.expected, id) {
            self.expected = storage.find_slot(id)?;
            self.first_cell = storage.open_place() * storage.room();
            widen(storage.room());
        }
        Ok(self.first_cell + self.expected)
    }

    /// Records a player whose bounds `reach` so far along the ground.
    #[inline(always)]
    pub(crate) fn insert(
        &mut self,
        player: &FramePlayer,
        anchor: Vec3A,
        (bounds, reach): (PackedBounds, f32),
    ) {
        let (storage, slot) = (&mut *self.storage, self.expected);
        let header = &mut storage.headers.items[self.first_cell + slot];
        prefetch_ahead(header);
        *header = BodyHeader::new(player.id, player.life, anchor.extend(player.scale), bounds);
        self.expected = storage.slots.take(slot, player, anchor);
        self.reach = if reach > self.reach {
            reach
        } else {
            self.reach
        };
    }

    /// Records the `players` who come in the usual order, are unchanged and have this `size`, and
    /// gives the first who is not such. It spares each of them most of what `insert` does.
    #[inline(always)]
    pub(crate) fn insert_usual<S>(
        &mut self,
        size: PackedSize,
        states: &mut [S],
        mut players: impl Iterator<Item = (FramePlayer, Cylinder, S)>,
    ) -> Option<(FramePlayer, Cylinder, S)> {
        let Storage {
            space,
            slots,
            headers,
            ..
        } = &mut *self.storage;
        let (space, mut slots, mut slot) = (*space, slots.fixed(), self.expected);
        let headers = &mut headers.items[self.first_cell..][..slots.len()];
        let states = &mut states[self.first_cell..][..slots.len()];
        self.reach = self.reach.max(size.reach);
        let unusual = loop {
            let Some((player, bounds, state)) = players.next() else {
                break None;
            };
            let center = Vec3A::from(bounds.center);
            let fits = size.key == size_key(&player, &bounds) && space.holds(center);
            let Some(next) = fits.then(|| slots.take_usual(slot, &player)).flatten() else {
                break Some((player, bounds, state));
            };
            prefetch_ahead(&headers[slot]);
            prefetch_ahead(&states[slot]);
            headers[slot] = BodyHeader::new(
                player.id,
                player.life,
                center.extend(player.scale),
                size.bounds,
            );
            states[slot] = state;
            slot = next;
        };
        self.expected = slot;
        unusual
    }
}

fn pose_error(fault: PoseFault, id: u32) -> RecordError {
    match fault {
        PoseFault::Position => RecordError::Position(id),
        PoseFault::Rotation => RecordError::Rotation(id),
    }
}

impl Drop for FrameWriter<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.storage
            .end_frame(self.time, self.reach, self.moving_walls);
    }
}
