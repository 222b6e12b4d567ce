//! Each rule of judging, on a scene small enough to work out by hand, on both code paths.

use std::f32::consts::{FRAC_PI_2, SQRT_2};
use std::time::Duration;

use lagswarm_server::rewind::{
    CodePath, Config, ConfigError, Flight, History, Options, Quat, RecordError, Rejection, Time,
    Transform, Vec3, Verdict, View, Wall,
};

/// A player's id, life, and where the body is: its x, and its z. The head is 1 m further away.
type Placed = (u32, u32, f32, f32);

fn ms(millis: u64) -> Time {
    Time::from_micros(1000 * millis)
}

fn at(millis: u64) -> View {
    View::At(ms(millis))
}

fn between(older: u64, newer: u64, fraction: f32) -> View {
    View::Between {
        older: ms(older),
        newer: ms(newer),
        fraction,
    }
}

fn config() -> Config {
    let mut config = Config::new(vec![Vec3::splat(0.25); 2]);
    config.tick = Duration::from_millis(100);
    config.history = Duration::from_secs(1);
    config
}

fn cube(x: f32, z: f32) -> Transform {
    Transform::new(Vec3::new(x, 0.0, z), Quat::IDENTITY)
}

struct Scene([History; 2]);

impl Scene {
    fn of(mut config: Config, fill: impl Fn(&mut History)) -> Self {
        Self([CodePath::Fastest, CodePath::Portable].map(|code_path| {
            config.code_path = code_path;
            let mut history = History::new(&config).unwrap();
            fill(&mut history);
            history
        }))
    }

    /// Frames 100 ms apart, from 100 ms.
    fn with(config: Config, frames: &[&[Placed]]) -> Self {
        Self::of(config, |history| {
            for (tick, players) in (1..).zip(frames) {
                let mut frame = history.begin_frame(ms(100 * tick)).unwrap();
                for &(id, life, x, z) in *players {
                    frame
                        .add(id, life, &[cube(x, z), cube(x, z + 1.0)])
                        .unwrap();
                }
            }
        })
    }

    fn new(frames: &[&[Placed]]) -> Self {
        Self::with(config(), frames)
    }

    /// One player, who moves 1 m further away with each of 16 frames.
    fn retreating() -> Self {
        let frames: Vec<[Placed; 1]> = (1..=16).map(|z| [(7, 0, 0.0, z as f32)]).collect();
        Self::new(&frames.iter().map(|frame| &frame[..]).collect::<Vec<_>>())
    }

    fn judge(&self, query: impl Fn(&History) -> Verdict) -> String {
        let [fastest, portable] = self.0.each_ref().map(query);
        assert_eq!(fastest, portable);
        match fastest {
            Verdict::Hit(at) => format!(
                "hit {} box {} at {:.3}",
                at.victim, at.box_index, at.distance
            ),
            Verdict::Stale(at) => format!("stale {}", at.victim),
            Verdict::Blocked { distance, .. } => format!("blocked at {distance:.3}"),
            other => format!("{other:?}"),
        }
    }

    /// From the origin along z.
    fn shoot_with(&self, view: View, options: &Options<'_>) -> String {
        self.judge(|history| {
            history
                .ray(view, Vec3::ZERO, Vec3::Z, 100.0, options)
                .verdict
        })
    }

    fn shoot(&self, view: View) -> String {
        self.shoot_with(view, &Options::default())
    }

    /// At 1 m a step along z, with a step for each frame from `first_ms`.
    fn launch(&self, first_ms: u64, steps: u32, options: &Options<'_>) -> String {
        let flight = Flight {
            position: Vec3::ZERO,
            velocity: Vec3::Z * 10.0,
            gravity: 0.0,
            radius: 0.05,
        };
        let view_of = |step| at(first_ms + 100 * u64::from(step));
        self.judge(|history| {
            history
                .projectile(flight, 0.1, steps, view_of, options)
                .verdict
        })
    }
}

fn clamping() -> Options<'static> {
    let mut options = Options::default();
    options.clamp = true;
    options
}

