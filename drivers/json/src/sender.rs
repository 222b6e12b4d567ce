//! Fills in a bot's messages, wraps them in the framing, and sends them.

use std::cell::RefCell;
use std::sync::Arc;

use lagswarm_bots::driver::{Context, Delivery, Message, Time};
use lagswarm_metrics::names::MESSAGES_SKIPPED;

use crate::compiled::MessageTemplate;
use crate::config::Encoding;
use crate::framing::{MessageFramer, PayloadKind};
use crate::values::FieldValues;

// One set of buffers for all of a worker's bots stays in the cache.
thread_local! {
    static OUTGOING: RefCell<(String, Vec<u8>)> = RefCell::default();
}

/// What a reply knows its request by.
#[derive(Clone)]
pub(crate) struct RequestKey {
    pub(crate) seq: u64,
    /// It is `None` where the id is the seq.
    pub(crate) id: Option<Arc<str>>,
}

/// Why a message is sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SendPurpose {
    /// It is on a schedule, and counts among the inputs.
    Input,
    /// It acknowledges the server's event with this id.
    Ack(u64),
    /// It is a step of joining over UDP or ENet, and is kept to be sent again.
    Repeatable,
    Other,
}

pub(crate) struct MessageSender {
    pub(crate) values: FieldValues,
    pub(crate) writer: MessageFramer,
    last_sent: Time,
    /// The repeatable messages that no answer has followed yet, and whether each is text.
    pub(crate) unconfirmed: Vec<(Vec<u8>, bool, Delivery)>,
}

impl MessageSender {
    pub(crate) fn new(values: FieldValues) -> Self {
        Self {
            values,
            writer: MessageFramer::Whole,
            last_sent: Time::ZERO,
            unconfirmed: Vec::new(),
        }
    }

    /// Sends a message under the next seq. Skips it if it lacks a captured value.
    pub(crate) fn send(
        &mut self,
        message: &MessageTemplate,
        purpose: SendPurpose,
        cx: &mut Context<'_>,
    ) -> Option<RequestKey> {
        self.values.seq += 1;
        let seq = self.values.seq;
        let sent = OUTGOING.with_borrow_mut(|(text, bytes)| {
            if let Some(id) = &message.id {
                self.values.fill(id, cx.due(), text)?;
                self.values.request_id = Some(text.as_str().into());
            }
            bytes.clear();
            (message.prefix).write(&mut self.values, cx.due(), text, bytes)?;
            self.values.fill(&message.template, cx.due(), text)?;
            if !message.is_raw {
                let kind = match purpose {
                    SendPurpose::Ack(id) => PayloadKind::Ack(id),
                    _ if message.has_ack => PayloadKind::WantsAck(seq),
                    _ => PayloadKind::Plain,
                };
                self.writer.wrap(kind, text);
            }
            let delivery = message.delivery.tag(seq);
            let message = match message.encoding {
                Encoding::Json if message.prefix.is_empty() => Message::Text(text),
                Encoding::Json => {
                    bytes.extend_from_slice(text.as_bytes());
                    Message::Binary(bytes)
                }
                Encoding::Msgpack => Message::Binary(to_msgpack(text, bytes)?),
            };
            if purpose == SendPurpose::Repeatable {
                let is_text = matches!(message, Message::Text(_));
                self.unconfirmed
                    .push((message.as_bytes().into(), is_text, delivery));
            }
            match purpose {
                SendPurpose::Input => cx.send_input_with(message, delivery),
                _ => cx.send_with(message, delivery),
            }
            Some(())
        });
        let id = self.values.request_id.take();
        if sent.is_none() {
            self.values.seq -= 1;
            cx.count(MESSAGES_SKIPPED, 1);
            return None;
        }
        self.last_sent = cx.due();
        Some(RequestKey { seq, id })
    }

    /// Sends the same bytes again, so that an answer to any copy counts.
    pub(crate) fn resend(&self, cx: &mut Context<'_>) {
        for (bytes, is_text, delivery) in &self.unconfirmed {
            let text = str::from_utf8(bytes).ok().filter(|_| *is_text);
            cx.send_with(
                text.map_or(Message::Binary(bytes), Message::Text),
                *delivery,
            );
        }
    }

    /// Sends a message of the framing's own, which takes no seq.
    pub(crate) fn send_control(&mut self, text: &str, cx: &mut Context<'_>) {
        cx.send(Message::Text(text));
        self.last_sent = cx.due();
    }

    /// Acknowledges an event with no arguments.
    pub(crate) fn send_empty_ack(&mut self, id: u64, cx: &mut Context<'_>) {
        let mut text = "[]".into();
        self.writer.wrap(PayloadKind::Ack(id), &mut text);
        self.send_control(&text, cx);
    }

    pub(crate) fn next_keep_alive(&self) -> Option<Time> {
        Some(self.last_sent + self.writer.keep_alive()?.1)
    }

    pub(crate) fn keep_alive(&mut self, cx: &mut Context<'_>) {
        if let Some((ping, pause)) = self.writer.keep_alive()
            && self.last_sent + pause <= cx.due()
        {
            self.send_control(ping, cx);
        }
    }
}

/// Appends to `bytes`, and returns them all.
fn to_msgpack<'a>(json: &str, bytes: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let mut reader = serde_json::Deserializer::from_str(json);
    serde_transcode::transcode(&mut reader, &mut rmp_serde::Serializer::new(&mut *bytes)).ok()?;
    Some(bytes)
}
