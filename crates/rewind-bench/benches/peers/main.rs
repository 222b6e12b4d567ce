//! Times the rewind beside three other designs, on the same frames and shots.
//!
//! Each design judges the nearest hit among all players, with no walls. Its figure is the time to
//! judge a shot, plus that shot's share of keeping a spatial index. The time to store a frame's
//! boxes, which every design pays, is shown beside it.

mod lagswarm;
mod list;
mod parry;
mod parry_bvh;

use std::hint::black_box;
use std::time::{Duration, Instant};

use lagswarm_rewind::trace::{ShotPath, TraceFrame};
use lagswarm_rewind::{Config, Time, Vec3, View};
use lagswarm_rewind_bench::{Scene, ShotKind};

const AREA_EACH_M2: f32 = 128.0;
/// The history is full, and its ring has turned, before any timing.
const WARM_FRAMES: usize = 250;
/// Shots are judged in batches this many frames apart, which keeps the clock's cost out of them.
const BATCH_FRAMES: usize = 15;
const SHOTS_PER_PLAYER_SECOND: usize = 2;
const DEPTHS_MS: (u64, u64) = (0, 500);
const ROUNDS: usize = 7;
/// A shot is left out if moving it this far changes its verdict: rounding could then decide it.
const BORDERLINE_M: f32 = 0.0002;

#[derive(Clone, Copy)]
struct Shot {
    shooter: u32,
    time: Time,
    origin: Vec3,
    direction: Vec3,
    range: f32,
}

#[derive(Clone, Copy, Debug)]
struct Hit {
    victim: u32,
    box_index: usize,
    distance: f32,
    stale: bool,
}

fn same(a: Option<Hit>, b: Option<Hit>) -> bool {
    let who = |hit: Hit| (hit.victim, hit.box_index, hit.stale);
    a.map(who) == b.map(who)
        && a.zip(b)
            .is_none_or(|(a, b)| (a.distance - b.distance).abs() < 0.002)
}

trait Design {
    fn new(config: &Config) -> Self;
    /// Stores a frame, and gives the part of that time which went on a spatial index.
    fn record(&mut self, frame: &TraceFrame) -> Duration;
    fn judge(&mut self, shot: &Shot) -> Option<Hit>;
}

/// The time that `work` takes, less the cost of reading the clock.
fn timed(work: impl FnOnce()) -> Duration {
    let (idle, start) = (Instant::now(), Instant::now());
    work();
    start.elapsed().saturating_sub(start - idle)
}

struct Match {
    scene: Scene,
    /// The shots that arrive after each frame, with the verdicts that all designs must give.
    arrivals: Vec<Vec<(Shot, Option<Hit>)>>,
}

impl Match {
    fn generate(players: usize, timed_frames: usize) -> Self {
        let mut scene = Scene::generate(players, AREA_EACH_M2, WARM_FRAMES + timed_frames, 1);
        scene.header.config.walls.clear();
        let mut judge = lagswarm::Lagswarm::new(&scene.header.config);
        let batch = players * SHOTS_PER_PLAYER_SECOND * BATCH_FRAMES / 60;
        let (mut ids, mut arrivals) = (0.., Vec::<Vec<_>>::new());
        for (index, frame) in scene.frames.iter().enumerate() {
            judge.record(frame);
            let due =
                index >= WARM_FRAMES && (index + 1 - WARM_FRAMES).is_multiple_of(BATCH_FRAMES);
            let shots = ids.by_ref().map(|id| rifle_shot(&scene, id, index));
            let clear = shots.filter_map(|shot| Some((shot, clear_verdict(&mut judge, shot)?)));
            arrivals.push(clear.take(if due { batch } else { 0 }).collect());
        }
        let shots = arrivals.iter().flatten();
        let (kept, hits) = (
            shots.clone().count(),
            shots.filter(|(_, hit)| hit.is_some()).count(),
        );
        println!(
            "\n{players} players, {kept} shots, {:.0}% hits ({} on a knife's edge were replaced)",
            100.0 * hits as f64 / kept as f64,
            ids.start as usize - kept
        );
        Self { scene, arrivals }
    }

