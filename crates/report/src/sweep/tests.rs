use super::costs::DelayCosts;
use super::estimate::MeanEstimate;
use crate::html::sweep_page;
use crate::render::sweep::{csv, setting_table};
use crate::testing::{self, assert_has, assert_near, second};
use crate::{Report, RunInfo, RunOutcome, SweepGrid, SweepResults, VariedKey};

fn info(thresholds: &[&str]) -> RunInfo {
    let mut info = testing::info(thresholds);
    let more = ["view_us", "view_frozen_us"].map(String::from);
    info.counters.extend(more);
    info
}

fn sweep(keys: &[(&str, &[&str])], repeats: usize, shown: &[&str]) -> SweepResults {
    let key = |&(name, values): &(&str, &[&str])| VariedKey {
        name: name.into(),
        values: values.iter().map(|&value| value.into()).collect(),
        is_condition: name == "profiles",
    };
    let grid = SweepGrid(keys.iter().map(key).collect());
    let infos = vec![info(&[]); grid.settings()];
    let shown = Vec::from_iter(shown.iter().map(|&name| name.into()));
    SweepResults::new(grid, repeats, &infos, &shown).unwrap()
}

/// A run with these percentages of frozen view and of denied hits. It fails at 30% denied.
fn run(frozen: u64, denied: u64) -> Report {
    let second = second(0)
        .count("lan", "view_us", 100)
        .count("lan", "view_frozen_us", frozen)
        .count("lan", "shots_seen_hit", 100)
        .count("lan", "shots_confirmed", 100 - denied);
    testing::judge(info(&["hit_agreement > 70%"]), [second])
}

#[test]
fn the_margin_is_that_of_students_t() {
    // The values 0 to n-1 have a standard error of sqrt((n + 1) / 12).
    for (runs, t) in [
        (2, 12.7062),
        (5, 2.7764),
        (10, 2.2622),
        (31, 2.0423),
        (121, 1.9799),
    ] {
        let margin = MeanEstimate::of((0..runs).map(f64::from)).unwrap().margin;
        assert_near(margin, t * (f64::from(runs + 1) / 12.0).sqrt());
    }
    assert_eq!(MeanEstimate::of([0.1; 3]).unwrap().margin, Some(0.0));
    assert_eq!(MeanEstimate::of([0.1]).unwrap().margin, None);
}

#[test]
fn an_invalid_run_is_marked_and_in_no_mean() {
    let mut sweep = sweep(&[("k", &["a", "b"])], 3, &["frozen_view_rate"]);
    let nobody_joined = second(1).count("lan", "view_us", 100);
    let invalid = testing::judge(
        info(&[]),
        [nobody_joined.count("lan", "view_frozen_us", 90)],
    );
    assert_eq!(invalid.value("frozen_view_rate"), Some(0.9));
    sweep.record(0, 3, Ok(&run(30, 0)));
    sweep.record(0, 1, Ok(&run(10, 0)));
    sweep.record(0, 2, Ok(&invalid));
    assert_eq!(sweep.outcome(), RunOutcome::Interrupted);
    (1..=3).for_each(|repeat| sweep.record(1, repeat, Err("no\nserver".into())));
    assert_eq!(sweep.outcome(), RunOutcome::Invalid);

    let table = setting_table(&sweep);
    assert_eq!(
        table.rows[0].cells,
        ["a", "2 passed, 1 invalid", "20.0% ± 127.1 (2 of 3)"]
    );
    assert_eq!(table.rows[1].cells, ["b", "3 invalid", "–"]);
    for row in ["\na,1,passed,0.1,", "\na,2,invalid,,", ",no server\n"] {
        assert_has(&csv(&sweep), row);
    }
    let (page, charts) = sweep_page(&sweep);
    assert_has(&page, "4 runs ended invalid");
    assert_has(&charts[0].svg_file(), "A ring has fewer runs");
}

#[test]
fn an_answer_that_never_came_is_not_left_out() {
    let mut sweep = sweep(&[("k", &["a"])], 1, &["rtt.p99", "rtt.p50"]);
    let second = second(0).sample("lan", "rtt", 5.0, 90);
    let report = testing::judge(info(&[]), [second.count("lan", "unanswered.rtt", 10)]);
    sweep.record(0, 1, Ok(&report));
    assert_eq!(
        setting_table(&sweep).rows[0].cells[2..],
        ["no answer", "5.00 ms"]
    );
}

