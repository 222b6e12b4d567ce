mod shards;
mod shots;

use std::fs;
use std::path::{Path, PathBuf};

use lagswarm_metrics::RunPhase;
use tempfile::{TempDir, tempdir};

use crate::layout::{HEADER, HLOG, JOURNAL, SCENARIO};
use crate::output::rendered::RENDERED;
use crate::testing::{Second, assert_has, begin, info, record, second};
use crate::{Report, ReportError, RunControl, RunEnd, RunInfo, RunOutcome, RunWriter, StoredRun};

fn seconds(count: u64) -> impl Iterator<Item = Second> {
    (0..count).map(|index| {
        let phase = if index == 0 {
            RunPhase::Ramp
        } else {
            RunPhase::Measured
        };
        second(index)
            .during(phase)
            .sample("lan", "rtt", 10.0 + index as f64, 100)
    })
}

fn load(dir: &Path) -> Result<Report, ReportError> {
    StoredRun::open(&[dir.into()], false)?.load()
}

fn edit(path: PathBuf, change: impl FnOnce(String) -> String) {
    fs::write(&path, change(fs::read_to_string(&path).unwrap())).unwrap();
}

#[test]
fn rendering_again_gives_the_same_files() {
    let (run, copy) = (tempdir().unwrap(), tempdir().unwrap());
    let mut writer = begin(run.path(), info(&["rtt.p99{window=2s} < 12ms"]), seconds(5));
    writer.warn("a warning");
    assert_eq!(
        writer
            .finish(RunEnd::Interrupted { signal: 15 })
            .exit_code(),
        143
    );
    let names = || {
        RENDERED
            .map(|file| file.0)
            .into_iter()
            .chain([HLOG, JOURNAL, SCENARIO])
    };
    let files = |dir: &TempDir| {
        names()
            .map(|name| fs::read(dir.path().join(name)).unwrap())
            .collect::<Vec<_>>()
    };
    let written = files(&run);
    for name in names().filter(|&name| name != JOURNAL) {
        fs::remove_file(run.path().join(name)).unwrap();
    }
    let stored = StoredRun::open(&[run.path().into()], false).unwrap();
    for out in [None, Some(run.path()), Some(copy.path()), Some(copy.path())] {
        assert_eq!(stored.render(out, copy.path()).unwrap().exit_code(), 143);
    }
    assert!(files(&run) == written && files(&copy) == written);
}

#[test]
fn a_whole_log_is_left_alone_and_any_other_is_made_again() {
    let dir = tempdir().unwrap();
    record(dir.path(), info(&[]), seconds(4));
    let path = dir.path().join(HLOG);
    let whole = fs::read_to_string(&path).unwrap();
    let stored = StoredRun::open(&[dir.path().into()], false).unwrap();
    let is_rewritten = |log: &str| {
        fs::write(&path, log).unwrap();
        let (file, long_ago) = (
            fs::File::options().write(true).open(&path),
            std::time::UNIX_EPOCH,
        );
        file.unwrap().set_modified(long_ago).unwrap();
        stored.render(None, dir.path()).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), whole);
        assert!(!path.with_added_extension("draft").exists());
        fs::metadata(&path).unwrap().modified().unwrap() != long_ago
    };
    assert!(!is_rewritten(&whole));
    let last_line = whole.rfind("Tag=").unwrap();
    for length in [0, 10, last_line, last_line + 10, whole.len() - 1] {
        assert!(is_rewritten(&whole[..length]));
    }
    assert!(is_rewritten(&format!("{whole}{}", &whole[last_line..])));
    assert!(is_rewritten(&whole.replace("StartTime: 1", "StartTime: 2")));
}

#[test]
fn every_second_is_read_however_the_batches_fall() {
    for count in [3, 4, 5, 16, 17, 50] {
        let dir = tempdir().unwrap();
        record(dir.path(), info(&[]), seconds(count));
        let written = fs::read_to_string(dir.path().join("summary.json")).unwrap();
        assert_eq!(load(dir.path()).unwrap().summary_json(), written);
    }
}

#[test]
fn a_copy_outlives_the_loss_of_its_original() {
    let (run, copy) = (tempdir().unwrap(), tempdir().unwrap());
    record(run.path(), info(&[]), seconds(3));
    let stored = StoredRun::open(&[run.path().into()], false).unwrap();
    let render = || stored.render(Some(copy.path()), copy.path());
    render().unwrap();
    fs::remove_file(run.path().join(JOURNAL)).unwrap();
    assert!(matches!(render(), Err(ReportError::Read(..))));
    assert_eq!(load(copy.path()).unwrap().value("rtt.count"), Some(200.0));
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
        assert_eq!(report.verdict(), RunOutcome::Interrupted);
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
        (RunOutcome::Invalid, Some(200.0))
    );
    assert_has(&report.reasons()[0].text, "line 3 of");
}

