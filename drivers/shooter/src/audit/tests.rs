//! The bot's trace against the server's rewind, on paths that are steered onto the edge between
//! two outcomes.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use glam::Vec3;
use lagswarm_base::geometry::Flight;
use lagswarm_base::time::Time;
use lagswarm_bots::driver::audit::Ray;
use lagswarm_bots::driver::{Host, Message};
use lagswarm_metrics::MetricsRecorder;
use lagswarm_server::rewind::{Config, History, Options, Verdict, View};
use lagswarm_shared::arena::Arena;
use lagswarm_shared::movement::{Physics, PlayerBody};
use lagswarm_shared::player_snapshot::PlayerSnapshot;
use lagswarm_shared::pose::pose;
use lagswarm_shared::rules::{Rules, Weapon};
use lagswarm_shared::screen_time::ScreenTime;
use lagswarm_shared::weapon_state::WeaponState;

use super::*;
use crate::interpolation::{ArenaWalls, in_ticks, ray_of};

const SIDE: u8 = 60;
const STEPS: u32 = 4;
const STEP_SECONDS: f32 = 1.0 / 60.0;
const NEWER: Time = Time::from_micros(50_000);

/// The player and the box that a pellet hit.
type PelletOutcome = Option<(PlayerId, u8)>;

#[derive(Default)]
struct CountingHost(MetricsRecorder);

impl Host for CountingHost {
    fn recorder(&mut self) -> &mut MetricsRecorder {
        &mut self.0
    }
    fn send(&mut self, _: Message<'_>, _: bool) {}
    fn wake_at(&mut self, _: Time) {}
    fn joined(&mut self) {}
    fn close(&mut self) {}
    fn fail(&mut self, _: &str, _: &str) {}
    fn ignored(&mut self, _: String) {}
    fn explain(&mut self, _: &str, _: String) {}
    fn link_allowance(&self) -> Duration {
        Duration::ZERO
    }
    fn sample_shot(&mut self, _: ShotSample) {}
    fn wants_shot(&self, _: &str) -> bool {
        false
    }
}

/// Two players who overlap, a step behind a low wall, as both ends know them.
struct Scene {
    arena: Arena,
    audit: HitAudit<PlayerRecord>,
    history: History,
    screen: ScreenTime,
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
        let info = BotInfo::new(1, 0, 0, String::new(), UNIX_EPOCH);
        let (mut audit, mut host) = (HitAudit::new(&AUDIT, &info), CountingHost::default());
        audit.show(0.0);
        let rules = Rules::default();
        let (physics, rifle) = (
            Physics::new(&rules),
            WeaponState::new(Weapon::Rifle, &rules),
        );
        for (tick, time) in [(0.0, Time::ZERO), (3.0, NEWER)] {
            let players = [1, 2].map(|id| {
                let mut body =
                    PlayerBody::standing_at(feet + scatter(rng, Vec3::new(0.6, 0.0, 0.2)));
                body.yaw = rng.u16(..);
                PlayerSnapshot::new(id, 1, &body, &rifle, &physics)
            });
            let cx = &mut Context::new(time, time, &mut host);
            audit.snapshot(tick, players.map(PlayerRecord), cx);
            let mut frame = history.begin_frame(time).unwrap();
            for player in players {
                frame.add(player.id().into(), 1, &pose(&player)).unwrap();
            }
            frame.finish();
        }
        Self {
            arena,
            audit,
            history,
            screen: ScreenTime::new(0, 3, rng.u16(1..)),
            feet,
        }
    }

