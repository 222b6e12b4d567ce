//! Each frame's broad-phase grid: every player's anchor on the ground, in 16 bits an axis.
//!
//! In a large match the players are sorted into cells, row by row, so the part of a row that a
//! shot crosses is one run of blocks. A block of eight is compared with the shot's path at once.

use std::ops::Range;

use fearless_simd::{Simd, f32x8, i32x8, prelude::*};
use glam::{Vec2, Vec3A};
use lagswarm_base::prefetch::prefetch_lines;

use crate::body::BodyHeader;
use crate::frame_table::FrameTable;
use crate::lanes::{Bits, LANES, joined, transpose};
use crate::shape::Axis;
use crate::space::Space;

/// Up to this many players, comparing them all is cheaper than sorting them.
pub(crate) const MAX_UNSORTED: usize = 128;
/// One lane for each row finds every run at once.
const ROWS: usize = LANES;
const COLUMNS: usize = 16;
const CELLS: usize = ROWS * COLUMNS;
/// The grid is this many units across, with zero in the middle.
const UNITS: f32 = 65_536.0;
/// More than rounding to units and unpacking can move a place.
const ROUNDING_UNITS: f32 = 4.0;
/// Blocks whose comparisons fill one mask.
const BLOCKS_PER_MASK: usize = 8;
/// The most slots that one step of a scan gives.
pub(crate) const SLOTS_PER_STEP: usize = BLOCKS_PER_MASK * LANES;

#[derive(Clone, Copy, Debug)]
#[repr(align(16))]
pub(crate) struct Block {
    /// z above x.
    places: [i32; LANES],
    /// Each player's slot in the frame.
    slots: [u16; LANES],
}

const EMPTY: Block = Block {
    places: [0; LANES],
    slots: [0; LANES],
};

/// How one frame's grid lies in the world.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct GridLayout {
    centre: Vec2,
    /// The grid's units in one of the world's.
    scale: f32,
    blocks: u16,
}

/// One frame's blocks and, if they are sorted, where each cell's players begin and the last end.
pub(crate) type Grid<'a> = (&'a [Block], Option<&'a [u16; CELLS + 1]>);

#[derive(Debug)]
pub(crate) struct Grids {
    blocks: FrameTable<Block>,
    starts: FrameTable<u16>,
    /// Room for a large match's blocks before they are sorted.
    unsorted: Vec<Block>,
}

impl Grids {
    pub(crate) fn new(frames: usize) -> Self {
        Self {
            blocks: FrameTable::new(frames, 0, EMPTY),
            starts: FrameTable::new(frames, 0, 0),
            unsorted: Vec::new(),
        }
    }

    pub(crate) fn widen(&mut self, room: usize) {
        self.blocks.widen(room / LANES);
        if room > MAX_UNSORTED {
            self.starts.widen(CELLS + 1);
            self.unsorted.resize(room / LANES, EMPTY);
        }
    }

    pub(crate) fn insert_frames(&mut self, places: &Range<usize>) {
        self.blocks.insert_frames(places);
        self.starts.insert_frames(places);
    }

