//! Picks the players for one client's snapshot in a large match.

use glam::Vec3;
use lagswarm_shared::player_snapshot::PlayerSnapshot;

type Record = [u8; PlayerSnapshot::BYTES];

/// Scratch space, and where everyone stands.
#[derive(Debug, Default)]
pub(super) struct Nearest {
    x: Vec<f32>,
    z: Vec<f32>,
    /// The bits of each squared distance, which sort as the distances do.
    distances: Vec<u32>,
    /// A distance in the high half, an index in the low.
    candidates: Vec<u64>,
    ranked: Vec<u64>,
    chosen: Vec<Record>,
    /// The squared radius that was enough last time.
    radius: f32,
}

impl Nearest {
    pub(super) fn survey(&mut self, figures: &[Record]) {
        let feet = || figures.iter().map(|&record| PlayerSnapshot(record).feet());
        self.x.clear();
        self.z.clear();
        self.x.extend(feet().map(|feet| feet.x));
        self.z.extend(feet().map(|feet| feet.z));
        self.candidates.resize(figures.len() + 1, 0);
    }

    /// The `count` surveyed figures nearest to `place`, in order of id. There must be more.
    pub(super) fn around(&mut self, place: Vec3, count: usize, figures: &[Record]) -> &[Record] {
        let squared =
            |(x, z): (&f32, &f32)| ((x - place.x).powi(2) + (z - place.z).powi(2)).to_bits();
        self.distances.clear();
        self.distances
            .extend(self.x.iter().zip(&self.z).map(squared));

        // Ranking everyone for everyone would be most of a large match's tick.
        let mut limit = self.radius * 1.5 + 1.0;
        let within = loop {
            let mut found = 0;
            for (index, &distance) in (0..).zip(&self.distances) {
                self.candidates[found] = u64::from(distance) << 32 | index;
                found += usize::from(distance <= limit.to_bits());
            }
            if found >= count {
                break &self.candidates[..found];
            }
            limit *= 3.0;
        };
        self.ranked.clear();
        self.ranked.extend_from_slice(within);
        let farthest = *self.ranked.select_nth_unstable(count - 1).1;
        self.radius = f32::from_bits((farthest >> 32) as u32);
        let near = within.iter().filter(|&&candidate| candidate <= farthest);
        self.chosen.clear();
        self.chosen
            .extend(near.map(|&candidate| figures[candidate as u32 as usize]));
        &self.chosen
    }
}
