//! What a config may say over each transport.

use std::ops::RangeInclusive;
use std::time::Duration;

use lagswarm_base::units::parse_duration;

use crate::config::{JoinTable, JsonConfig, MessageFraming};
use crate::error::{AtKey, JsonConfigError, require};

const DEFAULT_RESEND: Duration = Duration::from_millis(100);
const RESENDS: RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_secs(60);

pub(super) fn check(config: &JsonConfig, is_udp: bool) -> Result<(), JsonConfigError> {
    if let Some(url) = config.login.as_ref().and_then(|it| it.connect.as_deref()) {
        let (starts, advice) = match is_udp {
            true => (
                &["{{", "udp://"][..],
                "the target is udp://, so it must start with udp:// or a captured URL",
            ),
            false => (
                &["{{", "ws://", "wss://"][..],
                "it must start with ws://, wss:// or a captured URL; udp:// needs a udp:// target",
            ),
        };
        require(starts.iter().any(|it| url.starts_with(it)), advice).at("login.connect")?;
    }
    if !is_udp {
        return Ok(());
    }
    let is_plain = matches!(config.framing, None | Some(MessageFraming::Lines));
    let advice = "this protocol needs a WebSocket; over UDP only \"lines\" works";
    require(is_plain, advice).at("framing")?;
    let is_path = (config.login.as_ref()).is_some_and(|it| it.url.trim().starts_with('/'));
    let advice = "a UDP target has no paths; give the whole http:// or https:// URL";
    require(!is_path, advice).at("login.url")?;
    for (index, table) in config.send.iter().enumerate() {
        let advice = "datagrams keep no order, so a reply must name its request; add `reply`";
        let is_named = table.reply.is_some() || table.expect.is_none();
        require(is_named, advice).at(format!("send.{index}.expect"))?;
    }
    if let Some(last) = config.join.last() {
        let advice = "over UDP this may be lost; add `reply` or `expect` so that it is sent until \
                      it is answered, or resend = \"0s\" to send it once";
        let key = format!("join.{}.text", config.join.len() - 1);
        require(waits(last) || last.resend.is_some(), advice).at(key)?;
    }
    Ok(())
}

/// How often a join step's messages are sent again, if they are.
pub(super) fn resend(table: &JoinTable, is_udp: bool) -> Result<Option<Duration>, String> {
    let Some(text) = &table.resend else {
        return Ok(is_udp.then_some(DEFAULT_RESEND));
    };
    require(
        is_udp,
        "a WebSocket loses nothing; it needs a udp:// target",
    )?;
    let pause = parse_duration(text).map_err(|error| error.to_string())?;
    if pause.is_zero() {
        return Ok(None);
    }
    require(waits(table), "it needs `reply` or `expect`")?;
    require(
        RESENDS.contains(&pause),
        "it must be from 10ms to 60s, or 0s",
    )?;
    Ok(Some(pause))
}

fn waits(table: &JoinTable) -> bool {
    table.reply.is_some() || table.expect.is_some()
}
