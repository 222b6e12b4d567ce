//! The shooters' counters. Those of the hit audit are kept as a total, and again for each weapon.

use std::sync::LazyLock;

use lagswarm_bots::driver::Context;
use lagswarm_metrics::catalogue::{declared, member, member_of};
use lagswarm_metrics::{Origin, SeriesKind, names};
use lagswarm_shared::datagram::Discard;
use lagswarm_shared::protocol::Refusal;
use lagswarm_shared::rules::Weapon;
use strum::VariantArray;

/// The reason that a bot gives for leaving a server that has stopped answering.
pub(crate) const UNANSWERED: &str = "unanswered";
/// The reason that it gives when no datagram comes any more.
pub(crate) const TIMEOUT: &str = "timeout";

/// Why a shot that was seen to hit did no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Denial {
    Mismatch,
    HighPing,
    Stale,
    Refused(Refusal),
}

impl Denial {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Mismatch => "mismatch",
            Self::HighPing => "high_ping",
            Self::Stale => "stale",
            Self::Refused(refusal) => refusal.as_ref(),
        }
    }
}

/// Each of the audit's counters, with its name for each weapon. Counting then allocates nothing.
static AUDIT_COUNTERS: LazyLock<Vec<(String, Vec<String>)>> = LazyLock::new(|| {
    let refused = Refusal::VARIANTS.iter().copied().map(Denial::Refused);
    let denials = [Denial::Mismatch, Denial::HighPing, Denial::Stale]
        .into_iter()
        .chain(refused);
    let denied = denials.map(|denial| member(names::SHOTS_DENIED, denial.name()));
    let with_weapons = |name: String| {
        let for_weapon =
            |weapon: &Weapon| member(&member(names::BY_WEAPON, weapon.as_ref()), &name);
        let by_weapon = Weapon::VARIANTS.iter().map(for_weapon).collect();
        (name, by_weapon)
    };
    declared(Origin::Audit, SeriesKind::Counter)
        .chain(denied)
        .map(with_weapons)
        .collect()
});

/// Adds one to a counter of the hit audit.
pub(crate) fn count_shot(counter: &str, weapon: Weapon, cx: &mut Context<'_>) {
    count_matching(|name| name == counter, weapon, cx);
}

pub(crate) fn count_denial(denial: Denial, weapon: Weapon, cx: &mut Context<'_>) {
    let is_wanted = |name: &str| member_of(names::SHOTS_DENIED, name) == Some(denial.name());
    count_matching(is_wanted, weapon, cx);
}

fn count_matching(is_wanted: impl Fn(&str) -> bool, weapon: Weapon, cx: &mut Context<'_>) {
    let found = AUDIT_COUNTERS.iter().find(|(name, _)| is_wanted(name));
    let (overall, by_weapon) = found.expect("the catalogue declares every counter of the audit");
    cx.count(overall, 1);
    cx.count(&by_weapon[weapon as usize], 1);
}

pub(crate) fn refused_rule_break(refusal: Refusal) -> String {
    member(names::RULE_BREAKS_REFUSED, refusal.as_ref())
}

fn discard_counter(cause: Discard) -> String {
    member(names::DATAGRAMS_DISCARDED, cause.as_ref())
}

#[cold]
pub(crate) fn count_discard(cause: Discard, cx: &mut Context<'_>) {
    cx.count(&discard_counter(cause), 1);
}

/// Every counter that a shooter adds to.
pub(crate) fn all() -> Vec<String> {
    let audit = AUDIT_COUNTERS
        .iter()
        .flat_map(|(overall, by_weapon)| by_weapon.iter().chain([overall]));
    audit
        .cloned()
        .chain([UNANSWERED, TIMEOUT].map(|reason| member(names::DISCONNECTS, reason)))
        .chain(Discard::VARIANTS.iter().copied().map(discard_counter))
        .chain(declared(Origin::Shooter, SeriesKind::Counter))
        .chain(Refusal::VARIANTS.iter().copied().map(refused_rule_break))
        .collect()
}
