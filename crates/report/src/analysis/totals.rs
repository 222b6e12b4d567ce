//! A run's sums: in all, by profile and by stage.

use std::collections::BTreeMap;

use lagswarm_metrics::{Phase, ProcessUsage};
use serde::Serialize;

use crate::distribution::Distribution;
use crate::slice::Slice;
use crate::tally::{Tallies, Tally};

#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    /// Counters of the whole run; metrics without the ramp.
    pub(crate) tallies: Tallies,
    /// The same all in one, once closed.
    pub(crate) overall: Tally,
    /// Counters of the measured time alone, for rates.
    pub(crate) measured_counters: Tallies,
    /// `generator_lag` in the ramp, which bears on the metrics of joining.
    pub(crate) ramp_lag: Distribution,
    pub(crate) measured_us: u64,
    pub(crate) elapsed_us: u64,
    /// Bots in the game, summed over the seconds of measured time.
    bot_seconds: f64,
    /// The longest stretch of measured time without telemetry.
    pub(crate) longest_silence_us: u64,
    silence_us: u64,
    pub(crate) tick_budget_ns: Option<u64>,
    pub(crate) swarm_process: Option<ProcessUsage>,
    pub(crate) server_process: Option<ProcessUsage>,
    /// The first explanation given for each counter.
    pub(crate) causes: BTreeMap<String, String>,
    /// Empty for a run of one stage.
    pub(crate) stages: Vec<Stage>,
    /// The last stage's histograms. Earlier stages keep only their figures.
    open_stage: Tally,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Stage {
    pub(crate) index: usize,
    pub(crate) start_us: u64,
    pub(crate) end_us: u64,
    pub(crate) peak_bots: u32,
    pub(crate) metrics: BTreeMap<String, Figures>,
    pub(crate) counters: BTreeMap<String, u64>,
}

/// A metric in milliseconds. Without samples, every figure is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Figures {
    pub(crate) count: u64,
    pub(crate) min: Option<f64>,
    pub(crate) mean: Option<f64>,
    pub(crate) p50: Option<f64>,
    pub(crate) p90: Option<f64>,
    pub(crate) p99: Option<f64>,
    #[serde(rename = "p99.9")]
    pub(crate) p99_9: Option<f64>,
    pub(crate) max: Option<f64>,
}

impl Figures {
    fn of(samples: &Distribution) -> Self {
        let millis = |nanos: Option<f64>| nanos.map(|nanos| nanos / 1e6);
        Self {
            count: samples.count(),
            min: millis(samples.min()),
            mean: millis(samples.mean()),
            p50: millis(samples.percentile(50.0)),
            p90: millis(samples.percentile(90.0)),
            p99: millis(samples.percentile(99.0)),
            p99_9: millis(samples.percentile(99.9)),
            max: millis(samples.max()),
        }
    }

    pub(crate) fn of_each(tally: &Tally) -> BTreeMap<String, Self> {
        let metrics = tally.metrics.iter();
        metrics
            .map(|(name, samples)| (name.clone(), Self::of(samples)))
            .collect()
    }
}

impl Totals {
    pub(super) fn add(&mut self, slice: &Slice) {
        if slice.phase == Phase::Ramp {
            let mut counted = slice.tallies.clone();
            for tally in counted.iter_mut() {
                if let Some(lag) = tally.metric("generator_lag") {
                    self.ramp_lag.add(lag);
                }
                tally.metrics.retain(|name, _| slice.measures(name));
            }
            self.tallies.join(&counted, Tally::add);
        } else {
            self.tallies.join(&slice.tallies, Tally::add);
        }
        if slice.phase == Phase::Measured {
            self.add_measured(slice);
        }
        self.elapsed_us = self.elapsed_us.max(slice.end_us);
        self.tick_budget_ns = slice.tick_budget_ns.or(self.tick_budget_ns);
        self.swarm_process = slice.swarm_process.or(self.swarm_process);
        self.server_process = slice.server_process.or(self.server_process);
        for (counter, cause) in &slice.causes {
            self.causes
                .entry(counter.clone())
                .or_insert_with(|| cause.clone());
        }
    }

    fn add_measured(&mut self, slice: &Slice) {
        self.measured_counters
            .join(&slice.tallies, Tally::add_counters);
        self.measured_us = self.measured_us.saturating_add(slice.length_us());
        self.bot_seconds += f64::from(slice.bots) * slice.length_us() as f64 / 1e6;
        self.silence_us = match slice.tallies.server {
            Some(_) => 0,
            None => self.silence_us.saturating_add(slice.length_us()),
        };
        self.longest_silence_us = self.longest_silence_us.max(self.silence_us);
    }

    /// `overall` is what counts of the slice, all in one.
    pub(super) fn add_to_stage(&mut self, slice: &Slice, overall: &Tally) {
        if self
            .stages
            .last()
            .is_none_or(|last| last.index < slice.stage)
        {
            self.close_stage();
            self.stages.push(Stage {
                index: slice.stage,
                start_us: slice.start_us,
                ..Stage::default()
            });
        }
        self.open_stage.add(overall);
        if let Some(stage) = self
            .stages
            .last_mut()
            .filter(|_| slice.phase != Phase::Drain)
        {
            stage.end_us = slice.end_us;
            stage.peak_bots = stage.peak_bots.max(slice.bots);
        }
    }

    /// To be called after the last slice.
    pub(crate) fn close(&mut self) {
        self.close_stage();
        self.overall = self.tallies.overall();
    }

    fn close_stage(&mut self) {
        let tally = std::mem::take(&mut self.open_stage);
        if let Some(stage) = self.stages.last_mut() {
            stage.metrics = Figures::of_each(&tally);
            stage.counters = tally.counters;
        }
    }

    pub(crate) fn has_telemetry(&self) -> bool {
        self.tallies.server.is_some()
    }

    pub(crate) fn counter(&self, name: &str) -> u64 {
        self.overall.counter(name)
    }

    /// `None` when the server did not tell of its ticks or their budget.
    pub(crate) fn overrun_rate(&self) -> Option<f64> {
        self.share("tick_overruns", "ticks")
            .filter(|_| self.tallies.tells("tick_overruns"))
    }

    /// A counter's gain for each bot and second of the measured time.
    pub(crate) fn per_bot_second(&self, counter: &str) -> Option<f64> {
        let gain = self.measured_counters.overall().counter(counter);
        (self.bot_seconds > 0.0).then(|| gain as f64 / self.bot_seconds)
    }

    /// `None` when `whole` is 0.
    pub(crate) fn share(&self, part: &str, whole: &str) -> Option<f64> {
        let whole = self.counter(whole);
        (whole > 0).then(|| self.counter(part) as f64 / whole as f64)
    }
}
