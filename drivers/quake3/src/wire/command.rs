//! What a client sends: its commands, each of which moves its player by some milliseconds.

use super::bits::BitWriter;

/// One packet holds at most so many commands.
pub(crate) const MAX_COMMANDS: usize = 32;

const COMMANDS: u32 = 2;
const COMMANDS_WITHOUT_BASE: u32 = 3;
const CLIENT_COMMAND: u32 = 4;
const END: u32 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Quake3Command {
    /// The moment on the screen, in the server's milliseconds.
    pub(crate) time: i32,
    /// In 65,536ths of a turn, less the player's offsets.
    pub(crate) pitch: u16,
    pub(crate) yaw: u16,
    pub(crate) forward: i8,
    pub(crate) fires: bool,
    pub(crate) weapon: u8,
}

impl Quake3Command {
    /// Each field but the time, with its width. A bot never rolls, sidesteps or jumps.
    fn fields(&self) -> [(u32, u32); 8] {
        [
            (self.pitch.into(), 16),
            (self.yaw.into(), 16),
            (0, 16),
            (self.forward.cast_unsigned().into(), 8),
            (0, 8),
            (0, 8),
            (self.fires.into(), 16),
            (self.weapon.into(), 8),
        ]
    }
}

/// What every message tells the server, and what its masks follow from.
pub(crate) struct ClientHeader<'a> {
    pub(crate) server_id: u32,
    pub(crate) last_sequence: u32,
    /// The number and the text of the last server command.
    pub(crate) last_command: (u32, &'a [u8]),
    /// The game state's key.
    pub(crate) key: u32,
    /// Whether the last message held a snapshot that the next may be a change from.
    pub(crate) has_base: bool,
}

impl ClientHeader<'_> {
    fn begin(&self) -> BitWriter {
        let mut bits = BitWriter::default();
        for word in [self.server_id, self.last_sequence, self.last_command.0] {
            bits.write(word, 32);
        }
        bits
    }

    /// Writes a message with up to [`MAX_COMMANDS`], oldest first, or with none.
    pub(crate) fn with_commands(&self, commands: &[Quake3Command]) -> Vec<u8> {
        let mut bits = self.begin();
        if !commands.is_empty() {
            let kind = match self.has_base {
                true => COMMANDS,
                false => COMMANDS_WITHOUT_BASE,
            };
            bits.write(kind, 8);
            bits.write(commands.len() as u32, 8);
        }
        let key = self.key ^ self.last_sequence ^ hash(self.last_command.1);
        let mut previous = Quake3Command::default();
        for command in commands {
            write_change(&previous, command, key, &mut bits);
            previous = *command;
        }
        bits.write(END, 8);
        bits.finish()
    }

    /// Writes the message that frees the client's slot.
    pub(crate) fn with_goodbye(&self) -> Vec<u8> {
        let mut bits = self.begin();
        bits.write(CLIENT_COMMAND, 8);
        bits.write(1, 32);
        bits.text(b"disconnect");
        bits.write(END, 8);
        bits.finish()
    }
}

fn write_change(from: &Quake3Command, to: &Quake3Command, key: u32, bits: &mut BitWriter) {
    let added = u8::try_from(to.time.wrapping_sub(from.time));
    bits.flag(added.is_ok());
    match added {
        Ok(added) => bits.write(added.into(), 8),
        Err(_) => bits.write(to.time.cast_unsigned(), 32),
    }
    let (old, new) = (from.fields(), to.fields());
    bits.flag(old != new);
    for (old, (value, width)) in old.into_iter().zip(new).filter(|_| old != new) {
        bits.flag(old.0 != value);
        if old.0 != value {
            bits.write(value ^ key ^ to.time.cast_unsigned(), width);
        }
    }
}

/// What a byte of a command's text counts as in masks and keys.
pub(super) fn text_byte(byte: u8) -> u8 {
    match byte {
        b'%' | 128.. => b'.',
        other => other,
    }
}

fn hash(text: &[u8]) -> u32 {
    let terms = text.iter().take(32).zip(119..);
    let sum: u32 = (terms.map(|(&byte, factor)| u32::from(text_byte(byte)) * factor)).sum();
    sum ^ sum >> 10 ^ sum >> 20
}
