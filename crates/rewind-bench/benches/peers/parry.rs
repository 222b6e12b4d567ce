//! A ring buffer of poses, a bounding-sphere cull, and parry3d's cuboid casts.

use std::collections::VecDeque;
use std::time::Duration;

use lagswarm_rewind::trace::TraceFrame;
use lagswarm_rewind::{Config, Time, Transform};
use lagswarm_rewind_bench::{BOXES, Scene};
use parry3d::math::{Pose, Rotation, Vector};
use parry3d::query::{Ray, RayCast};
use parry3d::shape::Cuboid;

use crate::design::{Design, Hit, PosingDesign, Shot};

/// 4 s at 60 Hz, and the frame before.
pub(crate) const FRAMES_KEPT: usize = 242;

pub(crate) fn pose_of(place: &Transform) -> Pose {
    let position = Vector::from_array(place.position.to_array());
    Pose::from_parts(position, Rotation::from_array(place.rotation.to_array()))
}

pub(crate) fn cuboids(config: &Config) -> Vec<Cuboid> {
    let halves = config
        .rig
        .iter()
        .map(|half| Vector::from_array(half.to_array()));
    halves.map(Cuboid::new).collect()
}

pub(crate) fn ray_of(shot: &Shot) -> Ray {
    Ray::new(
        shot.origin.to_array().into(),
        shot.direction.to_array().into(),
    )
}

pub(crate) fn blend(older: &Pose, newer: &Pose, fraction: f32) -> Pose {
    Pose::from_parts(
        older.translation.lerp(newer.translation, fraction),
        older.rotation.lerp(newer.rotation, fraction),
    )
}

pub(crate) fn teleported(older: &Pose, newer: &Pose) -> bool {
    older.translation.distance_squared(newer.translation) > 9.0
}

/// What the cull reads, kept apart from the poses so that it stays in the cache.
#[derive(Clone, Copy, Default)]
pub(crate) struct Player {
    pub(crate) centre: Vector,
    pub(crate) radius: f32,
    /// It is `None` while the player is dead.
    pub(crate) life: Option<u32>,
    /// Whether this frame's pose blends into the next frame's.
    pub(crate) blends: bool,
}

/// One frame. A player's id is their index.
#[derive(Default)]
pub(crate) struct Snapshot {
    time: Time,
    pub(crate) players: Vec<Player>,
    pub(crate) poses: Vec<Pose>,
}

pub(crate) struct Parry {
    pub(crate) ring: VecDeque<Snapshot>,
    pub(crate) rig: Vec<Cuboid>,
    /// Of the sphere around each box.
    pub(crate) radii: Vec<f32>,
    players: usize,
}

/// Two neighbouring frames, and how far between them a shot falls.
pub(crate) struct Between<'a> {
    pub(crate) index: usize,
    older: &'a Snapshot,
    newer: &'a Snapshot,
    fraction: f32,
}

impl Parry {
    fn begin(&mut self, time: Time) -> Snapshot {
        let reused = (self.ring.len() == FRAMES_KEPT).then(|| self.ring.pop_front());
        let mut snapshot = reused.flatten().unwrap_or_default();
        snapshot.time = time;
        snapshot.players.clear();
        snapshot.players.resize(self.players, Player::default());
        (snapshot.poses).resize(self.players * self.rig.len(), Pose::IDENTITY);
        snapshot
    }

    #[inline]
    fn add(&mut self, snapshot: &mut Snapshot, id: usize, life: u32, boxes: &[Transform]) {
        let first = id * boxes.len();
        let poses = &mut snapshot.poses[first..][..boxes.len()];
        for (pose, place) in poses.iter_mut().zip(boxes) {
            *pose = pose_of(place);
        }
        // The pelvis is near the middle of the body, so the sphere around it is tight.
        let centre = poses[1].translation;
        let reaches = (poses.iter().zip(&self.radii))
            .map(|(pose, radius)| pose.translation.distance(centre) + radius);
        snapshot.players[id] = Player {
            centre,
            radius: reaches.fold(0.0, f32::max),
            life: Some(life),
            blends: false,
        };
        if let Some(last) = self.ring.back_mut() {
            last.players[id].blends =
                last.players[id].life == Some(life) && !teleported(&last.poses[first], &poses[0]);
        }
    }

