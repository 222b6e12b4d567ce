//! The arena: a square of cells, each with at most one wall, inside a fence.

use glam::Vec3;
use lagswarm_base::geometry::{Sweep, Wall};
use lagswarm_base::seed;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::rules::Weapon;

/// Positions are in these units, and velocities in these units a tick.
pub(crate) const UNITS_PER_M: i32 = 65_536;
const CELL_M: f32 = 8.0;
const CELL: i32 = 8 * UNITS_PER_M;
const PLAYER_RADIUS: i32 = UNITS_PER_M * 3 / 8;
const FENCE_HEIGHT_M: f32 = 6.0;
const SIDES: std::ops::RangeInclusive<u8> = 3..=60;

/// The half size of each kind of cell's wall, in quarter metres: none, low cover in two directions,
/// a high wall in two directions, and a pillar. Every wall stays well inside its cell, so a trace
/// needs to test only the cells that its centre line crosses.
const KINDS: [[u8; 3]; 6] = [
    [0, 0, 0],
    [6, 2, 1],
    [1, 2, 6],
    [9, 6, 1],
    [1, 6, 9],
    [3, 6, 3],
];

/// The level, centred on the origin with its floor at height 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arena {
    side: u8,
    /// Indexes of `KINDS`, row by row: x varies fastest.
    cells: Vec<u8>,
}

impl Arena {
    /// An arena with two cells for each player.
    pub fn generate(match_size: u32, seed: u64) -> Self {
        let side = f64::from(2 * match_size).sqrt().ceil() as u8;
        let side = side.clamp(*SIDES.start(), *SIDES.end());
        let kind = |cell| (seed::derive(seed, cell) % 9).saturating_sub(3) as u8;
        Self {
            side,
            cells: (0..u64::from(side).pow(2)).map(kind).collect(),
        }
    }

    /// An arena with the given cells, or `None` if they are not valid.
    pub fn from_cells(side: u8, cells: Vec<u8>) -> Option<Self> {
        Some(Self { side, cells }).filter(Self::is_valid)
    }

    /// Whether a decoded arena can be used.
    pub fn is_valid(&self) -> bool {
        SIDES.contains(&self.side)
            && self.cells.len() == usize::from(self.side).pow(2)
            && self.cells.iter().all(|&kind| kind < KINDS.len() as u8)
    }

    /// The memory that movement and shots read, for prefetching.
    #[inline]
    pub fn cells(&self) -> &[impl Sized] {
        &self.cells
    }

    /// The distance from the centre to the fence, in metres.
    pub fn half_size(&self) -> f32 {
        f32::from(self.side) * CELL_M / 2.0
    }

    /// Everything that stops a shot, including the floor and the fence.
    pub fn walls(&self) -> Vec<Wall> {
        let side = i32::from(self.side);
        let inner = (0..side * side).filter_map(|cell| self.wall(cell % side, cell / side));
        self.boundary_walls().into_iter().chain(inner).collect()
    }

    /// How far along `sweep` the first wall is.
    pub fn first_wall(&self, sweep: &Sweep) -> Option<f32> {
        let mut nearest = f32::INFINITY;
        self.visit_walls_near(sweep, |wall| {
            nearest = nearest.min(sweep.against_wall(&wall).unwrap_or(f32::INFINITY));
        });
        nearest.is_finite().then_some(nearest)
    }

    /// Calls `test` with every wall that `sweep` may touch.
    #[inline]
    pub fn visit_walls_near(&self, sweep: &Sweep, mut test: impl FnMut(Wall)) {
        let (start, end) = (sweep.origin, sweep.at(sweep.length));
        let inside = |point: Vec3| {
            point.y > sweep.radius
                && point.x.abs().max(point.z.abs()) < self.half_size() - sweep.radius
        };
        if !(inside(start) && inside(end)) {
            self.boundary_walls().into_iter().for_each(&mut test);
        }
        let (west, east) = if start.x <= end.x {
            (start, end)
        } else {
            (end, start)
        };
        let slope = (east.z - west.z) / (east.x - west.x).max(1e-6);
        let last_column = self.cell_of(east.x);
        let mut entry_z = west.z;
        for column in self.cell_of(west.x)..=last_column {
            let edge_x = (column + 1) as f32 * CELL_M - self.half_size();
            let exit_z = if column == last_column {
                east.z
            } else {
                west.z + (edge_x - west.x) * slope
            };
            let rows = self.cell_of(entry_z.min(exit_z))..=self.cell_of(entry_z.max(exit_z));
            rows.filter_map(|row| self.wall(column, row))
                .for_each(&mut test);
            entry_z = exit_z;
        }
    }

    /// Whether no wall stands between two points.
    pub fn is_clear(&self, from: Vec3, to: Vec3) -> bool {
        let (direction, length) = (to - from).normalize_and_length();
        let ray = Sweep {
            origin: from,
            direction,
            length,
            radius: 0.0,
        };
        self.first_wall(&ray).is_none()
    }

    /// The nearest wall that can hide a standing player, if one is within two cells.
    pub fn nearest_high_wall(&self, position: Vec3) -> Option<Wall> {
        let near = |metres| {
            let cell = self.cell_of(metres);
            (cell - 2).max(0)..=(cell + 2).min(i32::from(self.side) - 1)
        };
        let row = |row| near(position.x).filter_map(move |column| self.wall(column, row));
        let walls = near(position.z).flat_map(row);
        let distance = |wall: &Wall| wall.center.distance_squared(position);
        (walls.filter(|wall| wall.half.y >= 1.0)).min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }

