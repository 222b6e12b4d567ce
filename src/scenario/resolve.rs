//! From a scenario as written to all that a run needs, checked before anything starts.

use std::net::IpAddr;
use std::path::{self, Component, Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use lagswarm_bots::engine::{self, MAX_WORKERS, Plan};
use lagswarm_net::{Url, origin};
use lagswarm_report::{LagLimits, ProfileInfo, RunInfo};
use lagswarm_server::{match_manager, net};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::secrets::Secrets;
use super::source::Source;
use super::values::{List, Span};
use super::{FORMAT, Flags, Problem, Scenario, require};
use crate::child::Setup;
use crate::exit::note;
use crate::swarm::Swarm;

const DEFAULT_SEED: u64 = 1;
const DRY_RUN_TIME: Duration = Duration::from_secs(3);

/// How late the swarm itself may be, at the 99th percentile of `generator_lag`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct LagTable {
    /// Over this, the results carry a warning.
    warn: Option<Span>,
    /// Over this, the verdict is `invalid`.
    invalid: Option<Span>,
}

/// A scenario that has been read, and may still be changed.
#[derive(Clone)]
pub(crate) struct Draft {
    pub(crate) scenario: Scenario,
    source: Source,
    /// Keys that flags have set, each with its flag.
    pub(super) overrides: Vec<(&'static str, &'static str)>,
}

/// A scenario that is fit to run.
pub(crate) struct Resolved {
    pub(crate) plan: Plan,
    pub(crate) swarm: Arc<dyn Swarm>,
    /// The reference server to start; `None` when there is a target.
    pub(crate) server: Option<Setup>,
    /// Complete but for the shard and the start.
    pub(crate) info: RunInfo,
    /// With every default written out, and without secrets.
    pub(crate) scenario: Scenario,
    pub(crate) secrets: Secrets,
}

impl Resolved {
    /// Whether a live server competes with the swarm for this machine's cores.
    pub(crate) fn shares_machine(&self) -> bool {
        let is_here = |url: &String| {
            let url = Url::parse(origin(url));
            url.is_ok_and(|url| match url.host().parse::<IpAddr>() {
                Ok(address) => address.is_loopback(),
                Err(_) => url.host() == "localhost",
            })
        };
        !self.info.is_virtual && self.plan.network.targets.iter().all(is_here)
    }
}

impl Draft {
    /// Reads a file or a built-in scenario; with neither, every key has its default.
    pub(crate) fn open(path: Option<&Path>) -> Result<Self> {
        Self::from_source(path.map_or(Ok(Source::empty()), Source::open)?)
    }

    pub(super) fn from_source(source: Source) -> Result<Self> {
        Ok(Self {
            scenario: source.parse()?,
            source,
            overrides: Vec::new(),
        })
    }

    pub(crate) fn with(mut self, flags: Flags) -> Result<Self> {
        flags.apply(&mut self)?;
        Ok(self)
    }

    /// Whether its relative paths start at the current folder.
    pub(super) fn starts_here(&self) -> bool {
        let mut folder = self.source.folder.clone();
        folder.extend(&self.scenario.source_dir);
        folder.components().all(|part| part == Component::CurDir)
    }

    /// Says so if flags were given for a table that the run has no use for.
    pub(crate) fn warn_of_unused_flags(&self, run: &Resolved) {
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
            note(format_args!("warning: {flag} has no effect {case}"));
        }
    }

    /// Cuts it down to one live bot, for a few seconds unless a flag says otherwise.
    pub(crate) fn make_dry(&mut self) {
        let is_timed = self.overrides.iter().any(|&(key, _)| key == "duration");
        let scenario = &mut self.scenario;
        let duration = if is_timed {
            scenario.measured_time()
        } else {
            DRY_RUN_TIME
        };
        (scenario.bots, scenario.ramp) = (Some(1), Some(Span::default()));
        (scenario.duration, scenario.is_virtual) = (Some(Span(duration)), None);
        (scenario.stage, scenario.storm) = Default::default();
        (scenario.churn, scenario.thresholds) = Default::default();
    }

    /// Resolves only the reference server.
    pub(crate) fn resolve_server(&self) -> Result<Setup> {
        let setup = self.scenario.clone().resolve_server();
        setup.map_err(|problem| self.explain(&problem))
    }

    /// `own` is the driver of a user's binary.
    pub(crate) fn resolve(&self, own: Option<&Arc<dyn Swarm>>) -> Result<Resolved> {
        let resolved = self.scenario.clone().resolve(&self.source, own);
        let mut resolved = resolved.map_err(|problem| self.explain(&problem))?;
        resolved.plan.validate()?;
        resolved.info.scenario = resolved.scenario.to_toml()?;
        Ok(resolved)
    }

    fn explain(&self, problem: &Problem) -> anyhow::Error {
        let path = problem.path() + ".";
        let mut overrides = self.overrides.iter();
        match overrides.find(|(key, _)| path.starts_with(&format!("{key}."))) {
            Some((_, flag)) => anyhow!("{flag}: {}", problem.message),
            None => self.source.locate(problem),
        }
    }
}

/// The cores that this process may use.
pub(crate) fn cores() -> u32 {
    thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_WORKERS) as u32)
}

fn check_workers(workers: Option<u32>, key: &str) -> Result<(), Problem> {
    let fits = workers.is_none_or(|workers| (1..=MAX_WORKERS).contains(&(workers as usize)));
    require(fits, key, format!("it must be from 1 to {MAX_WORKERS}"))
}

