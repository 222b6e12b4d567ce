//! Tracks one bot's requests of one kind. Each ends as answered, timed out or in flight.

use std::collections::VecDeque;

use lagswarm_bots::driver::{Context, Time};

use crate::compiled::{ReplyRule, ReplyTo};

/// How many timed-out requests are remembered, so that a late reply still shows in the latency.
const MAX_OVERDUE: usize = 1024;

#[derive(Clone, Copy)]
struct SentRequest {
    seq: u64,
    due: Time,
}

#[derive(Default)]
pub(crate) struct RequestTracker {
    /// The oldest is first. The rate and the time-out bound how many are not overdue.
    open: VecDeque<SentRequest>,
    /// How many at the front have timed out.
    overdue: usize,
    /// How many overdue ones were dropped from the front.
    forgotten: u64,
}

impl RequestTracker {
    pub(crate) fn add(&mut self, seq: u64, due: Time, rule: &ReplyRule, cx: &mut Context<'_>) {
        self.open.push_back(SentRequest { seq, due });
        cx.count(&rule.counters.sent, 1);
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.open.len() - self.overdue
    }

    /// When the oldest request without a reply was due to be sent.
    pub(crate) fn waiting_since(&self) -> Option<Time> {
        self.open.front().map(|request| request.due)
    }

    pub(crate) fn next_timeout(&self, rule: &ReplyRule) -> Option<Time> {
        Some(self.open.get(self.overdue)?.due + rule.timeout)
    }

    pub(crate) fn expire(&mut self, rule: &ReplyRule, cx: &mut Context<'_>) {
        while self.next_timeout(rule).is_some_and(|end| end <= cx.due()) {
            cx.count(&rule.counters.timed_out, 1);
            if self.overdue == MAX_OVERDUE {
                self.open.pop_front();
                self.forgotten += 1;
            } else {
                self.overdue += 1;
            }
        }
    }

    /// Takes a reply, and says whether any request was waiting for it.
    pub(crate) fn resolve(&mut self, to: ReplyTo, rule: &ReplyRule, cx: &mut Context<'_>) -> bool {
        self.expire(rule, cx);
        let answered = match to {
            // Replies come in order, so this one is for a request that is no longer remembered.
            ReplyTo::Oldest if self.forgotten > 0 => {
                self.forgotten -= 1;
                cx.count(&rule.counters.late, 1);
                return true;
            }
            ReplyTo::Oldest => 0..self.open.len().min(1),
            ReplyTo::Seq(seq) if rule.is_cumulative => {
                0..self.open.partition_point(|r| r.seq <= seq)
            }
            ReplyTo::Seq(seq) => match self.open.binary_search_by_key(&seq, |r| r.seq) {
                Ok(index) => index..index + 1,
                Err(_) => 0..0,
            },
        };
        let late = (answered.start..answered.end.min(self.overdue)).len();
        let in_time = answered.len() - late;
        self.overdue -= late;
        for request in self.open.drain(answered) {
            for metric in &rule.metrics {
                cx.record(metric, cx.now() - request.due);
            }
        }
        if in_time > 0 {
            cx.count(&rule.counters.answered, in_time as u64);
        }
        if late > 0 {
            cx.count(&rule.counters.late, late as u64);
        }
        in_time + late > 0
    }

    pub(crate) fn close(&mut self, rule: &ReplyRule, cx: &mut Context<'_>) {
        self.expire(rule, cx);
        cx.count(&rule.counters.in_flight, self.in_flight() as u64);
    }
}
