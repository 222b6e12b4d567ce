//! One message, and the values that paths name in it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::slice;

use lagswarm_bots::driver::Message;
use serde_json::Value;

use super::decode::ParseError;
use super::path_set::{BotPaths, PathSet, ValuePath, query_step};
use super::query::long_integers_as_text;
use super::selector::{JsonSelector, MatchText, SelectedValues};
use super::tree::read_tree;
use super::value::{CapturedValue, SelectedValue};
use crate::sample::sample;

pub(crate) struct Document<'a> {
    selector: &'a JsonSelector,
    selected: SelectedValues<'a>,
    tree: OnceCell<Result<Value, ParseError>>,
    /// The tree for queries that name long integers.
    exact_tree: OnceCell<Value>,
}

impl PathSet {
    /// Reads a message that is exactly one value. `found` is a buffer that any bots may share.
    pub(crate) fn read<'a>(
        &'a self,
        message: Message<'a>,
        bot: &BotPaths,
        found: &'a mut Vec<SelectedValue>,
    ) -> Result<Document<'a>, ParseError> {
        let selected = self.selector.decode(message, &bot.texts, found, None)?;
        Ok(Document::new(&self.selector, selected))
    }
}

impl<'a> Document<'a> {
    pub(super) fn new(selector: &'a JsonSelector, selected: SelectedValues<'a>) -> Self {
        Self {
            selector,
            selected,
            tree: OnceCell::new(),
            exact_tree: OnceCell::new(),
        }
    }

    /// Returns every match. A pointer has at most one, and allocates nothing.
    #[inline]
    pub(crate) fn select(&self, path: ValuePath, bot: &BotPaths) -> Cow<'a, [SelectedValue]> {
        match path {
            ValuePath::Pointer(node) => match &self.selected.found[node] {
                value if value.is_present() => slice::from_ref(value).into(),
                _ => Cow::Borrowed(&[]),
            },
            ValuePath::Query(index) => self
                .query(index, bot)
                .into_iter()
                .map(SelectedValue::of)
                .collect(),
        }
    }

    /// Returns every match whole, but for those that hold a binary value.
    pub(crate) fn capture(&self, path: ValuePath, bot: &BotPaths) -> Vec<CapturedValue> {
        match path {
            ValuePath::Pointer(node) => {
                Vec::from_iter(self.selector.capture(node, self.selected, &bot.texts))
            }
            ValuePath::Query(index) => {
                let values = self.query(index, bot).into_iter();
                values.filter_map(CapturedValue::of).collect()
            }
        }
    }

    /// Returns every match as a tree.
    pub(crate) fn values(&self, path: ValuePath, bot: &BotPaths) -> Vec<Cow<'_, Value>> {
        let node = match path {
            ValuePath::Pointer(node) if self.selected.found[node].is_present() => node,
            ValuePath::Pointer(_) => return Vec::new(),
            ValuePath::Query(index) => {
                return self
                    .query(index, bot)
                    .into_iter()
                    .map(Cow::Borrowed)
                    .collect();
            }
        };
        let keys = self.selector.keys_to(node).into_iter();
        let keys: Vec<_> = keys.filter_map(|key| key.text(&bot.texts)).collect();
        match self.tree().and_then(|tree| descend(tree, &keys)) {
            Some(value) if !value.is_string() => vec![Cow::Borrowed(value)],
            // The pointer leads to or through a string, which may hold JSON.
            _ => {
                let texts = self.capture(path, bot).into_iter();
                let parse = |(CapturedValue::Text(text) | CapturedValue::Json(text))| {
                    serde_json::from_str(&text).ok()
                };
                texts.filter_map(parse).map(Cow::Owned).collect()
            }
        }
    }

    /// Shows the message for a finding.
    pub(crate) fn sample(&self) -> String {
        sample(self.selected.message, self.selector.encoding)
    }

    /// Why a JSONPath could not be looked up. Building a tree checks more than skipping a value does.
    pub(crate) fn tree_error(&self) -> Option<&ParseError> {
        self.tree.get()?.as_ref().err()
    }

    fn tree(&self) -> Option<&Value> {
        let read = || read_tree(self.selected.message, self.selector.encoding);
        self.tree.get_or_init(read).as_ref().ok()
    }

    fn query(&self, index: usize, bot: &BotPaths) -> Vec<&Value> {
        let Some(query) = &bot.queries[index] else {
            return Vec::new();
        };
        let Some(mut tree) = self.tree() else {
            return Vec::new();
        };
        if query.has_long_integers {
            tree = self.exact_tree.get_or_init(|| {
                let mut tree = tree.clone();
                long_integers_as_text(&mut tree);
                tree
            });
        }
        query.path.query(tree).all()
    }

    /// Finds a list of objects on a pointer's way, of which the pointer can read only one.
    pub(crate) fn list_on(&self, path: ValuePath, bot: &BotPaths) -> Option<ListOnPath> {
        let ValuePath::Pointer(node) = path else {
            return None;
        };
        let keys = self.selector.keys_to(node);
        let texts: Vec<_> = keys
            .iter()
            .map(|key| key.text(&bot.texts))
            .collect::<Option<_>>()?;
        let tree = read_tree(self.selected.message, self.selector.encoding).ok()?;
        let steps = |keys: &[&str]| keys.iter().map(|key| query_step(key)).collect();
        (0..keys.len()).find_map(|at| {
            let items = descend(&tree, &texts[..at])?.as_array()?;
            let has_index = texts[at].parse::<usize>().is_ok();
            let rest = &texts[at + usize::from(has_index)..];
            let is_alike = |item: &Value| item.is_object() && descend(item, rest).is_some();
            (items.len() > usize::from(has_index) && items.iter().all(is_alike)).then(|| {
                ListOnPath {
                    before: steps(&texts[..at]),
                    after: steps(rest),
                    is_indexed_by_bot: matches!(keys[at], MatchText::PerBot(_)),
                }
            })
        })
    }
}

/// The steps of a JSONPath that lead to a list, and those that go on within an item.
pub(crate) struct ListOnPath {
    pub(crate) before: String,
    pub(crate) after: String,
    pub(crate) is_indexed_by_bot: bool,
}

fn descend<'a>(tree: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter().try_fold(tree, |value, key| match value {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
        _ => value.get(key),
    })
}
