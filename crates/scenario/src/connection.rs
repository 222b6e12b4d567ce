//! How bots reach their servers: targets, and the `[connection]` table.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use lagswarm_bots::driver::Transport;
use lagswarm_bots::engine::{Network, Plan};
use lagswarm_json::ReliabilityName;
use lagswarm_net::{ClientRequest, Connector, Url, origin};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{KeyError, require};
use crate::secrets::Secrets;
use crate::transport;
use crate::values::{HumanDuration, ScalarText, StringList};

const SHORTEST_WAIT: HumanDuration = HumanDuration(Duration::from_millis(10));

/// The handshake, and how long bots wait.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct ConnectionTable {
    /// Offered in every handshake.
    pub(crate) subprotocols: Option<StringList>,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub(crate) ca: Option<String>,
    /// Whether bots offer permessage-deflate, as browsers do. Over ENet, whether they use its range coder.
    compression: Option<bool>,
    /// Whether ENet's datagrams carry its CRC32 checksum.
    checksum: Option<bool>,
    /// How many channels of ENet bots ask for. The default is 1.
    #[schemars(range(min = 1))]
    channels: Option<u8>,
    /// The ENet channel of every message that names none. The default is 0.
    channel: Option<u8>,
    /// How ENet sends every message that does not say. The default is reliable.
    reliability: Option<ReliabilityName>,
    /// The number that an ENet server gets as a bot connects. For the JSON driver it may be a template.
    connect_data: Option<ScalarText>,
    /// For a login's answer, and again for a connection to open.
    connect_timeout: Option<HumanDuration>,
    /// For the server to let a connected bot in.
    join_timeout: Option<HumanDuration>,
    /// For any message after one was sent; `0s` for a server that owes none.
    silence_timeout: Option<HumanDuration>,
    /// For a leaving bot's last answers.
    drain: Option<HumanDuration>,
    /// About how long a bot waits to try again after a failure; `0s` to stay away.
    reconnect: Option<HumanDuration>,
    /// Sent in every handshake. A value may hold `{{env.NAME}}`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) headers: BTreeMap<String, String>,
}

pub(crate) fn check_wait(wait: HumanDuration, key: &str) -> Result<Duration, KeyError> {
    let too_short = format!("{wait} is too short; use at least {SHORTEST_WAIT}");
    require(wait.0 >= SHORTEST_WAIT.0, key, too_short)?;
    Ok(wait.0)
}

impl ConnectionTable {
    pub(crate) fn resolve(
        &mut self,
        plan: &mut Plan,
        folder: &Path,
        secrets: &mut Secrets,
    ) -> Result<(), KeyError> {
        self.resolve_waits(plan)?;
        plan.network.compression = self.compression == Some(true);
        self.resolve_handshake(&mut plan.network, secrets)?;
        self.resolve_ca(&mut plan.network, folder)
    }

    pub(crate) fn resolve_ca(&self, network: &mut Network, folder: &Path) -> Result<(), KeyError> {
        network.ca_file = self.ca.as_ref().map(|path| folder.join(path));
        let checked = Connector::new(network.ca_file.as_deref());
        checked.map(drop).map_err(KeyError::at("connection.ca"))
    }

    /// Leaves only `ca`, which telemetry uses too. Returns whether any other key was set.
    pub(crate) fn remove_keys_of_bots(&mut self) -> bool {
        let kept = Self {
            ca: self.ca.clone(),
            ..Self::default()
        };
        std::mem::replace(self, kept) != *self
    }

