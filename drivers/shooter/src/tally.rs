//! The shooters' counters. Those of the hit audit are kept in all, and again by weapon.

use std::sync::LazyLock;

use lagswarm_shared::protocol::Refusal;
use lagswarm_shared::rules::Weapon;

use lagswarm_bots::driver::Context;
use strum::VariantArray;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tally {
    Fired,
    Answered,
    SeenHit,
    Confirmed,
    NoClaim,
    Lost,
    InFlight,
    UnseenHit,
    BehindCover,
    Denied(Denial),
}

struct Names {
    tally: Tally,
    overall: String,
    by_weapon: Vec<String>,
}

static NAMES: LazyLock<Vec<Names>> = LazyLock::new(|| {
    let plain = [
        (Tally::Fired, "shots_fired"),
        (Tally::Answered, "shots_answered"),
        (Tally::SeenHit, "shots_seen_hit"),
        (Tally::Confirmed, "shots_confirmed"),
        (Tally::NoClaim, "shots_no_claim"),
        (Tally::Lost, "shots_lost"),
        (Tally::InFlight, "shots_in_flight"),
        (Tally::UnseenHit, "shots_unseen_hit"),
        (Tally::BehindCover, "hits_behind_cover"),
    ];
    let refused = Refusal::VARIANTS.iter().copied().map(Denial::Refused);
    let denied = [Denial::Mismatch, Denial::HighPing, Denial::Stale]
        .into_iter()
        .chain(refused);
    let denied = denied.map(|denial| {
        (
            Tally::Denied(denial),
            format!("shots_denied.{}", denial.name()),
        )
    });
    let names = |(tally, overall): (Tally, String)| {
        let for_weapon = |weapon: &Weapon| format!("weapon.{}.{overall}", weapon.as_ref());
        let by_weapon = Weapon::VARIANTS.iter().map(for_weapon).collect();
        Names {
            tally,
            overall,
            by_weapon,
        }
    };
    plain
        .map(|(tally, name)| (tally, name.into()))
        .into_iter()
        .chain(denied)
        .map(names)
        .collect()
});

impl Tally {
    pub(crate) fn count(self, weapon: Weapon, cx: &mut Context<'_>) {
        let names = NAMES.iter().find(|names| names.tally == self);
        let names = names.expect("every tally is in the table");
        cx.count(&names.overall, 1);
        cx.count(&names.by_weapon[weapon as usize], 1);
    }
}

pub(crate) fn refused_rule_break(refusal: Refusal) -> String {
    format!("rule_breaks_refused.{}", refusal.as_ref())
}

/// Every counter that a shooter adds to.
pub(crate) fn counters() -> Vec<String> {
    let audit = NAMES
        .iter()
        .flat_map(|names| names.by_weapon.iter().chain([&names.overall]));
    let others = [
        "disconnects.unanswered",
        "inputs_unanswered",
        "corrections",
        "correction_mm",
        "ammo_corrections",
        "honest_refused",
        "rule_breaks_sent",
        "rule_breaks_accepted",
    ];
    let refusals = Refusal::VARIANTS.iter().copied().map(refused_rule_break);
    audit
        .cloned()
        .chain(others.map(String::from))
        .chain(refusals)
        .collect()
}
