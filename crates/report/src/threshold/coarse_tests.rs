//! Thresholds on what pages and logs give: ranges, gauges, and counters that may be missing.

use lagswarm_metrics::{SampleRange, Samples};

use crate::testing::{DETAILS, SERVER, Second, assert_has, info, judge, second, summary};
use crate::{Report, RunInfo, RunOutcome};

/// A second whose 100 ticks took 3 ms on average, in buckets with these ends in milliseconds.
fn bucketed(index: u64, buckets: &[(u64, Option<u64>, u64)]) -> Second {
    let range = |&(low, high, count): &(u64, Option<u64>, u64)| {
        (
            SampleRange::new(low * 1_000_000, high.map(|it| it * 1_000_000)),
            count,
        )
    };
    let samples = Samples::from_ranges(buckets.iter().map(range).collect(), 300_000_000);
    let second = second(index).count(SERVER, "ticks", 100);
    let second = second.count(SERVER, "tick_overruns", 0);
    let second = second.count(SERVER, "possible_overruns", 2);
    second.with(|interval| {
        (interval.server.get_or_insert_default().metrics).insert("tick".into(), samples);
        interval.server_gauges.insert("rooms".into(), index as f64);
    })
}

fn run(thresholds: &[&str]) -> Report {
    let info = RunInfo {
        is_scraped: true,
        server_gauges: vec!["rooms".into(), "absent".into()],
        server_counters: ["ticks", "tick_overruns", "kills"].map(String::from).into(),
        ..info(thresholds)
    };
    let buckets = |index| match index {
        7 => [(2, Some(5), 97), (10, None, 3)],
        _ => [(0, Some(2), 10), (2, Some(5), 90)],
    };
    judge(info, (0..10).map(|index| bucketed(index, &buckets(index))))
}

#[test]
fn a_range_decides_only_what_holds_for_all_of_it() {
    use RunOutcome::{Failed, Invalid, Passed};
    for (threshold, verdict, finding) in [
        ("tick.p99 < 5ms", Passed, "2–5 ms"),
        ("tick.p99 > 2ms", Passed, "2–5 ms"),
        ("tick.p99 <= 2ms", Failed, "2–5 ms"),
        ("tick.p99 < 4ms", Invalid, "2–5 ms"),
        ("tick.min < 1ms", Invalid, "under 2 ms"),
        ("tick.max < 10ms", Failed, "over 10 ms"),
        ("tick.max < 1m", Invalid, "over 10 ms"),
        ("tick.mean < 3.001ms", Passed, "3.00 ms"),
        ("tick.mean < 3ms", Failed, "3.00 ms"),
        (
            "tick.p99{window=1s} < 4ms",
            Failed,
            "over 10 ms in the worst window; bad at 7–8 s",
        ),
        ("tick.p99{window=1s} < 20ms", Invalid, "over 10 ms"),
        ("tick_overrun_rate < 3%", Passed, "0% to 2.00%"),
        ("tick_overrun_rate < 1%", Invalid, "0% to 2.00%"),
        ("tick_overruns == 0", Invalid, "0 to 20"),
        ("tick_overruns == 21", Failed, "0 to 20"),
        ("rooms.max < 10", Passed, "9.00"),
        ("rooms.mean > 4.5", Failed, "4.50"),
        (
            "rooms.mean{window=2s} < 8",
            Failed,
            "8.50 in the worst window; bad at 8–10 s",
        ),
        (
            "absent.max < 10",
            Failed,
            "no data: the gauge absent was never read",
        ),
        ("kills == 0", Failed, "no data: kills was not measured"),
    ] {
        let report = run(&[threshold]);
        let found = (report.verdict(), report.thresholds()[0].finding.as_str());
        assert_eq!(found, (verdict, finding), "{threshold}");
    }
}

#[test]
fn a_sure_failure_outweighs_an_undecided_threshold() {
    let report = run(&["tick.p99 < 4ms", "tick.mean < 1ms"]);
    assert_eq!(report.verdict(), RunOutcome::Failed);
    assert_has(&report.warnings().concat(), "too coarse to decide");
}

#[test]
fn no_report_gives_one_number_for_a_range() {
    let report = run(&["tick.p99 < 4ms"]);
    assert_eq!(
        (report.value("tick.p99"), report.range("tick.p99")),
        (None, Some([2.0, 5.0]))
    );
    let summary = summary(&report);
    let (tick, judged) = (&summary["metrics"]["tick"], &summary["thresholds"][0]);
    assert!(tick["p99"].is_null() && judged["value"].is_null() && tick["mean"] == 3.0);
    assert_eq!(tick["ranges"]["max"], serde_json::json!([10.0, null]));
    assert!(judged["undecided"] == true && judged["range"] == tick["ranges"]["p99"]);
    assert!(summary["counters"]["kills"].is_null() && summary["gauges"]["rooms"]["max"] == 9.0);
    for text in [report.terminal(DETAILS), crate::html::run_page(&report)] {
        assert_has(&text, "Tick p99 is 2–5 ms");
        assert_has(&text, "and 20 more may have");
    }
}
