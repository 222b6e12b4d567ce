//! What comes before a connection is open: a login over HTTP, and the WebSocket handshake.
//!
//! These types hold passwords and tokens, so none is `Debug`.

use super::message::Delivery;

/// A login or matchmaking request. It does not cross the emulated network, and a redirect is
/// not followed.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HttpRequest {
    /// The method, such as `GET` or `POST`.
    pub method: String,
    /// An `http://` or `https://` URL.
    pub url: String,
    /// The name and value of each header.
    pub headers: Vec<(String, String)>,
    /// The body, which may be empty.
    pub body: Vec<u8>,
    /// Whether status 302 or 303 reaches the bot. See [`accept_redirect`](Self::accept_redirect).
    pub accepts_redirect: bool,
    /// Whether an answer with `Content-Encoding: gzip` is inflated before it reaches the bot.
    pub inflates_gzip: bool,
}

impl HttpRequest {
    /// Makes a request without headers or body.
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            body: Vec::new(),
            accepts_redirect: false,
            inflates_gzip: false,
        }
    }

    /// Adds a header.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    #[must_use]
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    /// Lets an answer with status 302 or 303 reach the bot, as a login form's does. Forms also
    /// redirect after a wrong password, so the bot must check that it got its cookie.
    #[must_use]
    pub fn accept_redirect(mut self) -> Self {
        self.accepts_redirect = true;
        self
    }
}

/// The answer to an [`HttpRequest`].
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HttpResponse {
    /// The status is from 200 to 299, or 302 or 303 after [`HttpRequest::accept_redirect`]. Any
    /// other counts as a failure, and never reaches the bot.
    pub status: u16,
    /// The name, in lower case, and the value of each header.
    pub headers: Vec<(String, String)>,
    /// The whole body, of at most 1 MiB. If [`HttpRequest::inflates_gzip`] has inflated it, the
    /// header `Content-Encoding` is gone.
    pub body: Vec<u8>,
}

impl HttpResponse {
    #[doc(hidden)]
    pub fn new(status: u16, headers: Vec<(String, String)>, body: Vec<u8>) -> Self {
        Self {
            status,
            headers,
            body,
        }
    }
}

/// What carries a bot's messages. The scheme of the run's targets decides it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// `ws://` or `wss://`: every message arrives, once and in order.
    #[default]
    WebSocket,
    /// `udp://`: each message is one datagram, which may be lost, duplicated or overtaken. All that
    /// a bot receives is [`Message::Binary`](super::Message::Binary). Nothing is sent to open or
    /// close a connection, so a bot makes its own handshake, and repeats it until it is answered.
    Udp,
    /// `enet://`: ENet over UDP. Each message has a [`Delivery`], and all that a bot receives is
    /// [`Message::Binary`](super::Message::Binary). ENet's handshake, resends and goodbye cross the
    /// emulated network.
    Enet,
}

impl Transport {
    /// Whether it runs over UDP, so that the emulated network really drops what it loses.
    pub fn has_datagrams(self) -> bool {
        self != Self::WebSocket
    }
}

/// The settings of an ENet connection.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct EnetOptions {
    /// How many channels to ask for. The server may grant fewer.
    pub channels: u8,
    /// The number that the server gets with its connect event.
    pub connect_data: u32,
    /// Whether datagrams are compressed with ENet's range coder.
    pub compression: bool,
    /// Whether datagrams carry ENet's CRC32 checksum.
    pub checksum: bool,
    /// How a message travels if the bot does not say.
    pub delivery: Delivery,
}

impl Default for EnetOptions {
    fn default() -> Self {
        Self {
            channels: 1,
            connect_data: 0,
            compression: false,
            checksum: false,
            delivery: Delivery::default(),
        }
    }
}

/// Where a bot connects, and what it says in the handshake.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Handshake {
    /// A URL of the run's [`Transport`].
    pub url: String,
    /// The name and value of each header. UDP has none.
    pub headers: Vec<(String, String)>,
    /// The subprotocols to offer. If there are any, the server must choose one.
    pub subprotocols: Vec<String>,
    /// The scenario's settings for ENet. No other transport reads them.
    pub enet: EnetOptions,
    /// Set this to give up without connecting. It counts as `local_failures.bad_request`, and the
    /// text is stored with the run, so it should quote no secret.
    pub error: Option<String>,
}
