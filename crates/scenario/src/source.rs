//! A scenario's text, and errors that point into it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use toml::de::{DeTable, DeValue};

use crate::error::KeyError;
use crate::hints;
use crate::scenario::{FORMAT, Scenario, schema};
use crate::text_file::read_text;

const MAX_SCENARIO_BYTES: u64 = 1 << 20;

/// A scenario that runs by name.
pub struct BuiltinScenario {
    /// Its name, in lower case with hyphens.
    pub name: &'static str,
    /// Its TOML.
    pub text: &'static str,
}

impl BuiltinScenario {
    /// Finds one by name, also as `Mixed_Networks` or `smoke.toml`. The error lists the choices.
    pub fn find<'a>(all: &'a [Self], name: &str) -> Result<&'a Self, String> {
        let plain = name.to_lowercase().replace(['_', ' '], "-");
        let plain = plain.strip_suffix(".toml").unwrap_or(&plain);
        let found = all.iter().find(|builtin| builtin.name == plain);
        found.ok_or_else(|| hints::choices(name, all.iter().map(|builtin| builtin.name)))
    }
}

/// Where a scenario came from.
#[derive(Clone, Debug)]
pub(crate) struct ScenarioSource {
    /// What errors call it.
    label: String,
    /// What its runs are called, unless it names them.
    pub(crate) name: String,
    /// Its relative paths start here.
    pub(crate) folder: PathBuf,
    text: String,
    pub(crate) warning: Option<String>,
}

impl ScenarioSource {
    /// Stands for no file at all, so that every key has its default.
    pub(crate) fn empty() -> Self {
        Self::new(String::new(), "demo", "".as_ref(), "")
    }

    /// Opens a file, or else the built-in scenario of that name.
    pub(crate) fn open(path: &Path, builtins: &[BuiltinScenario]) -> Result<Self> {
        let label = path.display().to_string();
        if !path.exists() || path.is_dir() {
            return match BuiltinScenario::find(builtins, &label) {
                Ok(builtin) => Ok(Self::new(label, builtin.name, "".as_ref(), builtin.text)),
                Err(_) if path.is_dir() => {
                    bail!("{label} is a folder; to repeat a run, name the scenario.toml in it")
                }
                Err(hint) => bail!("{label} is neither a file nor a built-in scenario; {hint}"),
            };
        }
        let text =
            read_text(path, MAX_SCENARIO_BYTES).with_context(|| format!("cannot read {label}"))?;
        let warning = format!("{label} is empty, so every key has its default");
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let folder = path.parent().unwrap_or("".as_ref());
        let mut source = Self::new(label, &name, folder, &text);
        source.warning = text.trim().is_empty().then_some(warning);
        Ok(source)
    }

    pub(crate) fn new(label: String, name: &str, folder: &Path, text: &str) -> Self {
        Self {
            label,
            name: name.into(),
            folder: folder.into(),
            text: text.replace("\r\n", "\n").replace('\r', "\n"),
            warning: None,
        }
    }

    pub(crate) fn parse(&self) -> Result<Scenario> {
        let table = DeTable::parse(&self.text).map_err(|error| self.syntax_error(&error))?;
        // The format is checked first, or a newer file's keys would be reported as mistakes.
        if let Some(format) = table.get_ref().get("format")
            && let Some(number) = format.get_ref().as_integer()
            && number.as_str().parse() != Ok(FORMAT)
        {
            let message = format!(
                "this scenario has format {number}, but this lagswarm reads format {FORMAT}; \
                 a higher number needs a newer lagswarm"
            );
            return Err(self.error_at(format.span().start, &message));
        }
        toml::from_str(&self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let mut message = hints::explain(error.message(), &schema());
            if let Some(key) = key_at(&DeValue::Table(table.into_inner()), offset) {
                message = format!("{key}: {message}");
            }
            self.error_at(offset, &message)
        })
    }

    /// Adds the file and line to an error, if the file sets that key or a table above it.
    pub(crate) fn locate(&self, error: &KeyError) -> anyhow::Error {
        let KeyError { key, message } = error;
        let message = format!("{}: {message}", error.path());
        match self.offset_of(key) {
            Some(offset) => self.error_at(offset, &message),
            None => anyhow!(message),
        }
    }

    fn offset_of(&self, key: &str) -> Option<usize> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let (mut value, mut offset) = (&root, None);
        for part in key.split('.') {
            let index = part.parse::<usize>().ok();
            let Some(inner) = value.get(part).or_else(|| value.get(index?)) else {
                break;
            };
            (value, offset) = (inner.get_ref(), Some(inner.span().start));
        }
        offset
    }

    fn syntax_error(&self, error: &toml::de::Error) -> anyhow::Error {
        let offset = error.span().map_or(0, |span| span.start);
        let line = self.text.lines().nth(self.line_of(offset) - 1);
        let hint = line.and_then(hints::syntax).unwrap_or_default();
        self.error_at(offset, &format!("{}{hint}", error.message()))
    }

    fn line_of(&self, offset: usize) -> usize {
        let before = self.text.bytes().take(offset);
        before.filter(|&byte| byte == b'\n').count() + 1
    }

    fn error_at(&self, offset: usize, message: &str) -> anyhow::Error {
        anyhow!("{}:{}: {message}", self.label, self.line_of(offset))
    }
}

/// The dotted key of the innermost value that covers `offset`.
pub(crate) fn key_at(value: &DeValue<'_>, offset: usize) -> Option<String> {
    match value {
        DeValue::Array(items) => items.iter().find_map(|item| key_at(item.get_ref(), offset)),
        DeValue::Table(table) => table.iter().find_map(|(key, inner)| {
            let on_key = key.span().contains(&offset);
            match key_at(inner.get_ref(), offset) {
                Some(rest) => Some(format!("{key}.{rest}")),
                None => (on_key || inner.span().contains(&offset)).then(|| key.to_string()),
            }
        }),
        _ => None,
    }
}
