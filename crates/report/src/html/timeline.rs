//! Charts over the run's clock.

use maud::{Markup, html};
use plotters::style::RGBColor;

use super::axis::Axis;
use super::chart::{
    self, ALARM, BLUE, Chart, FULL_WIDTH, GREY, HALF_WIDTH, Mark, ORANGE, PINK, TEAL, VIOLET,
};
use super::curves::mark_budget;
use super::parts::{Section, table};
use crate::analysis::{Extremes, Point};
use crate::render::format::{round_bytes, round_time};
use crate::render::sections::{self, TICK_PHASES};
use crate::report::Report;
use crate::threshold::Span;

pub(super) const PHASE_INKS: [RGBColor; 4] = [BLUE, TEAL, ORANGE, VIOLET];
/// A stage narrower than this share of the run has no room for its name.
const LEAST_NAMED_SHARE: f64 = 0.1;
const MAX_STAGES_MARKED: usize = 40;
const MAX_STAGE_NAME_CHARS: usize = 12;

/// A line, in pieces between the points that have no value.
type Pieces = Vec<Vec<chart::Point>>;

pub(super) fn section(report: &Report) -> Option<Section> {
    let timeline = &report.timeline;
    timeline.points.first()?;
    let panels = [
        latency(report).map(|chart| ("Client latency, p99 and p50", chart, 150)),
        tick(report).map(|chart| ("Tick, p99 and p50", chart, 130)),
        phases(report).map(|chart| ("Tick phases, mean", chart, 100)),
        lag(report).map(|chart| ("Swarm lag, p99", chart, 80)),
        Some(("Bots", bots(report), 90)),
    ];
    let panels: Vec<_> = panels.into_iter().flatten().collect();
    let has_breach = report
        .thresholds
        .iter()
        .any(|judged| !judged.bad_seconds.is_empty());
    let mut stages = sections::stage_table(report);
    stages.header[0] = "stage".into();
    let body = html! {
        p.note {
            @if timeline.ramp.is_some() { "Grey is the ramp, which the results leave out. " }
            @if has_breach { "Red is where a threshold's window was breached. " }
            @if timeline.slices_per_point() > 1 {
                "Each point covers " (timeline.slices_per_point()) " s, and its percentiles are those of the worst second."
            } @else {
                "Each point is one second."
            }
        }
        @for (index, (caption, chart, height)) in panels.iter().enumerate() {
            (panel(report, caption, chart, *height, index + 1 == panels.len()))
        }
        (table(&stages))
    };
    Some(Section {
        title: "Timeline",
        body,
    })
}

pub(super) fn bandwidth(report: &Report) -> Markup {
    let directions = [
        ("bytes_received", "down, to bots", BLUE),
        ("bytes_sent", "up, to the server", ORANGE),
    ];
    let lines = directions.map(|(counter, ..)| {
        trace(report, |point| {
            Some(point.counter(counter)? / (point.span.to_s - point.span.from_s))
        })
    });
    let mut chart = over_time(
        report,
        Axis::linear(heights(&lines).fold(0.0, f64::max), round_bytes),
    );
    for (pieces, (_, name, ink)) in lines.into_iter().zip(directions) {
        chart
            .marks
            .extend(pieces.into_iter().map(|piece| Mark::Line(piece, ink)));
        chart.name(name, ink);
    }
    panel(report, "Bytes a second", &chart, 150, true)
}

/// Drawn twice, since text scaled down from a wide page could not be read on a phone.
fn panel(report: &Report, caption: &str, chart: &Chart, height: u32, shows_clock: bool) -> Markup {
    let draw = |width, labels| {
        let clock = Axis::seconds(end_s(report), labels);
        let x = if shows_clock {
            clock
        } else {
            clock.unlabelled()
        };
        Chart { x, ..chart.clone() }.svg(caption, width, height + if shows_clock { 20 } else { 0 })
    };
    let body = html! { .wide { (draw(FULL_WIDTH, 12)) } .narrow { (draw(HALF_WIDTH, 5)) } };
    chart::figure(caption, &chart.legend, body)
}

fn end_s(report: &Report) -> f64 {
    report
        .timeline
        .points
        .last()
        .map_or(0.0, |last| last.span.to_s)
}

/// An empty chart with the ramp, the bad seconds and the stages marked on it.
fn over_time(report: &Report, y: Axis) -> Chart {
    let (low, high) = (y.low, y.high);
    let band = |Span { from_s, to_s }, ink| {
        Mark::Area(
            vec![(from_s, low), (to_s, low), (to_s, high), (from_s, high)],
            ink,
            0.14,
        )
    };
    let mut chart = Chart::new(Axis::seconds(end_s(report), 1), y);
    chart
        .marks
        .extend(report.timeline.ramp.map(|ramp| band(ramp, GREY)));
    let bad = report
        .thresholds
        .iter()
        .flat_map(|judged| &judged.bad_seconds);
    chart.marks.extend(bad.map(|&span| band(span, ALARM)));
    for stage in report.totals.stages.iter().skip(1).take(MAX_STAGES_MARKED) {
        let at = stage.start_us as f64 / 1e6;
        chart.marks.push(Mark::Rule([(at, low), (at, high)], GREY));
    }
    chart
}

