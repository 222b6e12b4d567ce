//! Socket.IO's protocol 5, within Engine.IO's protocol 4, on one namespace.
//!
//! A message is an Engine.IO packet: a digit for its type, and data. Type 4 holds a Socket.IO packet,
//! which is written as `TYPE[ATTACHMENTS-][/NAMESPACE,][ACK_ID][JSON]`.

use std::mem::replace;

use lagswarm_bots::driver::Message;

use super::{CONNECT_ERROR, FramedInput, Payload, PayloadKind, SERVER_DISCONNECT};
use crate::config::{Encoding, JsonConfig};
use crate::error::{AtKey, JsonConfigError, require};
use crate::field::Scope;
use crate::sample::sample;
use crate::template::{Syntax, Template};
use crate::values::FieldValues;

const DEFAULT_PATH: &str = "/socket.io/";
const DEFAULT_QUERY: [(&str, &str); 2] = [("EIO", "4"), ("transport", "websocket")];
const NO_PACKET: &str = "this is no Socket.IO packet";

pub(crate) struct SocketIoSettings {
    namespace: Template,
    auth: Template,
}

impl SocketIoSettings {
    pub(super) fn new(config: &JsonConfig, scope: &mut Scope<'_>) -> Result<Self, JsonConfigError> {
        let namespace = config.namespace.as_deref().unwrap_or("/").trim();
        let is_name = namespace.starts_with('/') && !namespace.contains([',', '?']);
        let advice = "it starts with / and has no comma or query, as in \"/game\"";
        require(is_name, advice).at("namespace")?;
        let text = config.auth.as_deref().unwrap_or_default().trim();
        let auth = Template::before_open(text, Syntax::Json, scope).at("auth")?;
        if config.auth.is_some() {
            let example = auth.check_json().at("auth")?;
            let advice = "it must be a JSON object, as in '{\"token\":\"{{env.TOKEN}}\"}'";
            require(example.is_object(), advice).at("auth")?;
        }
        let namespace = Template::before_open(namespace, Syntax::Plain, scope).at("namespace")?;
        Ok(Self { namespace, auth })
    }

    /// The templates can use only what the login captures, and a login that lacks any of it fails.
    pub(super) fn reader(&self, values: &mut FieldValues) -> SocketIoReader {
        let prefix = match values.text(&self.namespace) {
            Some(namespace) if namespace != "/" => namespace + ",",
            _ => String::new(),
        };
        SocketIoReader {
            connect: format!("40{prefix}{}", values.text(&self.auth).unwrap_or_default()),
            prefix: prefix.into(),
            attachments_left: 0,
            is_connected: false,
        }
    }
}

/// Adds the path and the query that Socket.IO's own client would, where the URL has none of its own.
pub(super) fn complete_url(url: &str) -> String {
    let url = url.trim().split('#').next().unwrap_or_default();
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let path_start = address.match_indices('/').nth(2).map(|(at, _)| at);
    let (origin, path) = address.split_at(path_start.unwrap_or(address.len()));
    let path = match path.trim_end_matches('/') {
        "" => DEFAULT_PATH.into(),
        path => format!("{path}/"),
    };
    let given = query.split('&').filter(|pair| !pair.is_empty());
    let mut pairs: Vec<_> = given.map(String::from).collect();
    for (name, value) in DEFAULT_QUERY {
        if !pairs.iter().any(|it| it.split('=').next() == Some(name)) {
            pairs.push(format!("{name}={value}"));
        }
    }
    format!("{origin}{path}?{}", pairs.join("&"))
}

pub(super) fn wrap(prefix: &str, kind: PayloadKind, json: &mut String) {
    let mut digits = itoa::Buffer::new();
    let (types, id) = match kind {
        PayloadKind::WantsAck(id) => ("42", digits.format(id)),
        PayloadKind::Ack(id) => ("43", digits.format(id)),
        PayloadKind::Plain | PayloadKind::Greeting => ("42", ""),
    };
    // A server would take white space before the array for part of the id.
    json.drain(..json.len() - json.trim_start().len());
    for part in [id, prefix, types] {
        json.insert_str(0, part);
    }
}

