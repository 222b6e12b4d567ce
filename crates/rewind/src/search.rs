//! Finds the nearest shape on each ray, among all players of a frame.
//!
//! There are three stages, each more costly and more exact than the last: the grid, each player's
//! blended bounds, and the shapes. The last stage takes players front to back, and stops at the
//! first one who is behind what has already been hit. History is mostly out of the cache, so each
//! stage prefetches all that the next will read before that one starts.

use fearless_simd::Simd;
use glam::Vec3A;

use crate::body::anchor_from;
use crate::grid::{Corridor, Runs, Scan};
use crate::lanes::{Bits, finite_reciprocal, with_simd};
use crate::narrow_phase::{Fan, MAX_RAYS, NearestHit, TracedBody, trace_body};
use crate::options::Options;
use crate::pose_source::{PoseSource, visit_body};
use crate::resolved_view::{CellPair, ResolvedView};
use crate::verdict::Reach;

/// How many players are sorted at once. A crowd is taken in several batches.
const BATCH: usize = 16;

/// One number that sorts front to back: the distance before which no ray meets a shape, the
/// player's index in the batch, and a bit for each ray that enters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate(u64);

/// A fan, and the moment that it is traced through.
pub(crate) struct Search<'a> {
    pub(crate) moment: &'a ResolvedView<'a>,
    /// It is `None` if the poses are stored.
    pub(crate) poses: Option<&'a dyn PoseSource>,
    pub(crate) fan: &'a Fan<'a>,
}

impl Search<'_> {
    /// Fills `nearest`, which has an entry for each of the fan's rays, of which there are at most
    /// `N`.
    #[inline(always)]
    pub(crate) fn nearest_shapes<S: Simd, const N: usize>(
        &self,
        simd: S,
        options: &Options<'_>,
        nearest: &mut [NearestHit],
        reach: &mut Reach,
    ) {
        let Self { moment, fan, .. } = *self;
        let grid = moment.storage.grids.of(moment.place, &moment.older.grid);
        let mut runs = Runs::default();
        let mut scan = Scan::new(simd, grid, self.corridor(), &mut runs);
        let mut claimed = options.claimed.map(<[u32]>::iter);
        let mut inverses = [Vec3A::ZERO; N];
        for (inverse, direction) in inverses.iter_mut().zip(fan.directions) {
            *inverse = finite_reciprocal(*direction);
        }
        loop {
            let (mut slots, mut found) = ([0_u16; BATCH], 0);
            let keep = |slot: usize| {
                moment.prefetch_headers(slot);
                slots[found % BATCH] = slot as u16;
                found += 1;
                found < BATCH
            };
            match &mut claimed {
                Some(ids) => _ = ids.filter_map(|&id| moment.find(id)).all(keep),
                None => scan.visit_while(simd, keep),
            }
            let mut pairs = [CellPair::default(); BATCH];
            let (mut candidates, mut count) = ([Candidate(0); BATCH], 0);
            for slot in slots[..found].iter().map(|&slot| usize::from(slot)) {
                let header = moment.header(moment.cell(slot));
                if header.is_vacant() || Some(header.id) == options.shooter {
                    continue;
                }
                reach.work.bounds = reach.work.bounds.wrapping_add(1);
                let pair = moment.pair(moment.cell(slot));
                let (entry, rays) = self.enter_bounds(pair, &inverses, nearest);
                if rays != 0 {
                    moment.prefetch_present(slot);
                    moment.prefetch_poses(pair);
                    let (entry, index) = (u64::from(entry.abs().to_bits()), count % BATCH);
                    candidates[index] =
                        Candidate(entry << 32 | (index as u64) << 16 | u64::from(rays));
                    pairs[index] = pair;
                    count += 1;
                }
            }
            let mut waiting = &mut candidates[..count];
            while let Some(Candidate(bits)) = take_first(&mut waiting) {
                let entering = Bits(if N == 1 { 1 } else { bits & 0xFFFF });
                let rays = still_open(entering, f32::from_bits((bits >> 32) as u32), nearest);
                if rays.0 != 0 {
                    reach.work.bodies = reach.work.bodies.wrapping_add(1);
                    let pair = pairs[(bits >> 16) as usize % BATCH];
                    match self.poses {
                        None => self.trace_stored::<S, N>(simd, pair, rays, nearest),
                        Some(_) => self.trace_any(pair, u64::MAX, rays, nearest, reach),
                    }
                } else if N == 1 {
                    break;
                }
            }
            if found < BATCH {
                reach.work.players = reach.work.players.wrapping_add(scan.players as u32);
                return;
            }
        }
    }

    #[inline(always)]
    fn trace_stored<S: Simd, const N: usize>(
        &self,
        simd: S,
        pair: CellPair,
        rays: Bits,
        nearest: &mut [NearestHit],
    ) {
        let target = TracedBody {
            body: self.moment.blend(pair),
            cell: pair.older,
            shapes: u64::MAX,
        };
        trace_body::<S, N>(simd, &target, self.fan, rays, nearest);
    }

    /// Traces some of a player's shapes, stored or not.
    #[inline(never)]
    pub(crate) fn trace_any(
        &self,
        pair: CellPair,
        shapes: u64,
        rays: Bits,
        nearest: &mut [NearestHit],
        reach: &mut Reach,
    ) {
        let (moment, cell) = (self.moment, pair.older);
        let is_sound = visit_body(moment, self.poses, pair, &mut |&body| {
            let target = TracedBody { body, cell, shapes };
            with_simd!(moment.storage.backend, simd => {
                trace_body::<_, MAX_RAYS>(simd, &target, self.fan, rays, nearest);
            });
        });
        if !is_sound {
            reach.bad_pose = Some(moment.header(cell).id);
        }
    }

    /// A corridor that holds every ray of the fan, widened by how far a player reaches.
    #[inline(always)]
    fn corridor(&self) -> Corridor {
        let Self { moment, fan, .. } = *self;
        let (mut direction, mut width) = (fan.directions[0], moment.reach + fan.grow);
        if fan.directions.len() > 1 {
            direction = fan.directions.iter().sum::<Vec3A>() / fan.directions.len() as f32;
            let strays = fan
                .directions
                .iter()
                .map(|ray| ray.distance_squared(direction));
            width += strays.fold(0.0, f32::max).sqrt() * fan.length;
        }
        let space = &moment.storage.space;
        let (origin, direction) = (space.on_ground(fan.origin), space.on_ground(direction));
        Corridor::new(&moment.older.grid, origin, direction, fan.length, width)
    }

    /// Where the first ray enters a player's blended bounds, and a bit for each ray that does.
    #[inline(always)]
    fn enter_bounds(
        &self,
        pair: CellPair,
        inverses: &[Vec3A],
        nearest: &[NearestHit],
    ) -> (f32, u16) {
        let Self { moment, fan, .. } = *self;
        let (older, newer, fraction) = (
            moment.header(pair.older),
            moment.header(pair.newer),
            moment.fraction,
        );
        let anchor = anchor_from(fan.origin, older, newer, fraction);
        let (kept, taken) = (older.bounds(1.0 - fraction), newer.bounds(fraction));
        let grow = fan.grow + moment.overhang * older.scale();
        let low = anchor - (kept[0] + taken[0] + grow);
        let high = anchor + (kept[1] + taken[1] + grow);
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
fn still_open(rays: Bits, entry: f32, nearest: &[NearestHit]) -> Bits {
    let mut open = 0;
    for (ray, nearest) in nearest.iter().enumerate() {
        open |= u64::from(entry <= nearest.distance) << ray;
    }
    Bits(rays.0 & open)
}
