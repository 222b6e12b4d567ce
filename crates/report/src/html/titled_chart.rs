//! A chart with all its words, for a page and as an SVG file that stands alone.

use maud::{Markup, html};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::chart::{Canvas, Chart, DrawResult, HALF_WIDTH, SUBPIXELS, TEXT, legend};
use crate::format::{clipped, printable};
use crate::layout::SWEEP_CHARTS;

const FILE_WIDTH: u32 = 680;
const PLOT_HEIGHT: u32 = 300;
const MARGIN: u32 = 20;
const LINE_HEIGHT: u32 = 20;
/// About how many characters fit in a line of the file, and how wide each is in a wide font.
const LINE_CHARS: usize = 82;
const CHAR_WIDTH: u32 = 8;
const TITLE_CHARS: usize = 62;
const MAX_STEM_CHARS: usize = 100;
const INK: RGBColor = RGBColor(0x1A, 0x22, 0x33);

pub(crate) struct TitledChart {
    pub(super) chart: Chart,
    /// The file's name is made from it.
    pub(super) file_stem: String,
    pub(super) title: String,
    pub(super) subtitle: String,
    pub(super) legend_title: String,
    pub(super) axis_title: String,
    pub(super) notes: Vec<String>,
}

/// A piece of the file's text, at its left edge and its line.
struct PlacedText {
    left: u32,
    line: u32,
    text: String,
    /// The colour of the line that it names.
    swatch: Option<RGBColor>,
}

impl TitledChart {
    pub(super) fn new(chart: Chart) -> Self {
        Self {
            chart,
            file_stem: String::new(),
            title: String::new(),
            subtitle: String::new(),
            legend_title: String::new(),
            axis_title: String::new(),
            notes: Vec::new(),
        }
    }

    /// Where its file goes, within the sweep's folder. Stems that differ give different names.
    pub(crate) fn path(&self) -> String {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let words = self.file_stem.split(|c| !is_plain(c));
        let mut name = Vec::from_iter(words).join("-").replace("--", "-");
        name.truncate(MAX_STEM_CHARS);
        if name != self.file_stem {
            let bytes = self.file_stem.bytes().map(u64::from);
            name += &format!("-{:08x}", bytes.fold(0, lagswarm_base::seed::derive) as u32);
        }
        format!("{SWEEP_CHARTS}/{name}.svg")
    }

    pub(super) fn figure(&self) -> Markup {
        html! {
            figure.titled {
                figcaption {
                    b { (printable(&self.title)) }
                    div { (printable(&self.subtitle)) }
                    div { span.legend { (printable(&self.legend_title)) " " } (legend(&self.chart.legend)) }
                }
                (self.chart.svg(&printable(&self.title), HALF_WIDTH, 260))
                small.axis-title { (printable(&self.axis_title)) }
                small { (printable(&self.notes.join(" "))) " " a href=(self.path()) { "SVG file" } }
            }
        }
    }

    /// The chart on a white ground, with no need of a style sheet.
    pub(crate) fn svg_file(&self) -> String {
        let mut texts = Vec::new();
        let mut line = 1;
        add_paragraph(&mut texts, &mut line, &self.subtitle);
        self.add_legend(&mut texts, &mut line);
        let plot_line = line;
        line += PLOT_HEIGHT / LINE_HEIGHT + 1;
        for note in &self.notes {
            add_paragraph(&mut texts, &mut line, note);
        }
        let height = 2 * MARGIN + line * LINE_HEIGHT;
        let drawn = (FILE_WIDTH * SUBPIXELS, height * SUBPIXELS);
        let mut svg = String::new();
        let canvas = SVGBackend::with_string(&mut svg, drawn).into_drawing_area();
        (self.draw(&canvas, &texts, plot_line)).expect("it is drawn into memory");
        drop(canvas);
        let size = |(width, height)| format!(r#"width="{width}" height="{height}""#);
        svg.replacen(&size(drawn), &size((FILE_WIDTH, height)), 1)
    }

    fn add_legend(&self, texts: &mut Vec<PlacedText>, line: &mut u32) {
        let entries = self.chart.legend.iter().map(|it| (&it.0, Some(it.1)));
        let mut left = 0;
        for (text, swatch) in [(&self.legend_title, None)].into_iter().chain(entries) {
            let text = clipped(&printable(text), LINE_CHARS - 4);
            if text.is_empty() {
                continue;
            }
            let width = (text.chars().count() as u32 + swatch.map_or(0, |_| 4)) * CHAR_WIDTH;
            if left > 0 && left + width > FILE_WIDTH - 2 * MARGIN {
                (left, *line) = (0, *line + 1);
            }
            texts.push(PlacedText {
                left,
                line: *line,
                text,
                swatch,
            });
            left += width;
        }
        *line += u32::from(left > 0);
    }

    fn draw(&self, canvas: &Canvas<'_>, texts: &[PlacedText], plot_line: u32) -> DrawResult {
        let scaled = |pixels: u32| (pixels * SUBPIXELS) as i32;
        let at =
            |left: u32, line: u32| (scaled(MARGIN + left), scaled(MARGIN + line * LINE_HEIGHT));
        let font = |size: u32, colour, anchor| {
            let font = ("sans-serif", size * SUBPIXELS).into_font();
            font.color(colour).pos(Pos::new(anchor, VPos::Center))
        };
        canvas.fill(&WHITE)?;
        let title = clipped(&printable(&self.title), TITLE_CHARS);
        canvas.draw_text(&title, &font(21, &INK, HPos::Left), at(0, 0))?;
        for placed in texts {
            let (mut x, y) = at(placed.left, placed.line);
            let y = y + scaled(LINE_HEIGHT / 4);
            if let Some(colour) = placed.swatch {
                canvas.draw(&Circle::new((x + scaled(5), y), scaled(5), colour.filled()))?;
                x += scaled(14);
            }
            canvas.draw_text(&placed.text, &font(16, &TEXT, HPos::Left), (x, y))?;
        }
        let size = (scaled(FILE_WIDTH), scaled(PLOT_HEIGHT));
        let plot = canvas.clone().shrink((0, at(0, plot_line).1), size);
        self.chart.draw(&plot)?;
        let below = at(FILE_WIDTH / 2, plot_line + PLOT_HEIGHT / LINE_HEIGHT);
        let axis_title = clipped(&printable(&self.axis_title), TITLE_CHARS);
        canvas.draw_text(&axis_title, &font(16, &INK, HPos::Center), below)?;
        canvas.present()
    }
}

fn add_paragraph(texts: &mut Vec<PlacedText>, line: &mut u32, text: &str) {
    let text = printable(text);
    let lines = textwrap::wrap(&text, LINE_CHARS).into_iter();
    for text in lines.filter(|text| !text.is_empty()) {
        texts.push(PlacedText {
            left: 0,
            line: *line,
            text: text.into(),
            swatch: None,
        });
        *line += 1;
    }
}
