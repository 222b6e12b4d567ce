//! The bot's trace against the server's rewind, on paths that are steered onto the edge between
//! two outcomes.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use lagswarm_base::geometry::Flight;
use lagswarm_base::time::Time;
use lagswarm_server::rewind::{Config, History, Options, Verdict, View};
use lagswarm_shared::movement::{Physics, PlayerBody};
use lagswarm_shared::player_snapshot::PlayerSnapshot;
use lagswarm_shared::pose::pose;
use lagswarm_shared::rules::{Rules, Weapon};
use lagswarm_shared::screen_time::{ScreenTime, TickTime};
use lagswarm_shared::weapon_state::WeaponState;

use super::*;
use crate::interpolation::SnapshotBuffer;

const SIDE: u8 = 60;
const STEPS: u32 = 4;
const STEP_SECONDS: f32 = 1.0 / 60.0;
const NEWER: Time = Time::from_micros(50_000);

/// Two players who overlap, a step behind a low wall, as both ends know them.
struct Scene {
    arena: Arena,
    snapshots: SnapshotBuffer,
    history: History,
    moment: TickTime,
    feet: Vec3,
}

fn scatter(rng: &mut Rng, size: Vec3) -> Vec3 {
    (Vec3::new(rng.f32(), rng.f32(), rng.f32()) - 0.5) * size
}

impl Scene {
    fn new(rng: &mut Rng) -> Self {
        let (column, side) = (rng.usize(3..57), usize::from(SIDE));
        let mut cells = vec![0; side * side];
        cells[30 * side + column] = 1;
        let arena = Arena::from_cells(SIDE, cells).unwrap();
        let feet = Vec3::new(column as f32 * 8.0 + 4.0 - arena.half_size(), 0.0, 4.5);
        let mut config = Config::new(RIG.map(|(_, half)| half).into());
        (config.walls, config.tick) = (arena.walls(), Duration::from_millis(50));
        let mut history = History::new(&config).unwrap();
        let mut snapshots = SnapshotBuffer::default();
        let rules = Rules::default();
        let (physics, rifle) = (
            Physics::new(&rules),
            WeaponState::new(Weapon::Rifle, &rules),
        );
        for (tick, time) in [(0, Time::ZERO), (3, NEWER)] {
            let players = [1, 2].map(|id| {
                let mut body =
                    PlayerBody::standing_at(feet + scatter(rng, Vec3::new(0.6, 0.0, 0.2)));
                body.yaw = rng.u16(..);
                PlayerSnapshot::new(id, 1, &body, &rifle, &physics)
            });
            snapshots.push(tick, &players.map(|player| player.0));
            let mut frame = history.begin_frame(time).unwrap();
            for player in players {
                frame.add(player.id().into(), 1, &pose(&player)).unwrap();
            }
            frame.finish();
        }
        Self {
            arena,
            snapshots,
            history,
            moment: ScreenTime::new(0, 3, rng.u16(1..)).moment(),
            feet,
        }
    }

    /// What the bot sees, and what the server finds. A sphere covers the path in a few steps.
    fn shoot(&self, origin: Vec3, end: Vec3, radius: f32) -> (SeenShot, PelletOutcome) {
        let screen = self.snapshots.view(self.moment).unwrap();
        let view = View::Between {
            older: Time::ZERO,
            newer: NEWER,
            fraction: screen.screen.weight(),
        };
        let (mut seen, options) = (SeenShot::default(), Options::by(0));
        let mut is_clear = |sweep| {
            let mut paths = [PelletPath::new(0, sweep)];
            seen.trace(&mut paths, &screen, &self.arena);
            paths[0].is_clear()
        };
        let judged = if radius == 0.0 {
            let (direction, length) = (end - origin).normalize_and_length();
            is_clear(Sweep {
                origin,
                direction,
                length,
                radius,
            });
            self.history.ray(view, origin, direction, length, &options)
        } else {
            let velocity = (end - origin) / (STEPS as f32 * STEP_SECONDS);
            let launched = Flight::new(origin, velocity, 9.8, radius);
            let mut flight = launched;
            let claimed = (1..STEPS).find(|_| !is_clear(flight.step(STEP_SECONDS)));
            let steps = claimed.unwrap_or_else(|| {
                is_clear(flight.step(STEP_SECONDS));
                STEPS
            });
            (self.history).projectile(launched, STEP_SECONDS, steps, |_| view, &options)
        };
        let found = match judged.verdict {
            Verdict::Hit(hit) => Some((hit.victim as PlayerId, hit.box_index as u8)),
            Verdict::Miss | Verdict::Blocked { .. } => None,
            other => panic!("{other:?}"),
        };
        (seen, found)
    }
}

fn outcome(seen: &SeenShot) -> PelletOutcome {
    seen.hits.first()?.outcome()
}

#[test]
fn whatever_the_rewind_finds_on_an_edge_is_allowed() {
    let rng = &mut Rng::with_seed(1);
    let mut ties = BTreeMap::<_, u32>::new();
    for _ in 0..200 {
        let scene = Scene::new(rng);
        for radius in [0.0, 0.0, 0.01, 0.05].repeat(10) {
            let back = Vec3::new(0.0, 1.6, -2.0 - 150.0 * rng.f32().powi(3));
            let origin = scene.feet + back + scatter(rng, Vec3::ONE);
            // Some paths end among the players, so the range is an edge too.
            let mut end = || scene.feet + Vec3::Y * 1.3 + scatter(rng, Vec3::new(1.0, 1.2, 1.5));
            let (mut inside, mut outside) = (end(), end());
            let first = outcome(&scene.shoot(origin, inside, radius).0);
            for _ in 0..24 {
                let middle = inside.midpoint(outside);
                let (seen, found) = scene.shoot(origin, middle, radius);
                let kind = match (outcome(&seen), found) {
                    (seen, found) if seen == found => None,
                    (Some(seen), Some(found)) if seen.0 == found.0 => Some("box"),
                    (Some(_), Some(_)) => Some("player"),
                    (Some(_), None) => Some("missed"),
                    (None, _) => Some("unseen"),
                };
                if let Some(kind) = kind {
                    assert!(seen.allows(0, found), "{found:?} in {seen:#?}");
                    *ties.entry((kind, radius > 0.0)).or_default() += 1;
                }
                *if outcome(&seen) == first {
                    &mut inside
                } else {
                    &mut outside
                } = middle;
            }
        }
    }
    for kind in ["box", "player", "missed", "unseen"] {
        assert!(ties.contains_key(&(kind, false)), "{ties:?}");
    }
}

#[test]
fn an_error_of_a_few_millimetres_is_not_taken_for_a_tie() {
    let rng = &mut Rng::with_seed(2);
    let (mut differed, mut excused) = (0, 0);
    for _ in 0..200 {
        let scene = Scene::new(rng);
        for radius in [0.0, 0.05].repeat(100) {
            let origin = scene.feet + Vec3::new(0.0, 1.6, -20.0);
            let end = scene.feet + Vec3::new(0.0, 1.4, 1.0) + scatter(rng, Vec3::ONE);
            let (seen, _) = scene.shoot(origin, end, radius);
            let (_, found) = scene.shoot(origin, end + Vec3::X * 0.005, radius);
            if outcome(&seen) != found {
                differed += 1;
                excused += u32::from(seen.allows(0, found));
            }
        }
    }
    assert!(
        differed > 500 && excused * 10 < differed,
        "{excused} of {differed}"
    );
}
