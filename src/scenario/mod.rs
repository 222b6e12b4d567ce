//! Scenarios: a TOML file, with flags laid over it, resolved into all that a run needs.

mod builtin;
mod connection;
mod credentials;
mod driver;
mod flags;
mod hints;
mod profiles;
mod resolve;
mod schedule;
mod secrets;
mod server;
mod shooter;
mod source;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use builtin::text as builtin_text;
pub(crate) use connection::TELEMETRY_PATH;
pub(crate) use flags::{Flags, ServerFlags};
pub(crate) use resolve::{Draft, Resolved, cores};
use values::List;
pub(crate) use values::{Share, Span};

/// The version of the scenario format.
const FORMAT: u32 = 1;

/// A lagswarm scenario. Every key is optional, and flags override them.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Scenario {
    /// The version of this file's format.
    #[schemars(range(min = 1, max = 1))]
    format: Option<u32>,
    /// What results call the run. The default is the file's name.
    name: Option<String>,
    /// The bots that join during the ramp, over all shards.
    bots: Option<u32>,
    /// The time over which they join. It is not measured.
    ramp: Option<Span>,
    /// The measured time, when there are no stages.
    duration: Option<Span>,
    /// All randomness follows from it.
    seed: Option<u64>,
    /// The networks and their weights, as `4g:30` or `name=far,rtt=120ms,weight=2`.
    profiles: Option<List>,
    /// What must hold for the run to pass, as `tick.p99 < 4ms`.
    thresholds: Option<List>,
    /// The URL of the server, or of several. Without it the reference server is started.
    target: Option<List>,
    /// Whether to run on a virtual clock, without sockets.
    #[serde(rename = "virtual")]
    is_virtual: Option<bool>,
    /// The swarm's threads. The default follows from the cores and the bots.
    workers: Option<u32>,
    /// Local addresses to connect from, in turn.
    source_addresses: Option<Vec<IpAddr>>,
    /// Where relative paths start. The default is this file's folder.
    source_dir: Option<PathBuf>,
    /// The measured time, stage by stage.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stage: Vec<schedule::StageTable>,
    churn: Option<schedule::ChurnTable>,
    /// Moments at which many connections break at once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    storm: Vec<schedule::StormTable>,
    /// Networks of your own, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    profile: BTreeMap<String, profiles::ProfileTable>,
    connection: Option<connection::ConnectionTable>,
    telemetry: Option<connection::TelemetryTable>,
    generator_lag: Option<resolve::LagTable>,
    driver: Option<driver::DriverTable>,
    shooter: Option<shooter::ShooterTable>,
    server: Option<server::Server>,
}

/// What is wrong with one key. An index in the key, as in `stage.2.ramp`, picks from a list.
#[derive(Debug)]
pub(crate) struct Problem {
    key: String,
    message: String,
}

impl Problem {
    fn new(key: impl Into<String>, message: impl ToString) -> Self {
        Self {
            key: key.into(),
            message: message.to_string(),
        }
    }

    /// The key without its indices, as users write it.
    fn path(&self) -> String {
        let names = self
            .key
            .split('.')
            .filter(|part| part.parse::<usize>().is_err());
        names.collect::<Vec<_>>().join(".")
    }

    /// For `map_err`.
    fn at<E: ToString>(key: &str) -> impl Fn(E) -> Self {
        move |error| Self::new(key, error)
    }
}

fn require(holds: bool, key: &str, message: impl ToString) -> Result<(), Problem> {
    match holds {
        true => Ok(()),
        false => Err(Problem::new(key, message)),
    }
}

/// The JSON Schema of a scenario.
pub(crate) fn schema() -> Value {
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
