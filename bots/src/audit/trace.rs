//! Traces pellets through what is on the bot's screen.
//!
//! They are traced one shape at a time, with none of the server's rewind code, so that the audit
//! compares two independent answers. The two round differently, so each shape is also tested a
//! little larger and a little smaller. That gives every outcome which a correct server may find.

use arrayvec::ArrayVec;
use glam::{Vec3, Vec3A};
use lagswarm_base::geometry::{Sweep, Wall};

use super::hitbox::{Ray, gap_squared};
use super::obstacles::Obstacles;
use super::player::AuditedPlayer;
use super::pose::{PosePairs, SCRATCH};
use super::screen::{Screen, ShownPlayer};
use super::verdict::PelletImpact;

/// So many pellets share one pass over the players.
const BATCH: usize = 16;

/// A pellet that the bot saw hit.
#[derive(Clone, Debug)]
pub(super) struct SeenHit<P> {
    pub(super) pellet: u8,
    pub(super) victim: ShownPlayer<P>,
    pub(super) hitbox: u8,
    pub(super) origin: Vec3,
    pub(super) impact: Vec3,
}

impl<P: AuditedPlayer> SeenHit<P> {
    pub(super) fn victim_id(&self) -> P::Id {
        self.victim.record().id()
    }

    pub(super) fn to_impact(&self) -> PelletImpact<P::Id> {
        PelletImpact {
            hitbox: Some(self.hitbox),
            ..PelletImpact::new(self.pellet, self.victim_id())
        }
    }
}

/// What the bot saw of one shot.
#[derive(Debug)]
pub(super) struct SeenShot<P: AuditedPlayer> {
    pub(super) hits: Vec<SeenHit<P>>,
    /// The first pellet's path, up to the first wall.
    pub(super) path: Option<Sweep>,
    /// The player nearest to that path, for drawing a hit that the bot did not see.
    pub(super) nearest: Option<ShownPlayer<P>>,
    pub(super) pierces: bool,
    candidates: Vec<PossibleContact<P::Id>>,
}

/// Something that a pellet may have met first, within rounding.
#[derive(Clone, Debug)]
struct PossibleContact<Id> {
    pellet: u8,
    /// The player and the hitbox, or `None` for nobody.
    outcome: Option<(Id, u8)>,
    /// The least distance at which it may have.
    earliest: f32,
}

/// How far rounding can move a surface, in both traces together.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tolerance {
    /// What the server's own rounding adds, in the game's unit.
    pub(super) rounding: f32,
}

impl Tolerance {
    #[inline]
    pub(super) fn at(self, origin: Vec3, distance: f32) -> f32 {
        /// A swept sphere is solved only to within half of this.
        const LEAST: f32 = 2e-5;
        LEAST + 4.0 * f32::EPSILON * (origin.abs().max_element() + distance) + self.rounding
    }
}

/// One pellet's path through a screen.
#[derive(Clone, Debug)]
struct PelletPath<P> {
    pellet: u8,
    /// Tracing shortens it to where the pellet has stopped, whatever the rounding.
    sweep: Sweep,
    /// How far it goes if it meets nothing.
    range: f32,
    /// How far it goes if it meets no player.
    wall: f32,
    pierces: bool,
    tolerance: Tolerance,
    /// The tolerance at its far end.
    margin: f32,
    /// The distance to its first contact.
    contact: Option<f32>,
    seen: Option<SeenHit<P>>,
}

impl<P: AuditedPlayer> SeenShot<P> {
    pub(super) fn new() -> Self {
        Self {
            hits: Vec::new(),
            path: None,
            nearest: None,
            pierces: false,
            candidates: Vec::new(),
        }
    }

    /// Whether rounding alone could make a pellet end as the server found, where `None` is a miss.
    pub(super) fn allows(&self, pellet: u8, found: Option<&PelletImpact<P::Id>>) -> bool {
        let mut own = self.candidates.iter().filter(|it| it.pellet == pellet);
        own.any(|candidate| match (&candidate.outcome, found) {
            (Some((victim, hitbox)), Some(found)) => {
                *victim == found.victim && found.hitbox.is_none_or(|it| it == *hitbox)
            }
            (outcome, found) => outcome.is_none() && found.is_none(),
        })
    }

    /// Whether rounding alone could make some pellet hit this player, or anyone.
    pub(super) fn allows_hit(&self, victim: Option<&P::Id>) -> bool {
        let mut outcomes = self.candidates.iter().filter_map(|it| it.outcome.as_ref());
        outcomes.any(|(id, _)| victim.is_none_or(|victim| victim == id))
    }

