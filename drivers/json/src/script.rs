//! A config, compiled: what all of a run's bots share.

use std::time::Duration;

use crate::config::Encoding;
use crate::field::intern;
use crate::login::{Door, Login};
use crate::select::{Found, OwnWords, Selector, Slot, Word};
use crate::template::Template;
use crate::walk::Ground;

pub(crate) const SNAPSHOT_GAP: &str = "snapshot_gap";
pub(crate) const SNAPSHOTS: &str = "snapshots";
pub(crate) const UNREADABLE: &str = "messages_unreadable";
pub(crate) const SKIPPED: &str = "messages_skipped";
/// Why a bot gives up when the answer to a join step lacks what is to be captured.
pub(crate) const JOIN_ANSWER: &str = "join_answer";

pub(crate) struct Script {
    pub(crate) encoding: Encoding,
    pub(crate) accounts: Vec<Vec<String>>,
    pub(crate) ground: Ground,
    /// How many names are captured.
    pub(crate) captures: usize,
    pub(crate) selector: Selector,
    pub(crate) own_words: Vec<Template>,
    pub(crate) login: Option<Login>,
    pub(crate) door: Door,
    pub(crate) join: Vec<JoinStep>,
    pub(crate) streams: Vec<Stream>,
    pub(crate) pushes: Vec<Push>,
    pub(crate) snapshot: Option<Condition>,
    pub(crate) leave: Option<Outgoing>,
}

pub(crate) struct Outgoing {
    pub(crate) template: Template,
    pub(crate) encoding: Encoding,
}

/// Tests that must all hold of a message.
#[derive(Default)]
pub(crate) struct Condition(pub(crate) Vec<(Slot, Test)>);

pub(crate) enum Test {
    Present,
    Equal(Word),
    Unequal(Word),
}

impl Condition {
    pub(crate) fn holds(&self, found: &[Found], own: &OwnWords) -> bool {
        self.0.iter().all(|(slot, test)| {
            let found = &found[*slot];
            let equals = |word: &Word| word.text(own).map(|text| found.equals(text));
            match test {
                Test::Present => found.is_present(),
                Test::Equal(word) => equals(word) == Some(true),
                Test::Unequal(word) => found.is_present() && equals(word) == Some(false),
            }
        })
    }
}

pub(crate) struct Capture {
    /// Its place among a bot's captured values.
    pub(crate) index: usize,
    pub(crate) slot: Slot,
    /// As the scenario has it.
    pub(crate) pointer: String,
}

/// How to know the answer to a message.
pub(crate) struct Answer {
    pub(crate) condition: Condition,
    /// Where it echoes the message's seq.
    pub(crate) echo: Option<Slot>,
    pub(crate) captures: Vec<Capture>,
}

/// Which message an answer is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Echo {
    Seq(u64),
    Oldest,
}

impl Answer {
    /// `None` for a message that is no such answer.
    pub(crate) fn echo(&self, found: &[Found], own: &OwnWords) -> Option<Echo> {
        let echo = match self.echo {
            Some(slot) => Echo::Seq(found[slot].scalar()?.parse().ok()?),
            None => Echo::Oldest,
        };
        self.condition.holds(found, own).then_some(echo)
    }
}

pub(crate) struct JoinStep {
    pub(crate) message: Option<Outgoing>,
    pub(crate) answer: Option<Answer>,
}

/// A message that is sent at a fixed rate.
pub(crate) struct Stream {
    pub(crate) name: String,
    pub(crate) period_us: f64,
    pub(crate) message: Outgoing,
    pub(crate) reply: Option<Reply>,
}

pub(crate) struct Reply {
    pub(crate) answer: Answer,
    pub(crate) is_cumulative: bool,
    pub(crate) timeout: Duration,
    pub(crate) metrics: Vec<String>,
    pub(crate) counters: Counters,
}

/// At the end of a run, sent = answered + timed out + in flight.
pub(crate) struct Counters {
    pub(crate) sent: String,
    pub(crate) answered: String,
    pub(crate) timed_out: String,
    pub(crate) in_flight: String,
    /// Of those that timed out, the ones whose reply came after all.
    pub(crate) late: String,
}

impl Counters {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            sent: format!("requests_sent.{name}"),
            answered: format!("requests_answered.{name}"),
            timed_out: format!("requests_timed_out.{name}"),
            in_flight: format!("requests_in_flight.{name}"),
            late: format!("replies_late.{name}"),
        }
    }

    fn all(&self) -> [&str; 5] {
        let Self {
            sent,
            answered,
            timed_out,
            in_flight,
            late,
        } = self;
        [sent, answered, timed_out, in_flight, late]
    }
}

/// A kind of message that the server sends unasked.
pub(crate) struct Push {
    pub(crate) name: String,
    pub(crate) counter: String,
    pub(crate) condition: Condition,
    pub(crate) captures: Vec<Capture>,
    pub(crate) response: Option<Outgoing>,
    /// What to tell the user, if it ends the bot.
    pub(crate) failure: Option<String>,
}

impl Script {
    fn replies(&self) -> impl Iterator<Item = &Reply> {
        self.streams.iter().flat_map(|stream| &stream.reply)
    }

    pub(crate) fn metrics(&self) -> Vec<String> {
        let mut names = Vec::new();
        for name in self.replies().flat_map(|reply| &reply.metrics) {
            intern(&mut names, name);
        }
        names.extend(self.snapshot.as_ref().map(|_| SNAPSHOT_GAP.into()));
        names
    }

    pub(crate) fn counters(&self) -> Vec<String> {
        let mut answers = self.join.iter().flat_map(|step| &step.answer);
        let can_lack = answers.any(|answer| !answer.captures.is_empty());
        let failing = self.pushes.iter().filter(|push| push.failure.is_some());
        let reasons =
            (failing.map(|push| push.name.as_str())).chain(can_lack.then_some(JOIN_ANSWER));
        (self.replies().flat_map(|reply| reply.counters.all()))
            .chain(self.pushes.iter().map(|push| push.counter.as_str()))
            .chain(self.snapshot.as_ref().map(|_| SNAPSHOTS))
            .chain([UNREADABLE, SKIPPED])
            .map(Into::into)
            .chain(reasons.map(|reason| format!("disconnects.{reason}")))
            .collect()
    }
}
