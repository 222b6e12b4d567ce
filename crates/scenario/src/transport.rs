//! Which transport a run uses, and what that rules out.

use lagswarm_bots::driver::Transport;
use lagswarm_bots::engine::Plan;
use lagswarm_net::Url;
use strum::{AsRefStr, VariantArray};

use crate::error::{KeyError, require};
use crate::values::Named;

/// The transports that the reference game has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum TransportName {
    WebSocket,
    Udp,
}

impl From<Named<TransportName>> for Transport {
    fn from(Named(name): Named<TransportName>) -> Self {
        match name {
            TransportName::WebSocket => Self::WebSocket,
            TransportName::Udp => Self::Udp,
        }
    }
}

/// Returns the transport that a URL's scheme stands for.
pub(crate) fn of_url(url: &str) -> Option<Transport> {
    match url.split_once("://")?.0.to_lowercase().as_str() {
        "ws" | "wss" => Some(Transport::WebSocket),
        "udp" | "quake3" => Some(Transport::Udp),
        "enet" => Some(Transport::Enet),
        _ => None,
    }
}

/// Sets the plan's transport from its targets, or else from the key. Returns warnings.
pub(crate) fn resolve(
    key: Option<Named<TransportName>>,
    plan: &mut Plan,
) -> Result<Vec<String>, KeyError> {
    let (network, named) = (&plan.network, key.map(Transport::from));
    let schemes = network.targets.iter().filter_map(|url| of_url(url));
    plan.transport = schemes.clone().next().or(named).unwrap_or_default();
    for (index, scheme) in schemes.enumerate() {
        let advice =
            "a run has one transport, so WebSocket, udp:// and enet:// targets cannot be mixed";
        require(scheme == plan.transport, &format!("target.{index}"), advice)?;
    }
    let advice = "the target's scheme names another transport; change that, or leave this out";
    require(
        named.is_none_or(|it| it == plan.transport),
        "transport",
        advice,
    )?;
    if plan.transport.has_datagrams() {
        let advice = "only a WebSocket's handshake carries this; send it in a login or a message";
        require(network.headers.is_empty(), "connection.headers", advice)?;
        require(
            network.subprotocols.is_empty(),
            "connection.subprotocols",
            advice,
        )?;
        let advice = "only WebSocket and ENet compress their messages; leave this out";
        let can_compress = plan.transport == Transport::Enet;
        require(
            can_compress || !network.compression,
            "connection.compression",
            advice,
        )?;
        return Ok(Vec::new());
    }
    let profiles = plan.profiles.iter().filter(|it| it.shuffles_datagrams());
    let warn = |name| {
        format!("`duplicate` and `reorder` in profile `{name}` have no effect over WebSocket")
    };
    Ok(profiles.map(|profile| warn(&profile.name)).collect())
}

/// Over UDP, only a login and the telemetry can use TLS.
pub(crate) fn check_ca(plan: &Plan, may_log_in: bool) -> Result<(), KeyError> {
    let network = &plan.network;
    let is_secure = |url: &String| Url::parse(url).is_ok_and(|url| url.secure);
    let is_used = !plan.transport.has_datagrams()
        || may_log_in
        || network.telemetry.urls.iter().any(is_secure);
    let advice = "UDP has no TLS, and this run has no login, and no https:// or wss:// telemetry; leave this out";
    require(
        is_used || network.ca_file.is_none(),
        "connection.ca",
        advice,
    )
}
