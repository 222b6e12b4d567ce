//! Finds the nearest shape on each ray, among all players of a frame.
//!
//! There are three stages, each more costly and more exact than the last: the grid, each player's
//! blended bounds, and the shapes. The last stage takes players front to back, and stops at the
//! first one who is behind what has already been hit. History is mostly out of the cache, so each
//! stage prefetches all that the next will read before that one starts.

use arrayvec::ArrayVec;
use fearless_simd::{Simd, prelude::*};
use glam::{Vec3A, Vec4};

use crate::blend::anchor_from;
use crate::grid::{Corridor, Runs, SLOTS_PER_STEP, Scan};
use crate::lanes::{Bits, finite_reciprocal, with_simd};
use crate::narrow_phase::{Fan, MAX_RAYS, NearestHit, TracedBody, trace_body};
use crate::options::Options;
use crate::pose_source::{PoseSource, PosedGroups, posed_blend};
use crate::resolved_view::{CellPair, ResolvedView};
use crate::verdict::Reach;

/// How many players are sorted at once. A crowd is taken in several batches.
const BATCH: usize = 32 + SLOTS_PER_STEP;

/// A player whose bounds some ray enters.
#[derive(Clone, Copy)]
struct Candidate {
    /// No ray meets a shape before this distance.
    entry: f32,
    /// A bit for each ray that enters.
    rays: u16,
    pair: CellPair,
}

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
        let moment = self.moment;
        let grid = moment.storage.grids.of(moment.place, &moment.older.grid);
        let mut runs = Runs::default();
        let mut scan = Scan::new(simd, grid, self.corridor(), &mut runs);
        let mut claimed = options.claimed;
        loop {
            let mut slots = ArrayVec::<u16, BATCH>::new();
            let is_last = match &mut claimed {
                Some(ids) => self.take_claimed(ids, &mut slots),
                None => loop {
                    scan.step(simd, |slot| {
                        moment.prefetch_headers(slot.into());
                        slots.push(slot);
                    });
                    if scan.is_done() || slots.remaining_capacity() < SLOTS_PER_STEP {
                        break scan.is_done();
                    }
                },
            };
            if !slots.is_empty() {
                self.trace_batch::<S, N>(simd, &slots, options.shooter, nearest, reach);
            }
            if is_last {
                reach.work.players = reach.work.players.wrapping_add(scan.players as u32);
                return;
            }
        }
    }

    /// Moves a batch of `ids` into `slots`. Gives whether that was the last.
    #[inline(never)]
    fn take_claimed(&self, ids: &mut &[u32], slots: &mut ArrayVec<u16, BATCH>) -> bool {
        let batch;
        (batch, *ids) = ids.split_at(ids.len().min(BATCH));
        for slot in batch.iter().filter_map(|&id| self.moment.find(id)) {
            self.moment.prefetch_headers(slot);
            slots.push(slot as u16);
        }
        ids.is_empty()
    }

    #[inline(always)]
    fn trace_batch<S: Simd, const N: usize>(
        &self,
        simd: S,
        slots: &[u16],
        shooter: Option<u32>,
        nearest: &mut [NearestHit],
        reach: &mut Reach,
    ) {
        let Self { moment, fan, poses } = *self;
        if poses.is_some() {
            // States are so small that waiting to know which are needed would cost more.
            (slots.iter()).for_each(|&slot| moment.prefetch_states(slot.into()));
        }
        let mut inverses = [Vec3A::ZERO; N];
        for (inverse, direction) in inverses.iter_mut().zip(fan.directions) {
            *inverse = finite_reciprocal(*direction);
        }
        let mut candidates = ArrayVec::<_, BATCH>::new();
        for slot in slots.iter().map(|&slot| usize::from(slot)) {
            let header = moment.header(moment.cell(slot));
            if header.is_vacant() || Some(header.id) == shooter {
                continue;
            }
            reach.work.bounds = reach.work.bounds.wrapping_add(1);
            let pair = moment.pair(moment.cell(slot));
            let (entry, rays) = self.enter_bounds(simd, pair, &inverses, nearest);
            if rays != 0 {
                moment.prefetch_present(slot);
                if poses.is_none() {
                    moment.prefetch_rows(pair);
                }
                candidates.push(Candidate { entry, rays, pair });
            }
        }
        while let Some(Candidate { entry, rays, pair }) = take_first(&mut candidates) {
            let rays = still_open(Bits(if N == 1 { 1 } else { rays.into() }), entry, nearest);
            if rays.0 != 0 {
                reach.work.bodies = reach.work.bodies.wrapping_add(1);
                let rays = if N == 1 { Bits(1) } else { rays };
                match poses {
                    None => self.trace_stored::<S, N>(simd, pair, u64::MAX, rays, nearest),
                    Some(_) => self.trace_any::<N>(pair, u64::MAX, rays, nearest, reach),
                }
            } else if N == 1 {
                break;
            }
        }
    }

    #[inline(always)]
    fn trace_stored<S: Simd, const N: usize>(
        &self,
        simd: S,
        pair: CellPair,
        shapes: u64,
        rays: Bits,
        nearest: &mut [NearestHit],
    ) {
        let (body, cell) = (self.moment.blend(pair), pair.older);
        let target = TracedBody {
            body,
            header: body.older.header,
            cell,
            shapes,
        };
        trace_body::<S, N>(simd, &target, self.fan, rays, nearest);
    }

    /// Traces some of a player's shapes, stored or not.
    #[inline(never)]
    pub(crate) fn trace_any<const N: usize>(
        &self,
        pair: CellPair,
        shapes: u64,
        rays: Bits,
        nearest: &mut [NearestHit],
        reach: &mut Reach,
    ) {
        let (moment, cell) = (self.moment, pair.older);
        let Some(source) = self.poses else {
            return with_simd!(moment.storage.backend, simd => {
                self.trace_stored::<_, MAX_RAYS>(simd, pair, shapes, rays, nearest);
            });
        };
        with_simd!(moment.storage.backend, simd => {
            let (header, rays) = (moment.header(cell), if N == 1 { Bits(1) } else { rays });
            let room = [&mut PosedGroups::new(), &mut PosedGroups::new()];
            let body = posed_blend((moment, source), pair, room);
            if let Some(body) = body {
                let target = TracedBody { body, header, cell, shapes };
                trace_body::<_, N>(simd, &target, self.fan, rays, nearest);
            }
            if !body.is_some_and(|body| body.older.is_within_bounds && body.newer.is_within_bounds) {
                reach.bad_pose = Some(header.id);
            }
        });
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
    fn enter_bounds<S: Simd>(
        &self,
        simd: S,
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
        let anchor = anchor_from(fan.origin, older.anchor(), newer.anchor(), fraction);
        let grow = fan.grow + moment.overhang * older.scale();
        let (below, above) =
            (older.bounds(simd, 1.0 - fraction) + newer.bounds(simd, fraction) + grow).split();
        let low = anchor - Vec3A::from_vec4(Vec4::from_array(below.to_array()));
        let high = anchor + Vec3A::from_vec4(Vec4::from_array(above.to_array()));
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
fn take_first(waiting: &mut ArrayVec<Candidate, BATCH>) -> Option<Candidate> {
    let mut first = waiting.pop()?;
    for other in waiting {
        if other.entry < first.entry {
            std::mem::swap(&mut first, other);
        }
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
