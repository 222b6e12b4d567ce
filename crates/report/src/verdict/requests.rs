//! Findings about requests and replies: what went unanswered, and what could not be read.

mod replies;

use std::collections::BTreeSet;

use lagswarm_metrics::catalogue::member;
use lagswarm_metrics::names::{
    BOTS_IGNORED, BOTS_JOINED, DISCONNECTS, JOIN_TIME, LINK_DELAY, MESSAGES_SKIPPED,
    MESSAGES_UNREADABLE, REJOINS, REPLIES_LATE, REPLY, REQUESTS_ANSWERED, REQUESTS_DROPPED,
    REQUESTS_IN_SILENCE, REQUESTS_SENT, REQUESTS_TIMED_OUT, SESSIONS_MISREAD, SESSIONS_SILENT,
    SESSIONS_UNMATCHED, SNAPSHOT_GAP, SNAPSHOTS,
};
use lagswarm_metrics::saturating_sum;

use super::evidence::Evidence;
use super::finding::Findings;
use super::outcome::FailureSource;
use crate::analysis::totals::RunTotals;
use crate::format::{count, counted, percent};

/// Unanswered runs at the ends of sessions are silence if random loss is less likely than this to
/// cause them.
const MAX_CHANCE: f64 = 1e-4;
/// A server or a link that takes this long can outlast a leaving bot's wait.
const SLOW_NS: f64 = 1.5e9;
const MAX_NAMED: usize = 3;
const UNREADABLE_ADVICE: &str =
    "messages must fit `driver.encoding` and `driver.framing`; --dry-run shows them all";

/// Something that bots wait for: the replies to one send, snapshots, or the answer to a join step.
struct Awaited<'a> {
    /// The send's name, if it is a reply.
    send: Option<&'a str>,
    metric: String,
    /// What findings call it.
    label: String,
    /// How many came in the whole run.
    matched: u64,
}

/// Sorts what bots wait for into what never came, what stopped coming, and the rest.
fn classify(totals: &RunTotals) -> [Vec<Awaited<'_>>; 3] {
    let (mut never, others): (Vec<_>, Vec<_>) = awaited(totals)
        .into_iter()
        .partition(|it| it.matched == 0 && of(totals, SESSIONS_UNMATCHED, &it.metric) > 0);
    let (stopped, answered): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|it| has_stopped(totals, it));
    let [joined, ignored, cut, unreadable] =
        [BOTS_JOINED, BOTS_IGNORED, DISCONNECTS, MESSAGES_UNREADABLE].map(|it| totals.counter(it));
    let has_heard = unreadable > 0 || of(totals, SESSIONS_UNMATCHED, JOIN_TIME) > 0;
    // A server that ended the connections has given its own reason.
    if joined == 0 && ignored > 0 && cut == 0 && has_heard {
        never.push(Awaited {
            send: None,
            metric: JOIN_TIME.into(),
            label: "the join".into(),
            matched: 0,
        });
    }
    [never, stopped, answered]
}

/// Whether these findings cover every ignored bot. The engine sees the same silence, but cannot say
/// what went unanswered, or why.
pub(super) fn explain_ignored_bots(totals: &RunTotals) -> bool {
    let [never, stopped, _] = classify(totals);
    let silent = never.iter().chain(&stopped).map(|it| match &*it.metric {
        JOIN_TIME => u64::MAX,
        metric => of(totals, SESSIONS_SILENT, metric),
    });
    silent.max() >= Some(totals.counter(BOTS_IGNORED))
}

pub(super) fn judge(run: Evidence<'_>, findings: &mut Findings) {
    let totals = run.totals;
    let [never, stopped, answered] = classify(totals);
    let blamed_reading = judge_unmatched(totals, &never, findings);
    judge_stopped(totals, &stopped, findings);
    judge_losses(totals, &answered, blamed_reading, findings);
    replies::judge(totals, &answered, findings);
    if let times @ 1.. = totals.counter(MESSAGES_SKIPPED) {
        let messages = counted(times, "message");
        let text = format!("bots skipped {messages} because a value had not been captured");
        findings.warn(text, "check the `capture` pointers against a --dry-run");
    }
}

fn awaited(totals: &RunTotals) -> Vec<Awaited<'_>> {
    let families = [REQUESTS_SENT, REQUESTS_TIMED_OUT].map(|it| totals.overall.family(it));
    let sends: BTreeSet<_> = families.iter().flatten().map(|send| send.0).collect();
    let replies = sends.into_iter().map(|send| Awaited {
        send: Some(send),
        metric: member(REPLY, send),
        label: format!("`{send}`"),
        matched: saturating_sum([REQUESTS_ANSWERED, REPLIES_LATE].map(|it| of(totals, it, send))),
    });
    let snapshots = Awaited {
        send: None,
        metric: SNAPSHOT_GAP.into(),
        label: "`driver.snapshot`".into(),
        matched: totals.counter(SNAPSHOTS),
    };
    replies.chain([snapshots]).collect()
}

