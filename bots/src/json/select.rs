//! Picks the values that a script's pointers name out of a message, in one pass and without
//! building the rest.

use std::fmt::{self, Write};

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::config::Encoding;
use super::values::{Captured, write_whole};
use crate::driver::Message;

/// As for JSON, whose reader has this limit built in.
const MAX_DEPTH: usize = 128;

/// A key, an index, or a value to compare with.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Word {
    Fixed(String),
    /// One that differs from bot to bot, by its index among a bot's own words.
    Own(usize),
}

/// A bot's own words. One is `None` until all that it is made of has been captured.
pub(super) type OwnWords = [Option<String>];

impl Word {
    pub(super) fn text<'a>(&'a self, own: &'a OwnWords) -> Option<&'a str> {
        match self {
            Self::Fixed(text) => Some(text),
            Self::Own(index) => own[*index].as_deref(),
        }
    }
}

/// Names one of a [`Selector`]'s pointers.
pub(super) type Slot = usize;

/// All of a script's pointers, as a tree. The root is slot 0.
pub(super) struct Selector {
    nodes: Vec<Node>,
}

#[derive(Default)]
struct Node {
    path: Vec<Word>,
    children: Vec<(Word, Slot)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Kind {
    #[default]
    Absent,
    Text,
    /// A number, a boolean or null.
    Literal,
    Compound,
}

/// What one message holds at one pointer.
#[derive(Clone, Default)]
pub(super) struct Found {
    kind: Kind,
    text: String,
}

impl Found {
    pub(super) fn is_present(&self) -> bool {
        self.kind != Kind::Absent
    }

    /// A string without its quotes, or a literal as JSON writes it.
    pub(super) fn scalar(&self) -> Option<&str> {
        matches!(self.kind, Kind::Text | Kind::Literal).then_some(&self.text)
    }

    fn begin(&mut self, kind: Kind) -> &mut String {
        self.kind = kind;
        self.text.clear();
        &mut self.text
    }
}

/// One message, read.
#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    pub(super) message: Message<'a>,
    pub(super) encoding: Encoding,
    pub(super) found: &'a [Found],
}

impl Selector {
    pub(super) fn new() -> Self {
        let nodes = vec![Node::default()];
        Self { nodes }
    }

    pub(super) fn add(&mut self, path: &[Word]) -> Slot {
        let mut slot = 0;
        for (depth, word) in path.iter().enumerate() {
            let fresh = self.nodes.len();
            let children = &mut self.nodes[slot].children;
            let known = children.iter().find(|(known, _)| known == word);
            slot = known.map_or(fresh, |(_, slot)| *slot);
            if slot == fresh {
                children.push((word.clone(), slot));
                let (path, children) = (path[..=depth].to_vec(), Vec::new());
                self.nodes.push(Node { path, children });
            }
        }
        slot
    }

    /// `None` for a message that does not decode.
    pub(super) fn read<'a>(
        &self,
        message: Message<'a>,
        encoding: Encoding,
        own: &OwnWords,
        found: &'a mut Vec<Found>,
    ) -> Option<Reading<'a>> {
        found.resize(self.nodes.len(), Found::default());
        found.iter_mut().for_each(|one| one.kind = Kind::Absent);
        let root = Pick {
            nodes: &self.nodes,
            slot: 0,
            own,
            found,
        };
        decode(message, encoding, root)?;
        Some(Reading {
            message,
            encoding,
            found,
        })
    }

    pub(super) fn capture(
        &self,
        slot: Slot,
        from: Reading<'_>,
        own: &OwnWords,
    ) -> Option<Captured> {
        let Found { kind, text } = &from.found[slot];
        match kind {
            Kind::Absent => None,
            Kind::Text => Some(Captured::Text(text.clone())),
            Kind::Literal => Some(Captured::Json(text.clone())),
            // Rare enough to read the message again, in full.
            Kind::Compound => {
                let whole: Value = decode(from.message, from.encoding, std::marker::PhantomData)?;
                let mut path = self.nodes[slot].path.iter();
                let part = path.try_fold(&whole, |value, word| {
                    let word = word.text(own)?;
                    let item = || value.get(word.parse::<usize>().ok()?);
                    value.get(word).or_else(item)
                });
                Some(Captured::Json(part?.to_string()))
            }
        }
    }
}

