//! Reads the room's state and its patches, as `@colyseus/schema` 3 encodes them.
//!
//! Both are a run of changes. Each belongs to one object, and the byte 255 moves on to another.
//! The schema in server.js has three shapes of object: the root, its map, and the players.

const SWITCH_TO_OBJECT: u8 = 255;
const ROOT: u32 = 0;

// An operation is in the top two bits of a field's byte, and is the whole byte in a map.
const OPERATION_BITS: u8 = 0b1100_0000;
const ADD: u8 = 0b1000_0000;
const DELETE: u8 = 0b0100_0000;
const CLEAR: u8 = 10;

// The fields of the root, and those of a player.
const TICK: u8 = 0;
const PLAYERS: u8 = 1;
const X: u8 = 0;
const Z: u8 = 1;
const LAST_INPUT: u8 = 2;

/// The part of the state that a bot needs.
#[derive(Default)]
pub(crate) struct State {
    players: Option<u32>,
    own_player: Option<u32>,
    /// The newest of this bot's inputs that the room has applied.
    pub(crate) last_input: u32,
}

impl State {
    /// `None` if the bytes do not fit the schema.
    pub(crate) fn apply(&mut self, bytes: &[u8], session_id: &str) -> Option<()> {
        let (mut reader, mut object) = (Reader(bytes), ROOT);
        while let Some([byte]) = reader.take() {
            if byte == SWITCH_TO_OBJECT {
                object = reader.number()?;
            } else if Some(object) == self.players {
                self.change_entry(byte, &mut reader, session_id)?;
            } else if byte & OPERATION_BITS != DELETE {
                self.change_field(object, byte & !OPERATION_BITS, &mut reader)?;
            }
        }
        Some(())
    }

    fn change_field(&mut self, object: u32, field: u8, reader: &mut Reader<'_>) -> Option<()> {
        match (object, field) {
            (ROOT, PLAYERS) => self.players = Some(reader.number()?),
            (ROOT, TICK) | (1.., X | Z) => _ = reader.take::<4>()?,
            (1.., LAST_INPUT) => {
                let seq = u32::from_le_bytes(reader.take()?);
                if Some(object) == self.own_player {
                    self.last_input = seq;
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn change_entry(
        &mut self,
        operation: u8,
        reader: &mut Reader<'_>,
        own_key: &str,
    ) -> Option<()> {
        if operation == CLEAR {
            return Some(());
        }
        let _index = reader.number()?;
        let is_own = operation & ADD != 0 && reader.string()? == own_key;
        if operation != DELETE {
            let player = reader.number()?;
            if is_own {
                self.own_player = Some(player);
            }
        }
        Some(())
    }
}

/// The schema's numbers and strings have MessagePack's prefixes, but are little-endian.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub(crate) fn number(&mut self) -> Option<u32> {
        match self.take()? {
            [small @ ..0x80] => Some(small.into()),
            [0xCC] => Some(u8::from_le_bytes(self.take()?).into()),
            [0xCD] => Some(u16::from_le_bytes(self.take()?).into()),
            [0xCE] => Some(u32::from_le_bytes(self.take()?)),
            _ => None,
        }
    }

    pub(crate) fn string(&mut self) -> Option<&'a str> {
        let length = match self.take()? {
            [short @ 0xA0..0xC0] => usize::from(short & 0x1F),
            [0xD9] => u8::from_le_bytes(self.take()?).into(),
            [0xDA] => u16::from_le_bytes(self.take()?).into(),
            _ => return None,
        };
        str::from_utf8(self.0.split_off(..length)?).ok()
    }
}
