//! Tracks one bot's requests of one kind. Each ends as answered, timed out, in flight or dropped.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use lagswarm_bots::driver::{Context, MessageFate, Time};

use crate::compiled::ReplyRule;
use crate::matcher::{Correlation, ReplyTo};
use crate::sender::RequestKey;
use crate::wait_limit::WaitLimit;

/// How many timed-out requests are remembered, so that a late reply still shows in the latency.
const MAX_TIMED_OUT: usize = 1024;
/// A leaving bot takes up to this many more unanswered requests in a row than usual for lost.
const MAX_LOST_IN_A_ROW: usize = 10;

struct SentRequest {
    seq: u64,
    id: Option<Arc<str>>,
    due: Time,
}

/// The unanswered requests with which a session ended.
pub(crate) struct ReplySilence {
    pub(crate) since: Time,
    pub(crate) requests: u64,
}

#[derive(Default)]
pub(crate) struct RequestTracker {
    /// The oldest is first. The rate and the time-out bound how many have not timed out.
    open: VecDeque<SentRequest>,
    /// The seq of each open request that has an id of its own.
    seqs: BTreeMap<Arc<str>, u64>,
    /// How many at the front have timed out.
    timed_out: usize,
    /// How many of those have been counted as unanswered.
    given_up: usize,
    /// How many timed-out ones were dropped from the front.
    forgotten: u64,
    /// The highest seq that has been answered.
    newest_answered: Option<u64>,
    /// How many were sent since the last reply came, and when the first of them was due.
    run: usize,
    run_start: Time,
    last_reply: Time,
    /// The longest such run that a reply has ended, less the request that it answered. It fades.
    usual_run: usize,
    pub(crate) limit: WaitLimit,
}

impl RequestTracker {
    pub(crate) fn add(
        &mut self,
        key: RequestKey,
        due: Time,
        rule: &ReplyRule,
        cx: &mut Context<'_>,
    ) {
        cx.count(&rule.counters.sent, 1);
        if cx.fate() == MessageFate::Dropped {
            return cx.count(&rule.counters.dropped, 1);
        }
        let RequestKey { seq, id } = key;
        self.seqs.extend(id.clone().map(|id| (id, seq)));
        self.open.push_back(SentRequest { seq, id, due });
        if self.run == 0 {
            self.run_start = due;
        }
        self.run += 1;
    }

    /// Forgets a request that the server's ENet has discarded, unless it has timed out already.
    pub(crate) fn withdraw(&mut self, seq: u64, rule: &ReplyRule, cx: &mut Context<'_>) {
        if let Ok(index) = self.open.binary_search_by_key(&seq, |it| it.seq)
            && index >= self.timed_out
        {
            self.run -= usize::from(self.open.len() - index <= self.run);
            if let Some(id) = self.open.remove(index).and_then(|it| it.id) {
                self.seqs.remove(&id);
            }
            cx.count(&rule.counters.dropped, 1);
        }
    }

    pub(crate) fn has_had_reply(&self) -> bool {
        self.newest_answered.is_some()
    }

    /// Whether a request is still waiting, though a later one has been answered.
    pub(crate) fn has_skipped(&self) -> bool {
        (self.open.front()).is_some_and(|oldest| Some(oldest.seq) < self.newest_answered)
    }

    pub(crate) fn next_timeout(&self, rule: &ReplyRule) -> Option<Time> {
        Some(self.open.get(self.timed_out)?.due + rule.timeout)
    }

    pub(crate) fn expire(&mut self, rule: &ReplyRule, cx: &mut Context<'_>) {
        while self.next_timeout(rule).is_some_and(|end| end <= cx.due()) {
            cx.count(&rule.counters.timed_out, 1);
            if self.timed_out == MAX_TIMED_OUT {
                self.give_up(1, rule, cx);
                if let Some(id) = self.open.pop_front().and_then(|oldest| oldest.id) {
                    self.seqs.remove(&id);
                }
                self.given_up -= 1;
                self.forgotten += 1;
            } else {
                self.timed_out += 1;
            }
        }
        // A stalled server may still answer, but one that has gone on to later requests will not.
        while self.given_up < self.timed_out
            && Some(self.open[self.given_up].seq) < self.newest_answered
            && cx.due() - self.open[self.given_up].due >= self.limit.get(cx)
        {
            self.give_up(self.given_up + 1, rule, cx);
        }
    }

    /// Counts the first `count` open requests as unanswered, if they have not been already.
    fn give_up(&mut self, count: usize, rule: &ReplyRule, cx: &mut Context<'_>) {
        for metric in &rule.metrics {
            cx.unanswered(metric, count.saturating_sub(self.given_up) as u64);
        }
        self.given_up = self.given_up.max(count);
    }

    /// Takes a reply, and says whether any request was waiting for it.
    pub(crate) fn resolve(
        &mut self,
        to: ReplyTo<'_>,
        rule: &ReplyRule,
        cx: &mut Context<'_>,
    ) -> bool {
        self.settle(to, true, rule, cx)
    }

