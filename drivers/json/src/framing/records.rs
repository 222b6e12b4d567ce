//! Splits messages into records, which may also run on from one message into the next.

use std::mem::take;

use lagswarm_bots::driver::Message;
use serde::de::IgnoredAny;

use super::{FramedInput, RECORD_SEPARATOR};

/// The most that is kept of a record whose end has not come.
const MAX_UNFINISHED_BYTES: usize = 1 << 20;
const LINE_ENDS: [u8; 2] = [b'\n', RECORD_SEPARATOR as u8];

#[derive(Default)]
pub(crate) struct RecordSplitter {
    unfinished: Vec<u8>,
}

impl RecordSplitter {
    /// Many servers put nothing after a message's last line, so that waits only if it is cut short.
    pub(super) fn lines(&mut self, message: Message<'_>, give: &mut dyn FnMut(FramedInput<'_>)) {
        let is_cut =
            |rest: &[u8]| serde_json::from_slice::<IgnoredAny>(rest).is_err_and(|it| it.is_eof());
        self.split(message, &LINE_ENDS, is_cut, give);
    }

    /// Gives each record that is not blank as a payload. `waits` says whether what follows the last
    /// separator is only the start of a record.
    pub(super) fn split(
        &mut self,
        message: Message<'_>,
        separators: &[u8],
        waits: impl Fn(&[u8]) -> bool,
        give: &mut dyn FnMut(FramedInput<'_>),
    ) {
        let mut joined = take(&mut self.unfinished);
        let bytes = if joined.is_empty() {
            message.as_bytes()
        } else {
            joined.extend_from_slice(message.as_bytes());
            &joined
        };
        let mut records = bytes.split(|byte| separators.contains(byte)).peekable();
        while let Some(record) = records.next() {
            let is_last = records.peek().is_none();
            if record.trim_ascii().is_empty() {
                continue;
            }
            let message = str::from_utf8(record).map_or(Message::Binary(record), Message::Text);
            if !is_last || !waits(record) {
                give(FramedInput::plain(message));
            } else if record.len() > MAX_UNFINISHED_BYTES {
                give(FramedInput::Unreadable(
                    "a record has no end within 1 MiB",
                    message,
                ));
            } else {
                self.unfinished = record.into();
            }
        }
    }
}

pub(super) fn whole_lines(message: Message<'_>, give: &mut dyn FnMut(FramedInput<'_>)) {
    RecordSplitter::default().split(message, &LINE_ENDS, |_| false, give);
}

/// Whether the first line is a JSON value.
pub(super) fn begins_with_json(text: &str) -> bool {
    let mut lines = text.as_bytes().split(|byte| LINE_ENDS.contains(byte));
    let first = lines.find(|line| !line.is_empty());
    first.is_some_and(|line| serde_json::from_slice::<IgnoredAny>(line).is_ok())
}
