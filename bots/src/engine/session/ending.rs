//! How a session ends, and who is to blame.

use lagswarm_base::time::Time;
use lagswarm_metrics::names;
use lagswarm_net::redact;

use super::{BotSession, STOP_GRACE, SessionEnd, SessionPhase};
use crate::driver::{Bot, Context, Ending, Transport};
use crate::engine::attribution::{AmbiguousFailure, count_failure};
use crate::engine::failure::{BotFailure, Fault, rounded, unanswered_handshake};
use crate::engine::stats::ThreadStats;
use crate::engine::timer_queue::NEVER;

impl<B: Bot> BotSession<B> {
    pub(super) fn exit(&mut self, now: Time) -> SessionEnd {
        let expected = |loss: &BotFailure| match self.phase {
            SessionPhase::Closing => self.requests.joined,
            SessionPhase::Stopping => loss.is(Fault::Closed),
            SessionPhase::Joining | SessionPhase::Playing => false,
        };
        let loss = self.loss.take().filter(|(_, loss)| !expected(loss));
        let own = self.requests.failure.take().map(|failure| (now, failure));
        let Some((time, mut failure)) = own.or(loss) else {
            return SessionEnd::Left;
        };
        // A server may quote a bot's token as it throws the bot out.
        failure.detail = redact(&failure.detail, &self.bot.secrets());
        match self.explain_loss(time, &failure) {
            None => SessionEnd::Failed(failure),
            Some(local) => SessionEnd::Ambiguous(AmbiguousFailure {
                time,
                has_joined: self.has_joined(),
                failure,
                local,
            }),
        }
    }

    pub(super) fn expire(&mut self, now: Time, stats: &mut ThreadStats<'_>) -> Option<SessionEnd> {
        let due = self.deadline;
        match self.phase {
            SessionPhase::Joining | SessionPhase::Closing if self.loss.is_some() => {
                return Some(self.exit(now));
            }
            SessionPhase::Joining => return Some(SessionEnd::Unanswered),
            SessionPhase::Playing => {
                self.phase = SessionPhase::Stopping;
                self.deadline = now + self.deadlines.grace;
                self.call(now, due, stats, B::on_stop);
            }
            SessionPhase::Stopping if self.loss.is_some() => return Some(self.exit(now)),
            SessionPhase::Stopping => {
                // The server is silent if it sent nothing for most of the grace period.
                let wait = due - self.unanswered_since;
                if self.has_link_done_its_part(due, stats) && wait >= self.deadlines.grace / 2 {
                    self.count_silence(now, stats);
                }
                self.begin_closing(now, stats);
            }
            SessionPhase::Closing => return Some(SessionEnd::Left),
        }
        None
    }

    /// Whether the answer that a leaving bot waits for can be missing only by the server's fault.
    fn has_link_done_its_part(&self, due: Time, stats: &ThreadStats<'_>) -> bool {
        let (up, down) = (&self.requests.up, &self.down);
        let is_repeating = stats.plan.transport == Transport::Udp
            && due - self.last_sent < self.deadlines.grace / 4;
        down.is_empty() && (is_repeating || up.is_empty() && up.dropped + down.dropped == 0)
    }

    pub(super) fn notice_silence(&mut self, now: Time, stats: &mut ThreadStats<'_>) {
        // An outage may hold the very messages that the server would answer.
        let outage = self.longest_outage(self.unanswered_since..now);
        let limit = self.unanswered_since + self.deadlines.silence.unwrap_or_default() + outage;
        if now < limit {
            self.silent_at = limit;
        } else {
            // The connection stays, so that a server that wakes up shows its stall in the
            // latencies.
            self.silent_at = NEVER;
            self.count_silence(now, stats);
        }
    }

    fn count_silence(&mut self, now: Time, stats: &mut ThreadStats<'_>) {
        // A bot that has not joined yet is covered by the join time-out.
        if self.deadlines.silence.is_some() && self.requests.joined {
            let wait = rounded(now - self.unanswered_since);
            let why = format!("the server sent nothing for {wait} after a bot's message");
            self.count_ignored(now, stats, &why);
        }
    }

