use std::error::Error;
use std::fmt::Debug;
use std::time::Duration;

use lagswarm_server::rewind::{
    Config, ConfigError, Contact, Flight, FrameWriter, History, Judgement, MAX_BOXES,
    MAX_COORDINATE, MAX_FRAMES, MAX_PLAYERS, Options, Quat, Reach, RecordError, Rejection, Time,
    Transform, Vec3, Verdict, View, Wall,
};

fn plain<T: Copy + Debug + PartialEq + Send + Sync>(_: T) {}
fn error<T: Error + Copy + Eq + Send + Sync, const N: usize>(_: [T; N]) {}
fn stored<T: serde::Serialize + serde::de::DeserializeOwned + Ord + std::hash::Hash>(_: T) {}
fn shared<T: Debug + Send + Sync>(_: &T) {}

pub fn judge_shots() {
    let _: ([usize; 3], f32) = ([MAX_BOXES, MAX_FRAMES, MAX_PLAYERS], MAX_COORDINATE);
    use {ConfigError as C, RecordError as R};
    error([
        C::RigSize(0),
        C::BoxSize(0),
        C::Wall(0),
        C::Frames,
        C::Players(0),
    ]);
    error([R::NotLater(Time::ZERO), R::TooManyFrames, R::TooManyPlayers]);
    error([R::Repeated(0), R::Position(0), R::Rotation(0)]);
    plain([Rejection::TooOld, Rejection::Future, Rejection::Invalid].map(Verdict::Rejected));

    let mut config = Config::new(vec![glam::Vec3::splat(0.25)]);
    let wall = Wall::new(Vec3::new(5.0, 0.0, 5.0), Vec3::ONE);
    plain((wall, wall.center, wall.half, config.rig[0]));
    (config.walls, config.players) = (vec![wall], 4);
    let second = Duration::from_secs(1);
    (config.tick, config.history, config.max_rewind) = (second / 10, second, second / 2);
    let mut history = History::new(&config.clone()).unwrap();
    shared(&history);

    // One clock serves both libraries.
    let (older, mut newer): (lagswarm::Time, Time) = (Time::default(), Time::ZERO - second);
    newer += second / 10;
    stored(newer);
    let place = Transform::new(Vec3::Z * 10.0, Quat::IDENTITY);
    plain((
        place.position,
        place.rotation,
        place.blend(place, 0.5).to_array(),
    ));
    for time in [older, newer] {
        let mut frame: FrameWriter<'_> = history.begin_frame(time).unwrap();
        frame.add(7, 3, &[place]).unwrap();
        let wrong = frame.add(8, 0, &[]);
        assert!(matches!(
            wrong,
            Err(R::BoxCount {
                id: 8,
                given: 0,
                rig: 1,
                ..
            })
        ));
        frame.finish();
    }
    assert_eq!(history.present(), Some(newer));

    let mut options = Options::by(1);
    (options.shooter, options.claimed) = (Some(1), Some(&[7][..]));
    (options.head_first, options.clamp) = (Some(0), true);
    let view = View::Between {
        older,
        newer,
        fraction: 0.5,
    };
    let Judgement {
        verdict,
        reach,
        step: 0,
        ..
    } = history.ray(view, Vec3::ZERO, Vec3::Z, 50.0, &options)
    else {
        panic!("a ray has one step");
    };
    let (Verdict::Hit(contact) | Verdict::Stale(contact)) = verdict else {
        panic!("{verdict:?}");
    };
    assert!(matches!(
        contact,
        Contact {
            victim: 7,
            life: 3,
            box_index: 0,
            distance: 9.7..9.8,
            ..
        }
    ));
    assert_eq!((reach.depth, reach.clamped), (second / 20, false));

    let (rays, mut verdicts) = ([wall.center.normalize(), Vec3::Y], [Verdict::default(); 2]);
    let options = Options::default();
    let _: Reach = history.pellets(
        View::Present,
        Vec3::ZERO,
        &rays,
        50.0,
        &options,
        &mut verdicts,
    );
    assert!(matches!(
        verdicts,
        [
            Verdict::Blocked {
                distance: 5.0..6.0,
                ..
            },
            Verdict::Miss
        ]
    ));

    let flight = Flight::new(Vec3::ZERO, Vec3::Z * 100.0, 0.0, 0.1);
    plain((
        flight.position,
        flight.velocity,
        flight.gravity,
        flight.radius,
    ));
    let judged = history.projectile(flight, 0.01, 20, |_: u32| View::At(older), &options);
    assert!(matches!(judged.verdict, Verdict::Hit(_)));
    assert_eq!(history.pose(view, 7, &mut [Transform::default()]), Some(3));
    history.clear();
}
