//! Seeded matches: players who run, die and respawn, and shots aimed at them as people aim.

use std::time::Duration;

use lagswarm_base::seed;
use lagswarm_base::time::FixedRateSchedule;
use lagswarm_rewind::trace::{ShotPath, TraceFrame, TraceHeader, TraceShot};
use lagswarm_rewind::{
    Config, Flight, FramePlayer, OnDemandHistory, Quat, RecordError, Time, Transform, Vec3, View,
    Wall,
};

use crate::player_model::{self, BOXES, RunnerState, turn};

const TICK_RATE: u32 = 60;
const TICK_S: f32 = 1.0 / TICK_RATE as f32;
/// Every third frame is a snapshot.
const SNAPSHOT_TICKS: u64 = 3;
const LIFE_TICKS: u64 = 600;
const DEAD_TICKS: u64 = 60;
/// The arena is made of cells, each with room for one wall.
const CELL_M: f32 = 8.0;
/// Shooters pick targets within this distance, if they have one.
const ENGAGEMENT_M: f32 = 50.0;
/// Aim strays up to this far, on each axis, from the box aimed at. About half of all rays then hit.
const AIM_ERROR_M: f32 = 0.4;
const PROJECTILE_SPEED: f32 = 150.0;
const DOORS: usize = 8;

/// A random number generator whose output cannot change with a dependency's version.
struct StableRng {
    seed: u64,
    draws: u64,
}

impl StableRng {
    fn new(seed: u64) -> Self {
        Self { seed, draws: 0 }
    }

    fn below(&mut self, bound: usize) -> usize {
        self.draws += 1;
        (seed::derive(self.seed, self.draws) % bound as u64) as usize
    }

    /// From -1 to 1.
    fn signed(&mut self) -> f32 {
        self.below(1 << 24) as f32 / (1 << 23) as f32 - 1.0
    }

    fn in_cube(&mut self) -> Vec3 {
        Vec3::new(self.signed(), self.signed(), self.signed())
    }
}

/// What a scene's shots are fired with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShotKind {
    /// One ray, at a time.
    RifleAtTime,
    /// One ray, between two snapshots.
    Rifle,
    /// Eight rays.
    Shotgun,
    /// One projectile of 5 cm.
    Launcher,
    /// One pellet of 1 cm, of the several that a scatter gun claims at once.
    Scatter,
}

/// The frames of one match.
#[derive(Debug)]
pub struct Scene {
    /// Its rig, walls and limits.
    pub header: TraceHeader,
    /// At 60 a second. Players' ids count from 0.
    pub frames: Vec<TraceFrame>,
    /// For each frame, the state behind each pose.
    pub states: Vec<Vec<(u32, u32, RunnerState)>>,
}

struct SimulatedPlayer {
    feet: Vec3,
    facing: Quat,
    steering: Quat,
    speed: f32,
    gait: f32,
    /// Ticks since its first life began.
    age: u64,
}

impl SimulatedPlayer {
    fn spawn(rng: &mut StableRng, reach: f32, age: u64) -> Self {
        let half_turn = turn(Vec3::Y, rng.signed());
        Self {
            feet: rng.in_cube().with_y(0.0) * reach,
            facing: half_turn * half_turn,
            steering: turn(Vec3::Y, 0.015 * rng.signed()),
            speed: 4.5 + 2.5 * rng.signed(),
            gait: 9.0 + 8.0 * rng.signed(),
            age,
        }
    }

    fn advance(&mut self, rng: &mut StableRng, reach: f32) {
        self.age += 1;
        if self.age.is_multiple_of(LIFE_TICKS) {
            *self = Self::spawn(rng, reach, self.age);
        }
        self.facing = (self.facing * self.steering).normalize();
        self.feet += self.facing * Vec3::Z * self.speed * TICK_S;
        self.feet = self.feet.clamp(Vec3::splat(-reach), Vec3::splat(reach));
        self.gait += self.speed * TICK_S / 2.5;
    }
}

