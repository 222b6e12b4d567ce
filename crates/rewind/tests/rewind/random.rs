//! Seeded random matches, judged on both code paths and by the oracle.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use lagswarm_rewind::trace::{ShotPath, TraceFrame, TraceShot};
use lagswarm_rewind::{
    CodePath, Config, Flight, History, Quat, Time, Transform, Vec3, Verdict, View, Wall,
};

use crate::oracle::Oracle;

/// What kind of match to make.
#[derive(Clone, Copy)]
pub(crate) struct Kind {
    players: usize,
    /// Half the side of the arena.
    reach: f32,
    centre: Vec3,
    /// How far a player's boxes lie from their middle.
    size: f32,
    walls: usize,
    start_us: u64,
    matches: u64,
}

pub(crate) const SKIRMISH: Kind = Kind {
    players: 12,
    reach: 15.0,
    centre: Vec3::ZERO,
    size: 0.7,
    walls: 6,
    start_us: 1_000_000,
    matches: 40,
};

fn in_cube(rng: &mut Rng) -> Vec3 {
    Vec3::new(rng.f32(), rng.f32(), rng.f32()) * 2.0 - 1.0
}

fn rotation(rng: &mut Rng) -> Quat {
    Quat::from_vec4(in_cube(rng).extend(rng.f32() * 2.0 - 1.0)).normalize()
}

struct Player {
    id: u32,
    life: u32,
    absent_for: u32,
    middle: Vec3,
    velocity: Vec3,
    boxes: Vec<Transform>,
}

pub(crate) struct Game {
    rng: Rng,
    kind: Kind,
    players: Vec<Player>,
    pub(crate) config: Config,
    pub(crate) frames: Vec<TraceFrame>,
}

impl Game {
    pub(crate) fn new(kind: Kind, seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let half = |rng: &mut Rng, size: f32| in_cube(rng).abs() * size + 0.02;
        let place =
            |rng: &mut Rng| kind.centre + in_cube(rng) * Vec3::new(kind.reach, 2.0, kind.reach);
        let mut config = Config::new(
            (0..1 + seed * 7 % 32)
                .map(|_| half(rng, kind.size / 3.0))
                .collect(),
        );
        config.walls = (0..kind.walls)
            .map(|_| Wall::new(place(rng), half(rng, 2.0)))
            .collect();
        (config.history, config.max_rewind) =
            (Duration::from_millis(600), Duration::from_millis(450));
        config.players = rng.usize(..=kind.players);
        let players = (0..kind.players as u32).map(|index| Player {
            id: (rng.u32(..) << 12) | index,
            life: 0,
            absent_for: rng.u32(..8).saturating_sub(4),
            middle: place(rng),
            velocity: in_cube(rng) * 0.2,
            boxes: (config
                .rig
                .iter()
                .map(|_| Transform::new(in_cube(rng) * kind.size, rotation(rng))))
            .collect(),
        });
        Self {
            players: players.collect(),
            rng: rng.fork(),
            kind,
            config,
            frames: Vec::new(),
        }
    }

