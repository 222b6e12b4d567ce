//! A CSV file of accounts, as people and spreadsheets write it.

use std::cmp::Reverse;
use std::iter;

use csv_core::{ReadFieldResult, ReaderBuilder};

use crate::config::JsonConfig;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// A title or a note may stand above the header, within this many rows.
const MAX_ROWS_ABOVE: usize = 20;

/// Returns each account's values for `columns`, which are the ones that templates use.
pub(crate) fn load(
    config: &JsonConfig,
    columns: Option<Vec<String>>,
    bots: u32,
) -> Result<Vec<Vec<String>>, String> {
    let (Some(text), Some(columns)) = (&config.accounts, columns) else {
        return Ok(Vec::new());
    };
    if columns.is_empty() {
        return Err("no template uses it; write {{account.COLUMN}} where a value belongs".into());
    }
    let rows = parse(text, &columns)?;
    match rows.len() {
        0 => Err("the file has no rows below its header".into()),
        count if count < bots as usize && !config.share_accounts => Err(format!(
            "the file has {count} accounts for {bots} bots; add more, or set share_accounts = true"
        )),
        _ => Ok(rows),
    }
}

/// Returns the rows that are not blank, each with its offset in `text`.
///
/// The `csv` crate can only trim all cells or none. Its core reads one cell at a time, which lets
/// us drop the spaces around a cell and keep those inside its quotes.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, Vec<String>)> {
    let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
    let (mut rest, mut buffer) = (text, vec![0; text.len()]);
    let rows = iter::from_fn(move || {
        rest = rest.trim_start_matches('\n');
        let (offset, mut cells) = (text.len() - rest.len(), Vec::new());
        if rest.is_empty() {
            return None;
        }
        loop {
            let (result, read, written) = reader.read_field(rest.as_bytes(), &mut buffer);
            let has_terminator = matches!(result, ReadFieldResult::Field { .. });
            let source = &rest[..read.saturating_sub(has_terminator.into())];
            let cell = String::from_utf8_lossy(&buffer[..written]);
            let padding = &source[source.trim_end().len()..];
            cells.push(match source.starts_with('"') {
                true => cell.strip_suffix(padding).unwrap_or(&cell).into(),
                false => cell.trim().into(),
            });
            rest = &rest[read..];
            if result != (ReadFieldResult::Field { record_end: false }) {
                return Some((offset, cells));
            }
            // The space in `a, "b"` would hide the quotes from the reader.
            rest = rest.trim_start_matches(' ');
        }
    });
    rows.filter(|(_, cells)| !is_blank(cells))
}

fn is_blank(cells: &[String]) -> bool {
    cells.iter().all(|cell| cell.trim().is_empty())
}

/// `User Name`, `user_name` and `username` are one name.
fn simplified(name: &str) -> String {
    let letters = name.chars().filter(|c| c.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

fn find_column(header: &[String], column: &str) -> Vec<usize> {
    let is_named = |&index: &usize| simplified(&header[index]) == simplified(column);
    (0..header.len()).filter(is_named).collect()
}

fn parse(text: &str, columns: &[String]) -> Result<Vec<Vec<String>>, String> {
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    let candidates = DELIMITERS.into_iter().flat_map(|delimiter| {
        let top = rows(text, delimiter).take(MAX_ROWS_ABOVE).enumerate();
        top.map(move |(index, (_, row))| (delimiter, index, row))
    });
    // Names ignore punctuation, so with the wrong separator `user;` is one column that fits too.
    let best = candidates.min_by_key(|(_, index, row)| {
        let missing = columns.iter().filter(|c| find_column(row, c).is_empty());
        (missing.count(), *index, Reverse(row.len()))
    });
    let (delimiter, above, header) = best.ok_or("the file is empty")?;
    let index_of = |column: &String| match find_column(&header, column)[..] {
        [index] => Ok(index),
        // The row may well be an account, so the message does not show it.
        [] => Err(format!(
            "the file has no column `{column}`; its first row must name them"
        )),
        _ => Err(format!("the file has more than one column `{column}`")),
    };
    let indices: Vec<_> = columns.iter().map(index_of).collect::<Result<_, _>>()?;
    let names = Vec::from_iter(header.iter().map(|name| name.trim()));
    let is_header = |row: &[String]| row.iter().map(|cell| cell.trim()).eq(names.iter().copied());
    (rows(text, delimiter).skip(above + 1))
        .filter(|(_, row)| !is_header(row))
        .map(|(offset, row)| account(&row, &names, &indices, &text[..offset]))
        .collect()
}

/// Picks the cells at `indices`. The text `above` the row gives an error its line number.
fn account(
    row: &[String],
    header: &[&str],
    indices: &[usize],
    above: &str,
) -> Result<Vec<String>, String> {
    let line = || format!("line {}", above.matches('\n').count() + 1);
    if !is_blank(row.get(header.len()..).unwrap_or_default()) {
        let advice = "put a value that holds the separator in quotes";
        return Err(format!(
            "{} has more cells than the header; {advice}",
            line()
        ));
    }
    let cell = |&index: &usize| {
        let (name, mut cell) = (header[index], row.get(index).map_or("", String::as_str));
        // A spreadsheet keeps a line break or a tab that was pasted along with a value.
        if cell.contains(char::is_control) {
            cell = cell.trim();
        }
        let problem = match cell {
            "" => return Err(format!("{} has no `{name}`", line())),
            _ if cell.contains('\n') => "runs over several lines; is a quote left open?",
            _ if cell.contains(char::is_control) => "holds a control character",
            _ => return Ok(cell.into()),
        };
        Err(format!("`{name}` on {} {problem}", line()))
    };
    indices.iter().map(cell).collect()
}
