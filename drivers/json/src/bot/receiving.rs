//! What a bot does with each value that the server sends.

use std::cell::RefCell;

use lagswarm_bots::driver::{Context, MessageFate};
use lagswarm_metrics::names::{ATTACHMENTS_SKIPPED, REPLIES_FAILED};

use super::JsonBotPhase::{Connecting, Done, Joining, Playing, Stopping};
use super::JsonBotState;
use crate::compiled::{CompiledConfig, JOIN_ANSWER, ReceiveRule};
use crate::framing::{FramedInput, Payload, PayloadKind};
use crate::matcher::{Capture, ReplyTo};
use crate::sample::sample;
use crate::select::{Document, SelectedValue};
use crate::sender::SendPurpose;

// One buffer for all of a worker's bots stays in the cache.
thread_local! {
    pub(super) static FOUND: RefCell<Vec<SelectedValue>> = RefCell::default();
}

impl JsonBotState {
    pub(super) fn receive(
        &mut self,
        incoming: FramedInput<'_>,
        fate: MessageFate,
        config: &CompiledConfig,
        cx: &mut Context<'_>,
    ) {
        let encoding = config.paths.encoding();
        match incoming {
            FramedInput::Payload(payload) => self.read_payload(payload, fate, config, cx),
            FramedInput::Respond(text) => self.sender.send_control(text, cx),
            FramedInput::Connected => self.join_from(0, config, cx),
            // A server may well send away a bot that has stopped playing.
            FramedInput::Ended(..) if matches!(self.phase, Stopping | Done) => {
                self.phase = Done;
                cx.close();
            }
            FramedInput::Ended(reason, cause) => {
                self.unmatched.text = None;
                cx.fail(reason, &cause);
            }
            FramedInput::FailedCall(message) => {
                (self.problems).count(REPLIES_FAILED, 1, || sample(message, encoding), cx);
            }
            FramedInput::Attachments(count, message) => {
                (self.problems).count(ATTACHMENTS_SKIPPED, count, || sample(message, encoding), cx);
            }
            FramedInput::Unreadable(why, message) => {
                self.problems.count_unreadable(&why, message, config, cx);
            }
        }
    }

    fn read_payload(
        &mut self,
        payload: Payload<'_>,
        fate: MessageFate,
        config: &CompiledConfig,
        cx: &mut Context<'_>,
    ) {
        let Payload { message, kind } = payload;
        FOUND.with_borrow_mut(
            |found| match config.paths.read(message, &self.paths, found) {
                Ok(document) => {
                    self.match_document(&document, kind, fate, config, cx);
                    if let Some(why) = document.tree_error() {
                        self.problems.count_unreadable(why, message, config, cx);
                    }
                }
                Err(why) => self.problems.count_unreadable(&why, message, config, cx),
            },
        );
    }

    fn match_document(
        &mut self,
        document: &Document<'_>,
        kind: PayloadKind,
        fate: MessageFate,
        config: &CompiledConfig,
        cx: &mut Context<'_>,
    ) {
        // A greeting is no sign that the server answers in a way that the scenario misreads.
        let mut has_matched = kind == PayloadKind::Greeting;
        if !matches!(kind, PayloadKind::Ack(_)) {
            let mut owed_ack = match kind {
                PayloadKind::WantsAck(id) => Some(id),
                _ => None,
            };
            for rule in &config.receives {
                let times = rule.condition.count(document, &self.paths);
                if times == 0 {
                    continue;
                }
                has_matched = true;
                cx.count(&rule.counter, times as u64);
                if let Some(failure) = &rule.failure {
                    return cx.fail(&rule.name, failure);
                }
                self.follow_rule(rule, times, &mut owed_ack, document, config, cx);
            }
            if let Some(id) = owed_ack {
                self.sender.send_empty_ack(id, cx);
            }
            if (config.snapshot.as_ref()).is_some_and(|it| it.holds(document, &self.paths)) {
                has_matched = true;
                self.snapshots.add(fate, cx);
                if let Some((mapping, shooter)) = &mut self.shooter {
                    shooter.read_snapshot(mapping, (document, &self.paths), cx);
                }
            }
        }
        match self.phase {
            Connecting => {}
            Joining(step) => {
                if !self.match_join_step(step, document, kind, config, cx)
                    && !has_matched
                    && !self.repeats_join_answer(document, config)
                {
                    self.unmatched.note(|| document.sample());
                }
            }
            Playing | Stopping | Done => {
                if !self.match_replies(document, kind, config, cx)
                    && !has_matched
                    && !self.repeats_join_answer(document, config)
                {
                    self.note_unmatched(document, config);
                }
            }
        }
    }