impl Scene {
    /// A match in a square arena with this many square metres for each player.
    pub fn generate(players: usize, area_each: f32, frames: usize, seed: u64) -> Self {
        let (mut rng, reach) = (
            StableRng::new(seed),
            (players as f32 * area_each).sqrt() / 2.0,
        );
        let (names, rig) = player_model::rig();
        let mut config = Config::new(rig);
        config.players = players;
        config.walls = walls(&mut rng, reach);
        let mut simulated: Vec<_> = (0..players as u64)
            .map(|id| SimulatedPlayer::spawn(&mut rng, reach, seed::derive(seed, !id) % LIFE_TICKS))
            .collect();
        let mut scene = Self {
            header: TraceHeader::of_boxes(config, names),
            frames: Vec::new(),
            states: Vec::new(),
        };
        for tick in 0..frames as u64 {
            let (mut frame, mut states) = (TraceFrame::new(cadence().time_of(tick)), Vec::new());
            for (id, player) in (0..).zip(&mut simulated) {
                player.advance(&mut rng, reach);
                if player.age % LIFE_TICKS < LIFE_TICKS - DEAD_TICKS {
                    let state = RunnerState {
                        feet: player.feet,
                        facing: [player.facing.y, player.facing.w],
                        gait: player.gait,
                    };
                    let (life, mut boxes) = (
                        (player.age / LIFE_TICKS) as u32,
                        [Transform::default(); BOXES],
                    );
                    state.pose(&mut boxes);
                    frame.add(FramePlayer::new(id, life), boxes);
                    states.push((id, life, state));
                }
            }
            scene.frames.push(frame);
            scene.states.push(states);
        }
        scene
    }

    /// Gives the players a capsule in place of each box.
    pub fn with_capsules(mut self) -> Self {
        let config = &mut self.header.config;
        (config.rig, config.rigs) = (Vec::new(), vec![player_model::capsules()]);
        self
    }

    /// Makes the first walls, but for the floor, into doors that swing.
    pub fn with_doors(mut self) -> Self {
        let doors: Vec<_> = self.header.config.walls.drain(1..=DOORS).collect();
        self.header.config.moving_walls = DOORS;
        for (tick, frame) in self.frames.iter_mut().enumerate() {
            frame.walls = (0..).zip(doors.clone()).collect();
            for (_, door) in &mut frame.walls {
                door.rotation = turn(Vec3::Y, tick as f32 * TICK_S);
            }
        }
        self
    }

    /// Records the states of the frame at `index`.
    #[inline]
    pub fn record_states(
        &self,
        index: usize,
        history: &mut OnDemandHistory<RunnerState>,
    ) -> Result<(), RecordError> {
        let mut writer = history.begin_frame(self.frames[index].time)?;
        let players = self.states[index].iter();
        writer.add_all(
            players.map(|&(id, life, state)| (FramePlayer::new(id, life), state.bounds(), state)),
        )
    }

    /// Shot number `id`, arriving after frame `present`, from a depth within `depths_ms`.
    pub fn shot(
        &self,
        id: u64,
        present: usize,
        kind: ShotKind,
        depths_ms: (u64, u64),
    ) -> TraceShot {
        let mut rng = StableRng::new(id);
        let spread_us = rng.below(1000 * (depths_ms.1 - depths_ms.0) as usize + 1) as u64;
        let seen =
            self.frames[present].time - Duration::from_micros(1000 * depths_ms.0 + spread_us);
        let frame = &self.frames[cadence().index_at(seen) as usize];
        let (shooter, origin, target) = aim(&mut rng, frame);
        let view = match kind {
            ShotKind::RifleAtTime => View::At(seen),
            _ => between_snapshots(seen),
        };
        let direction = (target - origin).normalize();
        let mut stray = |spread: f32| (direction + rng.in_cube() * spread).normalize();
        let path = match kind {
            ShotKind::Rifle | ShotKind::RifleAtTime => ShotPath::Ray {
                view,
                origin,
                direction,
                range: 200.0,
            },
            ShotKind::Shotgun => {
                let directions = (0..8).map(|_| stray(0.035)).collect();
                ShotPath::Pellets {
                    view,
                    origin,
                    directions,
                    range: 50.0,
                }
            }
            ShotKind::Launcher => {
                projectile(origin, direction, origin.distance(target), 0.05, seen)
            }
            ShotKind::Scatter => {
                projectile(origin, stray(0.02), origin.distance(target), 0.01, seen)
            }
        };
        TraceShot::new(id, shooter, path)
    }
}

