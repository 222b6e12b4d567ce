//! Seeded random matches, judged on both code paths, stored and on demand, and by the oracle.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use lagswarm_rewind::trace::{ShotPath, TraceFrame, TraceShot};
use lagswarm_rewind::{
    Axis, CodePath, Config, Cylinder, History, OnDemandHistory, Transform, Vec3, Verdict,
};

use crate::oracle::{Oracle, unit_vector};
use crate::random_match::{ENGINE, Game, Kind, SKIRMISH};

/// A history whose states are indices into a list of all poses so far.
struct LookedUp {
    history: OnDemandHistory<usize>,
    poses: Arc<Mutex<Vec<Transform>>>,
    up: Vec3,
    largest: f32,
}

impl LookedUp {
    fn new(config: &Config) -> Self {
        let poses = Arc::new(Mutex::new(Vec::new()));
        let list = Arc::clone(&poses);
        let pose = move |&first: &usize, shapes: &mut [Transform]| {
            shapes.copy_from_slice(&list.lock().unwrap()[first..][..shapes.len()]);
        };
        Self {
            history: OnDemandHistory::new(config, pose).unwrap(),
            poses,
            largest: 0.0,
            up: unit_vector(config.up),
        }
    }

    fn record(&mut self, frame: &TraceFrame) {
        let (mut writer, mut poses) = (
            self.history.begin_frame(frame.time).unwrap(),
            self.poses.lock().unwrap(),
        );
        let players = frame.poses().map(|(player, shapes)| {
            let mut bounds = Cylinder::new(shapes[0].position, 0.0, 0.0);
            for offset in shapes
                .iter()
                .map(|place| place.position - shapes[0].position)
            {
                bounds.radius = bounds.radius.max(offset.reject_from(self.up).length());
                bounds.half_height = bounds.half_height.max(offset.dot(self.up).abs());
            }
            // Players who share a size take another path.
            if player.id % 4 > 0 {
                self.largest = self.largest.max(bounds.radius).max(bounds.half_height);
                (bounds.radius, bounds.half_height) = (self.largest, self.largest);
            }
            poses.extend(shapes);
            (*player, bounds, poses.len() - shapes.len())
        });
        writer.add_all(players).unwrap();
        (frame.walls.iter()).for_each(|&(id, wall)| writer.add_wall(id, wall).unwrap());
    }
}

pub(crate) fn verdicts(shot: &TraceShot, history: &History) -> Vec<Verdict> {
    let mut verdicts = vec![Verdict::Miss; shot.verdict_count()];
    assert_eq!(shot.judge(history, &mut verdicts).bad_pose, None);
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
        game.config.code_path = [CodePath::Fastest, CodePath::Portable][seed as usize % 2];
        let mut on_demand = LookedUp::new(&game.config);
        for id in 0..300 {
            if id % 4 == 0 {
                let frame = game.advance();
                on_demand.record(frame);
                histories
                    .iter_mut()
                    .for_each(|history| frame.record(history).unwrap().finish());
            }
            let shot = game.shot(id);
            let [fastest, portable] = histories.each_ref().map(|history| verdicts(&shot, history));
            assert_eq!(fastest, portable, "seed {seed}: {shot:?}");
            assert_eq!(
                fastest,
                verdicts(&shot, &on_demand.history),
                "seed {seed}: {shot:?}"
            );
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

#[test]
fn every_shape_rig_scale_and_wall_agrees_with_parry() {
    check(ENGINE);
}

#[test]
fn other_units_and_up_axes_agree_with_parry() {
    for (unit_m, up) in [
        (0.01, Axis::Z),
        (0.0254, Axis::Z),
        (0.001, Axis::X),
        (100.0, Axis::Y),
    ] {
        check(Kind {
            unit_m,
            up,
            matches: 8,
            ..ENGINE
        });
    }
}

#[test]
fn large_matches_and_giants_of_every_shape_agree_with_parry() {
    check(Kind {
        players: 300,
        reach: 80.0,
        walls: 200,
        unit_m: 0.01,
        up: Axis::Z,
        matches: 3,
        ..ENGINE
    });
    check(Kind {
        size: 12.0,
        reach: 100.0,
        walls: 200,
        matches: 6,
        ..ENGINE
    });
}

#[test]
fn fast_players_agree_with_parry() {
    check(Kind {
        speed: 1.5,
        reach: 40.0,
        walls: 60,
        matches: 12,
        ..ENGINE
    });
}
