//! The whole cost for each player and second: posing, recording and two shots, with a cold cache.
//!
//! Each design plays as many matches in turn as fill the same amount of memory, as a server does.

use std::hint::black_box;
use std::time::Duration;

use lagswarm_rewind_bench::Scene;

use crate::design::{
    Design, Hit, PosingDesign, ROUNDS, SHOTS_PER_PLAYER_SECOND, Shot, WARM_FRAMES, assert_same,
    clear_verdict, open_scene, rifle_shot, timed,
};
use crate::lagswarm::{Lagswarm, LagswarmOnDemand};
use crate::parry::{FRAMES_KEPT, Parry};
use crate::parry_on_demand::ParryOnDemand;

/// Shots reach into the last eighth of this, which is still larger than a cache.
const HISTORY_BYTES: usize = 512 << 20;
const TICK_RATE: usize = 60;
/// Matches are up to this many frames into the scene, so that neighbours have other players. It is
/// few enough for their states to be in the cache, as those are that a game has just moved.
const MAX_LEAD: usize = 8;

/// One scene for all matches, with shots of their own.
struct Season {
    scene: Scene,
    /// For each timed tick and match, the shots that arrive and the verdicts that they must get.
    shots: Vec<Vec<(usize, Shot, Option<Hit>)>>,
}

fn matches_of<D: PosingDesign>(players: usize) -> usize {
    HISTORY_BYTES / (D::FRAME_BYTES_PER_PLAYER * players * FRAMES_KEPT)
}

impl Season {
    fn generate(players: usize, matches: usize) -> Self {
        let ticks = ROUNDS * TICK_RATE;
        let scene = open_scene(players, WARM_FRAMES + ticks + MAX_LEAD);
        let (mut judge, mut ids) = (Lagswarm::new(&scene.header.config), 0..);
        let mut shots = vec![Vec::new(); ticks];
        let fired_by = |tick: usize| tick * players * SHOTS_PER_PLAYER_SECOND / TICK_RATE;
        for (index, frame) in scene.frames.iter().enumerate() {
            judge.record(frame);
            for game in 0..matches {
                let tick = index.checked_sub(WARM_FRAMES + game % MAX_LEAD);
                let Some(tick) = tick.filter(|&tick| tick < ticks) else {
                    continue;
                };
                let fired = ids.by_ref().map(|id| rifle_shot(&scene, id, index));
                let clear =
                    fired.filter_map(|shot| Some((game, shot, clear_verdict(&mut judge, shot)?)));
                shots[tick].extend(clear.take(fired_by(index + 1) - fired_by(index)));
            }
        }
        shots
            .iter_mut()
            .for_each(|shots| shots.sort_by_key(|shot| shot.0));
        Self { scene, shots }
    }

    /// Fills a design's histories. The result plays one second, and gives the nanoseconds for each
    /// player.
    fn start<'a, D: PosingDesign + 'a>(&'a self) -> Box<dyn FnMut(usize) -> f64 + 'a> {
        let (scene, players) = (&self.scene, self.scene.header.config.players);
        let create = |_| D::create(&scene.header.config);
        let mut matches: Vec<_> = (0..matches_of::<D>(players)).map(create).collect();
        for (game, design) in matches.iter_mut().enumerate() {
            (0..WARM_FRAMES).for_each(|tick| design.tick(scene, tick + game % MAX_LEAD));
        }
        let mut verdicts = Vec::with_capacity(1 << 16);
        Box::new(move |round| {
            let mut spent = Duration::ZERO;
            for tick in round * TICK_RATE..(round + 1) * TICK_RATE {
                // As in a server, the shots have just been decoded and so are in the cache.
                let own = self.shots[tick]
                    .iter()
                    .take_while(|shot| shot.0 < matches.len());
                let batch: Vec<_> = own.map(|&(game, shot, _)| (game, shot)).collect();
                let mut waiting = batch.iter().peekable();
                spent += timed(|| {
                    for (game, design) in matches.iter_mut().enumerate() {
                        design.tick(scene, WARM_FRAMES + tick + game % MAX_LEAD);
                        while let Some((_, shot)) = waiting.next_if(|shot| shot.0 == game) {
                            verdicts.push(design.shoot(black_box(shot)));
                        }
                    }
                });
                for (verdict, &(.., expected)) in verdicts.drain(..).zip(&self.shots[tick]) {
                    assert_same::<D>(verdict, expected);
                }
            }
            spent.as_nanos() as f64 / (matches.len() * players) as f64
        })
    }
}

/// Prints a table for one size of match, and gives its part of the last line.
pub(crate) fn compare(players: usize) -> String {
    let season = Season::generate(
        players,
        matches_of::<ParryOnDemand>(players).max(matches_of::<LagswarmOnDemand>(players)),
    );
    let mut designs = [
        ("lagswarm", season.start::<Lagswarm>()),
        ("lagswarm_on_demand", season.start::<LagswarmOnDemand>()),
        ("parry", season.start::<Parry>()),
        ("parry_on_demand", season.start::<ParryOnDemand>()),
    ];
    // Taking turns spreads a noisy spell over all of them.
    let mut costs = designs.each_ref().map(|_| Vec::new());
    for round in 0..ROUNDS {
        for ((_, play), costs) in designs.iter_mut().zip(&mut costs) {
            costs.push(play(round));
        }
    }
    let medians = costs.map(|mut costs| {
        costs.sort_by(f64::total_cmp);
        costs[ROUNDS / 2]
    });
    println!("\n{players} players, the whole cost with a cold cache");
    println!("design              ns a player and second   to lagswarm   to lagswarm_on_demand");
    let mut fields = Vec::new();
    for ((name, _), cost) in designs.iter().zip(medians) {
        let (stored, on_demand) = (cost / medians[0], cost / medians[1]);
        println!("{name:<19} {cost:>22.0} {stored:>13.2} {on_demand:>23.2}");
        fields.push(format!("\"{name}\":{cost:.1}"));
    }
    format!("\"{players}\":{{{}}}", fields.join(","))
}
