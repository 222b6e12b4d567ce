//! The WebSocket edge of lagswarm's bots and server.
//!
//! Handshakes are rare and slow, so they are `async` and belong on a tokio thread of their own:
//! [`Connector`] for clients, [`Visitor`] for servers. Each gives a [`Connection`]. Messages are
//! many and must be cheap, so a worker thread moves its connections into one [`Sockets`] and
//! drives them all from a plain loop:
//!
//! ```
//! use std::time::{Duration, Instant};
//! use lagswarm_net::{Event, Pace, Sockets};
//!
//! let mut sockets = Sockets::new(Pace::default())?;
//! let end = Instant::now() + Duration::from_micros(300);
//! while Instant::now() < end {
//!     sockets.wait(Some(end))?;
//!     while let Some((key, event)) = sockets.next_event() {
//!         match event {
//!             Event::Binary(bytes) => sockets.send_binary(key, &[&bytes]),
//!             Event::Text(text) => sockets.send_text(key, &text),
//!             Event::Control => {}
//!             Event::Ended(_) => sockets.remove(key),
//!         }
//!     }
//! }
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! This crate is internal: its items may change in any release.

mod accept;
mod connect;
mod connection;
mod failure;
mod framing;
mod http;
mod peer;
mod poller;
mod process;
mod request;
mod server_core;
mod set;
mod tls;

pub use accept::{Visitor, listen};
pub use connect::Connector;
pub use connection::{Connection, Limits, Stream};
pub use failure::{Cause, ConnectError, printable};
pub use http::Response;
pub use peer::{End, Event};
pub use poller::{Pace, Waker};
pub use process::process_usage;
pub use request::{Request, Url, origin};
pub use server_core::{ConnectionId, Outbox, ServerCore};
pub use set::{Key, LINGER, Sockets};
pub use tokio_tungstenite::tungstenite;
pub use tungstenite::protocol::frame::coding::CloseCode;
