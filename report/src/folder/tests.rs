use std::fs;
use std::path::{Path, PathBuf};

use lagswarm_shared::measure::{Phase, ProcessUsage};
use tempfile::{TempDir, tempdir};

use super::{HEADER, HLOG, JOURNAL, RENDERED};
use crate::testing::{
    SERVER, Second, assert_has, assert_near, begin, info, record, second, summary,
};
use crate::{Ending, Error, Flow, Recording, Report, RunInfo, Shard, StoredRun, Verdict};

fn seconds(count: u64) -> impl Iterator<Item = Second> {
    (0..count).map(|index| {
        let phase = if index == 0 {
            Phase::Ramp
        } else {
            Phase::Measured
        };
        second(index)
            .during(phase)
            .sample("lan", "rtt", 10.0 + index as f64, 100)
    })
}

fn load(dir: &Path) -> Result<Report, Error> {
    StoredRun::open(&[dir.into()], false)?.load()
}

fn edit(path: PathBuf, change: impl FnOnce(String) -> String) {
    fs::write(&path, change(fs::read_to_string(&path).unwrap())).unwrap();
}

#[test]
fn rendering_again_gives_the_same_files() {
    let (run, copy) = (tempdir().unwrap(), tempdir().unwrap());
    let mut recording = begin(run.path(), info(&["rtt.p99{window=2s} < 12ms"]), seconds(5));
    recording.warn("a warning");
    assert_eq!(
        recording
            .finish(Ending::Interrupted { signal: 15 })
            .exit_code(),
        143
    );
    let names = || {
        RENDERED
            .map(|file| file.0)
            .into_iter()
            .chain([HLOG, JOURNAL])
    };
    let files = |dir: &TempDir| {
        names()
            .map(|name| fs::read(dir.path().join(name)).unwrap())
            .collect::<Vec<_>>()
    };
    let written = files(&run);
    let stored = StoredRun::open(&[run.path().into()], false).unwrap();
    for out in [None, Some(run.path()), Some(copy.path()), Some(copy.path())] {
        assert_eq!(stored.render(out, copy.path()).unwrap().exit_code(), 143);
    }
    assert!(files(&run) == written && files(&copy) == written);
}

#[test]
fn a_journal_cut_at_any_byte_gives_its_whole_seconds() {
    let dir = tempdir().unwrap();
    drop(begin(dir.path(), info(&[]), seconds(3)));
    let journal = fs::read(dir.path().join(JOURNAL)).unwrap();
    for length in 0..journal.len() {
        fs::write(dir.path().join(JOURNAL), &journal[..length]).unwrap();
        let report = load(dir.path()).unwrap();
        let lines = journal[..=length]
            .iter()
            .filter(|&&byte| byte == b'\n')
            .count() as u64;
        assert_eq!(report.verdict(), Verdict::Interrupted);
        assert_eq!(report.totals.elapsed_us, lines * 1_000_000);
    }
}

#[test]
fn a_damaged_line_is_named_and_the_rest_is_kept() {
    let dir = tempdir().unwrap();
    record(dir.path(), info(&[]), seconds(4));
    edit(dir.path().join(JOURNAL), |text| {
        text.replacen("\"start_us\":2000000", "\"start_us\":x", 1)
    });
    let report = load(dir.path()).unwrap();
    assert_eq!(
        (report.verdict(), report.value("rtt.count")),
        (Verdict::Invalid, Some(200.0))
    );
    assert_has(&report.reasons()[0].text, "line 3 of");
}

#[test]
fn a_full_disk_stops_the_run_and_what_was_written_opens() {
    let dir = tempdir().unwrap();
    let mut recording = begin(dir.path(), info(&[]), seconds(3));
    recording.journal.fill_disk();
    assert_eq!(recording.append(&seconds(4).last().unwrap().0), Flow::Stop);
    let report = recording.finish(Ending::Completed);
    assert_eq!(
        (report.exit_code(), report.value("rtt.count")),
        (3, Some(300.0))
    );
    assert_has(&report.reasons()[0].text, "No space left");
    assert_eq!(load(dir.path()).unwrap().value("rtt.count"), Some(200.0));
}

#[test]
fn nothing_is_ever_overwritten() {
    let [first, second, own] = [(); 3].map(|()| tempdir().unwrap());
    record(first.path(), info(&[]), seconds(2));
    record(second.path(), info(&[]), seconds(3));
    fs::write(own.path().join("scenario.toml"), "mine").unwrap();
    let stored = StoredRun::open(&[second.path().into()], false).unwrap();
    for taken in [first.path(), own.path()] {
        assert!(matches!(
            Recording::create(taken, info(&[])),
            Err(Error::Occupied(_))
        ));
        assert!(matches!(
            stored.render(Some(taken), taken),
            Err(Error::Occupied(_))
        ));
    }
    assert_eq!(load(first.path()).unwrap().value("rtt.count"), Some(100.0));
    assert_eq!(
        fs::read_to_string(own.path().join("scenario.toml")).unwrap(),
        "mine"
    );

    let info = RunInfo {
        name: "../up".into(),
        ..info(&[])
    };
    let [a, b] = [(); 2].map(|()| Recording::create_under(own.path(), info.clone()).unwrap());
    assert_eq!(a.dir(), own.path().join("20260131-094500----up"));
    assert_eq!(b.dir(), own.path().join("20260131-094500----up-2"));
    b.discard();
    assert_eq!(fs::read_dir(own.path()).unwrap().count(), 2);
}

