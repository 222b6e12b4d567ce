//! A relay for UDP or TCP that gives each client its own emulated link. It knows no protocol, and
//! changes no byte.
//!
//! `link_table` is the core: it takes the time and bytes, and says what is due when. `connection`
//! adds TCP's rules above it. Neither opens a socket or reads a clock, which `udp`, `tcp` and
//! `proxy` do.
//!
//! ```
//! use std::sync::atomic::AtomicBool;
//! use std::time::Duration;
//!
//! use lagswarm_link::Profile;
//! use lagswarm_proxy::{Proxy, ProxyConfig, ProxyRoute};
//!
//! let server = std::net::UdpSocket::bind("127.0.0.1:0")?;
//! let target = format!("udp://{}", server.local_addr()?);
//! let route = ProxyRoute::resolve("udp://127.0.0.1:0", &target)?;
//! let mut config = ProxyConfig::new(route.protocol, vec![Profile::parse("4g")?]);
//! config.duration = Some(Duration::from_millis(10));
//!
//! let proxy = Proxy::bind(route, config)?;
//! println!("Clients connect to {}", proxy.url());
//! proxy.run(&AtomicBool::new(false), &mut |_interval, clients| assert!(clients.is_empty()))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! This crate is internal: its items may change in any release.

mod client;
mod config;
mod connection;
mod link_table;
mod proxy;
mod rate_limit;
mod relay;
mod route;
mod series;
mod tcp;
#[cfg(test)]
mod tests;
mod udp;

pub use client::ClientActivity;
pub use config::{MAX_CLIENTS, ProxyConfig};
pub use proxy::Proxy;
pub use route::{ProxyProtocol, ProxyRoute, RouteError};
pub use series::{counters, metrics};
