use std::path::PathBuf;

use lagswarm_metrics::ProcessUsage;
use tempfile::{TempDir, tempdir};

use super::load;
use crate::testing::{SERVER, assert_has, assert_near, info, record, second, summary};
use crate::{RunInfo, RunOutcome, ShardInfo, StoredRun};

fn shard_info(index: u32, count: u32) -> RunInfo {
    RunInfo {
        shard: Some(ShardInfo { index, count }),
        target: Some("ws://server".into()),
        scenario: format!("bots = 10\nworkers = {index}\nsource_dir = '/{index}'\n"),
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
    assert_eq!(merged.verdict(), RunOutcome::Passed);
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
        (
            "header",
            RunInfo {
                scenario: "bots = 10\nconnection.headers.resource = 'x'".into(),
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
        ("a header b", 2, ["header is not a shard", "resource"]),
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
        (RunOutcome::Invalid, Some(4.0))
    );
}

#[test]
fn shards_that_did_not_load_their_server_together_bring_a_warning() {
    let root = tempdir().unwrap();
    let mut late = shard_info(1, 2);
    late.started_unix_ms += 30_000;
    let dirs = [("a", shard_info(0, 2)), ("b", late)]
        .map(|(name, info)| shard(&root, name, info, (1.0, 2), 2));
    let merged = StoredRun::open(&dirs, false).unwrap().load().unwrap();
    assert_has(&merged.warnings()[0], "30 s apart");
}
