//! Compares results with a baseline. Whatever cannot be compared is a failure, not a pass, but for a
//! workload that is newer than the baseline.

use crate::results::{BenchResults, WorkloadResults};
use crate::workload::is_newer_than;

/// What has changed since a baseline, and whether that is allowed.
#[derive(Debug)]
pub struct GateComparison<'a> {
    pub(crate) baseline: &'a BenchResults,
    pub(crate) current: &'a BenchResults,
    /// Each failure, with the name of its workload if it concerns only one.
    pub(crate) failures: Vec<(Option<&'a str>, String)>,
}

impl<'a> GateComparison<'a> {
    /// Allows each workload `tolerance_percent` more instructions. Where instructions were not
    /// counted this time, the work counters are held to that instead.
    pub fn new(
        baseline: &'a BenchResults,
        current: &'a BenchResults,
        tolerance_percent: f64,
    ) -> Self {
        let mut failures = Vec::new();
        let builds = [
            ("compiler", &baseline.compiler, &current.compiler),
            ("code path", &baseline.code_path, &current.code_path),
        ];
        for (what, then, now) in builds.into_iter().filter(|(_, then, now)| then != now) {
            let failure = format!(
                "the baseline is from another {what} ({then:?}, and this is {now:?}); save a new one"
            );
            failures.push((None, failure));
        }
        for (name, now) in &current.workloads {
            let found = match baseline.workloads.get(name) {
                Some(then) => faults(then, now, tolerance_percent),
                None if is_newer_than(name, baseline.known_workloads) => Vec::new(),
                None => vec!["it is not in the baseline".into()],
            };
            failures.extend(found.into_iter().map(|fault| (Some(name.as_str()), fault)));
        }
        for name in baseline.workloads.keys() {
            if !current.workloads.contains_key(name) {
                failures.push((Some(name), "it is in the baseline, but was not run".into()));
            }
        }
        Self {
            baseline,
            current,
            failures,
        }
    }

    /// Whether the gate lets the change through.
    pub fn passed(&self) -> bool {
        self.failures.is_empty()
    }
}

/// How much more `now` is than `then`, in percent.
pub(crate) fn growth_percent(then: f64, now: f64) -> f64 {
    (now - then) * 100.0 / then
}

fn faults(then: &WorkloadResults, now: &WorkloadResults, tolerance_percent: f64) -> Vec<String> {
    let mut faults = Vec::new();
    match now.allocations {
        Some(0) => {}
        Some(calls) => faults.push(format!("it allocates ({calls} times)")),
        None => {
            faults.push("this program does not count allocations; use the lagswarm binary".into())
        }
    }
    if then.workload_hash != now.workload_hash {
        faults.push(
            "the baseline is from another workload (other frames or shots); save a new one".into(),
        );
        return faults;
    }
    if then.verdict_hash != now.verdict_hash {
        faults.push("its verdicts changed".into());
    }
    let too_many = |what: &str, then: f64, now: f64| {
        let growth = growth_percent(then, now);
        (growth > tolerance_percent).then(|| {
            format!(
                "{growth:.1}% more {what} ({then} to {now}), and {tolerance_percent}% is allowed"
            )
        })
    };
    match (then.instructions_per_shot, now.instructions_per_shot) {
        (Some(count), _) | (_, Some(count)) if count <= 0.0 => {
            faults.push("an instruction count of zero proves nothing".into());
        }
        (Some(then), Some(now)) => faults.extend(too_many("instructions", then, now)),
        (None, Some(_)) => {
            faults.push("the baseline has no instruction count; save it with valgrind".into())
        }
        (_, None) => faults.extend(now.work_per_shot.iter().filter_map(|(counter, &now)| {
            let then = then.work_per_shot.get(counter).copied().unwrap_or(0.0);
            too_many(&format!("work on {counter}"), then, now)
        })),
    }
    faults
}