    /// Takes a reply that the link dropped. The server owes nothing more, and there is no latency.
    pub(crate) fn resolve_dropped(
        &mut self,
        to: ReplyTo<'_>,
        rule: &ReplyRule,
        cx: &mut Context<'_>,
    ) {
        self.settle(to, false, rule, cx);
    }

    fn settle(
        &mut self,
        to: ReplyTo<'_>,
        has_arrived: bool,
        rule: &ReplyRule,
        cx: &mut Context<'_>,
    ) -> bool {
        self.expire(rule, cx);
        let answered = match to {
            // Replies come in order, so this one is for a request that is no longer remembered.
            ReplyTo::Oldest if self.forgotten > 0 => {
                self.forgotten -= 1;
                self.end_run(0);
                cx.count(&rule.counters.late, 1);
                return true;
            }
            ReplyTo::Oldest => 0..self.open.len().min(1),
            ReplyTo::Id(id) => {
                let seq = self.seqs.get(id).copied();
                return seq
                    .is_some_and(|seq| self.settle(ReplyTo::Seq(seq), has_arrived, rule, cx));
            }
            ReplyTo::Seq(seq) if rule.is_cumulative => {
                0..self.open.partition_point(|r| r.seq <= seq)
            }
            ReplyTo::Seq(seq) => match self.open.binary_search_by_key(&seq, |r| r.seq) {
                Ok(index) => index..index + 1,
                Err(_) => 0..0,
            },
        };
        if answered.is_empty() {
            return false;
        }
        self.limit.observe(cx.now() - self.open[answered.start].due);
        self.last_reply = cx.now();
        self.end_run(self.open[answered.end - 1].seq);
        let among_first = |count: usize| (answered.start..answered.end.min(count)).len();
        let late = among_first(self.timed_out);
        let in_time = answered.len() - late;
        self.timed_out -= late;
        self.given_up -= among_first(self.given_up);
        for request in self.open.drain(answered) {
            if let Some(id) = &request.id {
                self.seqs.remove(id);
            }
            for metric in rule.metrics.iter().filter(|_| has_arrived) {
                cx.record(metric, cx.now() - request.due);
            }
        }
        if in_time > 0 {
            let counter = match has_arrived {
                true => &rule.counters.answered,
                false => &rule.counters.reply_dropped,
            };
            cx.count(counter, in_time as u64);
        }
        if late > 0 {
            cx.count(&rule.counters.late, late as u64);
        }
        true
    }

    fn end_run(&mut self, answered: u64) {
        // The run before the first reply is only the server's latency.
        if self.has_had_reply() {
            let faded = self.usual_run - self.usual_run / 16;
            self.usual_run = faded.max(self.run.saturating_sub(1));
        }
        self.run = 0;
        self.newest_answered = self.newest_answered.max(Some(answered));
    }

    /// Whether a bot that stopped sending at `stopped` has nothing more to wait for. After a long
    /// run without a reply it waits for the whole drain, since the server may only have stalled.
    pub(crate) fn is_drained(&self, stopped: Time, cx: &Context<'_>) -> bool {
        let looks_lost = self.has_had_reply() && self.run <= 2 * self.usual_run + MAX_LOST_IN_A_ROW;
        // The engine would take a whole drain without a message for silence, so a bot whose server
        // is known to lose requests leaves before then.
        let limit = match self.run > 0 && self.has_skipped() {
            true => WaitLimit::least(cx),
            false => self.limit.get(cx),
        };
        self.open.len() == self.given_up || looks_lost && cx.now() - stopped >= limit
    }

    /// Settles every request of a bot that listened `until` then. Returns the overdue run at the
    /// end, if it is much longer than those that replies have ended.
    pub(crate) fn close(
        &mut self,
        until: Time,
        rule: &ReplyRule,
        cx: &mut Context<'_>,
    ) -> Option<ReplySilence> {
        self.expire(rule, cx);
        let limit = self.limit.get(cx);
        let overdue = self.open.partition_point(|it| until - it.due >= limit);
        self.give_up(overdue, rule, cx);
        let timed_out = self.timed_out.max(overdue);
        cx.count(
            &rule.counters.timed_out,
            (timed_out - self.timed_out) as u64,
        );
        cx.count(
            &rule.counters.in_flight,
            (self.open.len() - timed_out) as u64,
        );
        let (mut run, mut since) = (
            self.run.saturating_sub(self.open.len() - overdue),
            self.run_start,
        );
        // On a long link, many requests after the last answered one left before its reply came.
        let first = self
            .open
            .partition_point(|it| Some(it.seq) < self.newest_answered);
        let is_named = !matches!(rule.matcher.correlation, Correlation::Order);
        if is_named && until - self.last_reply >= limit / 2 && overdue > first + run {
            (run, since) = (overdue - first, self.open[first].due);
        }
        (run > 2 * self.usual_run).then_some(ReplySilence {
            since,
            requests: run as u64,
        })
    }
}