    /// Whether a player can stand at a place, given in movement units. No wall can be climbed.
    #[inline]
    pub fn has_room(&self, x: i32, z: i32) -> bool {
        let half_size = i32::from(self.side) * CELL / 2;
        if x.unsigned_abs().max(z.unsigned_abs()) > (half_size - PLAYER_RADIUS) as u32 {
            return false;
        }
        let (x, z) = (x + half_size, z + half_size);
        let [half_x, height, half_z] = self.kind(x / CELL, z / CELL);
        let clears = |along: i32, half: u8| {
            (along % CELL - CELL / 2).abs() >= i32::from(half) * UNITS_PER_M / 4 + PLAYER_RADIUS
        };
        height == 0 || clears(x, half_x) || clears(z, half_z)
    }

    /// A corner between four cells, chosen by `choice`. Walls keep 1.75 m from it on each axis.
    pub fn corner(&self, choice: u32) -> Vec3 {
        let inner = u32::from(self.side) - 1;
        self.corner_at(1 + choice % inner, 1 + choice / inner % inner)
    }

    /// How many weapons lie in the arena: one on every other corner of every other row.
    pub fn pickups(&self) -> u16 {
        u16::from(self.side / 2).pow(2)
    }

    /// Where a pick-up lies and what it is.
    pub fn pickup(&self, index: u16) -> Option<(Vec3, Weapon)> {
        let per_row = u32::from(self.side / 2);
        let (column, row) = (u32::from(index) % per_row, u32::from(index) / per_row);
        let weapon = Weapon::VARIANTS[(column + 2 * row) as usize % Weapon::VARIANTS.len()];
        (row < per_row).then(|| (self.corner_at(2 * column + 1, 2 * row + 1), weapon))
    }

    /// The index of the pick-up nearest to `position`.
    pub fn nearest_pickup(&self, position: Vec3) -> u16 {
        let per_row = i32::from(self.side / 2);
        let along = |metres| (self.cell_of(metres) / 2).min(per_row - 1);
        (along(position.z) * per_row + along(position.x)) as u16
    }

    fn corner_at(&self, column: u32, row: u32) -> Vec3 {
        let along = |index: u32| index as f32 * CELL_M - self.half_size();
        Vec3::new(along(column), 0.0, along(row))
    }

    fn cell_of(&self, metres: f32) -> i32 {
        (((metres + self.half_size()) / CELL_M) as i32).clamp(0, i32::from(self.side) - 1)
    }

    #[inline]
    fn kind(&self, column: i32, row: i32) -> [u8; 3] {
        KINDS[usize::from(self.cells[(row * i32::from(self.side) + column) as usize])]
    }

    fn wall(&self, column: i32, row: i32) -> Option<Wall> {
        let half = Vec3::from_array(self.kind(column, row).map(f32::from)) / 4.0;
        let middle = |index: i32| (index as f32 + 0.5) * CELL_M - self.half_size();
        (half.y > 0.0).then(|| Wall::new(Vec3::new(middle(column), half.y, middle(row)), half))
    }

    fn boundary_walls(&self) -> [Wall; 5] {
        let (out, span, up) = (
            self.half_size() + 0.5,
            self.half_size() + 1.0,
            FENCE_HEIGHT_M / 2.0,
        );
        [
            Wall::new(Vec3::new(0.0, -0.5, 0.0), Vec3::new(span, 0.5, span)),
            Wall::new(Vec3::new(-out, up, 0.0), Vec3::new(0.5, up, span)),
            Wall::new(Vec3::new(out, up, 0.0), Vec3::new(0.5, up, span)),
            Wall::new(Vec3::new(0.0, up, -out), Vec3::new(span, up, 0.5)),
            Wall::new(Vec3::new(0.0, up, out), Vec3::new(span, up, 0.5)),
        ]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::angle;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn walking_the_cells_finds_the_wall_that_testing_all_does(
            seed: u64,
            (x, y, z) in (-31.0_f32..31.0, 0.1_f32..3.0, -31.0_f32..31.0),
            yaw in prop_oneof![any::<u16>(), Just(0), Just(16_384)],
            pitch in -2000_i16..2000,
            length in 0.0_f32..200.0,
            radius in prop_oneof![Just(0.0), 0.0_f32..0.5],
        ) {
            let arena = Arena::generate(32, seed);
            let direction = angle::direction(yaw, pitch);
            let sweep = Sweep { origin: Vec3::new(x, y, z), direction, length, radius };
            let walls = arena.walls();
            let all = walls.iter().filter_map(|wall| sweep.against_wall(wall)).reduce(f32::min);
            prop_assert_eq!(arena.first_wall(&sweep), all);
        }
    }

    #[test]
    fn grows_with_the_match_and_keeps_pickups_in_the_open() {
        for (players, half_size) in [(2, 12.0), (32, 32.0), (1024, 184.0)] {
            let arena = Arena::generate(players, 5);
            assert_eq!(arena.half_size(), half_size);
            for index in 0..arena.pickups() {
                let (place, _) = arena.pickup(index).unwrap();
                assert_eq!(arena.nearest_pickup(place + Vec3::X), index);
                let units = place * UNITS_PER_M as f32;
                assert!(arena.has_room(units.x as i32, units.z as i32));
            }
            assert_eq!(arena.pickup(arena.pickups()), None);
        }
    }
}