    fn count_ignored(&mut self, now: Time, stats: &mut ThreadStats<'_>, why: &str) {
        if !self.is_run_stopped && !std::mem::replace(&mut self.history.was_ignored, true) {
            stats.count_with_cause(self.slot, now, names::BOTS_IGNORED, why);
        }
    }

    /// Counts a wait that ran out, which is the server's fault only if it had the time to answer.
    fn count_timeout(&mut self, now: Time, stats: &mut ThreadStats<'_>, why: &str) {
        match self.explain_timeout(now, why, stats.plan.transport) {
            Some(_) if self.is_run_stopped => {}
            Some(local) => stats.count_with_cause(self.slot, now, &local.counter, &local.detail),
            None => self.count_ignored(now, stats, why),
        }
    }

    /// Counts the inputs that fell due by `now` but that the bot was never woken for. Only the bot
    /// knows its schedule, so they are estimated from its rate so far.
    pub(in crate::engine) fn count_backlog(&self, now: Time, stats: &mut ThreadStats<'_>) {
        if self.phase == SessionPhase::Playing {
            let backlog = now.min(self.deadlines.leave_at) - self.next_due();
            let played = self.next_due() - self.joined_at;
            let inputs = (u128::from(self.requests.inputs) * backlog.as_micros())
                .checked_div(played.as_micros());
            let recorder = &mut stats.profiles[self.slot.profile].recorder;
            for counter in [names::INPUTS_SCHEDULED, names::INPUTS_LOST] {
                recorder.count(counter, inputs.unwrap_or(0) as u64);
            }
        }
    }

    /// The run is being cut short: the bot leaves soon, and nothing more is held against the
    /// server.
    pub(in crate::engine) fn stop(&mut self, now: Time) {
        self.is_run_stopped = true;
        self.deadlines.grace = self.deadlines.grace.min(STOP_GRACE);
        self.deadlines.leave_at = self.deadlines.leave_at.min(now);
        self.deadline = self.deadline.min(match self.phase {
            SessionPhase::Joining | SessionPhase::Playing => now,
            SessionPhase::Stopping | SessionPhase::Closing => now + STOP_GRACE,
        });
    }

    /// Makes the bot's last call and counts what became of it.
    pub(in crate::engine) fn finish(
        &mut self,
        exit: &SessionEnd,
        now: Time,
        stats: &mut ThreadStats<'_>,
    ) {
        let (joined, slot) = (self.has_joined(), self.slot);
        match exit {
            _ if self.is_run_stopped => {}
            SessionEnd::CutByStorm => stats.count(slot.profile, names::STORM_CUTS),
            SessionEnd::Unanswered => {
                let wait = rounded(now - self.opened);
                let why = match stats.plan.transport {
                    Transport::Udp if !self.has_heard => format!(
                        "nothing had answered a bot's datagrams after {wait}; \
                         check the port, and any firewall on the way"
                    ),
                    Transport::Enet if !self.has_heard => unanswered_handshake(now - self.opened),
                    _ => format!("the server had not let a bot in {wait} after it connected"),
                };
                self.count_timeout(now, stats, &why);
            }
            SessionEnd::Left if !joined => {
                self.count_timeout(now, stats, "a bot left before the server let it in")
            }
            SessionEnd::Left => {
                if !self.has_heard && now - self.unanswered_since >= self.deadlines.grace / 2 {
                    self.count_silence(now, stats);
                }
            }
            SessionEnd::Failed(failure) => {
                count_failure(failure, joined, &mut self.history, slot, now, stats)
            }
            SessionEnd::Ambiguous(_) => {}
        }
        if joined {
            stats.partial.bot_changes.push((now, -1));
        }
        let ending = match exit {
            SessionEnd::Left => Ending::Finished,
            _ => Ending::Lost,
        };
        let mut host = self.requests.host(&slot, now, stats);
        let mut context = Context::new(now, now, &mut host);
        self.bot.on_close(ending, &mut context);
        self.requests
            .store_explanations(&self.bot, slot, now, stats);
        if let Some(why) = self.requests.ignored.take() {
            self.count_timeout(now, stats, &why);
        }
        let recorder = &mut stats.profiles[slot.profile].recorder;
        recorder.count(names::INPUTS_LOST, self.requests.up.clear());
    }
}
