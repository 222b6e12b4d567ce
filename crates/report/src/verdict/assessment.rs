//! The rules that give a run its outcome, its reasons and its warnings.

use lagswarm_metrics::names::{
    BOTS_DROPPED, BOTS_IGNORED, BOTS_JOINED, BOTS_STARTED, CONNECT_FAILURES, DISCONNECTS,
    GENERATOR_LAG, INPUTS_SCHEDULED, INPUTS_SENT, LOCAL_FAILURES, NAMES_OVER_LIMIT, REJOINS,
};
use lagswarm_metrics::{catalogue, saturating_sum};

use super::evidence::Evidence;
use super::finding::Findings;
use super::outcome::{FailureSource, RunOutcome};
use super::{hits, requests, ticks};
use crate::analysis::totals::RunTotals;
use crate::format::{self, count, counted, percent, round_time, time};
use crate::info::RunInfo;
use crate::store::run_end::RunEnd;
use crate::threshold::monitor::ThresholdResult;

/// The causes of a failed connection which show that a server was there and rejected it.
const REJECTIONS: [&str; 3] = ["rejected", "reset", "login"];
const MAX_CAUSES_NAMED: usize = 4;
const NOTABLE_SEND_RATE: f64 = 0.99;
const SIGINT: i32 = 2;
const SIGTERM: i32 = 15;

/// The reasons and warnings from which a run's outcome follows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Assessment {
    pub(crate) findings: Findings,
    signal: Option<i32>,
}

impl Assessment {
    pub(crate) fn of(
        info: &RunInfo,
        totals: &RunTotals,
        judged: &[ThresholdResult],
        endings: &[RunEnd],
    ) -> Self {
        let mut assessment = Self::default();
        let elapsed = format::micros(totals.elapsed_us);
        for ending in endings {
            assessment.note_ending(ending, &elapsed);
        }
        let completed = assessment.verdict() == RunOutcome::Passed;
        assessment.judge_server(totals, completed);
        assessment.judge_swarm(info, totals);
        assessment.judge_ramp(info, totals, judged);
        let is_empty = totals.measured_us == 0 || totals.counter(BOTS_JOINED) == 0;
        if is_empty && assessment.verdict() == RunOutcome::Passed {
            assessment.blame(FailureSource::Setup, "nothing was measured".into());
        }
        for ThresholdResult { text, finding, .. } in judged.iter().filter(|judged| !judged.passed) {
            let text = format!("threshold `{text}` failed: {finding}");
            assessment.blame(FailureSource::Threshold, text);
        }
        assessment.warn(totals, completed);
        let run = Evidence {
            info,
            totals,
            completed,
        };
        for judge in [ticks::judge, requests::judge, hits::judge] {
            judge(run, &mut assessment.findings);
        }
        ticks::judge_rate(run, &mut assessment.findings);
        if info.thresholds.is_empty() {
            let text = "this run had no thresholds, so nothing was asked of the server's speed";
            assessment.findings.note(text, "");
        }
        assessment
    }

    pub(crate) fn blame(&mut self, blame: FailureSource, text: String) {
        self.findings.fail(blame, text, "");
    }

    pub(crate) fn verdict(&self) -> RunOutcome {
        let worst = self.findings.sources().next();
        worst.map_or(RunOutcome::Passed, FailureSource::verdict)
    }

    pub(crate) fn exit_code(&self) -> u8 {
        let signal = match self.verdict() {
            RunOutcome::Interrupted if self.signal == Some(SIGTERM) => SIGTERM,
            RunOutcome::Interrupted => SIGINT,
            _ => 0,
        };
        self.verdict().exit_code() + signal as u8
    }

    fn note_ending(&mut self, ending: &RunEnd, elapsed: &str) {
        match ending.clone() {
            RunEnd::Warning(text) => self.findings.warn(text, ""),
            RunEnd::Completed => {}
            RunEnd::Interrupted { signal } => {
                self.signal = Some(signal);
                let name = match signal {
                    SIGTERM => "SIGTERM",
                    _ => "Ctrl-C",
                };
                let text = format!("interrupted by {name} after {elapsed}");
                self.blame(FailureSource::Signal, text);
            }
            RunEnd::Unclosed => {
                let text = "the run was killed, ran out of disk or is still going";
                self.blame(
                    FailureSource::Signal,
                    format!("{text}; {elapsed} were recovered"),
                );
            }
            RunEnd::Failed(why) => self.blame(FailureSource::Server, why),
            RunEnd::Invalid(why) => self.blame(FailureSource::Setup, why),
            RunEnd::Aborted(why) => {
                self.blame(FailureSource::Threshold, format!("stopped early: {why}"))
            }
        }
    }

