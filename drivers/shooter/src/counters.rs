//! The shooters' counters.

use std::sync::LazyLock;
use std::time::Duration;

use lagswarm_bots::driver::Context;
use lagswarm_bots::driver::audit::AuditSettings;
use lagswarm_metrics::catalogue::{declared, member};
use lagswarm_metrics::{Origin, SeriesKind, names};
use lagswarm_shared::datagram::Discard;
use lagswarm_shared::protocol::Refusal;
use lagswarm_shared::rules::Weapon;
use strum::VariantArray;

/// The reason that a bot gives for leaving a server that has stopped answering.
pub(crate) const UNANSWERED: &str = "unanswered";
/// The reason that it gives when no datagram comes any more.
pub(crate) const TIMEOUT: &str = "timeout";

/// What every bot's hit audit starts from. The times follow from its welcome.
pub(crate) static AUDIT: LazyLock<AuditSettings> = LazyLock::new(|| {
    let weapons: Vec<_> = Weapon::VARIANTS.iter().map(AsRef::as_ref).collect();
    let refusals: Vec<_> = Refusal::VARIANTS.iter().map(AsRef::as_ref).collect();
    let mut settings = AuditSettings::new(&weapons, Duration::ZERO).with_refusals(&refusals);
    settings.knows_cover = true;
    settings
});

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
    AUDIT
        .counters()
        .into_iter()
        .chain([UNANSWERED, TIMEOUT].map(|reason| member(names::DISCONNECTS, reason)))
        .chain(Discard::VARIANTS.iter().copied().map(discard_counter))
        .chain(declared(Origin::Shooter, SeriesKind::Counter))
        .chain(Refusal::VARIANTS.iter().copied().map(refused_rule_break))
        .collect()
}
