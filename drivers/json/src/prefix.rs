//! The binary header that a protocol puts before each message's value.

use crate::error::{AtKey, JsonConfigError};
use crate::field::{Field, Scope};
use crate::template::{Syntax, Template};
use crate::values::FieldValues;
use lagswarm_bots::driver::Time;

/// The most numbers in a prefix.
const MAX_FIELDS: usize = 32;
/// Each type's name, its bytes, and whether the highest comes first.
const TYPES: [(&str, usize, bool); 7] = [
    ("u8", 1, false),
    ("u16le", 2, false),
    ("u16be", 2, true),
    ("u32le", 4, false),
    ("u32be", 4, true),
    ("u64le", 8, false),
    ("u64be", 8, true),
];

#[derive(Default)]
pub(crate) struct BinaryPrefix(Vec<PrefixField>);

struct PrefixField {
    bytes: usize,
    is_big_endian: bool,
    value: Template,
}

impl BinaryPrefix {
    pub(crate) fn new(fields: &[String], scope: &mut Scope<'_>) -> Result<Self, JsonConfigError> {
        if fields.len() > MAX_FIELDS {
            return Err(format!("it may have at most {MAX_FIELDS} numbers").into());
        }
        let numbered = fields.iter().enumerate();
        let fields = numbered.map(|(index, text)| PrefixField::new(text, scope).at(index));
        fields.collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has(&self, field: &Field) -> bool {
        self.0.iter().any(|it| it.value.has(field))
    }

    /// Appends the header to `out`. Returns `None` if a value is missing, or is no whole number.
    pub(crate) fn write(
        &self,
        values: &mut FieldValues,
        time: Time,
        scratch: &mut String,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        for field in &self.0 {
            values.fill(&field.value, time, scratch)?;
            // Only the low bytes are kept, so that a sequence number wraps around.
            let bytes = &mut parse_integer(scratch)?.to_le_bytes()[..field.bytes];
            if field.is_big_endian {
                bytes.reverse();
            }
            out.extend_from_slice(bytes);
        }
        Some(())
    }
}

impl PrefixField {
    fn new(text: &str, scope: &mut Scope<'_>) -> Result<Self, String> {
        let (name, value) = text.trim().split_once(' ').unwrap_or_default();
        let Some(&(_, bytes, is_big_endian)) = TYPES.iter().find(|it| it.0 == name) else {
            let types = TYPES.map(|it| it.0).join(", ");
            return Err(format!(
                "write a type and a value, as \"u16le 7\" or \"u32le {{{{bot}}}}\"; the types are {types}"
            ));
        };
        let value = Template::parse(value.trim(), Syntax::Plain, scope)?;
        let half = 1_i128 << (8 * bytes - 1);
        check_integer(&value, -half..=2 * half - 1)?;
        Ok(Self {
            bytes,
            is_big_endian,
            value,
        })
    }
}

/// Reads a decimal number, or a hexadecimal one after `0x`.
pub(crate) fn parse_integer(text: &str) -> Option<i128> {
    match text.trim().strip_prefix("0x") {
        Some(digits) => i128::from_str_radix(digits, 16).ok(),
        None => text.trim().parse().ok(),
    }
}

/// Checks that a template gives a whole number in `range`, as far as that is known before the run.
pub(crate) fn check_integer(
    template: &Template,
    range: std::ops::RangeInclusive<i128>,
) -> Result<(), String> {
    let example = |is_high: bool| {
        let mut text = String::new();
        for (before, field, _) in &template.parts {
            text += before;
            text += &match field {
                Field::Constant(value) => value.clone(),
                Field::RandomInteger(low, high) => if is_high { high } else { low }.to_string(),
                Field::Choice(list) if list.iter().all(|it| parse_integer(it).is_some()) => {
                    list[0].clone()
                }
                Field::Bot | Field::Session | Field::Seq | Field::Id | Field::ConnectData => {
                    "0".into()
                }
                Field::UnixMillis | Field::UnixMicros | Field::ElapsedMillis => "0".into(),
                Field::Account(_) | Field::Captured(_) => "0".into(),
                _ => return None,
            };
        }
        parse_integer(&(text + &template.tail))
    };
    let fits = |is_high| example(is_high).is_some_and(|number| range.contains(&number));
    let (least, most) = (range.start(), range.end());
    match fits(false) && fits(true) {
        true => Ok(()),
        false => Err(format!("it must be a whole number from {least} to {most}")),
    }
}

/// Says how many bytes to skip, if a message that could not be read is JSON after a binary header.
pub(crate) fn suggest_skip(bytes: &[u8], skipped: usize) -> Option<String> {
    const MAX_HEADER_BYTES: usize = 64;
    let is_json = |at: &usize| {
        matches!(bytes[*at], b'{' | b'[')
            && serde_json::from_slice::<serde::de::IgnoredAny>(&bytes[*at..]).is_ok()
    };
    let start = (1..bytes.len().min(MAX_HEADER_BYTES)).find(is_json)?;
    let skip = skipped + start;
    Some(format!(
        "the JSON follows a header; set skip = {skip} in [driver]"
    ))
}
