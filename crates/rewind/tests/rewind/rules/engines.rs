//! Capsules at awkward angles, and the limits on rigs, scales and walls.

use lagswarm_rewind::{
    Axis, CodePath, Config, ConfigError, FramePlayer, History, MAX_MOVING_WALLS, MAX_RIGS,
    MAX_SHAPES, Options, Quat, RecordError, Shape, Time, Transform, Vec3, Verdict, View, Wall,
};

const BALL: Shape = Shape::Sphere { radius: 0.5 };
const AT_ORIGIN: Transform = Transform::new(Vec3::ZERO, Quat::IDENTITY);

#[test]
fn a_capsule_is_met_along_its_axis_from_inside_and_never_behind() {
    let capsule = Shape::Capsule {
        radius: 0.5,
        half_length: 1.0,
        axis: Axis::Y,
    };
    for code_path in [CodePath::Fastest, CodePath::Portable] {
        let mut config = Config::with_rigs(vec![vec![capsule]]);
        config.code_path = code_path;
        let mut history = History::new(&config).unwrap();
        history
            .begin_frame(Time::ZERO)
            .unwrap()
            .add(7, 0, &[AT_ORIGIN])
            .unwrap();
        for (origin, direction, expected) in [
            ([0.0, 9.0, 0.0], [0.0, -1.0, 0.0], Some(7.5)),
            ([0.3, -9.0, 0.0], [0.0, 1.0, 0.0], Some(7.6)),
            ([0.3, -9.0, 0.0], [1e-7, 1.0, 0.0], Some(7.6)),
            ([0.51, -9.0, 0.0], [0.0, 1.0, 0.0], None),
            ([0.59, -9.0, 0.0], [-0.01, 1.0, 0.0], Some(9.0)),
            ([0.0, 1.4, 0.0], [0.0, 1.0, 0.0], Some(0.0)),
            ([0.0, 1.6, 0.0], [0.0, 1.0, 0.0], None),
            ([0.4, 0.0, 0.0], [1.0, 0.0, 0.0], Some(0.0)),
            ([0.6, 0.0, 0.0], [1.0, 0.0, 0.0], None),
        ] {
            let judged = history.ray(
                View::Present,
                origin.into(),
                direction.into(),
                99.0,
                &Options::default(),
            );
            let right = match (judged.verdict, expected) {
                (Verdict::Hit(contact), Some(distance)) => {
                    (contact.distance - distance).abs() < 1e-3
                }
                (verdict, _) => verdict == Verdict::Miss && expected.is_none(),
            };
            assert!(right, "{origin:?} {direction:?}: {:?}", judged.verdict);
        }
    }
}

#[test]
#[cfg(target_arch = "aarch64")]
fn aarch64_uses_neon() {
    let history = History::new(&Config::with_rigs(vec![vec![BALL]])).unwrap();
    assert_eq!(history.code_path(), "neon");
}

#[test]
fn a_configuration_out_of_range_is_named() {
    type Change = fn(&mut Config);
    let cases: [(Change, &str); 8] = [
        (|config| config.rigs.clear(), "the rig has 0 boxes"),
        (
            |config| config.rigs = vec![vec![BALL]; MAX_RIGS + 1],
            "there are 101 rigs",
        ),
        (
            |config| config.rigs.push(vec![BALL; MAX_SHAPES + 1]),
            "rig 1 has 65 shapes",
        ),
        (|config| config.rigs.push(Vec::new()), "rig 1 has 0 shapes"),
        (
            |config| config.rigs[0].push(Shape::Sphere { radius: f32::NAN }),
            "shape 1 of rig 0",
        ),
        (|config| config.unit_m = f32::NAN, "unit_m must be"),
        (
            |config| config.teleport = Some(f32::NAN),
            "teleport must be",
        ),
        (
            |config| config.moving_walls = MAX_MOVING_WALLS + 1,
            "room for 4097 moving walls",
        ),
    ];
    for (change, expected) in cases {
        let mut config = Config::with_rigs(vec![vec![BALL]]);
        change(&mut config);
        let error: ConfigError = History::new(&config).unwrap_err();
        assert!(error.to_string().starts_with(expected), "{error}");
    }
}

#[test]
fn a_bad_player_or_wall_is_refused_and_the_rest_of_the_frame_is_kept() {
    let mut config = Config::with_rigs(vec![vec![BALL]]);
    config.players = 0;
    let mut history = History::new(&config).unwrap();
    let mut frame = history.begin_frame(Time::ZERO).unwrap();
    let mut player = FramePlayer::new(7, 0);
    for (rig, scale, error) in [
        (1, 1.0, RecordError::Rig(7)),
        (0, f32::NAN, RecordError::Scale(7)),
    ] {
        (player.rig, player.scale) = (rig, scale);
        assert_eq!(frame.add_player(&player, &[AT_ORIGIN]), Err(error));
    }
    frame.add(7, 0, &[AT_ORIGIN]).unwrap();
    let wall = Wall::new(Vec3::X * 5.0, Vec3::ONE);
    assert_eq!(
        frame.add_wall(0, Wall::new(Vec3::NAN, Vec3::ONE)),
        Err(RecordError::Wall(0))
    );
    frame.add_wall(0, wall).unwrap();
    assert_eq!(frame.add_wall(0, wall), Err(RecordError::RepeatedWall(0)));
    (1..MAX_MOVING_WALLS as u32).for_each(|id| frame.add_wall(id, wall).unwrap());
    assert_eq!(
        frame.add_wall(u32::MAX, wall),
        Err(RecordError::TooManyWalls)
    );
    frame.finish();
    let from = |origin: Vec3| {
        history
            .ray(View::Present, origin, -origin, 99.0, &Options::default())
            .verdict
    };
    assert!(matches!(
        from(Vec3::X * 9.0),
        Verdict::Blocked { distance: 3.0, .. }
    ));
    assert!(matches!(from(Vec3::Z * 9.0), Verdict::Hit(contact) if contact.distance == 8.5));
}
