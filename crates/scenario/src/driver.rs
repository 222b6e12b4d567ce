//! The `[driver]` table: which bots play.

use std::path::Path;
use std::time::Duration;

use lagswarm_bots::engine::Plan;
use lagswarm_json::{
    Encoding, JoinTable, JsonConfig, JsonDriver, LoginTable, MessageFraming, ReceiveTable,
    RunParameters, SendTable, ShooterTable, WalkTable,
};
use lagswarm_quake3::Quake3Driver;
use lagswarm_shooter::Shooters;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{AsRefStr, VariantArray};

use crate::credentials;
use crate::error::{KeyError, require};
use crate::secrets::Secrets;
use crate::text_file::read_text;
use crate::values::{HumanDuration, Named};

const MAX_ACCOUNTS_BYTES: u64 = 256 << 20;
/// All the other keys of the table but `kind` belong to `json`.
const QUAKE3_KEYS: [&str; 6] = [
    "map",
    "map_name",
    "password",
    "interpolation",
    "input_rate",
    "snapshot_rate",
];
/// As long as Socket.IO's client waits for a ping by default, which is longer than SignalR's does.
const HEARTBEAT_SILENCE: Duration = Duration::from_secs(45);

/// The driver that a scenario chose, with its settings.
pub enum DriverChoice {
    /// The reference game's bots.
    Shooter(Shooters),
    /// The bots for servers that speak JSON or MessagePack.
    Json(JsonDriver),
    /// The bots for OpenArena.
    Quake3(Quake3Driver),
    /// The driver of a user's binary.
    Custom,
}

/// A built-in driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum DriverKind {
    Shooter,
    Json,
    Quake3,
}

