//! What the history allocates, by a counting allocator.

use lagswarm_rewind::{FramePlayer, History, OnDemandHistory, Verdict};
use lagswarm_rewind_bench::{Allocated, RunnerState, Scene, ShotKind};

#[test]
fn four_seconds_at_60_hz_take_at_most_96_kib_a_player() {
    for players in [16, 32, 64, 1000, 1024] {
        let mut config = Scene::generate(players, 128.0, 0, 1).header.config;
        config.walls.clear();
        let (_history, allocated) = Allocated::by(|| History::new(&config).unwrap());
        let each = allocated.unwrap().bytes / players as i64;
        println!("{players} players: {:.1} KiB each", each as f64 / 1024.0);
        assert!(
            (60 * 1024..=96 * 1024).contains(&each),
            "{players} players: {each} bytes each"
        );
    }
}

#[test]
fn four_seconds_on_demand_take_at_most_16_kib_a_player() {
    for players in [16, 32, 64, 1000, 1024] {
        let mut config = Scene::generate(players, 128.0, 0, 1).header.config;
        config.walls.clear();
        let (_history, allocated) =
            Allocated::by(|| OnDemandHistory::new(&config, RunnerState::pose).unwrap());
        let each = allocated.unwrap().bytes / players as i64;
        println!(
            "{players} players on demand: {:.1} KiB each",
            each as f64 / 1024.0
        );
        assert!(
            (8 * 1024..=16 * 1024).contains(&each),
            "{players} players: {each} bytes each"
        );
    }
}

#[test]
fn nothing_is_allocated_while_players_come_and_go() {
    let scene = Scene::generate(32, 128.0, 2000, 1)
        .with_capsules()
        .with_doors();
    let mut stored = History::new(&scene.header.config).unwrap();
    let mut on_demand = OnDemandHistory::new(&scene.header.config, RunnerState::pose).unwrap();
    let shot = |tick: usize| scene.shot(tick as u64, tick.max(90), ShotKind::Rifle, (50, 500));
    let (shots, mut hits) = (Vec::from_iter((0..2000).map(shot)), 0);
    let ((), allocated) = Allocated::by(|| {
        for (tick, (frame, states)) in scene.frames.iter().zip(&scene.states).enumerate() {
            let mut boxes = stored.begin_frame(frame.time).unwrap();
            let mut writer = on_demand.begin_frame(frame.time).unwrap();
            for ((player, shapes), (.., state)) in frame.poses().zip(states) {
                let player = FramePlayer::new(
                    player.id + 100 * ((tick as u32 + player.id) / 50),
                    player.life,
                );
                boxes.add_player(&player, shapes).unwrap();
                writer.add(&player, state.bounds(), *state).unwrap();
            }
            for &(id, door) in &frame.walls {
                boxes
                    .add_wall(id, door)
                    .and(writer.add_wall(id, door))
                    .unwrap();
            }
            drop((boxes, writer));
            let mut verdicts = [[Verdict::Miss]; 2];
            shots[tick].judge(&stored, &mut verdicts[0]);
            shots[tick].judge(&on_demand, &mut verdicts[1]);
            assert_eq!(verdicts[0], verdicts[1]);
            hits += u32::from(matches!(verdicts[0], [Verdict::Hit(_)]));
        }
    });
    assert_eq!(allocated.unwrap().calls, 0);
    assert!(hits > 20, "{hits}");
}

#[test]
fn nothing_is_allocated_from_the_first_frame_to_well_after_the_ring_turns() {
    // The second size is sorted into cells once enough players have come.
    for players in [32, 142] {
        let scene = Scene::generate(players, 128.0, 520, 1);
        let kind = [
            ShotKind::Rifle,
            ShotKind::RifleAtTime,
            ShotKind::Shotgun,
            ShotKind::Launcher,
        ]
        .into_iter()
        .cycle();
        let shots: Vec<_> = (0..520)
            .zip(kind)
            .map(|(tick, kind)| scene.shot(tick, tick.max(90) as usize, kind, (50, 500)))
            .collect();
        let mut history = History::new(&scene.header.config).unwrap();
        let (mut verdicts, mut hits) = ([Verdict::Miss; 8], 0);
        let ((), allocated) = Allocated::by(|| {
            for (frame, shot) in scene.frames.iter().zip(&shots) {
                frame.record(&mut history).unwrap().finish();
                shot.judge(&history, &mut verdicts[..shot.verdict_count()]);
                hits += u32::from(matches!(verdicts[0], Verdict::Hit(_)));
            }
        });
        assert_eq!(allocated.unwrap().calls, 0);
        assert!(hits > 20, "{hits}");
    }
}

#[test]
fn a_history_that_was_told_of_no_players_stops_growing_with_its_window() {
    let mut scene = Scene::generate(8, 128.0, 1500, 1);
    scene.header.config.players = 0;
    let mut history = History::new(&scene.header.config).unwrap();
    let grown = [0..750, 750..1500].map(|part| {
        let record = || {
            scene.frames[part]
                .iter()
                .for_each(|frame| frame.record(&mut history).unwrap().finish())
        };
        Allocated::by(record).1.unwrap().bytes
    });
    assert!(grown[1] < grown[0] / 20, "{grown:?}");
}