#[test]
fn positions_blend_between_frames_and_hold_on_them() {
    let scene = Scene::retreating();
    assert_eq!(scene.shoot(at(1425)), "hit 7 box 0 at 14.000");
    assert_eq!(scene.shoot(at(1400)), "hit 7 box 0 at 13.750");
    assert_eq!(scene.shoot(View::Present), "hit 7 box 0 at 15.750");
}

#[test]
fn rotations_blend_along_the_shorter_arc() {
    for sign in [1.0, -1.0] {
        let scene = Scene::of(Config::new(vec![Vec3::splat(0.25)]), |history| {
            for (time, rotation) in [
                (100, Quat::IDENTITY),
                (200, Quat::from_rotation_y(FRAC_PI_2 / 2.0) * sign),
            ] {
                let mut frame = history.begin_frame(ms(time)).unwrap();
                frame
                    .add(7, 0, &[Transform::new(Vec3::Z * 10.0, rotation)])
                    .unwrap();
            }
        });
        let face = 0.25 / (FRAC_PI_2 / 4.0).cos();
        assert_eq!(
            scene.shoot(at(150)),
            format!("hit 7 box 0 at {:.3}", 10.0 - face)
        );
        assert_eq!(
            scene.shoot(at(200)),
            format!("hit 7 box 0 at {:.3}", 10.0 - 0.25 * SQRT_2)
        );
    }
}

#[test]
fn a_view_may_be_one_tick_ahead_and_no_more() {
    let scene = Scene::retreating();
    assert_eq!(scene.shoot(at(1700)), "hit 7 box 0 at 15.750");
    for time in [1_700_001, u64::MAX] {
        assert_eq!(
            scene.shoot(View::At(Time::from_micros(time))),
            "Rejected(Future)"
        );
    }
}

#[test]
fn a_view_past_the_limit_is_rejected_or_clamped() {
    let (scene, past) = (Scene::retreating(), View::At(Time::from_micros(1_099_999)));
    assert_eq!(scene.shoot(at(1100)), "hit 7 box 0 at 10.750");
    assert_eq!(scene.shoot(past), "Rejected(TooOld)");
    assert_eq!(
        scene.shoot_with(at(0), &clamping()),
        "hit 7 box 0 at 10.750"
    );
    for (view, clamped, depth_ms) in [
        (past, true, 500),
        (at(1100), false, 500),
        (at(1550), false, 50),
    ] {
        let reach = scene.0[0]
            .ray(view, Vec3::ZERO, Vec3::Z, 100.0, &clamping())
            .reach;
        assert_eq!(
            (reach.clamped, reach.depth),
            (clamped, Duration::from_millis(depth_ms))
        );
    }
}

#[test]
fn a_view_before_the_oldest_frame_is_too_old() {
    let scene = Scene::new(&[&[(7, 0, 0.0, 5.0)], &[(7, 0, 0.0, 6.0)]]);
    assert_eq!(scene.shoot(at(99)), "Rejected(TooOld)");
    assert_eq!(
        scene.shoot_with(at(99), &clamping()),
        "hit 7 box 0 at 4.750"
    );
    assert_eq!(
        Scene::new(&[]).shoot_with(View::Present, &clamping()),
        "Rejected(TooOld)"
    );
}

#[test]
fn the_older_pose_holds_where_blending_would_be_wrong() {
    let was: &[Placed] = &[(7, 0, 0.0, 5.0)];
    for (why, newer, expected) in [
        (
            "a move of 3 m",
            &[(7, 0, 0.0, 8.0)][..],
            "hit 7 box 0 at 6.250",
        ),
        ("a teleport", &[(7, 0, 0.0, 8.01)], "hit 7 box 0 at 4.750"),
        ("another life", &[(7, 1, 0.0, 6.0)], "hit 7 box 0 at 4.750"),
        ("an absence", &[], "hit 7 box 0 at 4.750"),
    ] {
        assert_eq!(
            Scene::new(&[was, newer, was]).shoot(at(150)),
            expected,
            "{why}"
        );
    }
}

