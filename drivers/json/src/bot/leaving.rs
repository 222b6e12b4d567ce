//! How a bot leaves, and accounts for what never came.

use lagswarm_bots::driver::{Context, Ending, Time};
use lagswarm_metrics::names::{JOIN_TIME, SESSIONS_SILENT, SESSIONS_UNMATCHED, SNAPSHOT_GAP};

use super::JsonBotPhase::{Connecting, Done, Joining, Stopping};
use super::JsonBotState;
use crate::compiled::CompiledConfig;
use crate::diagnosis::count_session;
use crate::sender::SendPurpose;

impl JsonBotState {
    pub(super) fn leave_if_drained(&mut self, config: &CompiledConfig, cx: &mut Context<'_>) {
        if let (Stopping, Some(stopped)) = (self.phase, self.stopped_at)
            && (self.schedules.iter()).all(|it| it.requests.is_drained(stopped, cx))
            && (config.snapshot.is_none() || self.snapshots.is_drained(stopped, cx))
            && (self.shooter.as_ref()).is_none_or(|it| it.1.may_leave(cx.now()))
        {
            self.phase = Done;
            if !config.has_datagrams {
                self.say_goodbye(config, cx);
            }
            if let Some(closing) = self.sender.writer.closing() {
                self.sender.send_control(&closing, cx);
            }
            cx.close();
        }
    }

    pub(super) fn say_goodbye(&mut self, config: &CompiledConfig, cx: &mut Context<'_>) {
        if let Some(message) = &config.leave {
            self.sender.send(message, SendPurpose::Other, cx);
        }
    }

    pub(super) fn settle(&mut self, ending: Ending, config: &CompiledConfig, cx: &mut Context<'_>) {
        let place = match self.phase {
            Connecting => "in the handshake of `framing`".into(),
            Joining(step) => format!("at step {}", step + 1),
            _ => return self.settle_play(ending, config, cx),
        };
        if let Some(sample) = &self.unmatched.text {
            let detail = format!("{place} the server sent {sample}");
            count_session(SESSIONS_UNMATCHED, JOIN_TIME, Some(detail), cx);
        }
    }

    fn settle_play(&mut self, ending: Ending, config: &CompiledConfig, cx: &mut Context<'_>) {
        // A session that was cut cannot tell silence from a stall, and counts elsewhere.
        let is_finished = ending == Ending::Finished;
        // A bot that has left hears nothing while its link empties.
        let until = if is_finished {
            self.last_wake
        } else {
            cx.now()
        };
        self.settle_shots(ending, until, cx);
        let unmatched = || Some(format!("the server sent {}", self.unmatched.text.as_ref()?));
        for (schedule, send) in self.schedules.iter_mut().zip(&config.sends) {
            let Some(reply) = &send.reply else { continue };
            let silence = schedule.requests.close(until, reply, cx);
            schedule.diagnosis.close(&schedule.requests, reply, cx);
            if let Some(silence) = silence.filter(|_| is_finished) {
                cx.count(&reply.counters.in_silence, silence.requests);
                count_silence(&reply.metrics[0], silence.since, cx);
                if !schedule.requests.has_had_reply() {
                    count_session(SESSIONS_UNMATCHED, &reply.metrics[0], unmatched(), cx);
                }
            }
        }
        let times = [self.joined_at, self.stopped_at.unwrap_or(until), until];
        if config.snapshot.is_some()
            && is_finished
            && let Some(since) = self.snapshots.silent_since(times, cx)
        {
            count_silence(SNAPSHOT_GAP, since, cx);
            match self.snapshots.count {
                0 | 1 => count_session(SESSIONS_UNMATCHED, SNAPSHOT_GAP, unmatched(), cx),
                _ => cx.unanswered(SNAPSHOT_GAP, 1),
            }
        }
    }
}

/// Counts a session that ended while the server had long sent nothing for `metric`.
fn count_silence(metric: &str, since: Time, cx: &mut Context<'_>) {
    let seconds = (since - Time::ZERO).as_secs_f64();
    count_session(
        SESSIONS_SILENT,
        metric,
        Some(format!("after {seconds:.0} s")),
        cx,
    );
}
