use std::fs;
use std::path::{Path, PathBuf};

use lagswarm_metrics::{DrawnBox, ShotSample};
use tempfile::tempdir;

use super::load;
use crate::html::run_page;
use crate::testing::{Second, assert_has, begin, info, record, second};
use crate::{RunInfo, ShardInfo, ShotFilter, StoredRun, StoredShots};

/// A shot on a server that tells nothing but its verdict. The victim is a ball of radius 0.5.
fn shot(bot: u32, time_s: f64, denied: Option<&str>) -> ShotSample {
    let mut ball = DrawnBox::new([0.0, 1.0, -10.0], [0.0, 0.0, 0.0, 1.0], [0.0; 3]);
    ball.radius = 0.5;
    let mut shot = ShotSample::default();
    (shot.bot, shot.time_s, shot.denied) = (Some(bot), Some(time_s), denied.map(String::from));
    (shot.profile, shot.weapon) = ("lan".into(), "rifle".into());
    (shot.origin, shot.impact) = ([0.0, 1.0, 0.0], [0.0, 1.0, -9.5]);
    (shot.victim_seen, shot.seen) = (Some("7".into()), vec![ball]);
    shot
}

fn unseen(bot: u32, time_s: f64) -> ShotSample {
    let mut shot = shot(bot, time_s, None);
    (shot.is_unseen, shot.victim_judged) = (true, shot.victim_seen.take());
    shot.impact = [0.75, 1.0, -10.0];
    shot
}

fn with_shots(index: u64, shots: impl Into<Vec<ShotSample>>) -> Second {
    second(index).with(|interval| interval.shots = shots.into())
}

fn read(dir: &Path, filter: ShotFilter) -> StoredShots {
    let run = StoredRun::open(&[dir.into()], true).unwrap();
    run.shots(filter).unwrap()
}

/// The list, with single spaces between its columns.
fn list(dir: &Path, is_denied_only: bool, bot: Option<u32>) -> String {
    let filter = ShotFilter {
        is_denied_only,
        bot,
        id: None,
    };
    let text = read(dir, filter).list(false);
    let line = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
    text.lines().map(line).collect()
}

fn ids(list: &str) -> Vec<&str> {
    let rows = list.lines().skip(1).take_while(|it| !it.contains("listed"));
    rows.map(|row| row.split(' ').next().unwrap()).collect()
}

fn by_id(id: &str) -> ShotFilter {
    ShotFilter {
        id: Some(id.into()),
        ..ShotFilter::default()
    }
}

/// Stores one shot of bot 0. Returns its story, its page, and the run's list and report.
fn tell(shot: ShotSample) -> [String; 4] {
    let root = tempdir().unwrap();
    let (dir, page) = (root.path(), root.path().join("page.html"));
    record(dir, info(&[]), [with_shots(0, [shot])]);
    let story = read(dir, by_id("0-1")).into_story().unwrap();
    story.write_page(&page).unwrap();
    [
        story.terminal(false),
        fs::read_to_string(page).unwrap(),
        list(dir, false, None),
        run_page(&load(dir).unwrap()),
    ]
}

#[test]
fn a_killed_run_lists_its_shots_by_bot_and_time_and_says_of_how_many() {
    let root = tempdir().unwrap();
    let dir = root.path();
    let seconds = [
        with_shots(0, [shot(10, 0.25, Some("stale")), unseen(2, 0.5)]),
        with_shots(1, [shot(10, 1.0, None), shot(2, 1.5, Some("too_old"))])
            .count("lan", "shots_denied.stale", 1000)
            .count("4g", "shots_denied.stale", 234)
            .count("4g", "shots_denied.mismatch", 5)
            .count("lan", "shots_unseen_hit", 3),
    ];
    drop(begin(dir, info(&[]), seconds));
    let all = list(dir, false, None);
    assert_eq!(ids(&all), ["2-1", "2-2", "10-1", "10-2"]);
    for part in [
        "2-1 2 0.500 s lan rifle unseen hit – player 7\n",
        "10-1 10 0.250 s lan rifle denied: stale player 7 –\n",
        "stale 1 1,234\nmismatch 0 5\nunseen 1 3\n",
        "too_old 1 –\n",
        "the first 2,000 of each kind",
        "still going, or was killed",
    ] {
        assert_has(&all, part);
    }
    assert_eq!(ids(&list(dir, true, None)), ["2-2", "10-1"]);
    assert_eq!(ids(&list(dir, false, Some(10))), ["10-1", "10-2"]);
    assert_has(&list(dir, true, Some(3)), "kept no denied shot of bot 3.");
    let unknown = read(dir, by_id("2-3")).into_story().unwrap_err();
    assert_has(&unknown.to_string(), "kept no shot with the id `2-3`");
}

