//! The words in which a run of the swarm and a run of the proxy differ.

use crate::info::RunInfo;

/// The nouns are in lower case, and [`capitalised`] makes a title of one.
pub(crate) struct Vocabulary {
    /// What stands behind one link.
    pub(crate) client: &'static str,
    /// What carries the clients' traffic, and may be late.
    pub(crate) generator: &'static str,
    /// What the main metrics measure.
    pub(crate) latency: &'static str,
    pub(crate) to_lessen_load: &'static str,
    pub(crate) to_stop_pauses: &'static str,
    pub(crate) to_stop_drops: &'static str,
    pub(crate) to_get_data: &'static str,
}

const SWARM: Vocabulary = Vocabulary {
    client: "bot",
    generator: "swarm",
    latency: "latency",
    to_lessen_load: "use fewer --bots, more cores or --shard",
    to_stop_pauses: "run again; if it recurs, find what pauses this machine, or use fewer --bots or more cores",
    to_stop_drops: "raise the swarm's socket buffers with `sysctl net.core.rmem_max`, or use fewer --bots",
    to_get_data: "check with --dry-run that bots do what it measures, or use a longer --duration",
};

const PROXY: Vocabulary = Vocabulary {
    client: "client",
    generator: "proxy",
    latency: "packet gaps",
    to_lessen_load: "leave a core free for the proxy, or spread the clients over several proxies",
    to_stop_pauses: "run again; if it recurs, find what pauses this machine, or leave a core free for the proxy",
    to_stop_drops: "raise the socket buffers with `sysctl net.core.rmem_max`, or spread the clients over several proxies",
    to_get_data: "check that clients connect to the proxy, and that the server answers them",
};

impl RunInfo {
    pub(crate) fn words(&self) -> &'static Vocabulary {
        if self.is_proxy { &PROXY } else { &SWARM }
    }
}

pub(crate) fn capitalised(noun: &str) -> String {
    noun[..1].to_uppercase() + &noun[1..]
}
