//! Everything that a history has recorded.
//!
//! A player in a frame has one *cell*: the frame's place times the room, plus the player's slot.
//! It indexes the headers, the rows, and the states of a history that poses on demand.

use std::ops::Range;

use glam::Vec3;
use lagswarm_base::geometry::Wall;

use crate::body::{self, BodyHeader, Rows, StoredBody, WINDOW};
use crate::config::{Config, ConfigError, MAX_BYTES};
use crate::frame_ring::FrameRing;
use crate::frame_table::FrameTable;
use crate::grid::Grids;
use crate::lanes::{LANES, SimdBackend};
use crate::pack::{Offsets, least_extent};
use crate::record_error::RecordError;
use crate::rig::Rig;
use crate::slot_table::SlotTable;
use crate::space::Space;

/// A wall that moves, with its id.
pub(crate) type MovingWall = (u32, Wall);

/// The fields that every query reads come first, so that they take few cache lines.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Storage {
    pub(crate) ring: FrameRing,
    pub(crate) space: Space,
    pub(crate) rigs: Vec<Rig>,
    /// The entries of `rows` for each cell. It is 0 if poses are not stored.
    pub(crate) stride: usize,
    /// The cell of slot 0 in the newest frame.
    pub(crate) present: usize,
    pub(crate) total_movement: f64,
    /// Of the sphere around the largest shape of any rig.
    pub(crate) largest_radius: f32,
    pub(crate) backend: SimdBackend,
    /// The address of the first cell's state, and a state's size. The address is only to prefetch.
    pub(crate) states: (usize, usize),
    pub(crate) grids: Grids,
    pub(crate) rows: FrameTable<i16>,
    pub(crate) moving_walls: FrameTable<MovingWall>,
    pub(crate) headers: FrameTable<BodyHeader>,
    pub(crate) slots: SlotTable,
    /// What rounding took from the rows of wide bodies. It has no width until there is one.
    pub(crate) remainders: FrameTable<i16>,
    pub(crate) offsets: Box<Offsets>,
}

impl Storage {
    /// It stores poses, unless it is given the size of a state.
    pub(crate) fn new(config: &Config, state_bytes: Option<usize>) -> Result<Self, ConfigError> {
        let space = Space::new(config);
        let rigs = config.all_rigs().map(|shapes| Rig::new(&shapes, &space));
        let rigs: Vec<_> = rigs.collect();
        let strides = rigs.iter().map(|rig| body::stride(rig.len()));
        // Without a number of players, nothing says how much memory is wanted.
        let frames = if config.players == 0 {
            2
        } else {
            config.frames()
        };
        let mut storage = Self {
            ring: FrameRing::new(config, frames),
            stride: strides.max().filter(|_| state_bytes.is_none()).unwrap_or(0),
            present: 0,
            total_movement: 0.0,
            largest_radius: rigs
                .iter()
                .map(|rig| rig.largest_radius)
                .fold(0.0, f32::max),
            backend: SimdBackend::choose(config.code_path),
            states: (0, state_bytes.unwrap_or(0)),
            grids: Grids::new(frames),
            rows: FrameTable::new(frames, WINDOW, 0),
            moving_walls: FrameTable::new(frames, 0, (0, Wall::new(Vec3::ZERO, Vec3::ZERO))),
            headers: FrameTable::new(frames, 0, BodyHeader::VACANT),
            slots: SlotTable::with_room(config.players.next_multiple_of(LANES)),
            remainders: FrameTable::new(frames, WINDOW, 0),
            offsets: Box::new(Offsets::ZERO),
            space,
            rigs,
        };
        let is_wide =
            storage.is_wide(least_extent(&storage.space, storage.largest_radius) / 32_767.0);
        // A failed allocation would end the process.
        let bytes = storage.bytes(config.players, config.moving_walls, is_wide);
        if bytes > MAX_BYTES {
            return Err(ConfigError::TooLarge(bytes.div_ceil(1 << 30)));
        }
        storage.widen(config.players);
        storage.moving_walls.widen(config.moving_walls);
        if is_wide {
            storage.remainders.widen(storage.rows.width);
        }
        Ok(storage)
    }

