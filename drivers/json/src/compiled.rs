//! The compiled form of a config, which all the bots of a run share.

use std::time::Duration;

use lagswarm_metrics::{catalogue::member, names};

use crate::config::Encoding;
use crate::handshake::HandshakeTemplates;
use crate::login::LoginStep;
use crate::selector::{BotTexts, JsonSelector, MatchText, NodeId, SelectedValue};
use crate::template::Template;
use crate::walk::WalkArea;

/// The disconnect reason when the reply to a join step lacks a value that is to be captured.
pub(crate) const JOIN_ANSWER: &str = "join_answer";

pub(crate) struct CompiledConfig {
    pub(crate) accounts: Vec<Vec<String>>,
    pub(crate) area: WalkArea,
    /// How many names are captured.
    pub(crate) captures: usize,
    pub(crate) selector: JsonSelector,
    pub(crate) bot_texts: Vec<Template>,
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
}

/// Tests that must all hold of a message.
#[derive(Default)]
pub(crate) struct Condition(pub(crate) Vec<(NodeId, ValueTest)>);

pub(crate) enum ValueTest {
    Present,
    Equal(MatchText),
    Unequal(MatchText),
}

impl Condition {
    pub(crate) fn holds(&self, found: &[SelectedValue], texts: &BotTexts) -> bool {
        self.0.iter().all(|(node, test)| {
            let found = &found[*node];
            let equals = |operand: &MatchText| operand.text(texts).map(|text| found.equals(text));
            match test {
                ValueTest::Present => found.is_present(),
                ValueTest::Equal(operand) => equals(operand) == Some(true),
                ValueTest::Unequal(operand) => found.is_present() && equals(operand) == Some(false),
            }
        })
    }
}

pub(crate) struct Capture {
    /// The index among a bot's captured values.
    pub(crate) index: usize,
    pub(crate) node: NodeId,
    /// The pointer as the scenario writes it, for error messages.
    pub(crate) pointer: String,
}

/// Recognises the reply to a message.
pub(crate) struct ReplyMatcher {
    pub(crate) condition: Condition,
    /// Where the reply echoes the message's seq.
    pub(crate) echo: Option<NodeId>,
    pub(crate) captures: Vec<Capture>,
}

/// Which request a reply answers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReplyTo {
    Seq(u64),
    Oldest,
}

impl ReplyMatcher {
    /// Returns `None` if the message is not such a reply.
    pub(crate) fn reply_to(&self, found: &[SelectedValue], texts: &BotTexts) -> Option<ReplyTo> {
        let echo = match self.echo {
            Some(node) => ReplyTo::Seq(found[node].scalar()?.parse().ok()?),
            None => ReplyTo::Oldest,
        };
        self.condition.holds(found, texts).then_some(echo)
    }
}

pub(crate) struct JoinStep {
    pub(crate) message: Option<MessageTemplate>,
    pub(crate) matcher: Option<ReplyMatcher>,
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

/// At the end of a run, sent = answered + timed out + in flight.
pub(crate) struct RequestCounters {
    pub(crate) sent: String,
    pub(crate) answered: String,
    pub(crate) timed_out: String,
    pub(crate) in_flight: String,
    /// Counts the requests that timed out and were answered later.
    pub(crate) late: String,
    pub(crate) early: String,
    pub(crate) in_silence: String,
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
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = String> {
        let outcomes = [&self.answered, &self.timed_out, &self.in_flight, &self.late];
        [&self.sent, &self.early, &self.in_silence]
            .into_iter()
            .chain(outcomes)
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
    pub(crate) fn replies(&self) -> impl Iterator<Item = &ReplyRule> {
        self.sends.iter().flat_map(|send| &send.reply)
    }
}
