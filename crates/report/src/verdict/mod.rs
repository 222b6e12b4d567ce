//! Decides how a run went, and says why.

mod ending;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub use ending::Ending;

use crate::analysis::{Audit, Totals};
use crate::distribution::sum;
use crate::info::RunInfo;
use crate::render::format::{self, count, counted, percent, time};
use crate::threshold::Judged;

/// Causes of a failed connection in which a server was there and said no.
const TURNED_AWAY: [&str; 3] = ["rejected", "reset", "login"];
const MAX_CAUSES_NAMED: usize = 4;
/// Servers may report once a second, so a shorter silence means nothing.
const TELEMETRY_SILENCE_US: u64 = 3_000_000;
const NOTABLE_OVERRUN_RATE: f64 = 0.01;
const NOTABLE_MISMATCH_RATE: f64 = 0.01;
const NOTABLE_SEND_RATE: f64 = 0.99;
const SIGINT: i32 = 2;
const SIGTERM: i32 = 15;

/// How a run went. A later one outranks an earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Nothing was found wrong.
    Passed,
    /// A threshold was breached or had no data, or the server failed its bots.
    Failed,
    /// Nothing can be concluded.
    Invalid,
    /// It was stopped from outside; the results are those so far.
    Interrupted,
}

impl Verdict {
    /// As in `summary.json`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Invalid => "invalid",
            Self::Interrupted => "interrupted",
        }
    }
}

/// Where the cause of a verdict lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blame {
    /// A threshold was breached or had no data.
    Threshold,
    /// The server dropped, ignored or turned away bots.
    Server,
    /// The swarm or its machine gave out.
    Swarm,
    /// The target, the disk or a shard was not there.
    Setup,
    /// The run was stopped from outside.
    Signal,
}

impl Blame {
    pub(crate) fn verdict(self) -> Verdict {
        match self {
            Self::Threshold | Self::Server => Verdict::Failed,
            Self::Swarm | Self::Setup => Verdict::Invalid,
            Self::Signal => Verdict::Interrupted,
        }
    }
}

/// One reason why a run did not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason {
    /// Where its cause lies.
    pub blame: Blame,
    /// One sentence for the user.
    pub text: String,
}

/// A verdict with all that led to it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Judgement {
    /// The weightiest first.
    pub(crate) reasons: Vec<Reason>,
    pub(crate) warnings: Vec<String>,
    signal: Option<i32>,
}

impl Judgement {
    pub(crate) fn of(
        info: &RunInfo,
        totals: &Totals,
        judged: &[Judged],
        endings: &[Ending],
    ) -> Self {
        let mut judgement = Self::default();
        let elapsed = format::seconds(totals.elapsed_us as f64 / 1e6);
        for ending in endings {
            if let Some(Reason { blame, text }) = ending.reason(&elapsed) {
                judgement.blame(blame, text);
            }
            match ending {
                Ending::Interrupted { signal } => judgement.signal = Some(*signal),
                Ending::Warning(text) if !judgement.warnings.contains(text) => {
                    judgement.warnings.push(text.clone())
                }
                _ => {}
            }
        }
        let ran_its_course = judgement.reasons.is_empty();
        judgement.judge_server(totals, ran_its_course);
        judgement.judge_swarm(info, totals);
        judgement.judge_ramp(info, totals, judged);
        if judgement.reasons.is_empty()
            && (totals.measured_us == 0 || totals.counter("bots_joined") == 0)
        {
            judgement.blame(Blame::Setup, "nothing was measured".into());
        }
        for threshold in judged.iter().filter(|threshold| !threshold.passed) {
            let text = format!(
                "threshold `{}` failed: {}",
                threshold.text, threshold.finding
            );
            judgement.blame(Blame::Threshold, text);
        }
        judgement.warn(totals, ran_its_course);
        judgement
    }

    pub(crate) fn blame(&mut self, blame: Blame, text: String) {
        let reason = Reason { blame, text };
        if !self.reasons.contains(&reason) {
            self.reasons.push(reason);
            self.reasons
                .sort_by_key(|reason| std::cmp::Reverse(reason.blame));
        }
    }

    pub(crate) fn verdict(&self) -> Verdict {
        self.reasons
            .first()
            .map_or(Verdict::Passed, |first| first.blame.verdict())
    }

    pub(crate) fn exit_code(&self) -> u8 {
        match self.verdict() {
            Verdict::Passed => 0,
            Verdict::Failed => 1,
            Verdict::Invalid => 3,
            Verdict::Interrupted if self.signal == Some(SIGTERM) => 128 + SIGTERM as u8,
            Verdict::Interrupted => 128 + SIGINT as u8,
        }
    }

    fn judge_server(&mut self, totals: &Totals, ran_its_course: bool) {
        let [started, joined, dropped, ignored, refused, local] = [
            "bots_started",
            "bots_joined",
            "bots_dropped",
            "bots_ignored",
            "connect_failures",
            "local_failures",
        ]
        .map(|name| totals.counter(name));
        if dropped > 0 {
            // A bot that comes back can be dropped again.
            let rejoined = totals.counter("rejoins") > 0;
            let noun = if rejoined { "connection" } else { "bot" };
            let text = format!("the server dropped {}", counted(dropped, noun));
            self.blame(Blame::Server, text + &causes(totals, "disconnects"));
        }
        if ignored > 0 {
            let why = totals.causes.get("bots_ignored");
            let why = why.map_or("it never let them in, or fell silent", String::as_str);
            let text = format!("the server ignored {}", counted(ignored, "bot"));
            self.blame(Blame::Server, format!("{text}: {why}"));
        }
        if refused > 0 {
            let failures = totals.overall.family("connect_failures");
            let said_no = failures
                .iter()
                .any(|(cause, _)| TURNED_AWAY.iter().any(|no| cause.contains(no)));
            let (blame, what) = if said_no || sum([joined, dropped, ignored]) > 0 {
                (
                    Blame::Server,
                    format!("the server turned away {}", counted(refused, "connection")),
                )
            } else {
                (Blame::Setup, "the target could not be reached".into())
            };
            // The swarm may have given up on the target, and said so itself.
            if self.reasons.iter().all(|told| told.blame != Blame::Setup) || blame == Blame::Server
            {
                self.blame(blame, what + &causes(totals, "connect_failures"));
            }
        }
        if ran_its_course && joined < started && sum([dropped, ignored, refused, local]) == 0 {
            let text = format!(
                "{} of {} never joined",
                count(started - joined),
                counted(started, "bot")
            );
            self.warnings.push(text + ": their time was up first");
        }
    }

