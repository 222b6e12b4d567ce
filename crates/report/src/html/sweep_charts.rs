//! The charts of a sweep: a key's values along the axis, and a mean with its error bar at each.

use plotters::style::RGBColor;

use super::axis::{ChartAxis, label_of};
use super::chart::{BLUE, Chart, GREY, Mark, ORANGE, VIOLET, colour};
use super::titled_chart::TitledChart;
use crate::format::{clipped, printable};
use crate::sweep::costs::{DelayCost, DelayCosts};
use crate::sweep::estimate::MeanEstimate;
use crate::sweep::results::SweepResults;
use crate::threshold::quantity::Unit;

/// The tables have the panels after these.
pub(super) const MAX_PANELS: usize = 24;
/// About how many characters fit along an axis on a phone.
const AXIS_CHARS: usize = 44;
/// Longer values are listed under the chart when they do not all fit.
const SHORT_LABEL_CHARS: usize = 7;
const MAX_VALUE_CHARS: usize = 200;
/// How far lines are set apart, as a share of the step between two values, so that no error bar
/// hides another.
const SPREAD: f64 = 0.16;

/// One line of a chart, with a point for each of the key's values.
struct EstimateLine {
    name: String,
    colour: RGBColor,
    points: Vec<Option<MeanEstimate>>,
}

/// One figure's chart for each panel. They share the vertical axis.
pub(super) fn figure_charts(sweep: &SweepResults, figure: usize) -> Vec<TitledChart> {
    let (grid, name) = (&sweep.grid, &sweep.figures[figure].name);
    let line_key = grid.charted_keys().nth(1);
    let lines = |first: usize| {
        let starts = line_key.map_or(vec![first], |key| grid.along(first, key));
        let line = |(index, start): (usize, usize)| EstimateLine {
            name: line_key.map_or(String::new(), |key| grid.0[key].values[index].clone()),
            colour: colour(index),
            points: (grid.along(start, 0).into_iter())
                .map(|setting| sweep.estimate(setting, figure))
                .collect(),
        };
        Vec::from_iter(starts.into_iter().enumerate().map(line))
    };
    let panels = grid.panels().take(MAX_PANELS);
    let panels = Vec::from_iter(panels.map(|panel| (panel.start, lines(panel.start))));
    let all_lines = panels.iter().flat_map(|(_, lines)| lines);
    let Some(y) = value_axis(all_lines, sweep.figures[figure].unit) else {
        return Vec::new();
    };
    let chart = |(index, (first, lines)): (usize, &(usize, Vec<_>))| TitledChart {
        file_stem: format!("{name}-{}", index + 1),
        title: name.clone(),
        subtitle: grid.describe_panel(*first),
        legend_title: line_key.map_or(String::new(), |key| format!("{}:", grid.0[key].name)),
        ..draw(sweep, 0, lines, y.clone())
    };
    panels.iter().enumerate().map(chart).collect()
}

/// The costs along each tuned key, through one setting. `panel` numbers the files.
pub(super) fn cost_charts(
    sweep: &SweepResults,
    costs: &DelayCosts<'_>,
    setting: usize,
    panel: usize,
) -> Vec<TitledChart> {
    let grid = &sweep.grid;
    let chart = |key: usize| {
        let line = |cost: DelayCost| EstimateLine {
            name: cost.name().into(),
            colour: match cost {
                DelayCost::FrozenView => BLUE,
                DelayCost::Denied => ORANGE,
                DelayCost::BehindCover => VIOLET,
                DelayCost::Sum => GREY,
            },
            points: (grid.along(setting, key).into_iter())
                .map(|setting| costs.estimate(setting, cost))
                .collect(),
        };
        let lines = Vec::from_iter(costs.kinds().into_iter().map(line));
        let y = value_axis(lines.iter(), Unit::Fraction)?;
        let name = &grid.0[key].name;
        let others = (0..grid.0.len()).filter(|&other| other != key);
        Some(TitledChart {
            file_stem: format!("costs-by-{name}-{}", panel + 1),
            title: format!("Costs by {name}"),
            subtitle: grid.describe_keys(setting, others),
            ..draw(sweep, key, &lines, y)
        })
    };
    grid.tuned_keys().into_iter().filter_map(chart).collect()
}

