//! Spheres in flight.

use super::*;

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
fn a_projectile_tells_the_step_that_ended_it() {
    let scene = Scene::new(&[&[(7, 0, 0.0, 4.5)]]);
    let rocket = flight(Vec3::ZERO, Vec3::Z * 10.0);
    for (steps, last) in [(9, 4), (3, 2)] {
        let judged = scene.0[0].projectile(rocket, 0.1, steps, |_| at(100), &Options::default());
        assert_eq!(judged.step, last);
    }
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
        let flight = flight(position, Vec3::Z);
        scene.judge(|history| {
            history
                .projectile(flight, 1.0, 1, |_| at(100), &Options::default())
                .verdict
        })
    };
    assert_eq!(past_edge(0.04), "Miss");
    assert_eq!(past_edge(0.03), "hit 7 box 0 at 0.224");
}
