//! From a scenario as written to all that a run needs, checked before anything starts.

use std::net::IpAddr;
use std::path::{self, Path, PathBuf};
use std::thread;

use lagswarm_bots::driver::{Driver, Transport};
use lagswarm_bots::engine::{self, MAX_WORKERS, Plan};
use lagswarm_net::{Url, origin};
use lagswarm_report::{LagLimits, ProfileInfo, RunInfo};

use crate::driver::{DriverChoice, DriverKind, DriverTable};
use crate::error::{KeyError, require};
use crate::launch::LaunchConfig;
use crate::scenario::{FORMAT, Scenario};
use crate::secrets::Secrets;
use crate::server::ReferenceServerConfig;
use crate::source::ScenarioSource;
use crate::telemetry::{self, TelemetrySetting};
use crate::values::{HumanDuration, StringList};
use crate::{connection, profiles, quake3, server_names, transport};

const DEFAULT_SEED: u64 = 1;

/// The metrics and counters that a driver or a server declares.
#[derive(Clone)]
pub struct DeclaredNames {
    /// The names of its histograms.
    pub metrics: Vec<String>,
    /// The names of its counters.
    pub counters: Vec<String>,
}

impl DeclaredNames {
    /// The names that a driver declares.
    pub fn of(driver: &impl Driver) -> Self {
        let (metrics, counters) = (driver.metrics(), driver.counters());
        Self { metrics, counters }
    }
}

/// The names that thresholds may use and that this crate cannot find out for itself.
pub struct ExternalNames {
    /// What the reference server reports.
    pub server: DeclaredNames,
    /// What the driver of a user's binary records, if there is such a driver.
    pub custom_driver: Option<DeclaredNames>,
}

/// A scenario that has been checked and is ready to run.
pub struct ResolvedScenario {
    /// What the bot runner is to do.
    pub plan: Plan,
    /// Which bots play.
    pub driver: DriverChoice,
    /// The reference server to start. It is `None` when there is a target.
    pub server: Option<ReferenceServerConfig>,
    /// The user's server to start, which is then the target.
    pub launch: Option<LaunchConfig>,
    /// The run's description. The caller fills in the shard and the start time.
    pub info: RunInfo,
    /// The scenario with every default written out, and without secrets.
    pub scenario: Scenario,
    /// The secrets that the scenario holds or names.
    pub secrets: Secrets,
    /// One warning for each flag or key that has no effect on this run.
    pub warnings: Vec<String>,
}

impl ResolvedScenario {
    /// Has the run collect a figure that is asked for later, even if its name is the server's own.
    pub fn watch(&mut self, figure: &str) {
        server_names::declare_own(&mut self.info, &mut self.plan.network.telemetry, figure);
    }

    /// Whether a live server competes with the swarm for this machine's cores.
    pub fn shares_machine(&self) -> bool {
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

/// The cores that this process may use.
pub fn available_cores() -> u32 {
    thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_WORKERS) as u32)
}

fn check_workers(workers: Option<u32>, key: &str) -> Result<(), KeyError> {
    let fits = workers.is_none_or(|workers| (1..=MAX_WORKERS).contains(&(workers as usize)));
    require(fits, key, format!("it must be from 1 to {MAX_WORKERS}"))
}

