//! Extracts the values that JSON pointers name from a message. It reads the message once, and
//! builds no tree. `benches/selector.rs` measures it against `serde_json::Value`.

use std::fmt::{self, Write};
use std::iter::successors;

use lagswarm_bots::driver::Message;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::decode::{ParseError, read_json, read_message};
use super::tree::{KeyName, Tree, widen};
pub use super::value::SelectedValue;
use super::value::{CapturedValue, JsonKind, NodeId};
use crate::config::Encoding;

/// A key, an index, or a value to compare with.
#[derive(Clone, PartialEq, Eq)]
pub enum MatchText {
    Fixed(String),
    /// A text that differs from bot to bot, given by its index in the bot's [`BotTexts`].
    PerBot(usize),
}

/// One bot's texts for [`MatchText::PerBot`]. A text is `None` while it lacks a captured value.
pub(crate) type BotTexts = [Option<String>];

impl MatchText {
    pub(crate) fn text<'a>(&'a self, texts: &'a BotTexts) -> Option<&'a str> {
        match self {
            Self::Fixed(text) => Some(text),
            Self::PerBot(index) => texts[*index].as_deref(),
        }
    }
}

/// All of a config's pointers, as a tree whose root is node 0.
pub struct JsonSelector {
    children: Vec<Vec<(MatchText, NodeId)>>,
    pub(crate) encoding: Encoding,
}

/// A message, with the values that the selector found in it.
#[derive(Clone, Copy)]
pub struct SelectedValues<'a> {
    pub(crate) message: Message<'a>,
    pub found: &'a [SelectedValue],
}

impl JsonSelector {
    pub fn new(encoding: Encoding) -> Self {
        let children = vec![Vec::new()];
        Self { children, encoding }
    }

    pub fn add(&mut self, path: &[MatchText]) -> NodeId {
        let mut node = 0;
        for name in path {
            let new_node = self.children.len();
            let children = &mut self.children[node];
            let known = children.iter().find(|(known, _)| known == name);
            node = known.map_or(new_node, |(_, node)| *node);
            if node == new_node {
                children.push((name.clone(), node));
                self.children.push(Vec::new());
            }
        }
        node
    }

    /// The keys of the pointer that `node` stands for.
    pub(super) fn keys_to(&self, node: NodeId) -> Vec<&MatchText> {
        let mut parents = self.children.iter().enumerate();
        let step = parents.find_map(|(parent, children)| {
            Some((parent, &children.iter().find(|child| child.1 == node)?.0))
        });
        step.map_or(Vec::new(), |(parent, key)| {
            [self.keys_to(parent), vec![key]].concat()
        })
    }

    /// Fails unless the message is exactly one value.
    /// The list or map at `keep_whole` is kept as a literal.
    pub fn decode<'a>(
        &self,
        message: Message<'a>,
        texts: &BotTexts,
        found: &'a mut Vec<SelectedValue>,
        keep_whole: Option<NodeId>,
    ) -> Result<SelectedValues<'a>, ParseError> {
        found.resize(self.children.len(), SelectedValue::default());
        found.iter_mut().for_each(|one| one.kind = JsonKind::Absent);
        let root = ValueVisitor {
            selector: self,
            node: 0,
            texts,
            found,
            keep_whole,
        };
        read_message(message, self.encoding, root)?;
        Ok(SelectedValues { message, found })
    }

    pub(crate) fn capture(
        &self,
        node: NodeId,
        from: SelectedValues<'_>,
        texts: &BotTexts,
    ) -> Option<CapturedValue> {
        let SelectedValue { kind, text, .. } = &from.found[node];
        match kind {
            JsonKind::Absent => None,
            JsonKind::Text => Some(CapturedValue::Text(text.clone())),
            JsonKind::Float if !text.contains('.') => {
                Some(CapturedValue::Json(format!("{text}.0")))
            }
            JsonKind::Literal | JsonKind::Float => Some(CapturedValue::Json(text.clone())),
            // Lists and maps are seldom captured, so it is cheap enough to read the message again.
            JsonKind::Compound => {
                let mut found = Vec::new();
                self.decode(from.message, texts, &mut found, Some(node))
                    .ok()?;
                CapturedValue::of_json(found[node].scalar()?.into())
            }
        }
    }
}

