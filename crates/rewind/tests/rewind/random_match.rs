//! Seeded random matches, in which everything that a game may do happens often.

use std::time::Duration;

use fastrand::Rng;
use lagswarm_rewind::trace::{RigNames, ShotPath, TraceFrame, TraceHeader, TraceShot};
use lagswarm_rewind::{
    Axis, Config, Flight, FramePlayer, MAX_SHAPES, Quat, Shape, Time, Transform, Vec3, View, Wall,
};

use crate::oracle::unit_vector;

/// What kind of match to make. Its lengths are in metres.
#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub(crate) players: usize,
    /// Half the side of the arena.
    pub(crate) reach: f32,
    pub(crate) centre: Vec3,
    /// How far a player's shapes lie from their middle.
    pub(crate) size: f32,
    /// How far a player moves in a frame, at most, on each axis.
    pub(crate) speed: f32,
    pub(crate) walls: usize,
    pub(crate) start_us: u64,
    pub(crate) matches: u64,
    /// Whether it has every shape, several rigs, scales, marks, and walls that turn and move.
    pub(crate) is_engine: bool,
    pub(crate) unit_m: f32,
    pub(crate) up: Axis,
}

pub(crate) const SKIRMISH: Kind = Kind {
    players: 12,
    reach: 15.0,
    centre: Vec3::ZERO,
    size: 0.7,
    speed: 0.2,
    walls: 6,
    start_us: 1_000_000,
    matches: 32,
    is_engine: false,
    unit_m: 1.0,
    up: Axis::Y,
};

pub(crate) const ENGINE: Kind = Kind {
    is_engine: true,
    ..SKIRMISH
};

impl Kind {
    /// A point in a flat box, in the game's unit.
    fn in_slab(&self, rng: &mut Rng, height: f32) -> Vec3 {
        let up = unit_vector(self.up);
        in_cube(rng) * (up * height + (1.0 - up) * self.reach) / self.unit_m
    }

    fn half(&self, rng: &mut Rng, size: f32) -> Vec3 {
        (in_cube(rng).abs() * size + 0.02) / self.unit_m
    }

    fn wall(&self, rng: &mut Rng) -> Wall {
        let mut wall = Wall::new(self.centre + self.in_slab(rng, 2.0), self.half(rng, 2.0));
        if self.is_engine && rng.bool() {
            wall.rotation = rotation(rng);
        }
        wall
    }

    /// A rig of one kind of shape, or of all.
    fn rig(&self, rng: &mut Rng, len: usize) -> Vec<Shape> {
        let only = rng.u8(..6);
        let shape = |_| {
            let half = self.half(rng, self.size / 3.0);
            match if only < 3 { only } else { rng.u8(..3) } {
                0 => Shape::Box { half },
                1 => Shape::Sphere { radius: half.x },
                _ => Shape::Capsule {
                    radius: half.x,
                    half_length: half.y * [0.0, 1.0, 3.0][rng.usize(..3)],
                    axis: [Axis::X, Axis::Y, Axis::Z][rng.usize(..3)],
                },
            }
        };
        (0..len).map(shape).collect()
    }

    fn config(&self, rng: &mut Rng, seed: u64) -> Config {
        let boxes = (0..1 + seed * 7 % 32).map(|_| self.half(rng, self.size / 3.0));
        let mut config = Config::new(boxes.collect());
        if self.is_engine {
            let lengths = [
                MAX_SHAPES - seed as usize * 5 % MAX_SHAPES,
                rng.usize(1..10),
            ];
            config.rigs = lengths.map(|len| self.rig(rng, len)).into();
            config.teleport = rng.bool().then_some(2.0 / self.unit_m);
            config.moving_walls = rng.usize(..4);
        }
        config.walls = (0..self.walls).map(|_| self.wall(rng)).collect();
        (config.history, config.max_rewind) =
            (Duration::from_millis(600), Duration::from_millis(450));
        (config.unit_m, config.up) = (self.unit_m, self.up);
        config.players = rng.usize(..=self.players);
        config
    }
}

