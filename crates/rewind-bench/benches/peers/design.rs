//! What every design is given, and what it must answer.

use std::time::{Duration, Instant};

use lagswarm_rewind::trace::{ShotPath, TraceFrame};
use lagswarm_rewind::{Config, Time, Vec3, View};
use lagswarm_rewind_bench::{Scene, ShotKind};

const AREA_EACH_M2: f32 = 128.0;
/// The history is full, and its ring has turned, before any timing.
pub(crate) const WARM_FRAMES: usize = 250;
pub(crate) const SHOTS_PER_PLAYER_SECOND: usize = 2;
const DEPTHS_MS: (u64, u64) = (0, 500);
pub(crate) const ROUNDS: usize = 7;
/// A shot is left out if moving it this far changes its verdict: rounding could then decide it.
const BORDERLINE_M: f32 = 0.0002;

#[derive(Clone, Copy)]
pub(crate) struct Shot {
    pub(crate) shooter: u32,
    pub(crate) time: Time,
    pub(crate) origin: Vec3,
    pub(crate) direction: Vec3,
    pub(crate) range: f32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Hit {
    pub(crate) victim: u32,
    pub(crate) box_index: usize,
    pub(crate) distance: f32,
    pub(crate) stale: bool,
}

/// Where two boxes share a face, rounding picks one of them.
fn same(a: Option<Hit>, b: Option<Hit>) -> bool {
    let who = |hit: Hit| (hit.victim, hit.stale);
    let is_close = |(a, b): (Hit, Hit)| {
        let tolerance = if a.box_index == b.box_index {
            0.002
        } else {
            0.00005
        };
        (a.distance - b.distance).abs() < tolerance
    };
    a.map(who) == b.map(who) && a.zip(b).is_none_or(is_close)
}

pub(crate) trait Design {
    fn new(config: &Config) -> Self;
    /// Stores a frame, and gives the part of that time which went on a spatial index.
    fn record(&mut self, frame: &TraceFrame) -> Duration;
    fn judge(&mut self, shot: &Shot) -> Option<Hit>;
}

/// The time that `work` takes, less the cost of reading the clock.
pub(crate) fn timed(work: impl FnOnce()) -> Duration {
    let (idle, start) = (Instant::now(), Instant::now());
    work();
    start.elapsed().saturating_sub(start - idle)
}

/// A design that is given the game's states, and so pays for the poses that it needs.
pub(crate) trait PosingDesign {
    const FRAME_BYTES_PER_PLAYER: usize;
    fn create(config: &Config) -> Self;
    /// Records the scene's frame at `index`.
    fn tick(&mut self, scene: &Scene, index: usize);
    fn shoot(&mut self, shot: &Shot) -> Option<Hit>;
}

/// A match with no walls.
pub(crate) fn open_scene(players: usize, frames: usize) -> Scene {
    let mut scene = Scene::generate(players, AREA_EACH_M2, frames, 1);
    scene.header.config.walls.clear();
    scene
}

pub(crate) fn assert_same<D>(verdict: Option<Hit>, expected: Option<Hit>) {
    let name = std::any::type_name::<D>();
    assert!(
        same(verdict, expected),
        "{name} says {verdict:?}, lagswarm {expected:?}"
    );
}

pub(crate) fn rifle_shot(scene: &Scene, id: u64, present: usize) -> Shot {
    let shot = scene.shot(id, present, ShotKind::RifleAtTime, DEPTHS_MS);
    let ShotPath::Ray {
        view: View::At(time),
        origin,
        direction,
        range,
    } = shot.path
    else {
        unreachable!("a rifle at a time was asked for");
    };
    Shot {
        shooter: shot.shooter,
        time,
        origin,
        direction,
        range,
    }
}

/// The verdict, unless the shot is so borderline that rounding could decide it.
pub(crate) fn clear_verdict(judge: &mut impl Design, shot: Shot) -> Option<Option<Hit>> {
    let verdict = judge.judge(&shot);
    let mut nudges = Vec3::AXES.into_iter().flat_map(|axis| [axis, -axis]);
    let holds = nudges.all(|nudge| {
        let origin = shot.origin + nudge * BORDERLINE_M;
        same(verdict, judge.judge(&Shot { origin, ..shot }))
    });
    holds.then_some(verdict)
}
