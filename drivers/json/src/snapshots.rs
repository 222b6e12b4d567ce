//! Times one bot's snapshots, and notices when they stop.

use std::time::Duration;

use lagswarm_bots::driver::{Context, MessageFate, Time};
use lagswarm_metrics::names::{SNAPSHOT_GAP, SNAPSHOTS};

use crate::wait_limit::WaitLimit;

/// A leaving bot waits for one more snapshot if the last is this much older than usual.
const SUSPECT_GAP: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct SnapshotTracker {
    /// These two include the snapshots that the link dropped.
    pub(crate) count: u64,
    last: Time,
    /// Whether the last one came in its turn. If not, the next gap would be the link's doing.
    was_delivered: bool,
    pub(crate) limit: WaitLimit,
}

impl SnapshotTracker {
    pub(crate) fn add(&mut self, fate: MessageFate, cx: &mut Context<'_>) {
        cx.count(SNAPSHOTS, (fate != MessageFate::Dropped).into());
        let is_delivered = fate == MessageFate::Delivered;
        if is_delivered && self.was_delivered {
            cx.record(SNAPSHOT_GAP, cx.now() - self.last);
        }
        self.was_delivered = is_delivered;
        if self.count > 0 {
            self.limit.observe(cx.now() - self.last);
        }
        (self.count, self.last) = (self.count + 1, cx.now());
    }

    /// A server may send snapshots only while players act, so a gap must begin before the bot stops.
    fn is_missing_at(&self, stopped: Time) -> bool {
        self.count == 0 || stopped - self.last > SUSPECT_GAP + self.limit.usual()
    }

    /// Whether a bot that stopped playing at `stopped` has nothing more to wait for.
    pub(crate) fn is_drained(&self, stopped: Time, cx: &Context<'_>) -> bool {
        !self.is_missing_at(stopped) || cx.now() - stopped >= self.limit.get(cx)
    }

    /// When the snapshots stopped, if they did, for a bot that played from `joined` to `stopped` and
    /// listened `until` later.
    pub(crate) fn silent_since(
        &self,
        [joined, stopped, until]: [Time; 3],
        cx: &Context<'_>,
    ) -> Option<Time> {
        let since = self.last.max(joined);
        (self.is_missing_at(stopped) && until - since >= self.limit.get(cx)).then_some(since)
    }
}
