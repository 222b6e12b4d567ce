//! Reads a whole message as JSON values, also where MessagePack has more kinds than JSON.

use std::fmt;
use std::marker::PhantomData;

use lagswarm_bots::driver::Message;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::decode::{ParseError, read_message};
use crate::config::Encoding;

/// Stands in the tree for a binary value or an extension.
pub(super) const BINARY: &str = "<binary>";

pub(crate) fn read_tree(message: Message<'_>, encoding: Encoding) -> Result<Value, ParseError> {
    read_message(message, encoding, PhantomData).map(|Tree(value)| value)
}

/// Returns the `f64` with the same shortest decimal, so that a 32-bit 0.1 equals 0.1.
pub(super) fn widen(float: f32) -> f64 {
    float.to_string().parse().unwrap_or(float.into())
}

pub(super) struct Tree(pub(super) Value);

/// Reads a map's key of any kind, and passes its name to the function. Bytes that are UTF-8 are
/// named as that text, and other scalars as JSON writes them. Lists and maps share a name, since
/// keys within keys would be escaped again at every level.
pub(super) struct KeyName<F>(pub(super) F);

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor).map(Self)
    }
}

struct TreeVisitor;

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f32<E>(self, value: f32) -> Result<Value, E> {
        Ok(widen(value).into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_bytes<E>(self, _: &[u8]) -> Result<Value, E> {
        Ok(BINARY.into())
    }

    /// A MessagePack extension arrives as a newtype.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Value, D::Error> {
        IgnoredAny::deserialize(inner).map(|_| BINARY.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(Tree(item)) = items.next_element()? {
            list.push(item);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key_seed(KeyName(str::to_owned))? {
            map.insert(key, entries.next_value::<Tree>()?.0);
        }
        Ok(map.into())
    }
}

impl<'de, T, F: FnOnce(&str) -> T> DeserializeSeed<'de> for KeyName<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T, F: FnOnce(&str) -> T> Visitor<'de> for KeyName<F> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any key")
    }

    fn visit_str<E>(self, key: &str) -> Result<T, E> {
        Ok(self.0(key))
    }

    fn visit_u64<E>(self, key: u64) -> Result<T, E> {
        Ok(self.0(itoa::Buffer::new().format(key)))
    }

    fn visit_i64<E>(self, key: i64) -> Result<T, E> {
        Ok(self.0(itoa::Buffer::new().format(key)))
    }

    fn visit_f32<E>(self, key: f32) -> Result<T, E> {
        Ok(self.0(&key.to_string()))
    }

    fn visit_f64<E>(self, key: f64) -> Result<T, E> {
        Ok(self.0(&key.to_string()))
    }

    fn visit_bool<E>(self, key: bool) -> Result<T, E> {
        Ok(self.0(&key.to_string()))
    }

    fn visit_unit<E>(self) -> Result<T, E> {
        Ok(self.0("null"))
    }

    fn visit_bytes<E>(self, key: &[u8]) -> Result<T, E> {
        Ok(self.0(str::from_utf8(key).unwrap_or(BINARY)))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<T, D::Error> {
        IgnoredAny::deserialize(inner).map(|_| self.0(BINARY))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| self.0("[]"))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<T, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| self.0("{}"))
    }
}
