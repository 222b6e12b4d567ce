//! Tests on a message: `/a`, `/a == b` and `/a != b`, joined by `&&`.

use super::document::Document;
use super::path_set::{BotPaths, PathSet, ValuePath};
use super::query::query_length;
use super::selector::{MatchText, SelectedValue};
use crate::field::Scope;

/// Tests that must all hold of a message. Those with a pointer come first, since they are cheap.
#[derive(Default)]
pub(crate) struct Condition(Vec<(ValuePath, ValueTest)>);

enum ValueTest {
    Present,
    Equal(MatchText),
    Unequal(MatchText),
}

impl Condition {
    pub(crate) fn parse(
        text: &str,
        paths: &mut PathSet,
        scope: &mut Scope<'_>,
    ) -> Result<Self, String> {
        let (mut tests, mut rest) = (Vec::new(), Some(text));
        while let Some(start) = rest.map(str::trim_start) {
            // A JSONPath has operators of its own, within its brackets.
            let (query, after) = start.split_at(if start.starts_with('$') {
                query_length(start)
            } else {
                0
            });
            let (test, next) = after.split_once("&&").unzip();
            let test = test.unwrap_or(after);
            let mut operand =
                |value| paths.match_text(unquoted(value).ok_or_else(|| bad_syntax(text))?, scope);
            // The first `=` is the operator's: a value in quotes may hold more.
            let (pointer, check) = match test.split_once('=') {
                None => (test, ValueTest::Present),
                Some((left, right)) => match (left.strip_suffix('!'), right.strip_prefix('=')) {
                    (None, Some(value)) => (left, ValueTest::Equal(operand(value)?)),
                    (Some(pointer), None) => (pointer, ValueTest::Unequal(operand(right)?)),
                    _ => return Err(bad_syntax(text)),
                },
            };
            let path = match (query, pointer.trim()) {
                _ if test.contains("||") || pointer.contains(['<', '>']) => None,
                ("", "") => (!test.is_empty()).then_some(""),
                (path, "") | ("", path) => Some(path),
                _ => None,
            };
            tests.push((
                paths.add(path.ok_or_else(|| bad_syntax(text))?, scope)?,
                check,
            ));
            rest = next;
        }
        tests.sort_by_key(|(path, _)| matches!(path, ValuePath::Query(_)));
        Ok(Self(tests))
    }

    pub(crate) fn holds(&self, document: &Document<'_>, bot: &BotPaths) -> bool {
        self.count(document, bot) > 0
    }

    /// How often it holds: the number of matches that pass its first JSONPath, or else once.
    #[inline]
    pub(crate) fn count(&self, document: &Document<'_>, bot: &BotPaths) -> usize {
        let mut count = None;
        for (path, test) in &self.0 {
            let matches = document.select(*path, bot);
            match matches.iter().filter(|it| test.passes(it, bot)).count() {
                0 => return 0,
                passed if matches!(path, ValuePath::Query(_)) => _ = count.get_or_insert(passed),
                _ => {}
            }
        }
        count.unwrap_or(1)
    }
}

impl ValueTest {
    fn passes(&self, value: &SelectedValue, bot: &BotPaths) -> bool {
        let equals = |operand: &MatchText| operand.text(&bot.texts).map(|text| value.equals(text));
        match self {
            Self::Present => true,
            Self::Equal(operand) => equals(operand) == Some(true),
            Self::Unequal(operand) => equals(operand) == Some(false),
        }
    }
}

fn unquoted(text: &str) -> Option<&str> {
    let text = text.trim();
    let quoted = |mark| {
        let inner = text.strip_prefix(mark)?.strip_suffix(mark)?;
        (!inner.contains(mark)).then_some(inner)
    };
    let is_bare = !text.is_empty() && !text.contains(['=', '"']);
    quoted('"').or(quoted('\'')).or(is_bare.then_some(text))
}

fn bad_syntax(text: &str) -> String {
    format!(
        "cannot read `{text}`; write `/op == state`, `/op != state` or `/op`, joined by &&, or \
         compare within a JSONPath's filter, as in `$.players[?@.hp < 50]`"
    )
}
