//! Runs a reader over a message of JSON or MessagePack.

use lagswarm_bots::driver::Message;
use rmp_serde::decode::Error::InvalidMarkerRead;
use serde::Deserialize;
use serde::de::DeserializeSeed;

use crate::config::Encoding;

/// The nesting limit for MessagePack. The JSON reader has the same limit built in.
const MAX_DEPTH: usize = 128;

/// The parser's reason for refusing a message.
pub(crate) type ParseError = Box<dyn std::error::Error>;

/// Reads a message that is exactly one value. A text message is always JSON.
pub(super) fn read_message<'de, S: DeserializeSeed<'de>>(
    message: Message<'de>,
    encoding: Encoding,
    seed: S,
) -> Result<S::Value, ParseError> {
    match (message, encoding) {
        (Message::Text(text), _) => read_json(text, seed),
        (_, Encoding::Json) => read_json(str::from_utf8(message.as_bytes())?, seed),
        (_, Encoding::Msgpack) => {
            let mut reader = rmp_serde::Deserializer::from_read_ref(message.as_bytes());
            reader.set_max_depth(MAX_DEPTH);
            let value = seed.deserialize(&mut reader)?;
            // The zero-copy reader does not tell how many bytes are left, so try to read on.
            match bool::deserialize(&mut reader) {
                Err(InvalidMarkerRead(_)) => Ok(value),
                _ => Err("trailing bytes".into()),
            }
        }
    }
}

pub(super) fn read_json<'de, S: DeserializeSeed<'de>>(
    text: &'de str,
    seed: S,
) -> Result<S::Value, ParseError> {
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = seed.deserialize(&mut reader)?;
    reader.end()?;
    Ok(value)
}
