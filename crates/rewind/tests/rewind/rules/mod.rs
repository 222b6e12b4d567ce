//! Each rule of judging, on a scene small enough to work out by hand, on both code paths.

mod engines;
mod on_demand;
mod projectiles;
mod rays;
mod recording;
mod views;

use std::time::Duration;

use lagswarm_rewind::{
    CodePath, Config, Flight, History, Options, Quat, Time, Transform, Vec3, Verdict, View, Wall,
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

/// A weightless sphere of 5 cm.
fn flight(position: Vec3, velocity: Vec3) -> Flight {
    Flight::new(position, velocity, 0.0, 0.05)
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
        let flight = flight(Vec3::ZERO, Vec3::Z * 10.0);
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
