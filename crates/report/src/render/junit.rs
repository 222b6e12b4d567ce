//! `junit.xml`: a test case for each threshold, and three that every run has.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use crate::format::printable;
use crate::report::Report;
use crate::verdict::outcome::{FailureSource, RunOutcome};

const BUILT_IN_CHECKS: [(&str, &[FailureSource]); 3] = [
    (
        "the run was completed",
        &[FailureSource::Setup, FailureSource::Signal],
    ),
    ("the swarm kept up", &[FailureSource::Swarm]),
    ("the server kept every bot", &[FailureSource::Server]),
];

pub(crate) fn xml(report: &Report) -> String {
    let mut suite = TestSuite::new(printable(&report.info.name));
    suite.set_time(Duration::from_micros(report.totals.elapsed_us));
    suite.add_property(("verdict", report.verdict().name()));
    for (name, blames) in BUILT_IN_CHECKS {
        suite.add_test_case(built_in_check(report, name, blames));
    }
    for judged in &report.thresholds {
        let failure = (!judged.passed).then(|| (NonSuccessKind::Failure, judged.finding.clone()));
        let mut case = case(report, &judged.text, failure);
        case.set_system_out(printable(&judged.finding));
        suite.add_test_case(case);
    }
    // A threshold that ended the run can have recovered in the drain.
    if report.verdict() != RunOutcome::Passed && suite.failures + suite.errors == 0 {
        let name = "no threshold stopped the run";
        suite.add_test_case(built_in_check(report, name, &[FailureSource::Threshold]));
    }
    let mut junit = quick_junit::Report::new("lagswarm");
    junit.add_test_suite(suite);
    junit.to_string().expect("writing to memory cannot fail")
}

fn built_in_check(report: &Report, name: &str, blames: &[FailureSource]) -> TestCase {
    let reasons = report.reasons().iter();
    let reasons = reasons.filter(|reason| blames.iter().any(|&it| reason.source() == Some(it)));
    let reasons: Vec<_> = reasons.map(|reason| reason.text.as_str()).collect();
    let kind = match blames[0].verdict() {
        RunOutcome::Failed => NonSuccessKind::Failure,
        _ => NonSuccessKind::Error,
    };
    let failure = (!reasons.is_empty()).then(|| (kind, reasons.join("; ")));
    case(report, name, failure)
}

fn case(report: &Report, name: &str, failure: Option<(NonSuccessKind, String)>) -> TestCase {
    let status = failure.map_or_else(TestCaseStatus::success, |(kind, message)| {
        let mut status = TestCaseStatus::non_success(kind);
        status.set_message(printable(&message));
        status
    });
    let mut case = TestCase::new(printable(name), status);
    case.set_classname(format!("lagswarm.{}", printable(&report.info.name)));
    case
}
