//! A run's sums without the seconds that a stall or the kernel's drops affected, which show
//! whether a failure lies in those alone.

use super::lateness::{LateSeconds, Lateness};
use super::totals::RunTotals;
use crate::store::interval::StoredInterval;

#[derive(Debug, Default)]
pub(crate) struct OnTimeTotals {
    /// It is `None` until the first stall, so a run that is on time pays nothing.
    pub(crate) totals: Option<RunTotals>,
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
        if let Some(stall_ns) = lateness.stall() {
            self.totals.get_or_insert_with(|| before.clone());
            self.left_out.add(interval, stall_ns, lateness.busy_load());
        } else if lateness.has_recent_drops() {
            self.totals.get_or_insert_with(|| before.clone());
            if self.left_out.lag_ns == 0.0 {
                self.left_out = lateness.dropping.clone();
            }
        } else if let Some(totals) = &mut self.totals {
            totals.add(interval);
        }
    }

    /// Call this after the last interval.
    pub(crate) fn close(&mut self) {
        self.totals.iter_mut().for_each(RunTotals::close);
    }
}
