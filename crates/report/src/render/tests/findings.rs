//! The top that every form of a report shares.

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::html::run_page;
use crate::render::{junit, markdown};
use crate::testing::{DETAILS, SERVER, Second, assert_has, info, judge, second, seeded, summary};
use crate::verdict::finding::Findings;
use crate::{FailureSource, Report, RunInfo, SummaryStyle};

const ON_TERMINAL: SummaryStyle = SummaryStyle {
    colour: false,
    wraps: true,
    details: false,
};

fn healthy() -> Second {
    second(0)
        .sample("lan", "rtt", 10.0, 75)
        .sample("lan", "rtt", 95.0, 25)
        .sample(SERVER, "tick", 4.0, 60)
}

/// A healthy run with only the findings that `add` gives it.
fn with_findings(thresholds: &[&str], add: impl FnOnce(&mut Findings)) -> Report {
    let mut report = judge(info(thresholds), [healthy()]);
    report.assessment.findings = Findings::default();
    add(&mut report.assessment.findings);
    report
}

fn one_of_each(findings: &mut Findings) {
    findings.note("seen last", "tried last");
    findings.warn("seen second", "tried second");
    findings.fail(FailureSource::Scenario, "seen first", "tried first");
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        assert_has(rest, part);
        rest = rest.split_once(part).unwrap().1;
    }
}

#[test]
fn the_verdict_the_findings_the_figures_and_the_histograms_come_in_that_order() {
    let report = with_findings(&["rtt.p50 < 1s"], one_of_each);
    let findings = [
        "seen first",
        "tried first",
        "seen second",
        "tried second",
        "seen last",
        "tried last",
    ];
    let figures = ["bots joined", "rtt p99", "24.0% of its 16.7 ms budget"];
    let top = [&findings[..], &figures].concat();
    let text = report.terminal(ON_TERMINAL);
    assert!(text.starts_with("FAILED"), "{text}");
    let rest = ["rtt.p50 < 1s: 10.0 ms", "rtt, 100 samples", "tick time"];
    assert_in_order(&text, &[&top[..], &rest].concat());
    let rest = ["Latency: rtt", "<svg", "Tick time", "<svg", "<nav>"];
    assert_in_order(&run_page(&report), &[&top[..], &rest].concat());
    assert_in_order(&markdown::summary(&report), &findings);
    assert_eq!(
        summary(&report)["findings"],
        json!([
            {"severity": "failure", "text": "seen first", "advice": "tried first"},
            {"severity": "warning", "text": "seen second", "advice": "tried second"},
            {"severity": "note", "text": "seen last", "advice": "tried last"},
        ])
    );
}

#[test]
fn the_terminals_histograms_put_each_sample_in_its_bar() {
    let text = judge(info(&[]), [healthy()]).terminal(ON_TERMINAL);
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let bars = [
        "to 14 ms 75.0% ███████████████████ ",
        "to 20 ms 0% ",
        "to 25% (4.17 ms) 100% █",
        "to 96 ms 25.0% ██████ over budget 0%",
    ];
    assert_in_order(&words, &bars);
}

