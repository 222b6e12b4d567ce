//! Reads, checks and stores scenarios. It prints nothing and starts nothing.
//!
//! Open a TOML file as a [`LoadedScenario`], apply [`ScenarioFlags`] to it, and resolve it. The
//! [`ResolvedScenario`] is plain data: the plan, the driver, the server's settings and warnings.
//!
//! This crate is internal: its items may change in any release.

mod connection;
mod credentials;
mod driver;
mod error;
mod flags;
mod hints;
mod key_value;
mod launch;
mod loaded;
mod ports;
mod profiles;
mod proxy;
mod quake3;
mod resolve;
mod scenario;
mod schedule;
mod secrets;
mod server;
mod server_names;
mod shooter;
mod source;
mod telemetry;
#[cfg(test)]
mod tests;
mod text_file;
mod transport;
mod values;

pub use driver::DriverChoice;
pub use flags::{ProxyFlags, ScenarioFlags, ServerFlags, SetFlags};
pub use key_value::KeyValue;
pub use launch::LaunchConfig;
pub use loaded::{LoadedScenario, is_within};
pub use proxy::ProxyScenario;
pub use resolve::{DeclaredNames, ExternalNames, ResolvedScenario, available_cores};
pub use scenario::{Scenario, TEMPLATE, schema};
pub use secrets::Secrets;
pub use server::ReferenceServerConfig;
pub use source::BuiltinScenario;
pub use telemetry::{TELEMETRY_PATH, TOKEN_VARIABLE};
pub use values::{HumanDuration, Percentage};
