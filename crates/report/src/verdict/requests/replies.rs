//! Findings about the replies that did come: late, impossibly early, failed, or read only in part.

use lagswarm_metrics::Samples;
use lagswarm_metrics::names::{
    ATTACHMENTS_SKIPPED, LINK_DELAY, REPLIES_EARLY, REPLIES_FAILED, REPLIES_LATE,
};

use super::{Awaited, cause, list, misread, of};
use crate::analysis::totals::RunTotals;
use crate::format::counted;
use crate::verdict::finding::Findings;

const OWN_REPLY_ADVICE: &str = "`reply` or `expect` probably matches a message for another player or \
                                request; pick the bot's own, as in $.players[?@.id == {{bot}}].last";
/// With this many samples of `link_delay`, their spread is known.
const MIN_LINK_SAMPLES: u64 = 200;
/// Leaves room for the rounding of histograms and timers.
const LINK_FLOOR_SHARE: f64 = 0.95;

pub(super) fn judge(totals: &RunTotals, answered: &[Awaited<'_>], findings: &mut Findings) {
    judge_timing(totals, findings);
    judge_speed(totals, answered, findings);
    judge_contents(totals, findings);
}

fn judge_timing(totals: &RunTotals, findings: &mut Findings) {
    let named = |family| {
        let sends = totals.overall.family(family);
        let names = list(sends.iter().map(|(send, _)| format!("`{send}`")));
        Some((
            sends.first()?.0,
            names,
            counted(totals.counter(family), "answer"),
        ))
    };
    if let Some((_, sends, answers)) = named(REPLIES_LATE) {
        findings.warn(
            format!("{answers} to {sends} came after the time-out; the latencies include them"),
            "if that delay is acceptable, raise `driver.timeout`",
        );
    }
    if let Some((send, sends, answers)) = named(REPLIES_EARLY) {
        let sample =
            cause(totals, REPLIES_EARLY, send).map_or(String::new(), |it| format!(": {it}"));
        findings.warn(
            format!(
                "{answers} to {sends} came faster than the link allows, before the request was \
                 sent, so the latencies are wrong{sample}"
            ),
            misread(totals, [send]).unwrap_or(OWN_REPLY_ADVICE),
        );
    }
}

/// Warns of replies that took less time than their bot's emulated link alone does.
fn judge_speed(totals: &RunTotals, answered: &[Awaited<'_>], findings: &mut Findings) {
    for awaited in answered {
        let Some(send) = awaited.send.filter(|it| of(totals, REPLIES_EARLY, it) == 0) else {
            continue;
        };
        let too_fast = totals
            .by_source
            .profiles
            .iter()
            .find_map(|(profile, measured)| {
                let link = measured.metric(LINK_DELAY)?;
                let (fastest, quickest_link) =
                    (measured.metric(&awaited.metric)?.min()?, link.min()?);
                (fastest < link_floor_ns(link)?).then_some((
                    profile,
                    fastest / 1e6,
                    quickest_link / 1e6,
                ))
            });
        if let Some((profile, fastest_ms, link_ms)) = too_fast {
            findings.warn(
                format!(
                    "an answer to `{send}` came faster than the link allows, so the latencies are \
                     wrong: {fastest_ms:.1} ms on `{profile}`, whose round trip took at least \
                     {link_ms:.1} ms"
                ),
                OWN_REPLY_ADVICE,
            );
        }
    }
}

/// A time that no round trip is under. The samples may have missed the quickest one, but jitter takes
/// at most half off a delay, and no more than it was seen to add.
fn link_floor_ns(link: &Samples) -> Option<f64> {
    let (least, most) = (link.min()?, link.max()?);
    let spread = if link.count() >= MIN_LINK_SAMPLES {
        most - least
    } else {
        least
    };
    Some(LINK_FLOOR_SHARE * (least - spread).max(least / 2.0))
}

/// Reports what came, but was not what it seemed or was not read in full.
fn judge_contents(totals: &RunTotals, findings: &mut Findings) {
    let example = |counter: &str| {
        (totals.causes.get(counter)).map_or(String::new(), |it| format!(", as in {it}"))
    };
    if let times @ 1.. = totals.counter(REPLIES_FAILED) {
        findings.warn(
            format!(
                "{} ended in an error{}",
                counted(times, "call"),
                example(REPLIES_FAILED)
            ),
            "the latencies include them; check the method's name and arguments, and to fail on \
             errors add the threshold `replies_failed == 0`",
        );
    }
    if let times @ 1.. = totals.counter(ATTACHMENTS_SKIPPED) {
        let attachments = counted(times, "binary attachment");
        findings.note(
            format!("bots did not look into {attachments}{}", example(ATTACHMENTS_SKIPPED)),
            "their events were read, with a placeholder for each; to read the bytes, write a driver in Rust",
        );
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{info, judge, second};

    #[test]
    fn an_answer_that_beats_the_link_is_a_warning() {
        for (reply_ms, slowest_link_ms, is_impossible) in [
            (80.0, 100.0, true),
            (100.0, 100.0, false),
            (80.0, 130.0, false),
            (40.0, 300.0, true),
        ] {
            let run = (second(0).count("4g", "requests_sent.move", 1))
                .count("4g", "requests_answered.move", 1)
                .sample("lan", "link_delay", 1.0, 500)
                .sample("4g", "link_delay", 100.0, 500)
                .sample("4g", "link_delay", slowest_link_ms, 5)
                .sample("4g", "reply.move", reply_ms, 1);
            let warnings = judge(info(&[]), [run]).warnings().concat();
            assert_eq!(
                warnings.contains("faster than the link"),
                is_impossible,
                "{warnings}"
            );
        }
    }
}
