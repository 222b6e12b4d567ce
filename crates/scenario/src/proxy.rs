//! What `lagswarm proxy` takes from a scenario.

use std::time::Duration;

use lagswarm_bots::engine::Network;
use lagswarm_link::Profile;
use lagswarm_net::origin;
use lagswarm_report::{ProfileInfo, RunInfo};

use crate::connection::ConnectionTable;
use crate::error::{KeyError, require};
use crate::launch::LaunchConfig;
use crate::resolve::{DEFAULT_SEED, DeclaredNames};
use crate::scenario::{FORMAT, Scenario};
use crate::secrets::Secrets;
use crate::source::ScenarioSource;
use crate::telemetry::{self, TelemetrySetting};
use crate::{profiles, server_names};

/// A scenario that has been checked for a proxy.
pub struct ProxyScenario {
    /// The server's URL.
    pub target: String,
    /// The mix of networks.
    pub profiles: Vec<Profile>,
    /// The time at the start that is not measured.
    pub ramp: Duration,
    /// The measured time, if it has an end.
    pub duration: Option<Duration>,
    /// The server to start, which is then the target.
    pub launch: Option<LaunchConfig>,
    /// The target again, and where its telemetry is.
    pub network: Network,
    /// The run's description. The caller fills in the transport and the start time.
    pub info: RunInfo,
    /// The values that no output may show.
    pub secrets: Vec<String>,
    /// One warning for what has no effect on a proxy.
    pub warnings: Vec<String>,
}

impl Scenario {
    /// A launched server speaks `scheme`, unless `target` says otherwise. `own` are the proxy's names.
    pub(crate) fn resolve_proxy(
        &mut self,
        source: &ScenarioSource,
        scheme: &str,
        own: DeclaredNames,
        server: &DeclaredNames,
    ) -> Result<ProxyScenario, KeyError> {
        let unused = self.remove_keys_of_bots();
        let warning = format!("a proxy has no use for these keys: {}", unused.join(", "));
        self.format = Some(FORMAT);
        self.name.take_if(|name| name.trim().is_empty());
        let default = if source.is_absent() {
            "proxy"
        } else {
            &source.name
        };
        let name = self.name.get_or_insert_with(|| default.into()).clone();
        let folder = self.resolve_folder(source);
        let profiles = profiles::resolve(&mut self.profiles, &self.profile, &folder)?;
        let (ramp, duration) = (
            self.ramp.unwrap_or_default().0,
            self.duration.map(|it| it.0),
        );
        let is_long_enough = duration.is_none_or(|it| it >= Duration::from_millis(1));
        require(is_long_enough, "duration", "it must be at least 1ms")?;

        let mut secrets = Secrets::default();
        let launch = self.resolve_launch(scheme, &folder, &mut secrets)?;
        let [target] = self.target.as_mut().map_or(&mut [][..], |list| &mut list.0) else {
            let advice = "a proxy needs one server, as in --target udp://127.0.0.1:7777";
            return Err(KeyError::new("target", advice));
        };
        let url = secrets.expand_url(target).map_err(KeyError::at("target"))?;
        *target = origin(target).into();
        let mut network = Network {
            targets: vec![url.clone()],
            ..Network::default()
        };
        if let Some(connection) = &self.connection {
            connection.resolve_ca(&mut network, &folder)?;
        }
        let setting = TelemetrySetting {
            targets: &network.targets,
            has_default: false,
            is_launched: launch.is_some(),
            folder: &folder,
        };
        network.telemetry = telemetry::resolve(&mut self.telemetry, &setting, &mut secrets)?;

        let described = profiles.iter().map(|profile| ProfileInfo {
            name: profile.name.clone(),
            description: profile.describe(),
        });
        let mut info = RunInfo {
            name,
            seed: *self.seed.get_or_insert(DEFAULT_SEED),
            is_proxy: true,
            planned: duration.map_or(Duration::ZERO, |it| ramp.saturating_add(it)),
            target: Some(origin(&url).into()),
            profiles: described.collect(),
            metrics: own.metrics,
            counters: own.counters,
            server_metrics: server.metrics.clone(),
            server_counters: server.counters.clone(),
            tick_rate: self.telemetry.as_ref().and_then(|table| table.tick_rate),
            thresholds: self.thresholds.clone().unwrap_or_default().0,
            lag_limits: self.resolve_lag_limits()?,
            ..RunInfo::default()
        };
        server_names::check_thresholds(&mut info, &mut network.telemetry)?;
        Ok(ProxyScenario {
            target: url,
            profiles,
            ramp,
            duration,
            launch,
            network,
            info,
            secrets: secrets.values,
            warnings: Vec::from_iter((!unused.is_empty()).then_some(warning)),
        })
    }

    /// What is stored must not claim settings that did not apply. Returns the keys that were set.
    fn remove_keys_of_bots(&mut self) -> Vec<&'static str> {
        let keys = [
            ("bots", self.bots.take().is_some()),
            ("transport", self.transport.take().is_some()),
            ("virtual", self.is_virtual.take().is_some()),
            ("workers", self.workers.take().is_some()),
            ("source_addresses", self.source_addresses.take().is_some()),
            ("stage", self.stage.drain(..).count() > 0),
            ("churn", self.churn.take().is_some()),
            ("storm", self.storm.drain(..).count() > 0),
            (
                "connection",
                (self.connection.as_mut()).is_some_and(ConnectionTable::remove_keys_of_bots),
            ),
            ("driver", self.driver.take().is_some()),
            ("shooter", self.shooter.take().is_some()),
            ("server", self.server.take().is_some()),
        ];
        keys.into_iter()
            .filter(|key| key.1)
            .map(|key| key.0)
            .collect()
    }
}
