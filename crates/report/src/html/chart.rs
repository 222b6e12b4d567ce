//! Draws charts as SVG.

use maud::{Markup, PreEscaped, html};
use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::ChartAxis;
use crate::format::printable;

/// Plotters draws on whole pixels, so it is given several for each of the page's.
pub(super) const SUBPIXELS: u32 = 3;
/// The width of a chart that takes half the page, or all of a phone.
pub(super) const HALF_WIDTH: u32 = 520;
pub(super) const FULL_WIDTH: u32 = 1080;

// The style sheet knows these two by their value, and changes them for a dark screen.
pub(super) const TEXT: RGBColor = RGBColor(0x66, 0x70, 0x85);
const GRID: RGBColor = RGBColor(0xE4, 0xE7, 0xEC);

pub(super) const BLUE: RGBColor = RGBColor(0x3B, 0x82, 0xF6);
pub(super) const ORANGE: RGBColor = RGBColor(0xF5, 0x8A, 0x1F);
pub(super) const TEAL: RGBColor = RGBColor(0x14, 0xB8, 0xA6);
pub(super) const VIOLET: RGBColor = RGBColor(0x9B, 0x6B, 0xF2);
pub(super) const PINK: RGBColor = RGBColor(0xEC, 0x5F, 0xA3);
pub(super) const GREY: RGBColor = RGBColor(0x8A, 0x94, 0xA6);
pub(super) const RED: RGBColor = RGBColor(0xE5, 0x48, 0x4D);
const PALETTE: [RGBColor; 12] = [
    BLUE,
    ORANGE,
    TEAL,
    VIOLET,
    PINK,
    RGBColor(0x84, 0xB8, 0x18),
    RGBColor(0xD4, 0xB1, 0x06),
    RGBColor(0x38, 0xC4, 0xF0),
    RGBColor(0xB0, 0x6A, 0x45),
    RGBColor(0x4F, 0x56, 0xC9),
    RGBColor(0x2E, 0x8B, 0x57),
    GREY,
];
/// More series than this could not be told apart.
pub(super) const MAX_SERIES: usize = PALETTE.len();

pub(super) type ChartPoint = (f64, f64);
pub(super) type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub(super) type DrawResult = Result<(), DrawingAreaErrorKind<std::io::Error>>;

pub(super) fn colour(index: usize) -> RGBColor {
    PALETTE[index % PALETTE.len()]
}

pub(super) fn css(colour: RGBColor) -> String {
    format!("#{:02x}{:02x}{:02x}", colour.0, colour.1, colour.2)
}

#[derive(Clone, Debug)]
pub(super) enum Mark {
    Line(Vec<ChartPoint>, RGBColor),
    /// A thinner, paler line: a median beside its p99.
    Faint(Vec<ChartPoint>, RGBColor),
    Dot(ChartPoint, RGBColor),
    /// A hollow dot.
    Ring(ChartPoint, RGBColor),
    /// An upright bar at an x, between two heights.
    ErrorBar(f64, [f64; 2], RGBColor),
    /// A closed outline, filled at this opacity.
    Area(Vec<ChartPoint>, RGBColor, f64),
    /// A dashed line, for a limit or a boundary.
    Rule([ChartPoint; 2], RGBColor),
    /// A label below and to the right of a point.
    Note(ChartPoint, String),
}

#[derive(Clone, Debug)]
pub(super) struct Chart {
    pub(super) x: ChartAxis,
    pub(super) y: ChartAxis,
    pub(super) marks: Vec<Mark>,
    pub(super) legend: Vec<(String, RGBColor)>,
}

impl Chart {
    pub(super) fn new(x: ChartAxis, y: ChartAxis) -> Self {
        Self {
            x,
            y,
            marks: Vec::new(),
            legend: Vec::new(),
        }
    }

    pub(super) fn add_lines(
        &mut self,
        lines: impl IntoIterator<Item = Vec<ChartPoint>>,
        colour: RGBColor,
    ) {
        let marks = lines.into_iter().map(|line| Mark::Line(line, colour));
        self.marks.extend(marks);
    }

    pub(super) fn name(&mut self, name: impl Into<String>, colour: RGBColor) {
        self.legend.push((name.into(), colour));
    }

    /// The chart at half the page's width, under its caption and legend.
    pub(super) fn figure(&self, caption: &str) -> Markup {
        figure(caption, &self.legend, self.svg(caption, HALF_WIDTH, 240))
    }