    /// Answers each match in turn, with the captures' match of the same rank.
    fn follow_rule(
        &mut self,
        rule: &ReceiveRule,
        times: usize,
        owed_ack: &mut Option<u64>,
        document: &Document<'_>,
        config: &CompiledConfig,
        cx: &mut Context<'_>,
    ) {
        if let Some(response) = &rule.response {
            let matches =
                |it: &Capture| (it.index, document.capture(it.path, &self.paths).into_iter());
            let mut captures: Vec<_> = rule.captures.iter().map(matches).collect();
            for _ in 0..times {
                for (index, values) in &mut captures {
                    let slot = &mut self.sender.values.captured[*index];
                    *slot = values.next().or(slot.take());
                }
                let purpose = match response.has_ack {
                    true => owed_ack.take().map(SendPurpose::Ack),
                    false => Some(SendPurpose::Other),
                };
                purpose.and_then(|purpose| self.sender.send(response, purpose, cx));
            }
        }
        self.capture(&rule.captures, document, config);
    }

    fn match_join_step(
        &mut self,
        step: usize,
        document: &Document<'_>,
        kind: PayloadKind,
        config: &CompiledConfig,
        cx: &mut Context<'_>,
    ) -> bool {
        let Some(matcher) = &config.join[step].matcher else {
            return false;
        };
        let is_awaited = |to| match (to, &self.join_request) {
            (ReplyTo::Oldest, _) => true,
            (ReplyTo::Seq(seq), Some(request)) => request.seq == seq,
            (ReplyTo::Id(id), Some(request)) => request.id.as_deref() == Some(id),
            (_, None) => false,
        };
        let replies = matcher.replies(document, kind, &self.paths);
        if !replies
            .as_ref()
            .is_some_and(|replies| replies.iter().any(is_awaited))
        {
            return false;
        }
        let step = step + 1;
        match self.capture(&matcher.captures, document, config) {
            None => self.join_from(step, config, cx),
            Some(missing) => {
                let detail = format!("the answer to join step {step} has nothing at {missing}");
                cx.fail(JOIN_ANSWER, &detail);
            }
        }
        true
    }

    fn match_replies(
        &mut self,
        document: &Document<'_>,
        kind: PayloadKind,
        config: &CompiledConfig,
        cx: &mut Context<'_>,
    ) -> bool {
        let (mut has_matched, last_seq) = (false, self.sender.values.seq);
        for (index, send) in config.sends.iter().enumerate() {
            if self.shooter.as_ref().is_some_and(|it| it.0.send == index) {
                has_matched |= self.match_verdicts(document, kind, false, config, cx);
            } else if let Some(rule) = &send.reply
                && let Some(replies) = rule.matcher.replies(document, kind, &self.paths)
                && self.schedules[index].resolve(
                    &replies,
                    last_seq,
                    rule,
                    (document, &self.paths),
                    cx,
                )
            {
                has_matched = true;
                self.capture(&rule.matcher.captures, document, config);
            }
        }
        has_matched
    }

    fn note_unmatched(&mut self, document: &Document<'_>, config: &CompiledConfig) {
        let schedules = self.schedules.iter_mut().zip(&config.sends);
        let mut unanswered = schedules
            .filter_map(|(schedule, send)| Some((schedule, send.reply.as_ref()?)))
            .filter(|(schedule, _)| !schedule.requests.has_had_reply())
            .peekable();
        let awaits_snapshot = config.snapshot.is_some() && self.snapshots.count == 0;
        if (awaits_snapshot || unanswered.peek().is_some())
            && self.unmatched.note(|| document.sample())
        {
            unanswered.for_each(|(schedule, rule)| {
                schedule.diagnosis.examine(rule, document, &self.paths)
            });
        }
    }

    /// Stores the last match of each capture. Returns a path at which the message has nothing, if any.
    fn capture<'a>(
        &mut self,
        captures: &'a [Capture],
        document: &Document<'_>,
        config: &CompiledConfig,
    ) -> Option<&'a str> {
        let (values, mut missing) = (&mut self.sender.values, None);
        for capture in captures {
            match document.capture(capture.path, &self.paths).pop() {
                Some(value) => values.captured[capture.index] = Some(value),
                None => missing = Some(capture.source.as_str()),
            }
        }
        if !captures.is_empty() {
            self.fill_paths(config);
        }
        missing
    }
}
