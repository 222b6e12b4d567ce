//! A table of text, which the terminal, Markdown and HTML each draw in their own way.

use unicode_width::UnicodeWidthStr;

use super::format::printable;

#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    pub(crate) header: Vec<String>,
    pub(crate) rows: Vec<Row>,
    /// The columns that hold words, and so stand to the left. The first always does.
    wordy: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Row {
    /// How far it is indented under the row that it is part of.
    pub(crate) depth: usize,
    pub(crate) tone: Tone,
    pub(crate) cells: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Tone {
    #[default]
    Plain,
    Strong,
    Good,
    Warning,
    Bad,
}

impl Tone {
    pub(crate) fn of(passed: bool) -> Self {
        if passed { Self::Good } else { Self::Bad }
    }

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

impl Table {
    pub(crate) fn new<S: Into<String>>(header: impl IntoIterator<Item = S>) -> Self {
        Self {
            header: header.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    pub(crate) fn with_words_in(mut self, columns: impl IntoIterator<Item = usize>) -> Self {
        self.wordy.extend(columns);
        self
    }

    pub(crate) fn is_wordy(&self, column: usize) -> bool {
        column == 0 || self.wordy.contains(&column)
    }

    pub(crate) fn push(
        &mut self,
        depth: usize,
        name: &str,
        rest: impl IntoIterator<Item = String>,
    ) -> &mut Row {
        let cells = std::iter::once(name.to_owned()).chain(rest);
        self.rows.push_mut(Row {
            depth,
            tone: Tone::Plain,
            cells: cells.map(|cell| printable(&cell)).collect(),
        })
    }

    /// Columns padded with spaces.
    pub(crate) fn text(&self, colour: bool) -> String {
        let header = Row {
            depth: 0,
            tone: Tone::Strong,
            cells: self.header.clone(),
        };
        let rows = || std::iter::once(&header).chain(&self.rows);
        let indent = |row: &Row, column| if column == 0 { 2 * row.depth } else { 0 };
        let width_in =
            |row: &Row, column: usize| Some(row.cells.get(column)?.width() + indent(row, column));
        let widest = |column| {
            rows()
                .filter_map(|row| width_in(row, column))
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<_> = (0..self.header.len()).map(widest).collect();
        let line = |row: &Row| {
            let cells = row
                .cells
                .iter()
                .zip(&widths)
                .enumerate()
                .map(|(column, (cell, width))| {
                    let padding = " ".repeat(width - cell.width() - indent(row, column));
                    if self.is_wordy(column) {
                        format!("{cell}{padding}")
                    } else {
                        format!("{padding}{cell}")
                    }
                });
            let line = "  ".repeat(row.depth) + &cells.collect::<Vec<_>>().join("  ");
            row.tone.paint(line.trim_end(), colour) + "\n"
        };
        rows().map(line).collect()
    }
}