/// Which bots play. Without this table they are shooters, or those of your own binary.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct DriverTable {
    /// A quake3:// target sets it. The keys that name no kind belong to `json`.
    kind: Named<DriverKind>,
    /// For `quake3`: the `.bsp` file of the map that the server plays, which gives bots its walls.
    pub(crate) map: Option<String>,
    /// For `quake3`: the server's name for that map. The default is the file's, without `.bsp`.
    pub(crate) map_name: Option<String>,
    /// For `quake3`: the server's `g_password`. It may hold `{{env.NAME}}`.
    pub(crate) password: Option<String>,
    /// For `quake3`: how far in the past a bot shows the others. The default is 50ms.
    pub(crate) interpolation: Option<HumanDuration>,
    /// For `quake3`: commands a second. The default is 60.
    pub(crate) input_rate: Option<u32>,
    /// For `quake3`: the most snapshots a second to ask for. The default is 125.
    pub(crate) snapshot_rate: Option<u32>,
    encoding: Option<Encoding>,
    framing: Option<MessageFraming>,
    /// A binary header before each message that bots send, as `["u8 4", "u32le {{bot}}"]`.
    prefix: Option<Vec<String>>,
    /// The bytes of header to pass over in each message that they receive.
    skip: Option<u16>,
    /// The Socket.IO namespace to connect to. The default is `/`.
    namespace: Option<String>,
    /// The JSON object that Socket.IO's connect packet carries.
    auth: Option<String>,
    /// How long a reply may take. The default is 5s.
    timeout: Option<HumanDuration>,
    /// A CSV file with a header. Each bot has one row, as `{{account.COLUMN}}`.
    accounts: Option<String>,
    /// Whether bots may outnumber the accounts.
    share_accounts: Option<bool>,
    /// What holds of a snapshot, as `/op == state`. It gives the metric `snapshot_gap`.
    snapshot: Option<String>,
    /// The last message of a bot that leaves in good order.
    leave: Option<String>,
    login: Option<LoginTable>,
    walk: Option<WalkTable>,
    pub(crate) shooter: Option<ShooterTable>,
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
    /// The table that a `quake3://` target implies.
    pub(crate) fn of_quake3() -> Self {
        toml::from_str("kind = 'quake3'").expect("no other key is needed")
    }

    pub(crate) fn kind(&self) -> DriverKind {
        self.kind.0
    }

    /// The paths of the files that it reads.
    pub(crate) fn files(&mut self) -> impl Iterator<Item = &mut String> {
        self.accounts.iter_mut().chain(&mut self.map)
    }

    pub(crate) fn has_login(&self) -> bool {
        self.login.is_some()
    }

    /// Replaces the default of `connection.silence_timeout` where bots send pings or pongs, to which
    /// a server owes nothing before its next ping.
    pub(crate) fn default_silence(&self) -> Option<Duration> {
        let has_pings = matches!(
            self.framing,
            Some(MessageFraming::SocketIo | MessageFraming::SignalR)
        );
        has_pings.then_some(HEARTBEAT_SILENCE)
    }

    pub(crate) fn resolve_json(
        &mut self,
        plan: &Plan,
        connect_data: Option<&str>,
        folder: &Path,
        secrets: &mut Secrets,
    ) -> Result<JsonDriver, KeyError> {
        let accounts = self.accounts.as_ref().map(|path| {
            let path = folder.join(path);
            let unreadable = |error| format!("cannot read {}: {error:#}", path.display());
            read_text(&path, MAX_ACCOUNTS_BYTES).map_err(unreadable)
        });
        let mut table = self.clone();
        if let Some(login) = &mut table.login {
            for url in login.connect.iter_mut().chain([&mut login.url]) {
                *url = (secrets.ports.fill_in(url)).map_err(KeyError::at("driver.login"))?;
            }
        }
        let config = JsonConfig {
            encoding: table.encoding.unwrap_or_default(),
            framing: table.framing,
            prefix: table.prefix.unwrap_or_default(),
            skip: table.skip.unwrap_or_default(),
            namespace: table.namespace,
            auth: table.auth,
            timeout: table.timeout.map(|timeout| timeout.0),
            accounts: (accounts.transpose()).map_err(KeyError::at("driver.accounts"))?,
            share_accounts: table.share_accounts == Some(true),
            snapshot: table.snapshot,
            leave: table.leave,
            login: table.login,
            walk: table.walk.unwrap_or_default(),
            join: table.join,
            send: table.send,
            receive: table.receive,
            shooter: table.shooter,
        };
        let surroundings = RunParameters {
            transport: plan.transport,
            enet: plan.network.enet,
            connect_data,
            targets: &plan.network.targets,
            headers: &plan.network.headers,
            subprotocols: &plan.network.subprotocols,
            bots: plan.peak_bots(),
            variable: &mut |name| secrets.variable(name),
        };
        let driver = JsonDriver::new(&config, surroundings);
        self.hide_secrets(secrets);
        driver.map_err(|mistake| KeyError::new(mistake.key, mistake.message))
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
            .chain(&mut self.auth)
            .chain(&mut self.leave);
        texts.for_each(|text| credentials::hide(text, &[], secrets));
        let inputs = self.send.iter_mut().map(|send| &mut send.text);
        for text in inputs.chain(self.shooter.iter_mut().map(|shooter| &mut shooter.text)) {
            // In an input, `key` and `keys` mean keys on the keyboard.
            credentials::hide(text, &["key", "keys"], secrets);
        }
    }

    pub(crate) fn refuse_keys_of_other_kinds(&self) -> Result<(), KeyError> {
        let keys = toml::Table::try_from(self).map_err(KeyError::at("driver"))?;
        keys.keys()
            .filter(|&key| key != "kind")
            .try_for_each(|key| {
                let owner = match QUAKE3_KEYS.contains(&key.as_str()) {
                    true => DriverKind::Quake3,
                    false => DriverKind::Json,
                };
                let advice = format!("this key needs kind = \"{}\"", owner.as_ref());
                require(owner == self.kind.0, &format!("driver.{key}"), advice)
            })
    }
}
