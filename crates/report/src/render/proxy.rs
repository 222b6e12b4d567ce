//! What only a proxy's report shows: its clients, their traffic and the sizes of their datagrams.

use lagswarm_metrics::catalogue::member;
use lagswarm_metrics::names::{
    BYTES_RECEIVED, BYTES_SENT, CLIENTS_ADMITTED, CLIENTS_ANSWERED, LINK_DELAY, SIZE_CLASSES,
    SIZES_RECEIVED, SIZES_SENT,
};

use super::table::TextTable;
use crate::format::{bytes, count, counted, or_none, percent, time};
use crate::report::Report;

/// The headline figures that come first, each a name, a value and a remark.
pub(super) fn figures(report: &Report) -> Vec<(&'static str, String, String)> {
    let totals = &report.totals;
    let [all, answered] = [CLIENTS_ADMITTED, CLIENTS_ANSWERED].map(|it| count(totals.counter(it)));
    let peak = count(totals.peak_bots.into());
    let mut figures = vec![(
        "clients",
        all,
        format!("at most {peak} at once, {answered} answered"),
    )];
    if let [Some(up), Some(down)] = [BYTES_SENT, BYTES_RECEIVED].map(|it| totals.per_bot_second(it))
    {
        let remark = format!("for each client, and {}/s up", bytes(up));
        figures.push(("traffic down", bytes(down) + "/s", remark));
    }
    if let [Some(median), Some(p99)] = [50.0, 99.0].map(|it| totals.percentile(LINK_DELAY, it)) {
        figures.push((
            "added round trip",
            time(median),
            format!("median; p99 {}", time(p99)),
        ));
    }
    figures
}

pub(super) fn headline(report: &Report) -> String {
    let [all, answered] = [CLIENTS_ADMITTED, CLIENTS_ANSWERED].map(|it| report.totals.counter(it));
    format!(
        "{} relayed, {} answered",
        counted(all, "client"),
        count(answered)
    )
}

/// It has no rows unless a proxy relayed datagrams.
pub(crate) fn size_table(report: &Report) -> TextTable {
    let mut table = TextTable::new(["Bytes of payload", "up", "share", "down", "share"]);
    let (totals, mut least) = (&report.totals, 0);
    for (class, most) in SIZE_CLASSES {
        let counters = [SIZES_SENT, SIZES_RECEIVED].map(|family| (member(family, class), family));
        if counters.iter().any(|(name, _)| totals.counter(name) > 0) {
            let cells = counters.iter().flat_map(|(name, family)| {
                [
                    count(totals.counter(name)),
                    or_none(totals.share(name, family), percent),
                ]
            });
            let label = match most {
                usize::MAX => format!("{} or more", count(least)),
                _ => format!("{} to {}", count(least), count(most as u64)),
            };
            table.push(&label, cells);
        }
        least = (most as u64).saturating_add(1);
    }
    table
}
