//! What a trace holds that may make its verdicts differ from what its writer meant.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::DeserializeOwned;
use serde_ignored::Path;

use super::fields::SinceFormat2;

const MAX_KEYS: usize = 64;
const MAX_KEY_CHARS: usize = 80;

/// The notes on one trace. It displays as a line for each.
#[derive(Debug, Default)]
pub struct TraceNotes {
    /// The trace's format.
    pub(super) format: u32,
    /// Keys that had no effect, and why.
    ignored: BTreeSet<(String, &'static str)>,
    has_more_keys: bool,
    others: Vec<String>,
}

impl TraceNotes {
    pub(super) fn add(&mut self, note: String) {
        self.others.push(note);
    }

    /// Notes an unknown key within the object called `owner`.
    pub(super) fn ignore(&mut self, owner: &str, path: &Path<'_>) {
        fn keys(path: &Path<'_>) -> String {
            match path {
                Path::Root => String::new(),
                Path::Map { parent, key } => format!("{}.{key}", keys(parent)),
                Path::Seq { parent, .. }
                | Path::Some { parent }
                | Path::NewtypeStruct { parent }
                | Path::NewtypeVariant { parent } => keys(parent),
            }
        }
        self.ignore_key(&format!("{owner}{}", keys(path)), "it is unknown");
    }

    pub(super) fn ignore_key(&mut self, key: &str, why: &'static str) {
        let key = (key.chars().take(MAX_KEY_CHARS).collect(), why);
        if self.ignored.len() < MAX_KEYS {
            self.ignored.insert(key);
        } else {
            self.has_more_keys |= !self.ignored.contains(&key);
        }
    }

    /// Parses a key of format 2. In format 1, it notes the key and gives `None`.
    pub(super) fn since_format_2<T: DeserializeOwned>(
        &mut self,
        key: &str,
        value: SinceFormat2,
    ) -> Result<Option<T>, String> {
        match value {
            Some(value) if self.format >= 2 => self.parse(key, value).map(Some),
            Some(_) => {
                self.ignore_key(key, "it needs format 2");
                Ok(None)
            }
            None => Ok(None),
        }
    }

    pub(super) fn parse<T: DeserializeOwned>(
        &mut self,
        key: &str,
        value: serde_json::Value,
    ) -> Result<T, String> {
        let parsed = serde_ignored::deserialize(value, |path| self.ignore(key, &path));
        parsed.map_err(|error| format!("{key}: {error}").replace(char::is_control, "\u{FFFD}"))
    }
}

impl fmt::Display for TraceNotes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (key, why) in &self.ignored {
            writeln!(
                f,
                "note: the key `{}` was ignored: {why}",
                key.escape_debug()
            )?;
        }
        if self.has_more_keys {
            writeln!(f, "note: more keys than these {MAX_KEYS} were ignored")?;
        }
        self.others
            .iter()
            .try_for_each(|note| writeln!(f, "note: {note}"))
    }
}
