//! A trace as numbered lines of JSON.

use std::io::{BufRead, Read};

use serde::de::DeserializeOwned;
use serde_ignored::Path;

use super::fields::{LineKind, Tag};
use super::notes::TraceNotes;

const MAX_LINE_BYTES: u64 = 64 << 20;
/// How much of the line a message shows to each side of a fault.
const QUOTED_BYTES: usize = 16;

/// What is wrong with a trace, and where.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct TraceError {
    /// The line's number, counted from 1.
    pub line: u64,
    /// A short description of the problem.
    pub problem: String,
}

pub(super) struct Lines<R> {
    input: R,
    text: Vec<u8>,
    /// The number of the line that was read last.
    pub(super) number: u64,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(input: R) -> Self {
        Self {
            input,
            text: Vec::new(),
            number: 0,
        }
    }

    /// Moves to the next line that is not blank, and gives its type.
    pub(super) fn advance(&mut self) -> Result<Option<LineKind>, String> {
        loop {
            self.text.clear();
            self.number += 1;
            let mut bounded = (&mut self.input).take(MAX_LINE_BYTES + 1);
            let read = bounded.read_until(b'\n', &mut self.text);
            match read.map_err(|error| format!("cannot be read: {error}"))? as u64 {
                0 => return Ok(None),
                1..=MAX_LINE_BYTES => {}
                _ => return Err(format!("is longer than {} MiB", MAX_LINE_BYTES >> 20)),
            }
            match self.text[..] {
                [0xEF, 0xBB, 0xBF, ..] => drop(self.text.drain(..3)),
                [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [b'{', 0, ..] | [0, b'{', ..] => {
                    return Err("the trace is in UTF-16; save it as UTF-8".into());
                }
                [0x1F, 0x8B, ..] => {
                    return Err("the trace is compressed; pipe it through gunzip".into());
                }
                _ => {}
            }
            match self.text.trim_ascii().first() {
                None => {}
                Some(b'{') => return self.parse().map(|tag: Tag| Some(tag.kind)),
                Some(_) => return Err("is not a JSON object; a trace has one on each line".into()),
            }
        }
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, String> {
        let parsed = serde_json::from_slice(self.text.trim_ascii_end());
        parsed.map_err(|error| self.describe(&error))
    }

    /// Notes the keys that `T` lacks, but for those in `read_elsewhere`.
    pub(super) fn parse_noting<T: DeserializeOwned>(
        &self,
        kind: &str,
        read_elsewhere: &[&str],
        notes: &mut TraceNotes,
    ) -> Result<T, String> {
        let json = &mut serde_json::Deserializer::from_slice(self.text.trim_ascii_end());
        let parsed = serde_ignored::deserialize(json, |path| match &path {
            Path::Map {
                parent: Path::Root,
                key,
            } if read_elsewhere.contains(&&**key) => {}
            _ => notes.ignore(kind, &path),
        });
        parsed.map_err(|error| self.describe(&error))
    }

    fn describe(&self, error: &serde_json::Error) -> String {
        let text = self.text.trim_ascii_end();
        if error.is_eof() {
            return "is cut off: its JSON object does not end on this line".into();
        }
        // serde_json sees one line at a time, so the line number in its message is always 1.
        let message = error.to_string();
        let cause = message
            .rsplit_once(" at line ")
            .map_or(&*message, |(cause, _)| cause);
        // Quote the text, because a frame's line is very long and a NaN is reported only as
        // "expected value".
        let (column, end) = (error.column().min(text.len()), text.len());
        let near = column.saturating_sub(QUOTED_BYTES)..end.min(column + QUOTED_BYTES);
        let near = String::from_utf8_lossy(&text[near]);
        format!("{cause} at column {column}, near `{near}`").replace(char::is_control, "\u{FFFD}")
    }

    pub(super) fn error(&self, problem: String) -> TraceError {
        TraceError {
            line: self.number,
            problem,
        }
    }
}
