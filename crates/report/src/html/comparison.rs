//! The page that sets two runs side by side.

use maud::{Markup, html};

use super::axis::Axis;
use super::chart::{Chart, Mark, ink};
use super::curves::{self, Layering};
use super::parts::{self, Banner, Section, folded, table};
use super::timeline::{heights, metric};
use crate::compare::{Comparison, SIDES};
use crate::render::format::printable;

const MAX_CHARTED: usize = 8;

pub(crate) fn comparison_page(comparison: &Comparison) -> String {
    let names = comparison.runs.each_ref().map(|run| run.info.name.as_str());
    let name = if names[0] == names[1] {
        names[0].into()
    } else {
        names.join(" and ")
    };
    let (word, tone) = comparison.outcome();
    let banner = Banner {
        tone,
        word,
        name: &name,
        line: "Before and after, side by side.".into(),
        reasons: comparison.reasons(),
        warnings: comparison.warnings(),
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
        (folded("By profile", table(&comparison.profile_table())))
    };
    let sections = [("Runs", runs), ("Curves", curves), ("Figures", figures)];
    parts::page(
        &format!("{name}: {word}"),
        html! { (banner) },
        sections.map(|(title, body)| Some(Section { title, body })),
    )
}

fn overlaid(comparison: &Comparison, name: &str) -> Markup {
    let samples = comparison
        .runs
        .each_ref()
        .map(|run| run.totals.overall.metric(name));
    let series = curves::series(SIDES.into_iter().zip(samples));
    let lines = comparison
        .runs
        .each_ref()
        .map(|run| metric(run, name, |at| at.p99_ns));
    let end_s = comparison
        .runs
        .iter()
        .filter_map(|run| run.timeline.points.last());
    let end_s = end_s.map(|last| last.span.to_s).fold(0.0, f64::max);
    let mut over_time = Chart::new(Axis::seconds(end_s, 5), Axis::times(heights(&lines)));
    for (index, pieces) in lines.into_iter().enumerate() {
        over_time.marks.extend(
            pieces
                .into_iter()
                .map(|piece| Mark::Line(piece, ink(index))),
        );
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