fn in_cube(rng: &mut Rng) -> Vec3 {
    Vec3::new(rng.f32(), rng.f32(), rng.f32()) * 2.0 - 1.0
}

fn rotation(rng: &mut Rng) -> Quat {
    Quat::from_vec4(in_cube(rng).extend(rng.f32() * 2.0 - 1.0)).normalize()
}

struct Player {
    info: FramePlayer,
    absent_for: u32,
    middle: Vec3,
    velocity: Vec3,
    boxes: Vec<Transform>,
}

pub(crate) struct Game {
    rng: Rng,
    kind: Kind,
    players: Vec<Player>,
    doors: Vec<(u32, Wall)>,
    pub(crate) config: Config,
    pub(crate) frames: Vec<TraceFrame>,
}

impl Game {
    pub(crate) fn new(kind: Kind, seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let (config, metre) = (kind.config(rng, seed), kind.unit_m.recip());
        let players = (0..kind.players as u32).map(|index| {
            let mut info = FramePlayer::new((rng.u32(..) << 12) | index, 0);
            info.rig = rng.usize(..=config.rigs.len());
            Player {
                info,
                absent_for: rng.u32(..8).saturating_sub(4),
                middle: kind.centre + kind.in_slab(rng, 2.0),
                velocity: in_cube(rng) * kind.speed * metre,
                boxes: (0..config.all_rigs().map(|rig| rig.len()).max().unwrap())
                    .map(|_| Transform::new(in_cube(rng) * kind.size * metre, rotation(rng)))
                    .collect(),
            }
        });
        Self {
            players: players.collect(),
            doors: (0..if kind.is_engine { 5 } else { 0 })
                .map(|id| (id, kind.wall(rng)))
                .collect(),
            rng: rng.fork(),
            kind,
            config,
            frames: Vec::new(),
        }
    }

    /// A header with awkward names, in which every rig begins with a head.
    pub(crate) fn header(&self) -> TraceHeader {
        let names = self
            .config
            .all_rigs()
            .enumerate()
            .map(|(rig, shapes)| RigNames {
                rig: format!("rig \"{}\"", 9 - rig),
                shapes: (0..shapes.len())
                    .map(|index| format!("box \"{index}\""))
                    .collect(),
            });
        TraceHeader {
            format: 1 + u32::from(self.kind.is_engine),
            config: self.config.clone(),
            names: names.collect(),
        }
    }

    /// Players move, leap, teleport, respawn, leave and come back, in frames of uneven length.
    pub(crate) fn advance(&mut self) -> &TraceFrame {
        let (rng, kind, metre) = (&mut self.rng, self.kind, self.kind.unit_m.recip());
        let last =
            (self.frames.last()).map_or(Time::from_micros(kind.start_us), |frame| frame.time);
        let mut frame = TraceFrame::new(last + Duration::from_micros(rng.u64(2000..30_000)));
        let lengths: Vec<_> = self.config.all_rigs().map(|rig| rig.len()).collect();
        if rng.bool() {
            rng.shuffle(&mut self.players);
        }
        for player in &mut self.players {
            let info = &mut player.info;
            player.middle += player.velocity;
            info.teleported = false;
            match rng.usize(..12 * kind.players) {
                0 => info.life ^= 1,
                1 => player.absent_for = rng.u32(1..6),
                2 => player.middle += in_cube(rng) * 3.0 * metre,
                // Somebody else takes over, or the first player comes back.
                3 => info.id ^= 1 << 11,
                4 => info.life += 2,
                5 if kind.is_engine => info.teleported = true,
                6 if kind.is_engine => info.rig = rng.usize(..lengths.len()),
                7 | 8 if kind.is_engine => info.scale = [0.3, 1.0, 3.0][rng.usize(..3)],
                _ => {}
            }
            for place in &mut player.boxes {
                // Either sign is the same rotation, and blending must not care.
                let turned =
                    place.rotation.lerp(rotation(rng), 0.2) * if rng.bool() { 1.0 } else { -1.0 };
                *place = Transform::new(place.position + in_cube(rng) * 0.02 * metre, turned);
            }
            player.absent_for = player.absent_for.saturating_sub(1);
            if player.absent_for == 0 {
                let placed =
                    |at: &Transform| Transform::new(player.middle + at.position, at.rotation);
                frame.add(*info, player.boxes[..lengths[info.rig]].iter().map(placed));
            }
        }
        rng.shuffle(&mut self.doors);
        for (id, door) in &mut self.doors {
            door.center += in_cube(rng) * metre * if rng.u8(..20) == 0 { 4.0 } else { 0.5 };
            door.rotation = door.rotation.lerp(rotation(rng), 0.2);
            frame
                .walls
                .extend((rng.u8(..10) > 0).then_some((*id, *door)));
        }
        self.frames.push(frame);
        &self.frames[self.frames.len() - 1]
    }