/// A text message is JSON whatever the encoding, and so is a binary one when that is JSON.
fn decode<'de, S: DeserializeSeed<'de>>(
    message: Message<'de>,
    encoding: Encoding,
    seed: S,
) -> Option<S::Value> {
    let text = match (message, encoding) {
        (Message::Text(text), _) => text,
        (Message::Binary(bytes), Encoding::Json) => str::from_utf8(bytes).ok()?,
        (Message::Binary(bytes), Encoding::Msgpack) => {
            let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
            reader.set_max_depth(MAX_DEPTH);
            return seed.deserialize(&mut reader).ok();
        }
    };
    let mut reader = serde_json::Deserializer::from_str(text);
    let value = seed.deserialize(&mut reader).ok()?;
    reader.end().ok().map(|()| value)
}

/// Reads the value at one node.
struct Pick<'a> {
    nodes: &'a [Node],
    slot: Slot,
    own: &'a OwnWords,
    found: &'a mut [Found],
}

impl<'a> Pick<'a> {
    fn begin(&mut self, kind: Kind) -> &mut String {
        self.found[self.slot].begin(kind)
    }

    fn lookup(&self) -> Lookup<'a> {
        Lookup(&self.nodes[self.slot].children, self.own)
    }

    fn child(&mut self, slot: Slot) -> Pick<'_> {
        Pick {
            slot,
            found: self.found,
            ..*self
        }
    }

    fn literal<E>(mut self, value: impl fmt::Display) -> Result<(), E> {
        _ = write!(self.begin(Kind::Literal), "{value}");
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Pick<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Pick<'_> {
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
        write_whole(value, self.begin(Kind::Literal));
        Ok(())
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        match value.is_finite() {
            true => self.literal(value),
            false => self.literal("null"),
        }
    }

    fn visit_str<E>(mut self, value: &str) -> Result<(), E> {
        self.begin(Kind::Text).push_str(value);
        Ok(())
    }

    fn visit_bytes<E>(mut self, _: &[u8]) -> Result<(), E> {
        self.begin(Kind::Compound);
        Ok(())
    }

    /// A MessagePack extension.
    fn visit_newtype_struct<D: Deserializer<'de>>(mut self, inner: D) -> Result<(), D::Error> {
        self.begin(Kind::Compound);
        IgnoredAny::deserialize(inner).map(drop)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.begin(Kind::Compound);
        for index in 0.. {
            let item = match self.lookup().visit_u64::<A::Error>(index)? {
                Some(slot) => items.next_element_seed(self.child(slot))?,
                None => items.next_element::<IgnoredAny>()?.map(drop),
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        self.begin(Kind::Compound);
        while let Some(child) = entries.next_key_seed(self.lookup())? {
            match child {
                Some(slot) => entries.next_value_seed(self.child(slot))?,
                None => _ = entries.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// Reads a key, and gives the child of that name.
struct Lookup<'a>(&'a [(Word, Slot)], &'a OwnWords);

impl<'de> DeserializeSeed<'de> for Lookup<'_> {
    type Value = Option<Slot>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl Visitor<'_> for Lookup<'_> {
    type Value = Option<Slot>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string or a whole number")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        let mut children = self.0.iter();
        let child = children.find(|(word, _)| word.text(self.1) == Some(key));
        Ok(child.map(|(_, slot)| *slot))
    }

    fn visit_u64<E: Error>(self, key: u64) -> Result<Self::Value, E> {
        self.visit_str(itoa::Buffer::new().format(key))
    }

    fn visit_i64<E: Error>(self, key: i64) -> Result<Self::Value, E> {
        self.visit_str(itoa::Buffer::new().format(key))
    }
}