    /// Adds what each ray first meets, and calls `on_stop` for those that met anything. Call it
    /// once for each step of a flight.
    pub(super) fn trace(
        &mut self,
        rays: impl IntoIterator<Item = (u8, Ray)>,
        (screen, tolerance): (&Screen<'_, P>, Tolerance),
        obstacles: &impl Obstacles,
        mut on_stop: impl FnMut(u8, Option<&SeenHit<P>>),
    ) {
        let mut rays = rays.into_iter().peekable();
        while rays.peek().is_some() {
            let mut paths = ArrayVec::<_, BATCH>::new();
            let mut candidates = Vec::new();
            for (pellet, ray) in rays.by_ref().take(BATCH) {
                let mut path = PelletPath::new(pellet, &ray, tolerance);
                path.trace_walls(&ray, obstacles, &mut candidates);
                self.pierces |= ray.pierces;
                self.path.get_or_insert(Sweep {
                    length: path.contact.unwrap_or(path.range),
                    ..path.sweep
                });
                paths.push(path);
            }
            SCRATCH.with_borrow_mut(|poses| {
                self.trace_players(&mut paths, screen, poses, &mut candidates)
            });
            for path in &paths {
                if path.contact.is_some() {
                    on_stop(path.pellet, path.seen.as_ref());
                }
                self.finish(path, &candidates);
            }
        }
    }

    fn trace_players(
        &mut self,
        paths: &mut [PelletPath<P>],
        screen: &Screen<'_, P>,
        poses: &mut PosePairs,
        candidates: &mut Vec<PossibleContact<P::Id>>,
    ) {
        let (mut least, mut most) = (Vec3A::MAX, Vec3A::MIN);
        for PelletPath { sweep, .. } in paths.iter() {
            let (start, end) = (Vec3A::from(sweep.origin), sweep.at(sweep.length).into());
            least = least.min(start.min(end) - sweep.radius);
            most = most.max(start.max(end) + sweep.radius);
        }
        let near = screen.others().filter(|player| {
            // Unless it has teleported, no hitbox can get further from the older bounds than this.
            let (center, radius) = player.bounds();
            let gap = (least - Vec3A::from(center)).max(Vec3A::from(center) - most);
            (gap.cmplt(Vec3A::splat(screen.teleport + 3.0 * radius))).all()
        });
        let mut least_gap = f32::INFINITY;
        for older in near {
            let victim = screen.blend(older);
            let (center, radius) = victim.bounds();
            poses.clear();
            for path in paths.iter_mut() {
                let gap = gap_squared(&path.sweep, center);
                if gap < least_gap {
                    (least_gap, self.nearest) = (gap, Some(victim.clone()));
                }
                if gap > (radius + path.sweep.radius + 2.0 * path.margin).powi(2) {
                    continue;
                }
                // Posing is costly, so it waits until a path comes near.
                if poses.len() == 0 {
                    victim.pose(poses);
                }
                if path.pierces {
                    let (mut own, mut candidates) = (path.clone(), Vec::new());
                    own.trace_player(&victim, poses, &mut candidates);
                    self.finish(&own, &candidates);
                } else {
                    path.trace_player(&victim, poses, candidates);
                }
            }
        }
    }

    fn finish(&mut self, path: &PelletPath<P>, candidates: &[PossibleContact<P::Id>]) {
        // The walls of a piercing pellet stand behind hits that are certain, so they excuse none.
        let is_certain = path.pierces && path.seen.is_none();
        let is_reached = |it: &&PossibleContact<P::Id>| {
            it.pellet == path.pellet
                && it.earliest <= path.sweep.length
                && !(is_certain && it.outcome.is_none())
        };
        let beyond = path.seen.as_ref().map(|_| PossibleContact {
            pellet: path.pellet,
            outcome: None,
            earliest: match path.pierces {
                true => path.wall - path.tolerance.at(path.sweep.origin, path.wall),
                false => path.range - path.tolerance.at(path.sweep.origin, path.range),
            },
        });
        let reached = candidates.iter().chain(&beyond).filter(is_reached);
        self.candidates.extend(reached.cloned());
        self.hits.extend(path.seen.clone());
    }
}

impl<P: AuditedPlayer> PelletPath<P> {
    fn new(pellet: u8, ray: &Ray, tolerance: Tolerance) -> Self {
        let margin = tolerance.at(ray.origin, ray.length);
        let length = ray.length + margin;
        Self {
            pellet,
            sweep: Sweep {
                length,
                ..ray.sweep()
            },
            range: ray.length,
            wall: ray.length,
            pierces: ray.pierces,
            tolerance,
            margin,
            contact: None,
            seen: None,
        }
    }

    fn trace_walls(
        &mut self,
        ray: &Ray,
        obstacles: &impl Obstacles,
        candidates: &mut Vec<PossibleContact<P::Id>>,
    ) {
        if let Some(distance) = obstacles.distance(ray) {
            let test = |sweep: &Sweep, grow| Some(distance - grow).filter(|&at| at <= sweep.length);
            self.meet(self.sweep.at(distance), None, test, candidates);
        }
        let widened = Ray {
            length: self.sweep.length,
            radius: ray.radius + self.tolerance.at(ray.origin, self.sweep.length),
            ..*ray
        };
        obstacles.boxes_near(&widened, |center, half| {
            let test = |sweep: &Sweep, grow| sweep.against_wall(&Wall::new(center, half + grow));
            self.meet(center, None, test, candidates);
        });
        self.wall = self.contact.unwrap_or(self.range);
    }

    fn trace_player(
        &mut self,
        victim: &ShownPlayer<P>,
        poses: &PosePairs,
        candidates: &mut Vec<PossibleContact<P::Id>>,
    ) {
        for (index, hitbox) in poses.near(&self.sweep, victim.weight(), self.margin) {
            let index = index as u8;
            let test = |sweep: &Sweep, grow| hitbox.distance(sweep, grow);
            let outcome = Some((victim.record().id(), index));
            if let Some(distance) = self.meet(hitbox.place.position, outcome, test, candidates) {
                self.seen = Some(SeenHit {
                    pellet: self.pellet,
                    victim: victim.clone(),
                    hitbox: index,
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
        outcome: Option<(P::Id, u8)>,
        test: impl Fn(&Sweep, f32) -> Option<f32>,
        candidates: &mut Vec<PossibleContact<P::Id>>,
    ) -> Option<f32> {
        let sweep = self.sweep;
        let margin = (self.tolerance).at(sweep.origin, center.distance(sweep.origin));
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