#[test]
fn merged_shards_keep_every_shot_under_its_id_and_the_report_draws_a_few() {
    let root = tempdir().unwrap();
    let shard = |index: u32| -> PathBuf {
        let info = RunInfo {
            shard: Some(ShardInfo { index, count: 2 }),
            ..info(&[])
        };
        let fired = |at: u64| (0..100).map(move |n| at as f64 + f64::from(n) / 100.0);
        let shots = |at| fired(at).map(|time| shot(index, time, Some("stale")));
        let seconds = (0..2).map(|at| with_shots(at, shots(at).collect::<Vec<_>>()));
        record(&root.path().join(index.to_string()), info, seconds).dir
    };
    let shards = [shard(1), shard(0)];
    let merged = StoredRun::open(&shards, false).unwrap();
    let merged = merged.render(None, root.path()).unwrap();
    assert_eq!(ids(&list(&merged.dir, false, None)).len(), 400);
    let story = |dir| read(dir, by_id("1-151")).into_story().unwrap();
    assert_has(&story(&merged.dir).terminal(false), "verdict at 1.500 s");
    assert_has(&story(&shards[0]).terminal(false), "verdict at 1.500 s");
    assert_has(&list(&shards[0], false, None), "shard 0/2 is not included");
    let page = run_page(&merged);
    assert_eq!(page.matches("<article").count(), 2);
    assert_has(&page, "kept 400 shots");
    assert_has(&page, "lagswarm shots RUN_DIR");
}

#[test]
fn a_story_claims_nothing_that_the_server_did_not_tell() {
    let mut denied = shot(0, 1.0, Some("mismatch"));
    denied.agrees_at_ms = Some(-50.0);
    let [words, page, _, report] = tell(denied);
    for text in [&words, &page, &report] {
        assert_has(text, "The shooter saw a hit on player 7.");
        assert_has(text, "mismatch: ");
        assert_has(text, "the screen showed 50.0 ms earlier");
        assert_has(text, "not known where the server had the victim");
        for claim in [
            "did not rewind",
            "dead or",
            "behind the server",
            "as rewound",
            "It found",
        ] {
            assert!(!text.contains(claim), "{claim}");
        }
    }
    assert_eq!(page.matches("<polygon").count(), 2);
}

#[test]
fn a_story_gives_all_that_the_server_did_tell() {
    let mut told = shot(0, 1.0, Some("mismatch"));
    (told.rewound, told.present) = (told.seen.clone(), told.seen.clone());
    (told.rewound[0].center[0], told.present[0].center[0]) = (0.25, 2.0);
    (told.victim_judged, told.box_judged) = (Some("9".into()), Some("leg".into()));
    told.depth_ms = 120.0;
    let [words, page, ..] = tell(told);
    for part in [
        "on player 9 (leg)",
        "120 ms behind",
        "250 mm from",
        "moved 2.00 m",
    ] {
        assert_has(&words, part);
    }
    assert_has(&page, "as rewound");
    assert_eq!(page.matches("<polygon").count(), 4);
}

#[test]
fn an_unseen_hit_is_told_as_a_near_miss() {
    let [words, page, ..] = tell(unseen(0, 1.0));
    for part in [
        "saw no hit",
        "distance of 0.250",
        "counted a hit on player 7",
    ] {
        assert_has(&words, part);
    }
    assert_has(&page, "where it passed nearest");
    assert!(!page.contains("confirmed") && !page.contains("seen to hit"));
}

#[test]
fn a_shot_that_cannot_be_drawn_keeps_its_verdict() {
    let spoilers: [fn(&mut ShotSample); 4] = [
        |shot| shot.seen.clear(),
        |shot| shot.seen = vec![shot.seen[0]; 33],
        |shot| shot.seen[0].radius = f32::NAN,
        |shot| (shot.impact[0], shot.depth_ms) = (f32::INFINITY, f64::NAN),
    ];
    for spoil in spoilers {
        let mut refused = shot(0, 1.0, Some("no ammo"));
        spoil(&mut refused);
        let [words, page, ..] = tell(refused);
        assert_has(&words, "no shapes of the victim");
        assert_has(&page, "denied: no ammo");
        assert!(!page.contains("<svg"));
    }
}

#[test]
fn outside_text_stays_short_text() {
    let text = "<img/src=x>\x1b[2J\n\u{202e}".to_owned() + &"é".repeat(10_000);
    let mut shot = shot(0, 1.0, Some(&text));
    (shot.weapon, shot.box_seen) = (text.clone(), text.clone());
    (shot.victim_seen, shot.victim_judged) = (Some(text.clone()), Some(text));
    let [words, page, list, report] = tell(shot);
    for shown in [&words, &page, &list, &report] {
        assert_has(shown, "img/src=x");
        assert!(!shown.contains(['\x1b', '\u{202e}']) && !shown.contains(&"é".repeat(65)));
    }
    assert!(!page.contains("<img") && !report.contains("<img"));
}
