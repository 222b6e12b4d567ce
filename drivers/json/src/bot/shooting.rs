//! Ties a bot's shooter to the requests that its shots are.

use lagswarm_bots::driver::{Context, Ending, Time};

use super::JsonBotState;
use crate::compiled::CompiledConfig;
use crate::framing::PayloadKind;
use crate::matcher::Replies;
use crate::select::Document;

impl JsonBotState {
    #[inline]
    pub(super) fn excuse_late_shots(&mut self, cx: &mut Context<'_>) {
        if let Some((_, shooter)) = &mut self.shooter {
            shooter.excuse_lateness(cx);
        }
    }

    /// Returns whether the message answers any shot.
    pub(super) fn match_verdicts(
        &mut self,
        document: &Document<'_>,
        kind: PayloadKind,
        is_dropped: bool,
        config: &CompiledConfig,
        cx: &mut Context<'_>,
    ) -> bool {
        let Some((mapping, shooter)) = &mut self.shooter else {
            return false;
        };
        let (send, schedule) = (
            &config.sends[mapping.send],
            self.schedules.get_mut(mapping.send),
        );
        let Some((rule, schedule)) = send.reply.as_ref().zip(schedule) else {
            return false;
        };
        let (bot, last_seq) = (&self.paths, self.sender.values.seq);
        let resolve = |replies: &Replies<'_>, verdict: &Document<'_>, cx: &mut Context<'_>| {
            if is_dropped {
                schedule.resolve_dropped(replies, rule, cx);
                return false;
            }
            schedule.resolve(replies, last_seq, rule, (verdict, bot), cx)
        };
        shooter.read_verdicts(
            (mapping, send, &config.paths),
            (document, kind, bot),
            is_dropped,
            resolve,
            cx,
        )
    }

    /// Accounts for the shots of a bot that listened `until` then.
    pub(super) fn settle_shots(&mut self, ending: Ending, until: Time, cx: &mut Context<'_>) {
        if let Some((mapping, shooter)) = &mut self.shooter
            && let Some(schedule) = self.schedules.get(mapping.send)
        {
            let limit = schedule.requests.limit.get(cx);
            let is_overdue = |due| until - due >= limit;
            shooter.close(
                mapping,
                (ending, is_overdue),
                self.unmatched.text.as_deref(),
                cx,
            );
        }
    }
}
