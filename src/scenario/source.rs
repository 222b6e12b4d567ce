//! A scenario's text, and errors that point into it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use toml::de::{DeTable, DeValue};

use super::{FORMAT, Problem, Scenario, builtin, hints};
use crate::exit::note;

const MAX_SCENARIO_BYTES: u64 = 1 << 20;

/// Where a scenario came from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    /// What errors call it.
    label: String,
    /// What its runs are called, unless it names them.
    pub(super) name: String,
    /// Its relative paths start here.
    pub(super) folder: PathBuf,
    text: String,
}

impl Source {
    /// No file: every setting has its default.
    pub(super) fn empty() -> Self {
        Self {
            name: "demo".into(),
            ..Self::default()
        }
    }

    /// Opens a file, or else the built-in scenario of that name.
    pub(super) fn open(path: &Path) -> Result<Self> {
        let label = path.display().to_string();
        let is_file = path.exists() && !path.is_dir();
        if !is_file && let Some(builtin) = builtin::find(&label) {
            return Ok(Self::new(label, builtin.name, "".as_ref(), builtin.text));
        }
        if path.is_dir() {
            bail!("{label} is a folder; to repeat a run, name the scenario.toml in it");
        }
        if !is_file {
            let hint = builtin::choices(&label);
            bail!("{label} is neither a file nor a built-in scenario; {hint}");
        }
        let text =
            read_text(path, MAX_SCENARIO_BYTES).with_context(|| format!("cannot read {label}"))?;
        if text.trim().is_empty() {
            note(format_args!(
                "warning: {label} is empty, so every key has its default"
            ));
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let folder = path.parent().unwrap_or("".as_ref());
        Ok(Self::new(label, &name, folder, &text))
    }

    pub(super) fn new(label: String, name: &str, folder: &Path, text: &str) -> Self {
        Self {
            label,
            name: name.into(),
            folder: folder.into(),
            text: text.replace("\r\n", "\n").replace('\r', "\n"),
        }
    }

    pub(super) fn parse(&self) -> Result<Scenario> {
        let table = DeTable::parse(&self.text).map_err(|error| self.syntax_error(&error))?;
        // First, since a newer file's keys would otherwise be reported as mistakes.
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
            let mut message = hints::explain(error.message());
            if let Some(key) = key_at(&DeValue::Table(table.into_inner()), offset) {
                message = format!("{key}: {message}");
            }
            self.error_at(offset, &message)
        })
    }

    /// Adds the file and line to a problem, if the file sets that key or a table above it.
    pub(super) fn locate(&self, problem: &Problem) -> anyhow::Error {
        let Problem { key, message } = problem;
        let message = format!("{}: {message}", problem.path());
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
fn key_at(value: &DeValue<'_>, offset: usize) -> Option<String> {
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

/// Reads UTF-8, or the UTF-16 that Windows tools write, without its byte-order mark.
pub(super) fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take(max_bytes + 1);
    if file.read_to_end(&mut bytes)? as u64 > max_bytes {
        bail!("it may have at most {max_bytes} bytes");
    }
    let text = match bytes.as_slice() {
        [0xFF, 0xFE, rest @ ..] => String::from_utf16(&utf16_units(rest, u16::from_le_bytes))?,
        [0xFE, 0xFF, rest @ ..] => String::from_utf16(&utf16_units(rest, u16::from_be_bytes))?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count();
            anyhow!("line {line} is not UTF-8; save the file as UTF-8")
        })?,
    };
    Ok(text.trim_start_matches('\u{FEFF}').into())
}

fn utf16_units(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Vec<u16> {
    bytes.as_chunks().0.iter().copied().map(unit).collect()
}