    /// Players move, leap, teleport, respawn, leave and come back, in frames of uneven length.
    pub(crate) fn advance(&mut self) -> &TraceFrame {
        let (rng, start) = (&mut self.rng, Time::from_micros(self.kind.start_us));
        let last = self.frames.last().map_or(start, |frame| frame.time);
        let mut frame = TraceFrame {
            time: last + Duration::from_micros(rng.u64(2000..30_000)),
            ..TraceFrame::default()
        };
        rng.shuffle(&mut self.players);
        for player in &mut self.players {
            player.middle += player.velocity;
            match rng.usize(..12 * self.kind.players) {
                0 => player.life ^= 1,
                1 => player.absent_for = rng.u32(1..6),
                2 => player.middle += in_cube(rng) * 3.0,
                _ => {}
            }
            for place in &mut player.boxes {
                // Either sign is the same rotation, and blending must not care.
                let turned =
                    place.rotation.lerp(rotation(rng), 0.2) * if rng.bool() { 1.0 } else { -1.0 };
                *place = Transform::new(place.position + in_cube(rng) * 0.02, turned);
            }
            player.absent_for = player.absent_for.saturating_sub(1);
            if player.absent_for == 0 {
                frame.players.push((player.id, player.life));
                let placed =
                    |at: &Transform| Transform::new(player.middle + at.position, at.rotation);
                frame.boxes.extend(player.boxes.iter().map(placed));
            }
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
        let target = aimed + in_cube(rng) * self.kind.size * 0.3;
        let away = match rng.u8(..8) {
            0 => Vec3::AXES[rng.usize(..3)] * if rng.bool() { 9.0 } else { -9.0 },
            1 => in_cube(rng) * 0.3,
            _ => in_cube(rng) * Vec3::new(self.kind.reach, 1.0, self.kind.reach),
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
        let ids = self.players.iter().map(|player| player.id);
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
            flight: Flight::new(position, velocity, 9.8, radius),
            step_seconds: 0.016,
            views: (0..5).rev().map(earlier).collect(),
        }
    }
}

pub(crate) fn verdicts(shot: &TraceShot, history: &History) -> Vec<Verdict> {
    let mut verdicts = vec![Verdict::Miss; shot.verdict_count()];
    shot.judge(history, &mut verdicts);
    verdicts
}

fn assert_pellets_are_rays(shot: &TraceShot, history: &History, together: &[Verdict]) {
    let ShotPath::Pellets {
        view,
        origin,
        ref directions,
        range,
    } = shot.path
    else {
        return;
    };
    for (&direction, &verdict) in directions.iter().zip(together) {
        let alone = TraceShot {
            path: ShotPath::Ray {
                view,
                origin,
                direction,
                range,
            },
            ..shot.clone()
        };
        assert_eq!(verdicts(&alone, history), [verdict], "{shot:?}");
    }
}

fn check(kind: Kind) {
    let mut seen = BTreeMap::<String, u32>::new();
    for seed in 0..kind.matches {
        let mut game = Game::new(kind, seed);
        let mut histories = [CodePath::Fastest, CodePath::Portable].map(|code_path| {
            game.config.code_path = code_path;
            History::new(&game.config).unwrap()
        });
        for id in 0..300 {
            if id % 4 == 0 {
                let frame = game.advance();
                histories
                    .iter_mut()
                    .for_each(|history| frame.record(history).unwrap().finish());
            }
            let shot = game.shot(id);
            let [fastest, portable] = histories.each_ref().map(|history| verdicts(&shot, history));
            assert_eq!(fastest, portable, "seed {seed}: {shot:?}");
            assert_pellets_are_rays(&shot, &histories[0], &fastest);
            let oracle = Oracle {
                config: &game.config,
                frames: &game.frames,
            };
            for (pellet, &verdict) in fastest.iter().enumerate().step_by(5) {
                if let Err(fault) = oracle.check(&shot, pellet, verdict) {
                    panic!("seed {seed}, pellet {pellet} of {shot:?}: {fault}");
                }
                let word = format!("{verdict:?}")
                    .chars()
                    .take_while(char::is_ascii_alphabetic)
                    .collect();
                *seen.entry(word).or_default() += 1;
            }
        }
    }
    assert_eq!(
        seen.len(),
        5,
        "the shots must reach every verdict: {seen:?}"
    );
    assert!(
        seen["Hit"] > seen.values().sum::<u32>() / 10,
        "too few hits: {seen:?}"
    );
}

#[test]
fn skirmishes_agree_with_parry() {
    check(SKIRMISH);
}

#[test]
fn crowds_agree_with_parry() {
    check(Kind {
        players: 60,
        reach: 3.0,
        walls: 1,
        matches: 6,
        ..SKIRMISH
    });
}

#[test]
fn large_matches_with_many_walls_agree_with_parry() {
    check(Kind {
        players: 400,
        reach: 90.0,
        walls: 300,
        matches: 6,
        ..SKIRMISH
    });
}

#[test]
fn matches_a_kilometre_out_after_a_month_agree_with_parry() {
    let (centre, start_us) = (Vec3::new(1000.0, 300.0, -1000.0), 30 * 86_400_000_000);
    check(Kind {
        centre,
        start_us,
        matches: 16,
        ..SKIRMISH
    });
}

#[test]
fn giants_agree_with_parry() {
    check(Kind {
        size: 3.0,
        reach: 40.0,
        matches: 8,
        ..SKIRMISH
    });
    check(Kind {
        size: 40.0,
        reach: 200.0,
        walls: 200,
        matches: 8,
        ..SKIRMISH
    });
}