impl Scenario {
    pub(crate) fn resolve(
        mut self,
        source: &ScenarioSource,
        names: &ExternalNames,
    ) -> Result<ResolvedScenario, KeyError> {
        self.format = Some(FORMAT);
        self.name.take_if(|name| name.trim().is_empty());
        self.name.get_or_insert_with(|| source.name.clone());
        let folder = self.resolve_folder(source);
        let has_ramp = self.ramp.is_some();
        let (mut plan, stages) = self.resolve_schedule()?;
        plan.seed = *self.seed.get_or_insert(DEFAULT_SEED);
        plan.profiles = profiles::resolve(&mut self.profiles, &self.profile, &folder)?;
        check_workers(self.workers, "workers")?;
        plan.workers = self.workers.unwrap_or(0) as usize;

        let is_virtual = self.is_virtual == Some(true);
        let has_own_driver = (self.driver_kind()).map_or(names.custom_driver.is_some(), |kind| {
            kind != DriverKind::Shooter
        });
        let cause = "only the built-in shooters have a server on the virtual clock; this driver needs a live run";
        require(!(is_virtual && has_own_driver), "virtual", cause)?;
        let mut secrets = Secrets::default();
        let launch = self.resolve_launch(&folder, &mut secrets)?;
        let clash = "a virtual run has its own server; remove this key, or `target` and [launch]";
        require(!(is_virtual && self.has_target()), "virtual", clash)?;
        let silence = self.driver.as_ref().and_then(DriverTable::default_silence);
        plan.timeouts.silence = silence.or(plan.timeouts.silence);
        let connection = self.connection.get_or_insert_default();
        connection.resolve(&mut plan, &folder, &mut secrets)?;
        plan.network.source_addresses = self.source_addresses.clone().unwrap_or_default();
        plan.network.targets = connection::resolve_targets(&mut self.target, &mut secrets)?;
        let mut warnings = transport::resolve(self.transport, &mut plan)?;
        let connect_data = connection.resolve_enet(&mut plan)?;
        warnings.extend(self.resolve_quake3_targets(&mut plan, has_ramp)?);
        let is_json = self
            .driver
            .as_ref()
            .is_some_and(|table| table.kind() == DriverKind::Json);
        let advice =
            "only the JSON driver fills in templates; give a number, or set it in `on_connect`";
        require(
            is_json || connect_data.is_none(),
            "connection.connect_data",
            advice,
        )?;
        let server = Some(self.resolve_server()?).filter(|_| !self.has_target());
        let (driver_names, driver) = self.resolve_driver(
            names,
            (&plan, connect_data.as_deref()),
            server.as_ref(),
            &folder,
            &mut secrets,
        )?;
        let are_shooters = matches!(driver, DriverChoice::Shooter(_));
        if !are_shooters {
            let advice = "this driver needs your server's URL; give --target ws://HOST:PORT";
            require(self.has_target(), "target", advice)?;
            self.shooter = None;
        }
        let setting = TelemetrySetting {
            targets: &plan.network.targets,
            has_default: are_shooters,
            is_launched: launch.is_some(),
            folder: &folder,
        };
        plan.network.telemetry = telemetry::resolve(&mut self.telemetry, &setting, &mut secrets)?;
        let has_login = self.driver.as_ref().is_some_and(DriverTable::has_login);
        transport::check_ca(&plan, has_login || matches!(driver, DriverChoice::Custom))?;
        plan.secrets = secrets.values.clone();

        if server.is_none() {
            // What is stored must not claim settings for a server that this run did not start.
            self.server = None;
        }
        plan.tick_budget = server.as_ref().map(ReferenceServerConfig::tick_budget);
        let mut info = RunInfo {
            is_virtual,
            stages,
            lag_limits: self.resolve_lag_limits()?,
            ..self.describe(&plan, driver_names, &names.server)
        };
        server_names::declare_mapped(&mut info, &plan.network.telemetry);
        for (index, threshold) in info.thresholds.clone().iter().enumerate() {
            server_names::declare_own(&mut info, &mut plan.network.telemetry, threshold);
            let checked = info.check_threshold(threshold);
            checked.map_err(KeyError::at(&format!("thresholds.{index}")))?;
        }
        Ok(ResolvedScenario {
            plan,
            driver,
            server,
            launch,
            info,
            scenario: self,
            secrets,
            warnings,
        })
    }

    /// A launched server is the target, on `{{port}}` unless the scenario names another.
    fn resolve_launch(
        &mut self,
        folder: &Path,
        secrets: &mut Secrets,
    ) -> Result<Option<LaunchConfig>, KeyError> {
        let (has_target, kind) = (self.has_target(), self.driver_kind());
        let Some(table) = &mut self.launch else {
            return Ok(None);
        };
        secrets.ports.is_launched = true;
        let launch = table.resolve(folder, &mut secrets.ports)?;
        if !has_target {
            let scheme = match self.transport.map(Transport::from) {
                _ if kind == Some(DriverKind::Quake3) => "quake3",
                Some(Transport::Udp) => "udp",
                _ => "ws",
            };
            let advice = "it has no {{port}}, so give the server's URL as `target`";
            let has_port = table.command.as_ref() != Some(&launch.command);
            require(has_port, "launch.command", advice)?;
            let target = format!("{scheme}://127.0.0.1:{{{{port}}}}");
            self.target = Some(StringList(vec![target]));
        }
        Ok(Some(launch))
    }

    /// Checks that `quake3://` targets and their driver go together. The ramp is as long as the
    /// servers need to let its bots in, unless it was given; then a shorter one is a warning.
    fn resolve_quake3_targets(
        &mut self,
        plan: &mut Plan,
        has_ramp: bool,
    ) -> Result<Option<String>, KeyError> {
        let targets = &plan.network.targets;
        if targets.iter().any(|it| quake3::is_target(it)) {
            let table = self.driver.get_or_insert_with(DriverTable::of_quake3);
            let advice = "a quake3:// target needs kind = \"quake3\"";
            require(table.kind() == DriverKind::Quake3, "driver.kind", advice)?;
        } else if self.driver_kind() != Some(DriverKind::Quake3) {
            return Ok(None);
        }
        let advice = "the quake3 driver needs each server as quake3://HOST:PORT";
        let are_all = !targets.is_empty() && targets.iter().all(|it| quake3::is_target(it));
        require(are_all, "target", advice)?;
        let needed = HumanDuration(quake3::time_to_join(plan));
        if !has_ramp && needed.0 > plan.ramp {
            (plan.ramp, self.ramp) = (needed.0, Some(needed));
        }
        Ok((needed.0 > plan.ramp).then(|| {
            format!(
                "the server's limit on challenges lets {} bots in over {needed}, so some will join \
                 after the ramp; lengthen it, or leave it out",
                plan.bots
            )
        }))
    }

