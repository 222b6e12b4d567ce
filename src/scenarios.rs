//! Gives the scenario crate what only this binary knows, and prints its warnings.

use std::path::Path;

use anyhow::Result;
use lagswarm_scenario::{
    BuiltinScenario, DeclaredNames, ExternalNames, LoadedScenario, ResolvedScenario,
};
use lagswarm_server::{match_manager, net};

use crate::erased_driver::CustomDriver;
use crate::output::warn;

macro_rules! builtins {
    ($($name:literal),+) => {
        &[$(BuiltinScenario {
            name: $name,
            text: include_str!(concat!("../scenarios/", $name, ".toml")),
        }),+]
    };
}

pub(crate) const BUILTINS: &[BuiltinScenario] = builtins![
    "smoke",
    "mixed-networks",
    "worst-case-rewind",
    "huge-match",
    "spike",
    "soak",
    "classic"
];

/// Reads a file or a built-in scenario.
pub(crate) fn load(path: Option<&Path>) -> Result<LoadedScenario> {
    let loaded = LoadedScenario::open(path, BUILTINS)?;
    loaded.warning().into_iter().for_each(warn);
    Ok(loaded)
}

/// Resolves a scenario. The caller prints its warnings, since a search resolves it many times.
pub(crate) fn resolve(
    loaded: &LoadedScenario,
    custom: CustomDriver<'_>,
) -> Result<ResolvedScenario> {
    loaded.resolve(&ExternalNames {
        server: server_names(),
        custom_driver: custom.map(|driver| driver.names()),
    })
}

/// What the reference server reports.
pub(crate) fn server_names() -> DeclaredNames {
    DeclaredNames {
        metrics: match_manager::metrics(),
        counters: [match_manager::counters(), net::counters()].concat(),
    }
}
