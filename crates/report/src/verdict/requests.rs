//! Findings about requests and replies: what went unanswered, and what could not be read.

use lagswarm_metrics::names::{MESSAGES_SKIPPED, MESSAGES_UNREADABLE, REQUESTS_TIMED_OUT};

use super::evidence::Evidence;
use super::finding::Findings;
use crate::format::count;

pub(super) fn judge(run: Evidence<'_>, findings: &mut Findings) {
    for (counter, what) in [
        (
            REQUESTS_TIMED_OUT,
            "requests timed out; latencies leave out those never answered",
        ),
        (
            MESSAGES_UNREADABLE,
            "messages from the server could not be read",
        ),
        (
            MESSAGES_SKIPPED,
            "messages were not sent because a value had not been captured",
        ),
    ] {
        if let times @ 1.. = run.totals.counter(counter) {
            findings.warn(format!("{} {what}", count(times)), "");
        }
    }
}
