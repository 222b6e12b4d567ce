//! Picks series by name and labels, as PromQL does: `name{room="a",weapon=~"rifle|shotgun"}`.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use super::page::{Labels, unescape};

const FORM: &str =
    r#"write it like `game_rewind_seconds` or `game_rewind_seconds{weapon="rifle"}`"#;

static SELECTOR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*([a-zA-Z_:][a-zA-Z0-9_:]*)\s*(?:\{(.*)\})?\s*$").expect("it is constant")
});
static MATCHER: LazyLock<Regex> = LazyLock::new(|| {
    let value = r#""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'"#;
    let pattern = format!(r"^\s*([a-zA-Z_][a-zA-Z0-9_]*)\s*(=~|!~|!=|=)\s*(?:{value})\s*(?:,|$)");
    Regex::new(&pattern).expect("it is constant")
});

/// A metric's name on a Prometheus page, and the conditions on its labels.
#[derive(Clone, Debug)]
pub struct SeriesSelector {
    text: String,
    pub(crate) name: String,
    matchers: Vec<LabelMatcher>,
}

#[derive(Clone, Debug)]
struct LabelMatcher {
    label: String,
    pattern: Regex,
    is_negated: bool,
}

impl SeriesSelector {
    /// A missing label counts as an empty one.
    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        self.matchers.iter().all(|matcher| {
            let value = labels.get(&matcher.label).map_or("", String::as_str);
            matcher.pattern.is_match(value) != matcher.is_negated
        })
    }
}

impl FromStr for SeriesSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("`{text}` is no series; {FORM}");
        let parts = SELECTOR.captures(text).ok_or_else(malformed)?;
        let mut rest = parts.get(2).map_or("", |labels| labels.as_str());
        let mut matchers = Vec::new();
        while !rest.trim().is_empty() {
            let found = MATCHER.captures(rest).ok_or_else(malformed)?;
            let (whole, [label, operator, value]) = found.extract();
            if matches!(label, "le" | "quantile") {
                return Err(format!("every bucket is read, so leave `{label}` out"));
            }
            let pattern = match operator.ends_with('~') {
                true => unescape(value),
                false => regex::escape(&unescape(value)),
            };
            let invalid = |_| format!("`{value}` is no regular expression");
            matchers.push(LabelMatcher {
                label: label.into(),
                pattern: Regex::new(&format!("^(?s:{pattern})$")).map_err(invalid)?,
                is_negated: operator.starts_with('!'),
            });
            rest = &rest[whole.len()..];
        }
        Ok(Self {
            text: text.trim().into(),
            name: parts[1].into(),
            matchers,
        })
    }
}

impl fmt::Display for SeriesSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
