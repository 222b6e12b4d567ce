//! The shooters' counters.

use std::sync::LazyLock;
use std::time::Duration;

use lagswarm_bots::driver::audit::AuditSettings;
use lagswarm_metrics::catalogue::{declared, member};
use lagswarm_metrics::{Origin, SeriesKind, names};
use lagswarm_shared::protocol::Refusal;
use lagswarm_shared::rules::Weapon;
use strum::VariantArray;

/// The reason that a bot gives for leaving a server that has stopped answering.
pub(crate) const UNANSWERED: &str = "unanswered";

/// What every bot's hit audit starts from. The times follow from its welcome.
pub(crate) static AUDIT: LazyLock<AuditSettings> = LazyLock::new(|| {
    let weapons: Vec<_> = Weapon::VARIANTS.iter().map(AsRef::as_ref).collect();
    let refusals: Vec<_> = Refusal::VARIANTS.iter().map(AsRef::as_ref).collect();
    AuditSettings::new(&weapons, Duration::ZERO).with_refusals(&refusals)
});

pub(crate) fn refused_rule_break(refusal: Refusal) -> String {
    member(names::RULE_BREAKS_REFUSED, refusal.as_ref())
}

/// Every counter that a shooter adds to.
pub(crate) fn all() -> Vec<String> {
    AUDIT
        .counters()
        .into_iter()
        .chain([member(names::DISCONNECTS, UNANSWERED)])
        .chain(declared(Origin::Shooter, SeriesKind::Counter))
        .chain(Refusal::VARIANTS.iter().copied().map(refused_rule_break))
        .collect()
}