    /// About how much memory the frames take, with room for so many players and walls in each.
    fn bytes(&self, players: usize, walls: usize, has_remainders: bool) -> u64 {
        let rows = (self.stride * size_of::<i16>()) << u8::from(has_remainders);
        let player = (rows + size_of::<BodyHeader>() + self.states.1) as u64;
        let frame = players as u64 * player + (walls * size_of::<MovingWall>()) as u64;
        frame * self.ring.frames.len() as u64
    }

    /// The slots that each frame has.
    #[inline(always)]
    pub(crate) fn room(&self) -> usize {
        self.headers.width
    }

    /// Whether a body with this step keeps remainders.
    #[inline(always)]
    pub(crate) fn is_wide(&self, step: f32) -> bool {
        step > self.space.max_narrow_step
    }

    /// The address of a cell's rows, or else of its state.
    #[inline(always)]
    pub(crate) fn pose_address(&self, cell: usize) -> *const u8 {
        match self.stride {
            0 => self.state_address(cell),
            stride => self.rows.address(cell * stride),
        }
    }

    #[inline(always)]
    pub(crate) fn state_address(&self, cell: usize) -> *const u8 {
        std::ptr::without_provenance(self.states.0.wrapping_add(cell * self.states.1))
    }

    /// Whether it may grow by half.
    pub(crate) fn may_grow(&self) -> bool {
        self.bytes(
            self.room(),
            self.moving_walls.width,
            self.remainders.width > 0,
        ) * 3
            / 2
            <= MAX_BYTES
    }

    /// Gives every frame room for remainders, which about doubles it.
    #[cold]
    pub(crate) fn add_remainders(&mut self) -> Result<(), RecordError> {
        if self.bytes(self.room(), self.moving_walls.width, true) > MAX_BYTES {
            return Err(RecordError::TooLarge);
        }
        self.remainders.widen(self.rows.width);
        Ok(())
    }

    /// Gives every frame room for at least so many players.
    #[cold]
    pub(crate) fn widen(&mut self, players: usize) {
        let room = players.next_multiple_of(LANES);
        self.present = self.present / self.room().max(1) * room;
        self.headers.widen(room);
        self.grids.widen(room);
        self.rows.widen(room * self.stride);
        if self.remainders.width > 0 {
            self.remainders.widen(room * self.stride);
        }
    }

    /// Adds places for frames to a full ring, and gives them.
    #[cold]
    pub(crate) fn lengthen(&mut self, count: usize) -> Range<usize> {
        let places = self.ring.grow(count);
        self.headers.insert_frames(&places);
        self.grids.insert_frames(&places);
        self.rows.insert_frames(&places);
        self.remainders.insert_frames(&places);
        self.moving_walls.insert_frames(&places);
        places
    }

    /// The stored pose in a cell, whose header the caller has.
    #[inline(always)]
    pub(crate) fn body<'a>(&'a self, cell: usize, header: &'a BodyHeader) -> StoredBody<'a> {
        let start = cell * self.stride;
        StoredBody {
            header,
            rows: window(&self.rows, start),
            remainders: (self.is_wide(header.step())).then(|| window(&self.remainders, start)),
        }
    }

    /// The slot of a player in the frame at `place`, where `usual` is the slot that they had when
    /// `evictions` was the count.
    pub(crate) fn find(
        &self,
        place: usize,
        id: u32,
        usual: Option<usize>,
        evictions: u32,
    ) -> Option<usize> {
        let headers = self.headers.row(place);
        let usual = usual.filter(|&slot| headers[slot].is_player(id));
        if usual.is_some() || self.ring.frames[place].evictions == evictions {
            return usual;
        }
        headers.iter().position(|header| header.is_player(id))
    }

    /// The walls that move, in the frame at `place`, in order of id.
    pub(crate) fn walls_at(&self, place: usize) -> &[MovingWall] {
        &self.moving_walls.row(place)[..self.ring.frames[place].moving_walls]
    }
}

const HAS_WINDOW: &str = "a window is kept to spare after the last body";

#[inline(always)]
fn window(table: &FrameTable<i16>, start: usize) -> &Rows {
    table.items[start..start + WINDOW]
        .as_array()
        .expect(HAS_WINDOW)
}

#[inline(always)]
pub(crate) fn window_mut(table: &mut FrameTable<i16>, start: usize) -> &mut Rows {
    table.items[start..start + WINDOW]
        .as_mut_array()
        .expect(HAS_WINDOW)
}
