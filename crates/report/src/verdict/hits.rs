//! Findings about shots: whether they registered, and whether the server kept the rules.

use lagswarm_metrics::names::{HONEST_REFUSED, RULE_BREAKS_ACCEPTED};

use super::evidence::Evidence;
use super::finding::Findings;
use crate::analysis::audit::AuditCounts;
use crate::format::{count, percent};

const NOTABLE_MISMATCH_RATE: f64 = 0.01;

pub(super) fn judge(run: Evidence<'_>, findings: &mut Findings) {
    let audit = AuditCounts::of(&run.totals.overall, None);
    if let Some(rate @ NOTABLE_MISMATCH_RATE..) = audit.mismatch_rate {
        let text = format!(
            "the server did not find {} of the hits that shooters saw",
            percent(rate)
        );
        findings.warn(text, "");
    }
    if run.completed && audit.accounted() > 0 && audit.accounted() != audit.fired {
        let (fired, accounted) = (count(audit.fired), count(audit.accounted()));
        findings.warn(
            format!("{fired} shots were fired, but {accounted} are accounted for"),
            "",
        );
    }
    for (counter, what) in [
        (HONEST_REFUSED, "honest shots were refused as rule breaks"),
        (RULE_BREAKS_ACCEPTED, "rule-breaking shots were accepted"),
    ] {
        if let times @ 1.. = run.totals.counter(counter) {
            findings.warn(format!("{} {what}", count(times)), "");
        }
    }
}
