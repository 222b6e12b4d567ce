//! A frame's broad-phase grid: each player's anchor in the horizontal plane, in 16 bits an axis.
//!
//! In a large match the players are sorted into cells, row by row, so the part of a row that a
//! shot crosses is one run of blocks. A block of eight is compared with the shot's path at once.

use std::ops::Range;

use fearless_simd::{Simd, f32x8, i32x8, prelude::*};
use glam::{Vec2, Vec3A, Vec3Swizzles};

use crate::lanes::{Bits, LANES, prefetch_lines};

/// Up to this many players, comparing them all is cheaper than sorting them.
const MAX_UNSORTED: usize = 128;
/// One lane for each row finds every run at once.
const ROWS: usize = LANES;
const COLUMNS: usize = 16;
/// The grid is this many units across, with zero in the middle.
const UNITS: f32 = 65_536.0;
/// More than rounding to units and unpacking can move a place.
const ROUNDING_UNITS: f32 = 4.0;
/// Blocks whose comparisons fill one mask.
const BLOCKS_PER_MASK: usize = 8;

#[derive(Clone, Copy, Debug)]
#[repr(align(16))]
struct Block {
    /// z above x.
    places: [i32; LANES],
    /// Each player's slot in the frame. No frame has the slot that unused lanes name.
    slots: [u16; LANES],
}

const EMPTY: Block = Block {
    places: [0; LANES],
    slots: [u16::MAX; LANES],
};

/// Eight places before they are rounded.
#[derive(Clone, Copy, Debug)]
struct ExactBlock {
    xs: [f32; LANES],
    zs: [f32; LANES],
    slots: [u16; LANES],
}

/// The places of a frame's players as they are recorded.
#[derive(Debug)]
pub(crate) struct Places {
    blocks: Vec<ExactBlock>,
    players: usize,
    low: Vec3A,
    high: Vec3A,
    /// Room for a large match's blocks before they are sorted.
    unsorted: Vec<Block>,
}

impl Places {
    pub(crate) fn with_room(players: usize) -> Self {
        Self {
            blocks: Vec::with_capacity(players.div_ceil(LANES)),
            players: 0,
            low: Vec3A::MAX,
            high: Vec3A::MIN,
            unsorted: Vec::with_capacity(players.div_ceil(LANES)),
        }
    }

    pub(crate) fn clear(&mut self) {
        self.blocks.clear();
        (self.players, self.low, self.high) = (0, Vec3A::MAX, Vec3A::MIN);
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, anchor: Vec3A, slot: u16) {
        let lane = self.players % LANES;
        if lane == 0 {
            self.blocks.push(ExactBlock {
                xs: [f32::MIN; LANES],
                zs: [f32::MIN; LANES],
                slots: EMPTY.slots,
            });
        }
        let block = &mut self.blocks[self.players / LANES];
        (block.xs[lane], block.zs[lane], block.slots[lane]) = (anchor.x, anchor.z, slot);
        (self.low, self.high) = (self.low.min(anchor), self.high.max(anchor));
        self.players += 1;
    }
}

#[derive(Debug, Default)]
pub(crate) struct Grid {
    centre: Vec2,
    units_per_metre: f32,
    blocks: Vec<Block>,
    /// Where each cell's players begin, and then where the last cell's end. Empty if unsorted.
    starts: Vec<u16>,
}

impl Grid {
    pub(crate) fn with_room(players: usize) -> Self {
        let cells = if players > MAX_UNSORTED {
            ROWS * COLUMNS + 1
        } else {
            0
        };
        Self {
            blocks: Vec::with_capacity(players.div_ceil(LANES)),
            starts: Vec::with_capacity(cells),
            ..Self::default()
        }
    }

    /// Fits the grid to the players, and puts them on it.
    #[inline(always)]
    pub(crate) fn build<S: Simd>(&mut self, simd: S, places: &mut Places) {
        let (low, high) = if places.players == 0 {
            Default::default()
        } else {
            (places.low.xz(), places.high.xz())
        };
        let (centre, scale) = (
            Vec2::midpoint(low, high),
            UNITS / ((high - low).max_element() + 1.0),
        );
        (self.centre, self.units_per_metre) = (centre, scale);
        self.blocks.clear();
        self.starts.clear();
        let is_large = places.players > MAX_UNSORTED;
        let blocks = if is_large {
            &mut places.unsorted
        } else {
            &mut self.blocks
        };
        blocks.clear();
        for exact in &places.blocks {
            let (x, z) = (
                in_units(simd, &exact.xs, centre.x, scale),
                in_units(simd, &exact.zs, centre.y, scale),
            );
            blocks.push(Block {
                places: ((z << 16) | (x & 0xFFFF)).to_array(),
                slots: exact.slots,
            });
        }
        if is_large {
            self.sort(&places.unsorted);
        }
    }

