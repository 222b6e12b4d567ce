//! Fills in `{{port}}` and `{{port.NAME}}` with free ports, for a server that the run starts.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use regex::Regex;

/// These lie below the ports that systems give to clients, so no connection takes one meanwhile.
const PORTS: Range<u16> = 20_000..32_000;
const MAX_ATTEMPTS: usize = 1000;

static TEMPLATE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{\s*(port(?:\.\w+)?)\s*\}\}").expect("it is constant"));
/// Ports are tried in turn, so that two runs of one process never get the same.
static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| RandomState::new().hash_one(()).into());

/// The ports of one server, by the name of their template.
#[derive(Default)]
pub(crate) struct ServerPorts {
    pub(crate) is_launched: bool,
    chosen: BTreeMap<String, u16>,
}

impl ServerPorts {
    pub(crate) fn fill_in(&mut self, text: &str) -> Result<String, String> {
        for found in TEMPLATE.captures_iter(text) {
            if !self.is_launched {
                let template = &found[0];
                return Err(format!("{template} needs a server to start; add [launch]"));
            }
            if !self.chosen.contains_key(&found[1]) {
                self.chosen.insert(found[1].into(), free_port()?);
            }
        }
        let port = |found: &regex::Captures<'_>| self.chosen[&found[1]].to_string();
        Ok(TEMPLATE.replace_all(text, port).into_owned())
    }
}

/// A port that is free for TCP and for UDP.
fn free_port() -> Result<u16, String> {
    let next = || PORTS.start + (NEXT.fetch_add(1, Ordering::Relaxed) % PORTS.len() as u64) as u16;
    let is_free = |&port: &u16| {
        let address = (Ipv4Addr::LOCALHOST, port);
        TcpListener::bind(address).is_ok() && UdpSocket::bind(address).is_ok()
    };
    let free = std::iter::repeat_with(next)
        .take(MAX_ATTEMPTS)
        .find(is_free);
    free.ok_or_else(|| format!("no port from {} to {} is free", PORTS.start, PORTS.end))
}
