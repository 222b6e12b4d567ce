//! The kinds of value that scenarios and flags share.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use lagswarm_base::units;
use lagswarm_shared::rules::Weapon;
use lagswarm_shared::settings::{BoxChoice, RewindMode, TargetSet, TooOldPolicy};
use lagswarm_shooter::Behaviour;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::VariantArray;

use super::driver::Kind;
use super::hints;
use super::server::Preset;

/// Any single value, as text. A number thus reaches the parser that can ask for its unit.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Scalar(pub(crate) String);

impl<'de> Deserialize<'de> for Scalar {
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
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct List(pub(crate) Vec<String>);

impl<'de> Deserialize<'de> for List {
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
                Scalar::deserialize(deserializer)?.0.parse().map_err(de::Error::custom)
            }
        }
    };
}

const DURATION_PATTERN: &str = r"^\s*0\s*$|[0-9]\s*[a-zA-Zµμ]";
const PERCENT_PATTERN: &str = r"^\s*0\s*$|[0-9]\s*%\s*$";

with_schema!(Scalar, {"type": ["string", "number"]});
with_schema!(List, {"type": ["string", "array"], "items": {"type": "string"}});
as_text!(Span, {"type": "string", "pattern": DURATION_PATTERN});
as_text!(Millis, {"type": "string", "pattern": DURATION_PATTERN});
as_text!(Share, {"type": "string", "pattern": PERCENT_PATTERN});
as_text!(WholePercent, {"type": "string", "pattern": PERCENT_PATTERN});
as_text!(Named<T> where T: Choice, {"type": "string", "enum": T::names()});

/// A duration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span(pub(crate) Duration);

impl FromStr for Span {
    type Err = units::UnitError;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        units::parse_duration(text).map(Self)
    }
}

impl Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&units::format_duration(self.0))
    }
}

/// A duration in whole milliseconds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Millis(u32);

impl FromStr for Millis {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let span = units::parse_duration(text).map_err(|error| error.to_string())?;
        if !span.subsec_nanos().is_multiple_of(1_000_000) {
            return Err(format!("`{text}` is not a whole number of milliseconds"));
        }
        let millis = span.as_millis().try_into();
        millis
            .map(Self)
            .map_err(|_| format!("`{text}` is too long"))
    }
}

impl Display for Millis {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Span(Duration::from_millis(self.0.into())).fmt(formatter)
    }
}

/// A fraction from 0 to 1, written as a percentage.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share(pub(crate) f64);

impl FromStr for Share {
    type Err = units::UnitError;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        units::parse_percent(text).map(Self)
    }
}

impl Display for Share {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&units::format_percent(self.0))
    }
}

/// A percentage that may be over 100.
#[derive(Clone, Copy, Debug)]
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

impl Display for WholePercent {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}%", self.0)
    }
}

macro_rules! wraps_u32 {
    ($($type:ident),+) => {$(
        impl From<u32> for $type {
            fn from(number: u32) -> Self {
                Self(number)
            }
        }

        impl From<$type> for u32 {
            fn from(value: $type) -> Self {
                value.0
            }
        }
    )+};
}
wraps_u32!(Millis, WholePercent);

/// An enum whose variants users name.
pub(crate) trait Choice: Copy + AsRef<str> + VariantArray {
    fn names() -> Vec<&'static str> {
        Self::VARIANTS.iter().map(AsRef::as_ref).collect()
    }
}

macro_rules! choices {
    ($($enum:ty),+) => {$(
        impl Choice for $enum {}

        impl From<Named<$enum>> for $enum {
            fn from(named: Named<$enum>) -> Self {
                named.0
            }
        }
    )+};
}
choices!(
    RewindMode,
    TargetSet,
    BoxChoice,
    TooOldPolicy,
    Preset,
    Kind,
    Weapon,
    Behaviour
);

/// A variant by its name, in any case.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Named<T>(pub(crate) T);

impl<T: Choice> From<T> for Named<T> {
    fn from(choice: T) -> Self {
        Self(choice)
    }
}

impl<T: Choice> FromStr for Named<T> {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase().replace(['_', ' '], "-");
        let found = T::VARIANTS.iter().find(|choice| choice.as_ref() == name);
        let refusal = || format!("`{text}` is unknown; {}", hints::choices(text, T::names()));
        found.copied().map(Self).ok_or_else(refusal)
    }
}

impl<T: Choice> Display for Named<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0.as_ref())
    }
}
