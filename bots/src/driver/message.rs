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

/// What ENet promises for a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reliability {
    /// It is sent until it is acknowledged, and arrives in its channel's order.
    #[default]
    Reliable,
    /// It is sent once, and is discarded if a later message of its channel comes first.
    Unreliable,
    /// It is sent once, and may arrive in any order.
    Unsequenced,
}

/// How a message travels over ENet. The default is reliable, on channel 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// Channels count from 0. A lost message holds up only its own channel.
    pub channel: u8,
    /// ENet sends any message reliably that does not fit one datagram.
    pub reliability: Reliability,
    /// What [`Bot::on_discarded`](super::Bot::on_discarded) calls the message. It is not sent.
    pub tag: u64,
}

impl Delivery {
    /// Makes one whose tag is 0.
    pub const fn new(channel: u8, reliability: Reliability) -> Self {
        Self {
            channel,
            reliability,
            tag: 0,
        }
    }

    /// Sets the tag.
    #[must_use]
    pub const fn tag(mut self, tag: u64) -> Self {
        self.tag = tag;
        self
    }
}

/// What a bot's emulated network did to a message. A real client cannot know this, so use it only
/// to keep the network's losses out of what you hold against the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MessageFate {
    /// It crosses the network. Over WebSocket every message does, and over ENet every reliable one.
    #[default]
    Delivered,
    /// It never arrives.
    Dropped,
    /// It is a copy of the datagram that came before it.
    Duplicate,
    /// It came after a datagram that the server sent later.
    Overtaken,
}
