//! Judging shots.

use std::time::Duration;

use fearless_simd::Simd;
use glam::{Vec3, Vec3A};
use lagswarm_base::geometry::{Flight, Sweep, Transform};
use lagswarm_base::prefetch::prefetch_lines;
use lagswarm_base::time::Time;

use crate::history::History;
use crate::lanes::{Bits, with_simd};
use crate::narrow_phase::{Fan, MAX_RAYS, NearestHit};
use crate::options::Options;
use crate::pose_source::{PosedGroups, posed_blend};
use crate::resolved_view::ResolvedView;
use crate::search::Search;
use crate::space::Space;
use crate::verdict::{Contact, Judgement, Reach, Rejection, Verdict};
use crate::view::View;

impl History {
    /// Judges one ray of length `range`. `direction` need not be of unit length.
    pub fn ray(
        &self,
        view: View,
        origin: Vec3,
        direction: Vec3,
        range: f32,
        options: &Options<'_>,
    ) -> Judgement {
        with_simd!(self.storage.backend, simd => {
            let (line, mut verdicts) = ((origin.into(), range), [Verdict::Miss]);
            let reach = self.hitscan::<_, 1>(simd, view, line, &[direction], options, &mut verdicts);
            Judgement { verdict: verdicts[0], reach, step: 0 }
        })
    }

    /// Judges rays from one origin, sharing the search for players and the blending of their boxes.
    /// Each entry of `verdicts` becomes what [`ray`](Self::ray) gives for that direction.
    ///
    /// # Panics
    /// If `verdicts` and `directions` differ in length.
    pub fn pellets(
        &self,
        view: View,
        origin: Vec3,
        directions: &[Vec3],
        range: f32,
        options: &Options<'_>,
        verdicts: &mut [Verdict],
    ) -> Reach {
        assert_eq!(
            directions.len(),
            verdicts.len(),
            "one verdict for each pellet"
        );
        let (mut reach, line) = (Reach::default(), (origin.into(), range));
        for (directions, verdicts) in directions
            .chunks(MAX_RAYS)
            .zip(verdicts.chunks_mut(MAX_RAYS))
        {
            let before = reach;
            reach = with_simd!(self.storage.backend, simd => {
                self.hitscan::<_, MAX_RAYS>(simd, view, line, directions, options, verdicts)
            });
            reach.work += before.work;
            reach.bad_pose = reach.bad_pose.or(before.bad_pose);
            if verdicts[0] == Verdict::Rejected(Rejection::Invalid) {
                std::hint::cold_path();
                // One bad direction rejects its whole fan, and the others may be sound.
                for (&direction, verdict) in directions.iter().zip(verdicts) {
                    let alone = self.ray(view, origin, direction, range, options);
                    (*verdict, reach.bad_pose) =
                        (alone.verdict, reach.bad_pose.or(alone.reach.bad_pose));
                }
            }
        }
        reach
    }

    /// Flies a projectile for at most `steps` steps of `step_seconds`, sweeping each against the
    /// poses at `view_of(step)`. The first contact ends it.
    ///
    /// The reach limit applies to the last step, and the others need only be within the history.
    /// Clamping moves the whole flight forward in time. The cost grows with `steps`, so bound it.
    pub fn projectile(
        &self,
        flight: Flight,
        step_seconds: f32,
        steps: u32,
        mut view_of: impl FnMut(u32) -> View,
        options: &Options<'_>,
    ) -> Judgement {
        self.judge_flight(flight, (step_seconds, steps), &mut view_of, options)
    }

    /// Writes a player's boxes at `view` into `boxes`, as many as fit, and gives the player's life.
    /// Returns `None` if the player or the moment is not in the history. The reach limit does not
    /// apply.
    pub fn pose(&self, view: View, id: u32, boxes: &mut [Transform]) -> Option<u32> {
        let time = self.storage.ring.time_of(view).ok()?;
        if time < self.storage.ring.history_limit() {
            return None;
        }
        let moment = ResolvedView::new(&self.storage, self.storage.ring.resolve(view, time).ok()?);
        let pair = moment.pair(moment.cell(moment.find(id)?));
        match self.poses.as_deref() {
            None => moment.blend(pair).write(boxes),
            Some(source) => {
                let room = [&mut PosedGroups::new(), &mut PosedGroups::new()];
                posed_blend((&moment, source), pair, room)?.write(boxes);
            }
        }
        Some(moment.header(pair.older).life)
    }

