//! The hit audit: whether the server agreed with what shooters saw.

use lagswarm_metrics::names::{SHOTS_DENIED, SHOTS_DENIED_MISMATCH};
use maud::{Markup, html};
use plotters::style::RGBColor;

use super::chart::{self, GREY, ORANGE, PINK, RED, TEAL, VIOLET, colour};
use super::parts::{Bar, Section, bars, collapsed, table};
use crate::analysis::audit::AuditCounts;
use crate::format::{count, percent, printable};
use crate::render::audit::{accounting, audit_table, delay_cost_table, denial_table};
use crate::report::Report;

const CAUSES: [(&str, RGBColor, &str); 5] = [
    (
        "mismatch",
        RED,
        "the server traced the shot and found another victim or nobody, or the same victim in another box",
    ),
    (
        "too_old",
        ORANGE,
        "the shot reached further back than the server allows",
    ),
    (
        "high_ping",
        VIOLET,
        "the server had turned rewind off for that connection",
    ),
    (
        "stale",
        GREY,
        "the victim had died, respawned or left by the time that the shot arrived",
    ),
    (
        "shooter_dead",
        PINK,
        "the shooter had died by the time that the shot arrived",
    ),
];

/// What a cause of denial means, if it is one of the common ones.
pub(super) fn meaning(cause: &str) -> Option<&'static str> {
    Some(CAUSES.iter().find(|known| known.0 == cause)?.2)
}

pub(super) fn section(report: &Report) -> Option<Section> {
    let mut brief = audit_table(report, false);
    brief.rows.first()?;
    let mut full = audit_table(report, true);
    for table in [&mut brief, &mut full] {
        table.header[0].clear();
    }
    let overall = &report.totals.overall;
    let mut causes = Vec::new();
    for (index, (cause, _)) in overall.family(SHOTS_DENIED).into_iter().enumerate() {
        let known = CAUSES.iter().find(|known| known.0 == cause);
        let colour = known.map_or(colour(CAUSES.len() + index), |known| known.1);
        causes.push((cause.to_owned(), colour));
    }
    let profiles = report.profiles().into_iter();
    let by_profile = profiles.map(|(name, measured)| (name, AuditCounts::of(measured, None)));
    let has_mismatches = overall.counter(SHOTS_DENIED_MISMATCH) > 0;
    let delay_costs = delay_cost_table(report);
    let body = html! {
        p.note {
            "Of the shots that hit on the shooter's screen, how many the server confirmed. "
            em { "Unseen" } " hits landed though the shooter saw a miss; "
            em { "in cover" } " are confirmed hits on a victim who had already reached cover."
        }
        .pair {
            (outcomes("By profile", by_profile, &causes))
            (outcomes("By weapon", AuditCounts::by_weapon(overall), &causes))
        }
        dl { @for (cause, _) in &causes { @if let Some(meaning) = meaning(cause) {
            div { dt { code { (cause) } } dd { (meaning) } }
        } } }
        (table(&brief))
        @for line in accounting(report) { p { (printable(&line)) } }
        (super::offset::figure(report))
        @if !delay_costs.rows.is_empty() {
            p.note {
                "Too short an interpolation delay leaves the screen frozen for a share of the time. "
                "A longer delay or rewind lets more of the confirmed hits land behind cover."
            }
            (table(&delay_costs))
        }
        @if full.rows.len() > brief.rows.len() { (collapsed("Each weapon on each profile", table(&full))) }
        @if has_mismatches { (table(&denial_table(report, false))) }
        @if !causes.is_empty() { (collapsed("Denied hits by cause", table(&denial_table(report, true)))) }
    };
    Some(("Hit audit", body))
}

fn outcomes<'a>(
    caption: &str,
    audits: impl IntoIterator<Item = (&'a str, AuditCounts)>,
    causes: &[(String, RGBColor)],
) -> Markup {
    let legend = [&[("confirmed".to_owned(), TEAL)], causes].concat();
    let bar = |(name, audit): (&str, AuditCounts)| {
        let denied = |cause: &(String, _)| audit.denied_as(&cause.0);
        let shots = std::iter::once(audit.confirmed).chain(causes.iter().map(denied));
        let parts = shots.zip(&legend).map(|(shots, (what, colour))| {
            let share = shots as f64 / audit.seen_hit as f64;
            (share, *colour, format!("{what}: {}", count(shots)))
        });
        Some(Bar {
            name: name.into(),
            figure: percent(audit.hit_agreement?),
            parts: parts.collect(),
        })
    };
    let drawn: Vec<_> = audits.into_iter().filter_map(bar).collect();
    html! { @if !drawn.is_empty() { (chart::figure(caption, &legend, bars(&drawn))) } }
}
