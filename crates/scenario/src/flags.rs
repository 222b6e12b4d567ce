//! The flags that override a scenario.

use std::net::IpAddr;

use lagswarm_shared::settings::{BoxChoice, RewindMode, TargetSet, TooOldPolicy};

use crate::driver::DriverKind;
use crate::key_value::KeyValue;
use crate::loaded::{LoadedScenario, make_absolute};
use crate::profiles::change_traces;
use crate::server::ServerPreset;
use crate::transport::TransportName;
use crate::values::{HumanDuration, Millis, Named, StringList};

/// The flags of every command that runs a scenario.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Swarm")]
pub struct ScenarioFlags {
    /// The most bots at once, over all shards; stages are scaled to fit [default: 300]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub bots: Option<u32>,
    /// The measured time after the ramp; stages are scaled to fit [default: 10s]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    duration: Option<HumanDuration>,
    /// The time over which bots join; it is not measured [default: 3s]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    ramp: Option<HumanDuration>,
    /// All randomness follows from it [default: 1]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    seed: Option<u64>,
    /// A network: `4g`, `4g:30` or `name=far,rtt=120ms,jitter=10ms,loss=1%,weight=2`; repeatable
    #[arg(long = "profile", value_name = "SPEC")]
    profiles: Vec<String>,
    /// What must hold, as 'tick.p99 < 4ms'; repeatable, and replaces the scenario's
    #[arg(long = "threshold", value_name = "RULE")]
    thresholds: Vec<String>,
    /// strafer, rusher, camper, cover, idle, worst-case or rule-breaker, as `camper:3`; repeatable
    #[arg(long = "behaviour", alias = "behavior", value_name = "NAME[:WEIGHT]")]
    behaviours: Vec<String>,
    /// rifle, shotgun, launcher or scatter, as `rifle:3`; repeatable
    #[arg(long = "weapon", value_name = "NAME[:WEIGHT]")]
    weapons: Vec<String>,
    /// How far in the past a bot shows the others [default: 100ms]
    #[arg(long, value_name = "TIME")]
    interpolation: Option<HumanDuration>,
    /// No sockets: a virtual clock, as fast as the CPU allows
    #[arg(long = "virtual", conflicts_with = "targets")]
    is_virtual: bool,
    /// The swarm's threads [default: by the cores and the bots]
    #[arg(long, value_name = "N")]
    workers: Option<u32>,
    /// What results call the run [default: the scenario's name]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    set: SetFlags,
    #[command(flatten)]
    connection: ConnectionFlags,
    #[command(flatten)]
    server: ServerFlags,
}

