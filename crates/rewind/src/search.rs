//! Finds the nearest box on each ray, among all players of a frame.
//!
//! There are three stages, each more costly and more exact than the last: the grid, each player's
//! blended bounds, and the boxes. The last stage takes players front to back, and stops at the
//! first one who is behind what has already been hit. History is mostly out of the cache, so each
//! stage prefetches all that the next will read before that one starts.

use fearless_simd::Simd;
use glam::Vec3A;

use crate::body::{BodyHeader, Rig, anchor_from};
use crate::frame_ring::ResolvedView;
use crate::grid::{Corridor, Grid, Scan};
use crate::lanes::{Bits, finite_reciprocal};
use crate::narrow_phase::{Fan, NearestHit, trace_body};
use crate::options::Options;
use crate::verdict::Work;

/// How many players are sorted at once. A crowd is taken in several batches.
const BATCH: usize = 16;

/// The players whose bounds some ray enters.
struct CandidateBatch<'a> {
    /// Each player's header in the older frame, and the header that it blends into.
    players: [(Option<&'a BodyHeader>, Option<&'a BodyHeader>); BATCH],
    candidates: [Candidate; BATCH],
    count: usize,
}

/// One number that sorts front to back: the distance before which no ray meets a box, the player's
/// index in the batch, and a bit for each ray that enters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate(u64);

impl<'a> CandidateBatch<'a> {
    const EMPTY: Self = Self {
        players: [(None, None); BATCH],
        candidates: [Candidate(0); BATCH],
        count: 0,
    };

    #[inline(always)]
    fn push(
        &mut self,
        older: &'a BodyHeader,
        successor: Option<&'a BodyHeader>,
        entry: f32,
        rays: u16,
    ) {
        let index = self.count % BATCH;
        self.players[index] = (Some(older), successor);
        let entry = u64::from(entry.abs().to_bits());
        self.candidates[index] = Candidate((entry << 32) | (index as u64) << 16 | u64::from(rays));
        self.count += 1;
    }

    /// Takes the players front to back, and gives how many had their boxes tested.
    #[inline(always)]
    fn trace<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        rig: &Rig,
        moment: &ResolvedView<'a>,
        fan: &Fan<'_>,
        nearest: &mut [NearestHit<'a>],
    ) -> u32 {
        let (mut waiting, mut traced) = (&mut self.candidates[..self.count], 0);
        while let Some(Candidate(bits)) = take_first(&mut waiting) {
            let entering = Bits(if N == 1 { 1 } else { bits & 0xFFFF });
            let rays = still_open(entering, f32::from_bits((bits >> 32) as u32), nearest);
            if rays.0 != 0
                && let (Some(older), successor) = self.players[(bits >> 16) as usize % BATCH]
            {
                traced += 1;
                trace_body(
                    simd,
                    rig,
                    &moment.blend_into(rig, older, successor),
                    fan,
                    rays,
                    nearest,
                );
            } else if N == 1 {
                break;
            }
        }
        traced
    }
}

