//! One step of the search, and what it says about the server.

use lagswarm_metrics::{Interval, RunPhase, names};
use lagswarm_report::format::{count, percent, time, time_between};
use lagswarm_report::{FailureSource, Finding, Report, Severity};
use serde::Serialize;

use super::search::StepResult;

pub(crate) const HEADING: &str =
    "    bots  result    tick p99   overruns    latency  swarm lag  server CPU";
/// With more of the machine's cores busy than this, the swarm takes time from the server.
const SATURATED: f64 = 0.9;

/// The cores that swarm and server kept busy in the measured time.
#[derive(Default)]
pub(crate) struct CpuMeter {
    swarm: CpuReadings,
    server: CpuReadings,
}

/// The first and the last reading, each a time and the CPU seconds up to it.
#[derive(Default)]
struct CpuReadings(Option<[(f64, f64); 2]>);

impl CpuReadings {
    fn cores(&self) -> Option<f64> {
        let [first, last] = self.0.filter(|[first, last]| last.0 > first.0)?;
        Some((last.1 - first.1) / (last.0 - first.0))
    }
}

impl CpuMeter {
    pub(crate) fn observe(&mut self, interval: &Interval) {
        let readings = [
            (&mut self.swarm, interval.swarm_process),
            (&mut self.server, interval.server_process),
        ];
        for (usage, process) in readings {
            if let Some(process) = process.filter(|_| interval.phase == RunPhase::Measured) {
                let reading = (interval.end.as_micros() as f64 / 1e6, process.cpu_s);
                usage.0.get_or_insert([reading; 2])[1] = reading;
            }
        }
    }

    fn saturates(&self, cores: u32) -> bool {
        let both = self.swarm.cores().zip(self.server.cores());
        both.is_some_and(|(swarm, server)| swarm + server > f64::from(cores) * SATURATED)
    }
}

#[derive(Serialize)]
pub(crate) struct CapacityStep {
    pub(crate) bots: u32,
    pub(crate) result: StepResult,
    pub(crate) reasons: Vec<String>,
    /// What to try about the first reason.
    pub(crate) advice: Option<String>,
    folder: Option<String>,
    tick_p99_ms: Option<f64>,
    /// Its two ends, which differ if the server's samples are coarse.
    tick_p99_range_ms: Option<[f64; 2]>,
    tick_overrun_rate: Option<f64>,
    /// The p99 of `input_latency`, or else of the driver's first metric.
    pub(super) latency_p99_ms: Option<f64>,
    generator_lag_p99_ms: Option<f64>,
    server_cores: Option<f64>,
    #[serde(skip)]
    pub(crate) report: Option<Report>,
}

impl CapacityStep {
    /// A step that could not even start.
    pub(crate) fn refused(bots: u32, result: StepResult, reason: &anyhow::Error) -> Self {
        Self {
            bots,
            result,
            reasons: vec![format!("{reason:#}")],
            advice: None,
            folder: None,
            tick_p99_ms: None,
            tick_p99_range_ms: None,
            tick_overrun_rate: None,
            latency_p99_ms: None,
            generator_lag_p99_ms: None,
            server_cores: None,
            report: None,
        }
    }

