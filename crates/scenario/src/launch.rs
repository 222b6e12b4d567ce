//! The `[launch]` table: a server of the user's that the run starts and ends.

use std::path::{Path, PathBuf};
use std::time::Duration;

use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::connection::check_wait;
use crate::error::{KeyError, require};
use crate::ports::ServerPorts;
use crate::telemetry::compile;
use crate::values::HumanDuration;

const READY_TIMEOUT: HumanDuration = HumanDuration(Duration::from_secs(60));

/// Your server, which is started before the run and ended after it.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct LaunchTable {
    /// A shell command that runs the server in the foreground. `{{port}}` is a free port.
    pub(crate) command: Option<String>,
    /// The folder to run it in. The default is this file's.
    pub(crate) dir: Option<String>,
    /// A regular expression for the line that says it is ready. The default is to wait for its port.
    ready: Option<String>,
    /// How long it may take to become ready. The default is 60s.
    ready_timeout: Option<HumanDuration>,
}

/// How to start the user's server.
#[derive(Clone)]
pub struct LaunchConfig {
    /// The shell command, with its ports filled in.
    pub command: String,
    /// Where it runs.
    pub folder: PathBuf,
    /// The line of output that says it is ready.
    pub ready: Option<Regex>,
    /// How long it may take to become ready.
    pub ready_timeout: Duration,
}

impl LaunchTable {
    pub(crate) fn resolve(
        &mut self,
        folder: &Path,
        ports: &mut ServerPorts,
    ) -> Result<LaunchConfig, KeyError> {
        let (key, command) = (
            "launch.command",
            self.command.as_deref().unwrap_or_default(),
        );
        let advice = r#"give the command, as in "node server.js --port {{port}}""#;
        require(!command.trim().is_empty(), key, advice)?;
        // Its value would be pasted into the command, and read as a part of it.
        let advice = "a shell runs this, so write $NAME (%NAME% on Windows) for {{env.NAME}}";
        require(!command.replace(' ', "").contains("{{env."), key, advice)?;
        let folder = Path::new(".")
            .join(folder)
            .join(self.dir.as_deref().unwrap_or_default());
        let absent = format!("{} is no folder", folder.display());
        require(folder.is_dir(), "launch.dir", absent)?;
        let ready = self.ready.as_deref().map(compile).transpose();
        let timeout = *self.ready_timeout.get_or_insert(READY_TIMEOUT);
        Ok(LaunchConfig {
            command: ports.fill_in(command).map_err(KeyError::at(key))?,
            folder,
            ready: ready.map_err(KeyError::at("launch.ready"))?,
            ready_timeout: check_wait(timeout, "launch.ready_timeout")?,
        })
    }
}