    fn judge_swarm(&mut self, info: &RunInfo, totals: &Totals) {
        let local = totals.counter("local_failures");
        if local > 0 {
            let text = format!(
                "this machine, not the server, failed {}",
                counted(local, "connection")
            );
            self.blame(Blame::Swarm, text + &causes(totals, "local_failures"));
        }
        let lag = totals
            .overall
            .metric("generator_lag")
            .and_then(|lag| lag.percentile(99.0));
        let Some(lag) = lag.filter(|_| !info.is_virtual) else {
            return;
        };
        let [warn, invalid] =
            [info.lag_limits.warn, info.lag_limits.invalid].map(|l| l.as_nanos() as f64);
        let over = |limit| {
            format!(
                "generator_lag p99 is {}, over {}",
                time(lag),
                format::round_time(limit)
            )
        };
        if lag > invalid {
            let remedy = "use fewer bots, more cores or --shard";
            self.blame(
                Blame::Swarm,
                format!("the swarm could not keep up: {}; {remedy}", over(invalid)),
            );
        } else if lag > warn {
            self.warnings.push(format!(
                "the swarm ran late, and latencies include that: {}",
                over(warn)
            ));
        }
    }

    /// Lag in the ramp spoils only the times of joining.
    fn judge_ramp(&mut self, info: &RunInfo, totals: &Totals, judged: &[Judged]) {
        let limit = info.lag_limits.invalid.as_nanos() as f64;
        let Some(lag) = totals.ramp_lag.percentile(99.0).filter(|&lag| lag > limit) else {
            return;
        };
        let text = format!(
            "the swarm ran late in the ramp, and the times of joining include that: its lag p99 \
             was {}; use a longer ramp",
            time(lag)
        );
        let mut excesses = judged.iter().filter_map(|judged| judged.joining_excess_ms);
        if excesses.any(|excess| Some(excess * 1e6) <= totals.ramp_lag.max()) {
            self.blame(Blame::Swarm, text);
        } else {
            self.warnings.push(text);
        }
    }

    fn warn(&mut self, totals: &Totals, ran_its_course: bool) {
        let mut warn = |text: String| self.warnings.push(text);
        let overruns = totals.overrun_rate();
        if let Some(rate) = overruns.filter(|&rate| rate >= NOTABLE_OVERRUN_RATE) {
            warn(format!("{} of ticks overran", percent(rate)));
        }
        let sent = totals.share("inputs_sent", "inputs_scheduled");
        if let Some(rate) = sent.filter(|&rate| rate < NOTABLE_SEND_RATE && ran_its_course) {
            warn(format!(
                "only {} of the scheduled inputs were sent",
                percent(rate)
            ));
        }
        if totals.has_telemetry() && totals.longest_silence_us >= TELEMETRY_SILENCE_US {
            let silence = format::seconds(totals.longest_silence_us as f64 / 1e6);
            warn(format!(
                "no telemetry came for {silence} on end, so the server's figures may have a gap"
            ));
        }
        let audit = Audit::of(&totals.overall, None);
        if let Some(rate) = audit
            .mismatch_rate
            .filter(|&rate| rate >= NOTABLE_MISMATCH_RATE)
        {
            warn(format!(
                "the server did not find {} of the hits that shooters saw",
                percent(rate)
            ));
        }
        if ran_its_course && audit.accounted() > 0 && audit.accounted() != audit.fired {
            let (fired, accounted) = (count(audit.fired), count(audit.accounted()));
            warn(format!(
                "{fired} shots were fired, but {accounted} are accounted for"
            ));
        }
        for (counter, what) in [
            (
                "requests_timed_out",
                "requests timed out; those never answered are in no latency",
            ),
            (
                "messages_unreadable",
                "messages from the server could not be read",
            ),
            (
                "messages_skipped",
                "messages were not sent for want of a value",
            ),
            ("honest_refused", "honest shots were refused as rule breaks"),
            ("rule_breaks_accepted", "rule-breaking shots were accepted"),
            (
                "names_over_limit",
                "measurements were left out for bringing too many names",
            ),
        ] {
            if totals.counter(counter) > 0 {
                warn(format!("{} {what}", count(totals.counter(counter))));
            }
        }
    }
}

/// A family's largest members, each with its first explanation: `: 3 reset (peer reset), 1 closed`.
fn causes(totals: &Totals, family: &str) -> String {
    let members = totals.overall.family(family);
    let named = members
        .iter()
        .take(MAX_CAUSES_NAMED)
        .map(|(member, times)| {
            let cause = totals.causes.get(&format!("{family}.{member}"));
            let cause = cause.map_or(String::new(), |cause| format!(" ({cause})"));
            format!("{} {member}{cause}", count(*times))
        });
    let named = named.collect::<Vec<_>>().join(", ");
    if named.is_empty() {
        named
    } else {
        format!(": {named}")
    }
}
