//! One bot's periodic send: when it is due, and what became of its requests.

use std::time::Duration;

use lagswarm_bots::driver::{Context, Time};

use crate::compiled::{PeriodicSend, ReplyRule};
use crate::diagnosis::ReplyDiagnosis;
use crate::matcher::{Replies, ReplyTo};
use crate::requests::RequestTracker;
use crate::select::{BotPaths, Document};
use crate::sender::{MessageSender, RequestKey, SendPurpose};

/// Times count from `first`, so that rounding never adds up.
pub(crate) struct SendSchedule {
    first: Time,
    count: u64,
    pub(crate) next: Time,
    pub(crate) requests: RequestTracker,
    pub(crate) diagnosis: ReplyDiagnosis,
}

impl SendSchedule {
    /// `phase` is the part of a period that passes before the first send.
    pub(crate) fn new(send: &PeriodicSend, start: Time, phase: f64) -> Self {
        let first = start + micros(phase * send.period_us);
        Self {
            first,
            count: 0,
            next: first,
            requests: RequestTracker::default(),
            diagnosis: ReplyDiagnosis::default(),
        }
    }

    pub(crate) fn send(
        &mut self,
        send: &PeriodicSend,
        sender: &mut MessageSender,
        cx: &mut Context<'_>,
    ) -> Option<RequestKey> {
        let key = sender.send(&send.message, SendPurpose::Input, cx);
        if let (Some(key), Some(reply)) = (key.clone(), &send.reply) {
            self.requests.add(key, self.next, reply, cx);
        }
        self.advance(send);
        key
    }

    /// Goes on to the next time.
    pub(crate) fn advance(&mut self, send: &PeriodicSend) {
        self.count += 1;
        self.next = self.first + micros(self.count as f64 * send.period_us);
    }

    /// Takes a message's replies, and says whether any request was waiting for them.
    pub(crate) fn resolve(
        &mut self,
        replies: &Replies<'_>,
        last_seq: u64,
        rule: &ReplyRule,
        (document, bot): (&Document<'_>, &BotPaths),
        cx: &mut Context<'_>,
    ) -> bool {
        let mut has_answered = false;
        for to in replies.iter() {
            if matches!(to, ReplyTo::Seq(seq) if seq > last_seq) {
                self.diagnosis.note_early(rule, document, bot, cx);
            }
            has_answered |= self.requests.resolve(to, rule, cx);
        }
        if has_answered && self.requests.has_skipped() {
            self.diagnosis.note_skipping(rule, document, bot);
        }
        has_answered
    }

    /// Takes the replies in a datagram that the link dropped.
    pub(crate) fn resolve_dropped(
        &mut self,
        replies: &Replies<'_>,
        rule: &ReplyRule,
        cx: &mut Context<'_>,
    ) {
        for to in replies.iter() {
            self.requests.resolve_dropped(to, rule, cx);
        }
    }
}

fn micros(count: f64) -> Duration {
    Duration::from_micros(count as u64)
}
