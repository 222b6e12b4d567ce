//! A payload as a stream of bits, in which each whole byte has a fixed code.

use super::Malformed;
use super::tables::{FieldKind, LONGEST_CODE, TABLES, WireTables};

/// A whole number is sent as a float of 13 bits, with this added.
const FLOAT_BIAS: f32 = 4096.0;

pub(crate) struct BitReader<'a> {
    bytes: &'a [u8],
    position: usize,
    tables: &'static WireTables,
}

impl<'a> BitReader<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            position: 0,
            tables: &TABLES,
        }
    }

    /// Returns up to 17 bits as they are. Those beyond the end are 0.
    fn peek(&self, count: u32) -> u32 {
        let byte = |index| u32::from(*self.bytes.get(self.position / 8 + index).unwrap_or(&0));
        let window = byte(0) | byte(1) << 8 | byte(2) << 16;
        window >> (self.position % 8) & ((1 << count) - 1)
    }

    /// Reads a value of up to 32 bits.
    pub(crate) fn read(&mut self, bits: u32) -> Result<u32, Malformed> {
        let mut value = self.peek(bits % 8);
        self.position += bits as usize % 8;
        for shift in (bits % 8..bits).step_by(8) {
            let code = self.tables.bytes[self.peek(LONGEST_CODE) as usize];
            let (byte, length) = code.ok_or(Malformed("it has a code that stands for no byte"))?;
            value |= u32::from(byte) << shift;
            self.position += usize::from(length);
        }
        match self.position <= self.bytes.len() * 8 {
            true => Ok(value),
            false => Err(Malformed("it ends too soon")),
        }
    }

    pub(crate) fn flag(&mut self) -> Result<bool, Malformed> {
        Ok(self.read(1)? == 1)
    }

    /// Reads bytes up to a 0.
    pub(crate) fn text(&mut self) -> Result<Vec<u8>, Malformed> {
        let mut text = Vec::new();
        while let byte @ 1.. = self.read(8)? {
            text.push(byte as u8);
        }
        Ok(text)
    }

    /// Returns the bits of an `f32`, an `i32` or a `u32`.
    pub(super) fn field(&mut self, kind: FieldKind) -> Result<u32, Malformed> {
        Ok(match kind {
            FieldKind::Unsigned(bits) => self.read(bits)?,
            FieldKind::Signed(bits) => {
                ((self.read(bits)? << (32 - bits)).cast_signed() >> (32 - bits)).cast_unsigned()
            }
            FieldKind::Float if self.flag()? => self.read(32)?,
            FieldKind::Float => (self.read(13)? as f32 - FLOAT_BIAS).to_bits(),
        })
    }
}

#[derive(Default)]
pub(crate) struct BitWriter {
    bytes: Vec<u8>,
    /// The bits that make no whole byte yet, and how many they are.
    partial: u32,
    partial_bits: u32,
}

impl BitWriter {
    /// Writes the lowest `count` bits, up to 24, as they are.
    pub(super) fn raw(&mut self, value: u32, count: u32) {
        self.partial |= (value & ((1 << count) - 1)) << self.partial_bits;
        self.partial_bits += count;
        while self.partial_bits >= 8 {
            self.bytes.push(self.partial as u8);
            (self.partial, self.partial_bits) = (self.partial >> 8, self.partial_bits - 8);
        }
    }

    /// Writes the lowest `bits` of a value.
    pub(crate) fn write(&mut self, value: u32, bits: u32) {
        self.raw(value, bits % 8);
        for shift in (bits % 8..bits).step_by(8) {
            let (code, length) = TABLES.codes[usize::from((value >> shift) as u8)];
            self.raw(code, length);
        }
    }

    pub(crate) fn flag(&mut self, flag: bool) {
        self.raw(flag.into(), 1);
    }

    pub(crate) fn text(&mut self, text: &[u8]) {
        for &byte in text.iter().chain(&[0]) {
            self.write(byte.into(), 8);
        }
    }

    /// The last byte is there even if it holds no bit.
    pub(crate) fn finish(mut self) -> Vec<u8> {
        self.bytes.push(self.partial as u8);
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_every_width_come_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        let widths = (1..=32).cycle().take(5000);
        let values: Vec<_> = (widths.map(|bits| (rng.u32(..) >> (32 - bits), bits))).collect();
        let mut writer = BitWriter::default();
        for &(value, bits) in &values {
            writer.write(value, bits);
        }
        let bytes = writer.finish();
        let mut reader = BitReader::new(&bytes);
        for (value, bits) in values {
            assert_eq!(reader.read(bits), Ok(value));
        }
        assert_eq!(reader.read(32).and(reader.read(32)).ok(), None);
    }
}
