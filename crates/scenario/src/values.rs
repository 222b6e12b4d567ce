//! The kinds of value that scenarios and flags share.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use derive_more::{Display, From, Into};
use lagswarm_base::units;
use lagswarm_shared::settings::{BoxChoice, HistoryKind, RewindMode, TargetSet, TooOldPolicy};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::VariantArray;

use crate::hints;

/// Any single value, as text. A bare number then reaches a parser that can ask for its unit.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct ScalarText(pub(crate) String);

impl<'de> Deserialize<'de> for ScalarText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AsText;
        impl Visitor<'_> for AsText {
            type Value = String;
            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("text in quotes")
            }
            fn visit_str<E>(self, text: &str) -> Result<String, E> {
                Ok(text.into())
            }
            fn visit_i64<E>(self, number: i64) -> Result<String, E> {
                Ok(number.to_string())
            }
            fn visit_f64<E>(self, number: f64) -> Result<String, E> {
                Ok(number.to_string())
            }
        }
        deserializer.deserialize_any(AsText).map(Self)
    }
}

/// One text, or a list of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct StringList(pub(crate) Vec<String>);

impl<'de> Deserialize<'de> for StringList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMany;
        impl<'de> Visitor<'de> for OneOrMany {
            type Value = Vec<String>;
            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("text in quotes, or a list of such")
            }
            fn visit_str<E>(self, text: &str) -> Result<Vec<String>, E> {
                Ok(vec![text.into()])
            }
            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Vec<String>, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(items))
            }
        }
        deserializer.deserialize_any(OneOrMany).map(Self)
    }
}

macro_rules! with_schema {
    ($type:ty $(where $param:ident: $bound:ident)?, $schema:tt) => {
        impl$(<$param: $bound>)? JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }
            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

/// Stores a type as the text of its `Display` and `FromStr`.
macro_rules! as_text {
    ($type:ty $(where $param:ident: $bound:ident)?, $schema:tt) => {
        with_schema!($type $(where $param: $bound)?, $schema);

        impl$(<$param: $bound>)? Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de $(, $param: $bound)?> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                ScalarText::deserialize(deserializer)?.0.parse().map_err(de::Error::custom)
            }
        }
    };
}

const DURATION_PATTERN: &str = r"^\s*0\s*$|[0-9]\s*[a-zA-Zµμ]";
const PERCENT_PATTERN: &str = r"^\s*0\s*$|[0-9]\s*%\s*$";

with_schema!(ScalarText, {"type": ["string", "number"]});
with_schema!(StringList, {"type": ["string", "array"], "items": {"type": "string"}});
as_text!(HumanDuration, {"type": "string", "pattern": DURATION_PATTERN});
as_text!(Millis, {"type": "string", "pattern": DURATION_PATTERN});
as_text!(HistoryKey, {"type": "string", "anyOf": [{"enum": HistoryKind::names()}, {"pattern": DURATION_PATTERN}]});
as_text!(Percentage, {"type": "string", "pattern": PERCENT_PATTERN});
as_text!(WholePercent, {"type": "string", "pattern": PERCENT_PATTERN});
as_text!(Named<T> where T: Choice, {"type": "string", "enum": T::names()});

/// A duration with its unit, as `1.5s`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display)]
#[display("{}", units::format_duration(*_0))]
pub struct HumanDuration(pub Duration);

impl FromStr for HumanDuration {
    type Err = units::UnitError;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        units::parse_duration(text).map(Self)
    }
}

/// A duration in whole milliseconds.
#[derive(Clone, Copy, Debug, Display, From, Into)]
#[display("{}", HumanDuration(Duration::from_millis(u64::from(*_0))))]
pub(crate) struct Millis(u32);

impl FromStr for Millis {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let duration = units::parse_duration(text).map_err(|error| error.to_string())?;
        if !duration.subsec_nanos().is_multiple_of(1_000_000) {
            return Err(format!("`{text}` is not a whole number of milliseconds"));
        }
        let too_long = |_| format!("`{text}` is too long");
        duration.as_millis().try_into().map(Self).map_err(too_long)
    }
}

/// A fraction from 0 to 1, written as a percentage.
#[derive(Clone, Copy, Debug, Display)]
#[display("{}", units::format_percent(*_0))]
pub struct Percentage(pub f64);

impl FromStr for Percentage {
    type Err = units::UnitError;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        units::parse_percent(text).map(Self)
    }
}

/// A percentage that may be over 100.
#[derive(Clone, Copy, Debug, Display, From, Into)]
#[display("{_0}%")]
pub(crate) struct WholePercent(u32);

impl FromStr for WholePercent {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().strip_suffix('%');
        let percent = number.and_then(|number| number.trim().parse().ok());
        let refusal = || format!("`{text}` is not a whole percentage, such as 150%");
        percent.map(Self).ok_or_else(refusal)
    }
}

/// An enum whose variants users name.
pub(crate) trait Choice: Copy + AsRef<str> + VariantArray {
    fn names() -> Vec<&'static str> {
        Self::VARIANTS.iter().map(AsRef::as_ref).collect()
    }
}

impl<T: Copy + AsRef<str> + VariantArray> Choice for T {}

/// Lets the `[server]` table write these choices into the settings.
macro_rules! from_named {
    ($($enum:ty),+) => {$(
        impl From<Named<$enum>> for $enum {
            fn from(named: Named<$enum>) -> Self {
                named.0
            }
        }
    )+};
}
from_named!(RewindMode, TargetSet, BoxChoice, TooOldPolicy);

/// `server.history`: a kind of history, or the length of its window.
#[derive(Clone, Copy, Debug, Display)]
pub(crate) enum HistoryKey {
    Kind(Named<HistoryKind>),
    Window(Millis),
}

impl FromStr for HistoryKey {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim_start().starts_with(char::is_alphabetic) {
            true => text.parse().map(Self::Kind),
            false => text.parse().map(Self::Window),
        }
    }
}

/// A variant by its name, in any case.
#[derive(Clone, Copy, Debug, Display, From)]
#[display("{}", _0.as_ref())]
pub(crate) struct Named<T: Choice>(pub(crate) T);

impl<T: Choice> FromStr for Named<T> {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase().replace(['_', ' '], "-");
        let found = T::VARIANTS.iter().find(|choice| choice.as_ref() == name);
        let refusal = || format!("`{text}` is unknown; {}", hints::choices(text, T::names()));
        found.copied().map(Self).ok_or_else(refusal)
    }
}
