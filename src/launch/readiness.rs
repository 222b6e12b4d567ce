//! Tells from its ports whether a server is up.

use std::net::{IpAddr, TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Result, bail};
use lagswarm_bots::engine::Network;
use lagswarm_net::{Url, origin};
use lagswarm_system::is_udp_port_bound;
use lagswarm_telemetry::is_scrape_url;

const CONNECT_TIMEOUT: Duration = Duration::from_millis(250);

/// The targets and the Prometheus pages of a server that is to be started.
pub(super) struct ServerAddresses {
    targets: Vec<Url>,
    pages: Vec<Url>,
}

impl ServerAddresses {
    pub(super) fn of(network: &Network) -> Self {
        let parse = |url: &String| Url::parse(origin(url)).ok();
        let pages = network
            .telemetry
            .urls
            .iter()
            .filter(|url| is_scrape_url(url));
        Self {
            targets: network.targets.iter().filter_map(parse).collect(),
            pages: pages.filter_map(parse).collect(),
        }
    }

    /// Call it before the server starts. Bots must not play some other server in its place.
    pub(super) fn check(&self, has_ready_line: bool) -> Result<()> {
        for url in &self.targets {
            match is_open(url) {
                Some(true) => bail!(
                    "something already listens on {url}; end it, or use {{{{port}}}} in the command and the target"
                ),
                None if !has_ready_line => bail!(
                    "nothing shows when {url} is up; give `launch.ready` a pattern for a line that the server prints"
                ),
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn first_closed(&self) -> Option<&Url> {
        let mut all = self.targets.iter().chain(&self.pages);
        all.find(|url| is_open(url) == Some(false))
    }
}

/// Returns `None` if that cannot be told. A UDP server need not answer, so the system is asked.
fn is_open(url: &Url) -> Option<bool> {
    if url.is_udp() {
        let is_loopback = url.host().parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        return is_udp_port_bound(url.port).filter(|_| is_loopback || url.host() == "localhost");
    }
    let mut addresses = (url.host(), url.port)
        .to_socket_addrs()
        .into_iter()
        .flatten();
    Some(addresses.any(|address| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT).is_ok()))
}
