//! Recognises the replies in a message, and says which requests they answer.

use std::borrow::Cow;

use crate::framing::PayloadKind;
use crate::select::{BotPaths, Condition, Document, SelectedValue, ValuePath};

pub(crate) struct Capture {
    /// The index among a bot's captured values.
    pub(crate) index: usize,
    pub(crate) path: ValuePath,
    /// The path as the scenario writes it, for error messages.
    pub(crate) source: String,
}

/// How a reply names its request.
#[derive(Clone, Copy)]
pub(crate) enum Correlation {
    /// It does not, so replies count in order.
    Order,
    /// It repeats the seq there.
    Seq(ValuePath),
    /// It repeats the text of the `id` there.
    Id(ValuePath),
    /// It is the framing's acknowledgement.
    Ack,
}

/// Recognises the reply to a message.
pub(crate) struct ReplyMatcher {
    pub(crate) condition: Condition,
    pub(crate) correlation: Correlation,
    pub(crate) captures: Vec<Capture>,
}

/// Which request a reply answers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReplyTo<'a> {
    Seq(u64),
    Id(&'a str),
    Oldest,
}

/// All the replies of one kind in one message.
pub(crate) enum Replies<'a> {
    Repeated(ReplyTo<'static>, usize),
    Seqs(Cow<'a, [SelectedValue]>),
    Ids(Cow<'a, [SelectedValue]>),
}

impl Replies<'_> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Repeated(_, count) => *count,
            Self::Seqs(echoes) | Self::Ids(echoes) => echoes.len(),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = ReplyTo<'_>> {
        self.ranked().map(|(_, to)| to)
    }

    /// Gives each reply with its place among the matches, of which some may be no id.
    pub(crate) fn ranked(&self) -> impl Iterator<Item = (usize, ReplyTo<'_>)> {
        let reply = move |index: usize| match self {
            Self::Repeated(to, _) => Some(*to),
            Self::Seqs(echoes) => echoes[index].scalar()?.parse().ok().map(ReplyTo::Seq),
            Self::Ids(echoes) => echoes[index].scalar().map(ReplyTo::Id),
        };
        (0..self.len()).filter_map(move |index| Some((index, reply(index)?)))
    }
}

impl ReplyMatcher {
    #[inline]
    pub(crate) fn replies<'a>(
        &self,
        document: &Document<'a>,
        kind: PayloadKind,
        bot: &BotPaths,
    ) -> Option<Replies<'a>> {
        let count = || Some(self.condition.count(document, bot)).filter(|count| *count > 0);
        match (self.correlation, kind) {
            (Correlation::Ack, PayloadKind::Ack(id)) => {
                count().map(|_| Replies::Repeated(ReplyTo::Seq(id), 1))
            }
            // An acknowledgement belongs to the request that asked for it.
            (Correlation::Ack, _) | (Correlation::Order, PayloadKind::Ack(_)) => None,
            (Correlation::Order, _) => Some(Replies::Repeated(ReplyTo::Oldest, count()?)),
            (Correlation::Seq(path), _) => {
                count().map(|_| Replies::Seqs(document.select(path, bot)))
            }
            (Correlation::Id(path), _) => count().map(|_| Replies::Ids(document.select(path, bot))),
        }
    }
}