/// Reports what never came for any bot. Returns whether it blamed the unreadable messages.
fn judge_unmatched(totals: &RunTotals, never: &[Awaited<'_>], findings: &mut Findings) -> bool {
    if never.is_empty() {
        return false;
    }
    let what = list(never.iter().map(|it| it.label.clone()));
    let sample = (never.iter()).find_map(|it| cause(totals, SESSIONS_UNMATCHED, &it.metric));
    let unreadable = totals.counter(MESSAGES_UNREADABLE);
    if unreadable > 0 && (sample.is_none() || is_often_unreadable(totals)) {
        let text = unreadable_text(totals, &format!(", so nothing matched {what}"));
        findings.fail(FailureSource::Scenario, text, unreadable_advice(totals));
        return true;
    }
    match sample {
        Some(sample) => findings.fail(
            FailureSource::Scenario,
            format!("no message matched {what}; {sample}"),
            misread(totals, never.iter().filter_map(|it| it.send)).unwrap_or(
                "compare the scenario's pointers and conditions with that message; `reply` must \
                 point at the message's `id`, by default the bare {{seq}}. --dry-run shows every \
                 message",
            ),
        ),
        None => findings.fail(
            FailureSource::Server,
            format!("the server sent nothing for {what}, to any bot"),
            "check with --dry-run that bots send what the server expects, and read its log; if it \
             is only slow, raise `connection.drain`",
        ),
    }
    false
}

/// Whether the server had stopped sending something to bots, as against losing a few requests.
fn has_stopped(totals: &RunTotals, awaited: &Awaited<'_>) -> bool {
    let (sessions, silent) = (sessions(totals), silent_sessions(totals, awaited));
    // A link that resends again and again can hold a few bots' messages beyond its allowance.
    let is_link_slow = totals.percentile(LINK_DELAY, 100.0) > Some(SLOW_NS);
    if silent == 0 || is_link_slow && silent < totals.counter(BOTS_JOINED).div_ceil(2) {
        return false;
    }
    let Some(send) = awaited.send else {
        return true;
    };
    let [sent, timed_out, late, in_silence] = [
        REQUESTS_SENT,
        REQUESTS_TIMED_OUT,
        REPLIES_LATE,
        REQUESTS_IN_SILENCE,
    ]
    .map(|family| of(totals, family, send) as f64);
    let sent = sent - of(totals, REQUESTS_DROPPED, send) as f64;
    // The share that was lost before the silences. A little is added so that it is never 0.
    let loss =
        ((timed_out - late - in_silence).max(0.0) + 0.1) / ((sent - in_silence).max(0.0) + 1.0);
    // There are so many ways to choose the sessions, and to share the requests out among them.
    let silent = silent as f64;
    let ways = ln_choose(sessions as f64, silent) + ln_choose(in_silence - 1.0, silent - 1.0);
    in_silence > 1.0 && ways + in_silence * loss.ln() < MAX_CHANCE.ln()
}

/// An upper bound on the logarithm of the number of ways to choose `some` of `all`.
fn ln_choose(all: f64, some: f64) -> f64 {
    let parts = [some, all - some].into_iter().filter(|&part| part > 0.0);
    parts.map(|part| part * (all / part).ln().max(0.0)).sum()
}

/// A short session may end before a slow server's first answer, and that is no silence.
fn silent_sessions(totals: &RunTotals, awaited: &Awaited<'_>) -> u64 {
    let [silent, unmatched] =
        [SESSIONS_SILENT, SESSIONS_UNMATCHED].map(|family| of(totals, family, &awaited.metric));
    match totals.percentile(&awaited.metric, 99.0) > Some(SLOW_NS) {
        true => silent.saturating_sub(unmatched),
        false => silent,
    }
}

fn judge_stopped(totals: &RunTotals, stopped: &[Awaited<'_>], findings: &mut Findings) {
    let Some(worst) = stopped.iter().max_by_key(|it| silent_sessions(totals, it)) else {
        return;
    };
    let (sends, snapshots): (Vec<_>, Vec<_>) = stopped.iter().partition(|it| it.send.is_some());
    let answering = (!sends.is_empty()).then(|| {
        format!(
            "answering {}",
            list(sends.iter().map(|it| it.label.clone()))
        )
    });
    let sending = snapshots.first().map(|_| "sending snapshots".into());
    let what = list(answering.into_iter().chain(sending));
    let when = cause(totals, SESSIONS_SILENT, &worst.metric).unwrap_or("before the end");
    let noun = if totals.counter(REJOINS) > 0 {
        "session"
    } else {
        "bot"
    };
    let (some, all) = (
        count(silent_sessions(totals, worst)),
        counted(sessions(totals), noun),
    );
    findings.fail(
        FailureSource::Server,
        format!("the server stopped {what} {when}, for {some} of {all}"),
        "read the server's log from that time; if it only stalled, raise `connection.drain` to \
         measure for how long",
    );
}

/// Warns of unanswered requests and of unreadable messages, together if one may explain the other.
fn judge_losses(
    totals: &RunTotals,
    answered: &[Awaited<'_>],
    blamed_reading: bool,
    findings: &mut Findings,
) {
    let lost =
        |send| of(totals, REQUESTS_TIMED_OUT, send).saturating_sub(of(totals, REPLIES_LATE, send));
    let sends = answered.iter().filter_map(|it| it.send);
    let lossy: Vec<_> = sends.filter(|send| lost(send) > 0).collect();
    let shares = list(lossy.iter().map(|send| {
        let sent =
            of(totals, REQUESTS_SENT, send).saturating_sub(of(totals, REQUESTS_DROPPED, send));
        let sent = sent.max(lost(send));
        format!("{} of `{send}`", percent(lost(send) as f64 / sent as f64))
    }));
    if totals.counter(MESSAGES_UNREADABLE) > 0 && !blamed_reading {
        if !lossy.is_empty() && is_often_unreadable(totals) {
            let text = unreadable_text(totals, &format!(", and {shares} went unanswered"));
            return findings.warn(text, unreadable_advice(totals));
        }
        findings.warn(unreadable_text(totals, ""), unreadable_advice(totals));
    }
    if !lossy.is_empty() {
        let requests = counted(
            saturating_sum(lossy.iter().map(|send| lost(send))),
            "request",
        );
        let sample = (lossy.iter()).find_map(|send| cause(totals, REQUESTS_TIMED_OUT, send));
        let sample = sample.map_or(String::new(), |it| format!("; a reply that came was {it}"));
        findings.warn(
            format!("{shares} went unanswered: {requests} timed out{sample}"),
            misread(totals, lossy.iter().copied()).unwrap_or(
                "a pointer finds one reply in a message, and a JSONPath such as $[*].n all; a reply \
                 answers earlier requests only with `cumulative`. To fail on losses, add the \
                 threshold `requests_timed_out == 0`",
            ),
        );
    }
    let unheard = answered.iter().filter(|it| it.matched == 0);
    let unheard: Vec<_> = unheard
        .filter(|it| it.send.is_some_and(|send| lost(send) == 0))
        .collect();
    if !unheard.is_empty() && totals.counter(DISCONNECTS) == 0 {
        let what = list(unheard.iter().map(|it| it.label.clone()));
        let text = format!("the run ended before any reply to {what} came");
        findings.warn(text, "raise --duration or `connection.drain`");
    }
}

/// The setting that the driver suggests for one of these sends, from the messages that it saw.
fn misread<'a>(totals: &RunTotals, sends: impl IntoIterator<Item = &'a str>) -> Option<&str> {
    (sends.into_iter()).find_map(|send| cause(totals, SESSIONS_MISREAD, &member(REPLY, send)))
}

fn unreadable_advice(totals: &RunTotals) -> &str {
    cause(totals, SESSIONS_MISREAD, MESSAGES_UNREADABLE).unwrap_or(UNREADABLE_ADVICE)
}

fn unreadable_text(totals: &RunTotals, effect: &str) -> String {
    let messages = counted(totals.counter(MESSAGES_UNREADABLE), "message");
    let why = totals.causes.get(MESSAGES_UNREADABLE);
    let why = why.map_or(String::new(), |why| format!(": {why}"));
    format!("{messages} from the server could not be read{effect}{why}")
}

/// One unreadable message for each session may be only a greeting.
fn is_often_unreadable(totals: &RunTotals) -> bool {
    totals.counter(MESSAGES_UNREADABLE) > sessions(totals)
}

fn sessions(totals: &RunTotals) -> u64 {
    saturating_sum([BOTS_JOINED, REJOINS].map(|name| totals.counter(name)))
}

fn of(totals: &RunTotals, family: &str, name: &str) -> u64 {
    totals.overall.counter(&member(family, name))
}

fn cause<'a>(totals: &'a RunTotals, family: &str, name: &str) -> Option<&'a str> {
    totals.causes.get(&member(family, name)).map(String::as_str)
}

