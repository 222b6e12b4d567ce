//! The summary on a terminal: the verdict, the findings, the headline figures and two histograms.
//!
//! Without its details it has at most [`MAX_ROWS`] rows, whatever the run. Every part but the
//! findings and the thresholds has a bounded height, and those two share the rows that are left.

use textwrap::core::display_width;
use textwrap::{Options, WordSplitter};
use unicode_truncate::{Alignment, UnicodeTruncateStr};

use super::overview::{self, HeadlineFigure, count_by_severity, count_fitting};
use super::table::Tone;
use super::{bars, details, sections};
use crate::format::{clipped, printable};
use crate::layout::PAGE;
use crate::report::Report;
use crate::threshold::monitor::ThresholdResult;
use crate::verdict::finding::Finding;

const MAX_ROWS: usize = 40;
/// A line that filled the 80th column would leave an empty row on some terminals.
const WIDTH: usize = 79;
const MAX_VERDICT_ROWS: usize = 2;
const MAX_TEXT_ROWS: usize = 5;
const MAX_ADVICE_ROWS: usize = 3;
const MAX_THRESHOLD_ROWS: usize = 2;
const MAX_PATH_ROWS: usize = 3;
const MAX_RUN_NAME_WIDTH: usize = 55;
const MAX_FIGURE_NAME_WIDTH: usize = 26;

/// How to write the summary for a terminal.
#[derive(Clone, Copy, Debug, Default)]
pub struct SummaryStyle {
    /// Whether to use colours.
    pub colour: bool,
    /// Whether to break lines between words. In a log, whole sentences are easier to search for.
    pub wraps: bool,
    /// Whether to shorten nothing, and to add every table.
    pub details: bool,
}

impl Report {
    /// The summary for a terminal. It opens with the verdict, and ends with the run's folder.
    pub fn terminal(&self, style: SummaryStyle) -> String {
        let (verdict, figures) = (verdict(self, style), figures(self, style));
        let (histograms, footer) = (bars::histograms(self, style.colour), footer(self, style));
        // There is an empty row after each of these but the footer, and after the findings.
        let fixed = [&verdict, &figures, &histograms, &footer].map(|part| rows(part) + 1);
        let room = style.limit(MAX_ROWS).saturating_sub(fixed.iter().sum());
        // The thresholds keep one row, in which to say that they were left out.
        let kept = usize::from(!self.thresholds.is_empty());
        let findings = findings(self, style, room.saturating_sub(kept));
        let figures = figures + &thresholds(self, style, room.saturating_sub(rows(&findings)));
        let mut parts = vec![verdict.clone(), findings, figures, histograms];
        if style.details {
            // The tables push the verdict off the screen, so it is given again.
            parts.extend([details::tables(self, style.colour), verdict]);
        }
        parts.push(footer);
        sections::join(parts)
    }
}

impl SummaryStyle {
    fn limit(self, short: usize) -> usize {
        if self.details { usize::MAX } else { short }
    }

    /// A label and a text, whose further lines are indented past the label.
    fn paragraph(self, (label, tone): (&str, Tone), text: &str, max_rows: usize) -> String {
        let (text, indent) = (printable(text), label.len() + 1);
        let width = WIDTH - indent;
        // A flag or a key must not be split at its hyphens.
        let options = Options::new(width).word_splitter(WordSplitter::NoHyphenation);
        let mut lines = textwrap::wrap(&text, options);
        let is_cut = lines.len() > self.limit(max_rows);
        if is_cut {
            let rest = lines.split_off(max_rows - 1).join(" ");
            lines.push(clipped(&rest, width).into());
        }
        let is_shorter_whole = indent + display_width(&text) <= lines.len() * WIDTH;
        let label = tone.paint(label, self.colour);
        match self.wraps || is_cut || !is_shorter_whole {
            true => format!("{label} {}\n", lines.join(&format!("\n{:indent$}", ""))),
            false => format!("{label} {text}\n"),
        }
    }
}

/// The rows that a text takes, once the terminal has broken its long lines.
fn rows(text: &str) -> usize {
    let rows = |line| display_width(line).div_ceil(WIDTH).max(1);
    text.lines().map(rows).sum()
}

