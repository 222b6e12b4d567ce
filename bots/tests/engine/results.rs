//! A whole run's intervals, added up.

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_bots::engine::{EngineError, EngineOutcome, Plan};
use lagswarm_link::Profile;
use lagswarm_metrics::{Interval, Measurements, RunPhase};

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn plan(bots: u32, duration_ms: u64, profile: &str) -> Plan {
    Plan {
        profiles: vec![Profile::parse(profile).unwrap()],
        ..Plan::new(bots, Duration::ZERO, ms(duration_ms))
    }
}

pub(crate) struct Results {
    pub(crate) ended: Result<EngineOutcome, EngineError>,
    pub(crate) intervals: Vec<Interval>,
    pub(crate) total: Measurements,
}

impl Results {
    /// Also checks what holds for every run, however it went.
    pub(crate) fn new(ended: Result<EngineOutcome, EngineError>, intervals: Vec<Interval>) -> Self {
        let (mut total, mut end) = (Measurements::default(), Time::ZERO);
        for interval in &intervals {
            assert_eq!(std::mem::replace(&mut end, interval.end), interval.start);
            interval
                .profiles
                .values()
                .for_each(|profile| total.merge(profile));
        }
        if ended.is_ok() {
            let last = intervals.last().unwrap();
            assert_eq!((last.phase, last.bots), (RunPhase::Drain, 0));
            let accounted = total.counter("inputs_sent") + total.counter("inputs_lost");
            assert_eq!(total.counter("inputs_scheduled"), accounted);
        }
        Self {
            ended,
            intervals,
            total,
        }
    }

    pub(crate) fn counters<const N: usize>(&self, names: [&str; N]) -> [u64; N] {
        names.map(|name| self.total.counter(name))
    }

    pub(crate) fn millis(&self, metric: &str, quantile: f64) -> f64 {
        self.total.metrics[metric].quantile(quantile).unwrap() as f64 / 1e6
    }

    /// The names of the counters that tell of a failure.
    pub(crate) fn failures(&self) -> Vec<&str> {
        let kinds = [
            "bots_dropped",
            "bots_ignored",
            "connect_failures",
            "disconnects",
            "local_failures",
        ];
        let names = self.total.counters.keys().map(String::as_str);
        names
            .filter(|name| kinds.iter().any(|kind| name.starts_with(kind)))
            .collect()
    }

    pub(crate) fn cause(&self, counter: &str) -> &str {
        let mut causes = self
            .intervals
            .iter()
            .filter_map(|interval| interval.causes.get(counter));
        causes
            .next()
            .unwrap_or_else(|| panic!("no {counter} in {:?}", self.total.counters))
    }

    pub(crate) fn end(&self) -> Duration {
        self.intervals.last().unwrap().end - Time::ZERO
    }
}
