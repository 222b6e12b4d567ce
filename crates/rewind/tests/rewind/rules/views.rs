//! Which frames a view means, and how they blend.

use std::f32::consts::{FRAC_PI_2, SQRT_2};

use super::*;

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
