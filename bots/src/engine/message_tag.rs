//! What a bot's link keeps beside the bytes of each message.

use crate::driver::Message;

#[derive(Clone, Copy)]
pub(super) struct MessageTag {
    is_text: bool,
    pub(super) is_input: bool,
}

impl MessageTag {
    #[inline]
    pub(super) fn of(message: Message<'_>, is_input: bool) -> Self {
        let is_text = matches!(message, Message::Text(_));
        Self { is_text, is_input }
    }

    /// The message that went into the link with this tag.
    #[inline]
    pub(super) fn message(self, bytes: &[u8]) -> Message<'_> {
        match self.is_text {
            true => Message::Text(str::from_utf8(bytes).expect("it went in as text")),
            false => Message::Binary(bytes),
        }
    }
}
