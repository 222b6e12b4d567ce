mod findings;

use serde_json::json;

use super::{junit, markdown};
use crate::testing::{DETAILS, SERVER, assert_has, info, judge, second, summary};
use crate::{Report, RunInfo};

/// The terminal's summary, without its padding.
fn words(report: &Report) -> String {
    let text = report.terminal(DETAILS);
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn what_was_not_measured_is_null_and_never_zero() {
    let report = judge(info(&[]), [second(0)]);
    let json = summary(&report);
    let empty = json!({"count": 0, "min": null, "mean": null, "p50": null, "p90": null, "p99": null, "p99.9": null, "max": null});
    assert_eq!(
        [
            &json["metrics"]["tick"],
            &json["profiles"]["4g"]["metrics"]["rtt"]
        ],
        [&empty; 2]
    );
    assert_eq!(json["counters"]["shots_denied.mismatch"], 0);
    assert_eq!(json["counters"].get("tick_overruns"), Some(&json!(null)));
    assert_eq!(
        json["process"]["server"],
        json!({"cpu_s": null, "peak_rss_bytes": null})
    );
    assert_has(&report.terminal(DETAILS), "unavailable");
    assert_has(&markdown::summary(&report), "unavailable");

    let reported = judge(info(&[]), [second(0).count(SERVER, "ticks", 60)]);
    assert_eq!(summary(&reported)["counters"]["tick_overruns"], 0);
}

#[test]
fn a_server_cannot_speak_for_the_bots_or_flood_the_names() {
    let flood = (0..1000).fold(second(1), |second, index| {
        second.count(SERVER, &format!("n{index}"), 1)
    });
    let clashing = second(0)
        .sample("lan", "rtt", 50.0, 1)
        .sample(SERVER, "rtt", 1.0, 99)
        .count(SERVER, "bots_dropped", 5);
    let report = judge(info(&[]), [clashing, flood]);
    let json = summary(&report);
    assert_eq!(
        [
            &json["metrics"]["rtt"]["count"],
            &json["metrics"]["server.rtt"]["count"]
        ],
        [1, 99]
    );
    assert_eq!(
        (report.exit_code(), &json["counters"]["names_over_limit"]),
        (0, &json!(490))
    );
}

#[test]
fn a_servers_counters_join_no_family_of_the_bots() {
    let mut info = info(&["disconnects == 0", "kills == 0", "server.kills == 0"]);
    info.counters.push("kills.headshot".into());
    info.server_counters.push("kills".into());
    let names = [
        "disconnects",
        "connect_failures.full",
        "local_failures",
        "requests_timed_out",
    ];
    let reported = (names.iter()).fold(second(0), |second, name| second.count(SERVER, name, 5));
    let report = judge(info, [reported]);
    assert_eq!((report.reasons(), report.warnings()), (&[][..], vec![]));
    let counters = &summary(&report)["counters"];
    assert_eq!(
        [&counters["server.disconnects"], &counters["server.kills"]],
        [5, 0]
    );
}

#[test]
fn the_terminal_shows_the_budget_the_audit_and_a_virtual_clock() {
    let shots = [
        ("fired", 10),
        ("answered", 6),
        ("no_claim", 2),
        ("lost", 1),
        ("in_flight", 1),
        ("seen_hit", 4),
        ("confirmed", 3),
        ("denied.mismatch", 1),
    ];
    let second = shots.iter().fold(second(0), |second, (name, times)| {
        second.count("4g", &format!("shots_{name}"), *times).count(
            "4g",
            &format!("weapon.rifle.shots_{name}"),
            *times,
        )
    });
    let second = second
        .sample(SERVER, "tick", 4.0, 3)
        .sample(SERVER, "tick", 20.0, 1);
    let report = judge(
        RunInfo {
            is_virtual: true,
            ..info(&[])
        },
        [second],
    );
    let text = words(&report);
    assert!(!text.contains("Other counters"), "{text}");
    for part in [
        "120% of its 16.7 ms budget",
        "to 25% (4.17 ms) 75.0%",
        "over budget 25.0%",
        "4g 10 4 3 75.0% 25.0% 1 0 0 rifle 10 4 3 75.0% 25.0% 1 0 0",
        "10 fired = 6 answered + 2 no claim needed + 1 lost + 1 in flight",
        "This run was virtual",
    ] {
        assert_has(&text, part);
    }
    assert_eq!(
        summary(&report)["profiles"]["4g"]["hit_audit"]["weapons"]["rifle"]["denied"]["mismatch"],
        1
    );
}

#[test]
fn the_terminal_accounts_for_requests_and_shows_a_drivers_own_counters() {
    let counted = second(0)
        .count("lan", "requests_sent.move", 1000)
        .count("4g", "requests_sent.chat", 10)
        .count("lan", "requests_answered.move", 995)
        .count("4g", "requests_answered.chat", 8)
        .count("lan", "requests_timed_out.move", 4)
        .count("lan", "requests_in_flight.move", 1)
        .count("4g", "requests_in_flight.chat", 2)
        .count("lan", "patches", 1200)
        .count("4g", "patches", 34)
        .count("4g", "idle", 0);
    assert_has(
        &words(&judge(info(&[]), [counted])),
        "requests 1,010 sent: 1,003 answered, 4 timed out, 3 in flight \
         Other counters whole run patches 1,234 PASSED",
    );
    let many = (10..50).fold(second(0), |many, n| many.count("lan", &format!("n{n}"), 1));
    assert_has(&words(&judge(info(&[]), [many])), "n39 1 and 10 more");
}

#[test]
fn junit_and_markdown_tell_each_failure_and_keep_names_as_text() {
    let name = "<b>|\x1b[2J*\"";
    let info = RunInfo {
        name: name.into(),
        ..info(&["rtt.p99 < 5ms", "rtt.p99 < 50ms"])
    };
    let report = judge(
        info,
        [second(0)
            .sample(name, "rtt", 10.0, 5)
            .count("lan", "local_failures.ports", 1)],
    );
    let (xml, markdown) = (junit::xml(&report), markdown::summary(&report));
    assert_has(&xml, r#"tests="7""#);
    assert_has(&xml, r#"failures="1""#);
    assert_has(&xml, r#"errors="1""#);
    assert_has(&xml, r#"name="rtt.p99 &lt; 5ms""#);
    assert_has(
        &markdown,
        "| **rtt.p99 &lt; 5ms** | **FAILED** | **10.0 ms** |",
    );
    assert_has(&markdown, "&emsp;&lt;b&gt;\\|");
    assert!(![&xml, &markdown].iter().any(|text| text.contains("<b>")));
    assert!(
        ![xml, markdown, report.terminal(DETAILS)]
            .iter()
            .any(|text| text.contains('\x1b'))
    );
}