/// An axis that holds every error bar, as far as the figure can go. `None` without a point.
fn value_axis<'a>(lines: impl Iterator<Item = &'a EstimateLine>, unit: Unit) -> Option<ChartAxis> {
    let points = lines.flat_map(|line| line.points.iter().flatten());
    let bounds = points.filter(|it| it.mean.is_finite()).flat_map(|point| {
        let [low, high] = point.bounds();
        match unit {
            Unit::Offset => [low, high],
            Unit::Fraction if point.mean <= 1.0 => [low.max(0.0), high.min(1.0)],
            _ => [low.max(0.0), high],
        }
    });
    let bounds = Vec::from_iter(bounds);
    let least = bounds.iter().copied().reduce(f64::min)?;
    let most = bounds.iter().copied().fold(least, f64::max);
    let label = label_of(unit);
    Some(match unit {
        // A share near 100% moves by little. Any other figure is best judged against 0.
        Unit::Fraction if least > 0.5 => ChartAxis::spanning(least.min(most - 0.01), most, label),
        _ => ChartAxis::spanning(least.min(0.0), most.max(0.0), label),
    })
}

/// Labels for a key's values, and the notes that explain them if they had to be numbered.
fn value_labels(values: &[String]) -> (Vec<String>, Vec<String>) {
    let widest = |labels: &[String]| labels.iter().map(|it| it.chars().count()).max();
    let room = |labels: &[String]| (widest(labels).unwrap_or(0) + 1) * labels.len();
    let mut labels = Vec::from_iter(values.iter().map(|value| printable(value)));
    let mut notes = Vec::new();
    if room(&labels) > AXIS_CHARS && widest(&labels) > Some(SHORT_LABEL_CHARS) {
        for (index, label) in labels.iter_mut().enumerate() {
            let value = std::mem::replace(label, format!("#{}", index + 1));
            notes.push(format!("{label} is {}.", clipped(&value, MAX_VALUE_CHARS)));
        }
    }
    let every = room(&labels).div_ceil(AXIS_CHARS);
    for (index, label) in labels.iter_mut().enumerate() {
        if !index.is_multiple_of(every) {
            label.clear();
        }
    }
    (labels, notes)
}

fn draw(sweep: &SweepResults, key: usize, lines: &[EstimateLine], y: ChartAxis) -> TitledChart {
    let key = &sweep.grid.0[key];
    let (labels, mut notes) = value_labels(&key.values);
    let mut chart = Chart::new(ChartAxis::categories(labels), y);
    for (index, line) in lines.iter().enumerate() {
        let shift = SPREAD * ((index as f64 + 0.5) / lines.len() as f64 - 0.5);
        let place = |(at, point): (usize, &Option<MeanEstimate>)| {
            Some((at as f64 + shift, point.filter(|it| it.mean.is_finite())?))
        };
        let points = Vec::from_iter(line.points.iter().enumerate().map(place));
        // A line breaks where a point is missing.
        let pieces = points.split(Option::is_none).filter(|it| it.len() > 1);
        let path = |piece: &[Option<(f64, MeanEstimate)>]| {
            Vec::from_iter(piece.iter().flatten().map(|&(x, point)| (x, point.mean)))
        };
        chart.add_lines(pieces.map(path), line.colour);
        for &(x, point) in points.iter().flatten() {
            let bar = point.margin.map(|_| point.bounds());
            (chart.marks).extend(bar.map(|bounds| Mark::ErrorBar(x, bounds, line.colour)));
            chart.marks.push(match point.runs < sweep.repeats {
                true => Mark::Ring((x, point.mean), line.colour),
                false => Mark::Dot((x, point.mean), line.colour),
            });
        }
        if !line.name.is_empty() {
            chart.name(clipped(&line.name, MAX_VALUE_CHARS), line.colour);
        }
    }
    notes.extend(method_notes(lines, sweep.repeats));
    TitledChart {
        axis_title: key.name.clone(),
        notes,
        ..TitledChart::new(chart)
    }
}

/// A pasted chart must say for itself what its points rest on.
fn method_notes(lines: &[EstimateLine], repeats: usize) -> Vec<String> {
    let points = || lines.iter().flat_map(|line| &line.points);
    let mut notes = vec![match repeats {
        1 => "Each point is one run.".into(),
        _ => format!("Means of {repeats} runs, with 95% confidence intervals."),
    }];
    if points().flatten().any(|point| point.runs < repeats) {
        notes.push(
            "A ring has fewer runs: the rest are invalid, unfinished or without data.".into(),
        );
    }
    if points().any(Option::is_none) {
        notes.push("A point is missing where no valid run has data.".into());
    }
    if points().flatten().any(|point| point.mean.is_infinite()) {
        notes.push("A point is missing where it falls on an answer that never came.".into());
    }
    notes
}
