//! Picks the values that a script's pointers name out of a message, in one pass and without
//! building the rest.

use std::fmt::{self, Write};
use std::iter::successors;

use rmp_serde::decode::Error::InvalidMarkerRead;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::config::Encoding;
use crate::values::{Captured, write_whole};
use lagswarm_bots::driver::Message;

/// As for JSON, whose reader has this limit built in.
const MAX_DEPTH: usize = 128;

/// A key, an index, or a value to compare with.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Word {
    Fixed(String),
    /// One that differs from bot to bot, by its index among a bot's own words.
    Own(usize),
}

/// A bot's own words. One is `None` until all that it is made of has been captured.
pub(crate) type OwnWords = [Option<String>];

impl Word {
    pub(crate) fn text<'a>(&'a self, own: &'a OwnWords) -> Option<&'a str> {
        match self {
            Self::Fixed(text) => Some(text),
            Self::Own(index) => own[*index].as_deref(),
        }
    }
}

/// Names one of a [`Selector`]'s pointers.
pub(crate) type Slot = usize;

/// All of a script's pointers, as a tree: each slot's children. The root is slot 0.
pub(crate) struct Selector(Vec<Vec<(Word, Slot)>>);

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
pub(crate) struct Found {
    kind: Kind,
    text: String,
    /// Another slot that names the same value, as `/0` and `/{{bot}}` do for one bot.
    twin: Option<Slot>,
}

impl Found {
    pub(crate) fn is_present(&self) -> bool {
        self.kind != Kind::Absent
    }

    /// A string without its quotes, or a literal as JSON writes it.
    pub(crate) fn scalar(&self) -> Option<&str> {
        matches!(self.kind, Kind::Text | Kind::Literal).then_some(&self.text)
    }

    pub(crate) fn equals(&self, text: &str) -> bool {
        // Only with a point, since a float cannot tell large whole numbers apart.
        let is_same_real = || {
            self.kind == Kind::Literal
                && text.contains('.')
                && (text.parse::<f64>()).is_ok_and(|real| self.text.parse() == Ok(real))
        };
        self.scalar() == Some(text) || is_same_real()
    }
}

/// One message, read.
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a> {
    pub(crate) message: Message<'a>,
    pub(crate) encoding: Encoding,
    pub(crate) found: &'a [Found],
}

impl Selector {
    pub(crate) fn new() -> Self {
        Self(vec![Vec::new()])
    }

    pub(crate) fn add(&mut self, path: &[Word]) -> Slot {
        let mut slot = 0;
        for word in path {
            let fresh = self.0.len();
            let children = &mut self.0[slot];
            let known = children.iter().find(|(known, _)| known == word);
            slot = known.map_or(fresh, |(_, slot)| *slot);
            if slot == fresh {
                children.push((word.clone(), slot));
                self.0.push(Vec::new());
            }
        }
        slot
    }

    fn root<'a>(&'a self, own: &'a OwnWords, found: &'a mut Vec<Found>) -> Pick<'a> {
        found.resize(self.0.len(), Found::default());
        found.iter_mut().for_each(|one| one.kind = Kind::Absent);
        Pick {
            selector: self,
            slot: 0,
            own,
            found,
            in_full: None,
        }
    }

    /// `None` for a message that does not decode.
    pub(crate) fn read<'a>(
        &self,
        message: Message<'a>,
        encoding: Encoding,
        own: &OwnWords,
        found: &'a mut Vec<Found>,
    ) -> Option<Reading<'a>> {
        decode(message, encoding, self.root(own, found))?;
        Some(Reading {
            message,
            encoding,
            found,
        })
    }

    pub(crate) fn capture(
        &self,
        slot: Slot,
        from: Reading<'_>,
        own: &OwnWords,
    ) -> Option<Captured> {
        let Found { kind, text, .. } = &from.found[slot];
        match kind {
            Kind::Absent => None,
            Kind::Text => Some(Captured::Text(text.clone())),
            Kind::Literal => Some(Captured::Json(text.clone())),
            // Rare enough to read the message again.
            Kind::Compound => {
                let mut found = Vec::new();
                let root = Pick {
                    in_full: Some(slot),
                    ..self.root(own, &mut found)
                };
                decode(from.message, from.encoding, root)?;
                Some(Captured::Json(found[slot].scalar()?.into()))
            }
        }
    }
}

