//! The tables that both ends must share: the code of each byte, and the width of each field.

use std::sync::LazyLock;

use serde::Deserialize;

/// No byte has a longer code.
pub(super) const LONGEST_CODE: u32 = 11;

pub(crate) static TABLES: LazyLock<WireTables> = LazyLock::new(WireTables::load);

#[derive(Clone, Copy, Debug)]
pub(crate) enum FieldKind {
    Float,
    Unsigned(u32),
    Signed(u32),
}

pub(crate) struct WireTables {
    /// Each byte's code, with its first bit lowest, and the code's length.
    pub(super) codes: Vec<(u32, u32)>,
    /// For each run of [`LONGEST_CODE`] bits, the byte that it starts with and its code's length.
    pub(super) bytes: Vec<Option<(u8, u8)>>,
    pub(crate) entity_fields: Vec<FieldKind>,
    pub(crate) player_fields: Vec<FieldKind>,
}

#[derive(Deserialize)]
struct WrittenTables<'a> {
    #[serde(borrow)]
    byte_codes: Vec<&'a str>,
    entity_fields: Vec<&'a str>,
    player_fields: Vec<&'a str>,
}

impl WireTables {
    fn load() -> Self {
        let written: WrittenTables<'_> =
            serde_json::from_str(include_str!("tables.json")).expect("the tables are built in");
        let code = |text: &&str| {
            let bits = text.bytes().rev();
            let code = bits.fold(0, |code, bit| code << 1 | u32::from(bit == b'1'));
            (code, text.len() as u32)
        };
        let codes: Vec<_> = written.byte_codes.iter().map(code).collect();
        let mut bytes = vec![None; 1 << LONGEST_CODE];
        for (byte, &(code, length)) in (0..=u8::MAX).zip(&codes) {
            for rest in 0..1 << (LONGEST_CODE - length) {
                bytes[(code | rest << length) as usize] = Some((byte, length as u8));
            }
        }
        let kind = |name: &&str| match (&name[..1], name[1..].parse()) {
            ("u", Ok(bits)) => FieldKind::Unsigned(bits),
            ("i", Ok(bits)) => FieldKind::Signed(bits),
            _ => FieldKind::Float,
        };
        Self {
            codes,
            bytes,
            entity_fields: written.entity_fields.iter().map(kind).collect(),
            player_fields: written.player_fields.iter().map(kind).collect(),
        }
    }
}