fn trace(report: &Report, value: impl Fn(&Point) -> Option<f64>) -> Pieces {
    let placed = |point: &Point| {
        Some((
            point.span.from_s.midpoint(point.span.to_s),
            value(point).filter(|v| v.is_finite())?,
        ))
    };
    let points: Vec<_> = report.timeline.points.iter().map(placed).collect();
    let pieces = points
        .split(Option::is_none)
        .filter(|piece| !piece.is_empty());
    pieces
        .map(|piece| piece.iter().flatten().copied().collect())
        .collect()
}

pub(super) fn metric(report: &Report, name: &str, figure: fn(&Extremes) -> f64) -> Pieces {
    trace(report, |point| {
        report.timeline.metric(point, name).map(figure)
    })
}

pub(super) fn heights<'a>(
    lines: impl IntoIterator<Item = &'a Pieces>,
) -> impl Iterator<Item = f64> {
    lines.into_iter().flatten().flatten().map(|point| point.1)
}

fn latency(report: &Report) -> Option<Chart> {
    let metrics: Vec<_> = report.latencies().into_iter().zip([BLUE, ORANGE]).collect();
    p99_and_p50(report, &metrics)
}

fn p99_and_p50(report: &Report, metrics: &[(&str, RGBColor)]) -> Option<Chart> {
    let lines = metrics.iter().map(|(name, _)| {
        [
            metric(report, name, |at| at.p99_ns),
            metric(report, name, |at| at.p50_ns),
        ]
    });
    let lines: Vec<_> = lines.collect();
    heights(lines.iter().flatten()).next()?;
    let mut chart = over_time(report, Axis::times(heights(lines.iter().flatten())));
    for (&(name, ink), [p99, p50]) in metrics.iter().zip(lines) {
        chart
            .marks
            .extend(p99.into_iter().map(|piece| Mark::Line(piece, ink)));
        chart
            .marks
            .extend(p50.into_iter().map(|piece| Mark::Faint(piece, ink)));
        chart.name(name, ink);
    }
    Some(chart)
}

fn tick(report: &Report) -> Option<Chart> {
    let mut chart = p99_and_p50(report, &[("tick", PINK)])?;
    mark_budget(&mut chart, report.totals.tick_budget_ns);
    Some(chart)
}

/// Means are stacked, since they add up and percentiles do not.
fn phases(report: &Report) -> Option<Chart> {
    let timeline = &report.timeline;
    let stacked = |phases: usize| {
        trace(report, |point| {
            let spent = TICK_PHASES[..phases]
                .iter()
                .filter_map(|phase| timeline.metric(point, phase));
            Some(
                spent.map(|phase| phase.total_ns).sum::<f64>()
                    / timeline.metric(point, "tick")?.count,
            )
        })
    };
    let most = heights([&stacked(TICK_PHASES.len())]).reduce(f64::max);
    let mut chart = over_time(
        report,
        Axis::linear(most.filter(|&most| most > 0.0)?, round_time).sparse(),
    );
    for (index, (phase, ink)) in TICK_PHASES.into_iter().zip(PHASE_INKS).enumerate() {
        if report.totals.overall.metric(phase).is_none() {
            continue;
        }
        for (top, bottom) in stacked(index + 1).into_iter().zip(stacked(index)) {
            let outline = top.into_iter().chain(bottom.into_iter().rev());
            chart.marks.push(Mark::Area(outline.collect(), ink, 0.8));
        }
        chart.name(phase.trim_start_matches("tick."), ink);
    }
    Some(chart)
}

fn lag(report: &Report) -> Option<Chart> {
    let p99 = metric(report, "generator_lag", |at| at.p99_ns);
    let most = heights([&p99])
        .reduce(f64::max)
        .filter(|_| !report.info.is_virtual)?;
    let mut chart = over_time(report, Axis::linear(most, round_time).sparse());
    chart
        .marks
        .extend(p99.into_iter().map(|piece| Mark::Line(piece, GREY)));
    Some(chart)
}

fn bots(report: &Report) -> Chart {
    let counts = report
        .timeline
        .points
        .iter()
        .map(|point| (point.span.to_s, f64::from(point.bots)));
    let line: Vec<_> = [(0.0, 0.0)].into_iter().chain(counts).collect();
    let has_stages = report.totals.stages.len() > 1;
    let room_for_names = if has_stages { 1.3 } else { 1.0 };
    let most = line.iter().map(|point| point.1).fold(0.0, f64::max);
    let mut chart = over_time(report, Axis::counting(most * room_for_names).sparse());
    chart.marks.push(Mark::Area(
        [line.as_slice(), &[(end_s(report), 0.0)]].concat(),
        TEAL,
        0.2,
    ));
    chart.marks.push(Mark::Line(line, TEAL));
    for stage in report.totals.stages.iter().filter(|_| has_stages) {
        let [from_s, to_s] = [stage.start_us, stage.end_us].map(|micros| micros as f64 / 1e6);
        if to_s - from_s >= LEAST_NAMED_SHARE * end_s(report) {
            let name = report
                .stage_name(stage.index)
                .chars()
                .take(MAX_STAGE_NAME_CHARS)
                .collect();
            chart.marks.push(Mark::Note((from_s, chart.y.high), name));
        }
    }
    chart
}