/// The clock of a server that has been up for a day.
fn cadence() -> FixedRateSchedule {
    FixedRateSchedule::new(Time::from_micros(86_400_000_000), TICK_RATE)
}

/// A floor, and a wall in two cells of three.
fn walls(rng: &mut StableRng, reach: f32) -> Vec<Wall> {
    const SIZES: [[f32; 3]; 4] = [
        [1.5, 0.5, 0.25],
        [0.25, 0.5, 1.5],
        [2.25, 1.5, 0.25],
        [0.25, 1.5, 2.25],
    ];
    let side = (2.0 * reach / CELL_M) as usize;
    let mut walls = vec![Wall::new(
        Vec3::NEG_Y,
        Vec3::new(reach + CELL_M, 1.0, reach + CELL_M),
    )];
    for cell in 0..side * side {
        if let Some(&half) = SIZES.get(rng.below(6)) {
            let place = |index: usize| (index as f32 + 0.5) * CELL_M - reach;
            let centre = Vec3::new(place(cell % side), half[1], place(cell / side));
            walls.push(Wall::new(centre, half.into()));
        }
    }
    walls
}

/// A shooter, their eye, and a point near one of a neighbour's boxes.
fn aim(rng: &mut StableRng, frame: &TraceFrame) -> (u32, Vec3, Vec3) {
    const MAX_TRIES: usize = 200;
    let players = frame.players.len();
    let shooter = rng.below(players);
    let eye = frame.boxes[shooter * BOXES].position;
    let mut target = Vec3::ZERO;
    for _ in 0..MAX_TRIES {
        let other = (shooter + 1 + rng.below(players - 1)) % players;
        target = frame.boxes[other * BOXES + rng.below(BOXES)].position;
        if target.distance(eye) < ENGAGEMENT_M {
            break;
        }
    }
    (
        frame.players[shooter].0.id,
        eye,
        target + rng.in_cube() * AIM_ERROR_M,
    )
}

fn between_snapshots(seen: Time) -> View {
    let first = cadence().index_at(seen) / SNAPSHOT_TICKS * SNAPSHOT_TICKS;
    let (older, newer) = (
        cadence().time_of(first),
        cadence().time_of(first + SNAPSHOT_TICKS),
    );
    let fraction = (seen - older).div_duration_f32(newer - older).min(1.0);
    View::Between {
        older,
        newer,
        fraction,
    }
}

/// A flight, lofted to make up for its drop, that covers `distance` and ends at `impact`.
fn projectile(origin: Vec3, direction: Vec3, distance: f32, radius: f32, impact: Time) -> ShotPath {
    const GRAVITY: f32 = 9.8;
    let seconds = distance / PROJECTILE_SPEED;
    let velocity = direction * PROJECTILE_SPEED + Vec3::Y * (0.5 * GRAVITY * (seconds + TICK_S));
    let views = (0..=(seconds / TICK_S) as u64).rev().map(|steps_left| {
        between_snapshots(
            impact - Duration::from_micros(steps_left * 1_000_000 / u64::from(TICK_RATE)),
        )
    });
    ShotPath::Projectile {
        flight: Flight::new(origin, velocity, GRAVITY, radius),
        step_seconds: TICK_S,
        views: views.collect(),
    }
}
