use std::time::Duration;

use lagswarm_metrics::telemetry::TelemetryRecord;
use lagswarm_net::{ClientRequest, Connector};

use super::scraper::Scraper;
use crate::config::{SeriesMapping, TelemetryConfig};
use crate::source::PolledSource;

const MS: f64 = 1e6;

/// Two scrapes of each library in each format: Node's prom-client 15.1.3, and Python's
/// prometheus_client 0.27.0. Between them each was given the figures that the test names.
macro_rules! pages {
    ($($name:literal),+) => {
        [$([
            include_str!(concat!("../../tests/fixtures/", $name, ".0.txt")),
            include_str!(concat!("../../tests/fixtures/", $name, ".1.txt")),
        ]),+]
    };
}

fn scraper(mappings: &[(&str, &str)]) -> Scraper {
    let mapping = |&(name, series): &(&str, &str)| SeriesMapping {
        name: name.into(),
        selector: series.parse().unwrap(),
        unit: (series == "frame").then_some(Duration::from_millis(1)),
    };
    let config = TelemetryConfig {
        series: mappings.iter().map(mapping).collect(),
        ..TelemetryConfig::default()
    };
    let request = ClientRequest::new("http://127.0.0.1:1").unwrap();
    Scraper::new(request, Connector::default(), &config)
}

fn count_and_total_ms(record: &TelemetryRecord, name: &str) -> (u64, f64) {
    let samples = record.measurements.metric(name);
    samples.map_or((0, 0.0), |it| (it.count(), it.total_ns() / MS))
}

