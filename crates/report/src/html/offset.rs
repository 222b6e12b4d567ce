//! The chart of agreement against the shift of the shooter's screen.

use lagswarm_metrics::shifts::{FIRST_SHIFT_MS, LAST_SHIFT_MS, SHIFTS, shift_ms};
use maud::{Markup, html};

use super::axis::ChartAxis;
use super::chart::{self, Chart, FULL_WIDTH, GREY, HALF_WIDTH, MAX_SERIES, Mark, colour};
use crate::analysis::offset::{RewindOffset, evidence};
use crate::format::{offset, round_number};
use crate::report::Report;

const CAPTION: &str = "Verdicts that are right, by shift of the shooter's screen";

/// It is empty if no shot was retraced.
pub(super) fn figure(report: &Report) -> Markup {
    let shifts = |step_ms| ChartAxis::between(FIRST_SHIFT_MS, LAST_SHIFT_MS, step_ms, offset);
    let y = ChartAxis::between(0.0, 100.0, 25.0, |share| {
        format!("{}%", round_number(share))
    });
    let mut chart = Chart::new(shifts(100.0), y);
    chart
        .marks
        .push(Mark::Rule([(0.0, 0.0), (0.0, 100.0)], GREY));
    for (index, (name, measured)) in report.profiles().into_iter().take(MAX_SERIES).enumerate() {
        let counts = measured.shifts.as_deref();
        let Some(curve) = counts.map(evidence).filter(|curve| curve.shots > 0) else {
            continue;
        };
        let share = |at| 100.0 * curve.agreeing(at) as f64 / curve.shots as f64;
        let line: Vec<_> = (0..SHIFTS).map(|at| (shift_ms(at), share(at))).collect();
        let found = RewindOffset::of_measured(measured).ok().map(|it| it.ms);
        let nearest = |ms: f64| {
            let gap = |point: &&(f64, f64)| (point.0 - ms).abs();
            let point = line.iter().min_by(|a, b| gap(a).total_cmp(&gap(b)))?;
            Some(Mark::Dot((ms, point.1), colour(index)))
        };
        chart.marks.extend(found.and_then(nearest));
        chart.add_lines([line], colour(index));
        let found = found.map_or("unknown".into(), offset);
        chart.name(format!("{name}: {found}"), colour(index));
    }
    let wide = chart.svg(CAPTION, FULL_WIDTH, 300);
    chart.x = shifts(200.0);
    let drawings = html! {
        div.wide { (wide) }
        div.narrow { (chart.svg(CAPTION, HALF_WIDTH, 240)) }
    };
    html! { @if !chart.legend.is_empty() {
        p.note {
            "Bots traced shots again against the players of earlier and later moments. "
            "A correct rewind peaks at 0, and one that goes back too little peaks to the right."
        }
        (chart::figure(CAPTION, &chart.legend, drawings))
    } }
}