    /// What the bot sees, what the server finds when it aims `error` metres aside, and whether the
    /// audit takes that for a tie. A sphere covers the path in a few steps.
    fn shoot(
        &mut self,
        origin: Vec3,
        end: Vec3,
        error: f32,
        radius: f32,
    ) -> (PelletOutcome, PelletOutcome, bool) {
        let view = View::Between {
            older: Time::ZERO,
            newer: NEWER,
            fraction: self.screen.weight(),
        };
        let (mut host, options) = (CountingHost::default(), Options::by(0));
        let cx = &mut Context::new(NEWER, NEWER, &mut host);
        let (audit, walls, time) = (
            &mut self.audit,
            ArenaWalls(&self.arena),
            in_ticks(self.screen),
        );
        let (mut seen, judged_end) = (None, end + Vec3::X * error);
        let judged = if radius == 0.0 {
            let (direction, length) = (end - origin).normalize_and_length();
            audit.show(time);
            seen = audit
                .fire(
                    1,
                    "rifle",
                    [Ray::new(origin, direction, length)],
                    &walls,
                    cx,
                )
                .pop();
            let (direction, length) = (judged_end - origin).normalize_and_length();
            self.history.ray(view, origin, direction, length, &options)
        } else {
            let velocity = |end: Vec3| (end - origin) / (STEPS as f32 * STEP_SECONDS);
            let mut flight = Flight::new(origin, velocity(end), 9.8, radius);
            audit.launch(1, "launcher", cx);
            let stops = |_: &u32| {
                let (ray, mut stops) = (ray_of(flight.step(STEP_SECONDS)), false);
                audit.fly(1, time, [(0, ray)], &walls, |_, hit| {
                    (seen, stops) = (hit, true)
                });
                stops
            };
            let steps = (1..=STEPS).find(stops).unwrap_or(STEPS);
            audit.land(1, Some(NEWER), cx);
            let launched = Flight::new(origin, velocity(judged_end), 9.8, radius);
            (self.history).projectile(launched, STEP_SECONDS, steps, |_| view, &options)
        };
        let found = match judged.verdict {
            Verdict::Hit(hit) => Some((hit.victim as PlayerId, hit.box_index as u8)),
            Verdict::Miss | Verdict::Blocked { .. } => None,
            other => panic!("{other:?}"),
        };
        let hits = found.map(|(victim, hitbox)| {
            let mut impact = PelletImpact::new(0, victim);
            impact.hitbox = Some(hitbox);
            impact
        });
        audit.judge(1, ServerVerdict::pellets(hits), cx).unwrap();
        let seen = seen.map(|hit| (hit.victim, hit.hitbox.unwrap()));
        (seen, found, host.0.take().counter(names::SHOTS_TIED) == 1)
    }
}

#[test]
fn whatever_the_rewind_finds_on_an_edge_is_allowed() {
    let rng = &mut Rng::with_seed(1);
    let mut ties = BTreeMap::<_, u32>::new();
    for _ in 0..200 {
        let mut scene = Scene::new(rng);
        for radius in [0.0, 0.0, 0.01, 0.05].repeat(10) {
            let back = Vec3::new(0.0, 1.6, -2.0 - 150.0 * rng.f32().powi(3));
            let origin = scene.feet + back + scatter(rng, Vec3::ONE);
            // Some paths end among the players, so the range is an edge too.
            let feet = scene.feet;
            let mut end = || feet + Vec3::Y * 1.3 + scatter(rng, Vec3::new(1.0, 1.2, 1.5));
            let (mut inside, mut outside) = (end(), end());
            let first = scene.shoot(origin, inside, 0.0, radius).0;
            for _ in 0..24 {
                let middle = inside.midpoint(outside);
                let (seen, found, is_tie) = scene.shoot(origin, middle, 0.0, radius);
                let kind = match (seen, found) {
                    (seen, found) if seen == found => None,
                    (Some(seen), Some(found)) if seen.0 == found.0 => Some("box"),
                    (Some(_), Some(_)) => Some("player"),
                    (Some(_), None) => Some("missed"),
                    (None, _) => Some("unseen"),
                };
                if let Some(kind) = kind {
                    assert!(is_tie, "{found:?} for {seen:?}");
                    *ties.entry((kind, radius > 0.0)).or_default() += 1;
                }
                *if seen == first {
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
        let mut scene = Scene::new(rng);
        for radius in [0.0, 0.05].repeat(100) {
            let origin = scene.feet + Vec3::new(0.0, 1.6, -20.0);
            let end = scene.feet + Vec3::new(0.0, 1.4, 1.0) + scatter(rng, Vec3::ONE);
            let (seen, found, is_tie) = scene.shoot(origin, end, 0.005, radius);
            if seen != found {
                differed += 1;
                excused += u32::from(is_tie);
            }
        }
    }
    assert!(
        differed > 500 && excused * 10 < differed,
        "{excused} of {differed}"
    );
}
