//! Compiles what any table may hold: a message, its id, and the way to know its reply.

use std::collections::BTreeMap;

use lagswarm_bots::driver::Transport;

use super::Compiler;
use crate::compiled::MessageTemplate;
use crate::config::{Encoding, MessageFraming};
use crate::error::{AtKey, JsonConfigError, require};
use crate::field::{Field, intern};
use crate::matcher::{Capture, Correlation, ReplyMatcher};
use crate::prefix::BinaryPrefix;
use crate::reliability::ReliabilityName;
use crate::select::Condition;
use crate::template::{Syntax, Template};

pub(super) const NO_HEADER: &str = "this `framing` leaves no room for a binary header";
const NEEDS_SOCKET_IO: &str = "it needs framing = \"socket.io\", and a message that is not `raw`";

impl Compiler<'_> {
    pub(super) fn message(
        &mut self,
        text: &str,
        raw: Option<bool>,
    ) -> Result<MessageTemplate, String> {
        let message = self.any_message(text, raw)?;
        if self.is_socket_io() && !message.is_raw {
            let example = message.template.check_json()?;
            let advice =
                "with Socket.IO a message is the event's array, as in [\"move\",{\"n\":1}]";
            require(
                example
                    .get(0)
                    .is_some_and(|name| !name.is_object() && !name.is_array()),
                advice,
            )?;
        }
        Ok(message)
    }

    fn any_message(&mut self, text: &str, raw: Option<bool>) -> Result<MessageTemplate, String> {
        let is_raw = raw == Some(true);
        let (syntax, encoding) = match is_raw {
            true => (Syntax::Raw, Encoding::Json),
            false => (Syntax::Json, self.config.encoding),
        };
        let template = Template::parse(text, syntax, &mut self.scope)?;
        if !is_raw {
            template.check_json()?;
        }
        Ok(MessageTemplate {
            template,
            encoding,
            is_raw,
            id: None,
            has_ack: false,
            prefix: BinaryPrefix::default(),
            delivery: self.delivery,
        })
    }

    /// Gives a table's message, if it has one, its header and its way of delivery.
    pub(super) fn address(
        &mut self,
        message: Option<&mut MessageTemplate>,
        (channel, reliability): (Option<u8>, Option<ReliabilityName>),
        prefix: Option<&[String]>,
    ) -> Result<(), JsonConfigError> {
        let for_enet = [
            ("channel", channel.is_some()),
            ("reliability", reliability.is_some()),
        ];
        for (key, is_set) in for_enet {
            let is_enet = self.transport == Transport::Enet;
            require(
                is_enet || !is_set,
                "only ENet has this; it needs an enet:// target",
            )
            .at(key)?;
        }
        let Some(message) = message else {
            for (key, is_set) in for_enet.into_iter().chain([("prefix", prefix.is_some())]) {
                require(!is_set, "it needs `text`").at(key)?;
            }
            return Ok(());
        };
        let delivery = &mut message.delivery;
        delivery.channel = channel.unwrap_or(delivery.channel);
        delivery.reliability = reliability.map_or(delivery.reliability, Into::into);
        let advice = format!(
            "channels count from 0, and `connection.channels` is {}; raise that",
            self.channels
        );
        require(delivery.channel < self.channels, &advice).at("channel")?;
        let fields = prefix.unwrap_or(&self.config.prefix);
        require(
            fields.is_empty() || self.config.has_plain_framing(),
            NO_HEADER,
        )
        .at("prefix")?;
        message.prefix = BinaryPrefix::new(fields, &mut self.scope).at("prefix")?;
        Ok(())
    }

    fn is_socket_io(&self) -> bool {
        self.config.framing == Some(MessageFraming::SocketIo)
    }

    /// Compiles a message that a reply may name, by its id or as an acknowledgement.
    pub(super) fn request(
        &mut self,
        text: &str,
        raw: Option<bool>,
        id: Option<&str>,
        ack: Option<bool>,
    ) -> Result<MessageTemplate, JsonConfigError> {
        let mut message = self.message(text, raw).at("text")?;
        message.id = id
            .map(|id| self.id(id, &message.template))
            .transpose()
            .at("id")?
            .flatten();
        message.has_ack = ack == Some(true);
        let can_ack = self.is_socket_io() && !message.is_raw;
        require(can_ack || !message.has_ack, NEEDS_SOCKET_IO).at("ack")?;
        Ok(message)
    }

    /// Returns `None` for the bare seq, which needs no look-up.
    fn id(&mut self, text: &str, message: &Template) -> Result<Option<Template>, String> {
        let id = Template::parse(text, Syntax::Plain, &mut self.scope)?;
        require(!id.has(&Field::Id), "an id cannot hold {{id}}")?;
        let advice = "it needs {{seq}} or {{uuid}}, so that no two messages share it";
        require(id.has(&Field::Seq) || id.has(&Field::Uuid), advice)?;
        // Without {{id}}, a message can spell out only an id that is the same each time it is filled in.
        let is_spelled_out = id
            .fields()
            .all(|it| message.has(it) && (it.is_stable() || *it == Field::Seq));
        require(
            message.has(&Field::Id) || is_spelled_out,
            "`text` does not send it; write {{id}} there",
        )?;
        let is_bare = matches!(&id.parts[..], [(before, Field::Seq, _)] if before.is_empty() && id.tail.is_empty());
        Ok((!is_bare).then_some(id))
    }

    pub(super) fn matcher(
        &mut self,
        message: Option<&MessageTemplate>,
        reply: Option<&str>,
        expect: Option<&str>,
        capture: &BTreeMap<String, String>,
    ) -> Result<Option<ReplyMatcher>, JsonConfigError> {
        let correlation = match reply {
            Some(path) => self.echo(path, message).at("reply")?,
            None if message.is_some_and(|it| it.has_ack) => Correlation::Ack,
            None if expect.is_some() => Correlation::Order,
            None => {
                let advice = "it needs `reply` or `expect`, to know which message to take it from";
                require(capture.is_empty(), advice).at("capture")?;
                return Ok(None);
            }
        };
        let condition = expect.map(|text| self.condition(text)).transpose();
        Ok(Some(ReplyMatcher {
            correlation,
            condition: condition.at("expect")?.unwrap_or_default(),
            captures: self.captures(capture)?,
        }))
    }

    fn echo(
        &mut self,
        path: &str,
        message: Option<&MessageTemplate>,
    ) -> Result<Correlation, String> {
        let has =
            |field| message.is_some_and(|it| it.template.has(&field) || it.prefix.has(&field));
        let advice = match has(Field::Uuid) {
            true => {
                "to know the reply by a UUID, add id = \"{{uuid}}\", and write {{id}} in `text`"
            }
            false => {
                "this points to the echoed {{seq}} or {{id}}, but `text` has none; add one, \
                 or use `expect` to know the reply by what it holds"
            }
        };
        require(has(Field::Seq) || has(Field::Id), advice)?;
        let path = self.paths.add(path, &mut self.scope)?;
        Ok(match message.and_then(|it| it.id.as_ref()) {
            Some(_) => Correlation::Id(path),
            None => Correlation::Seq(path),
        })
    }

    pub(super) fn captures(
        &mut self,
        table: &BTreeMap<String, String>,
    ) -> Result<Vec<Capture>, JsonConfigError> {
        let captures = table.iter().map(|(name, source)| {
            let path = self.paths.add(source, &mut self.scope);
            Ok(Capture {
                path: path.at(format!("capture.{name}"))?,
                index: intern(&mut self.scope.captured, name),
                source: source.clone(),
            })
        });
        captures.collect()
    }

    pub(super) fn condition(&mut self, text: &str) -> Result<Condition, String> {
        Condition::parse(text, &mut self.paths, &mut self.scope)
    }

    /// Compiles the arguments with which a bot acknowledges an event.
    pub(super) fn acknowledgement(
        &mut self,
        text: Option<&str>,
    ) -> Result<MessageTemplate, JsonConfigError> {
        require(self.is_socket_io(), NEEDS_SOCKET_IO).at("ack")?;
        let mut message = self.any_message(text.unwrap_or("[]"), None).at("text")?;
        let advice = "an acknowledgement is the array of its arguments, as in [true]";
        require(message.template.check_json()?.is_array(), advice).at("text")?;
        message.has_ack = true;
        Ok(message)
    }
}