#[test]
fn a_player_is_not_there_before_their_first_frame() {
    let scene = Scene::new(&[&[], &[(7, 0, 0.0, 5.0)]]);
    assert_eq!(scene.shoot(at(199)), "Miss");
    assert_eq!(scene.shoot(at(200)), "hit 7 box 0 at 4.750");
}

#[test]
fn a_body_that_has_gone_stops_the_shot_and_harms_nobody() {
    let (front, behind) = ((7, 0, 0.0, 5.0), (8, 0, 0.0, 9.0));
    for now in [&[behind][..], &[behind, (7, 1, 0.0, 5.0)]] {
        assert_eq!(
            Scene::new(&[&[front, behind], now]).shoot(at(100)),
            "stale 7"
        );
    }
}

#[test]
fn a_wall_blocks_only_if_it_is_nearer() {
    for (wall_z, expected) in [
        (3.0, "blocked at 2.750"),
        (5.0, "hit 7 box 0 at 4.750"),
        (101.0, "hit 7 box 0 at 4.750"),
    ] {
        let mut config = config();
        config.walls = vec![Wall::new(Vec3::Z * wall_z, Vec3::splat(0.25))];
        assert_eq!(
            Scene::with(config, &[&[(7, 0, 0.0, 5.0)]]).shoot(at(100)),
            expected
        );
    }
}

#[test]
fn ties_go_to_the_lower_id_and_then_the_lower_box() {
    let crowd: Vec<Placed> = (3..40).rev().map(|id| (id, 0, 0.0, 5.0)).collect();
    assert_eq!(Scene::new(&[&crowd]).shoot(at(100)), "hit 3 box 0 at 4.750");
    let stacked = Scene::of(Config::new(vec![Vec3::splat(0.25); 32]), |history| {
        let boxes: Vec<_> = (0..32)
            .map(|index| cube(0.0, if index < 13 { 6.0 } else { 5.0 }))
            .collect();
        history
            .begin_frame(ms(100))
            .unwrap()
            .add(7, 0, &boxes)
            .unwrap();
    });
    assert_eq!(stacked.shoot(at(100)), "hit 7 box 13 at 4.750");
}

#[test]
fn an_origin_inside_a_box_hits_at_once_unless_the_box_is_the_shooters() {
    let scene = Scene::new(&[&[(7, 0, 0.1, 0.1), (8, 0, 0.0, 9.0)]]);
    assert_eq!(scene.shoot(at(100)), "hit 7 box 0 at 0.000");
    assert_eq!(
        scene.shoot_with(at(100), &Options::by(7)),
        "hit 8 box 0 at 8.750"
    );
}

#[test]
fn a_ray_ends_at_its_range_and_counts_a_face_that_it_runs_along() {
    let scene = Scene::new(&[&[(7, 0, 0.25, 5.0)]]);
    let with_range = |range| {
        scene.judge(|history| {
            history
                .ray(
                    at(100),
                    Vec3::ZERO,
                    Vec3::Z * 1e-30,
                    range,
                    &Options::default(),
                )
                .verdict
        })
    };
    assert_eq!(with_range(4.74), "Miss");
    assert_eq!(with_range(4.76), "hit 7 box 0 at 4.750");
    assert_eq!(with_range(f32::INFINITY), "hit 7 box 0 at 4.750");
}

#[test]
fn two_named_frames_blend_whatever_lies_between_them() {
    let scene = Scene::new(&[
        &[(7, 0, -1.4, 5.0)],
        &[],
        &[(7, 0, 30.0, 5.0)],
        &[(7, 0, 1.4, 5.0)],
    ]);
    assert_eq!(scene.shoot(between(100, 400, 0.5)), "hit 7 box 0 at 4.750");
    assert_eq!(scene.shoot(at(250)), "Miss");
    assert_eq!(
        Scene::retreating().shoot(between(1350, 1450, 0.5)),
        "hit 7 box 0 at 13.750"
    );
}

