//! The lines of a dry run.

use std::fmt::Write;

use lagswarm_base::time::Time;

use crate::driver::Message;
use crate::engine::tally::blot_out;

const MAX_SHOWN_CHARS: usize = 2000;
const MAX_SHOWN_BYTES: usize = 64;
const MAX_SHOWN_DEPTH: usize = 32;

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
                text.extend(unpacked(bytes).map(|json| format!(" = {json}")));
                self.note(now, mark, &text);
            }
        }
    }
}

/// A message as JSON, if it is exactly one MessagePack map.
fn unpacked(bytes: &[u8]) -> Option<String> {
    let mut reader = rmp_serde::Deserializer::new(bytes);
    reader.set_max_depth(MAX_SHOWN_DEPTH);
    let mut json = Vec::new();
    serde_transcode::transcode(&mut reader, &mut serde_json::Serializer::new(&mut json)).ok()?;
    let is_whole_map = reader.get_ref().is_empty() && json.starts_with(b"{");
    String::from_utf8(json).ok().filter(|_| is_whole_map)
}

#[cfg(test)]
mod tests {
    use super::unpacked;

    #[test]
    fn only_a_whole_map_is_shown_as_json() {
        assert_eq!(
            unpacked(b"\x81\xa1n\x92\x01\xc3").unwrap(),
            r#"{"n":[1,true]}"#
        );
        for other in [
            &b"\x01"[..],
            b"\x81\xa1n",
            b"\x81\xa1n\x01\x01",
            &[0x81; 100_000],
        ] {
            assert_eq!(unpacked(other), None);
        }
    }
}
