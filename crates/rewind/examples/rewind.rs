//! The rewind alone, in another game: a rig of two boxes, uneven frames, and three late shots.
//!
//! `cargo run --package lagswarm-rewind --example rewind`

use std::error::Error;
use std::time::Duration;

use lagswarm_rewind::{
    Config, Flight, History, Options, Quat, Time, Transform, Vec3, Verdict, View, Wall,
};

const BOX_NAMES: [&str; 2] = ["head", "body"];
const SHOOTER: u32 = 1;
const RUNNER: u32 = 2;

/// Where the runner's feet are: 20 m away, heading for cover at 6 m/s.
fn runner_at(time: Time) -> Vec3 {
    Vec3::new(6.0 * time.as_micros() as f32 / 1e6, 0.0, 20.0)
}

fn pose(feet: Vec3) -> [Transform; 2] {
    [1.65, 0.75].map(|height| Transform::new(feet + Vec3::Y * height, Quat::IDENTITY))
}

fn describe(verdict: Verdict) -> String {
    match verdict {
        Verdict::Hit(hit) => {
            let part = BOX_NAMES[hit.box_index];
            format!(
                "hit player {} in the {part} at {:.2} m",
                hit.victim, hit.distance
            )
        }
        other => format!("{other:?}").to_lowercase(),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut config = Config::new(vec![Vec3::splat(0.12), Vec3::new(0.25, 0.75, 0.15)]);
    config.walls = vec![Wall::new(
        Vec3::new(6.5, 1.5, 19.0),
        Vec3::new(1.0, 1.5, 0.2),
    )];
    config.tick = Duration::from_millis(20);
    let mut history = History::new(&config)?;

    let mut now = Time::ZERO;
    for frame_ms in [14, 26, 20].into_iter().cycle().take(51) {
        now += Duration::from_millis(frame_ms);
        let mut frame = history.begin_frame(now)?;
        frame.add(SHOOTER, 0, &pose(Vec3::ZERO))?;
        frame.add(RUNNER, 0, &pose(runner_at(now)))?;
        frame.finish();
    }

    // The shooter fired at what the screen showed 150 ms ago.
    let seen = now - Duration::from_millis(150);
    let (eye, options) = (Vec3::new(0.0, 1.65, 0.0), Options::by(SHOOTER));
    let aim = (runner_at(seen) + Vec3::Y * 1.65 - eye).normalize();
    for (name, view) in [
        ("as seen", View::At(seen)),
        ("in the present", View::Present),
    ] {
        let judgement = history.ray(view, eye, aim, 200.0, &options);
        println!("rifle, {name}: {}", describe(judgement.verdict));
    }

    let pellets = [aim, aim - Vec3::Y * 0.03, aim + Vec3::Y * 0.03];
    let mut verdicts = [Verdict::Miss; 3];
    history.pellets(View::At(seen), eye, &pellets, 50.0, &options, &mut verdicts);
    println!("shotgun: {}", verdicts.map(describe).join("; "));

    // Seven steps of 20 ms, each against the poses of its own moment. The last is what was seen.
    let rocket = Flight::new(eye, aim * 150.0, 9.8, 0.05);
    let view_of = |step: u32| View::At(seen - config.tick * (6 - step));
    let judgement = history.projectile(rocket, 0.02, 7, view_of, &options);
    println!("rocket: {}", describe(judgement.verdict));
    Ok(())
}
