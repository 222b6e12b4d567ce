use std::panic::{RefUnwindSafe, UnwindSafe};

use lagswarm_server::rewind::{
    Axis, Config, ConfigError, Cylinder, FramePlayer, History, MAX_MOVING_WALLS, MAX_RIGS,
    MAX_SHAPES, OnDemandHistory, Options, Quat, RecordError, Shape, StateWriter, Time, Transform,
    Vec3, Verdict, View, Wall,
};

fn shared<T: Send + Sync + UnwindSafe + RefUnwindSafe>(_: &T) {}

pub fn judge_shots() {
    let _: [usize; 3] = [MAX_MOVING_WALLS, MAX_RIGS, MAX_SHAPES];
    use {ConfigError as C, RecordError as R};
    let _ = [C::Rigs(0), C::MovingWalls(0), C::Unit, C::Teleport];
    let _ = [R::Rig(0), R::Scale(0), R::Bounds(0), R::Wall(0)];
    let _ = [R::RepeatedWall(0), R::TooManyWalls, R::TooLarge];
    let error = |shapes| History::new(&Config::with_rigs(vec![shapes])).unwrap_err();
    let (empty, negative) = (error(vec![]), error(vec![Shape::Sphere { radius: -1.0 }]));
    assert!(matches!(
        empty,
        C::ShapeCount {
            rig: 0,
            shapes: 0,
            ..
        }
    ));
    assert!(matches!(
        negative,
        C::ShapeSize {
            rig: 0,
            shape: 0,
            ..
        }
    ));

    let capsule = Shape::Capsule {
        radius: 20.0,
        half_length: 30.0,
        axis: [Axis::X, Axis::Y, Axis::Z][2],
    };
    let mut config = Config::with_rigs(vec![vec![Shape::Box { half: Vec3::ONE }]]);
    config.rigs.push(vec![capsule]);
    (config.unit_m, config.up) = (0.01, Axis::Z);
    (config.teleport, config.moving_walls) = (Some(500.0), 1);
    config.teleport_per_view = true;
    let mut player = FramePlayer::new(7, 0);
    (player.id, player.life, player.rig) = (7, 0, 1);
    (player.scale, player.teleported) = (2.0, true);
    let mut door = Wall::new(Vec3::Y * 500.0, Vec3::ONE);
    door.rotation = Quat::from_rotation_z(1.0);
    let pose = |place: &Vec3, shapes: &mut [Transform]| {
        shapes.fill(Transform::new(*place, Quat::IDENTITY));
    };

    let bounds = Cylinder::new(Vec3::X * 1000.0, 0.0, 0.0);
    let _: (Vec3, f32, f32) = (bounds.center, bounds.radius, bounds.half_height);
    let mut stored = History::new(&config).unwrap();
    let mut frame = stored.begin_frame(Time::ZERO).unwrap();
    let shapes = [Transform::new(bounds.center, Quat::IDENTITY)];
    frame.add_player(&player, &shapes).unwrap();
    frame.add_wall(1, door).unwrap();
    frame.finish();
    let mut on_demand: OnDemandHistory<Vec3> = OnDemandHistory::new(&config, pose).unwrap();
    let mut frame: StateWriter<'_, Vec3> = on_demand.begin_frame(Time::ZERO).unwrap();
    frame.add(&player, bounds, bounds.center).unwrap();
    frame.add_wall(1, door).unwrap();
    frame.finish();

    let mut options = Options::default();
    options.head_first_by_rig = &[None, Some(0)];
    for history in [&stored, &*on_demand] {
        shared(history);
        let judged = history.ray(View::Present, Vec3::ZERO, Vec3::X, 2000.0, &options);
        assert!(matches!(judged.verdict, Verdict::Hit(contact) if contact.rig == 1));
        assert_eq!(judged.reach.bad_pose, None::<u32>);
    }
    on_demand.clear();
}
