//! The compiled form of a config, which all the bots of a run share.

use std::time::Duration;

use lagswarm_bots::driver::{Delivery, Message, Reliability};
use lagswarm_metrics::{catalogue::member, names};

use crate::config::Encoding;
use crate::framing::FramingSettings;
use crate::handshake::HandshakeTemplates;
use crate::login::LoginStep;
use crate::matcher::{Capture, ReplyMatcher};
use crate::prefix::BinaryPrefix;
use crate::select::{Condition, PathSet};
use crate::template::Template;
use crate::walk::WalkArea;

/// The disconnect reason when the reply to a join step lacks a value that is to be captured.
pub(crate) const JOIN_ANSWER: &str = "join_answer";

pub(crate) struct CompiledConfig {
    pub(crate) accounts: Vec<Vec<String>>,
    pub(crate) area: WalkArea,
    /// How many names are captured.
    pub(crate) captures: usize,
    pub(crate) paths: PathSet,
    pub(crate) has_datagrams: bool,
    /// The length of the header of each message from the server.
    pub(crate) skip: usize,
    pub(crate) framing: FramingSettings,
    pub(crate) login: Option<LoginStep>,
    pub(crate) handshake: HandshakeTemplates,
    pub(crate) join: Vec<JoinStep>,
    pub(crate) sends: Vec<PeriodicSend>,
    pub(crate) receives: Vec<ReceiveRule>,
    pub(crate) snapshot: Option<Condition>,
    pub(crate) leave: Option<MessageTemplate>,
}

pub(crate) struct MessageTemplate {
    pub(crate) template: Template,
    pub(crate) encoding: Encoding,
    /// Whether it goes out as it is written, without the framing.
    pub(crate) is_raw: bool,
    /// The form of its `{{id}}`, if that is not the seq.
    pub(crate) id: Option<Template>,
    /// Whether it asks for an acknowledgement or, in answer to an event, is one.
    pub(crate) has_ack: bool,
    pub(crate) prefix: BinaryPrefix,
    /// Over UDP it is unsequenced, and over WebSocket reliable.
    pub(crate) delivery: Delivery,
}

impl MessageTemplate {
    pub(crate) fn may_be_lost(&self) -> bool {
        self.delivery.reliability != Reliability::Reliable
    }
}

pub(crate) struct JoinStep {
    pub(crate) message: Option<MessageTemplate>,
    pub(crate) matcher: Option<ReplyMatcher>,
    pub(crate) resend: Option<Duration>,
}

/// A message that is sent at a fixed rate.
pub(crate) struct PeriodicSend {
    pub(crate) period_us: f64,
    pub(crate) message: MessageTemplate,
    pub(crate) reply: Option<ReplyRule>,
}

pub(crate) struct ReplyRule {
    pub(crate) matcher: ReplyMatcher,
    pub(crate) is_cumulative: bool,
    pub(crate) timeout: Duration,
    /// The first is `reply.NAME`.
    pub(crate) metrics: Vec<String>,
    pub(crate) counters: RequestCounters,
}

/// At the end of a run, sent = answered + timed out + in flight + the two that are dropped.
pub(crate) struct RequestCounters {
    pub(crate) sent: String,
    pub(crate) answered: String,
    pub(crate) timed_out: String,
    pub(crate) in_flight: String,
    /// Counts the requests that timed out and were answered later.
    pub(crate) late: String,
    pub(crate) early: String,
    pub(crate) in_silence: String,
    pub(crate) dropped: String,
    pub(crate) reply_dropped: String,
}

impl RequestCounters {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            sent: member(names::REQUESTS_SENT, name),
            answered: member(names::REQUESTS_ANSWERED, name),
            timed_out: member(names::REQUESTS_TIMED_OUT, name),
            in_flight: member(names::REQUESTS_IN_FLIGHT, name),
            late: member(names::REPLIES_LATE, name),
            early: member(names::REPLIES_EARLY, name),
            in_silence: member(names::REQUESTS_IN_SILENCE, name),
            dropped: member(names::REQUESTS_DROPPED, name),
            reply_dropped: member(names::REPLIES_DROPPED, name),
        }
    }

    pub(crate) fn all(&self, has_datagrams: bool) -> impl Iterator<Item = String> {
        let outcomes = [&self.answered, &self.timed_out, &self.in_flight, &self.late];
        [&self.sent, &self.early, &self.in_silence]
            .into_iter()
            .chain(outcomes)
            .chain(
                [&self.dropped, &self.reply_dropped]
                    .into_iter()
                    .filter(move |_| has_datagrams),
            )
            .cloned()
    }
}

/// A kind of message that the server sends unasked.
pub(crate) struct ReceiveRule {
    pub(crate) name: String,
    pub(crate) counter: String,
    pub(crate) condition: Condition,
    pub(crate) captures: Vec<Capture>,
    pub(crate) response: Option<MessageTemplate>,
    /// The error to report, if such a message ends the session.
    pub(crate) failure: Option<String>,
}

impl CompiledConfig {
    /// Returns what follows a message's header, or `None` for a bare header, which holds no value.
    #[inline]
    pub(crate) fn without_header<'a>(&self, message: Message<'a>) -> Option<Message<'a>> {
        if self.skip == 0 {
            return Some(message);
        }
        let rest = message.as_bytes().get(self.skip..);
        rest.filter(|it| !it.is_empty()).map(Message::Binary)
    }

    pub(crate) fn replies(&self) -> impl Iterator<Item = &ReplyRule> {
        self.sends.iter().flat_map(|send| &send.reply)
    }
}
