//! How long a bot's screen stood still, because it had no newer snapshot to move toward.

use std::mem::take;
use std::time::Duration;

use lagswarm_base::time::{Time, micros};
use lagswarm_metrics::names;

use crate::driver::Context;

/// The counters move together, and about this often, which spares most snapshots two look-ups.
const COUNT_EVERY: Duration = Duration::from_millis(200);

#[derive(Debug, Default)]
pub(super) struct FreezeMeter {
    measured_until: Option<Time>,
    /// These two are not counted yet.
    watched: Duration,
    frozen: Duration,
}

impl FreezeMeter {
    /// Adds the time since the last call, in which no snapshot may have come. `overrun_s` is how
    /// far the screen's clock is past the newest snapshot, if there is a clock.
    #[inline]
    pub(super) fn measure(&mut self, now: Time, overrun_s: Option<f64>) {
        let since = self.measured_until.unwrap_or(now);
        self.measured_until = Some(since.max(now));
        if let Some(overrun_s) = overrun_s {
            let elapsed = now - since;
            self.watched += elapsed;
            if overrun_s > 0.0 {
                self.frozen += Duration::from_micros((overrun_s * 1e6) as u64).min(elapsed);
            }
        }
    }

    #[inline]
    pub(super) fn count_if_due(&mut self, cx: &mut Context<'_>) {
        if self.watched >= COUNT_EVERY {
            self.count(cx);
        }
    }

    pub(super) fn count(&mut self, cx: &mut Context<'_>) {
        cx.count(names::VIEW_US, micros(take(&mut self.watched)));
        cx.count(names::VIEW_FROZEN_US, micros(take(&mut self.frozen)));
    }
}
