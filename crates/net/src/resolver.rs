//! Resolves host names, and caches the answers so that a ramp does not load the name server.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::failure::{Cause, ConnectError};

const NAME_LIFETIME: Duration = Duration::from_secs(10);
const MAX_NAMES: usize = 1024;

#[derive(Default)]
pub(crate) struct Resolver {
    pub(crate) names: Mutex<HashMap<String, (Instant, Vec<IpAddr>)>>,
}

impl Resolver {
    pub(crate) async fn resolve(&self, host: &str) -> Result<Vec<IpAddr>, ConnectError> {
        if let Ok(ip) = host.parse() {
            return Ok(vec![ip]);
        }
        // The lock is held during the look-up, so that many bots cause only one.
        let mut names = self.names.lock().await;
        if let Some((since, ips)) = names.get(host)
            && since.elapsed() < NAME_LIFETIME
        {
            return Ok(ips.clone());
        }
        let found = tokio::net::lookup_host((host, 0)).await;
        let found = found.map_err(|error| match Cause::of(&error) {
            cause if cause.is_local() => error.into(),
            _ => ConnectError::new(Cause::Dns, error.to_string()),
        })?;
        let ips: Vec<_> = found.map(|address| address.ip()).collect();
        if names.len() >= MAX_NAMES {
            names.clear();
        }
        names.insert(host.into(), (Instant::now(), ips.clone()));
        Ok(ips)
    }
}
