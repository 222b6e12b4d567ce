//! How bots reach their servers: targets, and the `[connection]` and `[telemetry]` tables.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;
use std::time::Duration;

use lagswarm_bots::engine::{Network, Plan};
use lagswarm_net::{Connector, Request, Url, origin};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::secrets::Secrets;
use super::values::{List, Span};
use super::{Problem, Scenario, require};
use crate::child::TOKEN_VARIABLE;

const SHORTEST_WAIT: Span = Span(Duration::from_millis(10));
/// Where the reference server has its telemetry.
pub(crate) const TELEMETRY_PATH: &str = "/telemetry";

/// The handshake, and how long bots wait.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct ConnectionTable {
    /// Offered in every handshake.
    pub(super) subprotocols: Option<List>,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub(super) ca: Option<String>,
    /// For a login's answer, and again for a connection to open.
    connect_timeout: Option<Span>,
    /// For the server to let a connected bot in.
    join_timeout: Option<Span>,
    /// For any message after one was sent; `0s` for a server that owes none.
    silence_timeout: Option<Span>,
    /// For a leaving bot's last answers.
    drain: Option<Span>,
    /// About how long a bot waits to try again after a failure; `0s` to stay away.
    reconnect: Option<Span>,
    /// Sent in every handshake. A value may hold `{{env.NAME}}`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) headers: BTreeMap<String, String>,
}

/// Where the server reports its tick and rewind times.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct TelemetryTable {
    /// URLs, or a path on every target; `[]` for none. For shooters the default is `/telemetry`.
    pub(super) url: Option<List>,
    /// Sent as a bearer token. The default is the environment variable LAGSWARM_TOKEN.
    pub(super) token: Option<String>,
}

pub(super) fn wait(span: Span, key: &str) -> Result<Duration, Problem> {
    let too_short = format!("{span} is too short; use at least {SHORTEST_WAIT}");
    require(span.0 >= SHORTEST_WAIT.0, key, too_short)?;
    Ok(span.0)
}

impl ConnectionTable {
    fn resolve_waits(&mut self, plan: &mut Plan) -> Result<(), Problem> {
        let needed = |span: &mut Option<Span>, default, key: &str| {
            wait(
                *span.get_or_insert(Span(default)),
                &format!("connection.{key}"),
            )
        };
        let optional = |span: &mut Option<Span>, default: Option<Duration>, key| match *span
            .get_or_insert(Span(default.unwrap_or_default()))
        {
            Span(Duration::ZERO) => Ok(None),
            _ => needed(span, Duration::ZERO, key).map(Some),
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
    ) -> Result<(), Problem> {
        let mut request = Request::new("ws://localhost").expect("this is a URL");
        for (name, value) in &mut self.headers {
            let key = format!("connection.headers.{name}");
            let expanded = secrets.expand(value).map_err(Problem::at(&key))?;
            request.headers.push((name.clone(), expanded));
            request.validate().map_err(Problem::at(&key))?;
            secrets.hide_header(name, value);
        }
        let key = "connection.subprotocols";
        for subprotocol in self.subprotocols.iter().flat_map(|list| &list.0) {
            let expanded = secrets.expand(subprotocol).map_err(Problem::at(key))?;
            request.subprotocols.push(expanded);
        }
        request.validate().map_err(Problem::at(key))?;
        (network.headers, network.subprotocols) = (request.headers, request.subprotocols);
        Ok(())
    }
}

impl TelemetryTable {
    fn resolve(&mut self, network: &mut Network, secrets: &mut Secrets) -> Result<(), Problem> {
        let urls = self.url.iter_mut().flat_map(|list| &mut list.0);
        for (index, url) in urls.enumerate() {
            let key = format!("telemetry.url.{index}");
            let expanded = secrets.expand_url(url).map_err(Problem::at(&key))?;
            let hosts = match expanded.starts_with('/') {
                true => network
                    .targets
                    .iter()
                    .map(|url| origin(url).into())
                    .collect(),
                false => vec![String::new()],
            };
            for url in hosts.into_iter().map(|host| host + &expanded) {
                check_url(&url).map_err(Problem::at(&key))?;
                // A server that several targets share must be counted once.
                if !network.telemetry.contains(&url) {
                    network.telemetry.push(url);
                }
            }
            secrets.hide_query(url);
        }
        if self.token.is_none() && env::var(TOKEN_VARIABLE).is_ok_and(|token| !token.is_empty()) {
            self.token = Some(format!("{{{{env.{TOKEN_VARIABLE}}}}}"));
        }
        if let Some(token) = &mut self.token {
            let expanded = secrets.expand(token);
            network.telemetry_token = Some(expanded.map_err(Problem::at("telemetry.token"))?);
            secrets.hide(token, "token");
        }
        Ok(())
    }
}

fn check_url(url: &str) -> Result<(), String> {
    let scheme = url.split_once("://").unwrap_or_default().0.to_lowercase();
    if scheme != "ws" && scheme != "wss" {
        return Err("the URL must start with ws:// or wss://, as in ws://127.0.0.1:9000".into());
    }
    if origin(url).contains("{{") {
        let advice = "give the host itself, or take the URL from a login with `connect`";
        return Err(format!(
            "a template cannot stand in a target's host; {advice}"
        ));
    }
    // A driver's templates have no value yet.
    let checkable = if url.contains("{{") { origin(url) } else { url };
    Url::parse(checkable)
        .map(drop)
        .map_err(|error| error.to_string())
}

impl Scenario {
    pub(crate) fn has_target(&self) -> bool {
        self.target.as_ref().is_some_and(|list| !list.0.is_empty())
    }

    pub(super) fn resolve_connection(
        &mut self,
        plan: &mut Plan,
        folder: &Path,
        secrets: &mut Secrets,
    ) -> Result<(), Problem> {
        let connection = self.connection.get_or_insert_default();
        connection.resolve_waits(plan)?;
        let network = &mut plan.network;
        connection.resolve_handshake(network, secrets)?;
        if let Some(path) = &connection.ca {
            let path = folder.join(path);
            Connector::new(Some(&path)).map_err(Problem::at("connection.ca"))?;
            network.ca_file = Some(path);
        }
        network.source_addresses = self.source_addresses.clone().unwrap_or_default();
        let targets = self.target.iter_mut().flat_map(|list| &mut list.0);
        for (index, target) in targets.enumerate() {
            let key = format!("target.{index}");
            let url = secrets.expand_url(target).map_err(Problem::at(&key))?;
            check_url(&url).map_err(Problem::at(&key))?;
            network.targets.push(url);
            secrets.hide_query(target);
        }
        Ok(())
    }

    /// `is_expected` when the targets speak the reference protocol.
    pub(super) fn resolve_telemetry(
        &mut self,
        network: &mut Network,
        is_expected: bool,
        secrets: &mut Secrets,
    ) -> Result<(), Problem> {
        if network.targets.is_empty() {
            // A server of this run's own reports by itself.
            self.telemetry = None;
        } else if is_expected {
            let table = self.telemetry.get_or_insert_default();
            table.url.get_or_insert(List(vec![TELEMETRY_PATH.into()]));
        }
        match &mut self.telemetry {
            Some(table) => table.resolve(network, secrets),
            None => Ok(()),
        }
    }
}
