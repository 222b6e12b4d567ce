//! What a proxy is to do.

use std::time::Duration;

use lagswarm_link::Profile;

use crate::route::ProxyProtocol;

/// The highest limit on clients that a proxy takes.
pub const MAX_CLIENTS: u32 = 50_000;
const DEFAULT_MAX_CLIENTS: u32 = 2000;
/// Only silence tells that a UDP client has gone. A TCP client says so, and may rest in a lobby.
const UDP_IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const TCP_IDLE_TIMEOUT: Duration = Duration::from_secs(3600);

/// A proxy's links, its schedule and its bounds.
#[derive(Clone, Debug)]
pub struct ProxyConfig {
    /// What it relays.
    pub protocol: ProxyProtocol,
    /// The mix of networks, which is dealt out in order of arrival. It must not be empty.
    pub profiles: Vec<Profile>,
    /// With a client's number, it decides what that client's link does.
    pub seed: u64,
    /// The time at the start that is not measured.
    pub ramp: Duration,
    /// The measured time; `None` to go on until it is stopped.
    pub duration: Option<Duration>,
    /// The most clients at once, up to [`MAX_CLIENTS`].
    pub max_clients: u32,
    /// A client is forgotten after this long without a packet either way.
    pub idle_timeout: Duration,
}

impl ProxyConfig {
    /// Gives everything else its default.
    pub fn new(protocol: ProxyProtocol, profiles: Vec<Profile>) -> Self {
        Self {
            protocol,
            profiles,
            seed: 1,
            ramp: Duration::ZERO,
            duration: None,
            max_clients: DEFAULT_MAX_CLIENTS,
            idle_timeout: match protocol {
                ProxyProtocol::Udp => UDP_IDLE_TIMEOUT,
                ProxyProtocol::Tcp => TCP_IDLE_TIMEOUT,
            },
        }
    }
}