/// The flag that sets any key.
#[derive(Clone, Default, clap::Args)]
pub struct SetFlags {
    /// Any key of the scenario, as server.snapshot_rate=30 or 'profiles=[4g,wifi]'; repeatable
    #[arg(long = "set", value_name = "KEY=VALUE")]
    keys: Vec<String>,
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Your server")]
struct ConnectionFlags {
    /// ws://, wss://, udp://, enet:// or quake3://; repeatable. Without it, the reference server is started
    #[arg(long = "target", value_name = "URL")]
    targets: Vec<String>,
    /// Sent in every handshake, as 'Authorization: Bearer {{env.TOKEN}}'; repeatable
    #[arg(long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// Offered in every handshake; repeatable
    #[arg(long = "subprotocol", value_name = "NAME")]
    subprotocols: Vec<String>,
    /// The authorities to trust, in place of the system's
    #[arg(long, value_name = "FILE.pem")]
    ca: Option<String>,
    /// A local address to connect from; repeatable
    #[arg(long = "source", value_name = "IP")]
    sources: Vec<IpAddr>,
    /// Where the server reports its tick times: an http:// Prometheus page, a ws:// URL, or a path on every target; repeatable
    #[arg(long, value_name = "URL")]
    telemetry: Vec<String>,
    /// The telemetry's token [default: $LAGSWARM_TOKEN]
    #[arg(long)]
    token: Option<String>,
}

/// The flags that override the `[server]` table.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Reference server")]
pub struct ServerFlags {
    /// What carries the game; with udp, `serve` takes both [default: websocket]
    #[arg(long, value_name = "websocket|udp")]
    transport: Option<Named<TransportName>>,
    /// The defaults for the rest: default, or classic (the common Unreal Engine recipe)
    #[arg(long, value_name = "NAME")]
    preset: Option<Named<ServerPreset>>,
    /// Which moment a shot is judged at [default: view]
    #[arg(long, value_name = "view|half-rtt|off")]
    rewind: Option<Named<RewindMode>>,
    /// Which players a shot is tested against [default: all]
    #[arg(long, value_name = "all|claimed")]
    whom: Option<Named<TargetSet>>,
    /// Which box of the player hit counts [default: nearest]
    #[arg(long, value_name = "nearest|head-first")]
    which_box: Option<Named<BoxChoice>>,
    /// What becomes of a shot that reaches back too far [default: reject]
    #[arg(long, value_name = "reject|clamp")]
    too_old: Option<Named<TooOldPolicy>>,
    /// How far back a shot may reach [default: 500ms]
    #[arg(long, value_name = "TIME")]
    max_rewind: Option<Millis>,
    /// Above this round trip, shots are judged in the present [default: 300ms]
    #[arg(long, value_name = "TIME")]
    high_ping: Option<Millis>,
    /// The most players in a match [default: 32]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    match_size: Option<u32>,
    /// Ticks a second [default: 60]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    tick_rate: Option<u32>,
    /// Give each match a player who lives inside the server
    #[arg(long)]
    host_player: bool,
    /// The server's threads [default: one for each core]
    #[arg(long, value_name = "N")]
    server_workers: Option<u32>,
    /// The most connections at once
    #[arg(long, value_name = "N")]
    max_connections: Option<u32>,
}

/// Sets keys from the flags that were given, and notes each, so that an error can name it.
macro_rules! override_keys {
    ($loaded:ident: $($flag:literal $key:literal => $place:expr, $value:expr;)+) => {$(
        if let Some(value) = $value {
            $place = Some(value);
            $loaded.overrides.push(($key.into(), $flag.into()));
        }
    )+};
}

fn list(items: Vec<String>) -> Option<StringList> {
    (!items.is_empty()).then_some(StringList(items))
}

impl SetFlags {
    /// Sets the keys. Call it after the other flags, so that none of them scales a value.
    pub fn apply(self, loaded: &mut LoadedScenario) -> anyhow::Result<()> {
        loaded.set(&self.parse()?)
    }

    fn parse(&self) -> anyhow::Result<Vec<KeyValue>> {
        let keys = self.keys.iter();
        keys.map(|text| KeyValue::parse("--set", text)).collect()
    }
}

impl ScenarioFlags {
    /// Sets the keys for which a flag was given.
    pub fn apply(self, loaded: &mut LoadedScenario) -> anyhow::Result<()> {
        self.apply_with(loaded, Vec::new())
    }