/// Reads the value at one node and its aliases.
struct ValueVisitor<'a> {
    selector: &'a JsonSelector,
    node: NodeId,
    texts: &'a BotTexts,
    found: &'a mut [SelectedValue],
    /// The node whose value is kept as a literal even if it is a list or a map.
    keep_whole: Option<NodeId>,
}

impl ValueVisitor<'_> {
    /// Reads the JSON that a string holds, for the pointers that pass into it.
    #[cold]
    fn read_within(&mut self, text: &str) {
        if read_json(text, self.at(self.node)).is_err() {
            for node in Vec::from_iter(self.nodes()) {
                self.forget_below(node);
            }
        }
    }

    fn forget_below(&mut self, node: NodeId) {
        for &(_, child) in &self.selector.children[node] {
            self.found[child].kind = JsonKind::Absent;
            self.forget_below(child);
        }
    }

    fn nodes(&self) -> impl Iterator<Item = NodeId> {
        successors(Some(self.node), |&node| self.found[node].alias)
    }

    fn set(&mut self, kind: JsonKind, write: impl Fn(&mut String)) {
        let mut next = Some(self.node);
        while let Some(node) = next {
            let found = &mut self.found[node];
            found.kind = kind;
            found.text.clear();
            write(&mut found.text);
            next = found.alias;
        }
    }

    /// Links the children that `key` names as aliases, and returns the head of that list.
    fn child_named(&mut self, key: &str) -> Option<NodeId> {
        let (mut next, mut first) = (Some(self.node), None);
        while let Some(node) = next {
            for (name, child) in &self.selector.children[node] {
                if name.text(self.texts) == Some(key) {
                    self.found[*child].alias = first.replace(*child);
                }
            }
            next = self.found[node].alias;
        }
        first
    }

    fn at(&mut self, node: NodeId) -> ValueVisitor<'_> {
        ValueVisitor {
            node,
            found: self.found,
            ..*self
        }
    }

    fn literal<E>(mut self, value: impl fmt::Display) -> Result<(), E> {
        self.set(JsonKind::Literal, |out| _ = write!(out, "{value}"));
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for ValueVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match (self.keep_whole).is_some_and(|wanted| self.nodes().any(|node| node == wanted)) {
            true => self.literal(Tree::deserialize(deserializer)?.0),
            false => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for ValueVisitor<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.literal("null")
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.literal(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.literal(value)
    }

    fn visit_u64<E>(mut self, value: u64) -> Result<(), E> {
        let write = |out: &mut String| out.push_str(itoa::Buffer::new().format(value));
        self.set(JsonKind::Literal, write);
        Ok(())
    }

    fn visit_f32<E: serde::de::Error>(self, value: f32) -> Result<(), E> {
        self.visit_f64(widen(value))
    }

    fn visit_f64<E>(mut self, value: f64) -> Result<(), E> {
        if !value.is_finite() {
            return self.literal("null");
        }
        self.set(JsonKind::Float, |out| _ = write!(out, "{value}"));
        Ok(())
    }

    fn visit_str<E>(mut self, value: &str) -> Result<(), E> {
        let has_children = |node: NodeId| !self.selector.children[node].is_empty();
        if self.nodes().any(has_children) && value.trim_start().starts_with(['{', '[']) {
            self.read_within(value);
        }
        self.set(JsonKind::Text, |out| out.push_str(value));
        Ok(())
    }

    fn visit_bytes<E>(mut self, _: &[u8]) -> Result<(), E> {
        self.set(JsonKind::Compound, |_| ());
        Ok(())
    }

    /// A MessagePack extension arrives as a newtype.
    fn visit_newtype_struct<D: Deserializer<'de>>(mut self, inner: D) -> Result<(), D::Error> {
        self.set(JsonKind::Compound, |_| ());
        IgnoredAny::deserialize(inner).map(drop)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.set(JsonKind::Compound, |_| ());
        for index in 0_u64.. {
            let item = match self.child_named(itoa::Buffer::new().format(index)) {
                Some(node) => items.next_element_seed(self.at(node))?,
                None => items.next_element::<IgnoredAny>()?.map(drop),
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        self.set(JsonKind::Compound, |_| ());
        while let Some(child) = entries.next_key_seed(KeyName(|key: &str| self.child_named(key)))? {
            match child {
                Some(node) => entries.next_value_seed(self.at(node))?,
                None => _ = entries.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}