    #[inline(always)]
    pub(crate) fn of(&self, place: usize, layout: &GridLayout) -> Grid<'_> {
        let blocks = &self.blocks.items[place * self.blocks.width..][..layout.blocks.into()];
        let is_sorted = blocks.len() > MAX_UNSORTED / LANES;
        (
            blocks,
            is_sorted
                .then(|| self.starts.row(place).first_chunk())
                .flatten(),
        )
    }

    /// Prefetches what is read first: the cells' starts, or the blocks of 64 players.
    #[inline(always)]
    pub(crate) fn prefetch(&self, place: usize) {
        prefetch_lines::<6>(match self.starts.width {
            0 => self.blocks.address(place * self.blocks.width),
            width => self.starts.address(place * width),
        });
    }

    /// Fits a frame's grid to the box around its anchors, and puts the players on it. Vacant slots
    /// end up in a corner, where few shots go.
    #[inline(always)]
    pub(crate) fn build<S: Simd>(
        &mut self,
        simd: S,
        place: usize,
        space: &Space,
        headers: &[BodyHeader],
        [low, high]: [Vec3A; 2],
    ) -> GridLayout {
        if low.x > high.x {
            return GridLayout::default();
        }
        let (low, high) = (space.on_ground(low), space.on_ground(high));
        let centre = Vec2::midpoint(low, high);
        let scale = UNITS / ((high - low).max_element() + space.metre);
        let (count, is_sorted) = (headers.len() / LANES, headers.len() > MAX_UNSORTED);
        let blocks = match is_sorted {
            true => &mut self.unsorted[..],
            false => self.blocks.row_mut(place),
        };
        let mut slots = [0, 1, 2, 3, 4, 5, 6, 7];
        for (block, headers) in blocks.iter_mut().zip(headers.as_chunks::<LANES>().0) {
            let mut anchors = [f32x8::splat(simd, 0.0); 4];
            for (lane, anchors) in anchors.iter_mut().enumerate() {
                *anchors = joined(simd, headers[lane].place, headers[lane + 4].place);
            }
            let [x, y, z, _] = transpose(simd, anchors);
            let x = in_units(
                if space.axes[0] == Axis::X { x } else { y },
                centre.x,
                scale,
            );
            let z = in_units(
                if space.axes[1] == Axis::Z { z } else { y },
                centre.y,
                scale,
            );
            let places = ((z << 16) | (x & 0xFFFF)).to_array();
            *block = Block { places, slots };
            slots = slots.map(|slot| slot + LANES as u16);
        }
        if is_sorted {
            let (sorted, starts) = (self.blocks.row_mut(place), self.starts.row_mut(place));
            sort(&self.unsorted[..count], sorted, starts);
        }
        GridLayout {
            centre,
            scale,
            blocks: count as u16,
        }
    }
}

/// A counting sort by cell. Vacant slots go along as if they were players.
fn sort(unsorted: &[Block], sorted: &mut [Block], starts: &mut [u16]) {
    let cell = |place: i32| {
        let unsigned = place as u32 ^ 0x8000_8000;
        (unsigned >> 29) as usize * COLUMNS + (unsigned >> 12) as usize % COLUMNS
    };
    let mut next = [0_u16; CELLS + 1];
    for block in unsorted {
        (block.places.into_iter()).for_each(|place| next[cell(place) + 1] += 1);
    }
    for cell in 1..next.len() {
        next[cell] += next[cell - 1];
    }
    starts.copy_from_slice(&next);
    for block in unsorted {
        for (place, slot) in block.places.into_iter().zip(block.slots) {
            let to = usize::from(next[cell(place)]);
            next[cell(place)] += 1;
            let block = &mut sorted[to / LANES];
            (block.places[to % LANES], block.slots[to % LANES]) = (place, slot);
        }
    }
}

#[inline(always)]
fn in_units<S: Simd>(coordinates: f32x8<S>, centre: f32, scale: f32) -> i32x8<S> {
    ((coordinates - centre) * scale).max(-UNITS / 2.0).to_int()
}

/// The strip of a grid in which an anchor must lie for a shot to touch its player, in the grid's
/// units.
#[derive(Clone, Copy)]
pub(crate) struct Corridor {
    middle: Vec2,
    /// Of unit length.
    along: Vec2,
    half_length: f32,
    /// To each side, and past each end.
    width: f32,
}

impl Corridor {
    /// Around the path from `origin` to `origin + flat * length`.
    #[inline(always)]
    pub(crate) fn new(
        grid: &GridLayout,
        origin: Vec2,
        flat: Vec2,
        length: f32,
        width: f32,
    ) -> Self {
        let scale = grid.scale;
        let flat_length = flat.length();
        Self {
            middle: (origin - grid.centre + flat * (0.5 * length)) * scale,
            along: if flat_length > 1e-10 {
                flat / flat_length
            } else {
                Vec2::X
            },
            half_length: 0.5 * length * flat_length * scale,
            width: width * scale + ROUNDING_UNITS,
        }
    }

    /// A bit for each of up to eight blocks' players who is inside.
    #[inline(always)]
    fn holds<S: Simd>(&self, simd: S, blocks: &[Block]) -> u64 {
        // Each half of a place is read as the top of a whole number, so it is `UNITS` too large.
        let along = self.along / UNITS;
        let (across, lengthwise) = (
            self.middle.perp_dot(self.along),
            self.middle.dot(self.along),
        );
        let mut mask = 0;
        for block in blocks.iter().rev() {
            let places = i32x8::load_array_ref(simd, &block.places);
            let (x, z): (f32x8<S>, f32x8<S>) = ((places << 16).to_float(), places.to_float());
            let beside = x.mul_add(along.y, z.mul_add(-along.x, -across)).abs();
            let beyond =
                x.mul_add(along.x, z.mul_add(along.y, -lengthwise)).abs() - self.half_length;
            mask = (mask << LANES) | beside.max(beyond).simd_le(self.width).to_bitmask();
        }
        mask
    }