    /// Resolves a view that may go back to `limit`, and notes in `reach` how far it went.
    #[inline(always)]
    fn admit(
        &self,
        mut view: View,
        limit: Time,
        clamp: bool,
        reach: &mut Reach,
    ) -> Result<ResolvedView<'_>, Rejection> {
        let mut time = self.storage.ring.time_of(view)?;
        if time < limit && clamp {
            (view, time, reach.clamped) = (View::At(limit), limit, true);
        }
        reach.depth = self.storage.ring.depth_of(time);
        if time < limit {
            return Err(Rejection::TooOld);
        }
        Ok(ResolvedView::new(
            &self.storage,
            self.storage.ring.resolve(view, time)?,
        ))
    }

    #[inline(always)]
    fn hitscan<S: Simd, const N: usize>(
        &self,
        simd: S,
        view: View,
        (origin, range): (Vec3A, f32),
        directions: &[Vec3],
        options: &Options<'_>,
        verdicts: &mut [Verdict],
    ) -> Reach {
        let mut units = [Vec3A::ZERO; N];
        let space = &self.storage.space;
        let mut valid = space.holds(origin) && range >= 0.0;
        for (unit, direction) in units.iter_mut().zip(directions) {
            match normalised((*direction).into()) {
                Some(direction) => *unit = direction,
                None => valid = false,
            }
        }
        let mut reach = Reach::default();
        let admitted = self.admit(
            view,
            self.storage.ring.reach_limit(),
            options.clamp,
            &mut reach,
        );
        match admitted {
            Ok(moment) if valid => {
                moment.prefetch_pages();
                self.poses
                    .iter()
                    .for_each(|poses| prefetch_lines::<2>((&raw const **poses).cast()));
                let length = if range < space.max_range() {
                    range
                } else {
                    space.max_range()
                };
                let fan = Fan::new(space, origin, &units[..directions.len()], length, 0.0);
                self.trace::<S, N>(simd, &moment, &fan, options, verdicts, &mut reach);
            }
            Ok(_) => verdicts.fill(Verdict::Rejected(Rejection::Invalid)),
            Err(rejection) => verdicts.fill(Verdict::Rejected(rejection)),
        }
        reach
    }

    /// Not generic, so that the kernel is compiled once, here, whoever calls it.
    fn judge_flight(
        &self,
        flight: Flight,
        steps: (f32, u32),
        view_of: &mut dyn FnMut(u32) -> View,
        options: &Options<'_>,
    ) -> Judgement {
        let mut judgement = Judgement {
            verdict: Verdict::Miss,
            reach: Reach::default(),
            step: 0,
        };
        let flown = with_simd!(self.storage.backend, simd => {
            self.fly(simd, flight, steps, view_of, options, &mut judgement)
        });
        judgement.verdict = flown.unwrap_or_else(Verdict::Rejected);
        judgement
    }

    #[inline(always)]
    fn fly<S: Simd>(
        &self,
        simd: S,
        mut flight: Flight,
        (step_seconds, steps): (f32, u32),
        view_of: &mut dyn FnMut(u32) -> View,
        options: &Options<'_>,
        Judgement { reach, step, .. }: &mut Judgement,
    ) -> Result<Verdict, Rejection> {
        let Some(last) = steps.checked_sub(1) else {
            return Ok(Verdict::Miss);
        };
        let (impact, limit) = (view_of(last), self.storage.ring.reach_limit());
        self.admit(impact, limit, options.clamp, reach)?;
        let delay = limit - self.storage.ring.time_of(impact)?;
        let (space, mut flown) = (&self.storage.space, 0.0);
        for index in 0..steps {
            *step = index;
            let mut view = view_of(index);
            if delay > Duration::ZERO {
                view = View::At(self.storage.ring.time_of(view)? + delay);
            }
            let mut this_step = Reach::default();
            let oldest = self.storage.ring.history_limit();
            let moment = self.admit(view, oldest, options.clamp, &mut this_step)?;
            reach.clamped |= this_step.clamped;
            self.storage.grids.prefetch(moment.place);

            let sweep = checked_step(space, &mut flight, step_seconds)?;
            let directions = [sweep.direction.into()];
            let fan = Fan::new(
                space,
                sweep.origin.into(),
                &directions,
                sweep.length,
                sweep.radius,
            );
            let mut verdicts = [Verdict::Miss];
            self.trace::<S, 1>(simd, &moment, &fan, options, &mut verdicts, reach);
            if let Verdict::Hit(Contact { distance, .. })
            | Verdict::Stale(Contact { distance, .. })
            | Verdict::Blocked { distance } = &mut verdicts[0]
            {
                *distance += flown;
                return Ok(verdicts[0]);
            }
            flown += sweep.length;
        }
        Ok(Verdict::Miss)
    }

    #[inline(always)]
    fn trace<S: Simd, const N: usize>(
        &self,
        simd: S,
        moment: &ResolvedView<'_>,
        fan: &Fan<'_>,
        options: &Options<'_>,
        verdicts: &mut [Verdict],
        reach: &mut Reach,
    ) {
        let mut nearest = [NearestHit::nothing_within(fan.length); N];
        let nearest = &mut nearest[..fan.directions.len()];
        let poses = self.poses.as_deref();
        let search = Search { moment, poses, fan };
        search.nearest_shapes::<S, N>(simd, options, nearest, reach);
        for (ray, (nearest, verdict)) in nearest.iter().zip(verdicts).enumerate() {
            let mut wall = None;
            if !self.walls.is_empty() {
                wall =
                    self.walls
                        .first_contact(simd, (fan, ray), nearest.distance, &mut reach.work);
            }
            if moment.older.moving_walls > 0 {
                let sweep = fan.sweep(ray, wall.unwrap_or(nearest.distance));
                wall = moment.first_moving_wall(sweep, fan.grow).or(wall);
            }
            *verdict = match (nearest.victim(), wall) {
                (Some((cell, box_index)), _)
                    if wall.is_none_or(|wall| wall >= nearest.distance) =>
                {
                    let victim = moment.header(cell);
                    let mut contact = Contact {
                        victim: victim.id,
                        life: victim.life,
                        rig: victim.rig(),
                        box_index,
                        distance: nearest.distance,
                    };
                    if let Some(head) = options
                        .head_of(contact.rig)
                        .filter(|&head| head != box_index)
                        && let Some(distance) = distance_to_shape(&search, ray, cell, head, reach)
                    {
                        (contact.box_index, contact.distance) = (head, distance);
                    }
                    if moment.is_same_life(cell) {
                        Verdict::Hit(contact)
                    } else {
                        Verdict::Stale(contact)
                    }
                }
                (_, Some(distance)) => Verdict::Blocked { distance },
                _ => Verdict::Miss,
            };
        }
    }
}

