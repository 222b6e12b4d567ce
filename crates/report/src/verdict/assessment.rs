//! Gathers a run's findings, and keeps what lateness can explain from counting against the server.

use lagswarm_metrics::names::{BOTS_JOINED, CONNECT_TIME, NAMES_OVER_LIMIT};

use super::evidence::Evidence;
use super::finding::{Finding, Findings};
use super::outcome::{FailureSource, RunOutcome};
use super::swarm::{self, ExcusedFailure};
use super::{connections, datagrams, hits, mapping, quake3, requests, ticks};
use crate::analysis::lateness::{LateSeconds, Lateness};
use crate::analysis::on_time::OnTimeTotals;
use crate::analysis::totals::RunTotals;
use crate::format::{self, count};
use crate::info::RunInfo;
use crate::store::run_end::RunEnd;
use crate::threshold::monitor::ThresholdResult;

const SIGINT: i32 = 2;
const SIGTERM: i32 = 15;

type Rule = fn(Evidence<'_>, &mut Findings);

/// The findings from which a run's outcome follows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Assessment {
    pub(crate) findings: Findings,
    /// Why the run did not reach its planned end.
    pub(crate) cut_short_by: Option<String>,
    signal: Option<i32>,
}

impl Assessment {
    pub(crate) fn of(
        info: &RunInfo,
        (totals, on_time): (&RunTotals, &OnTimeTotals),
        lateness: &Lateness,
        judged: &[ThresholdResult],
        endings: &[RunEnd],
    ) -> Self {
        let mut assessment = Self::default();
        let elapsed = format::micros(totals.elapsed_us);
        for ending in endings {
            assessment.note_ending(ending, &elapsed);
        }
        let run = Evidence {
            info,
            totals,
            completed: assessment.verdict() == RunOutcome::Passed,
        };
        let mut excused = Vec::new();
        let on_time = on_time.totals.as_ref().map(|it| (it, &on_time.left_out));
        for rule in [
            connections::judge_closed,
            connections::judge_ignored,
            connections::judge_refused,
        ] {
            excused.extend(assessment.apply(rule, run, on_time));
        }
        let findings = &mut assessment.findings;
        // Bots take their own stalls out of their waits, so late seconds do not excuse a silence.
        let mut of_requests = Findings::default();
        requests::judge(run, &mut of_requests);
        for finding in of_requests.0 {
            if finding.source().is_some() && datagrams::kernel_explains_silence(totals) {
                let (text, excuse) = (finding.text, lateness.dropping.clone());
                excused.push(ExcusedFailure { text, excuse });
            } else {
                keep(findings, finding);
            }
        }
        datagrams::judge(totals, &lateness.dropping, findings);
        // The bursts of a swarm that gave up make shots late and ticks overrun in any server.
        if !swarm::gave_up(totals) {
            ticks::judge(run, findings);
            quake3::judge(run, findings);
            if mapping::judge(run, findings) {
                hits::judge(run, findings);
            }
        }
        let has_failed = |findings: &Findings| {
            (findings.sources()).any(|source| source.verdict() == RunOutcome::Failed)
        };
        let mut is_server_at_fault = has_failed(findings);
        let is_empty = totals.measured_us == 0 || totals.counter(BOTS_JOINED) == 0;
        let mut threshold_findings = Findings::default();
        let (undecided, decided): (Vec<_>, Vec<_>) = judged.iter().partition(|it| it.is_undecided);
        for result in decided.into_iter().filter(|result| !result.passed) {
            let text = format!("threshold `{}` failed: {}", result.text, result.finding);
            if let Some(excuse) = result.excuse.clone() {
                excused.push(ExcusedFailure { text, excuse });
                continue;
            }
            is_server_at_fault |= !result.finding.starts_with("no data");
            let whom = result.worst_profile.as_ref();
            let whom = whom.map_or(String::new(), |worst| format!("; worst for {worst}"));
            threshold_findings.fail(FailureSource::Threshold, text + &whom, result.advice);
        }
        for result in undecided {
            let (threshold, range) = (&result.text, &result.finding);
            let text = format!(
                "the server's samples are too coarse to decide `{threshold}`: the figure is {range}"
            );
            match is_server_at_fault {
                true => findings.warn(text, result.advice),
                false => findings.fail(FailureSource::Setup, text, result.advice),
            }
        }
        swarm::judge(run, lateness, &excused, is_server_at_fault, findings);
        if is_empty && findings.sources().next().is_none() {
            let advice = "use a longer --duration, and check with --dry-run that a bot can join";
            findings.fail(FailureSource::Setup, "nothing was measured", advice);
        }
        threshold_findings
            .0
            .into_iter()
            .for_each(|it| keep(findings, it));
        if let times @ 1.. = totals.counter(NAMES_OVER_LIMIT) {
            let what = "measurements were left out because there were too many names";
            let advice =
                "keep ids and other changing values out of the names of metrics and counters";
            findings.warn(format!("{} {what}", count(times)), advice);
        }
        ticks::judge_late_rate(run, is_server_at_fault, findings);
        if info.thresholds.is_empty() {
            let text = "this run had no thresholds, so nothing was asked of the server's speed";
            let latencies = info.rank_latencies(info.metrics.iter().map(String::as_str));
            let metric = latencies.first().unwrap_or(&CONNECT_TIME);
            findings.note(
                text,
                format!("add one, such as --threshold '{metric}.p99 < 250ms'"),
            );
        }
        assessment
    }

