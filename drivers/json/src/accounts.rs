//! A CSV file of accounts, as people and spreadsheets write it.

use std::cmp::Reverse;

use csv::{ReaderBuilder, StringRecord, Trim};

use crate::config::Config;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// A title or a note may stand above the header, within this many rows.
const MAX_ROWS_ABOVE: usize = 20;

/// Each account's values for `columns`, the ones that templates use.
pub(crate) fn load(
    config: &Config,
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

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).trim(Trim::All);
    let reader = builder.delimiter(delimiter).from_reader(text.as_bytes());
    // Text in memory with rows of any length leaves the reader nothing to fail on.
    let records = reader.into_records().flatten();
    records.filter(|record| record.iter().any(|cell| !cell.is_empty()))
}

/// `User Name`, `user_name` and `username` are one name.
fn simplified(name: &str) -> String {
    let letters = name.chars().filter(|c| c.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

fn places(header: &StringRecord, column: &str) -> Vec<usize> {
    let is_named = |&index: &usize| simplified(&header[index]) == simplified(column);
    (0..header.len()).filter(is_named).collect()
}

/// Gives every line one ending, and drops the space in `a, "b"`, which would hide the quotes.
fn tidy(text: &str) -> String {
    let mut tidied = String::with_capacity(text.len());
    let mut is_quoted = false;
    for c in text.replace("\r\n", "\n").replace('\r', "\n").chars() {
        if c == '"' {
            let bare = tidied.trim_end_matches(' ');
            if !is_quoted && bare.ends_with(DELIMITERS.map(char::from)) {
                tidied.truncate(bare.len());
            }
            is_quoted = !is_quoted;
        }
        tidied.push(c);
    }
    tidied
}

fn parse(text: &str, columns: &[String]) -> Result<Vec<Vec<String>>, String> {
    let text = &tidy(text);
    let known = |row: &StringRecord| {
        columns
            .iter()
            .filter(|c| !places(row, c).is_empty())
            .count()
    };
    let candidates = DELIMITERS.into_iter().flat_map(|delimiter| {
        let top = records(text, delimiter).take(MAX_ROWS_ABOVE).enumerate();
        top.map(move |(index, row)| (delimiter, index, row))
    });
    // Names ignore punctuation, so with the wrong separator `user;` is one column that fits too.
    let best = candidates
        .min_by_key(|(_, index, row)| (columns.len() - known(row), *index, Reverse(row.len())));
    let (delimiter, above, header) = best.ok_or("the file is empty")?;
    let indices = columns
        .iter()
        .map(|column| match places(&header, column)[..] {
            [index] => Ok(index),
            // The row may well be an account, so it is not quoted.
            [] => Err(format!(
                "the file has no column `{column}`; its first row must name them"
            )),
            _ => Err(format!("the file has more than one column `{column}`")),
        });
    let indices = indices.collect::<Result<Vec<_>, _>>()?;
    let rows = records(text, delimiter).skip(above + 1);
    let accounts = rows.filter(|row| *row != header);
    accounts
        .map(|row| account(&row, &header, &indices, text))
        .collect()
}

fn account(
    row: &StringRecord,
    header: &StringRecord,
    indices: &[usize],
    text: &str,
) -> Result<Vec<String>, String> {
    // The reader's position is that before any empty lines.
    let line = row.position().map_or(0, |start| {
        let rest = text.bytes().skip(start.byte() as usize);
        start.line() as usize + rest.take_while(|&byte| byte == b'\n').count()
    });
    if row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
        return Err(format!(
            "line {line} has more cells than the header; put a value that holds the separator in quotes"
        ));
    }
    let cell = |&index: &usize| match row.get(index).unwrap_or_default() {
        "" => Err(format!("line {line} has no `{}`", &header[index])),
        cell if cell.contains('\n') => Err(format!(
            "`{}` on line {line} runs over several lines; is a quote left open?",
            &header[index]
        )),
        cell if cell.contains(char::is_control) => Err(format!(
            "`{}` on line {line} holds a control character",
            &header[index]
        )),
        cell => Ok(cell.into()),
    };
    indices.iter().map(cell).collect()
}
