//! Charts over the run's clock.

use lagswarm_metrics::catalogue::member_of;
use lagswarm_metrics::names::{BYTES_RECEIVED, BYTES_SENT, GENERATOR_LAG, TICK};
use maud::{Markup, html};
use plotters::style::RGBColor;

use super::axis::ChartAxis;
use super::chart::{
    self, BLUE, Chart, ChartPoint, FULL_WIDTH, GREY, HALF_WIDTH, Mark, ORANGE, PINK, RED, TEAL,
    VIOLET,
};
use super::curves::mark_budget;
use super::parts::{Section, table};
use crate::analysis::time_series::{MetricPoint, TimeSeriesPoint};
use crate::format::{self, round_bytes, round_time};
use crate::render::sections::{self, TICK_PHASES};
use crate::report::Report;
use crate::time_range::TimeRange;

pub(super) const PHASE_COLOURS: [RGBColor; 4] = [BLUE, TEAL, ORANGE, VIOLET];
/// A stage narrower than this share of the run has no room for its name.
const LEAST_NAMED_SHARE: f64 = 0.1;
const MAX_STAGES_MARKED: usize = 40;
const MAX_STAGE_NAME_CHARS: usize = 12;

/// A line, in pieces between the points that have no value.
type Segments = Vec<Vec<ChartPoint>>;

pub(super) fn section(report: &Report) -> Option<Section> {
    let time_series = &report.time_series;
    time_series.points.first()?;
    let [latency_title, lag_title, count_title] = match report.info.is_proxy {
        true => ["Packet gaps, p99 and p50", "Proxy lag, p99", "Clients"],
        false => ["Client latency, p99 and p50", "Swarm lag, p99", "Bots"],
    };
    let panels = [
        latency(report).map(|chart| (latency_title, chart, 150)),
        tick(report).map(|chart| ("Tick, p99 and p50", chart, 130)),
        phases(report).map(|chart| ("Tick phases, mean", chart, 100)),
        lag(report).map(|chart| (lag_title, chart, 80)),
        Some((count_title, bots(report), 90)),
    ];
    let panels: Vec<_> = panels.into_iter().flatten().collect();
    let has_breach = bad_seconds(report).next().is_some();
    let mut stages = sections::stage_table(report);
    stages.header[0] = "stage".into();
    let body = html! {
        p.note {
            @if time_series.ramp.is_some() { "Grey is the ramp, which the results leave out. " }
            @if has_breach { "Red is where a threshold's window was breached. " }
            "Each point covers about " (format::seconds(time_series.end_s() / time_series.points.len() as f64))
            @if time_series.intervals_per_point() > 1 { ", and its percentiles are those of the worst interval" }
            "."
        }
        @for (index, (caption, chart, height)) in panels.iter().enumerate() {
            (panel(report, caption, chart, *height, index + 1 == panels.len()))
        }
        (table(&stages))
    };
    Some(("Timeline", body))
}

pub(super) fn bandwidth(report: &Report) -> Markup {
    let directions = [
        (BYTES_RECEIVED, "down, from the server", BLUE),
        (BYTES_SENT, "up, to the server", ORANGE),
    ];
    let lines = directions.map(|(counter, ..)| {
        line_of(report, |point| {
            Some(point.counter(counter)? / (point.range.to_s - point.range.from_s))
        })
    });
    let most = heights(&lines).fold(0.0, f64::max);
    let mut chart = over_time(report, ChartAxis::linear(most, round_bytes));
    for (segments, (_, name, colour)) in lines.into_iter().zip(directions) {
        chart.add_lines(segments, colour);
        chart.name(name, colour);
    }
    panel(report, "Bytes a second", &chart, 150, true)
}

