//! A frame's ground plan: where each player's anchor is, sorted into cells in a large match.
//!
//! Cells are stored row by row, so the part of a row that a shot crosses is one run of players,
//! which is compared with the shot's path eight at a time.

use std::ops::Range;

use fearless_simd::{Simd, f32x8, i32x8, prelude::*};
use glam::{Vec2, Vec3A, Vec3Swizzles};

use super::lanes::{Bits, LANES};

/// Up to this many players, comparing them all is cheaper than sorting them.
const MAX_UNSORTED: usize = 128;
const PLAYERS_PER_CELL: usize = 16;
const MAX_SIDE: usize = 16;
/// Players whose comparisons fill one mask.
const BLOCK: usize = 64;

/// The places of a frame's players as they are recorded, and room to sort them.
#[derive(Debug, Default)]
pub(super) struct Places {
    xs: Vec<f32>,
    zs: Vec<f32>,
    cells: Vec<i32>,
}

impl Places {
    pub(super) fn with_room(players: usize) -> Self {
        Self {
            xs: Vec::with_capacity(players + LANES),
            zs: Vec::with_capacity(players + LANES),
            cells: Vec::with_capacity(players + LANES),
        }
    }

    pub(super) fn clear(&mut self) {
        self.xs.clear();
        self.zs.clear();
    }

    #[inline(always)]
    pub(super) fn push(&mut self, anchor: Vec3A) {
        self.xs.push(anchor.x);
        self.zs.push(anchor.z);
    }
}

#[derive(Debug, Default)]
pub(super) struct Grid {
    /// Both padded with one vector's worth, so that a load may start at any player.
    xs: Vec<f32>,
    zs: Vec<f32>,
    players: usize,
    /// Cells along each axis; 1 when the players are not sorted.
    side: usize,
    corner: Vec2,
    cells_per_metre: Vec2,
    /// Where each cell's players begin, and then where the last cell's end.
    starts: Vec<u16>,
    /// The index in the frame of each sorted player.
    order: Vec<u16>,
}

fn side_for(players: usize) -> usize {
    if players <= MAX_UNSORTED {
        return 1;
    }
    (players / PLAYERS_PER_CELL).isqrt().min(MAX_SIDE)
}

impl Grid {
    pub(super) fn with_room(players: usize) -> Self {
        let side = side_for(players);
        let if_sorted = |entries| Vec::with_capacity(if side > 1 { entries } else { 0 });
        Self {
            xs: Vec::with_capacity(players + LANES),
            zs: Vec::with_capacity(players + LANES),
            starts: if_sorted(side * side + 1),
            order: if_sorted(players),
            ..Self::default()
        }
    }

    #[inline(always)]
    pub(super) fn build<S: Simd>(&mut self, simd: S, places: &mut Places) {
        self.players = places.xs.len();
        self.side = side_for(self.players);
        for axis in [&mut places.xs, &mut places.zs] {
            axis.extend([axis.first().copied().unwrap_or(0.0); LANES]);
        }
        if self.side == 1 {
            std::mem::swap(&mut self.xs, &mut places.xs);
            std::mem::swap(&mut self.zs, &mut places.zs);
            return;
        }
        let ((west, east), (south, north)) = (span(simd, &places.xs), span(simd, &places.zs));
        self.corner = Vec2::new(west, south);
        self.cells_per_metre = self.side as f32 / (Vec2::new(east, north) - self.corner + 1.0);
        self.assign_cells(simd, places);
        self.sort(places);
    }

    #[inline(always)]
    fn assign_cells<S: Simd>(&self, simd: S, places: &mut Places) {
        places.cells.resize(places.xs.len(), 0);
        let (xs, zs) = (places.xs.as_chunks().0, places.zs.as_chunks().0);
        let last = (self.side - 1) as f32;
        for ((cells, x), z) in places.cells.as_chunks_mut().0.iter_mut().zip(xs).zip(zs) {
            let x = (f32x8::load_array_ref(simd, x) - self.corner.x) * self.cells_per_metre.x;
            let z = (f32x8::load_array_ref(simd, z) - self.corner.y) * self.cells_per_metre.y;
            let (column, row): (i32x8<S>, i32x8<S>) = (x.min(last).to_int(), z.min(last).to_int());
            (row * self.side as i32 + column).store_array(cells);
        }
    }

    /// A counting sort by cell.
    fn sort(&mut self, places: &Places) {
        let cells = &places.cells[..self.players];
        let mut next = [0_u16; MAX_SIDE * MAX_SIDE];
        for &cell in cells {
            next[usize::from(cell as u8)] += 1;
        }
        self.starts.clear();
        let mut total = 0;
        for count in &mut next[..self.side * self.side] {
            self.starts.push(total);
            total += std::mem::replace(count, total);
        }
        self.starts.push(total);

        self.xs.resize(self.players + LANES, 0.0);
        self.zs.resize(self.players + LANES, 0.0);
        self.order.resize(self.players, 0);
        let (xs, zs) = (&mut self.xs[..cells.len()], &mut self.zs[..cells.len()]);
        let order = &mut self.order[..cells.len()];
        for (index, ((&cell, &x), &z)) in cells.iter().zip(&places.xs).zip(&places.zs).enumerate() {
            let next = &mut next[usize::from(cell as u8)];
            let to = usize::from(*next);
            *next += 1;
            (xs[to], zs[to], order[to]) = (x, z, index as u16);
        }
    }

