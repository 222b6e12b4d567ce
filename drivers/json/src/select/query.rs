//! A JSONPath (RFC 9535), with its templates filled in.

use serde_json::Value;
use serde_json_path::JsonPath;

/// The parser's time grows steeply with the nesting of brackets and parentheses.
const MAX_NESTING: usize = 8;
const MAX_BYTES: usize = 4096;
/// From here on, neighbouring integers share one `f64`.
const FIRST_LONG_INTEGER: u64 = 1 << 53;

pub(crate) struct Query {
    pub(super) source: String,
    pub(crate) path: JsonPath,
    /// Filters compare numbers as floats, which would mistake one 64-bit id for another. So a query
    /// that names such an id compares it as text, in a tree from [`long_integers_as_text`].
    pub(super) has_long_integers: bool,
}

impl Query {
    pub(crate) fn parse(source: String) -> Result<Self, String> {
        let deepest = syntax_of(&source).map(|(_, _, depth)| depth).max();
        if source.len() > MAX_BYTES || deepest > Some(MAX_NESTING) {
            return Err(format!(
                "it may have {MAX_BYTES} bytes, and {MAX_NESTING} levels of brackets"
            ));
        }
        let path = JsonPath::parse(&source).map_err(|error| error.to_string())?;
        let quoted = quote_long_integers(&source);
        let exact = (quoted != source)
            .then(|| JsonPath::parse(&quoted).ok())
            .flatten();
        Ok(Self {
            source,
            has_long_integers: exact.is_some(),
            path: exact.unwrap_or(path),
        })
    }
}

fn is_long_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    digits.parse().is_ok_and(|it: u64| it >= FIRST_LONG_INTEGER)
}

fn quote_long_integers(path: &str) -> String {
    let (mut quoted, mut copied, mut word_start) = (String::new(), 0, 0);
    for (at, character, _) in syntax_of(path) {
        if !(character.is_alphanumeric() || "_.+-".contains(character)) {
            if is_long_integer(&path[word_start..at]) {
                quoted.extend([&path[copied..word_start], "'", &path[word_start..at], "'"]);
                copied = at;
            }
            word_start = at + character.len_utf8();
        }
    }
    quoted + &path[copied..]
}

pub(super) fn long_integers_as_text(value: &mut Value) {
    match value {
        Value::Number(number) if is_long_integer(&number.to_string()) => {
            *value = number.to_string().into();
        }
        Value::Array(items) => items.iter_mut().for_each(long_integers_as_text),
        Value::Object(entries) => entries.values_mut().for_each(long_integers_as_text),
        _ => {}
    }
}

/// Follows a path's string literals, one character at a time.
#[derive(Default)]
struct QuoteState {
    open: Option<char>,
    is_escaped: bool,
}

impl QuoteState {
    /// Returns whether the character belongs to a literal.
    fn step(&mut self, character: char) -> bool {
        let was_open = self.open.is_some();
        match (self.open, character) {
            (None, '"' | '\'') => self.open = Some(character),
            (Some(quote), _) if quote == character && !self.is_escaped => self.open = None,
            _ => {}
        }
        self.is_escaped = character == '\\' && !self.is_escaped;
        was_open || self.open.is_some()
    }
}

/// The quote of the string literal within which this start of a path ends, if any.
pub(crate) fn open_quote(start: &str) -> Option<char> {
    let mut state = QuoteState::default();
    start
        .chars()
        .for_each(|character| _ = state.step(character));
    state.open
}

/// The characters outside string literals, each with its offset and the brackets around it.
fn syntax_of(path: &str) -> impl Iterator<Item = (usize, char, usize)> {
    let (mut state, mut depth) = (QuoteState::default(), 0_usize);
    let outside = path.char_indices().filter(move |(_, it)| !state.step(*it));
    outside.map(move |(at, character)| {
        match character {
            '[' | '(' => depth += 1,
            ']' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        (at, character, depth)
    })
}

/// The length of the path with which a condition's test begins.
pub(super) fn query_length(test: &str) -> usize {
    let mut syntax = syntax_of(test);
    let operator = syntax.find(|&(_, character, depth)| depth == 0 && "=!&|<>".contains(character));
    operator.map_or(test.len(), |(at, ..)| at)
}
