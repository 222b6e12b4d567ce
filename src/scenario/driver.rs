//! The `[driver]` table: which bots play.

use std::path::Path;
use std::sync::Arc;

use lagswarm_bots::engine::Plan;
use lagswarm_json::{
    Config, Encoding, JoinTable, JsonDriver, LoginTable, ReceiveTable, SendTable, Surroundings,
    WalkTable,
};
use lagswarm_link::Profile;
use lagswarm_shooter::Shooters;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{AsRefStr, VariantArray};

use super::secrets::Secrets;
use super::source::read_text;
use super::values::{Named, Span};
use super::{Problem, Scenario, credentials, require};
use crate::child::Setup;
use crate::swarm::Swarm;

const MAX_ACCOUNTS_BYTES: u64 = 256 << 20;

/// A built-in driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Kind {
    Shooter,
    Json,
}

/// Which bots play. Without this table they are shooters, or those of your own binary.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct DriverTable {
    /// All the other keys here belong to `json`.
    kind: Named<Kind>,
    encoding: Option<Encoding>,
    /// How long a reply may take. The default is 5s.
    timeout: Option<Span>,
    /// A CSV file with a header. Each bot has one row, as `{{account.COLUMN}}`.
    pub(super) accounts: Option<String>,
    /// Whether bots may outnumber the accounts.
    share_accounts: Option<bool>,
    /// What holds of a snapshot, as `/op == state`. It gives the metric `snapshot_gap`.
    snapshot: Option<String>,
    /// The last message of a bot that leaves in good order.
    leave: Option<String>,
    login: Option<LoginTable>,
    walk: Option<WalkTable>,
    /// The steps of joining, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    join: Vec<JoinTable>,
    /// The messages sent at fixed rates.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    send: Vec<SendTable>,
    /// Pushed messages to count, answer, capture from or fail on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    receive: Vec<ReceiveTable>,
}

impl DriverTable {
    fn resolve_json(
        &mut self,
        plan: &Plan,
        folder: &Path,
        secrets: &mut Secrets,
    ) -> Result<JsonDriver, Problem> {
        let accounts = self.accounts.as_ref().map(|path| {
            let path = folder.join(path);
            let unreadable = |error| format!("cannot read {}: {error:#}", path.display());
            read_text(&path, MAX_ACCOUNTS_BYTES).map_err(unreadable)
        });
        let table = self.clone();
        let config = Config {
            encoding: table.encoding.unwrap_or_default(),
            timeout: table.timeout.map(|span| span.0),
            accounts: (accounts.transpose()).map_err(Problem::at("driver.accounts"))?,
            share_accounts: table.share_accounts == Some(true),
            snapshot: table.snapshot,
            leave: table.leave,
            login: table.login,
            walk: table.walk.unwrap_or_default(),
            join: table.join,
            send: table.send,
            receive: table.receive,
        };
        let surroundings = Surroundings {
            targets: &plan.network.targets,
            headers: &plan.network.headers,
            subprotocols: &plan.network.subprotocols,
            bots: plan.peak_bots(),
            variable: &mut |name| secrets.variable(name),
        };
        let driver = JsonDriver::new(&config, surroundings);
        self.hide_secrets(secrets);
        driver.map_err(|mistake| Problem::new(mistake.key, mistake.message))
    }

    fn hide_secrets(&mut self, secrets: &mut Secrets) {
        if let Some(login) = &mut self.login {
            for url in login.connect.iter_mut().chain([&mut login.url]) {
                secrets.hide_query(url);
            }
            for (name, value) in &mut login.headers {
                secrets.hide_header(name, value);
            }
        }
        let texts = (self.login.iter_mut().flat_map(|login| &mut login.body))
            .chain(self.join.iter_mut().flat_map(|step| &mut step.text))
            .chain(self.receive.iter_mut().flat_map(|push| &mut push.text))
            .chain(&mut self.leave);
        texts.for_each(|text| credentials::hide(text, &[], secrets));
        for send in &mut self.send {
            // In an input, these are on the keyboard.
            credentials::hide(&mut send.text, &["key", "keys"], secrets);
        }
    }

    fn refuse_json_keys(&self) -> Result<(), Problem> {
        let keys = toml::Table::try_from(self).map_err(Problem::at("driver"))?;
        let advice = "this key needs kind = \"json\"";
        (keys.keys()).try_for_each(|key| require(key == "kind", &format!("driver.{key}"), advice))
    }
}

impl Scenario {
    /// The bots, and whether they speak the reference protocol. `plan` has its bots and targets.
    pub(super) fn resolve_driver(
        &mut self,
        own: Option<&Arc<dyn Swarm>>,
        plan: &Plan,
        server: Option<&Setup>,
        folder: &Path,
        secrets: &mut Secrets,
    ) -> Result<(Arc<dyn Swarm>, bool), Problem> {
        let has_target = self.has_target();
        let swarm = match (&mut self.driver, own) {
            (Some(table), _) if table.kind.0 == Kind::Json => {
                Arc::new(table.resolve_json(plan, folder, secrets)?)
            }
            (None, Some(own)) => own.clone(),
            (table, _) => {
                table.iter().try_for_each(DriverTable::refuse_json_keys)?;
                let settings = self.shooter.get_or_insert_default().resolve(!has_target)?;
                let shooters = Shooters::new(settings);
                let tick_rate = server.map_or(u32::MAX, |setup| setup.settings.rules.tick_rate);
                let is_too_slow =
                    |link: &&Profile| shooters.is_too_slow(link.allowance(), tick_rate);
                if let Some(Profile { name, .. }) = plan.profiles.iter().find(is_too_slow) {
                    let problem = format!(
                        "the link of `{name}` may hold over 4,096 inputs at this rate; lower the \
                         rate, or shorten its delays and outages"
                    );
                    return Err(Problem::new("shooter.input_rate", problem));
                }
                return Ok((Arc::new(shooters), true));
            }
        };
        let advice = "this driver needs your server's URL; give --target ws://HOST:PORT";
        require(has_target, "target", advice)?;
        self.shooter = None;
        Ok((swarm, false))
    }
}