    /// The row or column at this many cells from the corner.
    #[inline(always)]
    fn line(&self, cells: f32) -> usize {
        (cells as i32).clamp(0, self.side as i32 - 1) as usize
    }

    #[inline(always)]
    fn rows_under(&self, path: &Corridor) -> Range<usize> {
        let reach = path.half_length * path.along.y.abs() + path.width;
        let z = path.middle.y - self.corner.y;
        let scale = self.cells_per_metre.y;
        self.line((z - reach) * scale)..self.line((z + reach) * scale) + 1
    }

    /// The players in those cells of `row` that the corridor touches.
    #[inline(always)]
    fn run_under(&self, path: &Corridor, row: usize) -> Range<usize> {
        let height = self.cells_per_metre.y.recip();
        let from_middle = self.corner.y + (row as f32 + 0.5) * height - path.middle.y;
        let steepness = path.along.y.abs().max(1e-9).copysign(path.along.y).recip();
        let (centre, half) = (
            from_middle * steepness,
            (0.5 * height + path.width) * steepness.abs(),
        );
        let enters = at_least(centre - half, -path.half_length) * path.along.x;
        let leaves = -at_least(-centre - half, -path.half_length) * path.along.x;
        let x = path.middle.x - self.corner.x + 0.5 * (enters + leaves);
        let reach = 0.5 * (leaves - enters).abs() + path.width;
        let scale = self.cells_per_metre.x;
        let (first, last) = (
            self.line((x - reach) * scale),
            self.line((x + reach) * scale),
        );
        let starts = &self.starts[row * self.side..];
        starts[first].into()..starts[last + 1].into()
    }

    /// A bit for each of the players in `block` who is inside the corridor.
    #[inline(always)]
    fn inside<S: Simd>(&self, simd: S, path: &Corridor, block: Range<usize>) -> u64 {
        let padded = block.start..block.start + block.len().next_multiple_of(LANES);
        let xs = self.xs[padded.clone()].as_chunks().0;
        let zs = self.zs[padded].as_chunks().0;
        let mut mask = 0;
        for (x, z) in xs.iter().zip(zs).rev() {
            let x = f32x8::load_array_ref(simd, x) - path.middle.x;
            let z = f32x8::load_array_ref(simd, z) - path.middle.y;
            let beside = (x * path.along.y - z * path.along.x).abs();
            let beyond = (x * path.along.x + z * path.along.y).abs() - path.half_length;
            mask = (mask << LANES) | beside.max(beyond).simd_le(path.width).to_bitmask();
        }
        mask & (u64::MAX >> (BLOCK - block.len()))
    }
}

/// `max` without its care for NaN, which costs three instructions.
#[inline(always)]
fn at_least(value: f32, least: f32) -> f32 {
    if value > least { value } else { least }
}

/// The least and the greatest of padded values.
#[inline(always)]
fn span<S: Simd>(simd: S, values: &[f32]) -> (f32, f32) {
    let (mut least, mut most) = (f32x8::splat(simd, values[0]), f32x8::splat(simd, values[0]));
    for chunk in values.as_chunks().0 {
        let chunk = f32x8::load_array_ref(simd, chunk);
        (least, most) = (least.min(chunk), most.max(chunk));
    }
    (least.reduce_min(), most.reduce_max())
}

/// The strip of the ground plan in which an anchor must lie for a shot to touch its player.
#[derive(Clone, Copy)]
pub(super) struct Corridor {
    middle: Vec2,
    /// Of unit length.
    along: Vec2,
    half_length: f32,
    /// To each side, and past each end.
    width: f32,
}

impl Corridor {
    #[inline(always)]
    pub(super) fn new(origin: Vec3A, direction: Vec3A, length: f32, width: f32) -> Self {
        let flat = direction.xz();
        let flat_length = flat.length();
        Self {
            middle: origin.xz() + flat * (0.5 * length),
            along: if flat_length > 1e-10 {
                flat / flat_length
            } else {
                Vec2::X
            },
            half_length: 0.5 * length * flat_length,
            width,
        }
    }
}

/// Walks the players inside a corridor.
pub(super) struct Scan<'a> {
    grid: &'a Grid,
    path: Corridor,
    rows: Range<usize>,
    run: Range<usize>,
    block_start: usize,
    found: Bits,
    /// How many players have been compared with the corridor.
    pub(super) compared: usize,
}

impl<'a> Scan<'a> {
    #[inline(always)]
    pub(super) fn new(grid: &'a Grid, path: Corridor) -> Self {
        let (rows, run) = match grid.side {
            1 => (0..0, 0..grid.players),
            _ => (grid.rows_under(&path), 0..0),
        };
        Self {
            grid,
            path,
            rows,
            run,
            block_start: 0,
            found: Bits(0),
            compared: 0,
        }
    }

    /// The next player's index in the frame.
    #[inline(always)]
    pub(super) fn next<S: Simd>(&mut self, simd: S) -> Option<usize> {
        loop {
            if let Some(bit) = self.found.next() {
                let sorted = self.block_start + bit;
                return Some(match self.grid.side {
                    1 => sorted,
                    _ => self.grid.order[sorted].into(),
                });
            }
            while self.run.is_empty() {
                self.run = self.grid.run_under(&self.path, self.rows.next()?);
            }
            let block = self.run.start..self.run.end.min(self.run.start + BLOCK);
            (self.block_start, self.run.start) = (block.start, block.end);
            self.compared += block.len();
            self.found = Bits(self.grid.inside(simd, &self.path, block));
        }
    }
}
