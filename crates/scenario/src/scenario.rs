//! The top-level keys of a scenario, the tables of its schedule, and its JSON Schema.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::driver::DriverKind;
use crate::transport::TransportName;
use crate::values::{HumanDuration, Named, Percentage, StringList};
use crate::{connection, driver, launch, profiles, quake3, server, shooter, telemetry};

/// The version of the scenario format.
pub(crate) const FORMAT: u32 = 1;
/// A commented scenario for users to start from.
pub const TEMPLATE: &str = include_str!("template.toml");

/// A lagswarm scenario. Every key is optional, and flags override them.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// The version of this file's format.
    #[schemars(range(min = 1, max = 1))]
    pub(crate) format: Option<u32>,
    /// What results call the run. The default is the file's name.
    pub(crate) name: Option<String>,
    /// The bots that join during the ramp, over all shards.
    pub(crate) bots: Option<u32>,
    /// The time over which they join. It is not measured.
    pub(crate) ramp: Option<HumanDuration>,
    /// The measured time, when there are no stages.
    pub(crate) duration: Option<HumanDuration>,
    /// All randomness follows from it.
    pub(crate) seed: Option<u64>,
    /// The networks and their weights, as `4g:30` or `name=far,rtt=120ms,weight=2`.
    pub(crate) profiles: Option<StringList>,
    /// What must hold for the run to pass, as `tick.p99 < 4ms`.
    pub(crate) thresholds: Option<StringList>,
    /// The URL of the server, or of several. Without it and [launch], the reference server is started.
    pub(crate) target: Option<StringList>,
    /// What carries the reference game. A target's scheme sets it, and the default is websocket.
    pub(crate) transport: Option<Named<TransportName>>,
    /// Whether to run on a virtual clock, without sockets.
    #[serde(rename = "virtual")]
    pub(crate) is_virtual: Option<bool>,
    /// The swarm's threads. The default follows from the cores and the bots.
    pub(crate) workers: Option<u32>,
    /// Local addresses to connect from, in turn.
    pub(crate) source_addresses: Option<Vec<IpAddr>>,
    /// Where relative paths start. The default is this file's folder.
    pub(crate) source_dir: Option<PathBuf>,
    /// The measured time, stage by stage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) stage: Vec<StageTable>,
    pub(crate) churn: Option<ChurnTable>,
    /// Moments at which many connections break at once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) storm: Vec<StormTable>,
    /// Networks of your own, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) profile: BTreeMap<String, profiles::ProfileTable>,
    pub(crate) connection: Option<connection::ConnectionTable>,
    pub(crate) launch: Option<launch::LaunchTable>,
    pub(crate) telemetry: Option<telemetry::TelemetryTable>,
    pub(crate) generator_lag: Option<GeneratorLagTable>,
    pub(crate) driver: Option<driver::DriverTable>,
    pub(crate) shooter: Option<shooter::ShooterTable>,
    pub(crate) server: Option<server::ServerTable>,
}

/// A stretch of the measured time.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table under [[stage]]")]
pub(crate) struct StageTable {
    /// What thresholds and results call it. The default is its number, from 1.
    pub(crate) name: Option<String>,
    /// How long it lasts.
    pub(crate) duration: HumanDuration,
    /// How many bots it brings the swarm to. The default is as many as before.
    pub(crate) bots: Option<u32>,
    /// How long that takes. The default is the whole stage; a short time makes a spike.
    pub(crate) ramp: Option<HumanDuration>,
}

/// Bots leave in good order at random times, and come back.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table under [churn]")]
pub(crate) struct ChurnTable {
    /// The mean time that a bot stays.
    pub(crate) session: HumanDuration,
    /// How long it stays away.
    pub(crate) pause: Option<HumanDuration>,
}

/// Connections break without a goodbye, and their bots all come back.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table under [[storm]]")]
pub(crate) struct StormTable {
    /// When, counted from the end of the ramp.
    pub(crate) at: HumanDuration,
    /// The share of the bots that it hits. The default is all.
    pub(crate) share: Option<Percentage>,
    /// The time over which they come back. The default is all at once.
    pub(crate) over: Option<HumanDuration>,
}

/// How late the swarm itself may be, at the 99th percentile of `generator_lag`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct GeneratorLagTable {
    /// Over this, the results carry a warning.
    pub(crate) warn: Option<HumanDuration>,
    /// Over this, the verdict is `invalid`.
    pub(crate) invalid: Option<HumanDuration>,
}

impl Scenario {
    /// The scenario as it is stored.
    pub fn to_toml(&self) -> anyhow::Result<String> {
        Ok(toml::to_string(self)?)
    }

    /// Replaces the thresholds.
    pub fn set_thresholds(&mut self, thresholds: Vec<String>) {
        self.thresholds = Some(StringList(thresholds));
    }

    /// Replaces the command that starts the server, and the folder in which it runs.
    pub fn set_launch(&mut self, command: String, dir: String) {
        let launch = self.launch.get_or_insert_default();
        (launch.command, launch.dir) = (Some(command), Some(dir));
    }

    /// Replaces the seed.
    pub fn set_seed(&mut self, seed: u64) {
        self.seed = Some(seed);
    }

    /// Removes the thresholds, and returns whether there were any.
    pub fn take_thresholds(&mut self) -> bool {
        self.thresholds
            .take()
            .is_some_and(|list| !list.0.is_empty())
    }

    /// Passes the path of every file that the scenario reads through `change`.
    pub fn change_paths(&mut self, change: &mut dyn FnMut(&mut String)) {
        for spec in self.profiles.iter_mut().flat_map(|list| &mut list.0) {
            profiles::change_traces(spec, change);
        }
        let traces = self.profile.values_mut().flat_map(|table| table.traces());
        let of_driver = self.driver.iter_mut().flat_map(|table| table.files());
        let ca = self.connection.iter_mut().flat_map(|table| &mut table.ca);
        traces.chain(of_driver).chain(ca).for_each(change);
    }

    /// The path of the CA file, which is the one file that cannot be read from gzip.
    pub fn ca_path(&self) -> Option<&str> {
        self.connection.as_ref()?.ca.as_deref()
    }

    /// Removes the key `source_dir`, and returns the folder where relative paths start.
    pub fn take_source_dir(&mut self) -> PathBuf {
        self.source_dir.take().unwrap_or_default()
    }

    /// The built-in driver that the `[driver]` table names, or else that a target implies.
    pub(crate) fn driver_kind(&self) -> Option<DriverKind> {
        let mut targets = self.target.iter().flat_map(|list| &list.0);
        let implied = targets.any(|it| quake3::is_target(it));
        let named = self.driver.as_ref().map(driver::DriverTable::kind);
        named.or(implied.then_some(DriverKind::Quake3))
    }

    pub(crate) fn has_target(&self) -> bool {
        self.target.as_ref().is_some_and(|list| !list.0.is_empty())
    }
}

/// The JSON Schema of a scenario.
pub fn schema() -> Value {
    let settings = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(schemars::transform::RecursiveTransform(without_null));
    let generator = settings.into_generator();
    generator.into_root_schema_for::<Scenario>().into()
}

/// TOML has no null, so editors should not offer it.
fn without_null(schema: &mut Schema) {
    schema.remove("default");
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if let Some(kind) = schema.get_mut("type")
        && let Value::Array(kinds) = kind
    {
        kinds.retain(|kind| kind != "null");
        if let [only] = &kinds[..] {
            *kind = only.clone();
        }
    }
}
