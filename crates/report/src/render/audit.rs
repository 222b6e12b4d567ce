//! The hit audit as tables.

use lagswarm_metrics::names::{
    RULE_BREAKS_ACCEPTED, RULE_BREAKS_REFUSED, RULE_BREAKS_SENT, SHOTS_DENIED, SHOTS_FIRED,
    SHOTS_TIED,
};
use lagswarm_metrics::{Measurements, saturating_sum};

use super::table::TextTable;
use crate::analysis::audit::{AuditCounts, frozen_view_rate};
use crate::analysis::offset::RewindOffset;
use crate::format::{NONE, count, offset, or_none, percent};
use crate::report::Report;

/// The audit in all and for each profile, and under each of those by weapon if `is_detailed`.
fn audits(report: &Report, is_detailed: bool) -> Vec<(usize, &str, AuditCounts)> {
    let groups = std::iter::once(("all", &report.totals.overall)).chain(report.profile_rows());
    let mut audits = Vec::new();
    for (index, (name, measured)) in groups.enumerate() {
        audits.push((0, name, AuditCounts::of(measured, None)));
        if is_detailed || index == 0 {
            let weapons = AuditCounts::by_weapon(measured).into_iter();
            audits.extend(weapons.map(|(weapon, audit)| (1, weapon, audit)));
        }
    }
    audits.retain(|(.., audit)| audit.fired > 0 || audit.seen_hit > 0);
    audits
}

/// It has no rows when nobody shot.
pub(crate) fn audit_table(report: &Report, is_detailed: bool) -> TextTable {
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
    let mut table = TextTable::new(header);
    for (depth, name, audit) in audits(report, is_detailed) {
        let denied = saturating_sum(audit.denied.values().copied());
        let counts = [audit.fired, audit.seen_hit, audit.confirmed].map(count);
        let shares =
            [audit.hit_agreement, audit.mismatch_rate].map(|share| or_none(share, percent));
        let rest = [denied, audit.unseen_hit, audit.behind_cover].map(count);
        let cells = counts.into_iter().chain(shares).chain(rest);
        table.push(name, cells).depth = depth;
    }
    table
}

/// The prices of too little delay and of too much, in all and for each profile that has either.
pub(crate) fn delay_cost_table(report: &Report) -> TextTable {
    let mut table = TextTable::new(["Costs of delay", "frozen view", "hits behind cover"]);
    let groups = std::iter::once(("all", &report.totals.overall)).chain(report.profile_rows());
    for (name, measured) in groups {
        let behind_cover = AuditCounts::of(measured, None).behind_cover_rate;
        let rates = [frozen_view_rate(measured), behind_cover];
        if rates.iter().any(Option::is_some) {
            table.push(name, rates.map(|rate| or_none(rate, percent)));
        }
    }
    table
}

/// Denied hits, with a column for each cause that occurred, and for the two kinds of mismatch.
pub(crate) fn denial_table(report: &Report, is_detailed: bool) -> TextTable {
    let denied = report.totals.overall.family(SHOTS_DENIED);
    let causes = || denied.iter().map(|&(cause, _)| cause);
    let split = AuditCounts::of(&report.totals.overall, None).mismatched;
    let is_split = split.is_some_and(|split| split.victim > 0 || split.hitbox > 0);
    let kinds = ["mismatch: victim", "mismatch: box"].into_iter();
    let header = causes().chain(kinds.filter(|_| is_split));
    let mut table = TextTable::new(std::iter::once("Denied, by cause").chain(header));
    if !denied.is_empty() {
        for (depth, name, audit) in audits(report, is_detailed) {
            let split = audit.mismatched.filter(|_| is_split);
            let kinds = split.into_iter().flat_map(|it| [it.victim, it.hitbox]);
            let shots = causes().map(|cause| audit.denied_as(cause)).chain(kinds);
            table.push(name, shots.map(count)).depth = depth;
        }
    }
    table
}

/// The rewind's error in all and for each profile, or why it is unknown. It is `None` if nobody shot.
pub(crate) fn offset_sentence(report: &Report) -> Option<String> {
    let of_profile = |(name, measured)| {
        let found = RewindOffset::of_measured(measured);
        format!("{name} {}", found.map_or(NONE.into(), |it| offset(it.ms)))
    };
    let profiles: Vec<_> = report.profile_rows().into_iter().map(of_profile).collect();
    let said = match report.totals.rewind_offset() {
        Ok(found) if profiles.is_empty() => offset(found.ms),
        Ok(found) => format!("{} ({})", offset(found.ms), profiles.join(", ")),
        Err(none) => format!("unknown, since {}", none.why()),
    };
    (report.totals.counter(SHOTS_FIRED) > 0).then(|| format!("Rewind offset: {said}"))
}

/// Where every shot went, and what became of the rule-breakers'.
pub(crate) fn accounting(report: &Report) -> Vec<String> {
    let measured = &report.totals.overall;
    let audit = AuditCounts::of(measured, None);
    let [fired, answered, no_claim] = [audit.fired, audit.answered, audit.no_claim].map(count);
    let [lost, in_flight] = [audit.lost, audit.in_flight].map(count);
    let mut equation = format!(
        "{fired} fired = {answered} answered + {no_claim} no claim needed + {lost} lost + {in_flight} in flight"
    );
    match audit.fired.checked_sub(audit.accounted()) {
        Some(0) => {}
        Some(rest) => equation += &format!(" + {} unaccounted for", count(rest)),
        None => equation = equation.replacen('=', "≠", 1),
    }
    let mut lines = vec![equation];
    if let tied @ 1.. = measured.total(SHOTS_TIED) {
        lines.push(format!(
            "Ties within rounding, which agree: {}",
            count(tied)
        ));
    }
    if measured.total(RULE_BREAKS_SENT) > 0 {
        let [sent, accepted] =
            [RULE_BREAKS_SENT, RULE_BREAKS_ACCEPTED].map(|name| count(measured.total(name)));
        lines.push(format!(
            "Rule breaks: {sent} sent, {accepted} accepted; refused: {}",
            members(measured, RULE_BREAKS_REFUSED)
        ));
    }
    lines.extend(offset_sentence(report));
    lines
}

/// A family of counters in one line.
pub(super) fn members(measured: &Measurements, family: &str) -> String {
    let member = |(name, times)| format!("{} {name}", count(times));
    let members: Vec<_> = measured.family(family).into_iter().map(member).collect();
    if members.is_empty() {
        "none".into()
    } else {
        members.join(", ")
    }
}
