//! From everyone in a frame to the nearest box on each ray.
//!
//! Three sieves, each dearer and finer than the last: the ground plan, each player's blended
//! bounds, and the boxes. Players meet the last one front to back, and it stops at the first who
//! is behind what has already been hit.

use fearless_simd::Simd;
use glam::Vec3A;

use super::body::{Blend, Header, Rig};
use super::grid::{Corridor, Scan};
use super::lanes::{Bits, finite_reciprocal};
use super::narrow::{Fan, Nearest, trace_body};
use super::timeline::Moment;
use super::{Options, Work};

/// Players ordered at once. A crowd is taken in several rounds.
const ROUND: usize = 8;

/// A player whose bounds some ray enters.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    player: Blend<'a>,
    /// No ray meets a box before this distance.
    entry: f32,
    rays: Bits,
}

/// Fills `nearest`, which has an entry for each of the fan's rays, of which there are at most `N`.
#[inline(always)]
pub(super) fn nearest_boxes<S: Simd, const N: usize>(
    simd: S,
    rig: &Rig,
    moment: &Moment<'_>,
    fan: &Fan<'_>,
    options: &Options<'_>,
    nearest: &mut [Nearest],
) -> Work {
    let mut inverses = [Vec3A::ZERO; N];
    for (inverse, direction) in inverses.iter_mut().zip(fan.directions) {
        *inverse = finite_reciprocal(*direction);
    }
    let inverses = &inverses[..fan.directions.len()];
    let mut scan = Scan::new(&moment.older.grid, corridor(fan, moment.reach));
    let mut claimed = options.claimed.map(<[u32]>::iter);
    let mut work = Work::default();
    loop {
        let (mut round, mut count) = ([None; ROUND], 0);
        while count < ROUND {
            let next = match &mut claimed {
                Some(ids) => next_claimed(moment, ids),
                None => scan.next(simd).map(|index| &moment.older.headers[index]),
            };
            let Some(header) = next else { break };
            if Some(header.id) == options.shooter {
                continue;
            }
            work.bounds += 1;
            round[count] = enter_bounds(moment.blend(header), fan, inverses, nearest);
            count += usize::from(round[count].is_some());
        }
        while let Some(Candidate {
            player,
            entry,
            rays,
        }) = take_first(&mut round[..count])
        {
            let rays = still_open(rays, entry, nearest);
            if rays.0 != 0 {
                work.bodies += 1;
                trace_body(
                    simd,
                    rig,
                    &player,
                    fan,
                    if N == 1 { Bits(1) } else { rays },
                    nearest,
                );
            } else if N == 1 {
                break;
            }
        }
        if count < ROUND {
            work.players = scan.compared as u32;
            return work;
        }
    }
}

fn next_claimed<'a>(
    moment: &Moment<'a>,
    ids: &mut std::slice::Iter<'_, u32>,
) -> Option<&'a Header> {
    ids.find_map(|&id| moment.older.find(id))
}

/// A corridor that holds every ray of the fan, widened by how far a player reaches.
#[inline(always)]
fn corridor(fan: &Fan<'_>, reach: f32) -> Corridor {
    let width = reach + fan.radius + fan.margin();
    if let [only] = fan.directions {
        return Corridor::new(fan.origin, *only, fan.length, width);
    }
    let mean = fan.directions.iter().sum::<Vec3A>() / fan.directions.len() as f32;
    let strays = fan.directions.iter().map(|ray| ray.distance_squared(mean));
    let spread = strays.fold(0.0, f32::max).sqrt();
    Corridor::new(fan.origin, mean, fan.length, width + spread * fan.length)
}

#[inline(always)]
fn enter_bounds<'a>(
    player: Blend<'a>,
    fan: &Fan<'_>,
    inverses: &[Vec3A],
    nearest: &[Nearest],
) -> Option<Candidate<'a>> {
    let (older, newer) = (player.older.header, player.newer.header);
    let (anchor, grow) = (player.anchor_from(fan.origin), fan.radius + fan.margin());
    let low = anchor + older.low + (newer.low - older.low) * player.fraction - grow;
    let high = anchor + older.high + (newer.high - older.high) * player.fraction + grow;
    let (mut first, mut rays) = (f32::MAX, 0);
    for (ray, (inverse, nearest)) in inverses.iter().zip(nearest).enumerate() {
        let (to_low, to_high) = (low * *inverse, high * *inverse);
        let entry = to_low.min(to_high).max(Vec3A::ZERO).max_element();
        let exit = to_low.max(to_high).min(Vec3A::splat(nearest.distance));
        let enters = entry <= exit.min_element();
        rays |= u64::from(enters) << ray;
        first = if enters && entry < first {
            entry
        } else {
            first
        };
    }
    (rays != 0).then_some(Candidate {
        player,
        entry: first,
        rays: Bits(rays),
    })
}

#[inline(always)]
fn take_first<'a>(round: &mut [Option<Candidate<'a>>]) -> Option<Candidate<'a>> {
    let (mut first, mut least) = (0, f32::INFINITY);
    for (index, candidate) in round.iter().enumerate() {
        if let Some(Candidate { entry, .. }) = *candidate
            && entry < least
        {
            (first, least) = (index, entry);
        }
    }
    round.get_mut(first)?.take()
}

/// Those of `rays` that have met nothing before `entry`.
#[inline(always)]
fn still_open(rays: Bits, entry: f32, nearest: &[Nearest]) -> Bits {
    let mut open = 0;
    for (ray, nearest) in nearest.iter().enumerate() {
        open |= u64::from(entry <= nearest.distance) << ray;
    }
    Bits(rays.0 & open)
}