pub(crate) struct SocketIoReader {
    /// The namespace and its comma, or nothing for the main namespace.
    pub(super) prefix: Box<str>,
    connect: String,
    attachments_left: u64,
    is_connected: bool,
}

impl SocketIoReader {
    pub(super) fn read(&mut self, message: Message<'_>, give: &mut dyn FnMut(FramedInput<'_>)) {
        let outcome = match message {
            Message::Text(text) => self.read_engine_packet(text, give),
            _ if self.attachments_left > 0 => {
                self.attachments_left -= 1;
                Ok(())
            }
            _ => Err("no event announced this attachment; only Socket.IO's default parser is read"),
        };
        if let Err(why) = outcome {
            give(FramedInput::Unreadable(why, message));
        }
    }

    fn read_engine_packet(
        &mut self,
        text: &str,
        give: &mut dyn FnMut(FramedInput<'_>),
    ) -> Result<(), &'static str> {
        match text.split_at_checked(1).ok_or(NO_PACKET)? {
            ("0", _) => give(FramedInput::Respond(&self.connect)),
            ("1", _) => {
                let cause = "the server closed the Engine.IO session";
                give(FramedInput::Ended(SERVER_DISCONNECT, cause.into()));
            }
            ("2", data) => give(FramedInput::Respond(&format!("3{data}"))),
            ("4", packet) => self.read_packet(packet, give)?,
            // These are a pong and a no-op.
            ("3" | "6", _) => {}
            _ => return Err(NO_PACKET),
        }
        Ok(())
    }

    fn read_packet(
        &mut self,
        packet: &str,
        give: &mut dyn FnMut(FramedInput<'_>),
    ) -> Result<(), &'static str> {
        let (kind, mut rest) = packet.split_at_checked(1).ok_or(NO_PACKET)?;
        let mut attachments = 0;
        if let "5" | "6" = kind {
            let (count, after) = rest.split_once('-').ok_or(NO_PACKET)?;
            (attachments, rest) = (count.parse().map_err(|_| NO_PACKET)?, after);
            self.attachments_left = attachments;
        }
        let (namespace, rest) = match rest.starts_with('/') {
            true => rest.split_once(',').unwrap_or((rest, "")),
            false => ("/", rest),
        };
        if namespace != self.prefix.strip_suffix(',').unwrap_or("/") {
            return Err("this packet is for another namespace");
        }
        let json = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let (id, message) = (
            rest[..rest.len() - json.len()].parse().ok(),
            Message::Text(json),
        );
        let kind = match kind {
            "0" => {
                self.accept(json, give);
                return Ok(());
            }
            "1" => {
                let cause =
                    format!("the server disconnected the bot from the namespace {namespace}");
                give(FramedInput::Ended(SERVER_DISCONNECT, cause));
                return Ok(());
            }
            "4" => {
                let error = sample(message, Encoding::Json);
                let cause = format!("the namespace {namespace} refused the bot: {error}");
                give(FramedInput::Ended(CONNECT_ERROR, cause));
                return Ok(());
            }
            "2" | "5" => id.map_or(PayloadKind::Plain, PayloadKind::WantsAck),
            "3" | "6" => PayloadKind::Ack(id.ok_or(NO_PACKET)?),
            _ => return Err(NO_PACKET),
        };
        if attachments > 0 {
            give(FramedInput::Attachments(attachments, message));
        }
        give(FramedInput::Payload(Payload { message, kind }));
        Ok(())
    }

    /// Games often name players by the socket's id, so it is passed on as the event `connect`.
    fn accept(&mut self, json: &str, give: &mut dyn FnMut(FramedInput<'_>)) {
        if !replace(&mut self.is_connected, true) {
            give(FramedInput::Connected);
            let json = if json.is_empty() { "{}" } else { json };
            give(FramedInput::Payload(Payload {
                message: Message::Text(&format!("[\"connect\",{json}]")),
                kind: PayloadKind::Greeting,
            }));
        }
    }
}
