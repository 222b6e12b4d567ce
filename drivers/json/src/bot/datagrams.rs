//! What a bot does about datagrams that get lost: it repeats its join, and blames no server.

use lagswarm_bots::driver::{Context, MessageFate};

use super::JsonBotState;
use super::receiving::FOUND;
use crate::compiled::CompiledConfig;
use crate::framing::{FramedInput, Payload, PayloadKind};
use crate::matcher::ReplyTo;
use crate::select::Document;

impl JsonBotState {
    pub(super) fn plan_resend(
        &mut self,
        step: usize,
        config: &CompiledConfig,
        cx: &mut Context<'_>,
    ) {
        match config.join[step].resend {
            Some(pause) if !self.sender.unconfirmed.is_empty() => cx.wake_at(cx.now() + pause),
            // The last step's timer may still fire.
            _ => self.sender.unconfirmed.clear(),
        }
    }

    /// Credits the server with the replies and the snapshot in a datagram that the link dropped.
    pub(super) fn note_dropped(
        &mut self,
        incoming: FramedInput<'_>,
        config: &CompiledConfig,
        cx: &mut Context<'_>,
    ) {
        let FramedInput::Payload(Payload { message, kind }) = incoming else {
            return;
        };
        FOUND.with_borrow_mut(|found| {
            let Ok(document) = config.paths.read(message, &self.paths, found) else {
                return;
            };
            if (config.snapshot.as_ref()).is_some_and(|it| it.holds(&document, &self.paths)) {
                self.snapshots.add(MessageFate::Dropped, cx);
            }
            for (index, send) in config.sends.iter().enumerate() {
                if self.shooter.as_ref().is_some_and(|it| it.0.send == index) {
                    self.match_verdicts(&document, kind, true, config, cx);
                } else if let Some(schedule) = self.schedules.get_mut(index)
                    && let Some(rule) = &send.reply
                    && let Some(replies) = rule.matcher.replies(&document, kind, &self.paths)
                {
                    schedule.resolve_dropped(&replies, rule, cx);
                }
            }
        });
    }

    /// A server answers each copy of a join step, and the later answers are no sign of misreading.
    pub(super) fn repeats_join_answer(
        &self,
        document: &Document<'_>,
        config: &CompiledConfig,
    ) -> bool {
        let done = match self.phase {
            super::JsonBotPhase::Joining(step) => step,
            _ => config.join.len(),
        };
        let is_old = |to: ReplyTo<'_>| !matches!(to, ReplyTo::Seq(seq) if seq > self.join_seq);
        let matchers = config.join[..done].iter().flat_map(|step| &step.matcher);
        let mut answers =
            matchers.filter_map(|it| it.replies(document, PayloadKind::Plain, &self.paths));
        config.has_datagrams && answers.any(|replies| replies.iter().any(is_old))
    }
}
