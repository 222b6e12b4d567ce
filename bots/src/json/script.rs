//! A config, compiled: what all of a run's bots share.

use std::time::Duration;

use super::config::Encoding;
use super::field::intern;
use super::login::{Door, Login};
use super::select::{Found, OwnWords, Selector, Slot, Word};
use super::template::Template;
use super::walk::Ground;

pub(super) const SNAPSHOT_GAP: &str = "snapshot_gap";
pub(super) const SNAPSHOTS: &str = "snapshots";
pub(super) const UNREADABLE: &str = "messages_unreadable";
pub(super) const SKIPPED: &str = "messages_skipped";
/// Why a bot gives up when the answer to a join step lacks what is to be captured.
pub(super) const JOIN_ANSWER: &str = "join_answer";

pub(super) struct Script {
    pub(super) encoding: Encoding,
    pub(super) accounts: Vec<Vec<String>>,
    pub(super) ground: Ground,
    /// How many names are captured.
    pub(super) captures: usize,
    pub(super) selector: Selector,
    pub(super) own_words: Vec<Template>,
    pub(super) login: Option<Login>,
    pub(super) door: Door,
    pub(super) join: Vec<JoinStep>,
    pub(super) streams: Vec<Stream>,
    pub(super) pushes: Vec<Push>,
    pub(super) snapshot: Option<Condition>,
    pub(super) leave: Option<Outgoing>,
}

pub(super) struct Outgoing {
    pub(super) template: Template,
    pub(super) encoding: Encoding,
}

/// Tests that must all hold of a message.
#[derive(Default)]
pub(super) struct Condition(pub(super) Vec<(Slot, Test)>);

pub(super) enum Test {
    Present,
    Equal(Word),
    Unequal(Word),
}

impl Condition {
    pub(super) fn holds(&self, found: &[Found], own: &OwnWords) -> bool {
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

pub(super) struct Capture {
    /// Its place among a bot's captured values.
    pub(super) index: usize,
    pub(super) slot: Slot,
    /// As the scenario has it.
    pub(super) pointer: String,
}

/// How to know the answer to a message.
pub(super) struct Answer {
    pub(super) condition: Condition,
    /// Where it echoes the message's seq.
    pub(super) echo: Option<Slot>,
    pub(super) captures: Vec<Capture>,
}

/// Which message an answer is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Echo {
    Seq(u64),
    Oldest,
}

impl Answer {
    /// `None` for a message that is no such answer.
    pub(super) fn echo(&self, found: &[Found], own: &OwnWords) -> Option<Echo> {
        let echo = match self.echo {
            Some(slot) => Echo::Seq(found[slot].scalar()?.parse().ok()?),
            None => Echo::Oldest,
        };
        self.condition.holds(found, own).then_some(echo)
    }
}

pub(super) struct JoinStep {
    pub(super) message: Option<Outgoing>,
    pub(super) answer: Option<Answer>,
}

/// A message that is sent at a fixed rate.
pub(super) struct Stream {
    pub(super) name: String,
    pub(super) period_us: f64,
    pub(super) message: Outgoing,
    pub(super) reply: Option<Reply>,
}

pub(super) struct Reply {
    pub(super) answer: Answer,
    pub(super) is_cumulative: bool,
    pub(super) timeout: Duration,
    pub(super) metrics: Vec<String>,
    pub(super) counters: Counters,
}

/// At the end of a run, sent = answered + timed out + in flight.
pub(super) struct Counters {
    pub(super) sent: String,
    pub(super) answered: String,
    pub(super) timed_out: String,
    pub(super) in_flight: String,
    /// Of those that timed out, the ones whose reply came after all.
    pub(super) late: String,
}

impl Counters {
    pub(super) fn new(name: &str) -> Self {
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
pub(super) struct Push {
    pub(super) name: String,
    pub(super) counter: String,
    pub(super) condition: Condition,
    pub(super) captures: Vec<Capture>,
    pub(super) response: Option<Outgoing>,
    /// What to tell the user, if it ends the bot.
    pub(super) failure: Option<String>,
}

impl Script {
    fn replies(&self) -> impl Iterator<Item = &Reply> {
        self.streams.iter().flat_map(|stream| &stream.reply)
    }

    pub(super) fn metrics(&self) -> Vec<String> {
        let mut names = Vec::new();
        for name in self.replies().flat_map(|reply| &reply.metrics) {
            intern(&mut names, name);
        }
        names.extend(self.snapshot.as_ref().map(|_| SNAPSHOT_GAP.into()));
        names
    }

    pub(super) fn counters(&self) -> Vec<String> {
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