#[test]
fn a_pass_with_warnings_does_not_look_like_a_clean_one() {
    let coloured = SummaryStyle {
        colour: true,
        ..ON_TERMINAL
    };
    let clean = with_findings(&[], |findings| findings.note("seen", "tried"));
    let warned = with_findings(&[], |findings| findings.warn("seen", "tried"));
    for (report, word, code, class) in [
        (clean, "passed", 32, "good"),
        (warned, "passed with warnings", 33, "warning"),
    ] {
        let opening = format!("\x1b[{code}m{} \x1b", word.to_uppercase());
        assert!(report.terminal(coloured).starts_with(&opening));
        let title = format!("<title>test: {word} ·");
        let header = format!(r#"<header class="{class}"><h1><span id="verdict">{word}<"#);
        assert_in_order(&run_page(&report), &[&title, &header]);
        assert_has(&markdown::summary(&report), &format!("## test: {word}\n"));
        let is_skipped = junit::xml(&report).contains("<skipped");
        assert_eq!(is_skipped, class == "warning");
        assert_eq!(summary(&report)["verdict"], "passed");
        assert_eq!(report.exit_code(), 0);
    }
}

#[test]
fn what_does_not_fit_is_counted_and_the_details_have_it() {
    let report = with_findings(&[], |findings| {
        for index in 0..30 {
            findings.fail(FailureSource::Server, format!("fault {index}."), "try");
        }
        one_of_each(findings);
    });
    let (text, page) = (report.terminal(ON_TERMINAL), run_page(&report));
    let open = page.split_once("<details>").unwrap().0;
    for (whole, top) in [(&text, &*text), (&page, open)] {
        let hidden = 30 - top.matches("fault ").count();
        assert_has(whole, &format!(": {hidden} failures, 1 warning, 1 note"));
        assert_has(whole, "nothing was asked of this run");
    }
    for whole in [report.terminal(DETAILS), page] {
        assert_in_order(&whole, &["fault 29.", "tried last"]);
    }
}

#[test]
fn a_latency_is_shown_with_what_never_came_back() {
    let report = judge(info(&[]), [healthy().count("lan", "unanswered.rtt", 900)]);
    for text in [report.terminal(ON_TERMINAL), run_page(&report)] {
        assert_has(&text, "median 10.0 ms, leaving out 900 unanswered");
    }
}

#[test]
fn junit_gives_each_failure_a_body_and_shows_warnings() {
    let report = with_findings(&["rtt.p50 < 1ms"], |findings| {
        one_of_each(findings);
        let text = "`rtt.p50 < 1ms` broke";
        findings.fail(FailureSource::Threshold, text, "relax it");
    });
    let parts = [
        r#"failures="2""#,
        r#"name="the scenario fits the server""#,
        ">failure: seen first\nadvice: tried first\n</failure>",
        r#"<skipped message="seen second">warning: seen second"#,
        "note: seen last\nadvice: tried last\n</system-out>",
        "broke\nadvice: relax it\n</failure>",
    ];
    assert_in_order(&junit::xml(&report), &parts);
}

#[test]
fn a_servers_message_stays_text_in_every_form() {
    let message = "`<img src=x>]]>\x1b[2J\n# [a](http://a.test) www.a.test";
    let report = with_findings(&[], |findings| {
        findings.fail(FailureSource::Scenario, message, message);
        findings.warn(message, message);
    });
    let (markdown, page) = (markdown::summary(&report), run_page(&report));
    assert_has(&markdown, r"\# \[a\](http\://a.test) www\.a.test");
    assert_has(&page, "`&lt;img src=x&gt;");
    for text in [markdown, page, junit::xml(&report)] {
        for markup in ["<img", "]]>", "\x1b", "\n# "] {
            assert!(!text.contains(markup), "{markup:?} in {text}");
        }
    }
    for style in [ON_TERMINAL, DETAILS] {
        let text = report.terminal(style);
        assert_has(&text, "`<img src=x>]]>\u{fffd}[2J\u{fffd}#");
        assert!(!text.contains('\x1b'));
    }
    assert_eq!(summary(&report)["findings"][0]["text"], message);
}

/// A run that has every headline figure, eleven profiles and two stages.
fn crowded(name: &str, thresholds: &[bool], is_virtual: bool) -> Report {
    let rule = |&passes: &bool| ["rtt.p50{window=1s} < 1ms", "rtt.p50 < 1h"][usize::from(passes)];
    let info = RunInfo {
        name: name.into(),
        is_virtual,
        ..info(&thresholds.iter().map(rule).collect::<Vec<_>>())
    };
    let seconds = (0..2).map(|index| {
        let profiles = (0..11).fold(second(index), |second, profile| {
            second.sample(&format!("p{profile}"), "rtt", 2_f64.powi(profile), 9)
        });
        profiles
            .sample("lan", &format!("a{name}"), 1.0, 1)
            .sample("lan", "generator_lag", 1.0, 1)
            .sample(SERVER, "tick", 1.0, 9_999_999)
            .sample(SERVER, "tick", 20.0, 1)
            .sample(SERVER, "rewind", 1.0, 1)
            .count("lan", "unanswered.rtt", u64::MAX)
            .count("lan", "requests_sent.move", 5)
            .count("lan", "shots_seen_hit", 5)
            .with(|interval| interval.stage = index as usize)
    });
    let mut report = judge(info, seconds);
    (report.dir, report.is_rendered) = (name.into(), true);
    report
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_summary_of_any_run_has_at_most_40_rows_of_80_columns(
        name in "[a-z 日]{0,400}",
        texts in vec(("[a-h 日]{0,600}", "[a-z ]{0,300}"), 0..8),
        thresholds in vec(any::<bool>(), 0..31),
        (is_virtual, wraps) in any::<(bool, bool)>(),
    ) {
        let mut report = crowded(&name, &thresholds, is_virtual);
        for (text, advice) in texts {
            report.assessment.findings.fail(FailureSource::Setup, text, advice);
        }
        let text = report.terminal(SummaryStyle { wraps, ..ON_TERMINAL });
        let rows: usize = text.lines().map(|line| line.width().div_ceil(80).max(1)).sum();
        prop_assert!(rows <= 40, "{rows} rows:\n{text}");
        prop_assert!(text.contains("over budget") && text.contains("rtt, 198 samples"));
        let shown = text.lines().filter(|line| line.starts_with("failure:")).count();
        let hidden = report.reasons().len() - shown;
        let is_counted = text.contains(&format!("not shown: {hidden} failure"));
        prop_assert!(hidden == 0 || (shown > 0 && is_counted), "{text}");
    }
}