#[test]
fn a_full_disk_stops_the_run_and_what_was_written_opens() {
    let dir = tempdir().unwrap();
    let mut writer = begin(dir.path(), info(&[]), seconds(3));
    writer.journal.fill_disk();
    assert_eq!(
        writer.append(&seconds(4).last().unwrap().0),
        RunControl::Stop
    );
    let report = writer.finish(RunEnd::Completed);
    assert_eq!(
        (report.exit_code(), report.value("rtt.count")),
        (3, Some(300.0))
    );
    assert_has(&report.reasons()[0].text, "cannot write");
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
            RunWriter::create(taken, info(&[])),
            Err(ReportError::AlreadyExists(_))
        ));
        assert!(matches!(
            stored.render(Some(taken), taken),
            Err(ReportError::AlreadyExists(_))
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
    let [a, b] = [(); 2].map(|()| RunWriter::create_under(own.path(), info.clone()).unwrap());
    assert_eq!(a.dir, own.path().join("20260131-094500----up"));
    assert_eq!(b.dir, own.path().join("20260131-094500----up-2"));
    b.discard();
    assert_eq!(fs::read_dir(own.path()).unwrap().count(), 2);
}

#[test]
fn a_driver_cannot_count_the_servers_ticks() {
    let dir = tempdir().unwrap();
    let mut info = info(&[]);
    info.counters.push("ticks".into());
    let error = RunWriter::create_under(dir.path(), info).unwrap_err();
    assert_has(&error.to_string(), "the driver records `ticks`");
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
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
        r#"{"format": 99, "run": 0}"#.into()
    });
    assert_has(
        &load(dir.path()).unwrap_err().to_string(),
        "upgrade lagswarm",
    );
}

#[test]
fn a_run_in_progress_can_be_looked_at_but_not_disturbed() {
    let (run, copy) = (tempdir().unwrap(), tempdir().unwrap());
    let _writer = begin(run.path(), info(&[]), seconds(3));
    let stored = StoredRun::open(&[run.path().into()], false).unwrap();
    assert!(matches!(
        stored.render(None, copy.path()),
        Err(ReportError::InProgress(_))
    ));
    let so_far = stored.render(Some(copy.path()), copy.path()).unwrap();
    assert_eq!(so_far.value("rtt.count"), Some(200.0));
}

#[test]
fn a_missing_doubled_or_misplaced_line_is_named() {
    for (lines, said) in [
        (&[0, 1, 3, 4, 5][..], "2–3 s is missing"),
        (&[1, 2, 3, 4, 5], "0–1 s is missing"),
        (&[0, 1, 2, 5], "everything after 3 s is missing"),
        (&[0, 0, 1, 2, 3, 4, 5], "(0–1 s) is doubled"),
        (&[0, 2, 1, 3, 4, 5], "1–2 s is missing or out of order"),
    ] {
        let dir = tempdir().unwrap();
        let mut info = info(&[]);
        info.planned = std::time::Duration::from_secs(4);
        let drain = second(4).during(RunPhase::Drain).with(|it| it.bots = 0);
        record(dir.path(), info, seconds(4).chain([drain]));
        assert_eq!(load(dir.path()).unwrap().verdict(), RunOutcome::Passed);
        edit(dir.path().join(JOURNAL), |text| {
            let all: Vec<_> = text.split_inclusive('\n').collect();
            lines.iter().map(|&index| all[index]).collect()
        });
        let report = load(dir.path()).unwrap();
        assert_eq!(report.verdict(), RunOutcome::Invalid);
        assert_has(&report.reasons()[0].text, said);
        assert!(report.value("bots_joined") <= Some(10.0));
    }
}

#[test]
fn the_log_holds_what_hdrhistogram_would_have_written() {
    use base64::Engine;
    use hdrhistogram::Histogram;
    use hdrhistogram::serialization::Deserializer;
    use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};

    let few = vec![
        (0, 1),
        (2, 64),
        (5, 1 << 50),
        (7_000_000, 3),
        (3_600_000_000_000, 1),
    ];
    let many = (0..20_000).map(|step| ((1024 + step % 1024) << (step / 1024), 1 << 30));
    for pairs in [few, many.collect()] {
        let mut expected = Histogram::<u64>::new_with_max(3_600_000_000_000, 3).unwrap();
        for &(nanos, count) in &pairs {
            expected.record_n(nanos, count).unwrap();
        }
        let samples = lagswarm_metrics::Samples::from_pairs(pairs);
        let second = second(0).with(|it| {
            let lan = it.profiles.get_mut("lan").unwrap();
            lan.metrics.insert("rtt".into(), samples);
        });
        let dir = tempdir().unwrap();
        record(dir.path(), info(&[]), [second]);
        let log = fs::read(dir.path().join(HLOG)).unwrap();
        let Some(Ok(LogEntry::Interval(entry))) = IntervalLogIterator::new(&log).last() else {
            panic!("the log has no interval");
        };
        let bytes = base64::engine::general_purpose::STANDARD.decode(entry.encoded_histogram());
        let read = Deserializer::new().deserialize::<u64, _>(&mut &bytes.unwrap()[..]);
        assert!(read.unwrap() == expected);
        assert!((entry.max() - expected.max() as f64 / 1e6).abs() < 1e-3);
    }
}
