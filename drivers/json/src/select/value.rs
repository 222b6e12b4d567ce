//! The values that paths find: one to compare, and one to keep.

use serde_json::Value;

use super::tree::BINARY;

/// The index of a node in a [`JsonSelector`]. Each node stands for one pointer.
pub(crate) type NodeId = usize;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum JsonKind {
    #[default]
    Absent,
    Text,
    /// A whole number, a boolean or null.
    Literal,
    /// A float. If it is whole, its text has no point.
    Float,
    Compound,
}

/// What one message holds at one pointer.
#[derive(Clone, Default)]
pub struct SelectedValue {
    pub(super) kind: JsonKind,
    pub(super) text: String,
    /// Another node that names the same value, as `/0` and `/{{bot}}` do for one bot.
    pub(super) alias: Option<NodeId>,
}

impl SelectedValue {
    pub(super) fn of(value: &Value) -> Self {
        let (kind, text) = match value {
            Value::String(text) if text != BINARY => (JsonKind::Text, text.clone()),
            Value::String(_) | Value::Array(_) | Value::Object(_) => {
                (JsonKind::Compound, String::new())
            }
            _ => match value.as_f64().filter(|_| value.is_f64()) {
                Some(float) => (JsonKind::Float, float.to_string()),
                None => (JsonKind::Literal, value.to_string()),
            },
        };
        let alias = None;
        Self { kind, text, alias }
    }

    pub(crate) fn is_present(&self) -> bool {
        self.kind != JsonKind::Absent
    }

    /// Returns a string without its quotes, or a literal as JSON writes it.
    pub fn scalar(&self) -> Option<&str> {
        matches!(
            self.kind,
            JsonKind::Text | JsonKind::Literal | JsonKind::Float
        )
        .then_some(&self.text)
    }

    pub(crate) fn equals(&self, text: &str) -> bool {
        // Floats cannot tell large integers apart, so only a text with a point compares as one.
        let is_same_float = || {
            matches!(self.kind, JsonKind::Literal | JsonKind::Float)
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

impl CapturedValue {
    /// Returns `None` if it holds a binary value, which no template could send back.
    pub(super) fn of(value: &Value) -> Option<Self> {
        match value {
            Value::String(text) => (text != BINARY).then(|| Self::Text(text.clone())),
            _ => Self::of_json(value.to_string()),
        }
    }

    pub(super) fn of_json(json: String) -> Option<Self> {
        (!json.contains(&format!("\"{BINARY}\""))).then_some(Self::Json(json))
    }
}