    /// A counting sort by cell. Unused lanes go along as if they were players.
    fn sort(&mut self, unsorted: &[Block]) {
        let cell = |place: i32| {
            let unsigned = place as u32 ^ 0x8000_8000;
            (unsigned >> 29) as usize * COLUMNS + (unsigned >> 12) as usize % COLUMNS
        };
        self.blocks.resize(unsorted.len(), EMPTY);
        let mut next = [0_u16; ROWS * COLUMNS + 1];
        for block in unsorted {
            block
                .places
                .into_iter()
                .for_each(|place| next[cell(place) + 1] += 1);
        }
        for cell in 1..next.len() {
            next[cell] += next[cell - 1];
        }
        self.starts.extend(next);
        let sorted = &mut self.blocks[..];
        for block in unsorted {
            for (place, slot) in block.places.into_iter().zip(block.slots) {
                let to = usize::from(next[cell(place)]);
                next[cell(place)] += 1;
                let block = &mut sorted[to / LANES];
                (block.places[to % LANES], block.slots[to % LANES]) = (place, slot);
            }
        }
    }

    /// Prefetches the memory that `build` will write first.
    #[inline(always)]
    pub(crate) fn prefetch<S: Simd>(&self, simd: S) {
        prefetch_lines::<S, 6>(simd, self.blocks.as_ptr().cast());
    }
}

/// Unused lanes end up in a corner, where few shots go.
#[inline(always)]
fn in_units<S: Simd>(simd: S, metres: &[f32; LANES], centre: f32, scale: f32) -> i32x8<S> {
    let units = (f32x8::load_array_ref(simd, metres) - centre) * scale;
    units.max(-UNITS / 2.0).to_int()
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
    /// Around the path from `origin` to `origin + direction * length`.
    #[inline(always)]
    pub(crate) fn new(
        grid: &Grid,
        origin: Vec3A,
        direction: Vec3A,
        length: f32,
        width: f32,
    ) -> Self {
        let (flat, scale) = (direction.xz(), grid.units_per_metre);
        let flat_length = flat.length();
        Self {
            middle: (origin.xz() - grid.centre + flat * (0.5 * length)) * scale,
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

/// Walks the players inside a corridor.
pub(crate) struct Scan<'a> {
    blocks: &'a [Block],
    path: Corridor,
    /// Runs of blocks, and a bit for each that is yet to be begun.
    runs: [Range<u16>; ROWS],
    waiting: Bits,
    run: &'a [Block],
    /// The blocks last compared, and those of their players who are yet to be given.
    compared: &'a [Block],
    found: Bits,
    /// How many players have been compared with the corridor, in whole blocks.
    pub(crate) players: usize,
}

impl<'a> Scan<'a> {
    #[inline(always)]
    pub(crate) fn new<S: Simd>(simd: S, grid: &'a Grid, path: Corridor) -> Self {
        let mut scan = Self {
            blocks: &grid.blocks,
            path,
            runs: [const { 0..0 }; ROWS],
            waiting: Bits(0),
            run: &grid.blocks,
            compared: &[],
            found: Bits(0),
            players: 0,
        };
        if let Some(starts) = grid.starts.first_chunk::<{ ROWS * COLUMNS + 1 }>() {
            prefetch_lines::<S, 5>(simd, starts.as_ptr().cast());
            let (rows, first, last) = path.cells(simd);
            let mut end = 0;
            for row in rows.map(|row| row % ROWS) {
                let from = starts[row * COLUMNS + first[row] as usize % COLUMNS];
                let to = starts[row * COLUMNS + last[row] as usize % COLUMNS + 1];
                // A block may hold players of two rows, and is compared once.
                let start = (from / LANES as u16).max(end);
                end = to.div_ceil(LANES as u16).max(start);
                scan.runs[row] = start..end;
                prefetch_lines::<S, 3>(
                    simd,
                    grid.blocks.as_ptr().wrapping_add(start.into()).cast(),
                );
            }
            (scan.waiting, scan.run) = (rows, &[]);
        }
        scan
    }

    /// The next player's slot, or one that the frame does not have.
    #[inline(always)]
    pub(crate) fn next<S: Simd>(&mut self, simd: S) -> Option<usize> {
        loop {
            if let Some(bit) = self.found.next() {
                return Some(self.compared[bit / LANES].slots[bit % LANES].into());
            }
            if self.run.is_empty() {
                let run = &self.runs[self.waiting.next()? % ROWS];
                self.run = &self.blocks[run.start.into()..run.end.into()];
            }
            (self.compared, self.run) = self.run.split_at(self.run.len().min(BLOCKS_PER_MASK));
            self.players += self.compared.len() * LANES;
            self.found = Bits(self.path.holds(simd, self.compared));
        }
    }
}