#[test]
fn only_claimed_victims_are_tested_when_some_are_claimed() {
    let scene = Scene::new(&[&[(7, 0, 0.0, 5.0), (8, 0, 0.0, 9.0)]]);
    for (claimed, expected) in [(&[99, 8, 8][..], "hit 8 box 0 at 8.750"), (&[], "Miss")] {
        let mut options = Options::default();
        options.claimed = Some(claimed);
        assert_eq!(scene.shoot_with(at(100), &options), expected);
    }
}

#[test]
fn head_first_prefers_the_head_of_the_player_hit() {
    let mut options = Options::default();
    options.head_first = Some(1);
    let scene = Scene::new(&[&[(7, 0, 0.0, 5.0), (3, 0, 0.0, 5.5)]]);
    assert_eq!(scene.shoot_with(at(100), &options), "hit 7 box 1 at 5.750");
    let across = scene.judge(|history| {
        history
            .ray(at(100), Vec3::new(-3.0, 0.0, 4.9), Vec3::X, 9.0, &options)
            .verdict
    });
    assert_eq!(across, "hit 7 box 0 at 2.750");
}

#[test]
fn a_projectile_meets_each_target_where_it_was_at_that_step() {
    // Both stand in the way for one frame: 7 before the rocket gets there, and 8 as it passes.
    let frames: Vec<[Placed; 2]> = (0..6)
        .map(|tick| {
            [
                (7, 0, if tick == 0 { 0.0 } else { 9.0 }, 2.5),
                (8, 0, if tick == 4 { 0.0 } else { 9.0 }, 4.5),
            ]
        })
        .collect();
    let scene = Scene::new(&frames.iter().map(|frame| &frame[..]).collect::<Vec<_>>());
    assert_eq!(
        scene.launch(100, 6, &Options::default()),
        "hit 8 box 0 at 4.200"
    );
    assert_eq!(scene.launch(100, 4, &Options::default()), "Miss");
}

#[test]
fn a_projectiles_reach_limit_applies_to_its_last_step() {
    let (scene, options) = (Scene::retreating(), Options::default());
    assert_eq!(scene.launch(600, 6, &options), "Miss");
    assert_eq!(scene.launch(600, 5, &options), "Rejected(TooOld)");
    assert_eq!(scene.launch(500, 9, &options), "Rejected(TooOld)");
    assert_eq!(scene.launch(1500, 4, &options), "Rejected(Future)");
    // Clamped, the flight ends at 1100 ms, so its sixth step meets the player of 600 ms.
    assert_eq!(scene.launch(0, 11, &clamping()), "hit 7 box 0 at 5.700");
}

#[test]
fn a_sphere_is_round_at_the_edge_of_a_box() {
    let past_edge = |gap: f32| {
        let scene = Scene::new(&[&[(7, 0, 0.25 + gap, 0.5)]]);
        let position = Vec3::Y * (0.25 + gap);
        let flight = Flight {
            position,
            velocity: Vec3::Z,
            gravity: 0.0,
            radius: 0.05,
        };
        scene.judge(|history| {
            history
                .projectile(flight, 1.0, 1, |_| at(100), &Options::default())
                .verdict
        })
    };
    assert_eq!(past_edge(0.04), "Miss");
    assert_eq!(past_edge(0.03), "hit 7 box 0 at 0.224");
}

#[test]
fn a_senseless_shot_is_rejected() {
    let scene = Scene::retreating();
    for (view, origin, direction, range) in [
        (at(1500), Vec3::ZERO, Vec3::ZERO, 9.0),
        (at(1500), Vec3::ZERO, Vec3::new(0.0, f32::NAN, 1.0), 9.0),
        (at(1500), Vec3::ZERO, Vec3::INFINITY, 9.0),
        (at(1500), Vec3::NAN, Vec3::Z, 9.0),
        (at(1500), Vec3::splat(1e30), Vec3::Z, 9.0),
        (at(1500), Vec3::ZERO, Vec3::Z, f32::NAN),
        (at(1500), Vec3::ZERO, Vec3::Z, -1.0),
        (between(1400, 1500, f32::NAN), Vec3::ZERO, Vec3::Z, 9.0),
        (between(1500, 1400, 0.5), Vec3::ZERO, Vec3::Z, 9.0),
    ] {
        let judgement = scene.0[0].ray(view, origin, direction, range, &Options::default());
        assert_eq!(
            judgement.verdict,
            Verdict::Rejected(Rejection::Invalid),
            "{origin} {direction} {range}"
        );
    }
    let wild = Flight {
        position: Vec3::ZERO,
        velocity: Vec3::NAN,
        gravity: 0.0,
        radius: 0.1,
    };
    let judged = scene.judge(|history| {
        history
            .projectile(wild, 0.1, 1, |_| at(1500), &Options::default())
            .verdict
    });
    assert_eq!(judged, "Rejected(Invalid)");
}

