//! The parry3d design, posing on demand: flat rings of spheres and states.
//!
//! It takes the players front to back, culls each box by its sphere, and casts against the rest.
//! It knows its game: ids are indices, frames are evenly spaced, and nothing is checked.

use lagswarm_rewind::{Config, Time, Transform, Vec3};
use lagswarm_rewind_bench::{BOXES, RunnerState, Scene};
use parry3d::query::RayCast;
use parry3d::shape::Cuboid;

use crate::design::{Hit, PosingDesign, Shot};
use crate::parry::{FRAMES_KEPT, blend, cuboids, pose_of, ray_of};

/// The smallest sphere around every pose: its height above the feet, and its radius.
const SPHERE_M: (f32, f32) = (0.8, 1.04);
const DEAD: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Presence {
    centre: Vec3,
    life: u32,
}

const ABSENT: Presence = Presence {
    centre: Vec3::ZERO,
    life: DEAD,
};

pub(crate) struct ParryOnDemand {
    /// The number of frames so far, and the newest one's time.
    frames: usize,
    newest: Time,
    tick_us: u64,
    players: usize,
    times: Vec<Time>,
    presences: Vec<Presence>,
    states: Vec<RunnerState>,
    /// Each box, and the radius of the sphere around it.
    rig: Vec<(Cuboid, f32)>,
    /// The players that a ray nears: where it enters, the id, and whether the pose blends.
    near: Vec<(f32, usize, bool)>,
}

impl ParryOnDemand {
    /// The first index of the two frames around `time`, and the fraction between them.
    fn between(&self, time: Time) -> ([usize; 2], f32) {
        let time_of = |frame: usize| self.times[frame % FRAMES_KEPT];
        let back = ((self.newest - time).as_micros() as u64).div_ceil(self.tick_us);
        let mut older = self.frames - 1 - back as usize;
        while time_of(older) > time {
            older -= 1;
        }
        let newer = (older + 1).min(self.frames - 1);
        let fraction = match newer > older {
            true => (time - time_of(older)).div_duration_f32(time_of(newer) - time_of(older)),
            false => 0.0,
        };
        (
            [older, newer].map(|frame| frame % FRAMES_KEPT * self.players),
            fraction,
        )
    }
}

/// Where a ray comes abreast of a sphere's front, if it passes through the sphere.
#[inline]
fn enters(shot: &Shot, centre: Vec3, radius: f32) -> Option<f32> {
    let offset = centre - shot.origin;
    let along = offset.dot(shot.direction);
    let is_near = (offset - shot.direction * along).length_squared() <= radius * radius;
    (is_near && along + radius >= 0.0).then_some(along - radius)
}

impl PosingDesign for ParryOnDemand {
    const FRAME_BYTES_PER_PLAYER: usize = size_of::<Presence>() + size_of::<RunnerState>();

    fn create(config: &Config) -> Self {
        let radii = config.rig.iter().map(|half| half.length() + 0.001);
        Self {
            frames: 0,
            newest: Time::ZERO,
            tick_us: config.tick.as_micros() as u64,
            players: config.players,
            times: vec![Time::ZERO; FRAMES_KEPT],
            presences: vec![ABSENT; FRAMES_KEPT * config.players],
            states: vec![RunnerState::default(); FRAMES_KEPT * config.players],
            rig: cuboids(config).into_iter().zip(radii).collect(),
            near: Vec::with_capacity(config.players),
        }
    }

    fn tick(&mut self, scene: &Scene, index: usize) {
        let place = self.frames % FRAMES_KEPT;
        (self.frames, self.newest) = (self.frames + 1, scene.frames[index].time);
        self.times[place] = self.newest;
        let presences = &mut self.presences[place * self.players..][..self.players];
        let states = &mut self.states[place * self.players..][..self.players];
        presences.fill(ABSENT);
        for &(id, life, state) in &scene.states[index] {
            let centre = state.feet + Vec3::Y * SPHERE_M.0;
            (presences[id as usize], states[id as usize]) = (Presence { centre, life }, state);
        }
    }

    fn shoot(&mut self, shot: &Shot) -> Option<Hit> {
        let ([older, newer], fraction) = self.between(shot.time);
        let frame = |first: usize| &self.presences[first..][..self.players];
        self.near.clear();
        for (id, (from, to)) in frame(older).iter().zip(frame(newer)).enumerate() {
            let step = to.centre - from.centre;
            let blends = from.life == to.life && step.length_squared() <= 9.0;
            let centre = from.centre + step * if blends { fraction } else { 0.0 };
            if let Some(entry) = enters(shot, centre, SPHERE_M.1)
                && from.life != DEAD
                && id != shot.shooter as usize
            {
                self.near.push((entry, id, blends));
            }
        }
        self.near.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (ray, mut within, mut nearest) = (ray_of(shot), shot.range, None);
        let mut poses = [[Transform::default(); BOXES]; 2];
        for &(entry, id, blends) in &self.near {
            if entry > within {
                break;
            }
            let states =
                [older, if blends { newer } else { older }].map(|first| self.states[first + id]);
            states[0].pose(&mut poses[0]);
            states[1].pose(&mut poses[1]);
            for (box_index, ((from, to), (cuboid, radius))) in
                poses[0].iter().zip(&poses[1]).zip(&self.rig).enumerate()
            {
                let centre = from.position.lerp(to.position, fraction);
                if enters(shot, centre, *radius).is_some_and(|entry| entry <= within)
                    && let Some(distance) = cuboid.cast_ray(
                        &blend(&pose_of(from), &pose_of(to), fraction),
                        &ray,
                        within,
                        true,
                    )
                    && distance < within
                {
                    (within, nearest) = (distance, Some((id, box_index)));
                }
            }
        }
        let present = (self.frames - 1) % FRAMES_KEPT * self.players;
        nearest.map(|(id, box_index)| Hit {
            victim: id as u32,
            box_index,
            distance: within,
            stale: self.presences[present + id].life != self.presences[older + id].life,
        })
    }
}
