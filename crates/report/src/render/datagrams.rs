//! What the emulated link did to the datagrams of a run over UDP.

use lagswarm_metrics::Measurements;
use lagswarm_metrics::names::{
    LINK_DROPPED, LINK_DUPLICATED, LINK_REORDERED, MESSAGES_RECEIVED, MESSAGES_SENT,
};

use super::table::TextTable;
use crate::format::{count, or_none, percent};
use crate::report::Report;

/// The number of datagrams, and the shares that were dropped, duplicated and reordered.
pub(super) fn figures(measured: &Measurements) -> [String; 4] {
    let all = (measured.counter(MESSAGES_SENT)).saturating_add(measured.counter(MESSAGES_RECEIVED));
    let share = |name| (all > 0).then(|| measured.counter(name) as f64 / all as f64);
    let [dropped, duplicated, reordered] =
        [LINK_DROPPED, LINK_DUPLICATED, LINK_REORDERED].map(|it| or_none(share(it), percent));
    [count(all), dropped, duplicated, reordered]
}

/// It has no rows for a run over WebSocket.
pub(crate) fn link_table(report: &Report) -> TextTable {
    let mut table = TextTable::new([
        &format!("{} datagrams", report.info.transport()),
        "count",
        "dropped",
        "duplicated",
        "reordered",
    ]);
    if report.info.is_udp {
        table.push("all", figures(&report.totals.overall));
        for (name, own) in report.profile_rows() {
            table.push(name, figures(own)).depth = 1;
        }
    }
    table
}