#[test]
fn a_bad_pose_is_refused_and_the_frame_stands() {
    let scene = Scene::of(config(), |history| {
        let mut frame = history.begin_frame(ms(100)).unwrap();
        let (good, lost) = (cube(0.0, 5.0), cube(f32::NAN, 1.0));
        let turned = |w| Transform::new(Vec3::Z * 4.0, Quat::from_xyzw(0.0, 0.0, 0.0, w));
        frame.add(7, 0, &[good, turned(30.0)]).unwrap();
        assert_eq!(frame.add(7, 0, &[good; 2]), Err(RecordError::Repeated(7)));
        assert_eq!(
            frame.add(8, 0, &[good]).unwrap_err().to_string(),
            "player 8 has 1 boxes, but the rig has 2"
        );
        for boxes in [[lost, good], [good, lost], [good, cube(1e9, 0.0)]] {
            assert_eq!(frame.add(8, 0, &boxes), Err(RecordError::Position(8)));
        }
        for w in [0.0, f32::NAN, f32::INFINITY] {
            assert_eq!(
                frame.add(8, 0, &[good, turned(w)]),
                Err(RecordError::Rotation(8))
            );
        }
        frame.finish();
        assert_eq!(
            history.begin_frame(ms(100)).err(),
            Some(RecordError::NotLater(ms(100)))
        );
    });
    assert_eq!(scene.shoot(at(100)), "hit 7 box 1 at 3.750");
}

#[test]
fn an_impossible_config_is_refused() {
    let refusal = |change: fn(&mut Config)| {
        let mut config = config();
        change(&mut config);
        History::new(&config).unwrap_err()
    };
    assert_eq!(
        refusal(|config| config.rig.resize(33, Vec3::ONE)),
        ConfigError::RigSize(33)
    );
    assert_eq!(
        refusal(|config| config.rig[1].y = -1.0),
        ConfigError::BoxSize(1)
    );
    assert_eq!(
        refusal(|config| config.walls.push(Wall::new(Vec3::NAN, Vec3::ONE))),
        ConfigError::Wall(0)
    );
    assert_eq!(
        refusal(|config| config.history = Duration::MAX),
        ConfigError::Frames
    );
    assert_eq!(
        refusal(|config| config.players = 1 << 20),
        ConfigError::Players(1 << 20)
    );
}

#[test]
fn poses_on_the_grids_come_back_exactly_from_as_far_as_history_goes() {
    let position = Vec3::new(1000.0 + 1.0 / 4096.0, 1.5, -3.0);
    let rotation = Quat::from_xyzw(0.0, 11_585.0, 0.0, -11_586.0) / 16_384.0;
    for apart in [1.0, 7.0, 300.0] {
        let boxes = [
            Transform::new(position, rotation),
            Transform::new(position + (apart + 3.0 / 4096.0), rotation),
        ];
        let scene = Scene::of(config(), |history| {
            for tick in 1..=16 {
                history
                    .begin_frame(ms(100 * tick))
                    .unwrap()
                    .add(7, 4, &boxes)
                    .unwrap();
            }
        });
        let mut read = [Transform::default(); 2];
        assert_eq!(scene.0[0].pose(at(600), 7, &mut read), Some(4));
        assert_eq!(read, boxes.map(|place| place.blend(place, 0.0)));
        assert_eq!(scene.0[0].pose(at(599), 7, &mut read), None);
        assert_eq!(scene.0[0].pose(at(600), 8, &mut read), None);
    }
}
