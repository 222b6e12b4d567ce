//! What bots and servers send to each other.

/// One whole message. Later releases may add kinds, and [`as_bytes`](Self::as_bytes) reads them
/// all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Message<'a> {
    /// A text message.
    Text(&'a str),
    /// A binary message.
    Binary(&'a [u8]),
}

impl<'a> Message<'a> {
    /// Returns its bytes, whichever kind it is.
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) => bytes,
        }
    }
}

/// What a bot's emulated network did to a message. A real client cannot know this, so use it only
/// to keep the network's losses out of what you hold against the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MessageFate {
    /// It crosses the network. Over WebSocket every message does.
    #[default]
    Delivered,
    /// It never arrives.
    Dropped,
    /// It is a copy of the datagram that came before it.
    Duplicate,
    /// It came after a datagram that the server sent later.
    Overtaken,
}
