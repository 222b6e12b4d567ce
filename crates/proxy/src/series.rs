//! The names that a proxy records.

use lagswarm_metrics::catalogue::{declared, member};
use lagswarm_metrics::{Origin, SeriesKind, names};
use lagswarm_net::Cause;
use strum::{AsRefStr, VariantArray};

/// Why a client ended before the run did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum ClientEnd {
    Closed,
    ClientReset,
    TargetReset,
    Idle,
    Unconnected,
}

/// The metrics that a proxy records.
pub fn metrics() -> Vec<String> {
    let shared = [names::GENERATOR_LAG, names::LINK_DELAY].map(String::from);
    let own = declared(Origin::Proxy, SeriesKind::Metric);
    own.chain(shared).collect()
}

/// The counters that a proxy adds to.
pub fn counters() -> Vec<String> {
    let shared = [
        names::MESSAGES_SENT,
        names::MESSAGES_RECEIVED,
        names::BYTES_SENT,
        names::BYTES_RECEIVED,
        names::LINK_RETRANSMISSIONS,
        names::LINK_DROPPED,
        names::LINK_DUPLICATED,
        names::LINK_REORDERED,
        names::KERNEL_DROPPED,
    ];
    let own = declared(Origin::Proxy, SeriesKind::Counter);
    let mut all: Vec<_> = own.chain(shared.map(String::from)).collect();
    let ends = ClientEnd::VARIANTS.iter();
    all.extend(ends.map(|end| member(names::CLIENTS_ENDED, end.as_ref())));
    let remote = [
        Cause::Refused,
        Cause::Timeout,
        Cause::Unreachable,
        Cause::Reset,
    ];
    for family in [names::TARGET_UNREACHED, names::TARGET_LOST] {
        all.extend(remote.map(|cause| member(family, cause.as_ref())));
    }
    let local = Cause::VARIANTS.iter().filter(|cause| cause.is_local());
    all.extend(local.map(|cause| member(names::LOCAL_FAILURES, cause.as_ref())));
    all.extend(size_counters().into_iter().flatten());
    all
}

/// The counter of each class of sizes, up and then down.
pub(crate) fn size_counters() -> [[String; names::SIZE_CLASSES.len()]; 2] {
    [names::SIZES_SENT, names::SIZES_RECEIVED]
        .map(|family| names::SIZE_CLASSES.map(|(class, _)| member(family, class)))
}
