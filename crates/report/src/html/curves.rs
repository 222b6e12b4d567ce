//! Histograms and percentile curves.

use lagswarm_metrics::Samples;
use plotters::style::RGBColor;

use super::axis::ChartAxis;
use super::chart::{Chart, ChartPoint, MAX_SERIES, Mark, RED, colour};
use crate::format::{round_number, time};
use crate::render::histogram::{log_bins, low_end};

const BINS: usize = 72;
const STEPS_PER_NINE: f64 = 24.0;
const MAX_NINES: f64 = 4.0;

pub(super) struct ChartSeries<'a> {
    pub(super) name: String,
    pub(super) colour: RGBColor,
    pub(super) samples: &'a Samples,
}

/// Gives each its colour by its place, whether or not those before it have samples.
pub(super) fn series<'a>(
    named: impl IntoIterator<Item = (impl Into<String>, Option<&'a Samples>)>,
) -> Vec<ChartSeries<'a>> {
    let named = named.into_iter().take(MAX_SERIES).enumerate();
    named
        .filter_map(|(index, (name, samples))| {
            Some(ChartSeries {
                name: name.into(),
                colour: colour(index),
                samples: samples?,
            })
        })
        .collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layering {
    /// Parts of one whole, on top of each other.
    Stacked,
    /// Each a whole of its own, seen through the others.
    Overlaid,
}

/// The share of samples in each step of a logarithmic scale.
pub(super) fn histogram(series: &[ChartSeries<'_>], layering: Layering) -> Chart {
    histogram_reaching(series, layering, None)
}

/// The scale goes as far as the budget, so that the room which is left can be seen.
pub(super) fn histogram_with_budget(series: ChartSeries<'_>, budget_ns: Option<u64>) -> Chart {
    let budget = budget_ns.map(|budget| budget as f64);
    let mut chart = histogram_reaching(&[series], Layering::Stacked, budget);
    if let Some(budget) = budget {
        let ends = [(budget, chart.y.low), (budget, chart.y.high)];
        add_budget(&mut chart, ends, budget);
    }
    chart
}

/// The scale holds the time `reach` as well as the samples.
fn histogram_reaching(series: &[ChartSeries<'_>], layering: Layering, reach: Option<f64>) -> Chart {
    let all = || series.iter().map(|one| one.samples);
    let lows = all().filter_map(low_end).chain(reach);
    let least = lows.fold(f64::MAX, f64::min);
    let most = all()
        .filter_map(Samples::max)
        .chain(reach)
        .fold(0.0, f64::max);
    let x = ChartAxis::log_times(least.clamp(most / 1e5, most), most);
    let total: f64 = all().map(|samples| samples.count() as f64).sum();
    let mut floor = vec![0.0; BINS];
    let mut tallest = 0.0_f64;
    let mut marks = Vec::new();
    for one in series {
        let (weight, opacity) = match layering {
            Layering::Stacked => (one.samples.count() as f64 / total, 0.85),
            Layering::Overlaid => (1.0, 0.5),
        };
        let mut top = log_bins(one.samples, [x.low, x.high], BINS);
        for (bin, floor) in top.iter_mut().zip(&floor) {
            *bin = floor + 100.0 * *bin * weight;
        }
        tallest = top.iter().copied().fold(tallest, f64::max);
        let mut outline = steps(&x, &top);
        outline.extend(steps(&x, &floor).into_iter().rev());
        marks.push(Mark::Area(outline, one.colour, opacity));
        if layering == Layering::Stacked {
            floor = top;
        }
    }
    let y = ChartAxis::linear(tallest, |share| format!("{}%", round_number(share)));
    let mut chart = Chart::new(x, y);
    chart.marks = marks;
    if series.len() > 1 {
        series
            .iter()
            .for_each(|one| chart.name(&one.name, one.colour));
    }
    chart
}

fn steps(x: &ChartAxis, heights: &[f64]) -> Vec<ChartPoint> {
    let edge = |bin: usize| x.at(bin as f64 / BINS as f64);
    let mut corners = Vec::new();
    let mut bin = 0;
    for level in heights.chunk_by(|a, b| a == b) {
        corners.extend([(edge(bin), level[0]), (edge(bin + level.len()), level[0])]);
        bin += level.len();
    }
    corners
}

/// Each curve goes only as far into the tail as its number of samples supports.
pub(super) fn percentiles(series: &[ChartSeries<'_>]) -> Chart {
    let curve = |samples: &Samples| -> Vec<ChartPoint> {
        let reach = (samples.count() as f64).log10().min(MAX_NINES);
        let steps = 1..=((reach * STEPS_PER_NINE) as u32).max(1);
        let nines = steps.map(|step| f64::from(step) / STEPS_PER_NINE);
        let value = |nines: f64| samples.percentile(100.0 * (1.0 - 10_f64.powf(-nines)));
        nines.filter_map(|at| Some((at, value(at)?))).collect()
    };
    let curves: Vec<_> = series.iter().map(|one| curve(one.samples)).collect();
    let points = || curves.iter().flatten();
    let x = ChartAxis::nines(points().map(|point| point.0).fold(2.0, f64::max));
    let mut chart = Chart::new(x, ChartAxis::times(points().map(|point| point.1)));
    for (curve, one) in curves.into_iter().zip(series) {
        chart.add_lines([curve], one.colour);
        chart.name(&one.name, one.colour);
    }
    chart
}

/// Marks the budget across a chart whose heights are times, if they come near it.
pub(super) fn mark_budget(chart: &mut Chart, budget_ns: Option<u64>) {
    let budget = budget_ns.map(|budget| budget as f64);
    if let Some(budget) = budget.filter(|budget| (chart.y.low..=chart.y.high).contains(budget)) {
        let ends = [(chart.x.low, budget), (chart.x.high, budget)];
        add_budget(chart, ends, budget);
    }
}

fn add_budget(chart: &mut Chart, ends: [ChartPoint; 2], budget: f64) {
    chart.marks.push(Mark::Rule(ends, RED));
    chart.name(format!("budget, {}", time(budget)), RED);
}
