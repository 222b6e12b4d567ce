//! Keeps examples of what a bot could not match or read, and works out which setting would help.

use std::mem::replace;

use lagswarm_bots::driver::{Context, Message};
use lagswarm_metrics::catalogue::member;
use lagswarm_metrics::names::{MESSAGES_UNREADABLE, SESSIONS_MISREAD};

use crate::compiled::{CompiledConfig, ReplyRule};
use crate::framing::{self, FramingSettings};
use crate::matcher::Correlation;
use crate::prefix::suggest_skip;
use crate::requests::RequestTracker;
use crate::sample::sample;
use crate::select::{BotPaths, Document};

const ID_ADVICE: &str = "`reply` finds a value that is not the bare {{seq}}; give its form as \
                         id = \"req-{{bot}}-{{seq}}\", and write {{id}} in `text`";

/// Picks ever fewer events, which costs little and passes over a server's opening messages.
#[derive(Default)]
struct SparseSampler(u64);

impl SparseSampler {
    fn picks(&mut self) -> bool {
        self.0 += 1;
        self.0.is_power_of_two()
    }
}

/// A message that matched nothing while the bot still waited for the first of some kind.
#[derive(Default)]
pub(crate) struct UnmatchedSample {
    sampler: SparseSampler,
    pub(crate) text: Option<String>,
}

impl UnmatchedSample {
    /// Returns whether it kept this one.
    pub(crate) fn note(&mut self, sample: impl FnOnce() -> String) -> bool {
        let is_picked = self.sampler.picks();
        if is_picked {
            self.text = Some(sample());
        }
        is_picked
    }
}

/// Counts what a session could not use, and explains the first of each kind.
#[derive(Default)]
pub(crate) struct MessageProblems {
    explained: Vec<&'static str>,
    sampler: SparseSampler,
    has_suggested: bool,
}

impl MessageProblems {
    pub(crate) fn count(
        &mut self,
        counter: &'static str,
        gain: u64,
        example: impl FnOnce() -> String,
        cx: &mut Context<'_>,
    ) {
        cx.count(counter, gain);
        if !self.explained.contains(&counter) {
            self.explained.push(counter);
            cx.explain(counter, example());
        }
    }

    pub(crate) fn count_unreadable(
        &mut self,
        reason: &dyn std::fmt::Display,
        message: Message<'_>,
        config: &CompiledConfig,
        cx: &mut Context<'_>,
    ) {
        let example = || format!("{reason}, in {}", sample(message, config.paths.encoding()));
        self.count(MESSAGES_UNREADABLE, 1, example, cx);
        if matches!(config.framing, FramingSettings::Whole)
            && !self.has_suggested
            && self.sampler.picks()
            && let Some(advice) = (framing::suggest(message).map(String::from))
                .or_else(|| suggest_skip(message.as_bytes(), config.skip))
        {
            self.has_suggested = true;
            count_session(SESSIONS_MISREAD, MESSAGES_UNREADABLE, Some(advice), cx);
        }
    }
}

/// The signs that one send's `reply` looks in the wrong place.
#[derive(Default)]
pub(crate) struct ReplyDiagnosis {
    sampler: SparseSampler,
    /// A reply that passed over an earlier request.
    skipping_reply: Option<String>,
    has_had_early_reply: bool,
    advice: Option<String>,
}

impl ReplyDiagnosis {
    /// Notes a reply to a request that has not been sent.
    pub(crate) fn note_early(
        &mut self,
        rule: &ReplyRule,
        document: &Document<'_>,
        bot: &BotPaths,
        cx: &mut Context<'_>,
    ) {
        cx.count(&rule.counters.early, 1);
        if !replace(&mut self.has_had_early_reply, true) {
            cx.explain(&rule.counters.early, document.sample());
            self.examine(rule, document, bot);
        }
    }

    pub(crate) fn note_skipping(
        &mut self,
        rule: &ReplyRule,
        document: &Document<'_>,
        bot: &BotPaths,
    ) {
        self.skipping_reply.get_or_insert_with(|| document.sample());
        if self.sampler.picks() {
            self.examine(rule, document, bot);
        }
    }

    /// Looks for the reason why this message did not answer what it should have.
    pub(crate) fn examine(&mut self, rule: &ReplyRule, document: &Document<'_>, bot: &BotPaths) {
        let (Correlation::Seq(path) | Correlation::Id(path)) = rule.matcher.correlation else {
            return;
        };
        let echoes = document.select(path, bot);
        let mut texts = echoes.iter().filter_map(|echo| echo.scalar());
        let is_other_id =
            |text: &str| text.parse::<f64>().is_err() && text.contains(char::is_numeric);
        if matches!(rule.matcher.correlation, Correlation::Seq(_)) && texts.any(is_other_id) {
            self.advice = Some(ID_ADVICE.into());
        } else if let Some(list) = document.list_on(path, bot) {
            let (purpose, items) = match list.is_indexed_by_bot || self.has_had_early_reply {
                true => ("pick the bot's own by its id", "?@.id == {{bot}}"),
                false => ("read them all", "*"),
            };
            let path = format!("${}[{items}]{}", list.before, list.after);
            self.advice = Some(format!(
                "a pointer reads one fixed entry of a list; {purpose} with a JSONPath, such as \
                 reply = \"{path}\""
            ));
        }
    }

    /// Reports what it found, if the session's requests did go wrong.
    pub(crate) fn close(
        &mut self,
        requests: &RequestTracker,
        rule: &ReplyRule,
        cx: &mut Context<'_>,
    ) {
        if let Some(sample) = self
            .skipping_reply
            .take()
            .filter(|_| requests.has_skipped())
        {
            cx.explain(&rule.counters.timed_out, sample);
        }
        let is_amiss =
            self.has_had_early_reply || requests.has_skipped() || !requests.has_had_reply();
        if is_amiss && self.advice.is_some() {
            count_session(SESSIONS_MISREAD, &rule.metrics[0], self.advice.take(), cx);
        }
    }
}

pub(crate) fn count_session(
    family: &str,
    metric: &str,
    detail: Option<String>,
    cx: &mut Context<'_>,
) {
    let counter = member(family, metric);
    cx.count(&counter, 1);
    if let Some(detail) = detail {
        cx.explain(&counter, detail);
    }
}
