//! Prints what the bot of a dry run sends and receives.

use lagswarm_base::time::Time;
use lagswarm_net::redact;

use crate::driver::{Message, TranscriptLine, Transport};

const MAX_SHOWN_CHARS: usize = 2000;
const MAX_SHOWN_BYTES: usize = 64;
const MAX_SHOWN_DEPTH: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Transcript<'a> {
    pub(super) on_line: &'a (dyn Fn(&str) + Sync),
    pub(super) secrets: &'a [String],
    pub(super) transport: Transport,
}

impl Transcript<'_> {
    pub(super) const SENT: &'static str = "->";
    pub(super) const RECEIVED: &'static str = "<-";
    pub(super) const EVENT: &'static str = "--";
    const UNDERSTOOD: &'static str = "==";

    pub(super) fn note(self, now: Time, mark: &str, text: &str) {
        let mut line = format!("{:8.3}s {mark} ", (now - Time::ZERO).as_secs_f64());
        for (index, character) in redact(text.trim_end(), self.secrets).chars().enumerate() {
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

    /// Prints what a socket carries. ENet's datagrams are left out, since its layer prints the
    /// messages in them.
    pub(super) fn message(self, now: Time, mark: &str, message: Message<'_>) {
        if self.transport != Transport::Enet {
            self.note(now, mark, &self.describe(message));
        }
    }

    pub(super) fn line(self, now: Time, line: TranscriptLine<'_>) {
        let with = |how, message| format!("[{how}] {}", self.describe(message));
        match line {
            TranscriptLine::Sent(how, it) => self.note(now, Self::SENT, &with(how, it)),
            TranscriptLine::Received(how, it) => self.note(now, Self::RECEIVED, &with(how, it)),
            TranscriptLine::Event(text) => self.note(now, Self::EVENT, text),
            TranscriptLine::Understood(text) => self.note(now, Self::UNDERSTOOD, text),
        }
    }

    fn describe(self, message: Message<'_>) -> String {
        let bytes = match message {
            Message::Text(text) => return text.into(),
            Message::Binary(bytes) => bytes,
        };
        // A datagram does not say whether it is text.
        if let Some(text) = as_plain_text(bytes).filter(|_| self.transport.has_datagrams()) {
            return text.into();
        }
        match (1..bytes.len().min(MAX_SHOWN_BYTES)).find_map(|at| json_from(bytes, at)) {
            Some((header, json)) => format!("{}, then {json}", as_hex(header)),
            None => {
                let json = message_pack_as_json(bytes).map(|json| format!(" = {json}"));
                as_hex(bytes) + &json.unwrap_or_default()
            }
        }
    }
}

fn as_hex(bytes: &[u8]) -> String {
    let mut text = format!("{} bytes:", bytes.len());
    let shown = bytes.iter().take(MAX_SHOWN_BYTES);
    text.extend(shown.map(|byte| format!(" {byte:02x}")));
    text.extend((bytes.len() > MAX_SHOWN_BYTES).then_some(" …"));
    text
}

/// Splits a message at `at`, if all that follows is one JSON object or array.
fn json_from(bytes: &[u8], at: usize) -> Option<(&[u8], &str)> {
    let (header, rest) = bytes.split_at(at);
    let json = as_plain_text(rest).filter(|text| text.starts_with(['{', '[']))?;
    let is_valid = serde_json::from_str::<serde_json::Value>(json).is_ok();
    is_valid.then_some((header, json))
}

fn as_plain_text(bytes: &[u8]) -> Option<&str> {
    let is_plain = |text: &&str| {
        text.chars()
            .all(|it| !it.is_control() || it.is_whitespace())
    };
    str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.is_empty())
        .filter(is_plain)
}

/// Returns a message as JSON, if it is exactly one MessagePack map.
fn message_pack_as_json(bytes: &[u8]) -> Option<String> {
    let mut reader = rmp_serde::Deserializer::new(bytes);
    reader.set_max_depth(MAX_SHOWN_DEPTH);
    let mut json = Vec::new();
    serde_transcode::transcode(&mut reader, &mut serde_json::Serializer::new(&mut json)).ok()?;
    let is_whole_map = reader.get_ref().is_empty() && json.starts_with(b"{");
    String::from_utf8(json).ok().filter(|_| is_whole_map)
}

#[cfg(test)]
mod tests {
    use super::message_pack_as_json;

    #[test]
    fn only_a_whole_map_is_shown_as_json() {
        assert_eq!(
            message_pack_as_json(b"\x81\xa1n\x92\x01\xc3").unwrap(),
            r#"{"n":[1,true]}"#
        );
        for other in [
            &b"\x01"[..],
            b"\x81\xa1n",
            b"\x81\xa1n\x01\x01",
            &[0x81; 100_000],
        ] {
            assert_eq!(message_pack_as_json(other), None);
        }
    }
}
