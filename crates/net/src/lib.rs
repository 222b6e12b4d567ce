//! Sockets and handshakes for lagswarm's bots and server.
//!
//! Handshakes are rare and slow, so they are `async` and belong on a tokio thread of their own:
//! [`Connector`] for clients, [`PendingRequest`] for servers. Each gives a [`Connection`].
//! Messages are many and must be cheap, so a worker thread moves its connections into one
//! [`SocketSet`] and drives them all from a plain loop:
//!
//! ```
//! use std::time::{Duration, Instant};
//! use lagswarm_net::{SocketEvent, PollPacing, SocketSet};
//!
//! let mut sockets = SocketSet::new(PollPacing::default())?;
//! let end = Instant::now() + Duration::from_micros(300);
//! while Instant::now() < end {
//!     sockets.wait(Some(end))?;
//!     while let Some((id, event)) = sockets.next_event() {
//!         match event {
//!             SocketEvent::Binary(bytes) => sockets.send_binary(id, &[&bytes]),
//!             SocketEvent::Text(text) => sockets.send_text(id, &text),
//!             SocketEvent::Control => {}
//!             SocketEvent::Ended(_) => sockets.remove(id),
//!         }
//!     }
//! }
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! UDP has no handshake here. A worker drives its clients through a [`DatagramSet`], and a server's
//! worker reads a [`DatagramListener`].
//!
//! This crate is internal: its items may change in any release.

mod background;
mod failure;
mod fallback;
mod poller;
mod redact;
mod resolver;
mod server_core;
mod tcp;
mod tls;
mod url;
mod http {
    pub(crate) mod client;
    pub(crate) mod request;
}
mod udp {
    pub(crate) mod batch;
    pub(crate) mod client_set;
    pub(crate) mod client_socket;
    pub(crate) mod listener;
    pub(crate) mod relay;
    mod socket;
    #[cfg_attr(target_os = "linux", path = "linux.rs")]
    #[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
    mod system;
}
mod websocket {
    pub(crate) mod accept;
    mod compression;
    pub(crate) mod connect;
    pub(crate) mod connection;
    pub(crate) mod event;
    pub(crate) mod framing;
    mod prefetch;
    mod socket;
    pub(crate) mod socket_set;
}

pub use background::BackgroundRuntime;
pub use failure::{Cause, ConnectError, printable};
pub use http::{client::Response, request::ClientRequest};
pub use poller::{PollPacing, Poller, Waker};
pub use redact::{redact, sanitize};
pub use server_core::{ConnectionId, Outbox, ServerCore};
pub use tcp::{listen, listening_socket};
pub use tokio_tungstenite::tungstenite;
pub use tungstenite::protocol::frame::coding::CloseCode;
pub use udp::batch::{AddressPair, ReceiveBatch, SendBatch};
pub use udp::client_set::{DatagramEvent, DatagramSet, MAX_UDP_PAYLOAD};
pub use udp::client_socket::LocalAddress;
pub use udp::listener::DatagramListener;
pub use udp::relay::RelaySockets;
pub use url::{Url, origin};
pub use websocket::accept::PendingRequest;
pub use websocket::connect::Connector;
pub use websocket::connection::{AsyncWebSocket, Connection, ConnectionLimits};
pub use websocket::event::{ConnectionEnd, SocketEvent};
pub use websocket::framing::{Framing, MemoryStream};
pub use websocket::socket_set::{LINGER, SocketSet};
