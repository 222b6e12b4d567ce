//! A scenario key and its value as the command line gives them: `server.tick_rate=128`.

use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail, ensure};
use lagswarm_base::spelling::nearest;
use serde_json::Value as Schema;
use toml::{Table, Value};

use crate::scenario::schema;

static SCHEMA: LazyLock<Schema> = LazyLock::new(schema);

/// One key to set. Its value is text until the key's type is known.
#[derive(Clone)]
pub struct KeyValue {
    /// The flag that gave it, for errors to name.
    flag: &'static str,
    key: String,
    text: String,
}

impl KeyValue {
    /// Reads `KEY=VALUE`.
    ///
    /// # Errors
    /// It has no key. The error does not quote the text, which may be a secret.
    pub fn parse(flag: &'static str, text: &str) -> Result<Self> {
        let is_key = |key: &str| !key.trim().is_empty() && !key.contains(':');
        let Some((key, text)) = text.split_once('=').filter(|split| is_key(split.0)) else {
            bail!("{flag}: write it as KEY=VALUE, as in server.tick_rate=128");
        };
        // `compare` writes an index as `stage[1]`.
        let key = key.trim().replace('[', ".").replace(']', "");
        let text = text.trim().into();
        Ok(Self { flag, key, text })
    }

    /// The dotted key.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// The value for people to read, without the quotes that only kept it whole.
    pub fn label(&self) -> String {
        match self.text.parse() {
            Ok(Value::String(unquoted)) => unquoted,
            _ => self.text.clone(),
        }
    }

    /// Takes the value as `A,B,C`, and returns one for each.
    ///
    /// # Errors
    /// A value is empty, or a quote or a bracket is not closed.
    pub fn split(&self) -> Result<Vec<Self>> {
        let source = self.source();
        let items = split_list(&self.text);
        let items =
            items.ok_or_else(|| anyhow!("{source}: a quote or a bracket has no partner"))?;
        ensure!(!items.contains(&""), "{source}: a value is empty");
        let with_text = |text: &str| Self {
            text: text.into(),
            ..self.clone()
        };
        Ok(items.into_iter().map(with_text).collect())
    }

    /// What errors call it: `--set server.tick_rate`.
    pub(crate) fn source(&self) -> String {
        format!("{} {}", self.flag, self.key)
    }

    /// Writes the value into a scenario's table, with the type that the schema gives its key.
    pub(crate) fn write(&self, root: &mut Value) -> Result<(), String> {
        if self.key == "format" {
            return Err("this is the version of a file, and no setting".into());
        }
        let parts: Vec<_> = self.key.split('.').collect();
        let (mut place, mut schema) = (root, &*SCHEMA);
        for (depth, &part) in parts.iter().enumerate() {
            let above = parts[..depth].join(".");
            // Every list of tables has this form, where a list of values may also be one value.
            if schema["type"] == "array" && part.parse::<usize>().is_err() {
                let rest = parts[depth..].join(".");
                return Err(format!(
                    "`{above}` is a list, counted from 0; write `{above}.0.{rest}`"
                ));
            }
            (place, schema) = match (part.parse(), find(schema, "items")) {
                (Ok(index), Some(items)) => (item(place, index, &above)?, items),
                _ => {
                    let inner =
                        property(schema, part).ok_or_else(|| unknown(&parts, depth, schema))?;
                    let table = place.as_table_mut().ok_or("a value stands in its place")?;
                    (table.entry(part).or_insert_with(empty_table), inner)
                }
            };
        }
        *place = typed(&self.text, schema);
        Ok(())
    }
}

fn empty_table() -> Value {
    Table::new().into()
}

/// An item of a list. The index after the last adds one.
fn item<'a>(list: &'a mut Value, index: usize, name: &str) -> Result<&'a mut Value, String> {
    if !list.is_array() {
        *list = Value::Array(Vec::new());
    }
    let items = list.as_array_mut().expect("it was just made one");
    let length = items.len();
    if index == length {
        items.push(empty_table());
    }
    let too_far = || format!("`{name}` has {length} so far, counted from 0; the next is {length}");
    items.get_mut(index).ok_or_else(too_far)
}

/// A schema, and all the alternatives that it offers.
fn alternatives(schema: &Schema) -> Vec<&Schema> {
    let lists = ["anyOf", "oneOf"].map(|word| schema[word].as_array());
    let inner = lists.into_iter().flatten().flatten().flat_map(alternatives);
    [schema].into_iter().chain(inner).collect()
}