    /// Chooses the driver. The plan must already have its bots, profiles and targets.
    fn resolve_driver(
        &mut self,
        names: &ExternalNames,
        (plan, connect_data): (&Plan, Option<&str>),
        server: Option<&ReferenceServerConfig>,
        folder: &Path,
        secrets: &mut Secrets,
    ) -> Result<(DeclaredNames, DriverChoice), KeyError> {
        (self.driver.iter()).try_for_each(DriverTable::refuse_keys_of_other_kinds)?;
        Ok(match (&mut self.driver, &names.custom_driver) {
            (Some(table), _) if table.kind() == DriverKind::Quake3 => {
                let driver = quake3::resolve(table, plan, folder, secrets)?;
                (DeclaredNames::of(&driver), DriverChoice::Quake3(driver))
            }
            (Some(table), _) if table.kind() == DriverKind::Json => {
                let json = table.resolve_json(plan, connect_data, folder, secrets)?;
                (DeclaredNames::of(&json), DriverChoice::Json(json))
            }
            (None, Some(names)) => (names.clone(), DriverChoice::Custom),
            _ => {
                let shooter = self.shooter.get_or_insert_default().resolve(plan, server)?;
                (DeclaredNames::of(&shooter), DriverChoice::Shooter(shooter))
            }
        })
    }

    /// Finds where relative paths start, and stores it if there are any, so that a copy works.
    fn resolve_folder(&mut self, source: &ScenarioSource) -> PathBuf {
        let folder = source.folder.join(self.take_source_dir());
        let mut logs = self.telemetry.iter_mut().flat_map(|table| table.files());
        let mut has_paths = self.launch.is_some() || logs.any(|it| Path::new(it).is_relative());
        drop(logs);
        self.change_paths(&mut |path| has_paths |= Path::new(path).is_relative());
        if has_paths {
            self.source_dir = path::absolute(Path::new(".").join(&folder)).ok();
        }
        folder
    }

    pub(crate) fn resolve_server(&mut self) -> Result<ReferenceServerConfig, KeyError> {
        let table = self.server.get_or_insert_default();
        check_workers(table.workers, "server.workers")?;
        let has_room = table.max_connections != Some(0);
        require(has_room, "server.max_connections", "it must be at least 1")?;
        Ok(ReferenceServerConfig {
            settings: table.resolve()?,
            seed: self.seed.unwrap_or(DEFAULT_SEED),
            workers: table.workers.unwrap_or_else(available_cores),
            max_connections: table.max_connections,
            expected_bots: self.peak_bots(),
            takes_udp: self.transport.map(Transport::from) == Some(Transport::Udp),
        })
    }

    fn resolve_lag_limits(&mut self) -> Result<LagLimits, KeyError> {
        let table = self.generator_lag.get_or_insert_default();
        let default = LagLimits::default();
        let invalid = *table.invalid.get_or_insert(HumanDuration(default.invalid));
        let warn = *table
            .warn
            .get_or_insert(HumanDuration(default.warn.min(invalid.0)));
        let order = format!("{warn} is over `invalid`; use at most {invalid}");
        require(warn.0 <= invalid.0, "generator_lag.warn", order)?;
        Ok(LagLimits {
            warn: warn.0,
            invalid: invalid.0,
        })
    }

    fn describe(&self, plan: &Plan, driver: DeclaredNames, server: &DeclaredNames) -> RunInfo {
        let profiles = plan.profiles.iter().map(|profile| ProfileInfo {
            name: profile.name.clone(),
            description: profile.describe(),
        });
        let origins: Vec<_> = plan.network.targets.iter().map(|url| origin(url)).collect();
        RunInfo {
            name: self.name.clone().unwrap_or_default(),
            seed: plan.seed,
            is_udp: plan.transport.has_datagrams(),
            is_enet: plan.transport == Transport::Enet,
            planned: plan.ramp + plan.duration(),
            target: (!origins.is_empty()).then(|| origins.join(", ")),
            profiles: profiles.collect(),
            metrics: [engine::metrics(), driver.metrics].concat(),
            counters: [engine::counters(), driver.counters].concat(),
            server_metrics: server.metrics.clone(),
            server_counters: server.counters.clone(),
            tick_rate: self.telemetry.as_ref().and_then(|table| table.tick_rate),
            thresholds: self.thresholds.clone().unwrap_or_default().0,
            ..RunInfo::default()
        }
    }
}
