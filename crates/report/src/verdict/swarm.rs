//! Findings about the swarm and its machine: whether they applied the load, and on time.

use lagswarm_metrics::catalogue::member;
use lagswarm_metrics::names::{GENERATOR_LAG, INPUTS_SCHEDULED, INPUTS_SENT, LOCAL_FAILURES};

use super::connections::causes;
use super::evidence::Evidence;
use super::finding::Findings;
use super::outcome::FailureSource;
use crate::analysis::lateness::{LateSeconds, Lateness};
use crate::analysis::totals::RunTotals;
use crate::format::{counted, percent, round_time, time};
use crate::vocabulary::Vocabulary;

const FELL_BEHIND: &str = "fell_behind";
const LINK_OUTAGE: &str = "link_outage";
const LINK_LOSS: &str = "link_loss";
const KERNEL_DROPS: &str = "kernel_drops";
const NOTABLE_SEND_RATE: f64 = 0.99;
/// A stall spoils a run if it is this long, and a quarter of the run or more.
const SPOILING_STALL_NS: f64 = 1e9;

/// A failure that late seconds can explain.
pub(super) struct ExcusedFailure {
    pub(super) text: String,
    pub(super) excuse: LateSeconds,
}

/// `is_server_at_fault` says that something failed in seconds that were on time. That verdict
/// stands, so lateness in other seconds is then only a warning.
pub(super) fn judge(
    run: Evidence<'_>,
    lateness: &Lateness,
    excused: &[ExcusedFailure],
    is_server_at_fault: bool,
    findings: &mut Findings,
) {
    let (totals, limits, late) = (run.totals, run.info.lag_limits, &lateness.late);
    let words = run.info.words();
    let (generator, was_late) = (words.generator, late.describe(words));
    let has_lost_bots = findings.sources().any(|it| it == FailureSource::Server);
    judge_local_failures(run, is_server_at_fault && has_lost_bots, findings);

    let lag = totals.percentile(GENERATOR_LAG, 99.0).unwrap_or(0.0);
    let [warn, invalid] = [limits.warn, limits.invalid].map(|limit| limit.as_nanos() as f64);
    let over = |limit| {
        format!(
            "{GENERATOR_LAG} p99 is {}, over {}",
            time(lag),
            round_time(limit)
        )
    };
    let held = match lateness.bots_on_time {
        0 => "it was late from the start".into(),
        bots => format!("it held {} on time", counted(bots.into(), words.client)),
    };
    let fell_behind = member(LOCAL_FAILURES, FELL_BEHIND);
    let mut spoil = |text: String, advice: &str, is_outweighed: bool| match is_outweighed {
        true => findings.warn(text, advice),
        false => findings.fail(FailureSource::Swarm, text, advice),
    };
    let is_mostly_late = lag > invalid && lateness.late_us >= totals.measured_us.div_ceil(2);
    let is_overloaded = is_mostly_late && late.lag_ns < SPOILING_STALL_NS
        || lag > invalid && lateness.late_us >= totals.measured_us;
    let when = late.load.map_or(String::new(), |_| format!("; {was_late}"));
    if gave_up(totals) {
        // The engine's explanation says how many bots it held.
        let why = totals.causes.get(&fell_behind).unwrap_or(&held);
        spoil(
            format!("the {generator} could not keep up: {why}{when}"),
            words.to_lessen_load,
            false,
        );
    } else if is_overloaded {
        let text = format!(
            "the {generator} could not keep up: {}; {held}{when}",
            over(invalid)
        );
        let was_ever_on_time = lateness.late_us < totals.measured_us;
        spoil(
            text,
            words.to_lessen_load,
            is_server_at_fault && was_ever_on_time,
        );
    } else if let [ExcusedFailure { text, excuse }, rest @ ..] = excused {
        let more = match rest.len() {
            0 => String::new(),
            more => format!(" (and {})", counted(more as u64, "other failure")),
        };
        let text = format!(
            "{}, which can explain why {text}{more}",
            excuse.describe(words)
        );
        spoil(text, advise(excuse, words), is_server_at_fault);
    } else if is_mostly_late
        || late.lag_ns >= SPOILING_STALL_NS.max(totals.elapsed_us as f64 * 1e3 / 4.0)
    {
        let text = format!("{was_late}, so much of the load was not applied");
        spoil(text, advise(late, words), is_server_at_fault);
    } else {
        if !late.is_empty() {
            findings.warn(
                format!("{was_late}, and latencies include that"),
                advise(late, words),
            );
        } else if lag > warn {
            let text = format!(
                "the {generator} ran late, and latencies include that: {}",
                over(warn)
            );
            findings.warn(text, words.to_lessen_load);
        } else if !lateness.busy.is_empty() {
            findings.note(lateness.busy.describe(words), advise(&lateness.busy, words));
        }
        let sent = totals.share(INPUTS_SENT, INPUTS_SCHEDULED);
        if let Some(rate) = sent.filter(|&rate| rate < NOTABLE_SEND_RATE && run.completed) {
            findings.warn(
                format!("only {} of the scheduled inputs were sent", percent(rate)),
                "see `inputs_lost` with --details: inputs are lost with a connection that ends",
            );
        }
    }
}