/// Fills `nearest`, which has an entry for each of the fan's rays, of which there are at most `N`.
#[inline(always)]
pub(crate) fn nearest_boxes<'a, S: Simd, const N: usize>(
    simd: S,
    rig: &Rig,
    moment: &ResolvedView<'a>,
    fan: &Fan<'_>,
    options: &Options<'_>,
    nearest: &mut [NearestHit<'a>],
) -> Work {
    let grid = &moment.older.grid;
    let mut scan = Scan::new(simd, grid, corridor(grid, fan, moment.reach));
    let mut claimed = options.claimed.map(<[u32]>::iter);
    let mut inverses = [Vec3A::ZERO; N];
    for (inverse, direction) in inverses.iter_mut().zip(fan.directions) {
        *inverse = finite_reciprocal(*direction);
    }
    let mut work = Work::default();
    loop {
        let (mut slots, mut found) = ([0_u16; BATCH], 0);
        while found < BATCH {
            let next = match &mut claimed {
                Some(ids) => next_claimed(moment, ids),
                None => scan.next(simd),
            };
            let Some(slot) = next else { break };
            moment.prefetch_headers(simd, slot);
            slots[found] = slot as u16;
            found += 1;
        }
        let mut batch = CandidateBatch::EMPTY;
        for &slot in &slots[..found] {
            if let Some(header) = moment.older.in_slot(slot.into())
                && Some(header.id) != options.shooter
            {
                work.bounds += 1;
                let successor = moment.successor(header);
                let pair = (header, successor.unwrap_or(header));
                let (entry, rays) = enter_bounds(pair, moment.fraction, fan, &inverses, nearest);
                if rays != 0 {
                    moment.prefetch_bodies(simd, rig, slot.into());
                    batch.push(header, successor, entry, rays);
                }
            }
        }
        work.bodies += batch.trace::<S, N>(simd, rig, moment, fan, nearest);
        if found < BATCH {
            work.players = scan.players as u32;
            return work;
        }
    }
}

fn next_claimed(moment: &ResolvedView<'_>, ids: &mut std::slice::Iter<'_, u32>) -> Option<usize> {
    ids.find_map(|&id| Some(moment.older.find(id)?.slot as usize))
}

/// A corridor that holds every ray of the fan, widened by how far a player reaches.
#[inline(always)]
fn corridor(grid: &Grid, fan: &Fan<'_>, reach: f32) -> Corridor {
    let width = reach + fan.grow;
    if let [only] = fan.directions {
        return Corridor::new(grid, fan.origin, *only, fan.length, width);
    }
    let mean = fan.directions.iter().sum::<Vec3A>() / fan.directions.len() as f32;
    let strays = fan.directions.iter().map(|ray| ray.distance_squared(mean));
    let spread = strays.fold(0.0, f32::max).sqrt();
    Corridor::new(
        grid,
        fan.origin,
        mean,
        fan.length,
        width + spread * fan.length,
    )
}

/// Where the first ray enters a player's blended bounds, and a bit for each ray that does.
#[inline(always)]
fn enter_bounds(
    (older, newer): (&BodyHeader, &BodyHeader),
    fraction: f32,
    fan: &Fan<'_>,
    inverses: &[Vec3A],
    nearest: &[NearestHit<'_>],
) -> (f32, u16) {
    let anchor = anchor_from(fan.origin, older, newer, fraction);
    let low = anchor + (older.low - fan.grow + (newer.low - older.low) * fraction);
    let high = anchor + (older.high + fan.grow + (newer.high - older.high) * fraction);
    let (mut first, mut rays) = (f32::MAX, 0);
    for (ray, (inverse, nearest)) in inverses.iter().zip(nearest).enumerate() {
        let (to_low, to_high) = (low * *inverse, high * *inverse);
        let entry = to_low.min(to_high).max(Vec3A::ZERO).max_element();
        let exit = to_low.max(to_high).min(Vec3A::splat(nearest.distance));
        let enters = exit.cmpge(Vec3A::splat(entry)).all();
        rays |= u16::from(enters) << ray;
        first = if inverses.len() == 1 || (enters && entry < first) {
            entry
        } else {
            first
        };
    }
    (first, rays)
}

#[inline(always)]
fn take_first(waiting: &mut &mut [Candidate]) -> Option<Candidate> {
    let mut first = *waiting.split_off_last_mut()?;
    for other in waiting.iter_mut() {
        (first, *other) = (first.min(*other), first.max(*other));
    }
    Some(first)
}

/// Those of `rays` that have met nothing before `entry`.
#[inline(always)]
fn still_open(rays: Bits, entry: f32, nearest: &[NearestHit<'_>]) -> Bits {
    let mut open = 0;
    for (ray, nearest) in nearest.iter().enumerate() {
        open |= u64::from(entry <= nearest.distance) << ray;
    }
    Bits(rays.0 & open)
}