    /// A view, and the index of a frame near it.
    fn view(&mut self) -> (View, usize) {
        let (rng, newest) = (&mut self.rng, self.frames.len() - 1);
        let index = newest - rng.usize(..=newest.min(32));
        let time = self.frames[index].time;
        let kept = self.frames[newest].time - time < self.config.history;
        match rng.u8(..8) {
            0 => (View::Present, newest),
            1 => (View::At(time), index),
            2..=4 if kept => {
                let newer = self.frames[newest.min(index + [1, 3, 3, 20][rng.usize(..4)])].time;
                (
                    View::Between {
                        older: time,
                        newer,
                        fraction: rng.f32(),
                    },
                    index,
                )
            }
            _ => (
                View::At(
                    time + Duration::from_micros(rng.u64(..30_000)) - Duration::from_millis(5),
                ),
                index,
            ),
        }
    }

    pub(crate) fn shot(&mut self, id: u64) -> TraceShot {
        let (view, near) = self.view();
        let (rng, boxes) = (&mut self.rng, &self.frames[near].boxes);
        let aimed = rng
            .choice(boxes)
            .map_or(self.kind.centre, |place| place.position);
        let metre = self.kind.unit_m.recip();
        let target = aimed + in_cube(rng) * self.kind.size * 0.3 * metre;
        let away = match rng.u8(..8) {
            0 => Vec3::AXES[rng.usize(..3)] * if rng.bool() { 9.0 } else { -9.0 } * metre,
            1 => in_cube(rng) * 0.3 * metre,
            _ => self.kind.in_slab(rng, 1.0),
        };
        let (origin, range) = (target + away, away.length() * (0.9 + 2.0 * rng.f32()));
        let path = match rng.u8(..4) {
            0 => {
                let spread = range * [0.005, 0.02, 1.0][rng.usize(..3)];
                let directions = (0..rng.usize(1..20))
                    .map(|_| in_cube(rng) * spread - away)
                    .collect();
                ShotPath::Pellets {
                    view,
                    origin,
                    directions,
                    range,
                }
            }
            1 => self.projectile(origin, -away * 20.0, view),
            _ => ShotPath::Ray {
                view,
                origin,
                direction: -away,
                range,
            },
        };
        let ids = self.players.iter().map(|player| player.info.id);
        let mut shot = TraceShot::new(id, self.rng.choice(ids.clone()).unwrap(), path);
        if self.rng.u8(..6) == 0 {
            shot.claimed = Some(ids.filter(|_| self.rng.bool()).collect());
        }
        shot
    }

    fn projectile(&mut self, position: Vec3, velocity: Vec3, last: View) -> ShotPath {
        let radius = [0.0, 0.01, 0.05, 0.5][self.rng.usize(..4)];
        let earlier = |steps: u64| match last {
            View::At(time) => View::At(time - Duration::from_millis(16 * steps)),
            other => other,
        };
        ShotPath::Projectile {
            flight: Flight::new(
                position,
                velocity,
                9.8 / self.kind.unit_m,
                radius / self.kind.unit_m,
            ),
            step_seconds: 0.016,
            views: (0..5).rev().map(earlier).collect(),
        }
    }
}