    /// A bit for each row that it crosses, and the first and last column that it touches in each.
    #[inline(always)]
    fn cells<S: Simd>(&self, simd: S) -> (Bits, i32x8<S>, i32x8<S>) {
        const ROW_UNITS: f32 = UNITS / ROWS as f32;
        let rows = f32x8::load_array(simd, [-3.5, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 3.5]);
        let per_unit = self.along.y.abs().max(1e-9).copysign(self.along.y).recip();
        let at_row = (rows * ROW_UNITS - self.middle.y) * per_unit;
        let in_row = (0.5 * ROW_UNITS + self.width) * per_unit.abs();
        let enters = (at_row - in_row).max(-self.half_length);
        let leaves = (at_row + in_row).min(self.half_length);
        let (from, to) = (enters * self.along.x, leaves * self.along.x);
        let first = column(from.min(to) + (self.middle.x - self.width));
        let last = column(from.max(to) + (self.middle.x + self.width));
        (Bits(enters.simd_le(leaves).to_bitmask()), first, last)
    }
}

#[inline(always)]
fn column<S: Simd>(x: f32x8<S>) -> i32x8<S> {
    let columns = x * (COLUMNS as f32 / UNITS) + COLUMNS as f32 / 2.0;
    columns.max(0.0).min((COLUMNS - 1) as f32).to_int()
}

/// A run of blocks for each row. It is kept outside the scan, which can then live in registers.
pub(crate) type Runs = [Range<u16>; ROWS];

/// Walks the players inside a corridor.
pub(crate) struct Scan<'a> {
    blocks: &'a [Block],
    path: Corridor,
    /// Runs of blocks, and a bit for each that is yet to be begun.
    runs: &'a mut Runs,
    waiting: Bits,
    run: &'a [Block],
    /// How many players have been compared with the corridor, in whole blocks.
    pub(crate) players: usize,
}

impl<'a> Scan<'a> {
    #[inline(always)]
    pub(crate) fn new<S: Simd>(
        simd: S,
        (blocks, starts): Grid<'a>,
        path: Corridor,
        runs: &'a mut Runs,
    ) -> Self {
        let mut scan = Self {
            blocks,
            path,
            runs,
            waiting: Bits(0),
            run: blocks,
            players: 0,
        };
        if let Some(starts) = starts {
            let (rows, first, last) = path.cells(simd);
            let mut end = 0;
            for row in rows.map(|row| row % ROWS) {
                let from = starts[row * COLUMNS + first[row] as usize % COLUMNS];
                let to = starts[row * COLUMNS + last[row] as usize % COLUMNS + 1];
                // A block may hold players of two rows, and is compared once.
                let start = (from / LANES as u16).max(end);
                end = to.div_ceil(LANES as u16).max(start);
                scan.runs[row] = start..end;
                prefetch_lines::<3>(blocks.as_ptr().wrapping_add(start.into()).cast());
            }
            (scan.waiting, scan.run) = (rows, &[]);
        }
        scan
    }

    #[inline(always)]
    pub(crate) fn is_done(&self) -> bool {
        self.run.is_empty() && self.waiting.0 == 0
    }

    /// Gives `visit` the next slots, which may be vacant.
    #[inline(always)]
    pub(crate) fn step<S: Simd>(&mut self, simd: S, mut visit: impl FnMut(u16)) {
        if self.run.is_empty()
            && let Some(row) = self.waiting.next()
        {
            let run = &self.runs[row % ROWS];
            self.run = &self.blocks[run.start.into()..run.end.into()];
        }
        let compared;
        (compared, self.run) = self.run.split_at(self.run.len().min(BLOCKS_PER_MASK));
        self.players += compared.len() * LANES;
        for bit in Bits(self.path.holds(simd, compared)) {
            visit(compared[bit / LANES].slots[bit % LANES]);
        }
    }
}