    /// Like [`apply`](Self::apply), with more keys that are set together with those of `--set`.
    pub fn apply_with(
        mut self,
        loaded: &mut LoadedScenario,
        more: Vec<KeyValue>,
    ) -> anyhow::Result<()> {
        // A flag's path starts at the current folder. It stays as written where it can, since
        // shards merge only if their scenarios are the same.
        if !loaded.starts_here() {
            for spec in &mut self.profiles {
                change_traces(spec, &mut make_absolute);
            }
            self.connection.ca.iter_mut().for_each(make_absolute);
        }
        let scenario = &mut loaded.scenario;
        if let Some(bots) = self.bots {
            scenario.scale_bots(bots);
            let keys = ["bots", "stage.bots"];
            loaded
                .overrides
                .extend(keys.map(|key| (key.into(), "--bots".into())));
        }
        if let Some(HumanDuration(duration)) = self.duration {
            scenario.scale_time(duration);
            let keys = ["duration", "stage.duration"];
            loaded
                .overrides
                .extend(keys.map(|key| (key.into(), "--duration".into())));
        }
        if self.is_virtual {
            // Without its target, the run would play the reference game in silence.
            anyhow::ensure!(
                scenario.driver_kind() != Some(DriverKind::Quake3),
                "--virtual: a Quake 3 server runs on a real clock, so this needs a live run"
            );
            (scenario.is_virtual, scenario.target, scenario.launch) = (Some(true), None, None);
            loaded
                .overrides
                .push(("virtual".into(), "--virtual".into()));
        }
        let shooter = &mut scenario.shooter;
        override_keys! { loaded:
            "--ramp" "ramp" => scenario.ramp, self.ramp;
            "--seed" "seed" => scenario.seed, self.seed;
            "--name" "name" => scenario.name, self.name;
            "--workers" "workers" => scenario.workers, self.workers;
            "--profile" "profiles" => scenario.profiles, list(self.profiles);
            "--threshold" "thresholds" => scenario.thresholds, list(self.thresholds);
            "--behaviour" "shooter.behaviours" =>
                shooter.get_or_insert_default().behaviours, list(self.behaviours);
            "--weapon" "shooter.weapons" =>
                shooter.get_or_insert_default().weapons, list(self.weapons);
            "--interpolation" "shooter.interpolation" =>
                shooter.get_or_insert_default().interpolation, self.interpolation;
        }
        if !self.connection.targets.is_empty() {
            loaded.scenario.transport = None;
        }
        self.server.apply(loaded);
        self.connection.apply(loaded)?;
        loaded.set(&[self.set.parse()?, more].concat())
    }
}

impl ConnectionFlags {
    fn apply(self, loaded: &mut LoadedScenario) -> anyhow::Result<()> {
        let scenario = &mut loaded.scenario;
        if !self.targets.is_empty() {
            scenario.is_virtual = None;
        }
        let connection = scenario.connection.get_or_insert_default();
        for header in self.headers {
            // The error does not quote the header, since it may be a secret.
            let Some((name, value)) = header.split_once(':') else {
                anyhow::bail!("--header: write it as 'NAME: VALUE'");
            };
            let (name, headers) = (name.trim(), &mut connection.headers);
            headers.retain(|other, _| !other.eq_ignore_ascii_case(name));
            headers.insert(name.into(), value.trim().into());
            loaded
                .overrides
                .push((format!("connection.headers.{name}"), "--header".into()));
        }
        let sources = Some(self.sources).filter(|sources| !sources.is_empty());
        let telemetry = &mut scenario.telemetry;
        override_keys! { loaded:
            "--target" "target" => scenario.target, list(self.targets);
            "--source" "source_addresses" => scenario.source_addresses, sources;
            "--subprotocol" "connection.subprotocols" =>
                connection.subprotocols, list(self.subprotocols);
            "--ca" "connection.ca" => connection.ca, self.ca;
            "--telemetry" "telemetry.url" =>
                telemetry.get_or_insert_default().url, list(self.telemetry);
            "--token" "telemetry.token" => telemetry.get_or_insert_default().token, self.token;
        }
        Ok(())
    }
}

impl ServerFlags {
    /// Sets the keys for which a flag was given.
    pub fn apply(self, loaded: &mut LoadedScenario) {
        let server = loaded.scenario.server.get_or_insert_default();
        override_keys! { loaded:
            "--transport" "transport" => loaded.scenario.transport, self.transport;
            "--preset" "server.preset" => server.preset, self.preset;
            "--rewind" "server.rewind" => server.rewind, self.rewind;
            "--whom" "server.whom" => server.whom, self.whom;
            "--which-box" "server.which_box" => server.which_box, self.which_box;
            "--too-old" "server.too_old" => server.too_old, self.too_old;
            "--max-rewind" "server.max_rewind" => server.max_rewind, self.max_rewind;
            "--high-ping" "server.high_ping" => server.high_ping, self.high_ping;
            "--match-size" "server.match_size" => server.match_size, self.match_size;
            "--tick-rate" "server.tick_rate" => server.tick_rate, self.tick_rate;
            "--host-player" "server.host_player" =>
                server.host_player, self.host_player.then_some(true);
            "--server-workers" "server.workers" => server.workers, self.server_workers;
            "--max-connections" "server.max_connections" =>
                server.max_connections, self.max_connections;
        }
    }
}
