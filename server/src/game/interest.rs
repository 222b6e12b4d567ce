//! Picks the players for one client's snapshot in a large match.

use glam::Vec3;
use lagswarm_shared::player_snapshot::{PackedPlayer, PlayerSnapshot};

/// Every player's position, and scratch space for ranking them by distance.
#[derive(Debug, Default)]
pub(super) struct InterestFilter {
    x: Vec<f32>,
    z: Vec<f32>,
    /// The bits of each squared distance, which sort as the distances do.
    distances: Vec<u32>,
    /// A distance in the high half, an index in the low.
    candidates: Vec<u64>,
    ranked: Vec<u64>,
    chosen: Vec<PackedPlayer>,
    /// The squared radius that was enough last time.
    radius: f32,
}

impl InterestFilter {
    pub(super) fn update(&mut self, packed_players: &[PackedPlayer]) {
        let feet = || {
            packed_players
                .iter()
                .map(|&record| PlayerSnapshot(record).feet())
        };
        self.x.clear();
        self.z.clear();
        self.x.extend(feet().map(|feet| feet.x));
        self.z.extend(feet().map(|feet| feet.z));
        self.candidates.resize(packed_players.len() + 1, 0);
    }

    /// The `count` players nearest to `place`, in order of id. `update` must have been given more
    /// than `count` players.
    pub(super) fn nearest_to(
        &mut self,
        place: Vec3,
        count: usize,
        packed_players: &[PackedPlayer],
    ) -> &[PackedPlayer] {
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
            .extend(near.map(|&candidate| packed_players[candidate as u32 as usize]));
        &self.chosen
    }
}
