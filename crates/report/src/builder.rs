//! Takes a run's intervals through the analysis and the thresholds, and ends with its report.
//!
//! A run in progress and a stored one go through the same code, so they give the same report.

use std::path::Path;

use lagswarm_metrics::{DenseSamples, Measurements, SeriesKind};

use crate::analysis::lateness::Lateness;
use crate::analysis::on_time::OnTimeTotals;
use crate::analysis::shots::SampledShots;
use crate::analysis::time_series::TimeSeries;
use crate::analysis::totals::RunTotals;
use crate::error::ThresholdError;
use crate::info::RunInfo;
use crate::report::Report;
use crate::store::interval::StoredInterval;
use crate::store::run_end::RunEnd;
use crate::threshold::condition::Threshold;
use crate::threshold::monitor::ThresholdMonitor;
use crate::verdict::assessment::Assessment;

#[derive(Debug)]
pub(crate) struct ReportBuilder {
    pub(crate) info: RunInfo,
    totals: RunTotals,
    lateness: Lateness,
    on_time: OnTimeTotals,
    time_series: TimeSeries,
    shots: SampledShots,
    monitors: Vec<ThresholdMonitor>,
    scratch: DenseSamples,
}

impl ReportBuilder {
    pub(crate) fn new(info: RunInfo) -> Result<Self, ThresholdError> {
        let monitor = |text: &String| Threshold::parse(text, &info).map(ThresholdMonitor::new);
        let monitors = info.thresholds.iter().map(monitor);
        Ok(Self {
            monitors: monitors.collect::<Result<_, _>>()?,
            totals: RunTotals::default(),
            lateness: Lateness::new(info.lag_limits),
            on_time: OnTimeTotals::default(),
            time_series: TimeSeries::default(),
            shots: SampledShots::default(),
            scratch: DenseSamples::default(),
            info,
        })
    }

    /// Adds an interval. Returns the sum of its measurements that count toward the results.
    pub(crate) fn add(&mut self, interval: &StoredInterval) -> Measurements {
        interval.shots.iter().for_each(|shot| self.shots.add(shot));
        let mut overall = interval.by_source.overall_using(&mut self.scratch);
        self.lateness.add(interval, &overall);
        for monitor in &mut self.monitors {
            monitor.add(interval, &self.lateness);
        }
        self.on_time.add(interval, &self.lateness, &self.totals);
        self.time_series.add(interval, &overall);
        let is_on_time = self.lateness.is_on_time();
        (self.totals.rates).add(interval, &overall, &self.info, is_on_time);
        let metrics = &mut overall.metrics;
        metrics.retain(|name, samples| interval.measures(name) && !samples.is_empty());
        self.totals.add(interval);
        if self.info.stages.len() > 1 {
            self.totals
                .add_to_stage(interval, &overall, &self.info.stages);
        }
        overall
    }

    /// Why a threshold marked `abort` should end the run now, if one should.
    pub(crate) fn abort_reason(&self) -> Option<String> {
        self.monitors
            .iter()
            .find_map(ThresholdMonitor::abort_reason)
    }

    /// Lets later questions use every name that the server reported, as what it turned out to be.
    fn declare_reported_names(&mut self) {
        let (info, by_source) = (&mut self.info, &self.totals.by_source);
        (info.server_metrics).retain(|name| !by_source.gauges.contains_key(name));
        let of_server = by_source.server.iter().flat_map(|server| {
            let metrics = server.metrics.keys().map(|it| (it, SeriesKind::Metric));
            metrics.chain(server.counters.keys().map(|it| (it, SeriesKind::Counter)))
        });
        let gauges = by_source.gauges.keys().map(|it| (it, SeriesKind::Gauge));
        for (name, kind) in of_server.chain(gauges) {
            info.declare_server_name(name, kind);
        }
    }

    pub(crate) fn finish(mut self, endings: &[RunEnd], dir: &Path) -> Report {
        self.totals.close();
        self.on_time.close();
        let thresholds: Vec<_> = std::mem::take(&mut self.monitors)
            .into_iter()
            .map(|monitor| monitor.finish(&self.totals))
            .collect();
        self.declare_reported_names();
        Report {
            assessment: Assessment::of(
                &self.info,
                (&self.totals, &self.on_time),
                &self.lateness,
                &thresholds,
                endings,
            ),
            info: self.info,
            totals: self.totals,
            time_series: self.time_series,
            shots: self.shots,
            thresholds,
            dir: dir.into(),
            is_rendered: false,
        }
    }
}
