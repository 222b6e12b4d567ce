//! Shows a server's message in a finding: on one line, short, and without its credentials.

use lagswarm_bots::driver::Message;
use serde::de::IgnoredAny;

use crate::config::Encoding;
use crate::select::read_tree;

/// The engine shortens a sample further once it has removed the secrets that it knows. Cutting it
/// that short here could leave half of one.
const MAX_SAMPLE_BYTES: usize = 2000;
/// A credential cannot be recognised in binary data, so only enough is shown to tell its format.
const MAX_HEX_BYTES: usize = 4;
/// A value is a secret if its name holds one of these.
pub const SECRET_WORDS: &[&str] = &[
    "auth",
    "credential",
    "jwt",
    "key",
    "pass",
    "pwd",
    "secret",
    "session",
    "signature",
    "ticket",
    "token",
];
/// A word this long is hidden under any key, if it looks random.
const MIN_TOKEN_BYTES: usize = 20;
const HIDDEN: &str = "***";

pub(crate) fn sample(message: Message<'_>, encoding: Encoding) -> String {
    let bytes = message.as_bytes();
    let text = match (message, encoding) {
        (Message::Binary(_), Encoding::Msgpack) => {
            read_tree(message, encoding).ok().map(|it| it.to_string())
        }
        _ => str::from_utf8(bytes).ok().map(String::from),
    };
    let Some(text) = text else {
        let start = &bytes[..bytes.len().min(MAX_HEX_BYTES)];
        return format!("{} bytes that begin with {start:02x?}", bytes.len());
    };
    let mut shown = String::new();
    for character in hide_credentials(&text).chars().take(MAX_SAMPLE_BYTES) {
        match character.is_control() {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// It goes word by word, because the text may be broken JSON, or JSON within a string.
fn hide_credentials(mut rest: &str) -> String {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "_-+/".contains(c);
    let mut shown = String::new();
    while shown.len() < MAX_SAMPLE_BYTES
        && let Some(start) = rest.find(in_word)
    {
        shown += &rest[..start];
        rest = &rest[start..];
        let (word, after) = rest.split_at(rest.find(|c| !in_word(c)).unwrap_or(rest.len()));
        let after_quote = after.trim_start_matches(['\\', '"', '\'', ' ']);
        let is_key = after_quote.starts_with(':');
        shown += if !is_key && looks_random(word) {
            HIDDEN
        } else {
            word
        };
        rest = after;
        let name = word.to_lowercase();
        if SECRET_WORDS
            .iter()
            .chain(&["cookie"])
            .any(|it| name.contains(it))
            && let Some(value) = after_quote.strip_prefix([':', '='])
        {
            shown += &after[..after.len() - value.len()];
            shown += HIDDEN;
            // Where the value's end is unknown, all that follows is hidden with it.
            let mut values = serde_json::Deserializer::from_str(value).into_iter::<IgnoredAny>();
            rest = match values.next() {
                Some(Ok(_)) => &value[values.byte_offset()..],
                _ => "",
            };
        }
    }
    if shown.len() < MAX_SAMPLE_BYTES {
        shown += rest;
    }
    shown
}

fn looks_random(word: &str) -> bool {
    word.len() >= MIN_TOKEN_BYTES
        && word.contains(|c: char| c.is_ascii_alphabetic())
        && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_credentials_and_shows_control_characters() {
        for (text, shown) in [
            ("{\"n\":1}\u{1e}\n", r#"{"n":1}\u{1e}\n"#),
            (
                r#"{"newToken" : "a\"b","n":1}"#,
                r#"{"newToken" :***,"n":1}"#,
            ),
            (
                r#"{"auth":{"a":["b"]},"op":"token"}"#,
                r#"{"auth":***,"op":"token"}"#,
            ),
            (
                r#"{"data":"{\"secret\":\"abc\"}"}"#,
                r#"{"data":"{\"secret\":***"#,
            ),
            (
                r#"42["go",{"password":"cut sho"#,
                r#"42["go",{"password":***"#,
            ),
            (
                r#"{"url":"/play?ticket=abc"}"#,
                r#"{"url":"/play?ticket=***"#,
            ),
            (r#"["é","eyJhbGciOiJIUzI1NiJ9"]"#, r#"["é","***"]"#),
            (
                r#"{"lastProcessedInputNumber":7}"#,
                r#"{"lastProcessedInputNumber":7}"#,
            ),
        ] {
            assert_eq!(sample(Message::Text(text), Encoding::Json), shown);
        }
        let long = sample(Message::Text(&"[1,".repeat(100_000)), Encoding::Json);
        assert_eq!(long.len(), MAX_SAMPLE_BYTES);
    }

    #[test]
    fn messagepack_is_shown_as_json_and_other_bytes_hardly_at_all() {
        let message = b"\x82\xa1n\x01\xa5token\xa3abc";
        let shown = |bytes, encoding| sample(Message::Binary(bytes), encoding);
        assert_eq!(shown(message, Encoding::Msgpack), r#"{"n":1,"token":***}"#);
        let start = "bytes that begin with [82, a1, 6e, 01]";
        assert_eq!(shown(message, Encoding::Json), format!("14 {start}"));
        assert_eq!(
            shown(&message[..13], Encoding::Msgpack),
            format!("13 {start}")
        );
    }
}