#[test]
fn reads_what_two_client_libraries_write_in_both_formats() {
    for [first, second] in pages![
        "prom-client",
        "prom-client-openmetrics",
        "python",
        "python-openmetrics"
    ] {
        let mut scraper = scraper(&[
            ("tick", "game_tick_seconds"),
            ("odd", r#"game_tick_seconds{room="b, \"x\"} \\ #\n"}"#),
            ("rewind", "game_rewind_seconds"),
            ("shots", "game_shots_total"),
            ("rifle", "game_shots{ weapon =~ 'r.*', weapon != \"\", }"),
            ("errors", "game_errors_total"),
            ("players", "game_players"),
        ]);
        assert!(scraper.take_page(first).measurements.metrics.is_empty());
        let mut record = scraper.take_page(second);

        // The ticks took 0.5, 2, 3, 20 and 100 ms, and the buckets end at 1, 5 and 25 ms.
        assert_eq!(count_and_total_ms(&record, "tick"), (5, 125.5), "{second}");
        assert_eq!(count_and_total_ms(&record, "odd"), (2, 120.0));
        let at =
            |name: &str, percent| record.measurements.metrics[name].percentile_range(percent, 0);
        assert_eq!(at("tick", 1.0), Some([0.0, MS]));
        assert_eq!(at("tick", 50.0), Some([MS, 5.0 * MS]));
        assert_eq!(at("tick", 99.0), Some([25.0 * MS, f64::INFINITY]));
        assert_eq!(count_and_total_ms(&record, "rewind"), (2, 0.06));
        assert_eq!(at("rewind", 50.0), Some([0.0, f64::INFINITY]));
        assert_eq!(record.gauges["players"], 7.5);
        assert_eq!(record.process.is_some(), second.contains("process_cpu"));
        assert_eq!(scraper.remarks(), [""; 0]);

        record.tick_budget_ns = Some(10_000_000);
        record.count_ticks(|_| false);
        let names = [
            "shots",
            "rifle",
            "errors",
            "ticks",
            "tick_overruns",
            "possible_overruns",
        ];
        let counts = names.map(|name| record.measurements.counters[name]);
        assert_eq!(counts, [7, 3, 0, 5, 1, 1]);
    }
}

fn histogram(room: &str, [fast, all]: [u32; 2], sum: u32) -> String {
    format!(
        "frame_bucket{{room=\"{room}\",le=\"5\"}} {fast}\nframe_bucket{{room=\"{room}\",le=\"+Inf\"}} {all}\n\
         frame_sum{{room=\"{room}\"}} {sum} 1700000000000\nframe_count{{room=\"{room}\"}} {all}\n"
    )
}

#[test]
fn each_series_is_followed_through_resets_and_absences() {
    let mut scraper = scraper(&[("tick", "frame")]);
    for (page, gain) in [
        (
            histogram("a", [100, 100], 100) + &histogram("b", [50, 50], 50),
            (0, 0.0),
        ),
        (histogram("a", [101, 102], 111), (2, 11.0)),
        // One room is back after an absence, and the other was made anew.
        (
            histogram("a", [3, 3], 3) + &histogram("b", [54, 54], 54),
            (7, 7.0),
        ),
        // A sample's time may show before its count.
        (histogram("a", [3, 3], 5), (0, 0.0)),
        (
            histogram("a", [4, 4], 5) + &histogram("c", [1, 1], 1),
            (2, 3.0),
        ),
    ] {
        assert_eq!(
            count_and_total_ms(&scraper.take_page(&page), "tick"),
            gain,
            "{page}"
        );
    }
    assert!(scraper.remarks()[0].contains("reset"));
}

#[test]
fn after_a_restart_even_a_higher_total_counts_from_zero() {
    let mut scraper = scraper(&[("shots", "shots_total")]);
    let gains = [(1000.0, 5), (1000.4, 7), (1010.0, 9)].map(|(start, total)| {
        let page = format!("process_start_time_seconds {start}\nshots_total {total}\n");
        scraper.take_page(&page).measurements.counter("shots")
    });
    assert_eq!(gains, [0, 2, 9]);
    assert!(scraper.remarks()[0].contains("restarted"));
}

#[test]
fn a_mapping_that_gives_nothing_or_a_guess_says_why() {
    let page = histogram("a", [1, 1], 1).replace("frame", "lag")
        + "# TYPE lag histogram\nshots_total{weapon=\"rifle\"} 1\nlevel 1\nbad{a=} 1\n\
           # TYPE open histogram\nopen_bucket{le=\"1\"} 1\nnan_sum NaN\nnan_count 1\n";
    for (name, series, remark) in [
        ("tick", "tick_seconds", "has no `tick_seconds`"),
        (
            "tick",
            "level",
            "needs a histogram or a summary, but `level` is a gauge",
        ),
        ("tick", "lag", "read as seconds"),
        (
            "kills",
            "shots_total{weapon=\"rifel\"}",
            "no series matched",
        ),
        ("own", "bad", "is malformed"),
        ("tick", "open", "lacks its `_sum`"),
        ("tick", "nan", "NaN"),
    ] {
        let mut scraper = scraper(&[(name, series)]);
        let record = [&page; 2].map(|page| scraper.take_page(page))[1].clone();
        assert!(record.measurements.counters.is_empty() && record.gauges.is_empty());
        let remarks = scraper.remarks();
        assert!(remarks[0].contains(remark), "{remarks:?}");
        assert!(remarks[1].contains("include lag"), "{remarks:?}");
    }
}

#[test]
fn a_malformed_selector_is_refused() {
    for (text, why) in [
        ("rate(tick[1m])", "is no series"),
        ("tick{room=a}", "is no series"),
        ("tick{room=\"a\" b=\"c\"}", "is no series"),
        ("tick{room=~\"(\"}", "no regular expression"),
        ("tick{le=\"1\"}", "leave `le` out"),
    ] {
        let error = text.parse::<crate::SeriesSelector>().unwrap_err();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn a_new_worker_or_a_wavering_sum_is_no_reset() {
    let mut scraper = scraper(&[("tick", "frame")]);
    let page = |workers: &[u32], sum| {
        let start = |pid| format!("process_start_time_seconds{{pid=\"{pid}\"}} 1000\n");
        let starts: String = workers.iter().map(start).collect();
        format!("{starts}frame_count 3\nframe_sum {sum}\n")
    };
    for page in [
        page(&[1], "0.6000000000000001"),
        page(&[1, 2], "0.6"),
        page(&[1], "0.6"),
    ] {
        assert_eq!(count_and_total_ms(&scraper.take_page(&page), "tick").0, 0);
    }
    assert_eq!(scraper.remarks(), [""; 0]);
}

#[test]
fn series_that_come_and_go_hide_nothing() {
    let mut scraper = scraper(&[("players", "players"), ("errors", "errors_total{knd='a'}")]);
    let types = "# TYPE players gauge\n# TYPE errors_total counter\n";
    let levels = ["players{room=\"a\"} 36\n", "errors_total{kind=\"a\"} 1\n"]
        .map(|series| scraper.take_page(&(types.to_owned() + series)).gauges["players"]);
    assert_eq!(levels, [36.0, 0.0]);
    assert!(scraper.remarks()[0].contains("no series matched"));
}
