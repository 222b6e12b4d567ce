//! The lines of a dry run.

use std::fmt::Write;

use lagswarm_shared::time::Time;

use crate::driver::Message;
use crate::engine::tally::blot_out;

const MAX_SHOWN_CHARS: usize = 2000;
const MAX_SHOWN_BYTES: usize = 64;

type OnLine<'a> = dyn Fn(&str) + Sync + 'a;

#[derive(Clone, Copy)]
pub(super) struct Transcript<'a> {
    on_line: &'a OnLine<'a>,
    secrets: &'a [String],
}

impl<'a> Transcript<'a> {
    pub(super) const SENT: &'static str = "->";
    pub(super) const RECEIVED: &'static str = "<-";
    pub(super) const EVENT: &'static str = "--";

    pub(super) fn new(on_line: &'a OnLine<'a>, secrets: &'a [String]) -> Self {
        Self { on_line, secrets }
    }

    pub(super) fn note(self, now: Time, mark: &str, text: &str) {
        let mut line = format!("{:8.3}s {mark} ", (now - Time::ZERO).as_secs_f64());
        for (index, character) in blot_out(text.trim_end(), self.secrets).chars().enumerate() {
            if index == MAX_SHOWN_CHARS {
                line.push('…');
                break;
            } else if character.is_control() {
                line.extend(character.escape_default());
            } else {
                line.push(character);
            }
        }
        (self.on_line)(&line);
    }

    pub(super) fn message(self, now: Time, mark: &str, message: Message<'_>) {
        match message {
            Message::Text(text) => self.note(now, mark, text),
            Message::Binary(bytes) => {
                let mut text = format!("{} bytes:", bytes.len());
                for byte in bytes.iter().take(MAX_SHOWN_BYTES) {
                    write!(text, " {byte:02x}").expect("writing to a string cannot fail");
                }
                text.extend((bytes.len() > MAX_SHOWN_BYTES).then_some(" …"));
                self.note(now, mark, &text);
            }
        }
    }
}
