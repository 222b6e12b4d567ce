//! Text with `{{fields}}` in it, each escaped for the place where it stands.

use std::fmt::Write;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::IgnoredAny;

use crate::field::{Field, Scope};
use crate::select::open_quote;

const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// The kind of text that a whole template produces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    Json,
    /// Plain text, which may lead up to JSON, as in `42["move",1]`.
    Raw,
    /// A JSONPath.
    Path,
    Url,
    Form,
    Header,
    Plain,
}

/// How a field's value is escaped, which depends on where the field stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Escape {
    JsonValue,
    JsonString,
    /// In a JSONPath, outside quotes.
    PathValue,
    /// In a JSONPath, within single quotes.
    PathString,
    /// In a path, a query or a form.
    UrlPart,
    /// In a header, or in a URL before its path: only control characters are escaped.
    Line,
    Plain,
}

pub(crate) struct Template {
    /// Each field, after the text that leads up to it.
    pub(crate) parts: Vec<(String, Field, Escape)>,
    pub(crate) tail: String,
}

impl Template {
    pub(crate) fn parse(text: &str, syntax: Syntax, scope: &mut Scope<'_>) -> Result<Self, String> {
        let (mut parts, mut written, mut rest) = (Vec::new(), String::new(), text);
        while let Some(start) = find_field(rest) {
            let (prefix, opened) = rest.split_at(start);
            let (name, after) = (opened[2..].split_once("}}"))
                .filter(|(name, _)| !name.contains(['{', '}']))
                .ok_or("a {{ has no }} to close it")?;
            written += prefix;
            let field = scope.field(name.trim())?;
            parts.push((prefix.into(), field, syntax.escape_after(&written)));
            rest = after;
        }
        let tail = rest.into();
        Ok(Self { parts, tail })
    }

    /// Parses a template that is filled in before the connection opens.
    pub(crate) fn before_open(
        text: &str,
        syntax: Syntax,
        scope: &mut Scope<'_>,
    ) -> Result<Self, String> {
        let template = Self::parse(text, syntax, scope)?;
        if template.fields().any(Field::needs_connection) {
            return Err(
                "seq, connect_data and the times have no value before the connection is open"
                    .into(),
            );
        }
        Ok(template)
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &Field> {
        self.parts.iter().map(|(_, field, _)| field)
    }

    pub(crate) fn has(&self, field: &Field) -> bool {
        self.fields().any(|it| it == field)
    }

    /// Fills it in with stand-ins, to check its syntax. `any_value` stands for a whole value.
    pub(crate) fn example(&self, any_value: &str) -> String {
        let mut sample = String::new();
        for (prefix, field, escape) in &self.parts {
            sample += prefix;
            // `?` joins with no backslash.
            sample += match (field, escape) {
                (Field::Bot | Field::Session | Field::ConnectData, _) => "0",
                (Field::Seq, _) => "1",
                (_, Escape::JsonValue | Escape::PathValue) => any_value,
                _ => "?",
            };
        }
        sample + &self.tail
    }

    /// Makes sure that it gives JSON whatever its fields hold, and returns an example.
    pub(crate) fn check_json(&self) -> Result<serde_json::Value, String> {
        // `null` joins with nothing around it to make a number.
        let sample = self.example("null");
        serde_json::from_str(&sample).map_err(|error| {
            let sample = sample.split_whitespace().collect::<Vec<_>>().join(" ");
            format!("this is not JSON: {error} of {sample}")
        })
    }
}

/// Returns where the first field starts. In `{{{bot}}` the first brace is text.
pub(crate) fn find_field(text: &str) -> Option<usize> {
    let mut braces = text.match_indices('{').map(|(at, _)| at);
    braces.find(|&at| {
        let name = text[at..].strip_prefix("{{").unwrap_or_default();
        name.trim_start().starts_with(char::is_alphabetic)
    })
}

impl Syntax {
    fn escape_after(self, written: &str) -> Escape {
        let is_past_host = || written.replacen("://", "", 1).contains(['/', '?']);
        match self {
            Self::Raw if !written.contains(['{', '[', '"']) => Escape::Plain,
            Self::Json | Self::Raw if ends_in_string(written) => Escape::JsonString,
            Self::Json | Self::Raw => Escape::JsonValue,
            Self::Path => match open_quote(written) {
                None => Escape::PathValue,
                Some('"') => Escape::JsonString,
                Some(_) => Escape::PathString,
            },
            Self::Url if is_past_host() => Escape::UrlPart,
            Self::Form => Escape::UrlPart,
            Self::Url | Self::Header => Escape::Line,
            Self::Plain => Escape::Plain,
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

impl Escape {
    /// Writes a string.
    pub(crate) fn write_text(self, text: &str, out: &mut String) {
        match self {
            Self::JsonValue | Self::PathValue => {
                out.push('"');
                Self::JsonString.write_text(text, out);
                out.push('"');
            }
            Self::JsonString | Self::PathString => text.chars().for_each(|c| match c {
                '\\' => out.extend(['\\', c]),
                '"' if self == Self::JsonString => out.extend(['\\', c]),
                '\'' if self == Self::PathString => out.extend(['\\', c]),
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
        // Only JSON has types. Elsewhere 5.0 must name the same key or index as 5.
        let plain = json.strip_suffix(".0").unwrap_or(json);
        match self {
            Self::JsonValue => out.push_str(json),
            // A list or a map would be read as part of the path.
            Self::PathValue if !json.starts_with(['[', '{']) => out.push_str(plain),
            _ => self.write_text(plain, out),
        }
    }

    /// Writes an id. Outside quotes it is a number only if that comes back as the same text.
    pub(crate) fn write_id(self, id: &str, out: &mut String) {
        match id.parse::<u64>() {
            Ok(number) if itoa::Buffer::new().format(number) == id => self.write_json(id, out),
            _ => self.write_text(id, out),
        }
    }

    /// Writes text that has no type, such as a CSV cell. Outside quotes a number stays a number.
    pub(crate) fn write_untyped(self, text: &str, out: &mut String) {
        let is_number = || {
            text.parse::<f64>().is_ok_and(f64::is_finite)
                && serde_json::from_str::<IgnoredAny>(text).is_ok()
        };
        if matches!(self, Self::JsonValue | Self::PathValue)
            && (matches!(text, "true" | "false" | "null") || is_number())
        {
            out.push_str(text);
        } else {
            self.write_text(text, out);
        }
    }
}
