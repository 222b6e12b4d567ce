//! What a protocol wraps around its JSON values. It does no I/O, and knows no requests.

mod records;
mod signalr;
mod socket_io;

use std::time::Duration;

use lagswarm_bots::driver::{Handshake, Message};

use crate::config::{Encoding, JsonConfig, MessageFraming};
use crate::error::{AtKey, JsonConfigError, require};
use crate::field::Scope;
use crate::values::FieldValues;
use records::RecordSplitter;
use socket_io::{SocketIoReader, SocketIoSettings};

/// The disconnect reason when the server refuses the framing's own handshake.
pub(crate) const CONNECT_ERROR: &str = "connect_error";
/// The disconnect reason when the server ends the session with a message of the framing.
pub(crate) const SERVER_DISCONNECT: &str = "server_disconnect";
const RECORD_SEPARATOR: char = '\u{1e}';

/// One thing that a message from the server holds.
pub(crate) enum FramedInput<'a> {
    Payload(Payload<'a>),
    /// The protocol asks for this answer.
    Respond(&'a str),
    /// The framing's handshake is over, so payloads may be sent.
    Connected,
    /// The session is over, for this disconnect reason and cause.
    Ended(&'static str, String),
    /// The payload that follows says that a call failed.
    FailedCall(Message<'a>),
    /// The payload that follows has this many binary attachments, which are not read.
    Attachments(u64, Message<'a>),
    Unreadable(&'static str, Message<'a>),
}

/// One value, without its framing.
#[derive(Clone, Copy)]
pub(crate) struct Payload<'a> {
    pub(crate) message: Message<'a>,
    pub(crate) kind: PayloadKind,
}

/// What the framing says about a payload, in either direction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PayloadKind {
    Plain,
    /// It asks for an acknowledgement with this id.
    WantsAck(u64),
    /// It is the acknowledgement for this id.
    Ack(u64),
    /// The framing made it from its handshake, so the game has not sent it.
    Greeting,
}

impl<'a> FramedInput<'a> {
    fn plain(message: Message<'a>) -> Self {
        let kind = PayloadKind::Plain;
        Self::Payload(Payload { message, kind })
    }
}

/// A scenario's framing.
pub(crate) enum FramingSettings {
    Whole,
    Lines,
    SignalR,
    SocketIo(SocketIoSettings),
}

impl FramingSettings {
    pub(crate) fn new(config: &JsonConfig, scope: &mut Scope<'_>) -> Result<Self, JsonConfigError> {
        let is_readable = config.framing.is_none() || config.encoding == Encoding::Json;
        require(is_readable, "it carries only JSON; remove `encoding`").at("framing")?;
        let is_socket_io = config.framing == Some(MessageFraming::SocketIo);
        for (key, value) in [("namespace", &config.namespace), ("auth", &config.auth)] {
            let advice = "it needs framing = \"socket.io\"";
            require(is_socket_io || value.is_none(), advice).at(key)?;
        }
        Ok(match config.framing {
            None => Self::Whole,
            Some(MessageFraming::Lines) => Self::Lines,
            Some(MessageFraming::SignalR) => Self::SignalR,
            Some(MessageFraming::SocketIo) => Self::SocketIo(SocketIoSettings::new(config, scope)?),
        })
    }

    /// Whether a bot must wait for [`FramedInput::Connected`].
    pub(crate) fn has_handshake(&self) -> bool {
        matches!(self, Self::SignalR | Self::SocketIo(_))
    }

    pub(crate) fn complete_url(&self, handshake: &mut Handshake) {
        if let Self::SocketIo(_) = self {
            handshake.url = socket_io::complete_url(&handshake.url);
        }
    }

    /// Returns the two ends for one connection.
    pub(crate) fn open(&self, values: &mut FieldValues) -> (FrameReader, MessageFramer) {
        match self {
            Self::Whole => (FrameReader::Whole, MessageFramer::Whole),
            Self::Lines => (FrameReader::Lines(Box::default()), MessageFramer::Lines),
            Self::SignalR => (FrameReader::SignalR(Box::default()), MessageFramer::SignalR),
            Self::SocketIo(settings) => {
                let reader = Box::new(settings.reader(values));
                let writer = MessageFramer::SocketIo(reader.prefix.clone());
                (FrameReader::SocketIo(reader), writer)
            }
        }
    }
}

/// Takes one connection's messages apart.
pub(crate) enum FrameReader {
    Whole,
    Lines(Box<RecordSplitter>),
    SignalR(Box<signalr::SignalRReader>),
    SocketIo(Box<SocketIoReader>),
}

impl FrameReader {
    /// The next datagram may not be the next one sent, so no record runs on into it.
    pub(crate) fn read_datagram(
        &self,
        message: Message<'_>,
        mut take: impl FnMut(FramedInput<'_>),
    ) {
        match self {
            Self::Lines(_) => records::whole_lines(message, &mut take),
            _ => take(FramedInput::plain(message)),
        }
    }

    pub(crate) fn read(&mut self, message: Message<'_>, mut take: impl FnMut(FramedInput<'_>)) {
        match self {
            Self::Whole => take(FramedInput::plain(message)),
            Self::Lines(splitter) => splitter.lines(message, &mut take),
            Self::SignalR(reader) => reader.read(message, &mut take),
            Self::SocketIo(reader) => reader.read(message, &mut take),
        }
    }
}

/// Wraps one connection's payloads.
pub(crate) enum MessageFramer {
    Whole,
    Lines,
    SignalR,
    /// Holds the namespace as packets write it.
    SocketIo(Box<str>),
}

impl MessageFramer {
    /// Turns JSON into the message that carries it.
    pub(crate) fn wrap(&self, kind: PayloadKind, json: &mut String) {
        match self {
            Self::Whole => {}
            Self::Lines => {
                // Within JSON a line break can only be white space.
                if json.contains(['\r', '\n']) {
                    *json = json.replace(['\r', '\n'], "");
                }
                json.push('\n');
            }
            Self::SignalR => json.push(RECORD_SEPARATOR),
            Self::SocketIo(prefix) => socket_io::wrap(prefix, kind, json),
        }
    }

    /// The message with which the client begins.
    pub(crate) fn opening(&self) -> Option<&'static str> {
        matches!(self, Self::SignalR).then_some(signalr::HANDSHAKE)
    }

    /// The message that a client sends when it has sent nothing for that long.
    pub(crate) fn keep_alive(&self) -> Option<(&'static str, Duration)> {
        matches!(self, Self::SignalR).then_some((signalr::PING, signalr::KEEP_ALIVE))
    }

    /// The message with which the client leaves.
    pub(crate) fn closing(&self) -> Option<String> {
        match self {
            Self::SocketIo(prefix) => Some(format!("41{prefix}")),
            _ => None,
        }
    }
}

/// Says which setting would read a message that could not be read without a framing.
pub(crate) fn suggest(message: Message<'_>) -> Option<&'static str> {
    let text = str::from_utf8(message.as_bytes()).ok()?;
    if text.ends_with(RECORD_SEPARATOR) {
        Some(
            "for a SignalR hub, set framing = \"signalr\" in [driver]; for another server that \
             separates its values, \"lines\"",
        )
    } else if text.starts_with("0{") && text.contains("\"pingInterval\"") {
        Some("this is Socket.IO; set framing = \"socket.io\" in [driver]")
    } else if text.trim().contains(['\n', RECORD_SEPARATOR]) && records::begins_with_json(text) {
        Some("a message holds several values; set framing = \"lines\" in [driver]")
    } else {
        None
    }
}
