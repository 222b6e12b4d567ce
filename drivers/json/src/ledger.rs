//! One bot's account of one kind of request: each ends as answered, timed out or in flight.

use std::collections::VecDeque;

use lagswarm_base::time::Time;

use crate::script::{Echo, Reply};
use lagswarm_bots::driver::Context;

/// How many timed-out requests are remembered, so that a late reply still shows in the latency.
const MAX_OVERDUE: usize = 1024;

#[derive(Clone, Copy)]
struct Request {
    seq: u64,
    scheduled: Time,
}

#[derive(Default)]
pub(crate) struct Ledger {
    /// Oldest first. The rate and the time-out bound those that are not overdue.
    open: VecDeque<Request>,
    /// How many at the front have timed out.
    overdue: usize,
    /// How many overdue ones were dropped from the front.
    forgotten: u64,
}

impl Ledger {
    pub(crate) fn add(&mut self, seq: u64, scheduled: Time, reply: &Reply, cx: &mut Context<'_>) {
        self.open.push_back(Request { seq, scheduled });
        cx.count(&reply.counters.sent, 1);
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.open.len() - self.overdue
    }

    /// When the oldest request without a reply was due to be sent.
    pub(crate) fn waiting_since(&self) -> Option<Time> {
        self.open.front().map(|request| request.scheduled)
    }

    pub(crate) fn next_timeout(&self, reply: &Reply) -> Option<Time> {
        Some(self.open.get(self.overdue)?.scheduled + reply.timeout)
    }

    pub(crate) fn expire(&mut self, reply: &Reply, cx: &mut Context<'_>) {
        while self.next_timeout(reply).is_some_and(|end| end <= cx.due()) {
            cx.count(&reply.counters.timed_out, 1);
            if self.overdue == MAX_OVERDUE {
                self.open.pop_front();
                self.forgotten += 1;
            } else {
                self.overdue += 1;
            }
        }
    }

    /// Takes a reply, and says whether any request was waiting for it.
    pub(crate) fn settle(&mut self, echo: Echo, reply: &Reply, cx: &mut Context<'_>) -> bool {
        self.expire(reply, cx);
        let answered = match echo {
            // Replies in order: this one is for a request too old to be remembered.
            Echo::Oldest if self.forgotten > 0 => {
                self.forgotten -= 1;
                cx.count(&reply.counters.late, 1);
                return true;
            }
            Echo::Oldest => 0..self.open.len().min(1),
            Echo::Seq(seq) if reply.is_cumulative => 0..self.open.partition_point(|r| r.seq <= seq),
            Echo::Seq(seq) => match self.open.binary_search_by_key(&seq, |request| request.seq) {
                Ok(index) => index..index + 1,
                Err(_) => 0..0,
            },
        };
        let late = answered
            .end
            .min(self.overdue)
            .saturating_sub(answered.start);
        let in_time = answered.len() - late;
        self.overdue -= late;
        for request in self.open.drain(answered) {
            for metric in &reply.metrics {
                cx.record(metric, cx.now() - request.scheduled);
            }
        }
        for (counter, gain) in [
            (&reply.counters.answered, in_time),
            (&reply.counters.late, late),
        ] {
            if gain > 0 {
                cx.count(counter, gain as u64);
            }
        }
        in_time + late > 0
    }

    pub(crate) fn close(&mut self, reply: &Reply, cx: &mut Context<'_>) {
        self.expire(reply, cx);
        cx.count(&reply.counters.in_flight, self.in_flight() as u64);
    }
}
