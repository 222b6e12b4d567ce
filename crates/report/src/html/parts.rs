//! What the pages are built from.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;

use super::chart::css;
use crate::format::{code_spans, printable};
use crate::render::overview::{count_by_severity, count_fitting, severity};
use crate::render::table::{TextTable, Tone};
use crate::verdict::finding::Finding;

const STYLE: &str = include_str!("style.css");
/// Even if some text escaped its escaping, it could neither run nor fetch anything.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// A phone leaves these out, so that the tail of a distribution stays in sight.
const MINOR_COLUMNS: [&str; 2] = ["count", "p90"];

/// The lines of findings that leave room for the histograms on a laptop's screen.
const MAX_FINDING_LINES: usize = 15;
/// About how many characters a line of a finding holds on that screen.
const LINE_CHARS: usize = 110;

/// A title and the body under it.
pub(super) type Section = (&'static str, Markup);

/// The head, then links to the sections, then the sections.
pub(super) fn page(
    title: &str,
    head: Markup,
    sections: impl IntoIterator<Item = Section>,
) -> String {
    let sections: Vec<_> = sections.into_iter().collect();
    let id = |title: &str| title.to_lowercase().replace(' ', "-");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { (printable(title)) " · lagswarm" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                main {
                    (head)
                    nav { @for (title, _) in &sections { a href={ "#" (id(title)) } { (title) } } }
                    @for (title, body) in &sections {
                        section id=(id(title)) { h2 { (title) } (body) }
                    }
                    footer { "lagswarm " (env!("CARGO_PKG_VERSION")) }
                }
            }
        }
    };
    page.into_string()
}

pub(super) struct Banner<'a> {
    pub(super) tone: Tone,
    pub(super) word: &'a str,
    pub(super) name: &'a str,
    pub(super) line: String,
    /// The worst first. Those that do not fit are counted, and open with a click.
    pub(super) findings: &'a [Finding],
}

impl maud::Render for Banner<'_> {
    fn render(&self) -> Markup {
        let lines = |text: &str| text.chars().count().div_ceil(LINE_CHARS);
        let heights = (self.findings.iter()).map(|it| 1 + lines(&it.text) + lines(&it.advice));
        let shown = count_fitting(heights, MAX_FINDING_LINES).max(1);
        let (shown, rest) = self.findings.split_at(shown.min(self.findings.len()));
        html! {
            header class=(self.tone.as_ref()) {
                h1 { span #verdict { (self.word) } " " (printable(self.name)) }
                p { (with_code(&self.line)) }
                (findings(shown))
                @if !rest.is_empty() {
                    (collapsed(&format!("Also: {}", count_by_severity(rest)), findings(rest)))
                }
            }
        }
    }
}

fn findings(findings: &[Finding]) -> Markup {
    html! {
        @for finding in findings {
            @let (name, tone) = severity(finding);
            .finding.(tone.as_ref()) {
                b { (name) } p.seen { (with_code(&finding.text)) }
                @if !finding.advice.is_empty() {
                    small { "advice" } p.advice { (with_code(&finding.advice)) }
                }
            }
        }
    }
}

/// Sets what stands in backquotes as code.
fn with_code(text: &str) -> Markup {
    html! {
        @for (piece, is_code) in code_spans(&printable(text)) {
            @if is_code { code { (piece) } } @else { (piece) }
        }
    }
}

/// A table without rows gives nothing. A wide one scrolls within the page.
pub(super) fn table(table: &TextTable) -> Markup {
    let title = |column: usize| table.header.get(column).map_or("", String::as_str);
    let is_minor = |column| MINOR_COLUMNS.contains(&title(column));
    let is_nested = table.rows.iter().any(|row| row.depth > 0);
    html! {
        @if !table.rows.is_empty() {
            .scroll tabindex="0" {
                table {
                    thead { tr { @for (column, title) in table.header.iter().enumerate() {
                        th.words[table.is_text(column)].minor[is_minor(column)] { (printable(title)) }
                    } } }
                    tbody { @for row in &table.rows {
                        tr.(row.tone.as_ref()).part[row.depth > 0].whole[is_nested && row.depth == 0] {
                            @for (column, cell) in row.cells.iter().enumerate() {
                                td.words[table.is_text(column)].minor[is_minor(column)] { (cell) }
                            }
                        }
                    } }
                }
            }
        }
    }
}

/// A collapsed block that the reader can open.
pub(super) fn collapsed(summary: &str, body: Markup) -> Markup {
    html! { details { summary { (summary) } (body) } }
}

/// One line of a chart of stacked bars.
pub(super) struct Bar {
    pub(super) name: String,
    /// Each part's length, colour and explanation.
    pub(super) parts: Vec<(f64, RGBColor, String)>,
    pub(super) figure: String,
}

/// The longest bar fills the width.
pub(super) fn bars(bars: &[Bar]) -> Markup {
    let length = |bar: &Bar| bar.parts.iter().map(|part| part.0.max(0.0)).sum::<f64>();
    let longest = bars.iter().map(length).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        .bars { @for bar in bars {
            span { (printable(&bar.name)) }
            div { @for (length, colour, title) in bar.parts.iter().filter(|part| part.0 > 0.0) {
                i title=(printable(title)) style=(format!("width:{:.2}%;background:{}", 100.0 * length / longest, css(*colour))) {}
            } }
            span { (bar.figure) }
        } }
    }
}
