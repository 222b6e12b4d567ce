//! Findings about bots that the server dropped, ignored or turned away.

use lagswarm_metrics::names::{
    BOTS_DROPPED, BOTS_IGNORED, BOTS_JOINED, BOTS_STARTED, CONNECT_FAILURES, DISCONNECTS,
    LOCAL_FAILURES, REJOINS,
};
use lagswarm_metrics::{DisconnectReason, catalogue, saturating_sum};

use super::evidence::Evidence;
use super::finding::Findings;
use super::outcome::FailureSource;
use super::requests;
use crate::analysis::totals::RunTotals;
use crate::format::{count, counted};

/// The causes of a failed connection which show that a server was there and rejected it.
const REJECTIONS: [&str; 3] = ["rejected", "reset", "login"];
const MAX_CAUSES_NAMED: usize = 4;

/// Every connection that the server ended is a dropped bot, or one that it closed before letting
/// the bot in.
pub(super) fn judge_closed(run: Evidence<'_>, findings: &mut Findings) {
    let totals = run.totals;
    let (dropped, early) = (totals.counter(BOTS_DROPPED), closed_early(totals));
    // A bot that comes back can be dropped again.
    let noun = match totals.counter(REJOINS) {
        0 => "bot",
        _ => "connection",
    };
    let [bots, connections] = [counted(dropped, noun), counted(early, "connection")];
    let what = match (dropped, early) {
        (0, 0) => return,
        (_, 0) => format!("dropped {bots}"),
        (0, _) => format!("turned away {connections}"),
        _ => format!("dropped {bots} and turned away {connections}"),
    };
    let reasons = totals.overall.family(DISCONNECTS);
    let advice = match reasons.first().and_then(|reason| reason.0.parse().ok()) {
        Some(DisconnectReason::ServerFull) => {
            "raise the server's limit on connections, or use fewer --bots"
        }
        _ => "look in the server's log for a crash or a limit; --dry-run shows one bot's messages",
    };
    let text = format!("the server {what}{}", causes(totals, DISCONNECTS, &reasons));
    findings.fail(FailureSource::Server, text, advice);
}

fn closed_early(totals: &RunTotals) -> u64 {
    (totals.counter(DISCONNECTS)).saturating_sub(totals.counter(BOTS_DROPPED))
}

pub(super) fn judge_ignored(run: Evidence<'_>, findings: &mut Findings) {
    let totals = run.totals;
    // A bot that was turned away after it had connected is in this counter too.
    let early = closed_early(totals);
    let ignored = totals.counter(BOTS_IGNORED).saturating_sub(early);
    if ignored > 0 && !requests::explain_ignored_bots(totals) {
        let why = totals.causes.get(BOTS_IGNORED).filter(|_| early == 0);
        let why = why.map_or("it never let them in, or fell silent", String::as_str);
        findings.fail(
            FailureSource::Server,
            format!("the server ignored {}: {why}", counted(ignored, "bot")),
            "see what it answers with --dry-run; if it is only slow, raise connection.join_timeout or silence_timeout",
        );
    }
}

pub(super) fn judge_refused(run: Evidence<'_>, findings: &mut Findings) {
    let totals = run.totals;
    let [started, joined, refused] =
        [BOTS_STARTED, BOTS_JOINED, CONNECT_FAILURES].map(|name| totals.counter(name));
    let lost = saturating_sum([BOTS_DROPPED, BOTS_IGNORED, DISCONNECTS].map(|n| totals.counter(n)));
    let failures = totals.overall.family(CONNECT_FAILURES);
    let causes = causes(totals, CONNECT_FAILURES, &failures);
    let is_rejection = |cause: &str| REJECTIONS.iter().any(|word| cause.contains(word));
    let was_rejected = failures.iter().any(|failure| is_rejection(failure.0));
    let (is_enet, timeouts) = (
        run.info.is_enet,
        catalogue::member(CONNECT_FAILURES, "timeout"),
    );
    if refused == 0 {
        if run.completed && joined < started && lost == 0 && totals.counter(LOCAL_FAILURES) == 0 {
            let (absent, started) = (count(started - joined), counted(started, "bot"));
            let text = format!("{absent} of {started} never joined: their time ran out first");
            findings.warn(text, "use a longer --duration, or longer stages");
        }
    } else if was_rejected || joined > 0 || lost > 0 {
        let text = format!("the server turned away {}", counted(refused, "connection"));
        let advice = match joined {
            1.. if is_enet && totals.counter(&timeouts) == refused && lost == 0 => {
                "other bots got in, so the server is full, or too busy to answer; raise its limit on peers, or use fewer --bots"
            }
            0 => "check the target's path, and the token, headers and login in the scenario",
            _ => {
                "check that the server stayed up, and its limits on connections; a longer --ramp spreads them out"
            }
        };
        findings.fail(FailureSource::Server, text + &causes, advice);
    } else {
        let advice = match is_enet
            && totals.counter(&catalogue::member(CONNECT_FAILURES, "refused")) == 0
        {
            true => {
                "no bot got in, so check that `connection.checksum` and `connection.compression` are as on the server, and the address and port in --target"
            }
            false => "check that the server is running, and the address and port in --target",
        };
        findings.fail(
            FailureSource::Setup,
            format!("the target could not be reached{causes}"),
            advice,
        );
    }
}

/// A family's largest members, each with its first explanation: `: 3 reset (peer reset), 1 closed`.
pub(super) fn causes(totals: &RunTotals, family: &str, members: &[(&str, u64)]) -> String {
    let (named, rest) = members.split_at(members.len().min(MAX_CAUSES_NAMED));
    let mut text = String::new();
    for &(name, times) in named {
        let separator = if text.is_empty() { ':' } else { ',' };
        text += &format!("{separator} {} {name}", count(times));
        if let Some(cause) = totals.causes.get(&catalogue::member(family, name)) {
            text += &format!(" ({cause})");
        }
    }
    if let others @ 1.. = saturating_sum(rest.iter().map(|member| member.1)) {
        text += &format!(", {} for other reasons", count(others));
    }
    text
}
