//! Extracts the values that JSON pointers name from a message. It reads the message once, and
//! builds no tree. `benches/selector.rs` measures it against `serde_json::Value`.

use std::fmt::{self, Write};
use std::iter::successors;

use lagswarm_bots::driver::Message;
use rmp_serde::decode::Error::InvalidMarkerRead;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::config::Encoding;

/// The nesting limit for MessagePack. The JSON reader has the same limit built in.
pub(crate) const MAX_DEPTH: usize = 128;

/// The parser's reason for refusing a message.
type ParseError = Box<dyn std::error::Error>;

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

/// The index of a node in a [`JsonSelector`]. Each node stands for one pointer.
pub(crate) type NodeId = usize;

/// All of a config's pointers, as a tree whose root is node 0.
pub struct JsonSelector {
    children: Vec<Vec<(MatchText, NodeId)>>,
    pub(crate) encoding: Encoding,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum JsonKind {
    #[default]
    Absent,
    Text,
    /// A number, a boolean or null.
    Literal,
    Compound,
}

/// What one message holds at one pointer.
#[derive(Clone, Default)]
pub struct SelectedValue {
    kind: JsonKind,
    text: String,
    /// Another node that names the same value, as `/0` and `/{{bot}}` do for one bot.
    alias: Option<NodeId>,
}

impl SelectedValue {
    pub(crate) fn is_present(&self) -> bool {
        self.kind != JsonKind::Absent
    }

    /// Returns a string without its quotes, or a literal as JSON writes it.
    pub fn scalar(&self) -> Option<&str> {
        matches!(self.kind, JsonKind::Text | JsonKind::Literal).then_some(&self.text)
    }

    pub(crate) fn equals(&self, text: &str) -> bool {
        // Floats cannot tell large integers apart, so only a text with a point compares as one.
        let is_same_float = || {
            self.kind == JsonKind::Literal
                && text.contains('.')
                && (text.parse::<f64>()).is_ok_and(|float| self.text.parse() == Ok(float))
        };
        self.scalar() == Some(text) || is_same_float()
    }
}

/// A value taken from a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum CapturedValue {
    Text(String),
    /// Anything but a string, as JSON.
    Json(String),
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

    /// Fails unless the message is exactly one value. A text message is always JSON.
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
        match (message, self.encoding) {
            (Message::Text(text), _) => root.read_json(text),
            (_, Encoding::Json) => root.read_json(str::from_utf8(message.as_bytes())?),
            (_, Encoding::Msgpack) => root.read_msgpack(message.as_bytes()),
        }?;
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
            JsonKind::Literal => Some(CapturedValue::Json(text.clone())),
            // Lists and maps are seldom captured, so it is cheap enough to read the message again.
            JsonKind::Compound => {
                let mut found = Vec::new();
                self.decode(from.message, texts, &mut found, Some(node))
                    .ok()?;
                Some(CapturedValue::Json(found[node].scalar()?.into()))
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
    fn read_json(self, text: &str) -> Result<(), ParseError> {
        let mut reader = serde_json::Deserializer::from_str(text);
        self.deserialize(&mut reader)?;
        Ok(reader.end()?)
    }

    fn read_msgpack(self, bytes: &[u8]) -> Result<(), ParseError> {
        let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
        reader.set_max_depth(MAX_DEPTH);
        self.deserialize(&mut reader)?;
        // The zero-copy reader does not tell how many bytes are left, so try to read on.
        match bool::deserialize(&mut reader) {
            Err(InvalidMarkerRead(_)) => Ok(()),
            _ => Err("trailing bytes".into()),
        }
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
        let mut nodes = successors(Some(self.node), |&node| self.found[node].alias);
        match (self.keep_whole).is_some_and(|wanted| nodes.any(|node| node == wanted)) {
            true => self.literal(Value::deserialize(deserializer)?),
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

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        match value.is_finite() {
            true => self.literal(value),
            false => self.literal("null"),
        }
    }

    fn visit_str<E>(mut self, value: &str) -> Result<(), E> {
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
        while let Some(child) = entries.next_key_seed(KeyVisitor(&mut self))? {
            match child {
                Some(node) => entries.next_value_seed(self.at(node))?,
                None => _ = entries.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// Reads a key, and returns the child of that name.
struct KeyVisitor<'a, 'b>(&'a mut ValueVisitor<'b>);

impl<'de> DeserializeSeed<'de> for KeyVisitor<'_, '_> {
    type Value = Option<NodeId>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl Visitor<'_> for KeyVisitor<'_, '_> {
    type Value = Option<NodeId>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string or a whole number")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(self.0.child_named(key))
    }

    fn visit_u64<E: Error>(self, key: u64) -> Result<Self::Value, E> {
        self.visit_str(itoa::Buffer::new().format(key))
    }

    fn visit_i64<E: Error>(self, key: i64) -> Result<Self::Value, E> {
        self.visit_str(itoa::Buffer::new().format(key))
    }
}