/// How far along one ray it meets one shape of the player in `cell`.
#[inline(never)]
fn distance_to_shape(
    search: &Search<'_>,
    ray: usize,
    cell: u32,
    shape: usize,
    reach: &mut Reach,
) -> Option<f32> {
    let shapes = 1_u64.checked_shl(shape.try_into().ok()?)?;
    let mut nearest = [NearestHit::nothing_within(search.fan.length); MAX_RAYS];
    search.trace_any::<MAX_RAYS>(
        search.moment.pair(cell),
        shapes,
        Bits(1 << ray),
        &mut nearest,
        reach,
    );
    nearest[ray].victim().and(Some(nearest[ray].distance))
}

/// Returns `None` if the vector has no direction. One that already has unit length keeps its bits.
#[inline(always)]
fn normalised(direction: Vec3A) -> Option<Vec3A> {
    if (direction.length_squared() - 1.0).abs() < 5e-7 {
        return Some(direction);
    }
    let scaled = direction / direction.abs().max_element();
    Some(scaled / scaled.length()).filter(|unit| !unit.is_nan())
}

/// The next step of a flight. One that stands still for the step is a sphere in place.
#[inline(always)]
fn checked_step(space: &Space, flight: &mut Flight, seconds: f32) -> Result<Sweep, Rejection> {
    let sweep = flight.step_against(space.up, seconds);
    let sized = (0.0..=space.max_coordinate).contains(&sweep.radius);
    let ends = space.holds(sweep.origin.into())
        && flight
            .position
            .abs()
            .cmple(Vec3::splat(space.max_range()))
            .all();
    (sized && ends).then_some(sweep).ok_or(Rejection::Invalid)
}
