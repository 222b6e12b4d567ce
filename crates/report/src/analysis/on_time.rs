//! A run's sums without its late seconds, which show whether a failure lies in those alone.

use super::lateness::{LateSeconds, Lateness};
use super::totals::RunTotals;
use crate::store::interval::StoredInterval;

/// Each is `None` until it has an interval to leave out, so a run that is on time pays nothing.
#[derive(Debug, Default)]
pub(crate) struct OnTimeTotals {
    /// Without the seconds that a stall affected.
    pub(crate) unstalled: Option<PartialTotals>,
    /// Also without those in which the machine was busy.
    pub(crate) undisturbed: Option<PartialTotals>,
}

#[derive(Debug)]
pub(crate) struct PartialTotals {
    pub(crate) totals: RunTotals,
    pub(crate) left_out: LateSeconds,
}

impl OnTimeTotals {
    /// `before` holds every interval before this one.
    pub(crate) fn add(
        &mut self,
        interval: &StoredInterval,
        lateness: &Lateness,
        before: &RunTotals,
    ) {
        let stall = lateness.stall();
        for (partial, load) in [
            (&mut self.unstalled, None),
            (&mut self.undisturbed, lateness.busy_load()),
        ] {
            if stall.is_some() || load.is_some() {
                let partial = partial.get_or_insert_with(|| PartialTotals {
                    totals: before.clone(),
                    left_out: LateSeconds::default(),
                });
                partial.left_out.add(interval, stall.unwrap_or(0.0), load);
            } else if let Some(partial) = partial {
                partial.totals.add(interval);
            }
        }
    }

    /// Call this after the last interval.
    pub(crate) fn close(&mut self) {
        for partial in self.unstalled.iter_mut().chain(&mut self.undisturbed) {
            partial.totals.close();
        }
    }
}