#[test]
fn a_newer_format_and_a_stray_folder_are_refused() {
    let dir = tempdir().unwrap();
    assert_has(
        &load(dir.path()).unwrap_err().to_string(),
        "has no run.json",
    );
    record(dir.path(), info(&[]), seconds(2));
    edit(dir.path().join(HEADER), |_| {
        r#"{"format": 2, "run": 0}"#.into()
    });
    assert_has(
        &load(dir.path()).unwrap_err().to_string(),
        "upgrade lagswarm",
    );
}

fn shard_info(index: u32, count: u32) -> RunInfo {
    RunInfo {
        shard: Some(Shard { index, count }),
        target: Some("ws://server".into()),
        scenario: format!("bots = 10\nshard = \"{index}/{count}\"\n"),
        ..info(&["rtt.p99 < 20ms"])
    }
}

/// A shard that hears 60 ticks in each of its first `heard` seconds.
fn shard(
    root: &TempDir,
    name: &str,
    info: RunInfo,
    (millis, times): (f64, u64),
    heard: u64,
) -> PathBuf {
    let usage = Some(ProcessUsage {
        cpu_s: 1.0,
        ..ProcessUsage::default()
    });
    let seconds = (0..2).map(|index| {
        let second = second(index)
            .sample("lan", "rtt", millis, times / 2)
            .with(|i| i.swarm_process = usage);
        match index < heard {
            true => second
                .sample(SERVER, "tick", 1.0, 60)
                .with(|i| i.server_process = usage),
            false => second,
        }
    });
    record(&root.path().join(name), info, seconds).dir
}

#[test]
fn shards_merge_by_histogram_and_count_one_server_once() {
    let root = tempdir().unwrap();
    let slow = shard(&root, "slow", shard_info(0, 2), (500.0, 50), 1);
    let fast = shard(&root, "fast", shard_info(1, 2), (10.0, 9950), 2);
    let merged = StoredRun::open(&[fast, slow], false)
        .unwrap()
        .render(None, root.path())
        .unwrap();
    assert_eq!(merged.verdict(), Verdict::Passed);
    assert_near(merged.value("rtt.p99"), 10.0);
    assert_near(merged.value("rtt.p99.9"), 500.0);
    assert_eq!(merged.value("tick.count"), Some(120.0));
    let json = summary(&merged);
    assert_eq!(
        json["bots"],
        serde_json::json!({"requested": 20, "joined": 20, "dropped": 0})
    );
    assert_eq!(
        [
            &json["measured_s"],
            &json["process"]["swarm"]["cpu_s"],
            &json["process"]["server"]["cpu_s"]
        ],
        [2.0, 2.0, 1.0]
    );
    assert_eq!(summary(&load(merged.dir()).unwrap()), json);
}

#[test]
fn shards_with_a_server_each_add_their_telemetry() {
    let root = tempdir().unwrap();
    let own = |index| RunInfo {
        target: None,
        ..shard_info(index, 2)
    };
    let dirs = [0, 1].map(|index| shard(&root, &index.to_string(), own(index), (1.0, 2), 2));
    let merged = StoredRun::open(&dirs, false).unwrap().load().unwrap();
    assert_eq!(merged.value("tick.count"), Some(240.0));
}

#[test]
fn a_missing_repeated_or_foreign_shard_is_refused_by_name() {
    let root = tempdir().unwrap();
    for (name, info) in [
        ("a", shard_info(0, 3)),
        ("b", shard_info(1, 3)),
        ("b2", shard_info(1, 3)),
        (
            "seed",
            RunInfo {
                seed: 7,
                ..shard_info(2, 3)
            },
        ),
        (
            "later",
            RunInfo {
                has_start_at: true,
                ..shard_info(2, 3)
            },
        ),
        (
            "more",
            RunInfo {
                scenario: "bots = 11".into(),
                ..shard_info(2, 3)
            },
        ),
        ("four", shard_info(2, 4)),
        ("whole", info(&[])),
    ] {
        shard(&root, name, info, (1.0, 2), 0);
    }
    let dirs = |names: &str| {
        names
            .split(' ')
            .map(|name| root.path().join(name))
            .collect::<Vec<_>>()
    };
    for (names, code, parts) in [
        ("a b", 3, ["shard 2/3 is missing", ""]),
        ("b", 3, ["shard 0/3, shard 2/3 are missing", ""]),
        ("a b b2", 2, ["shard 1/3 is repeated", "b2"]),
        ("seed a b", 2, ["seed is not a shard", "seed is 7, not 0"]),
        ("a b later", 2, ["later is not a shard", "--start-at"]),
        ("a b more", 2, ["more is not a shard", "bots is 11, not 10"]),
        ("a b four", 2, ["four is not a shard", "shards is 4, not 3"]),
        ("whole a b", 2, ["whole is not a shard", "compare"]),
    ] {
        let error = StoredRun::open(&dirs(names), false).unwrap_err();
        assert_eq!(error.exit_code(), code, "{error}");
        parts
            .iter()
            .for_each(|part| assert_has(&error.to_string(), part));
    }
    let partial = StoredRun::open(&dirs("a b"), true).unwrap().load().unwrap();
    assert_eq!(
        (partial.verdict(), partial.value("rtt.count")),
        (Verdict::Invalid, Some(4.0))
    );
}