    /// Call it once the plan has its transport. Returns the connect data, if it is a template.
    pub(crate) fn resolve_enet(&self, plan: &mut Plan) -> Result<Option<String>, KeyError> {
        if plan.transport != Transport::Enet {
            for (key, is_set) in [
                ("checksum", self.checksum.is_some()),
                ("channels", self.channels.is_some()),
                ("channel", self.channel.is_some()),
                ("reliability", self.reliability.is_some()),
                ("connect_data", self.connect_data.is_some()),
            ] {
                let advice = "only ENet has this; it needs an enet:// target";
                require(!is_set, &format!("connection.{key}"), advice)?;
            }
            return Ok(None);
        }
        let enet = &mut plan.network.enet;
        enet.compression = std::mem::take(&mut plan.network.compression);
        enet.checksum = self.checksum == Some(true);
        enet.channels = self.channels.unwrap_or(enet.channels);
        require(
            enet.channels > 0,
            "connection.channels",
            "it must be from 1 to 255",
        )?;
        enet.delivery.channel = self.channel.unwrap_or_default();
        enet.delivery.reliability = self.reliability.map(Into::into).unwrap_or_default();
        let advice = format!(
            "channels count from 0, and `channels` is {}; raise that",
            enet.channels
        );
        require(
            enet.delivery.channel < enet.channels,
            "connection.channel",
            advice,
        )?;
        match &self.connect_data {
            Some(ScalarText(text)) if text.contains("{{") => return Ok(Some(text.clone())),
            Some(ScalarText(text)) => {
                let advice = "it must be a whole number from 0 to 4294967295";
                let number = text.trim().parse().map_err(|_| advice);
                enet.connect_data = number.map_err(KeyError::at("connection.connect_data"))?;
            }
            None => {}
        }
        Ok(None)
    }

    fn resolve_waits(&mut self, plan: &mut Plan) -> Result<(), KeyError> {
        let needed = |wait: &mut Option<HumanDuration>, default, key: &str| {
            let wait = *wait.get_or_insert(HumanDuration(default));
            check_wait(wait, &format!("connection.{key}"))
        };
        let optional = |wait: &mut Option<HumanDuration>, default: Option<Duration>, key| match wait
            .get_or_insert(HumanDuration(default.unwrap_or_default()))
            .0
        {
            Duration::ZERO => Ok(None),
            _ => needed(wait, Duration::ZERO, key).map(Some),
        };
        let waits = &mut plan.timeouts;
        waits.connect = needed(&mut self.connect_timeout, waits.connect, "connect_timeout")?;
        waits.join = needed(&mut self.join_timeout, waits.join, "join_timeout")?;
        waits.drain = needed(&mut self.drain, waits.drain, "drain")?;
        waits.silence = optional(&mut self.silence_timeout, waits.silence, "silence_timeout")?;
        plan.reconnect = optional(&mut self.reconnect, plan.reconnect, "reconnect")?;
        Ok(())
    }

    fn resolve_handshake(
        &mut self,
        network: &mut Network,
        secrets: &mut Secrets,
    ) -> Result<(), KeyError> {
        let mut request = ClientRequest::new("ws://localhost").expect("this is a URL");
        for (name, value) in &mut self.headers {
            let key = format!("connection.headers.{name}");
            let expanded = secrets.expand(value).map_err(KeyError::at(&key))?;
            request.headers.push((name.clone(), expanded));
            request.validate().map_err(KeyError::at(&key))?;
            secrets.hide_header(name, value);
        }
        let key = "connection.subprotocols";
        for subprotocol in self.subprotocols.iter().flat_map(|list| &list.0) {
            let expanded = secrets.expand(subprotocol).map_err(KeyError::at(key))?;
            request.subprotocols.push(expanded);
        }
        request.validate().map_err(KeyError::at(key))?;
        (network.headers, network.subprotocols) = (request.headers, request.subprotocols);
        Ok(())
    }
}

fn check_url(url: &str) -> Result<(), String> {
    if transport::of_url(url).is_none() {
        return Err(
            "the URL must start with ws://, wss://, udp://, enet:// or quake3://, as in ws://127.0.0.1:9000"
                .into(),
        );
    }
    if origin(url).contains("{{") {
        let advice = "give the host itself, or take the URL from a login with `connect`";
        let reason = "a template cannot stand in a target's host";
        return Err(format!("{reason}; {advice}"));
    }
    // A driver's templates have no value yet.
    let checkable = if url.contains("{{") { origin(url) } else { url };
    Url::parse(checkable)
        .map(drop)
        .map_err(|error| error.to_string())
}

/// Returns the targets' URLs, and hides their secrets in `targets`.
pub(crate) fn resolve_targets(
    targets: &mut Option<StringList>,
    secrets: &mut Secrets,
) -> Result<Vec<String>, KeyError> {
    let mut urls = Vec::new();
    for (index, target) in targets.iter_mut().flat_map(|list| &mut list.0).enumerate() {
        let key = format!("target.{index}");
        let url = secrets.expand_url(target).map_err(KeyError::at(&key))?;
        check_url(&url).map_err(KeyError::at(&key))?;
        urls.push(url);
        secrets.hide_query(target);
    }
    Ok(urls)
}