    fn judge_server(&mut self, totals: &RunTotals, completed: bool) {
        let [started, joined, dropped, ignored] =
            [BOTS_STARTED, BOTS_JOINED, BOTS_DROPPED, BOTS_IGNORED].map(|n| totals.counter(n));
        let [refused, local] = [CONNECT_FAILURES, LOCAL_FAILURES].map(|name| totals.counter(name));
        if dropped > 0 {
            // A bot that comes back can be dropped again.
            let rejoined = totals.counter(REJOINS) > 0;
            let noun = if rejoined { "connection" } else { "bot" };
            let text = format!("the server dropped {}", counted(dropped, noun));
            self.blame(FailureSource::Server, text + &causes(totals, DISCONNECTS));
        }
        if ignored > 0 {
            let why = totals.causes.get(BOTS_IGNORED);
            let why = why.map_or("it never let them in, or fell silent", String::as_str);
            let text = format!("the server ignored {}", counted(ignored, "bot"));
            self.blame(FailureSource::Server, format!("{text}: {why}"));
        }
        if refused > 0 {
            let failures = totals.overall.family(CONNECT_FAILURES);
            let is_rejection = |cause: &str| REJECTIONS.iter().any(|word| cause.contains(word));
            let was_rejected = failures.iter().any(|failure| is_rejection(failure.0));
            let causes = causes(totals, CONNECT_FAILURES);
            if was_rejected || saturating_sum([joined, dropped, ignored]) > 0 {
                let text = format!("the server turned away {}", counted(refused, "connection"));
                self.blame(FailureSource::Server, text + &causes);
            } else if self
                .findings
                .sources()
                .all(|source| source != FailureSource::Setup)
            {
                // A swarm that gave up on the target has given this reason already.
                let text = format!("the target could not be reached{causes}");
                self.blame(FailureSource::Setup, text);
            }
        }
        if completed && joined < started && saturating_sum([dropped, ignored, refused, local]) == 0
        {
            let (absent, started) = (count(started - joined), counted(started, "bot"));
            let text = format!("{absent} of {started} never joined: their time ran out first");
            self.findings.warn(text, "");
        }
    }

    fn judge_swarm(&mut self, info: &RunInfo, totals: &RunTotals) {
        let local = totals.counter(LOCAL_FAILURES);
        if local > 0 {
            let failed = counted(local, "connection");
            let text = format!("this machine, not the server, failed {failed}");
            self.blame(FailureSource::Swarm, text + &causes(totals, LOCAL_FAILURES));
        }
        let lag = totals.percentile(GENERATOR_LAG, 99.0);
        let Some(lag) = lag.filter(|_| !info.is_virtual) else {
            return;
        };
        let [warn, invalid] =
            [info.lag_limits.warn, info.lag_limits.invalid].map(|l| l.as_nanos() as f64);
        let over = |limit| {
            format!(
                "{GENERATOR_LAG} p99 is {}, over {}",
                time(lag),
                round_time(limit)
            )
        };
        if lag > invalid {
            let remedy = "use fewer bots, more cores or --shard";
            let text = format!("the swarm could not keep up: {}; {remedy}", over(invalid));
            self.blame(FailureSource::Swarm, text);
        } else if lag > warn {
            let text = "the swarm ran late, and latencies include that";
            self.findings.warn(format!("{text}: {}", over(warn)), "");
        }
    }

    /// Lag in the ramp affects only the metrics that time a bot's joining.
    fn judge_ramp(&mut self, info: &RunInfo, totals: &RunTotals, judged: &[ThresholdResult]) {
        let limit = info.lag_limits.invalid.as_nanos() as f64;
        let Some(lag) = totals.ramp_lag.percentile(99.0).filter(|&lag| lag > limit) else {
            return;
        };
        let text = format!(
            "the swarm ran late in the ramp, and join times include that: its lag p99 \
             was {}; use a longer ramp",
            time(lag)
        );
        let mut excesses = judged.iter().filter_map(|judged| judged.joining_excess_ms);
        if excesses.any(|excess| Some(excess * 1e6) <= totals.ramp_lag.max()) {
            self.blame(FailureSource::Swarm, text);
        } else {
            self.findings.warn(text, "");
        }
    }

    fn warn(&mut self, totals: &RunTotals, completed: bool) {
        let sent = totals.share(INPUTS_SENT, INPUTS_SCHEDULED);
        if let Some(rate) = sent.filter(|&rate| rate < NOTABLE_SEND_RATE && completed) {
            let sent = percent(rate);
            self.findings
                .warn(format!("only {sent} of the scheduled inputs were sent"), "");
        }
        if let times @ 1.. = totals.counter(NAMES_OVER_LIMIT) {
            let what = "measurements were left out because there were too many names";
            self.findings.warn(format!("{} {what}", count(times)), "");
        }
    }
}

/// A family's largest members, each with its first explanation: `: 3 reset (peer reset), 1 closed`.
fn causes(totals: &RunTotals, family: &str) -> String {
    let members = totals.overall.family(family);
    let mut text = String::new();
    for (name, times) in members.into_iter().take(MAX_CAUSES_NAMED) {
        let separator = if text.is_empty() { ':' } else { ',' };
        text += &format!("{separator} {} {name}", count(times));
        if let Some(cause) = totals.causes.get(&catalogue::member(family, name)) {
            text += &format!(" ({cause})");
        }
    }
    text
}
