//! A scenario between reading and resolving. Its errors name the line or the flag at fault.

use std::path::{self, Component, Path};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use lagswarm_link::Profile;
use toml::de::{DeTable, DeValue};

use crate::driver::DriverKind;
use crate::error::{KeyError, without_indices};
use crate::hints;
use crate::key_value::KeyValue;
use crate::proxy::ProxyScenario;
use crate::resolve::{DeclaredNames, ExternalNames, ResolvedScenario};
use crate::scenario::{Scenario, schema};
use crate::server::ReferenceServerConfig;
use crate::source::{BuiltinScenario, ScenarioSource, key_at};
use crate::values::HumanDuration;

const DRY_RUN_TIME: Duration = Duration::from_secs(3);
/// The keys that concern only sockets.
const LIVE_KEYS: [&str; 7] = [
    "server.max_connections",
    "server.workers",
    "source_addresses",
    "connection.headers",
    "connection.subprotocols",
    "connection.ca",
    "connection.compression",
];
const OUTSIDE_MIX: &str = "unless `profiles` names that network";

/// A scenario that has been read, and may still be changed.
#[derive(Clone)]
pub struct LoadedScenario {
    /// Its keys.
    pub scenario: Scenario,
    source: ScenarioSource,
    /// Keys that flags have set, each with its flag.
    pub(crate) overrides: Vec<(String, String)>,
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

    /// The flag that has set this key, a table above it, or a key within it.
    pub fn flag_for(&self, key: &str) -> Option<&str> {
        // `--bots` sets `stage.bots`, which is that key of every stage.
        let is_related =
            |set: &str| is_within(set, key) || is_within(key, set) || without_indices(key) == set;
        let found = self.overrides.iter().find(|(set, _)| is_related(set));
        found.map(|(_, flag)| flag.as_str())
    }

    /// Sets keys as the file would. They are set together, since a new table may need several.
    pub fn set(&mut self, keys: &[KeyValue]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        // The largest seeds do not fit in a value of TOML.
        let seed = self.scenario.seed.take();
        let mut root = toml::Value::try_from(&self.scenario)?;
        for key in keys {
            let source = key.source();
            if let Some(flag) = self.flag_for(key.key()) {
                bail!("{source}: {flag} sets this too; give only one of them");
            }
            (key.write(&mut root)).map_err(|problem| anyhow!("{source}: {problem}"))?;
            self.overrides.push((key.key().into(), source));
        }
        let mut scenario = self.read_back(&toml::to_string(&root)?)?;
        scenario.seed = scenario.seed.or(seed);
        let mut before = std::mem::replace(&mut self.scenario, scenario);
        self.refuse_hidden_presets(&before)?;
        if !self.starts_here() {
            let mut old_paths = Vec::new();
            before.change_paths(&mut |path| old_paths.push(path.clone()));
            self.scenario.change_paths(&mut |path| {
                if !old_paths.contains(path) {
                    make_absolute(path);
                }
            });
        }
        Ok(())
    }

    /// Reads a scenario in which only what flags have set can be wrong.
    fn read_back(&self, text: &str) -> Result<Scenario> {
        let root = DeValue::Table(DeTable::parse(text)?.into_inner());
        toml::from_str(text).map_err(|error| {
            let key = key_at(&root, error.span().map_or(0, |span| span.start));
            let key = key.unwrap_or_default();
            let message = hints::explain(error.message(), &schema());
            let message = message.trim_end_matches(", without quotes");
            let mut overrides = self
                .overrides
                .iter()
                .rev()
                .map(|(set, flag)| (without_indices(set), flag));
            match overrides.find(|(set, _)| is_within(set, &key) || is_within(&key, set)) {
                Some((set, flag)) if set == key => anyhow!("{flag}: {message}"),
                Some((_, flag)) => anyhow!("{flag}: {key}: {message}"),
                None => anyhow!("{key}: {message}"),
            }
        })
    }

    /// `profile.4g.loss=1%` looks like a change to a preset, but makes a network with no delay.
    fn refuse_hidden_presets(&self, before: &Scenario) -> Result<()> {
        for (name, table) in &self.scenario.profile {
            let mut presets = lagswarm_link::presets().iter();
            if presets.any(|preset| preset.name.eq_ignore_ascii_case(name))
                && !(table.has_base() || before.profile.contains_key(name))
                && let Some(flag) = self.flag_for(&format!("profile.{name}"))
            {
                bail!(
                    "{flag}: this makes a new network from nothing; to change the preset, \
                     add --set profile.{name}.base={name}"
                );
            }
        }
        Ok(())
    }

    /// Warnings for `serve`, of each flag that set a key which only a swarm reads.
    pub fn unused_by_server(&self) -> impl Iterator<Item = String> {
        let read = ["server", "seed", "transport", "bots", "stage"];
        let is_unused = move |key: &str| !read.iter().any(|table| is_within(key, table));
        let unused = self.overrides.iter().filter(move |(key, _)| is_unused(key));
        unused
            .map(|(_, flag)| format!("{flag} has no effect on a server; give it to `lagswarm run`"))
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
                Some(("profile", rest)) if !is_in_mix(rest, &run.plan.profiles) => OUTSIDE_MIX,
                _ if run.info.is_virtual && LIVE_KEYS.iter().any(|it| is_within(key, it)) => {
                    "in a virtual run"
                }
                _ => continue,
            };
            run.warnings.push(format!("{flag} has no effect {case}"));
        }
    }

    /// Reduces the scenario to one live bot, for a few seconds unless a flag says otherwise. A
    /// bot that fires at players gets a second bot to aim at.
    pub fn reduce_to_dry_run(&mut self) {
        let is_timed = self.overrides.iter().any(|(key, _)| key == "duration");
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
        for (key, flag) in &self.overrides {
            if (key.strip_prefix("profile.")).is_some_and(|it| !is_in_mix(it, &resolved.profiles)) {
                (resolved.warnings).push(format!("{flag} has no effect {OUTSIDE_MIX}"));
            }
        }
        Ok(resolved)
    }

    fn explain(&self, error: &KeyError) -> anyhow::Error {
        let path = error.path();
        let is_at_fault = |key: &str| {
            // A top-level table holds too much for one of its keys to take the blame.
            let is_in_table = error.key.contains('.') && is_within(key, &error.key);
            is_in_table || is_within(&error.key, key) || is_within(&path, key)
        };
        match self.overrides.iter().find(|(key, _)| is_at_fault(key)) {
            Some((_, flag)) => anyhow!("{flag}: {}", error.message),
            None => self.source.locate(error),
        }
    }
}

/// Whether a key below `profile` belongs to one of these networks.
fn is_in_mix(key: &str, mix: &[Profile]) -> bool {
    let key = key.to_lowercase();
    mix.iter()
        .any(|it| is_within(&key, &it.name.to_lowercase()))
}

/// Whether `key` is `table`, or lies within it.
pub fn is_within(key: &str, table: &str) -> bool {
    let rest = key.strip_prefix(table);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// A flag's path starts at the current folder, and not at the scenario's.
pub(crate) fn make_absolute(file: &mut String) {
    if let Ok(absolute) = path::absolute(&file) {
        *file = absolute.display().to_string();
    }
}
