//! The hit audit as tables.

use super::format::{count, or_none, percent};
use super::table::Table;
use crate::analysis::Audit;
use crate::distribution::sum;
use crate::report::Report;
use crate::tally::Tally;

/// The audit in all and for each profile, and under each of those by weapon if `in_full`.
fn audits(report: &Report, in_full: bool) -> Vec<(usize, &str, Audit)> {
    let profiles = Some(report.profiles()).filter(|profiles| profiles.len() > 1);
    let groups =
        std::iter::once(("all", &report.totals.overall)).chain(profiles.into_iter().flatten());
    let mut audits = Vec::new();
    for (index, (name, tally)) in groups.enumerate() {
        audits.push((0, name, Audit::of(tally, None)));
        if in_full || index == 0 {
            audits.extend(
                Audit::by_weapon(tally)
                    .into_iter()
                    .map(|(weapon, audit)| (1, weapon, audit)),
            );
        }
    }
    audits.retain(|(.., audit)| audit.fired > 0 || audit.seen_hit > 0);
    audits
}

/// It has no rows when nobody shot.
pub(crate) fn audit_table(report: &Report, in_full: bool) -> Table {
    let header = [
        "Hit audit",
        "fired",
        "seen hit",
        "confirmed",
        "agreement",
        "mismatch",
        "denied",
        "unseen",
        "in cover",
    ];
    let mut table = Table::new(header);
    for (depth, name, audit) in audits(report, in_full) {
        let denied = sum(audit.denied.values().copied());
        let counts = [audit.fired, audit.seen_hit, audit.confirmed].map(count);
        let shares =
            [audit.hit_agreement, audit.mismatch_rate].map(|share| or_none(share, percent));
        let rest = [denied, audit.unseen_hit, audit.behind_cover].map(count);
        table.push(depth, name, counts.into_iter().chain(shares).chain(rest));
    }
    table
}

/// Denied hits, with a column for each cause that occurred.
pub(crate) fn denial_table(report: &Report, in_full: bool) -> Table {
    let causes: Vec<_> = report
        .totals
        .overall
        .family("shots_denied")
        .iter()
        .map(|cause| cause.0)
        .collect();
    let mut table = Table::new(std::iter::once("Denied, by cause").chain(causes.iter().copied()));
    for (depth, name, audit) in audits(report, in_full)
        .into_iter()
        .filter(|_| !causes.is_empty())
    {
        table.push(
            depth,
            name,
            causes
                .iter()
                .map(|&cause| count(audit.denied.get(cause).copied().unwrap_or(0))),
        );
    }
    table
}

/// Where every shot went, and what became of the rule-breakers'.
pub(crate) fn accounting(report: &Report) -> Vec<String> {
    let tally = &report.totals.overall;
    let audit = Audit::of(tally, None);
    let [fired, answered, no_claim, lost, in_flight] = [
        audit.fired,
        audit.answered,
        audit.no_claim,
        audit.lost,
        audit.in_flight,
    ]
    .map(count);
    let mut equation = format!(
        "{fired} fired = {answered} answered + {no_claim} no claim needed + {lost} lost + {in_flight} in flight"
    );
    match audit.fired.checked_sub(audit.accounted()) {
        Some(0) => {}
        Some(rest) => equation += &format!(" + {} unaccounted for", count(rest)),
        None => equation = equation.replacen('=', "≠", 1),
    }
    let mut lines = vec![equation];
    if tally.counter("rule_breaks_sent") > 0 {
        let [sent, accepted] =
            ["rule_breaks_sent", "rule_breaks_accepted"].map(|name| count(tally.counter(name)));
        lines.push(format!(
            "Rule breaks: {sent} sent, {accepted} accepted; refused: {}",
            members(tally, "rule_breaks_refused")
        ));
    }
    lines
}

/// A family of counters in one line.
pub(super) fn members(tally: &Tally, family: &str) -> String {
    let members: Vec<_> = tally
        .family(family)
        .iter()
        .map(|(name, times)| format!("{} {name}", count(*times)))
        .collect();
    if members.is_empty() {
        "none".into()
    } else {
        members.join(", ")
    }
}