#[test]
fn each_panel_names_its_cheapest_setting_that_passed() {
    let keys: [(_, &[_]); 3] = [("x", &["1", "2"]), ("y", &["a", "b"]), ("z", &["p", "q"])];
    let mut sweep = sweep(&keys, 2, &[]);
    #[rustfmt::skip]
    let costs = [
        (80, 0), (0, 35), (30, 10), (40, 2),
        (0, 90), (0, 40), (0, 70), (9, 70),
    ];
    for (setting, (frozen, denied)) in costs.into_iter().enumerate() {
        sweep.record(setting, 1, Ok(&run(frozen, denied)));
        let more = u64::from(setting == 3);
        sweep.record(setting, 2, Ok(&run(frozen + more, denied)));
    }
    let found = Vec::from_iter(DelayCosts::of(&sweep, None).unwrap().cheapest());
    assert_has(
        &found[0].text,
        "With z=p, the least cost of the settings that passed is at x=1, y=b.",
    );
    assert_has(&found[0].text, "The runs do not rule out x=2.");
    assert_has(&found[1].text, "which all failed, is at x=2, y=a.");
    assert_eq!(sweep.outcome(), RunOutcome::Passed);
}

#[test]
fn each_network_gets_its_own_answer_from_paired_runs() {
    let keys: [(_, &[_]); 2] = [("profiles", &["lan", "3g"]), ("x", &["1", "2"])];
    let mut sweep = sweep(&keys, 2, &[]);
    for (setting, frozen) in [1, 9, 2, 5].into_iter().enumerate() {
        // The second seed is much worse for every setting.
        sweep.record(setting, 1, Ok(&run(frozen, 0)));
        sweep.record(setting, 2, Ok(&run(frozen + 50, 0)));
    }
    let costs = DelayCosts::of(&sweep, None).unwrap();
    assert_eq!(
        Vec::from_iter(costs.cheapest().map(|it| it.text)),
        [
            "With profiles=lan, the least cost is at x=1.",
            "With profiles=3g, the least cost is at x=2."
        ]
    );
}

#[test]
fn the_headline_names_only_thresholds_that_all_settings_have() {
    let headline = |thresholds: [&str; 2]| {
        let grid = sweep(&[("k", &["a", "b"])], 1, &[]).grid;
        let sweep = SweepResults::new(grid, 1, &thresholds.map(|it| info(&[it])), &[]);
        sweep.unwrap().headline()
    };
    let [loose, strict] = ["hit_agreement > 70%", "hit_agreement > 90%"];
    assert_has(&headline([loose, loose]), "passed `hit_agreement > 70%`");
    assert_has(&headline([loose, strict]), "passed their thresholds");
}

#[test]
fn values_stay_text_in_the_page_the_charts_and_the_csv() {
    let values = ["=1+1", " @x", "-5", "a,\"b\"", "<script>é</script>\x07"];
    let shown = [
        "hit_agreement",
        "shots_confirmed / shots_seen_hit",
        "shots_confirmed/shots_seen_hit",
    ];
    let mut sweep = sweep(&[("+k", &values), ("../<i>", &values)], 1, &shown);
    (0..25).for_each(|setting| sweep.record(setting, 1, Ok(&run(1, 1))));
    let csv = csv(&sweep);
    assert!(csv.starts_with("'+k,../<i>,repeat,verdict,hit_agreement,"));
    for row in [
        "\n'=1+1,'=1+1,1,",
        "\n' @x,-5,1,",
        "\n\"a,\"\"b\"\"\",-5,1,",
    ] {
        assert_has(&csv, row);
    }
    let dir = tempfile::tempdir().unwrap();
    let page = sweep.save(dir.path()).unwrap();
    let charts = std::fs::read_dir(dir.path().join("charts")).unwrap();
    let files = Vec::from_iter(charts.map(|file| file.unwrap().path()).chain([page]));
    assert_eq!(files.len(), shown.len() + 1);
    for file in files {
        let text = std::fs::read_to_string(file).unwrap();
        assert_has(&text, "&lt;script&gt;");
        assert!(!text.contains("<script>") && !text.contains("<i>") && !text.contains('\x07'));
    }
}
