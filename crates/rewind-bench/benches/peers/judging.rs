//! The time to judge a shot in one match, plus that shot's share of keeping a spatial index.

use std::hint::black_box;
use std::time::Duration;

use lagswarm_rewind_bench::Scene;

use crate::design::{
    Design, Hit, ROUNDS, SHOTS_PER_PLAYER_SECOND, Shot, WARM_FRAMES, assert_same, clear_verdict,
    open_scene, rifle_shot, timed,
};
use crate::{lagswarm, list, parry, parry_bvh};

/// Shots are judged in batches this many frames apart, which keeps the clock's cost out of them.
const BATCH_FRAMES: usize = 15;

struct Match {
    scene: Scene,
    /// The shots that arrive after each frame, with the verdicts that all designs must give.
    arrivals: Vec<Vec<(Shot, Option<Hit>)>>,
}

impl Match {
    fn generate(players: usize, timed_frames: usize) -> Self {
        let scene = open_scene(players, WARM_FRAMES + timed_frames);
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
            assert_same::<D>(verdict, expected);
        }
        let each = |total: Duration, count: usize| total.as_nanos() as f64 / count as f64;
        Costs {
            judge: each(judging, verdicts.len()),
            index: each(indexing, shots),
            record: each(recording, players),
        }
    }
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
pub(crate) fn compare(players: usize, timed_frames: usize) -> String {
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