/// As many of the first items as fit in `room`, then a line about those from the given index on.
fn fit(items: Vec<String>, room: usize, describe_rest: impl Fn(usize) -> String) -> String {
    let fitting = |room| count_fitting(items.iter().map(|item| rows(item)), room);
    if fitting(room) == items.len() {
        return items.concat();
    }
    let shown = fitting(room.saturating_sub(1));
    items[..shown].concat() + &format!("     not shown: {}\n", describe_rest(shown))
}

fn verdict(report: &Report, style: SummaryStyle) -> String {
    let (word, tone) = overview::verdict(report);
    let name = clipped(
        &printable(&report.info.name),
        style.limit(MAX_RUN_NAME_WIDTH),
    );
    let text = format!("{name}: {}", sections::conditions(report));
    let label = word.to_uppercase() + " ";
    style.paragraph((&label, tone), &text, MAX_VERDICT_ROWS)
}

fn findings(report: &Report, style: SummaryStyle, room: usize) -> String {
    let item = |finding: &Finding| {
        let (name, tone) = overview::severity(finding);
        let label = format!("{name:>7}:");
        let mut item = style.paragraph((&label, tone), &finding.text, MAX_TEXT_ROWS);
        if !finding.advice.is_empty() {
            item += &style.paragraph((" advice:", Tone::Strong), &finding.advice, MAX_ADVICE_ROWS);
        }
        item
    };
    let findings = report.findings();
    let rest = |from| count_by_severity(&findings[from..]);
    fit(findings.iter().map(item).collect(), room, rest)
}

fn figures(report: &Report, style: SummaryStyle) -> String {
    let mut figures = overview::figures(report);
    for figure in &mut figures {
        figure.name = clipped(&printable(&figure.name), style.limit(MAX_FIGURE_NAME_WIDTH));
    }
    let widest = |cell: fn(&HeadlineFigure) -> &str| {
        let widths = figures.iter().map(|figure| display_width(cell(figure)));
        widths.max().unwrap_or(0)
    };
    let (names, values) = (widest(|it| &it.name), widest(|it| &it.value));
    let line = |figure: &HeadlineFigure| {
        let name = figure.name.unicode_pad(names, Alignment::Left, false);
        let value = Tone::Strong.paint(&format!("{:>values$}", figure.value), style.colour);
        let room = WIDTH.saturating_sub(names + values + 4);
        let remark = clipped(&figure.remark, style.limit(room));
        let remark = figure.tone.paint(&remark, style.colour);
        format!("{name}  {value}  {remark}\n")
    };
    figures.iter().map(line).collect()
}

fn thresholds(report: &Report, style: SummaryStyle, room: usize) -> String {
    let item = |judged: &&ThresholdResult| {
        let label = match judged.passed {
            _ if judged.is_undecided => ("  unsure", Tone::Warning),
            true => ("  passed", Tone::Good),
            false => ("  FAILED", Tone::Bad),
        };
        let text = format!("{}: {}", judged.text, judged.finding);
        style.paragraph(label, &text, MAX_THRESHOLD_ROWS)
    };
    let all = overview::thresholds(report);
    let rest = |from: usize| {
        let failed = all[from..].iter().filter(|judged| !judged.passed).count();
        format!(
            "{failed} that failed, {} that passed",
            all.len() - from - failed
        )
    };
    fit(all.iter().map(item).collect(), room, rest)
}

fn footer(report: &Report, style: SummaryStyle) -> String {
    let lines = [
        (report.info.is_virtual).then(|| sections::VIRTUAL.into()),
        (!style.details).then(|| "Add --details to `run` or `report` for every table.".into()),
        (report.is_rendered).then(|| format!("Report:  {}", report.dir.join(PAGE).display())),
        Some(format!("Results: {}", report.dir.display())),
    ];
    // A path is left for the terminal to break, so that it can be copied whole.
    let line = |line: String| clipped(&printable(&line), style.limit(MAX_PATH_ROWS * WIDTH)) + "\n";
    lines.into_iter().flatten().map(line).collect()
}
