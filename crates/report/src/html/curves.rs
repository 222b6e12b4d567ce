//! Histograms and percentile curves.

use plotters::style::RGBColor;

use super::axis::Axis;
use super::chart::{ALARM, Chart, MAX_SERIES, Mark, Point, ink};
use crate::distribution::Distribution;
use crate::render::format::{round_number, time};

const BINS: usize = 72;
const STEPS_PER_NINE: f64 = 24.0;
const MAX_NINES: f64 = 4.0;

pub(super) struct Series<'a> {
    pub(super) name: String,
    pub(super) ink: RGBColor,
    pub(super) samples: &'a Distribution,
}

/// Gives each its colour by its place, whether or not those before it have samples.
pub(super) fn series<'a>(
    named: impl IntoIterator<Item = (impl Into<String>, Option<&'a Distribution>)>,
) -> Vec<Series<'a>> {
    let named = named.into_iter().take(MAX_SERIES).enumerate();
    named
        .filter_map(|(index, (name, samples))| {
            Some(Series {
                name: name.into(),
                ink: ink(index),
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
pub(super) fn histogram(series: &[Series<'_>], layering: Layering) -> Chart {
    let least = series
        .iter()
        .filter_map(|one| one.samples.low_end())
        .fold(f64::MAX, f64::min);
    let most = series
        .iter()
        .filter_map(|one| one.samples.max())
        .fold(0.0, f64::max);
    let x = Axis::log_times(least.clamp(most / 1e5, most), most);
    let total: f64 = series.iter().map(|one| one.samples.count() as f64).sum();
    let mut floor = vec![0.0; BINS];
    let mut tallest = 0.0_f64;
    let mut marks = Vec::new();
    for one in series {
        let weight = if layering == Layering::Stacked {
            one.samples.count() as f64 / total
        } else {
            1.0
        };
        let bins = one.samples.log_bins([x.low, x.high], BINS);
        let top: Vec<_> = bins
            .iter()
            .zip(&floor)
            .map(|(share, floor)| floor + 100.0 * share * weight)
            .collect();
        tallest = top.iter().copied().fold(tallest, f64::max);
        let outline = steps(&x, &top)
            .into_iter()
            .chain(steps(&x, &floor).into_iter().rev());
        let opacity = if layering == Layering::Stacked {
            0.85
        } else {
            0.5
        };
        marks.push(Mark::Area(outline.collect(), one.ink, opacity));
        if layering == Layering::Stacked {
            floor = top;
        }
    }
    let y = Axis::linear(tallest, |share| format!("{}%", round_number(share)));
    let legend = if series.len() > 1 {
        legend(series)
    } else {
        Vec::new()
    };
    Chart {
        x,
        y,
        marks,
        legend,
    }
}

fn steps(x: &Axis, heights: &[f64]) -> Vec<Point> {
    let edge = |bin: usize| x.at(bin as f64 / BINS as f64);
    let mut corners = Vec::new();
    let mut bin = 0;
    for level in heights.chunk_by(|a, b| a == b) {
        corners.extend([(edge(bin), level[0]), (edge(bin + level.len()), level[0])]);
        bin += level.len();
    }
    corners
}

/// Each curve goes only as far into the tail as its samples can tell.
pub(super) fn percentiles(series: &[Series<'_>]) -> Chart {
    let curve = |samples: &Distribution| -> Vec<Point> {
        let reach = (samples.count() as f64).log10().min(MAX_NINES);
        let nines = (1..=((reach * STEPS_PER_NINE) as u32).max(1))
            .map(|step| f64::from(step) / STEPS_PER_NINE);
        nines
            .filter_map(|nines| {
                Some((
                    nines,
                    samples.percentile(100.0 * (1.0 - 10_f64.powf(-nines)))?,
                ))
            })
            .collect()
    };
    let curves: Vec<_> = series.iter().map(|one| curve(one.samples)).collect();
    let points = || curves.iter().flatten();
    Chart {
        x: Axis::nines(points().map(|point| point.0).fold(2.0, f64::max)),
        y: Axis::times(points().map(|point| point.1)),
        marks: curves
            .iter()
            .zip(series)
            .map(|(curve, one)| Mark::Line(curve.clone(), one.ink))
            .collect(),
        legend: legend(series),
    }
}

fn legend(series: &[Series<'_>]) -> Vec<(String, RGBColor)> {
    series
        .iter()
        .map(|one| (one.name.clone(), one.ink))
        .collect()
}

/// Marks the budget across a chart whose heights are times, if they come near it.
pub(super) fn mark_budget(chart: &mut Chart, budget_ns: Option<u64>) {
    let budget = budget_ns.map(|budget| budget as f64);
    if let Some(budget) = budget.filter(|budget| (chart.y.low..=chart.y.high).contains(budget)) {
        chart.marks.push(Mark::Rule(
            [(chart.x.low, budget), (chart.x.high, budget)],
            ALARM,
        ));
        chart.name(format!("budget, {}", time(budget)), ALARM);
    }
}