    /// `shared_cores` is this machine's number of cores, if the server runs on them too.
    pub(crate) fn judge(
        bots: u32,
        report: Report,
        latency: &str,
        cpu: &CpuMeter,
        shared_cores: Option<u32>,
    ) -> Self {
        let mut findings = report.reasons().to_vec();
        let mut result = result_of(&findings);
        if let Some(cores) = shared_cores.filter(|&cores| cpu.saturates(cores))
            && result == StepResult::Server
        {
            result = StepResult::Machine;
            let finding = Finding {
                severity: Severity::Failure(FailureSource::Swarm),
                text: format!("swarm and server kept all {cores} cores busy"),
                advice: "give the swarm a machine of its own, and name the server with --target"
                    .into(),
            };
            findings.insert(0, finding);
        }
        let p99 = |metric: &str| report.value(&format!("{metric}.p99"));
        let folder = report.dir().file_name();
        Self {
            bots,
            result,
            advice: findings.first().map(|first| first.advice.clone()),
            reasons: findings.into_iter().map(|finding| finding.text).collect(),
            folder: folder.map(|name| name.to_string_lossy().into()),
            tick_p99_ms: p99(names::TICK),
            tick_p99_range_ms: report.range("tick.p99"),
            tick_overrun_rate: report.value("tick_overrun_rate"),
            latency_p99_ms: p99(latency),
            generator_lag_p99_ms: p99(names::GENERATOR_LAG),
            server_cores: cpu.server.cores(),
            report: Some(report),
        }
    }

    /// Its figures, under [`HEADING`].
    pub(crate) fn row(&self) -> String {
        let millis = |value: Option<f64>| value.map_or("-".into(), |ms| time(ms * 1e6));
        let label = match self.result {
            StepResult::Passed => "passed",
            StepResult::Server => "failed",
            StepResult::Swarm | StepResult::Machine | StepResult::Setup => "invalid",
        };
        format!(
            "{:>8}  {label:<7} {:>10} {:>10} {:>10} {:>10} {:>11}",
            count(self.bots.into()),
            (self.tick_p99_range_ms)
                .map_or("-".into(), |ends| time_between(ends.map(|ms| ms * 1e6))),
            self.tick_overrun_rate.map_or("-".into(), percent),
            millis(self.latency_p99_ms),
            millis(self.generator_lag_p99_ms),
            self.server_cores
                .map_or("-".into(), |cores| format!("{cores:.2} cores")),
        )
    }
}

/// The worst failure decides, and one of the swarm outranks any of the server.
fn result_of(reasons: &[Finding]) -> StepResult {
    match reasons.iter().filter_map(Finding::source).max() {
        None => StepResult::Passed,
        Some(FailureSource::Threshold | FailureSource::Server) => StepResult::Server,
        Some(FailureSource::Swarm | FailureSource::Signal) => StepResult::Swarm,
        Some(FailureSource::Scenario | FailureSource::Setup) => StepResult::Setup,
    }
}

#[cfg(test)]
mod tests {
    use lagswarm_base::time::Time;
    use lagswarm_metrics::ProcessUsage;

    use super::*;

    #[test]
    fn only_the_server_s_own_failures_count_against_it() {
        use FailureSource::{Scenario, Server, Swarm, Threshold};
        let failure = |source| Finding {
            severity: Severity::Failure(source),
            text: String::new(),
            advice: String::new(),
        };
        for (sources, expected) in [
            ([Server, Threshold], StepResult::Server),
            ([Swarm, Threshold], StepResult::Swarm),
            ([Scenario, Server], StepResult::Setup),
        ] {
            assert_eq!(result_of(&sources.map(failure)), expected);
        }
    }

    #[test]
    fn the_machine_is_full_only_when_both_ends_fill_it_while_measured() {
        let mut meter = CpuMeter::default();
        let usage = |cpu_s| {
            Some(ProcessUsage {
                cpu_s,
                ..ProcessUsage::default()
            })
        };
        for (second, phase, swarm, server) in [
            (1, RunPhase::Ramp, 0.0, 0.0),
            (10, RunPhase::Measured, 1.0, 1.0),
            (12, RunPhase::Measured, 2.8, 3.0),
            (20, RunPhase::Drain, 2.8, 3.0),
        ] {
            meter.observe(&Interval {
                end: Time::from_micros(second * 1_000_000),
                phase,
                swarm_process: usage(swarm),
                server_process: usage(server),
                ..Interval::default()
            });
        }
        assert_eq!(meter.server.cores(), Some(1.0));
        assert!(meter.saturates(2));
        assert!(!meter.saturates(3));
    }
}
