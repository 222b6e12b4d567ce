//! What a config may say over each transport.

use std::ops::RangeInclusive;
use std::time::Duration;

use lagswarm_base::units::parse_duration;
use lagswarm_bots::driver::Transport;

use crate::compiled::{JoinStep, MessageTemplate};
use crate::config::{JoinTable, JsonConfig};
use crate::error::{AtKey, JsonConfigError, require};

const DEFAULT_RESEND: Duration = Duration::from_millis(100);
const RESENDS: RangeInclusive<Duration> = Duration::from_millis(10)..=Duration::from_secs(60);

pub(super) fn check(config: &JsonConfig, transport: Transport) -> Result<(), JsonConfigError> {
    if let Some(url) = config.login.as_ref().and_then(|it| it.connect.as_deref()) {
        let schemes = match transport {
            Transport::Udp => &["udp://"][..],
            Transport::Enet => &["enet://"],
            _ => &["ws://", "wss://"],
        };
        let fits = url.starts_with("{{") || schemes.iter().any(|it| url.starts_with(it));
        let advice = format!(
            "it must start like the target, with {}, or be a captured URL",
            schemes.join(" or ")
        );
        require(fits, &advice).at("login.connect")?;
    }
    if !transport.has_datagrams() {
        return Ok(());
    }
    let advice = "this protocol needs a WebSocket; over UDP or ENet only \"lines\" works";
    require(config.has_plain_framing(), advice).at("framing")?;
    let is_path = (config.login.as_ref()).is_some_and(|it| it.url.trim().starts_with('/'));
    let advice = "a UDP or ENet target has no paths; give the whole http:// or https:// URL";
    require(!is_path, advice).at("login.url")
}

/// Sets how often each step sends again all that has gone out since the last answer.
pub(super) fn plan_resends(
    tables: &[JoinTable],
    steps: &mut [JoinStep],
    transport: Transport,
) -> Result<(), JsonConfigError> {
    let mut may_be_lost = false;
    for (index, (table, step)) in tables.iter().zip(steps).enumerate() {
        may_be_lost |= (step.message.as_ref()).is_some_and(MessageTemplate::may_be_lost);
        step.resend = match &table.resend {
            Some(text) => resend(table, text, transport).at("resend").at(index)?,
            None => may_be_lost.then_some(DEFAULT_RESEND),
        };
        may_be_lost &= !waits(table);
    }
    let advice = "this may be lost; add `reply` or `expect` so that it is sent until it is \
                  answered, or resend = \"0s\" to send it once";
    let is_settled = !may_be_lost || tables.last().is_some_and(|it| it.resend.is_some());
    require(is_settled, advice)
        .at("text")
        .at(tables.len().saturating_sub(1))
}

fn resend(table: &JoinTable, text: &str, transport: Transport) -> Result<Option<Duration>, String> {
    let advice = "a WebSocket loses nothing; it needs a udp:// or enet:// target";
    require(transport.has_datagrams(), advice)?;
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
