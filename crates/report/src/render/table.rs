//! A table of text, which the terminal, Markdown and HTML each draw in their own way.

use unicode_width::UnicodeWidthStr;

use crate::format::printable;
use crate::verdict::outcome::RunOutcome;

#[derive(Clone, Debug, Default)]
pub(crate) struct TextTable {
    pub(crate) header: Vec<String>,
    pub(crate) rows: Vec<Row>,
    /// The columns that hold words, and so stand to the left. The first always does.
    text_columns: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Row {
    /// How far it is indented under the row that it is part of.
    pub(crate) depth: usize,
    pub(crate) tone: Tone,
    pub(crate) cells: Vec<String>,
}

/// How a row is emphasised. Its name is its class in the style sheet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::AsRefStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Tone {
    #[default]
    Plain,
    Strong,
    Good,
    Warning,
    Bad,
}

impl From<RunOutcome> for Tone {
    fn from(outcome: RunOutcome) -> Self {
        match outcome {
            RunOutcome::Passed => Self::Good,
            RunOutcome::Failed => Self::Bad,
            RunOutcome::Invalid | RunOutcome::Interrupted => Self::Warning,
        }
    }
}

impl Tone {
    /// The text, made printable and, if `colour`, wrapped in this tone's terminal codes.
    pub(crate) fn paint(self, text: &str, colour: bool) -> String {
        let code = match self {
            Self::Strong if colour => "1",
            Self::Good if colour => "32",
            Self::Warning if colour => "33",
            Self::Bad if colour => "31",
            _ => return printable(text),
        };
        format!("\x1b[{code}m{}\x1b[0m", printable(text))
    }
}

impl TextTable {
    pub(crate) fn new<S: Into<String>>(header: impl IntoIterator<Item = S>) -> Self {
        Self {
            header: header.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    pub(crate) fn with_text_in(mut self, columns: impl IntoIterator<Item = usize>) -> Self {
        self.text_columns.extend(columns);
        self
    }

    pub(crate) fn is_text(&self, column: usize) -> bool {
        column == 0 || self.text_columns.contains(&column)
    }

    pub(crate) fn push(&mut self, name: &str, rest: impl IntoIterator<Item = String>) -> &mut Row {
        let row = self.rows.push_mut(Row::default());
        row.cells.push(printable(name));
        row.cells
            .extend(rest.into_iter().map(|cell| printable(&cell)));
        row
    }

    /// Adds a row whose second cell and tone say whether a check passed, if that is known.
    pub(crate) fn push_result<const N: usize>(
        &mut self,
        name: &str,
        passed: Option<bool>,
        rest: [String; N],
    ) {
        let (word, tone) = match passed {
            Some(true) => ("passed", Tone::Good),
            Some(false) => ("FAILED", Tone::Bad),
            None => ("UNDECIDED", Tone::Warning),
        };
        self.push(name, [word.into()].into_iter().chain(rest)).tone = tone;
    }

    /// The table with its columns padded by spaces, or nothing if it has no rows.
    pub(crate) fn text(&self, colour: bool) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let header = Row {
            depth: 0,
            tone: Tone::Strong,
            cells: self.header.clone(),
        };
        let rows = || std::iter::once(&header).chain(&self.rows);
        let indent = |row: &Row, column| if column == 0 { 2 * row.depth } else { 0 };
        let width_in =
            |row: &Row, column: usize| Some(row.cells.get(column)?.width() + indent(row, column));
        let widest = |column| rows().filter_map(|row| width_in(row, column)).max();
        let widths: Vec<_> = (0..self.header.len()).filter_map(widest).collect();
        let line = |row: &Row| {
            let mut line = "  ".repeat(row.depth);
            for (column, (cell, width)) in row.cells.iter().zip(&widths).enumerate() {
                let padding = " ".repeat(width - cell.width() - indent(row, column));
                line += &match self.is_text(column) {
                    true => format!("{cell}{padding}  "),
                    false => format!("{padding}{cell}  "),
                };
            }
            row.tone.paint(line.trim_end(), colour) + "\n"
        };
        rows().map(line).collect()
    }
}
