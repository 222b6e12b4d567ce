//! Traces pellets through what is on the bot's screen.
//!
//! They are traced one box at a time, with none of the server's rewind code, so that the audit
//! compares two independent answers. The two round differently, so each shape is also tested a
//! little larger and a little smaller. That gives every outcome which a correct server may find.

use std::cell::LazyCell;

use glam::{Vec3, Vec3A};
use lagswarm_base::geometry::{Sweep, Wall};
use lagswarm_shared::arena::Arena;
use lagswarm_shared::pose::{Pose, RIG};
use lagswarm_shared::protocol::PlayerId;

use crate::interpolation::{FARTHEST_M, InterpolatedPlayer, InterpolatedView};

/// The player and the box that a pellet hit, or `None` if it hit nobody.
pub(crate) type PelletOutcome = Option<(PlayerId, u8)>;

/// A pellet that the bot saw hit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SeenHit {
    pub(crate) pellet: u8,
    pub(crate) victim: InterpolatedPlayer,
    pub(crate) hitbox: u8,
    pub(crate) origin: Vec3,
    pub(crate) impact: Vec3,
}

impl SeenHit {
    pub(crate) fn outcome(&self) -> PelletOutcome {
        Some((self.victim.id(), self.hitbox))
    }
}

/// What the bot saw of one shot.
#[derive(Debug, Default)]
pub(crate) struct SeenShot {
    pub(crate) hits: Vec<SeenHit>,
    candidates: Vec<PossibleContact>,
}

/// Something that a pellet may have met first, within rounding.
#[derive(Clone, Copy, Debug)]
struct PossibleContact {
    pellet: u8,
    outcome: PelletOutcome,
    /// The least distance at which it may have.
    earliest: f32,
}

/// One pellet's path through a view.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PelletPath {
    pellet: u8,
    /// Tracing shortens it to where the pellet has stopped, whatever the rounding.
    sweep: Sweep,
    /// How far it goes if it meets nothing.
    range: f32,
    /// The distance to its first contact.
    contact: Option<f32>,
    seen: Option<SeenHit>,
}

impl SeenShot {
    /// Whether rounding alone could give a pellet this outcome.
    pub(crate) fn allows(&self, pellet: u8, outcome: PelletOutcome) -> bool {
        (self.candidates.iter()).any(|it| (it.pellet, it.outcome) == (pellet, outcome))
    }

    /// Adds what each path first meets. Call it once for each step of a flight.
    pub(crate) fn trace(
        &mut self,
        paths: &mut [PelletPath],
        view: &InterpolatedView<'_>,
        arena: &Arena,
    ) {
        let mut candidates = Vec::new();
        let (mut least, mut most) = (Vec3A::MAX, Vec3A::MIN);
        for path in paths.iter_mut() {
            path.trace_walls(arena, &mut candidates);
            let start = Vec3A::from(path.sweep.origin);
            let end = Vec3A::from(path.sweep.at(path.sweep.length));
            (least, most) = (least.min(start.min(end)), most.max(start.max(end)));
        }
        let near = view.others().filter(|player| {
            let feet = Vec3A::from(player.feet());
            let gap = (least - feet).max(feet - most);
            gap.cmplt(Vec3A::splat(FARTHEST_M)).all()
        });
        for older in near {
            let victim = view.shown(older);
            let (center, radius) = victim.bounds();
            // Posing is costly, so it waits until a path comes near.
            let boxes = LazyCell::new(|| victim.boxes());
            for path in paths.iter_mut() {
                if passes_near(&path.sweep, center, radius) {
                    path.trace_player(victim, &boxes, &mut candidates);
                }
            }
        }
        for path in paths {
            if let Some(seen) = path.seen {
                self.hits.push(seen);
                candidates.push(PossibleContact {
                    pellet: path.pellet,
                    outcome: None,
                    earliest: path.range - tolerance(path.sweep.origin, path.range),
                });
            }
            let is_reached = |it: &&PossibleContact| {
                it.pellet == path.pellet && it.earliest <= path.sweep.length
            };
            self.candidates.extend(candidates.iter().filter(is_reached));
        }
    }
}

impl PelletPath {
    pub(crate) fn new(pellet: u8, sweep: Sweep) -> Self {
        let length = sweep.length + tolerance(sweep.origin, sweep.length);
        Self {
            pellet,
            sweep: Sweep { length, ..sweep },
            range: sweep.length,
            contact: None,
            seen: None,
        }
    }

    /// Whether it met nothing.
    pub(crate) fn is_clear(&self) -> bool {
        self.contact.is_none()
    }

    fn trace_walls(&mut self, arena: &Arena, candidates: &mut Vec<PossibleContact>) {
        let mut widened = self.sweep;
        widened.radius += tolerance(widened.origin, widened.length);
        arena.visit_walls_near(&widened, |Wall { center, half, .. }| {
            let test = |sweep: &Sweep, grow| sweep.against_wall(&Wall::new(center, half + grow));
            self.meet(center, None, test, candidates);
        });
    }

    fn trace_player(
        &mut self,
        victim: InterpolatedPlayer,
        boxes: &Pose,
        candidates: &mut Vec<PossibleContact>,
    ) {
        for (hitbox, (&place, (_, half))) in (0..).zip(boxes.iter().zip(RIG)) {
            let test = |sweep: &Sweep, grow| sweep.against_box(place, half + grow);
            let outcome = Some((victim.id(), hitbox));
            if passes_near(&self.sweep, place.position, half.element_sum())
                && let Some(distance) = self.meet(place.position, outcome, test, candidates)
            {
                self.seen = Some(SeenHit {
                    pellet: self.pellet,
                    victim,
                    hitbox,
                    origin: self.sweep.origin,
                    impact: self.sweep.at(distance),
                });
            }
        }
    }

    /// Tests one shape, which `test` grows by its second argument. Returns the distance to it, if
    /// it is the first contact so far.
    fn meet(
        &mut self,
        center: Vec3,
        outcome: PelletOutcome,
        test: impl Fn(&Sweep, f32) -> Option<f32>,
        candidates: &mut Vec<PossibleContact>,
    ) -> Option<f32> {
        let sweep = self.sweep;
        let margin = tolerance(sweep.origin, center.distance(sweep.origin));
        candidates.push(PossibleContact {
            pellet: self.pellet,
            outcome,
            earliest: test(&sweep, margin)?,
        });
        if let Some(latest) = test(&sweep, -margin) {
            self.sweep.length = sweep.length.min(latest + margin);
        }
        let distance = test(&sweep, 0.0)?;
        // An exact tie goes to a player over a wall, then to the lower player and the lower box.
        let nearest = self.contact.unwrap_or(self.range);
        let is_first = distance < nearest || (distance == nearest && self.seen.is_none());
        is_first.then(|| *self.contact.insert(distance))
    }
}

/// How far rounding can move a surface that is `distance` from `origin`, in both traces together.
fn tolerance(origin: Vec3, distance: f32) -> f32 {
    /// A swept sphere is solved only to within half of this.
    const LEAST_M: f32 = 2e-5;
    LEAST_M + 4.0 * f32::EPSILON * (origin.abs().max_element() + distance)
}

fn passes_near(sweep: &Sweep, center: Vec3, radius: f32) -> bool {
    let along = (center - sweep.origin)
        .dot(sweep.direction)
        .max(0.0)
        .min(sweep.length);
    sweep.at(along).distance_squared(center) <= (radius + sweep.radius).powi(2)
}

#[cfg(test)]
mod tests;
