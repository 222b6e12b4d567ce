//! From everyone in a frame to the nearest box on each ray.
//!
//! Three sieves, each dearer and finer than the last: the ground plan, each player's blended
//! bounds, and the boxes. Players meet the last one front to back, and it stops at the first who
//! is behind what has already been hit. History is mostly out of the cache, so each sieve asks
//! for all that the next will read before that one starts.

use fearless_simd::Simd;
use glam::Vec3A;

use super::body::{Header, Rig, anchor_from};
use super::grid::{Corridor, Grid, Scan};
use super::lanes::{Bits, finite_reciprocal};
use super::narrow::{Fan, Nearest, trace_body};
use super::timeline::Moment;
use super::{Options, Work};

/// Players ordered at once. A crowd is taken in several rounds.
const ROUND: usize = 16;

/// A player whose bounds some ray enters, in one number that sorts front to back: the distance
/// before which no ray meets a box, the player's slot, and a bit for each of those rays.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate(u64);

impl Candidate {
    #[inline(always)]
    fn new(entry: f32, slot: u32, rays: u16) -> Self {
        Self((u64::from(entry.to_bits()) << 32) | u64::from(slot << 16) | u64::from(rays))
    }

    #[inline(always)]
    fn entry(self) -> f32 {
        f32::from_bits((self.0 >> 32) as u32)
    }

    #[inline(always)]
    fn slot(self) -> usize {
        usize::from((self.0 >> 16) as u16)
    }

    #[inline(always)]
    fn rays(self) -> Bits {
        Bits(self.0 & 0xFFFF)
    }
}

/// Fills `nearest`, which has an entry for each of the fan's rays, of which there are at most `N`.
#[inline(always)]
pub(super) fn nearest_boxes<'a, S: Simd, const N: usize>(
    simd: S,
    rig: &Rig,
    moment: &Moment<'a>,
    fan: &Fan<'_>,
    options: &Options<'_>,
    nearest: &mut [Nearest<'a>],
) -> Work {
    let grid = &moment.older.grid;
    grid.prefetch(simd);
    let mut scan = Scan::new(simd, grid, corridor(grid, fan, moment.reach));
    let mut claimed = options.claimed.map(<[u32]>::iter);
    let mut inverses = [Vec3A::ZERO; N];
    for (inverse, direction) in inverses.iter_mut().zip(fan.directions) {
        *inverse = finite_reciprocal(*direction);
    }
    let mut work = Work::default();
    loop {
        let (mut slots, mut found) = ([0_u16; ROUND], 0);
        while found < ROUND {
            let next = match &mut claimed {
                Some(ids) => next_claimed(moment, ids),
                None => scan.next(simd),
            };
            let Some(slot) = next else { break };
            moment.prefetch_headers(simd, slot);
            slots[found] = slot as u16;
            found += 1;
        }
        let (mut round, mut count) = ([Candidate(0); ROUND], 0);
        for &slot in &slots[..found] {
            if let Some(header) = moment.older.in_slot(slot.into())
                && Some(header.id) != options.shooter
            {
                work.bounds += 1;
                let candidate = enter_bounds(moment, header, fan, &inverses, nearest);
                if candidate.rays().0 != 0 {
                    moment.prefetch_bodies(simd, rig, slot.into());
                    round[count % ROUND] = candidate;
                    count += 1;
                }
            }
        }
        work.bodies += trace_round::<S, N>(simd, rig, moment, fan, &mut round[..count], nearest);
        if found < ROUND {
            work.players = scan.players as u32;
            return work;
        }
    }
}

fn next_claimed(moment: &Moment<'_>, ids: &mut std::slice::Iter<'_, u32>) -> Option<usize> {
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

#[inline(always)]
fn enter_bounds(
    moment: &Moment<'_>,
    older: &Header,
    fan: &Fan<'_>,
    inverses: &[Vec3A],
    nearest: &[Nearest<'_>],
) -> Candidate {
    let (newer, fraction) = (moment.successor(older).unwrap_or(older), moment.fraction);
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
    Candidate::new(first.abs(), older.slot, rays)
}

/// Takes candidates front to back, and gives how many had their boxes tested.
#[inline(always)]
fn trace_round<'a, S: Simd, const N: usize>(
    simd: S,
    rig: &Rig,
    moment: &Moment<'a>,
    fan: &Fan<'_>,
    mut round: &mut [Candidate],
    nearest: &mut [Nearest<'a>],
) -> u32 {
    let mut traced = 0;
    while let Some(candidate) = take_first(&mut round) {
        let rays = still_open(candidate.rays(), candidate.entry(), nearest);
        if rays.0 != 0
            && let Some(header) = moment.older.in_slot(candidate.slot())
        {
            traced += 1;
            let rays = if N == 1 { Bits(1) } else { rays };
            trace_body(simd, rig, &moment.blend(rig, header), fan, rays, nearest);
        } else if N == 1 {
            break;
        }
    }
    traced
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
fn still_open(rays: Bits, entry: f32, nearest: &[Nearest<'_>]) -> Bits {
    let mut open = 0;
    for (ray, nearest) in nearest.iter().enumerate() {
        open |= u64::from(entry <= nearest.distance) << ray;
    }
    Bits(rays.0 & open)
}