    /// Adds a rule's findings. If it finds no failure in the seconds that were on time, its
    /// failures are returned instead.
    fn apply(
        &mut self,
        rule: Rule,
        run: Evidence<'_>,
        on_time: Option<(&RunTotals, &LateSeconds)>,
    ) -> Vec<ExcusedFailure> {
        let findings_of = |totals| {
            let mut findings = Findings::default();
            rule(Evidence { totals, ..run }, &mut findings);
            findings
        };
        let on_time = on_time.filter(|it| findings_of(it.0).sources().next().is_none());
        let mut excused = Vec::new();
        for finding in findings_of(run.totals).0 {
            match (finding.source(), on_time) {
                // A swarm that gave up on the target has given this reason already.
                (Some(FailureSource::Setup), _)
                    if self.findings.sources().any(|it| it == FailureSource::Setup) => {}
                (Some(source), Some((_, late))) if source.verdict() == RunOutcome::Failed => {
                    let (text, excuse) = (finding.text, late.clone());
                    excused.push(ExcusedFailure { text, excuse });
                }
                _ => keep(&mut self.findings, finding),
            }
        }
        excused
    }

    /// Notes that the results could not be written.
    pub(crate) fn fail_to_write(&mut self, text: String) {
        let advice = "free some disk space, or give --out another folder";
        self.findings.fail(FailureSource::Setup, text, advice);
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
        let (source, text, advice) = match ending.clone() {
            RunEnd::Completed => return,
            RunEnd::Warning(text) => {
                let advice =
                    "deal with this and run again before you rely on the figures that it affects";
                return self.findings.warn(text, advice);
            }
            RunEnd::Interrupted { signal } => {
                self.signal = Some(signal);
                let name = match signal {
                    SIGTERM => "SIGTERM",
                    _ => "Ctrl-C",
                };
                (
                    FailureSource::Signal,
                    format!("interrupted by {name} after {elapsed}"),
                    "let a run finish to get a verdict; --duration makes it shorter",
                )
            }
            RunEnd::Unclosed => (
                FailureSource::Signal,
                format!(
                    "the run was killed, ran out of disk or is still going; {elapsed} were recovered"
                ),
                "if it is still going, run `lagswarm report` again when it has ended",
            ),
            RunEnd::Failed(why) => (
                FailureSource::Server,
                why,
                "look for the server's last words above, and for a lack of memory in the system's log",
            ),
            RunEnd::Invalid(why) => (
                FailureSource::Setup,
                why,
                "this says nothing about the server's speed, so mend the cause and try again",
            ),
            RunEnd::Aborted(why) => (
                FailureSource::Threshold,
                format!("stopped early: {why}"),
                "leave `abort` off the threshold to see the whole run",
            ),
        };
        self.cut_short_by.get_or_insert_with(|| text.clone());
        self.findings.fail(source, text, advice);
    }
}

fn keep(findings: &mut Findings, finding: Finding) {
    findings.add(finding.severity, finding.text, finding.advice);
}