fn find<'a>(schema: &'a Schema, word: &str) -> Option<&'a Schema> {
    let mut found = alternatives(schema).into_iter().map(|it| &it[word]);
    found.find(|it| it.is_object())
}

fn property<'a>(schema: &'a Schema, name: &str) -> Option<&'a Schema> {
    let named = find(schema, "properties").and_then(|all| all.get(name));
    named.or(find(schema, "additionalProperties").filter(|_| !name.is_empty()))
}

fn allows(schema: &Schema, kind: &str) -> bool {
    alternatives(schema).iter().any(|it| match &it["type"] {
        Schema::Array(kinds) => kinds.iter().any(|it| it == kind),
        only => only == kind,
    })
}

/// Reads text as TOML where the key takes that type, so that text and lists need no quotes.
fn typed(text: &str, schema: &Schema) -> Value {
    let parsed = text.parse::<Value>().ok();
    let fits = match &parsed {
        Some(Value::Integer(_)) => allows(schema, "integer") || allows(schema, "number"),
        Some(Value::Float(_)) => allows(schema, "number"),
        Some(Value::Table(_)) => allows(schema, "object"),
        Some(other) => allows(schema, other.type_str()),
        None => false,
    };
    let listed = text.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    match (parsed, find(schema, "items"), listed.and_then(split_list)) {
        (Some(value), ..) if fits => value,
        (_, Some(items), Some(listed)) => {
            Vec::from_iter(listed.iter().map(|it| typed(it, items))).into()
        }
        _ if allows(schema, "string") => text.into(),
        (_, Some(items), None) => vec![typed(text, items)].into(),
        // It is wrong, and reading the scenario will say how.
        (parsed, ..) => parsed.unwrap_or_else(|| text.into()),
    }
}

/// Splits at the commas outside brackets, braces and quotes. It is `None` if those do not pair up.
fn split_list(text: &str) -> Option<Vec<&str>> {
    let (mut items, mut start) = (Vec::new(), 0);
    let (mut depth, mut quote, mut previous) = (0_usize, None, ',');
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        match (quote, c) {
            (Some('"'), '\\') => drop(chars.next()),
            (Some(open), _) => quote = Some(open).filter(|&open| open != c),
            // A quote within a word is an apostrophe.
            (None, '"' | '\'') if !previous.is_alphanumeric() => quote = Some(c),
            (None, '[' | '{') => depth += 1,
            (None, ']' | '}') => depth = depth.checked_sub(1)?,
            (None, ',') if depth == 0 => {
                items.push(text[start..at].trim());
                start = at + 1;
            }
            (None, _) => {}
        }
        previous = c;
    }
    items.push(text[start..].trim());
    (depth == 0 && quote.is_none()).then_some(items)
}

/// Says that `parts[depth]` is no key of the table `schema`, and what may have been meant.
fn unknown(parts: &[&str], depth: usize, schema: &Schema) -> String {
    let above = parts[..depth].join(".");
    let known = keys_of(schema);
    if known.is_empty() {
        return format!("`{above}` has no such key within it");
    }
    let name = parts[depth].replace('-', "_");
    let elsewhere = || {
        let holds = |table: &&str| keys_of(&SCHEMA["properties"][*table]).contains(&&*name);
        let tables = keys_of(&SCHEMA).into_iter().filter(holds);
        let at_top = keys_of(&SCHEMA).contains(&&*name).then(|| name.clone());
        let keys = at_top
            .into_iter()
            .chain(tables.map(|it| format!("{it}.{name}")));
        Some(keys.collect::<Vec<_>>().join("` or `")).filter(|keys| !keys.is_empty())
    };
    let misspelt = || {
        let mut meant = parts.to_vec();
        meant[depth] = nearest(&name, &known)?;
        Some(meant.join("."))
    };
    let is_last = depth + 1 == parts.len();
    match is_last.then(elsewhere).flatten().or_else(misspelt) {
        Some(meant) => format!("unknown key; did you mean `{meant}`?"),
        None => format!("unknown key; the keys here are {}", known.join(", ")),
    }
}

fn keys_of(schema: &Schema) -> Vec<&str> {
    let properties = find(schema, "properties").and_then(Schema::as_object);
    let keys = properties.into_iter().flat_map(|all| all.keys());
    keys.map(String::as_str).collect()
}