    pub(super) fn svg(&self, description: &str, width: u32, height: u32) -> Markup {
        draw_svg(description, (width, height), |canvas| self.draw(canvas))
    }

    pub(super) fn draw(&self, canvas: &Canvas<'_>) -> DrawResult {
        let mut chart = ChartBuilder::on(canvas)
            .margin_top(9 * SUBPIXELS)
            .margin_right(28 * SUBPIXELS)
            .y_label_area_size(if self.y.has_labels() { 70 } else { 28 } * SUBPIXELS)
            .x_label_area_size(if self.x.has_labels() { 28 } else { 9 } * SUBPIXELS)
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        let font = ("sans-serif", 15 * SUBPIXELS).into_font().color(&TEXT);
        chart
            .configure_mesh()
            .bold_line_style(GRID.stroke_width(SUBPIXELS))
            .axis_style(TRANSPARENT)
            .set_all_tick_mark_size(4 * SUBPIXELS)
            .label_style(font.clone())
            .draw()?;
        let plot = chart.plotting_area();
        for mark in &self.marks {
            match mark {
                Mark::Line(points, colour) | Mark::Faint(points, colour) if points.len() == 1 => {
                    plot.draw(&Circle::new(points[0], 2 * SUBPIXELS, colour.filled()))?;
                }
                Mark::Line(points, colour) => {
                    let style = colour.stroke_width(2 * SUBPIXELS);
                    plot.draw(&PathElement::new(points.clone(), style))?;
                }
                Mark::Faint(points, colour) => {
                    let style = colour.mix(0.55).stroke_width(SUBPIXELS);
                    plot.draw(&PathElement::new(points.clone(), style))?;
                }
                Mark::Dot(at, colour) => {
                    plot.draw(&Circle::new(*at, 4 * SUBPIXELS, colour.filled()))?
                }
                Mark::Ring(at, colour) => {
                    let style = colour.stroke_width(SUBPIXELS + 1);
                    plot.draw(&Circle::new(*at, 6 * SUBPIXELS, style))?
                }
                Mark::ErrorBar(x, [low, high], colour) => {
                    let style = colour.stroke_width(SUBPIXELS + 1);
                    plot.draw(&PathElement::new([(*x, *low), (*x, *high)], style))?;
                    let half = 4 * SUBPIXELS as i32;
                    for end in [*low, *high] {
                        let cap = PathElement::new([(-half, 0), (half, 0)], style);
                        plot.draw(&(EmptyElement::at((*x, end)) + cap))?;
                    }
                }
                Mark::Area(points, colour, opacity) => {
                    plot.draw(&Polygon::new(points.clone(), colour.mix(*opacity)))?;
                }
                Mark::Rule(ends, colour) => {
                    let (dash, style) = (5 * SUBPIXELS, colour.stroke_width(SUBPIXELS));
                    plot.draw(&DashedPathElement::new(*ends, dash, dash, style))?;
                }
                Mark::Note(at, text) => {
                    let font = font.pos(Pos::new(HPos::Left, VPos::Top));
                    let inset = 4 * SUBPIXELS as i32;
                    let text = Text::new(printable(text), (inset, inset), font);
                    plot.draw(&(EmptyElement::at(*at) + text))?;
                }
            }
        }
        Ok(())
    }
}

/// An SVG that stretches to the width it is given.
pub(super) fn draw_svg(
    description: &str,
    (width, height): (u32, u32),
    draw: impl FnOnce(&Canvas<'_>) -> DrawResult,
) -> Markup {
    let mut svg = String::new();
    let canvas = SVGBackend::with_string(&mut svg, (width * SUBPIXELS, height * SUBPIXELS))
        .into_drawing_area();
    let drawn = draw(&canvas).and_then(|()| canvas.present());
    drop(canvas);
    html! {
        @match drawn {
            Ok(()) => .chart role="img" aria-label=(description) { (PreEscaped(svg)) },
            Err(error) => p.note { "This chart could not be drawn: " (error.to_string()) },
        }
    }
}

pub(super) fn figure(caption: &str, entries: &[(String, RGBColor)], body: Markup) -> Markup {
    html! { figure { figcaption { b { (printable(caption)) } (legend(entries)) } (body) } }
}

pub(super) fn legend(entries: &[(String, RGBColor)]) -> Markup {
    html! {
        span.legend {
            @for (name, colour) in entries {
                span { i style={ "background:" (css(*colour)) } {} (printable(name)) }
            }
        }
    }
}