/// `a`, `a and b`, `a, b, c and 2 more`.
fn list(items: impl Iterator<Item = String>) -> String {
    let mut items: Vec<_> = items.collect();
    if items.len() > MAX_NAMED + 1 {
        let more = items.split_off(MAX_NAMED).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::FailureSource::{self, Scenario, Server};
    use crate::testing::{assert_has, info, judge, second};

    /// Asserts that a run of ten bots with these counters has just this one failure or warning.
    #[track_caller]
    fn finds(counters: &[(&str, u64, &str)], source: Option<FailureSource>, text: &str) {
        let mut run = second(0);
        for &(name, total, cause) in counters {
            run = run.count("lan", name, total);
            run.0
                .causes
                .extend((!cause.is_empty()).then(|| (name.into(), cause.into())));
        }
        let report = judge(info(&[]), [run]);
        let found = report.reasons().len() + report.warnings().len();
        assert_eq!(found, 1, "{:?}", report.findings());
        assert_eq!(report.findings()[0].source(), source);
        assert_has(&report.findings()[0].text, text);
    }

    /// Of 40 requests for each bot, `lost` time out, and `silent` bots end with `run` of those each.
    fn moves(
        bots: u64,
        lost: u64,
        silent: u64,
        run: u64,
    ) -> Vec<(&'static str, u64, &'static str)> {
        vec![
            ("bots_joined", bots, ""),
            ("requests_sent.move", bots * 40, ""),
            ("requests_answered.move", bots * 40 - lost, ""),
            ("requests_timed_out.move", lost, ""),
            ("sessions_silent.reply.move", silent, "after 1 s"),
            ("requests_in_silence.move", silent * run, ""),
        ]
    }

    #[test]
    fn silence_is_told_from_loss() {
        let stopped = "the server stopped answering `move` after 1 s, for";
        finds(
            &moves(10, 300, 10, 30),
            Some(Server),
            &format!("{stopped} 10 of 10 bots"),
        );
        finds(&moves(10, 10, 10, 1), Some(Server), stopped);
        finds(
            &moves(1000, 10_200, 10, 30),
            Some(Server),
            "10 of 1,000 bots",
        );
        finds(
            &moves(1000, 10_000, 3, 6),
            None,
            "25.0% of `move` went unanswered",
        );
        finds(&moves(10, 1, 1, 1), None, "1 request timed out");
        let snapshots = [
            ("snapshots", 9, ""),
            ("sessions_silent.snapshot_gap", 10, "after 3 s"),
        ];
        finds(
            &snapshots,
            Some(Server),
            "stopped sending snapshots after 3 s",
        );
    }

    #[test]
    fn what_never_matched_is_the_scenario_s_fault_if_anything_came() {
        let never = |sample, more| {
            let unmatched = ("sessions_unmatched.reply.move", 10, sample);
            [
                moves(10, 400, 10, 40),
                vec![unmatched, ("bots_ignored", 10, ""), more],
            ]
            .concat()
        };
        let (sample, nothing) = ("the server sent {}", ("other", 0, ""));
        finds(
            &never(sample, nothing),
            Some(Scenario),
            "matched `move`; the server sent {}",
        );
        finds(
            &never("", nothing),
            Some(Server),
            "the server sent nothing for `move`",
        );
        let unreadable = ("messages_unreadable", 400, "trailing characters");
        let text = "could not be read, so nothing matched `move`: trailing characters";
        finds(&never("", unreadable), Some(Scenario), text);
        let join = ("sessions_unmatched.join_time", 10, sample);
        let unjoined = [("bots_joined", 0, ""), ("bots_ignored", 10, ""), join];
        finds(&unjoined, Some(Scenario), "no message matched the join");
    }

    #[test]
    fn the_driver_s_suggestion_becomes_the_advice() {
        for (counter, suggestion) in [
            ("requests_timed_out.move", "sessions_misread.reply.move"),
            ("replies_early.move", "sessions_misread.reply.move"),
            (
                "messages_unreadable",
                "sessions_misread.messages_unreadable",
            ),
        ] {
            let run = (second(0)
                .count("lan", "requests_answered.move", 9)
                .count("lan", counter, 1))
            .with(|it| _ = it.causes.insert(suggestion.into(), "try this".into()));
            assert_eq!(judge(info(&[]), [run]).findings()[0].advice, "try this");
        }
    }

    #[test]
    fn what_spoils_some_replies_is_a_warning() {
        let lines = [
            moves(10, 100, 0, 0),
            vec![("messages_unreadable", 50, "why")],
        ]
        .concat();
        finds(
            &lines,
            None,
            "could not be read, and 25.0% of `move` went unanswered: why",
        );
        finds(
            &[("replies_early.move", 5, "{}")],
            None,
            "faster than the link allows",
        );
    }
}
