//! The page of a gate.

use maud::{Markup, html};

use super::axis::{ChartAxis, label_of};
use super::chart::{BLUE, Chart, GREY, Mark, RED};
use super::parts::{self, Banner, table};
use crate::compare::comparison::SIDES;
use crate::compare::gate::Gate;
use crate::compare::gate_figure::GateFigure;
use crate::format::or_none;
use crate::render::table::TextTable;
use crate::threshold::quantity::Unit;

impl Gate {
    /// The result as a page, which links to each round's reports.
    pub fn page(&self) -> String {
        let (word, findings) = (self.verdict().name(), self.findings());
        let banner = Banner {
            tone: self.tone(),
            word,
            name: &self.name,
            line: format!("{}, with both builds side by side.", self.conditions()),
            findings: &findings,
        };
        let figures = html! {
            (table(&self.figure_table()))
            .pair { @for figure in &self.figures { (chart(figure, self.judged_rounds())) } }
        };
        let rounds = html! {
            p.note { "A trimmed mean leaves out samples of over three times the usual length, which a busy machine causes." }
            @for figure in &self.figures { (table(&round_table(figure))) }
            @for (side, name) in SIDES.iter().enumerate() {
                p { "Reports " (name) ":" @for round in 0..self.rounds() {
                    " " a href={ (Self::folder_of(round, side)) "/report.html" } { (round + 1) }
                } }
            }
        };
        let sections = [("Figures", figures), ("Rounds", rounds)];
        parts::page(
            &format!("{}: {word}", self.name),
            html! { (banner) },
            sections,
        )
    }
}

fn round_table(figure: &GateFigure) -> TextTable {
    let limit = &figure.limit;
    let mut table = TextTable::new([&limit.figure, SIDES[0], SIDES[1], "change", "trimmed"]);
    for (index, round) in figure.rounds.iter().enumerate() {
        let value = |side: usize| or_none(*round, |it| limit.unit.show_range(it.values[side]));
        let changes = [GateFigure::change_in, GateFigure::trimmed_change_in];
        let [whole, trimmed] =
            changes.map(|of| or_none(round.and_then(|it| of(figure, &it)), |it| limit.show(it)));
        let cells = [value(0), value(1), whole, trimmed];
        table.push(&format!("round {}", index + 1), cells);
    }
    table
}

/// Each round's change, and how the interval closed in.
fn chart(figure: &GateFigure, judged_rounds: usize) -> Markup {
    let limit = &figure.limit;
    let rounds = figure.rounds.iter().zip(1..);
    let dots =
        rounds.filter_map(|(it, number)| Some((f64::from(number), figure.change_in(&(*it)?)?)));
    let dots: Vec<_> = dots.filter(|dot| dot.1.is_finite()).collect();
    let looks = (2..=judged_rounds).step_by(2);
    let bars = looks.filter_map(|count| Some((count as f64, figure.estimate(count).interval?)));
    let bars: Vec<_> = bars.collect();

    let last = bars.last().into_iter().flat_map(|bar| bar.1);
    let shown = (dots.iter().map(|dot| dot.1).chain(last)).chain([0.0, limit.amount * 1.2]);
    let finite = shown.filter(|it| it.is_finite());
    let (least, most) = finite.fold((0.0, 0.0), |(a, b), it| (it.min(a), it.max(b)));
    let unit = if limit.is_relative {
        Unit::Fraction
    } else {
        limit.unit
    };
    let y = ChartAxis::spanning(least, most, label_of(unit));
    let mut chart = Chart::new(ChartAxis::counting(figure.rounds.len() as f64), y);
    for (count, ends) in bars {
        let [low, high] = ends.map(|end| end.clamp(chart.y.low, chart.y.high));
        let (left, right) = (count - 0.2, count + 0.2);
        let corners = vec![(left, low), (right, low), (right, high), (left, high)];
        chart.marks.push(Mark::Area(corners, BLUE, 0.45));
    }
    let ends = [chart.x.low, chart.x.high].map(|x| (x, limit.amount));
    chart.marks.push(Mark::Rule(ends, RED));
    (chart.marks).extend(dots.into_iter().map(|dot| Mark::Dot(dot, GREY)));
    chart.name("whole round", GREY);
    chart.name("interval", BLUE);
    chart.name("limit", RED);
    chart.figure(&format!("Change in {}, by round", limit.figure))
}
