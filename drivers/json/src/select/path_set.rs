//! All the paths that are looked up in one kind of message, and what they are for one bot.

use std::sync::Arc;

use super::query::Query;
use super::selector::{JsonSelector, MatchText};
use super::value::NodeId;
use crate::config::Encoding;
use crate::field::{Field, Scope, intern};
use crate::template::{Syntax, Template, find_field};
use crate::values::FieldValues;

/// A JSON pointer or a JSONPath, as its [`PathSet`] knows it.
#[derive(Clone, Copy)]
pub(crate) enum ValuePath {
    Pointer(NodeId),
    Query(usize),
}

enum QueryTemplate {
    Fixed(Arc<Query>),
    PerBot(Template),
}

pub(crate) struct PathSet {
    pub(super) selector: JsonSelector,
    texts: Vec<Template>,
    /// The source of each of `texts`, so that equal ones are stored once.
    text_sources: Vec<String>,
    queries: Vec<QueryTemplate>,
}

/// The parts of a [`PathSet`] that hold templates, filled in for one bot. A part is `None` while it
/// lacks a captured value, or if that value cannot stand there, as `true` cannot for an index.
#[derive(Default)]
pub(crate) struct BotPaths {
    pub(super) texts: Vec<Option<String>>,
    pub(super) queries: Vec<Option<Arc<Query>>>,
}

impl PathSet {
    pub(crate) fn new(encoding: Encoding) -> Self {
        Self {
            selector: JsonSelector::new(encoding),
            texts: Vec::new(),
            text_sources: Vec::new(),
            queries: Vec::new(),
        }
    }

    pub(crate) fn encoding(&self) -> Encoding {
        self.selector.encoding
    }

    pub(crate) fn add(&mut self, text: &str, scope: &mut Scope<'_>) -> Result<ValuePath, String> {
        let text = text.trim();
        if text.starts_with('$') {
            return self.add_query(text, scope);
        }
        if !text.is_empty() && !text.starts_with('/') {
            let likely = text.trim_start_matches('.').replace('.', "/");
            return Err(format!(
                "`{text}` is no JSON pointer; did you mean `/{likely}`? A JSONPath starts with `$`"
            ));
        }
        let keys = text.split('/').skip(1);
        let keys: Vec<_> = keys
            .map(|key| key.replace("~1", "/").replace("~0", "~"))
            .collect();
        if keys.iter().any(|key| is_wildcard(key)) {
            let steps: String = keys.iter().map(|key| query_step(key)).collect();
            return Err(format!(
                "a JSON pointer has no wildcards or filters; write the JSONPath `${steps}`"
            ));
        }
        let keys = keys.iter().map(|key| self.match_text(key, scope));
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        Ok(ValuePath::Pointer(self.selector.add(&keys)))
    }

    fn add_query(&mut self, text: &str, scope: &mut Scope<'_>) -> Result<ValuePath, String> {
        let template = stable_template(text, Syntax::Path, scope)?;
        let advice = match template.parts.is_empty() {
            true => "",
            false => {
                "; a template stands for a value, as in $.players['{{bot}}'] or $[?@.id == {{bot}}]"
            }
        };
        let query = Query::parse(template.example("''"));
        let query = query.map_err(|why| format!("`{text}` is no JSONPath: {why}{advice}"))?;
        self.queries.push(match template.parts.is_empty() {
            true => QueryTemplate::Fixed(Arc::new(query)),
            false => QueryTemplate::PerBot(template),
        });
        Ok(ValuePath::Query(self.queries.len() - 1))
    }

    pub(super) fn match_text(
        &mut self,
        text: &str,
        scope: &mut Scope<'_>,
    ) -> Result<MatchText, String> {
        if find_field(text).is_none() {
            return Ok(MatchText::Fixed(text.into()));
        }
        let template = stable_template(text, Syntax::Plain, scope)?;
        let index = intern(&mut self.text_sources, text);
        if index == self.texts.len() {
            self.texts.push(template);
        }
        Ok(MatchText::PerBot(index))
    }

    /// Fills in the templates. Call it before the first message, and after each capture.
    pub(crate) fn fill(&self, values: &mut FieldValues, bot: &mut BotPaths) {
        bot.texts = self.texts.iter().map(|text| values.text(text)).collect();
        bot.queries.resize(self.queries.len(), None);
        for (template, query) in self.queries.iter().zip(&mut bot.queries) {
            match template {
                QueryTemplate::Fixed(fixed) => _ = query.get_or_insert_with(|| fixed.clone()),
                QueryTemplate::PerBot(template) => {
                    let source = values.text(template);
                    if source.as_ref() != query.as_ref().map(|it| &it.source) {
                        *query = source.and_then(|it| Query::parse(it).ok()).map(Arc::new);
                    }
                }
            }
        }
    }
}

fn stable_template(text: &str, syntax: Syntax, scope: &mut Scope<'_>) -> Result<Template, String> {
    let template = Template::parse(text, syntax, scope)?;
    let advice = "only bot, session, profile, account, captured and env can stand in a pointer or a condition";
    let is_stable = template.fields().all(Field::is_stable);
    is_stable.then_some(template).ok_or(advice.into())
}

fn is_wildcard(key: &str) -> bool {
    matches!(key, "*" | "**") || key.ends_with("[*]") || key.contains("[?")
}

/// Writes one key of a pointer as a step of a JSONPath.
pub(super) fn query_step(key: &str) -> String {
    let is_name = key.chars().all(|it| it.is_alphanumeric() || it == '_');
    match key {
        "*" => "[*]".into(),
        "**" => "..*".into(),
        _ if key.starts_with('[') && is_wildcard(key) => key.into(),
        _ if key.parse::<u32>().is_ok() => format!("[{key}]"),
        _ if is_wildcard(key) || is_name && key.starts_with(char::is_alphabetic) => {
            format!(".{key}")
        }
        _ => format!("['{}']", key.replace('\\', "\\\\").replace('\'', "\\'")),
    }
}