/// Whether the swarm fell so far behind that it ended the run.
pub(super) fn gave_up(totals: &RunTotals) -> bool {
    totals.overall.counter(&member(LOCAL_FAILURES, FELL_BEHIND)) > 0
}

fn advise(late: &LateSeconds, words: &Vocabulary) -> &'static str {
    if late.kernel_drops > 0 {
        words.to_stop_drops
    } else if late.load.is_some() {
        "stop the other work on this machine and run again, or give the server a machine of its own"
    } else if late.is_past_ramp {
        words.to_stop_pauses
    } else {
        "run again; if it recurs, use a longer --ramp"
    }
}

fn judge_local_failures(run: Evidence<'_>, has_server_failed: bool, findings: &mut Findings) {
    let words = run.info.words();
    let mut failures = run.totals.overall.family(LOCAL_FAILURES);
    failures.retain(|failure| failure.0 != FELL_BEHIND);
    let Some(&(commonest, _)) = failures.first() else {
        return;
    };
    let total = lagswarm_metrics::saturating_sum(failures.iter().map(|failure| failure.1));
    let failed = counted(total, "connection");
    let causes = causes(run.totals, LOCAL_FAILURES, &failures);
    // A server that has lost other bots too did not just tire of waiting for these.
    let are_all = |kinds: &[&str]| failures.iter().all(|failure| kinds.contains(&failure.0));
    if has_server_failed && are_all(&[LINK_OUTAGE, LINK_LOSS, KERNEL_DROPS]) {
        let when = match are_all(&[LINK_OUTAGE]) {
            true => "during an outage of the emulated link",
            false => "after datagrams were dropped on this machine",
        };
        let text = format!("{failed} more ended {when}{causes}");
        return findings.note(text, "deal with the server's failure first");
    }
    let advice = match commonest {
        "open_files" if run.info.is_proxy => "raise the limit with `ulimit -n`",
        _ if run.info.is_proxy => "mend that, or lower --max-clients",
        "open_files" => "raise the limit with `ulimit -n`, or use --shard",
        "ports" | "source_address" => "give --source more addresses that this machine has",
        LINK_OUTAGE => {
            "give the profile shorter outages, or let the server wait longer for a message"
        }
        LINK_LOSS => "give the profile less loss, or have bots repeat their messages sooner",
        KERNEL_DROPS => words.to_stop_drops,
        "stalled" => "run again; if it recurs, find what pauses this machine",
        "link_overflow" => "give the profile more bandwidth, or make the server send less",
        "compression" => "make `connection.compression` and the server agree",
        "memory" => words.to_lessen_load,
        _ => "run one bot with --dry-run to see what fails",
    };
    let text = format!("this machine, not the server, failed {failed}{causes}");
    findings.fail(FailureSource::Swarm, text, advice);
}
