//! A scenario between reading and resolving. Its errors name the line or the flag at fault.

use std::path::{Component, Path};
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::driver::DriverKind;
use crate::error::KeyError;
use crate::proxy::ProxyScenario;
use crate::resolve::{DeclaredNames, ExternalNames, ResolvedScenario};
use crate::scenario::Scenario;
use crate::server::ReferenceServerConfig;
use crate::source::{BuiltinScenario, ScenarioSource};
use crate::values::HumanDuration;

const DRY_RUN_TIME: Duration = Duration::from_secs(3);

/// A scenario that has been read, and may still be changed.
#[derive(Clone)]
pub struct LoadedScenario {
    /// Its keys.
    pub scenario: Scenario,
    source: ScenarioSource,
    /// Keys that flags have set, each with its flag.
    pub(crate) overrides: Vec<(&'static str, &'static str)>,
}

impl LoadedScenario {
    /// Reads a file or a built-in scenario. Without a path, every key has its default.
    pub fn open(path: Option<&Path>, builtins: &[BuiltinScenario]) -> Result<Self> {
        Self::from_source(path.map_or(Ok(ScenarioSource::empty()), |path| {
            ScenarioSource::open(path, builtins)
        })?)
    }

    pub(crate) fn from_source(source: ScenarioSource) -> Result<Self> {
        Ok(Self {
            scenario: source.parse()?,
            source,
            overrides: Vec::new(),
        })
    }

    /// A warning about the file itself, if there is one.
    pub fn warning(&self) -> Option<&str> {
        self.source.warning.as_deref()
    }

    /// Whether its relative paths start at the current folder.
    pub(crate) fn starts_here(&self) -> bool {
        let mut folder = self.source.folder.clone();
        folder.extend(&self.scenario.source_dir);
        folder.components().all(|part| part == Component::CurDir)
    }

    /// Warns of each flag that was given for a table that the run has no use for.
    fn warn_of_unused_flags(&self, run: &mut ResolvedScenario) {
        let used = &run.scenario;
        for (key, flag) in &self.overrides {
            let case = match key.split_once('.') {
                Some(("server", _)) if used.server.is_none() => {
                    "on a target; give it to `lagswarm serve`"
                }
                Some(("shooter", _)) if used.shooter.is_none() => "on this driver's bots",
                Some(("telemetry", _)) if used.telemetry.is_none() => "without a target",
                _ => continue,
            };
            run.warnings.push(format!("{flag} has no effect {case}"));
        }
    }

    /// Reduces the scenario to one live bot, for a few seconds unless a flag says otherwise. A
    /// bot that fires at players gets a second bot to aim at.
    pub fn reduce_to_dry_run(&mut self) {
        let is_timed = self.overrides.iter().any(|&(key, _)| key == "duration");
        let scenario = &mut self.scenario;
        let duration = is_timed.then(|| scenario.measured_time());
        let duration = duration.unwrap_or(DRY_RUN_TIME);
        let has_shooter = scenario.driver_kind() == Some(DriverKind::Quake3)
            || (scenario.driver.as_ref()).is_some_and(|it| it.shooter.is_some());
        let bots = 1 + u32::from(has_shooter);
        (scenario.bots, scenario.ramp) = (Some(bots), Some(HumanDuration::default()));
        (scenario.duration, scenario.is_virtual) = (Some(HumanDuration(duration)), None);
        (scenario.stage, scenario.storm) = Default::default();
        (scenario.churn, scenario.thresholds) = Default::default();
    }

    /// Resolves only the reference server.
    pub fn resolve_server(&self) -> Result<ReferenceServerConfig> {
        let config = self.scenario.clone().resolve_server();
        config.map_err(|error| self.explain(&error))
    }

    /// Checks every key, and works out all that a run needs.
    pub fn resolve(&self, names: &ExternalNames) -> Result<ResolvedScenario> {
        let resolved = self.scenario.clone().resolve(&self.source, names);
        let mut resolved = resolved.map_err(|error| self.explain(&error))?;
        resolved.plan.validate()?;
        resolved.info.scenario = resolved.scenario.to_toml()?;
        self.warn_of_unused_flags(&mut resolved);
        Ok(resolved)
    }

    /// Checks the keys for a proxy that listens with `scheme`. `own` are the names that it records.
    pub fn resolve_proxy(
        &self,
        scheme: &str,
        own: DeclaredNames,
        server: &DeclaredNames,
    ) -> Result<ProxyScenario> {
        let mut scenario = self.scenario.clone();
        let resolved = scenario.resolve_proxy(&self.source, scheme, own, server);
        let mut resolved = resolved.map_err(|error| self.explain(&error))?;
        resolved.info.scenario = scenario.to_toml()?;
        Ok(resolved)
    }

    fn explain(&self, error: &KeyError) -> anyhow::Error {
        let path = error.path() + ".";
        let mut overrides = self.overrides.iter();
        match overrides.find(|(key, _)| path.starts_with(&format!("{key}."))) {
            Some((_, flag)) => anyhow!("{flag}: {}", error.message),
            None => self.source.locate(error),
        }
    }
}