    pub(crate) fn between(&self, time: Time) -> Between<'_> {
        let index = self.ring.partition_point(|frame| frame.time <= time) - 1;
        let older = &self.ring[index];
        let (newer, fraction) = match self.ring.get(index + 1) {
            Some(newer) => (
                newer,
                (time - older.time).div_duration_f32(newer.time - older.time),
            ),
            None => (older, 0.0),
        };
        Between {
            index,
            older,
            newer,
            fraction,
        }
    }

    /// Casts against one player's boxes, and keeps the hit in `nearest` if it is the nearest yet.
    pub(crate) fn cast(
        &self,
        at: &Between<'_>,
        id: usize,
        ray: &Ray,
        range: f32,
        nearest: &mut Option<Hit>,
    ) {
        let (player, boxes) = (
            &at.older.players[id],
            id * self.rig.len()..(id + 1) * self.rig.len(),
        );
        let newer = if player.blends { at.newer } else { at.older };
        let pairs = at.older.poses[boxes.clone()]
            .iter()
            .zip(&newer.poses[boxes]);
        for (box_index, (cuboid, (older, newer))) in self.rig.iter().zip(pairs).enumerate() {
            let within = nearest.map_or(range, |hit| hit.distance);
            if let Some(distance) =
                cuboid.cast_ray(&blend(older, newer, at.fraction), ray, within, true)
                && distance < within
            {
                let present = &self.ring[self.ring.len() - 1].players[id];
                let stale = present.life != player.life;
                *nearest = Some(Hit {
                    victim: id as u32,
                    box_index,
                    distance,
                    stale,
                });
            }
        }
    }
}

impl Design for Parry {
    fn new(config: &Config) -> Self {
        Self {
            ring: VecDeque::with_capacity(FRAMES_KEPT),
            rig: cuboids(config),
            radii: config.rig.iter().map(|half| half.length()).collect(),
            players: config.players,
        }
    }

    fn record(&mut self, frame: &TraceFrame) -> Duration {
        let mut snapshot = self.begin(frame.time);
        for (player, boxes) in frame.poses() {
            self.add(&mut snapshot, player.id as usize, player.life, boxes);
        }
        self.ring.push_back(snapshot);
        Duration::ZERO
    }

    fn judge(&mut self, shot: &Shot) -> Option<Hit> {
        let (at, ray) = (self.between(shot.time), ray_of(shot));
        let mut nearest: Option<Hit> = None;
        for (id, (older, newer)) in at.older.players.iter().zip(&at.newer.players).enumerate() {
            let newer = if older.blends { newer } else { older };
            let radius = older.radius + (newer.radius - older.radius) * at.fraction;
            let offset = older.centre.lerp(newer.centre, at.fraction) - ray.origin;
            let along = offset.dot(ray.dir);
            if (offset - ray.dir * along).length_squared() <= radius * radius
                && along + radius >= 0.0
                && along - radius <= nearest.map_or(shot.range, |hit| hit.distance)
                && older.life.is_some()
                && id != shot.shooter as usize
            {
                self.cast(&at, id, &ray, shot.range, &mut nearest);
            }
        }
        nearest
    }
}

impl PosingDesign for Parry {
    const FRAME_BYTES_PER_PLAYER: usize = size_of::<Player>() + BOXES * size_of::<Pose>();

    fn create(config: &Config) -> Self {
        Self::new(config)
    }

    fn tick(&mut self, scene: &Scene, index: usize) {
        let (mut snapshot, mut boxes) = (
            self.begin(scene.frames[index].time),
            [Transform::default(); BOXES],
        );
        for (id, life, state) in &scene.states[index] {
            state.pose(&mut boxes);
            self.add(&mut snapshot, *id as usize, *life, &boxes);
        }
        self.ring.push_back(snapshot);
    }

    fn shoot(&mut self, shot: &Shot) -> Option<Hit> {
        self.judge(shot)
    }
}
