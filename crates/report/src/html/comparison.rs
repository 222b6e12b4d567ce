//! The page that sets two runs side by side.

use maud::{Markup, html};

use super::axis::ChartAxis;
use super::chart::{Chart, colour};
use super::curves::{self, Layering};
use super::parts::{self, Banner, collapsed, table};
use super::time_series::{heights, metric};
use crate::compare::comparison::{RunComparison, SIDES};
use crate::format::printable;
use crate::render::table::Tone;
use crate::verdict::finding::Findings;
use crate::verdict::outcome::{FailureSource, RunOutcome};

const MAX_CHARTED: usize = 8;

impl RunComparison {
    /// The comparison as a page, with the two runs' curves overlaid.
    pub fn page(&self) -> String {
        comparison_page(self)
    }
}

fn comparison_page(comparison: &RunComparison) -> String {
    let names = comparison.runs.each_ref().map(|run| run.info.name.as_str());
    let name = if names[0] == names[1] {
        names[0].into()
    } else {
        names.join(" and ")
    };
    let outcome = comparison.outcome();
    let word = outcome.map_or("compared", RunOutcome::name);
    let mut findings = Findings::default();
    for reason in comparison.reasons() {
        findings.fail(FailureSource::Threshold, reason, "");
    }
    for warning in comparison.warnings() {
        findings.warn(warning, "");
    }
    let banner = Banner {
        tone: outcome.map_or(Tone::Plain, Tone::from),
        word,
        name: &name,
        line: "Before and after, side by side.".into(),
        findings: &findings.0,
    };
    let metrics = comparison.metrics();
    let runs = html! {
        (table(&comparison.run_table()))
        (table(&comparison.regression_table()))
        (table(&comparison.difference_table()))
    };
    let curves =
        html! { @for name in metrics.iter().take(MAX_CHARTED) { (overlaid(comparison, name)) } };
    let figures = html! {
        (table(&comparison.metric_table()))
        (table(&comparison.count_table()))
        (collapsed("By profile", table(&comparison.profile_table())))
    };
    let sections = [("Runs", runs), ("Curves", curves), ("Figures", figures)];
    parts::page(&format!("{name}: {word}"), html! { (banner) }, sections)
}

fn overlaid(comparison: &RunComparison, name: &str) -> Markup {
    let runs = comparison.runs.each_ref();
    let series = curves::series(
        SIDES
            .into_iter()
            .zip(runs.map(|run| run.distribution(name))),
    );
    let lines = runs.map(|run| metric(run, name, |at| at.p99_ns));
    let end_s = runs[0].time_series.end_s().max(runs[1].time_series.end_s());
    let mut over_time = Chart::new(
        ChartAxis::seconds(end_s, 5),
        ChartAxis::times(heights(&lines)),
    );
    for (index, segments) in lines.into_iter().enumerate() {
        over_time.add_lines(segments, colour(index));
    }
    html! {
        h3 { code { (printable(name)) } }
        .trio {
            (curves::percentiles(&series).figure("Percentiles"))
            (curves::histogram(&series, Layering::Overlaid).figure("Histogram"))
            (over_time.figure("p99 over time"))
        }
    }
}
