//! Text with `{{fields}}` in it, each escaped for the place where it lands.

use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::IgnoredAny;

use crate::field::{Field, Names};

const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// What a whole template is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    Json,
    /// Plain text, which may lead up to JSON, as in `42["move",1]`.
    Raw,
    Url,
    Form,
    Header,
    Plain,
}

/// Where one field lands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    JsonValue,
    JsonString,
    /// In a path, a query or a form.
    UrlPart,
    /// In a header, or in a URL before its path: anything goes that stays on one line.
    Line,
    Plain,
}

pub(crate) struct Template {
    /// Each field, after the text that leads up to it.
    pub(crate) parts: Vec<(String, Field, Place)>,
    pub(crate) tail: String,
}

impl Template {
    pub(crate) fn parse(text: &str, syntax: Syntax, names: &mut Names<'_>) -> Result<Self, String> {
        let (mut parts, mut written, mut rest) = (Vec::new(), String::new(), text);
        while let Some(start) = opening(rest) {
            let (lead, opened) = rest.split_at(start);
            let (name, after) = (opened[2..].split_once("}}"))
                .filter(|(name, _)| !name.contains(['{', '}']))
                .ok_or("a {{ has no }} to close it")?;
            written += lead;
            let field = names.field(name.trim())?;
            parts.push((lead.into(), field, syntax.place_after(&written)));
            rest = after;
        }
        let tail = rest.into();
        Ok(Self { parts, tail })
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &Field> {
        self.parts.iter().map(|(_, field, _)| field)
    }

    /// Makes sure that it gives JSON whatever its fields hold.
    pub(crate) fn check_json(&self) -> Result<(), String> {
        let mut sample = String::new();
        for (lead, field, place) in &self.parts {
            sample += lead;
            // `null` joins with nothing around it to make a number, and `?` with no backslash.
            sample += match (field, place) {
                (Field::Bot | Field::Session, _) => "0",
                (Field::Seq, _) => "1",
                (_, Place::JsonValue) => "null",
                _ => "?",
            };
        }
        sample += &self.tail;
        match serde_json::from_str::<serde_json::Value>(&sample) {
            Ok(_) => Ok(()),
            Err(error) => {
                let sample = sample.split_whitespace().collect::<Vec<_>>().join(" ");
                Err(format!("this is not JSON: {error} of {sample}"))
            }
        }
    }
}

/// Where the first field starts. In `{{{bot}}` the first brace is text.
pub(crate) fn opening(text: &str) -> Option<usize> {
    let mut braces = text.match_indices('{').map(|(at, _)| at);
    braces.find(|&at| {
        let name = text[at..].strip_prefix("{{").unwrap_or_default();
        name.trim_start().starts_with(char::is_alphabetic)
    })
}

impl Syntax {
    fn place_after(self, written: &str) -> Place {
        let is_past_host = || written.replacen("://", "", 1).contains(['/', '?']);
        match self {
            Self::Raw if !written.contains(['{', '[', '"']) => Place::Plain,
            Self::Json | Self::Raw if ends_in_string(written) => Place::JsonString,
            Self::Json | Self::Raw => Place::JsonValue,
            Self::Url if is_past_host() => Place::UrlPart,
            Self::Form => Place::UrlPart,
            Self::Url | Self::Header => Place::Line,
            Self::Plain => Place::Plain,
        }
    }
}

fn ends_in_string(json: &str) -> bool {
    let (mut inside, mut escaped) = (false, false);
    for c in json.chars() {
        inside ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
    }
    inside
}

impl Place {
    /// Writes a string.
    pub(crate) fn write_text(self, text: &str, out: &mut String) {
        match self {
            Self::JsonValue => {
                out.push('"');
                Self::JsonString.write_text(text, out);
                out.push('"');
            }
            Self::JsonString => text.chars().for_each(|c| match c {
                '"' | '\\' => out.extend(['\\', c]),
                '\0'..' ' => _ = write!(out, "\\u{:04x}", c as u32),
                _ => out.push(c),
            }),
            Self::UrlPart => out.extend(utf8_percent_encode(text, RESERVED_IN_URLS)),
            Self::Line => text.chars().for_each(|c| match c.is_ascii_control() {
                true => _ = write!(out, "%{:02X}", c as u32),
                false => out.push(c),
            }),
            Self::Plain => out.push_str(text),
        }
    }

    /// Writes a JSON value that is not a string.
    pub(crate) fn write_json(self, json: &str, out: &mut String) {
        match self {
            Self::JsonValue => out.push_str(json),
            _ => self.write_text(json, out),
        }
    }

    /// Writes text that has no type, as a CSV's has none. Outside quotes a number stays a number.
    pub(crate) fn write_untyped(self, text: &str, out: &mut String) {
        let is_number = || {
            text.parse::<f64>().is_ok_and(f64::is_finite)
                && serde_json::from_str::<IgnoredAny>(text).is_ok()
        };
        if self == Self::JsonValue && (matches!(text, "true" | "false" | "null") || is_number()) {
            out.push_str(text);
        } else {
            self.write_text(text, out);
        }
    }
}
