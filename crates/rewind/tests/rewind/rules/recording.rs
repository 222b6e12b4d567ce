//! What a history takes, and what it gives back.

use lagswarm_rewind::{ConfigError, MAX_FRAMES, MAX_PLAYERS, RecordError};

use super::*;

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

#[test]
fn a_pose_is_blended_as_a_shot_would_meet_it() {
    let mut read = [Transform::default(); 2];
    let scene = Scene::retreating();
    assert_eq!(scene.0[0].pose(at(1425), 7, &mut read), Some(0));
    assert_eq!(read, [cube(0.0, 14.25), cube(0.0, 15.25)]);
}

#[test]
fn a_full_frame_refuses_a_player_and_a_full_window_a_frame() {
    let mut history = History::new(&config()).unwrap();
    let mut frame = history.begin_frame(Time::ZERO).unwrap();
    let mut add = |id: usize| frame.add(id as u32, 0, &[cube(id as f32, 5.0); 2]);
    (0..MAX_PLAYERS).try_for_each(&mut add).unwrap();
    assert_eq!(add(MAX_PLAYERS), Err(RecordError::TooManyPlayers));
    frame.finish();
    let last = Vec3::X * (MAX_PLAYERS - 1) as f32;
    let judged = history.ray(View::Present, last, Vec3::Z, 9.0, &Options::default());
    assert!(matches!(judged.verdict, Verdict::Hit(at) if at.victim as usize == MAX_PLAYERS - 1));

    let mut config = config();
    config.players = 0;
    let mut history = History::new(&config).unwrap();
    let mut begin = |micros: usize| {
        history
            .begin_frame(Time::from_micros(micros as u64))
            .map(drop)
    };
    (0..MAX_FRAMES).try_for_each(&mut begin).unwrap();
    assert_eq!(begin(MAX_FRAMES), Err(RecordError::TooManyFrames));
    assert_eq!(begin(1_000_001), Ok(()), "the oldest frame has expired");
}

#[test]
fn a_cleared_history_forgets_its_frames_and_its_clock() {
    let mut scene = Scene::retreating();
    for history in &mut scene.0 {
        assert_eq!(history.present(), Some(ms(1600)));
        history.clear();
        assert_eq!(history.present(), None);
    }
    assert_eq!(scene.shoot(at(1600)), "Rejected(TooOld)");
    for history in &mut scene.0 {
        let mut frame = history.begin_frame(ms(5)).unwrap();
        frame.add(8, 0, &[cube(0.0, 20.0); 2]).unwrap();
    }
    assert_eq!(scene.shoot(at(5)), "hit 8 box 0 at 19.750");
}

#[test]
fn threads_can_share_a_history() {
    let scene = std::sync::Arc::new(Scene::retreating());
    let judged = std::thread::spawn(move || scene.shoot(at(1400))).join();
    assert_eq!(judged.unwrap(), "hit 7 box 0 at 13.750");
}