/// A text message is JSON whatever the encoding. `None` unless the message is exactly one value.
fn decode(message: Message<'_>, encoding: Encoding, root: Pick<'_>) -> Option<()> {
    let text = match (message, encoding) {
        (Message::Text(text), _) => text,
        (_, Encoding::Json) => str::from_utf8(message.as_bytes()).ok()?,
        (_, Encoding::Msgpack) => {
            let mut reader = rmp_serde::Deserializer::from_read_ref(message.as_bytes());
            reader.set_max_depth(MAX_DEPTH);
            root.deserialize(&mut reader).ok()?;
            // The reader that copies nothing does not tell what is left, so ask it for more.
            let more = bool::deserialize(&mut reader);
            return matches!(more, Err(InvalidMarkerRead(_))).then_some(());
        }
    };
    let mut reader = serde_json::Deserializer::from_str(text);
    root.deserialize(&mut reader).ok()?;
    reader.end().ok()
}

/// Reads the value at one slot and its twins.
struct Pick<'a> {
    selector: &'a Selector,
    slot: Slot,
    own: &'a OwnWords,
    found: &'a mut [Found],
    /// The slot whose value is kept as a literal even if it is a list or a map.
    in_full: Option<Slot>,
}

impl Pick<'_> {
    fn set(&mut self, kind: Kind, write: impl Fn(&mut String)) {
        let mut next = Some(self.slot);
        while let Some(slot) = next {
            let found = &mut self.found[slot];
            found.kind = kind;
            found.text.clear();
            write(&mut found.text);
            next = found.twin;
        }
    }

    /// Makes twins of the children that `key` names, and gives the one that leads to the rest.
    fn child_named(&mut self, key: &str) -> Option<Slot> {
        let (mut next, mut first) = (Some(self.slot), None);
        while let Some(slot) = next {
            for (word, child) in &self.selector.0[slot] {
                if word.text(self.own) == Some(key) {
                    self.found[*child].twin = first.replace(*child);
                }
            }
            next = self.found[slot].twin;
        }
        first
    }

    fn at(&mut self, slot: Slot) -> Pick<'_> {
        Pick {
            slot,
            found: self.found,
            ..*self
        }
    }

    fn literal<E>(mut self, value: impl fmt::Display) -> Result<(), E> {
        self.set(Kind::Literal, |out| _ = write!(out, "{value}"));
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Pick<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let mut slots = successors(Some(self.slot), |&slot| self.found[slot].twin);
        match (self.in_full).is_some_and(|wanted| slots.any(|slot| slot == wanted)) {
            true => self.literal(Value::deserialize(deserializer)?),
            false => deserializer.deserialize_any(self),
        }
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
        self.set(Kind::Literal, |out| write_whole(value, out));
        Ok(())
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        match value.is_finite() {
            true => self.literal(value),
            false => self.literal("null"),
        }
    }

    fn visit_str<E>(mut self, value: &str) -> Result<(), E> {
        self.set(Kind::Text, |out| out.push_str(value));
        Ok(())
    }

    fn visit_bytes<E>(mut self, _: &[u8]) -> Result<(), E> {
        self.set(Kind::Compound, |_| ());
        Ok(())
    }

    /// A MessagePack extension.
    fn visit_newtype_struct<D: Deserializer<'de>>(mut self, inner: D) -> Result<(), D::Error> {
        self.set(Kind::Compound, |_| ());
        IgnoredAny::deserialize(inner).map(drop)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        self.set(Kind::Compound, |_| ());
        for index in 0_u64.. {
            let item = match self.child_named(itoa::Buffer::new().format(index)) {
                Some(slot) => items.next_element_seed(self.at(slot))?,
                None => items.next_element::<IgnoredAny>()?.map(drop),
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        self.set(Kind::Compound, |_| ());
        while let Some(child) = entries.next_key_seed(Lookup(&mut self))? {
            match child {
                Some(slot) => entries.next_value_seed(self.at(slot))?,
                None => _ = entries.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// Reads a key, and gives the child of that name.
struct Lookup<'a, 'b>(&'a mut Pick<'b>);

impl<'de> DeserializeSeed<'de> for Lookup<'_, '_> {
    type Value = Option<Slot>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl Visitor<'_> for Lookup<'_, '_> {
    type Value = Option<Slot>;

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