    /// Plays the match through one design, and checks its verdicts.
    fn play<D: Design>(&self) -> Costs {
        let mut design = D::new(&self.scene.header.config);
        let (mut judging, mut indexing, mut recording) =
            <(Duration, Duration, Duration)>::default();
        let (mut verdicts, mut shots, mut players) = (Vec::with_capacity(1 << 16), 0, 0);
        for (index, (frame, arrivals)) in self.scene.frames.iter().zip(&self.arrivals).enumerate() {
            let mut on_index = Duration::ZERO;
            let on_frame = timed(|| on_index = design.record(frame));
            if index >= WARM_FRAMES {
                indexing += on_index;
                recording += on_frame.saturating_sub(on_index);
                (shots, players) = (shots + arrivals.len(), players + frame.players.len());
            }
            if !arrivals.is_empty() {
                // As in a server, the shots have just been decoded and so are in the cache.
                let batch: Vec<_> = arrivals.iter().map(|(shot, _)| *shot).collect();
                let judged = batch.iter().map(|shot| design.judge(black_box(shot)));
                judging += timed(|| verdicts.extend(judged));
            }
        }
        let expected = self.arrivals.iter().flatten();
        for (&verdict, &(_, expected)) in verdicts.iter().zip(expected) {
            let name = std::any::type_name::<D>();
            assert!(
                same(verdict, expected),
                "{name} says {verdict:?}, lagswarm {expected:?}"
            );
        }
        let each = |total: Duration, count: usize| total.as_nanos() as f64 / count as f64;
        Costs {
            judge: each(judging, verdicts.len()),
            index: each(indexing, shots),
            record: each(recording, players),
        }
    }
}

fn rifle_shot(scene: &Scene, id: u64, present: usize) -> Shot {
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
fn clear_verdict(judge: &mut impl Design, shot: Shot) -> Option<Option<Hit>> {
    let verdict = judge.judge(&shot);
    let mut nudges = Vec3::AXES.into_iter().flat_map(|axis| [axis, -axis]);
    let holds = nudges.all(|nudge| {
        let origin = shot.origin + nudge * BORDERLINE_M;
        same(verdict, judge.judge(&Shot { origin, ..shot }))
    });
    holds.then_some(verdict)
}

/// In nanoseconds: for each shot, but `record` for each player in each frame.
#[derive(Clone, Copy)]
struct Costs {
    judge: f64,
    index: f64,
    record: f64,
}

impl Costs {
    fn per_shot(&self) -> f64 {
        self.judge + self.index
    }
}

/// Prints a table for one size of match, and gives its part of the last line.
fn compare(players: usize, timed_frames: usize) -> String {
    let game = Match::generate(players, timed_frames);
    type Play = fn(&Match) -> Costs;
    // The list is slow enough for fewer rounds to do.
    let designs: [(&str, Play, usize); 4] = [
        ("lagswarm", Match::play::<lagswarm::Lagswarm>, ROUNDS),
        ("parry", Match::play::<parry::Parry>, ROUNDS),
        ("parry_bvh", Match::play::<parry_bvh::ParryBvh>, ROUNDS),
        (
            "list",
            Match::play::<list::List>,
            if players > 64 { 1 } else { 3 },
        ),
    ];
    // Taking turns spreads a noisy spell over all of them.
    let mut rounds = designs.map(|_| Vec::new());
    for round in 0..ROUNDS {
        for ((_, play, wanted), costs) in designs.iter().zip(&mut rounds) {
            costs.extend((round < *wanted).then(|| play(&game)));
        }
    }
    let medians = rounds.map(|mut costs| {
        costs.sort_by(|a, b| a.per_shot().total_cmp(&b.per_shot()));
        costs[costs.len() / 2]
    });
    println!("design       ns a shot   =  judging  +  index     ratio   ns to store a player");
    let mut fields = Vec::new();
    for ((name, ..), costs) in designs.iter().zip(medians) {
        let (total, ratio) = (costs.per_shot(), costs.per_shot() / medians[0].per_shot());
        let (judge, index, record) = (costs.judge, costs.index, costs.record);
        println!("{name:<10} {total:>11.0} {judge:>12.0} {index:>9.0} {ratio:>9.1} {record:>22.0}");
        fields.push(format!("\"{name}\":{total:.1}"));
    }
    format!("\"{players}\":{{{}}}", fields.join(","))
}

fn main() {
    let sizes = [compare(64, 1800), compare(1024, 120)];
    println!("\n{{{}}}", sizes.join(","));
}
