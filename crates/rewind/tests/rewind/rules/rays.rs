//! What a ray meets, and the options.

use lagswarm_rewind::Rejection;

use super::*;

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
    let wild = flight(Vec3::ZERO, Vec3::NAN);
    let judged = scene.judge(|history| {
        history
            .projectile(wild, 0.1, 1, |_| at(1500), &Options::default())
            .verdict
    });
    assert_eq!(judged, "Rejected(Invalid)");
}

#[test]
fn a_senseless_pellet_is_rejected_alone() {
    let scene = Scene::retreating();
    let mut directions = [Vec3::Z; 20];
    (directions[1], directions[16]) = (Vec3::ZERO, Vec3::NAN);
    for (pellet, expected) in [
        (0, "hit 7 box 0 at 14.750"),
        (1, "Rejected(Invalid)"),
        (16, "Rejected(Invalid)"),
        (19, "hit 7 box 0 at 14.750"),
    ] {
        let judged = scene.judge(|history| {
            let (options, mut verdicts) = (Options::default(), [Verdict::Miss; 20]);
            history.pellets(
                at(1500),
                Vec3::ZERO,
                &directions,
                99.0,
                &options,
                &mut verdicts,
            );
            verdicts[pellet]
        });
        assert_eq!(judged, expected, "pellet {pellet}");
    }
}
