//! Prints what the bot of a dry run sends and receives.

use lagswarm_base::time::Time;

use crate::driver::Message;
use crate::engine::redact::redact;

const MAX_SHOWN_CHARS: usize = 2000;
const MAX_SHOWN_BYTES: usize = 64;
const MAX_SHOWN_DEPTH: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Transcript<'a> {
    pub(super) on_line: &'a (dyn Fn(&str) + Sync),
    pub(super) secrets: &'a [String],
    pub(super) has_datagrams: bool,
}

impl Transcript<'_> {
    pub(super) const SENT: &'static str = "->";
    pub(super) const RECEIVED: &'static str = "<-";
    pub(super) const EVENT: &'static str = "--";
    pub(super) const UNDERSTOOD: &'static str = "==";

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

    pub(super) fn message(self, now: Time, mark: &str, message: Message<'_>) {
        match message {
            Message::Text(text) => self.note(now, mark, text),
            // A datagram does not say whether it is text.
            Message::Binary(bytes)
                if self.has_datagrams
                    && let Some(text) = as_plain_text(bytes) =>
            {
                self.note(now, mark, text)
            }
            Message::Binary(bytes) => {
                let mut text = format!("{} bytes:", bytes.len());
                let shown = bytes.iter().take(MAX_SHOWN_BYTES);
                text.extend(shown.map(|byte| format!(" {byte:02x}")));
                text.extend((bytes.len() > MAX_SHOWN_BYTES).then_some(" …"));
                text.extend(message_pack_as_json(bytes).map(|json| format!(" = {json}")));
                self.note(now, mark, &text);
            }
        }
    }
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
