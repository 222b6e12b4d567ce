//! Puts a panel under the prompt, and redraws it in place.
//!
//! It uses no raw mode, alternate screen or hidden cursor. So Ctrl-C stays a signal, and however
//! the process ends, even by `kill -9`, there is nothing to restore.

use std::io::{self, Write};

use ratatui::backend::IntoCrossterm;
use ratatui::buffer::{Buffer, Cell};
use ratatui::crossterm::style::ContentStyle;
use ratatui::crossterm::terminal;
use ratatui::layout::Size;
use ratatui::style::{Color, Modifier};
use ratatui::text::Span;

const FALLBACK_SIZE: Size = Size::new(80, 24);

/// The most that a panel may take. The last column would wrap, and the last row holds the cursor.
pub(super) fn available_size() -> Size {
    // On Unix, `size` may start another program. Windows has no `window_size`.
    let size = match cfg!(windows) {
        true => terminal::size().map(Size::from),
        false => terminal::window_size().map(|size| Size::new(size.columns, size.rows)),
    };
    let size = size.ok().filter(|size| size.width > 0 && size.height > 0);
    let size = size.unwrap_or(FALLBACK_SIZE);
    Size::new(size.width - 1, size.height - 1)
}

pub(super) struct InlineTerminal {
    colour: bool,
    /// The width of each row that is on the terminal now.
    shown: Vec<usize>,
}

impl InlineTerminal {
    pub(super) fn new(colour: bool) -> Self {
        Self {
            colour,
            shown: Vec::new(),
        }
    }

    pub(super) fn show(&mut self, panel: &Buffer) {
        let rows = panel.content.chunks(panel.area.width.max(1).into());
        let (rows, widths): (Vec<_>, _) = rows.map(|cells| row_text(cells, self.colour)).unzip();
        self.replace(&rows.concat());
        self.shown = widths;
    }

    /// Erases and draws in one write, so that nothing flickers.
    fn replace(&self, text: &str) {
        // A terminal that has been narrowed wraps the rows that it shows.
        let columns = usize::from(available_size().width) + 1;
        let height = |width: &usize| width.div_ceil(columns).max(1);
        let erase = match self.shown.iter().map(height).sum::<usize>() {
            0 => String::new(),
            rows => format!("\r\x1b[{rows}A\x1b[J"),
        };
        let _ = io::stderr().write_all((erase + text).as_bytes());
    }
}

impl Drop for InlineTerminal {
    fn drop(&mut self) {
        self.replace("");
    }
}

/// A row with its line break, and its width.
pub(super) fn row_text(cells: &[Cell], colour: bool) -> (String, usize) {
    let last = cells.iter().rposition(|cell| cell.symbol() != " ");
    let width = last.map_or(0, |last| last + 1);
    let mut text = String::new();
    let mut covered = 0;
    for run in cells[..width].chunk_by(|a, b| a.style() == b.style()) {
        let mut symbols = String::new();
        for cell in run {
            // A wide character covers the cell after it.
            if covered == 0 {
                symbols += cell.symbol();
                covered = Span::raw(cell.symbol()).width().max(1);
            }
            covered -= 1;
        }
        let is_plain = (run[0].fg, run[0].modifier) == (Color::Reset, Modifier::empty());
        if colour && !is_plain {
            let style: ContentStyle = run[0].style().into_crossterm();
            symbols = style.apply(symbols).to_string();
        }
        text += &symbols;
    }
    (text + "\n", width)
}
