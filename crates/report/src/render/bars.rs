//! The summary's two histograms on a terminal: the main latency, and the tick beside it.

use lagswarm_metrics::Samples;
use lagswarm_metrics::names::TICK;
use unicode_truncate::{Alignment, UnicodeTruncateStr};

use super::histogram::low_end;
use super::table::Tone;
use crate::format::{clipped, counted, percent, printable, round_time, time_between};
use crate::report::Report;

/// The columns of each histogram. Two more lie between them.
const WIDTHS: [usize; 2] = [35, 42];
/// Where the tick's histogram is cut, in percent of the budget.
const BUDGET_STEPS: [u64; 6] = [1, 5, 10, 25, 50, 100];
const LOG_STEPS: u32 = 7;

/// A bar's label, and the most nanoseconds that it holds.
type BarLimit = (String, u64);

/// A title and at most seven bars for each histogram, in 79 columns.
pub(super) fn histograms(report: &Report, colour: bool) -> String {
    let latency = report.latencies().first().copied();
    let latency = latency.and_then(|name| Some((name, report.metric(name)?)));
    let left = match latency {
        Some((name, samples)) => histogram(name, samples, &log_limits(samples), WIDTHS[0]),
        None => vec!["latency: no samples".into()],
    };
    let right = match report.metric(TICK) {
        Some(tick) if !tick.has_shape() => vec!["tick time: only the mean is known".into()],
        Some(tick) if tick.is_coarse() => coarse_histogram("tick time", tick, WIDTHS[1]),
        Some(tick) => {
            let budget = report.totals.tick_budget_ns;
            let limits = budget.map_or_else(|| log_limits(tick), budget_limits);
            histogram("tick time", tick, &limits, WIDTHS[1])
        }
        None => vec!["tick time: unavailable".into()],
    };
    let line = |row: usize| {
        let [left, right] = [&left, &right].map(|side| side.get(row).map_or("", String::as_str));
        let left = left.unicode_pad(WIDTHS[0], Alignment::Left, true);
        let tone = if row == 0 { Tone::Strong } else { Tone::Plain };
        tone.paint(format!("{left}  {right}").trim_end(), colour) + "\n"
    };
    (0..left.len().max(right.len())).map(line).collect()
}

fn budget_limits(budget: u64) -> Vec<BarLimit> {
    let limits = BUDGET_STEPS.map(|step| {
        let limit = budget.saturating_mul(step) / 100;
        (format!("to {step}% ({})", round_time(limit as f64)), limit)
    });
    [&limits[..], &[("over budget".into(), u64::MAX)]].concat()
}

/// Equal steps on a logarithmic scale, each rounded up to two digits.
fn log_limits(samples: &Samples) -> Vec<BarLimit> {
    let [low, high] = [low_end(samples), samples.max()].map(|end| end.unwrap_or(0.0).max(1.0));
    let limit = |step: u32| {
        let exact = high * (low / high).powf(f64::from(step) / f64::from(LOG_STEPS));
        let exact = exact.ceil() as u64;
        let limit = exact.next_multiple_of(10_u64.pow(exact.ilog10().saturating_sub(1)));
        (format!("to {}", round_time(limit as f64)), limit)
    };
    let mut limits: Vec<_> = (0..LOG_STEPS).rev().map(limit).collect();
    limits.dedup();
    limits
}

fn histogram(name: &str, samples: &Samples, limits: &[BarLimit], width: usize) -> Vec<String> {
    let total = samples.count();
    let mut left = total;
    let share = |&(_, limit): &BarLimit| {
        let over = samples.count_over(limit);
        std::mem::replace(&mut left, over).saturating_sub(over) as f64 / total as f64
    };
    let labels = limits.iter().map(|limit| limit.0.clone());
    draw(
        name,
        total,
        labels.zip(limits.iter().map(share)).collect(),
        width,
    )
}

/// A bar for each range, or for several in a row if there are many. Ranges may overlap.
fn coarse_histogram(name: &str, samples: &Samples, width: usize) -> Vec<String> {
    let exact = (samples.pairs().iter()).map(|&(nanos, count)| ([nanos as f64; 2], count));
    let coarse = samples.ranges().iter().map(|it| (it.0.ends(), it.1));
    let mut ranges: Vec<_> = coarse.chain(exact).collect();
    ranges.sort_by(|a, b| a.0[0].total_cmp(&b.0[0]));
    let bars = ranges
        .chunks(ranges.len().div_ceil(LOG_STEPS as usize))
        .map(|group| {
            let high = group.iter().map(|range| range.0[1]).fold(0.0, f64::max);
            let count: f64 = group.iter().map(|range| range.1 as f64).sum();
            (
                time_between([group[0].0[0], high]),
                count / samples.count() as f64,
            )
        });
    draw(name, samples.count(), bars.collect(), width)
}

/// Each bar is a label and a share.
fn draw(name: &str, total: u64, bars: Vec<(String, f64)>, width: usize) -> Vec<String> {
    let (labels, shares): (Vec<_>, Vec<_>) = bars.into_iter().unzip();
    let longest = shares.iter().copied().fold(0.0, f64::max);
    let label_widths = labels.iter().map(|label| label.chars().count());
    let label_width = label_widths.max().unwrap_or(0);
    let share_widths = shares.iter().map(|&share| percent(share).len());
    let share_width = share_widths.max().unwrap_or(0) + 1;
    let room = width.saturating_sub(label_width + share_width + 2);
    let bar = |(label, share): (&String, f64)| {
        let bar = match (share / longest * room as f64).round() as usize {
            0 if share > 0.0 => "▏".into(),
            cells => "█".repeat(cells),
        };
        let share = percent(share);
        format!("{label:<label_width$} {share:>share_width$} {bar}")
    };
    let title = format!("{}, {}", printable(name), counted(total, "sample"));
    let bars = labels.iter().zip(shares).map(bar);
    let title = clipped(&title, width);
    std::iter::once(title).chain(bars).collect()
}