impl Scenario {
    pub(crate) fn to_toml(&self) -> Result<String> {
        Ok(toml::to_string(self)?)
    }

    pub(crate) fn set_thresholds(&mut self, thresholds: &[&str]) {
        self.thresholds = Some(List(thresholds.iter().map(|&rule| rule.into()).collect()));
    }

    /// Passes the path of every file that it reads through `change`.
    pub(crate) fn change_paths(&mut self, change: &mut dyn FnMut(&mut String)) {
        self.change_trace_paths(change);
        if let Some(path) = self
            .driver
            .as_mut()
            .and_then(|table| table.accounts.as_mut())
        {
            change(path);
        }
        if let Some(path) = self.connection.as_mut().and_then(|table| table.ca.as_mut()) {
            change(path);
        }
    }

    /// Where its relative paths start, which it then no longer says.
    pub(crate) fn take_source_dir(&mut self) -> PathBuf {
        self.source_dir.take().unwrap_or_default()
    }

    fn resolve(
        mut self,
        source: &Source,
        own: Option<&Arc<dyn Swarm>>,
    ) -> Result<Resolved, Problem> {
        self.format = Some(FORMAT);
        self.name.take_if(|name| name.trim().is_empty());
        self.name.get_or_insert_with(|| source.name.clone());
        let folder = self.resolve_folder(source);
        let (mut plan, stages) = self.resolve_schedule()?;
        plan.seed = *self.seed.get_or_insert(DEFAULT_SEED);
        plan.profiles = self.resolve_profiles(&folder)?;
        check_workers(self.workers, "workers")?;
        plan.workers = self.workers.unwrap_or(0) as usize;

        let is_virtual = self.is_virtual == Some(true);
        let clash = "a virtual run has its own server; remove this key or `target`";
        require(!(is_virtual && self.has_target()), "virtual", clash)?;
        let mut secrets = Secrets::default();
        self.resolve_connection(&mut plan, &folder, &mut secrets)?;
        let server = Some(self.resolve_server()?).filter(|_| !self.has_target());
        let (swarm, are_shooters) =
            self.resolve_driver(own, &plan, server.as_ref(), &folder, &mut secrets)?;
        self.resolve_telemetry(&mut plan.network, are_shooters, &mut secrets)?;
        plan.secrets = secrets.values.clone();

        if server.is_none() {
            // What is stored must not claim settings for a server that this run did not start.
            self.server = None;
        }
        plan.tick_budget = server.as_ref().map(Setup::tick_budget);
        let info = RunInfo {
            is_virtual,
            stages,
            lag_limits: self.resolve_lag_limits()?,
            ..self.describe(&plan, &*swarm)
        };
        for (index, threshold) in info.thresholds.iter().enumerate() {
            let checked = info.check_threshold(threshold);
            checked.map_err(Problem::at(&format!("thresholds.{index}")))?;
        }
        Ok(Resolved {
            plan,
            swarm,
            server,
            info,
            scenario: self,
            secrets,
        })
    }

    /// Where relative paths start. If there are any it is noted, so that a copy finds them too.
    fn resolve_folder(&mut self, source: &Source) -> PathBuf {
        let folder = source.folder.join(self.take_source_dir());
        let mut has_paths = false;
        self.change_paths(&mut |path| has_paths |= Path::new(path).is_relative());
        if has_paths {
            self.source_dir = path::absolute(Path::new(".").join(&folder)).ok();
        }
        folder
    }

    fn resolve_server(&mut self) -> Result<Setup, Problem> {
        let table = self.server.get_or_insert_default();
        check_workers(table.workers, "server.workers")?;
        let has_room = table.max_connections != Some(0);
        require(has_room, "server.max_connections", "it must be at least 1")?;
        Ok(Setup {
            settings: table.resolve()?,
            seed: self.seed.unwrap_or(DEFAULT_SEED),
            workers: table.workers.unwrap_or_else(cores),
            max_connections: table.max_connections,
            expected_bots: self.peak_bots(),
            record: None,
            recorder: None,
        })
    }

    fn resolve_lag_limits(&mut self) -> Result<LagLimits, Problem> {
        let (table, default) = (
            self.generator_lag.get_or_insert_default(),
            LagLimits::default(),
        );
        let invalid = *table.invalid.get_or_insert(Span(default.invalid));
        let warn = *table.warn.get_or_insert(Span(default.warn.min(invalid.0)));
        let order = format!("{warn} is over `invalid`; use at most {invalid}");
        require(warn.0 <= invalid.0, "generator_lag.warn", order)?;
        Ok(LagLimits {
            warn: warn.0,
            invalid: invalid.0,
        })
    }

    fn describe(&self, plan: &Plan, swarm: &dyn Swarm) -> RunInfo {
        let profiles = plan.profiles.iter().map(|profile| ProfileInfo {
            name: profile.name.clone(),
            description: profile.describe(),
        });
        let origins: Vec<_> = plan.network.targets.iter().map(|url| origin(url)).collect();
        RunInfo {
            name: self.name.clone().unwrap_or_default(),
            seed: plan.seed,
            planned: plan.ramp + plan.duration(),
            target: (!origins.is_empty()).then(|| origins.join(", ")),
            profiles: profiles.collect(),
            metrics: [engine::metrics(), swarm.metrics()].concat(),
            counters: [engine::counters(), swarm.counters()].concat(),
            server_metrics: match_manager::metrics(),
            server_counters: [match_manager::counters(), net::counters()].concat(),
            thresholds: self.thresholds.clone().unwrap_or_default().0,
            ..RunInfo::default()
        }
    }
}
