//! Pauses in a bot's traffic that are not the server's doing: stalls of the swarm, and outages of
//! the link. Whatever follows from one is never held against the server.

use std::ops::Range;
use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_base::timer_queue::NEVER;

use super::{BotSession, OWN_STALL, SessionPhase};
use crate::driver::{Bot, Transport};
use crate::engine::attribution::REACTION_TIME;
use crate::engine::failure::{BotFailure, Fault, rounded};

/// A shorter outage is like the resending of a packet, which any server must bear.
const SHORTEST_OUTAGE: Duration = OWN_STALL;
/// In an exchange of fewer datagrams than this, any one may have been needed.
const FEW_DATAGRAMS: u64 = 10;

impl<B: Bot> BotSession<B> {
    /// The swarm neither sent nor read for this bot during `stall`, so every wait for the server
    /// starts again.
    #[cold]
    pub(in crate::engine) fn handle_stall(&mut self, stall: Range<Time>) {
        if self.is_run_stopped || self.loss.is_some() {
            return;
        }
        let now = stall.end;
        let continued = self.stall.take().filter(|last| last.end >= stall.start);
        self.stall = Some(continued.map_or(stall.start, |last| last.start.min(stall.start))..now);
        match self.phase {
            SessionPhase::Joining => {
                let latest = self.deadlines.leave_at.max(now) + self.deadlines.grace;
                self.deadline = self.deadline.max(latest.min(now + self.deadlines.join));
            }
            SessionPhase::Stopping => self.deadline = now + self.deadlines.grace,
            SessionPhase::Playing | SessionPhase::Closing => {}
        }
        if self.unanswered_since != NEVER {
            self.unanswered_since = now;
        }
        if self.silent_at != NEVER {
            self.silent_at = now + self.deadlines.silence.unwrap_or_default();
        }
    }

    pub(super) fn longest_outage(&self, span: Range<Time>) -> Duration {
        let span = span.start.max(self.opened)..span.end;
        let up = self.requests.up.link.longest_outage(span.clone());
        up.max(self.down.link.longest_outage(span))
    }

    /// Returns the local failure that could have made the connection fail at `time`, if any.
    pub(super) fn explain_loss(&self, time: Time, failure: &BotFailure) -> Option<BotFailure> {
        if !failure.may_follow_pause() {
            return None;
        }
        let pause = self.explain(time, SHORTEST_OUTAGE, &failure.detail);
        // The limit on floods has allowed for the stall's backlog already.
        let pause = pause.filter(|it| !(it.is(Fault::Stalled) && failure.is(Fault::ServerFlood)));
        let pause = pause.or_else(|| self.explain_by_layer(&failure.detail));
        // A WebSocket's handshake does not cross the link, so a slow link alone can make a bot look idle.
        let is_held = self.last_up_delay.is_none() && !self.requests.up.is_empty();
        pause.or_else(|| {
            let held = "the emulated link held a bot's first message";
            (is_held && time - self.opened >= REACTION_TIME)
                .then(|| Fault::LinkOutage.because(format!("{held}, and then: {}", failure.detail)))
        })
    }

    /// Returns the local failure that made a wait run out, if any. The waits allow for shorter
    /// outages already.
    pub(super) fn explain_timeout(
        &self,
        now: Time,
        detail: &str,
        transport: Transport,
    ) -> Option<BotFailure> {
        // ENet's layer knows which of the link's drops mattered.
        let counts = |it: &BotFailure| transport != Transport::Enet || !it.is(Fault::LinkLoss);
        let pause = self.explain(now, self.deadlines.grace, detail);
        let pause = pause.or_else(|| self.explain_by_layer(detail));
        pause.or_else(|| self.explain_by_drops(detail).filter(counts))
    }

    fn explain_by_layer(&self, detail: &str) -> Option<BotFailure> {
        let (counter, what) = self.bot.local_cause()?;
        let detail = format!("{what}, and then: {detail}");
        Some(BotFailure { counter, detail })
    }

    /// The swarm's kernel has dropped datagrams, and does not say whose.
    pub(in crate::engine) fn handle_kernel_drops(&mut self) {
        self.may_have_kernel_drops |= !self.has_joined();
    }

    /// A lost datagram explains a time-out if the bot hardly tried again, or if many were lost.
    fn explain_by_drops(&self, detail: &str) -> Option<BotFailure> {
        let (up, down) = (&self.requests.up, &self.down);
        let (all, dropped) = (up.given + down.given, up.dropped + down.dropped);
        let is_unheard = !self.has_heard && up.given - up.dropped >= FEW_DATAGRAMS / 2;
        if self.may_have_kernel_drops && !self.has_joined() && all < FEW_DATAGRAMS {
            let what = "this machine's kernel dropped datagrams";
            Some(Fault::KernelDrops.because(format!("{what}, and then: {detail}")))
        } else if dropped > 0 && !is_unheard && (all < FEW_DATAGRAMS || 3 * dropped > all) {
            let what = format!("the emulated link dropped {dropped} of a bot's {all} datagrams");
            Some(Fault::LinkLoss.because(format!("{what}, and then: {detail}")))
        } else {
            None
        }
    }

    fn explain(&self, time: Time, shortest_outage: Duration, detail: &str) -> Option<BotFailure> {
        let since = time - REACTION_TIME - self.last_up_delay.unwrap_or_default();
        let outage = self.longest_outage(since..time);
        let (fault, what, length) = match &self.stall {
            Some(stall) if stall.end >= since => {
                (Fault::Stalled, "the swarm stalled", stall.end - stall.start)
            }
            _ if outage < shortest_outage => return None,
            _ => (
                Fault::LinkOutage,
                "the emulated link carried nothing",
                outage,
            ),
        };
        Some(fault.because(format!(
            "{what} for {}, and then: {detail}",
            rounded(length)
        )))
    }
}