/// Drawn twice, since text scaled down from a wide page could not be read on a phone.
fn panel(report: &Report, caption: &str, chart: &Chart, height: u32, shows_clock: bool) -> Markup {
    let draw = |width, labels| {
        let clock = ChartAxis::seconds(report.time_series.end_s(), labels);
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

fn bad_seconds(report: &Report) -> impl Iterator<Item = TimeRange> {
    report
        .thresholds
        .iter()
        .flat_map(|each| each.bad_seconds.clone())
}

/// An empty chart with the ramp, the bad seconds and the stages marked on it.
fn over_time(report: &Report, y: ChartAxis) -> Chart {
    let (low, high) = (y.low, y.high);
    let band = |TimeRange { from_s, to_s }, colour| {
        let corners = vec![(from_s, low), (to_s, low), (to_s, high), (from_s, high)];
        Mark::Area(corners, colour, 0.14)
    };
    let mut chart = Chart::new(ChartAxis::seconds(report.time_series.end_s(), 1), y);
    let ramp = report.time_series.ramp.map(|ramp| band(ramp, GREY));
    let breaches = bad_seconds(report).map(|span| band(span, RED));
    chart.marks.extend(ramp.into_iter().chain(breaches));
    for stage in report.totals.stages.iter().skip(1).take(MAX_STAGES_MARKED) {
        let at = stage.start_s;
        chart.marks.push(Mark::Rule([(at, low), (at, high)], GREY));
    }
    chart
}

fn line_of(report: &Report, value: impl Fn(&TimeSeriesPoint) -> Option<f64>) -> Segments {
    let placed = |point: &TimeSeriesPoint| {
        let value = value(point).filter(|value| value.is_finite())?;
        Some((point.range.from_s.midpoint(point.range.to_s), value))
    };
    let points: Vec<_> = report.time_series.points.iter().map(placed).collect();
    let segments = points.split(Option::is_none).filter(|run| !run.is_empty());
    segments
        .map(|run| run.iter().flatten().copied().collect())
        .collect()
}

pub(super) fn metric(report: &Report, name: &str, figure: fn(&MetricPoint) -> f64) -> Segments {
    line_of(report, |point| {
        report.time_series.metric(point, name).map(figure)
    })
}

pub(super) fn heights<'a>(
    lines: impl IntoIterator<Item = &'a Segments>,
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
    let mut chart = over_time(report, ChartAxis::times(heights(lines.iter().flatten())));
    for (&(name, colour), [p99, p50]) in metrics.iter().zip(lines) {
        chart.add_lines(p99, colour);
        let medians = p50.into_iter().map(|piece| Mark::Faint(piece, colour));
        chart.marks.extend(medians);
        chart.name(name, colour);
    }
    Some(chart)
}

fn tick(report: &Report) -> Option<Chart> {
    let mut chart = p99_and_p50(report, &[(TICK, PINK)])?;
    mark_budget(&mut chart, report.totals.tick_budget_ns);
    Some(chart)
}

/// Means are stacked, since they add up and percentiles do not.
fn phases(report: &Report) -> Option<Chart> {
    let time_series = &report.time_series;
    let stacked = |phases: usize| {
        line_of(report, |point| {
            let ticks = time_series.metric(point, TICK)?.count;
            let spent = |phase: &&str| Some(time_series.metric(point, phase)?.total_ns);
            Some(TICK_PHASES[..phases].iter().filter_map(spent).sum::<f64>() / ticks)
        })
    };
    let most = heights([&stacked(TICK_PHASES.len())]).reduce(f64::max);
    let y = ChartAxis::linear(most.filter(|&most| most > 0.0)?, round_time).sparse();
    let mut chart = over_time(report, y);
    for (index, (phase, colour)) in TICK_PHASES.into_iter().zip(PHASE_COLOURS).enumerate() {
        if report.metric(phase).is_none() {
            continue;
        }
        for (top, bottom) in stacked(index + 1).into_iter().zip(stacked(index)) {
            let outline = top.into_iter().chain(bottom.into_iter().rev());
            chart.marks.push(Mark::Area(outline.collect(), colour, 0.8));
        }
        chart.name(member_of(TICK, phase).unwrap_or(phase), colour);
    }
    Some(chart)
}

fn lag(report: &Report) -> Option<Chart> {
    let p99 = metric(report, GENERATOR_LAG, |at| at.p99_ns);
    let most = heights([&p99])
        .reduce(f64::max)
        .filter(|_| !report.info.is_virtual)?;
    let mut chart = over_time(report, ChartAxis::linear(most, round_time).sparse());
    chart.add_lines(p99, GREY);
    Some(chart)
}

fn bots(report: &Report) -> Chart {
    let points = report.time_series.points.iter();
    let counts = points.map(|point| (point.range.to_s, f64::from(point.bots)));
    let line: Vec<_> = [(0.0, 0.0)].into_iter().chain(counts).collect();
    let has_stages = report.totals.stages.len() > 1;
    let room_for_names = if has_stages { 1.3 } else { 1.0 };
    let most = line.iter().map(|point| point.1).fold(0.0, f64::max);
    let mut chart = over_time(report, ChartAxis::counting(most * room_for_names).sparse());
    let end_s = report.time_series.end_s();
    let outline = [line.as_slice(), &[(end_s, 0.0)]].concat();
    chart.marks.push(Mark::Area(outline, TEAL, 0.2));
    chart.marks.push(Mark::Line(line, TEAL));
    for stage in report.totals.stages.iter().filter(|_| has_stages) {
        if stage.end_s - stage.start_s >= LEAST_NAMED_SHARE * end_s {
            let name = stage.name.chars().take(MAX_STAGE_NAME_CHARS).collect();
            let corner = (stage.start_s, chart.y.high);
            chart.marks.push(Mark::Note(corner, name));
        }
    }
    chart
}
