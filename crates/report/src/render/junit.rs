//! `junit.xml`: a test case for each threshold, and five that every run has.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::overview::severity;
use crate::format::printable;
use crate::report::Report;
use crate::threshold::monitor::ThresholdResult;
use crate::verdict::finding::Finding;
use crate::verdict::outcome::{FailureSource, RunOutcome};

const BUILT_IN_CHECKS: [(&str, &[FailureSource]); 4] = [
    (
        "the run was completed",
        &[FailureSource::Setup, FailureSource::Signal],
    ),
    ("the swarm kept up", &[FailureSource::Swarm]),
    ("the scenario fits the server", &[FailureSource::Scenario]),
    ("the server kept every bot", &[FailureSource::Server]),
];

pub(crate) fn xml(report: &Report) -> String {
    let mut suite = TestSuite::new(printable(&report.info.name));
    suite.set_time(Duration::from_micros(report.totals.elapsed_us));
    suite.add_property(("verdict", report.verdict().name()));
    suite.set_system_out(body(report.findings()));
    for (name, blames) in BUILT_IN_CHECKS {
        suite.add_test_case(built_in_check(report, name, blames));
    }
    suite.add_test_case(warning_check(report));
    suite.add_test_cases((report.thresholds.iter()).map(|judged| threshold(report, judged)));
    // A threshold that ended the run can have recovered in the drain.
    if report.verdict() != RunOutcome::Passed && suite.failures + suite.errors == 0 {
        let name = "no threshold stopped the run";
        suite.add_test_case(built_in_check(report, name, &[FailureSource::Threshold]));
    }
    document(suite)
}

pub(super) fn document(suite: TestSuite) -> String {
    let mut junit = quick_junit::Report::new("lagswarm");
    junit.add_test_suite(suite);
    junit.to_string().expect("writing to memory cannot fail")
}

fn built_in_check(report: &Report, name: &str, blames: &[FailureSource]) -> TestCase {
    let is_blamed = |reason: &&Finding| blames.iter().any(|&it| reason.source() == Some(it));
    let reasons: Vec<_> = report.reasons().iter().filter(is_blamed).collect();
    if reasons.is_empty() {
        return case(&report.info.name, name, TestCaseStatus::success());
    }
    let kind = match blames[0].verdict() {
        RunOutcome::Failed => NonSuccessKind::Failure,
        _ => NonSuccessKind::Error,
    };
    let texts: Vec<_> = reasons.iter().map(|reason| reason.text.as_str()).collect();
    case(
        &report.info.name,
        name,
        failure(kind, &texts.join("; "), body(reasons)),
    )
}

/// JUnit has no warnings. CI systems mark a skipped case and show its message, but do not fail.
fn warning_check(report: &Report) -> TestCase {
    let remarks = &report.findings()[report.reasons().len()..];
    let warnings = report.warnings();
    let mut status = TestCaseStatus::success();
    if !warnings.is_empty() {
        status = TestCaseStatus::skipped();
        status.set_message(printable(&warnings.join("; ")));
        status.set_description(body(remarks));
    }
    let mut case = case(&report.info.name, "the run had no warnings", status);
    case.set_system_out(body(remarks));
    case
}

fn threshold(report: &Report, judged: &ThresholdResult) -> TestCase {
    let mut status = TestCaseStatus::success();
    if !judged.passed {
        let quoted = format!("`{}`", judged.text);
        let about = (report.findings().iter()).filter(|finding| finding.text.contains(&quoted));
        let mut body = body(about);
        if body.is_empty() {
            body = printable(&format!("{}: {}", judged.text, judged.finding));
        }
        let kind = match judged.is_undecided {
            true => NonSuccessKind::Error,
            false => NonSuccessKind::Failure,
        };
        status = failure(kind, &judged.finding, body);
    }
    let mut case = case(&report.info.name, &judged.text, status);
    case.set_system_out(printable(&judged.finding));
    case
}

pub(super) fn failure(kind: NonSuccessKind, message: &str, body: String) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_message(printable(message)).set_description(body);
    status
}

/// A line for each finding, and one for its advice.
pub(super) fn body<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> String {
    let mut body = String::new();
    for finding in findings {
        body += &format!("{}: {}\n", severity(finding).0, printable(&finding.text));
        if !finding.advice.is_empty() {
            body += &format!("advice: {}\n", printable(&finding.advice));
        }
    }
    body
}

pub(super) fn case(scenario: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(printable(name), status);
    case.set_classname(format!("lagswarm.{}", printable(scenario)));
    case
}
