//! A history that poses on demand: when it asks, and what it does with a bad answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use lagswarm_rewind::{
    Config, Cylinder, FramePlayer, Judgement, OnDemandHistory, Options, Quat, RecordError, Time,
    Transform, Vec3, Verdict, View,
};

/// Two frames of players in a row along x, who all have `offset` and `rotation` in their pose.
fn row_of_players(offset: Vec3, rotation: Quat) -> (OnDemandHistory<Vec3>, Arc<AtomicU32>) {
    let asked = Arc::new(AtomicU32::new(0));
    let count = Arc::clone(&asked);
    let pose = move |place: &Vec3, shapes: &mut [Transform]| {
        count.fetch_add(1, Ordering::Relaxed);
        shapes.fill(Transform::new(place + offset, rotation));
    };
    let mut history = OnDemandHistory::new(&Config::new(vec![Vec3::splat(0.25)]), pose).unwrap();
    for tick in 0..2 {
        let mut frame = history.begin_frame(Time::from_micros(tick * 1000)).unwrap();
        for id in 0..20 {
            let place = Vec3::new(id as f32 * 5.0, 0.0, 10.0 + tick as f32);
            frame
                .add(
                    &FramePlayer::new(id, 0),
                    Cylinder::new(place, 0.1, 0.1),
                    place,
                )
                .unwrap();
        }
    }
    (history, asked)
}

fn shoot(
    history: &OnDemandHistory<Vec3>,
    view_us: u64,
    origin: [f32; 3],
    direction: Vec3,
) -> Judgement {
    let view = View::At(Time::from_micros(view_us));
    history.ray(view, origin.into(), direction, 200.0, &Options::default())
}

#[test]
fn only_the_poses_that_decide_a_shot_are_asked_for() {
    let (history, asked) = row_of_players(Vec3::ZERO, Quat::IDENTITY);
    let asked = || asked.swap(0, Ordering::Relaxed);
    assert_eq!(
        shoot(&history, 500, [2.5, 0.0, 0.0], Vec3::Z).verdict,
        Verdict::Miss
    );
    assert_eq!(asked(), 0);
    let along_the_row = shoot(&history, 500, [-5.0, 0.0, 10.5], Vec3::X).verdict;
    assert!(matches!(along_the_row, Verdict::Hit(contact) if contact.victim == 0));
    assert_eq!(asked(), 2);
    shoot(&history, 0, [5.0, 0.0, 0.0], Vec3::Z);
    assert_eq!(asked(), 1);
    let mut shapes = [Transform::default()];
    assert_eq!(
        history.pose(View::At(Time::from_micros(500)), 3, &mut shapes),
        Some(0)
    );
    assert_eq!(shapes[0].position, Vec3::new(15.0, 0.0, 10.5));
}

#[test]
fn a_pose_outside_its_bounds_or_unusable_is_reported() {
    for (offset, rotation, is_hit, is_bad) in [
        (Vec3::X * 0.1, Quat::IDENTITY * 3.0, true, false),
        (Vec3::new(0.1, 0.0, 0.1), Quat::IDENTITY, true, true),
        (Vec3::Y * 0.2, Quat::IDENTITY, true, true),
        (Vec3::NAN, Quat::IDENTITY, false, true),
        (Vec3::ZERO, Quat::IDENTITY * 0.0, false, true),
    ] {
        let judged = shoot(
            &row_of_players(offset, rotation).0,
            500,
            [5.0, 0.0, 0.0],
            Vec3::Z,
        );
        let found = (
            matches!(judged.verdict, Verdict::Hit(_)),
            judged.reach.bad_pose,
        );
        assert_eq!(found, (is_hit, is_bad.then_some(1)), "{offset} {rotation}");
    }
}

#[test]
fn unusable_bounds_are_refused() {
    let (mut history, _) = row_of_players(Vec3::ZERO, Quat::IDENTITY);
    let mut frame = history.begin_frame(Time::from_micros(5000)).unwrap();
    for (center, radius) in [
        (Vec3::NAN, 1.0),
        (Vec3::ZERO, -1.0),
        (Vec3::ZERO, f32::INFINITY),
        (Vec3::X * 2e5, 1.0),
    ] {
        let added = frame.add(
            &FramePlayer::new(7, 0),
            Cylinder::new(center, radius, 1.0),
            Vec3::ZERO,
        );
        assert_eq!(added, Err(RecordError::Bounds(7)));
    }
}

#[test]
fn adding_all_keeps_every_usable_player_and_gives_the_first_error() {
    let (mut history, _) = row_of_players(Vec3::ZERO, Quat::IDENTITY);
    let players = [
        (0, 0.0),
        (1, f32::NAN),
        (2, 10.0),
        (3, 15.0),
        (3, 50.0),
        (77, 20.0),
    ]
    .map(|(id, x)| {
        let place = Vec3::new(x, 0.0, 11.0);
        (
            FramePlayer::new(id, 0),
            Cylinder::new(place, 0.1, 0.1),
            place,
        )
    });
    let added = history
        .begin_frame(Time::from_micros(2000))
        .unwrap()
        .add_all(players);
    assert_eq!(added, Err(RecordError::Bounds(1)));
    let victims = [0.0, 5.0, 10.0, 15.0, 20.0, 50.0].map(|x| {
        match shoot(&history, 2000, [x, 0.0, 0.0], Vec3::Z).verdict {
            Verdict::Hit(contact) => Some(contact.victim),
            _ => None,
        }
    });
    assert_eq!(victims, [Some(0), None, Some(2), Some(3), Some(77), None]);
}

#[test]
fn a_shape_that_only_the_newer_pose_leaves_out_is_reported() {
    let config = Config::new(vec![Vec3::splat(0.25); 2]);
    let pose = |&count: &usize, shapes: &mut [Transform]| {
        shapes[..count].fill(Transform::new(Vec3::Z * 10.0, Quat::IDENTITY));
    };
    let mut history = OnDemandHistory::new(&config, pose).unwrap();
    for (time_us, count) in [(0, 2), (1000, 1)] {
        let mut frame = history.begin_frame(Time::from_micros(time_us)).unwrap();
        let bounds = Cylinder::new(Vec3::Z * 10.0, 0.1, 0.1);
        frame.add(&FramePlayer::new(7, 0), bounds, count).unwrap();
    }
    let view = View::At(Time::from_micros(500));
    let judged = history.ray(view, Vec3::ZERO, Vec3::Z, 200.0, &Options::default());
    assert_eq!(judged.reach.bad_pose, Some(7));
}
