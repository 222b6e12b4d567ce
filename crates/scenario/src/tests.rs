use std::fs;
use std::io::Read;
use std::time::Duration;

use clap::Parser;
use lagswarm_metrics::{Origin, SeriesKind, catalogue};
use lagswarm_shared::rules::Weapon;
use lagswarm_shared::settings::{RewindMode, Settings};
use serde_json::Value;

use crate::source::ScenarioSource;
use crate::text_file::read_text;
use crate::*;

const SCENARIOS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scenarios");

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    flags: ScenarioFlags,
}

fn resolve(text: &str, flags: &[&str]) -> anyhow::Result<ResolvedScenario> {
    let source = ScenarioSource::new("s.toml".into(), "s", "".as_ref(), text);
    let line = CommandLine::try_parse_from(["run"].iter().chain(flags))?;
    let mut loaded = LoadedScenario::from_source(source)?;
    line.flags.apply(&mut loaded)?;
    let [metrics, counters] = [SeriesKind::Metric, SeriesKind::Counter]
        .map(|kind| catalogue::declared(Origin::Server, kind).collect());
    loaded.resolve(&ExternalNames {
        server: DeclaredNames { metrics, counters },
        custom_driver: None,
    })
}

fn published(file: &str) -> String {
    fs::read_to_string(format!("{SCENARIOS}/{file}")).unwrap()
}

fn refusal(text: &str, flags: &[&str]) -> String {
    format!("{:#}", resolve(text, flags).err().expect(text))
}

#[test]
fn a_mistake_gets_its_line_and_advice() {
    #[rustfmt::skip]
    let cases = [
        ("\nbtos = 5", "s.toml:2: btos: unknown key; did you mean `bots`?"),
        ("tick_rate = 30", "s.toml:1: tick_rate: unknown key; it belongs under [server]"),
        ("[server]\n\nthresholds = []", "s.toml:3: server.thresholds: unknown key; it belongs at the top"),
        ("[[stages]]\nduration = '1s'", "s.toml:1: stages: unknown key; did you mean `stage`?"),
        ("duration = 30", "s.toml:1: duration: `30` needs a unit, such as 30ms or 30s"),
        ("duration = 30s", "text needs quotes: duration = \"30s\""),
        ("bots = '3'", "expected a whole number, 0 or more, without quotes"),
        ("bots =\u{A0}3", "no-break space"),
        ("name = “a”", "use straight quotes"),
        ("duration = '0s'", "s.toml:1: duration: it must be at least 1ms"),
        ("bots = -1", "s.toml:1: bots: invalid value: integer `-1`, expected a whole number"),
        ("\nbots = 0", "s.toml:2: bots: 0 is out of range"),
        ("profiles = [\n'4g',\n'fibr',\n]", "s.toml:3: profiles: unknown profile `fibr` (did you mean `fibre`?)"),
        ("thresholds = [\n'tick.p99 < 4ms',\n'tik.p99 < 4ms']", "s.toml:3: thresholds: "),
        ("[profile.far]\nrtt = '9ms'\nup.loss = 2", "s.toml:3: profile.far.up.loss: `2` needs a percent sign"),
        ("[server]\nrewind = 'halfrtt'", "s.toml:2: server.rewind: `halfrtt` is unknown; did you mean `half-rtt`?"),
        ("[server]\n\nmax_rewind = '5s'", "s.toml:3: server.max_rewind: 5000ms is out of range; it must be from 0ms to 4000ms"),
        ("[server.rifle]\nhead_damage = '2000%'", "s.toml:2: server.rifle.head_damage: 2000% is out of range"),
        ("[server]\ngravity = nan", "s.toml:2: server.gravity: NaN is out of range"),
        ("[shooter]\ninput_rate = 1000", "s.toml:2: shooter.input_rate: it must be from 5 to 128"),
        ("[shooter]\nweapons = ['rifle:0']", "s.toml:2: shooter.weapons: it must have a weight above 0"),
        ("[[stage]]\nduration = '1s'\n[[stage]]\nduration = '1s'\nramp = '2s'", "s.toml:5: stage.ramp: 2s is longer"),
        ("duration = '1s'\n[[stage]]\nduration = '1s'", "s.toml:1: duration: the stages give the duration"),
        ("[[storm]]\nat = '1h'", "s.toml:2: storm.at: 60m is too late"),
        ("target = 'localhost:9000'", "s.toml:1: target: the URL must start with ws://"),
        ("target = 'ws://h/{{env.NO_SUCH_VARIABLE}}'", "s.toml:1: target: the environment variable NO_SUCH_VARIABLE is not set"),
        ("target = 'ws://h'\ntelemetry.tick_rate = nan", "s.toml:2: telemetry.tick_rate: it must be from 1 to"),
        ("target = 'ws://h'\ntelemetry = { tick_rate = 60, url = [] }", "set `url` too"),
        ("telemetry.metrics.tick = 't'", "it needs a target or [launch]"),
        ("target = 'ws://h'\ntelemetry = { url = 'ws://h', metrics.tick = 't' }", "needs a Prometheus page"),
        ("target = 'ws://h'\ntelemetry.metrics.tick = 'rate(t)'", "s.toml:2: telemetry.metrics.tick: `rate(t)` is no series"),
        ("target = 'ws://h'\ntelemetry.metrics.ticks = { series = 't', unit = '1ms' }", "`ticks` is a counter"),
        ("target = 'ws://h'\ntelemetry.log = [{ pattern = '(?<tick>1)', unit = '1ms' }]", "give `file`"),
        ("target = 'ws://h'\ntelemetry.log = [{ pattern = '(?<tick>1)', file = 'f' }]", "say what 1 of `tick` stands for"),
        ("target = 'ws://h'\ntelemetry.log = [{ pattern = '(1)', unit = '1ms', file = 'f' }]", "name a group"),
        ("target = 'ws://h'\ntelemetry.log = [{ pattern = '(', file = 'f' }]", "no regular expression: unclosed group"),
        ("target = 'ws://h'\ntelemetry.metrics.tick = 't'\nthresholds = 'rewind.mean < 1ms'", "unknown metric `rewind`"),
        ("target = 'ws://h'\nthresholds = 'rt.p99 < 1ms'", "did you mean `rtt`"),
        ("target = 'ws://h'\nthresholds = 'disconnects.nonsense == 0'", "unknown name"),
        ("thresholds = 'physics.p99 < 1ms'", "unknown metric `physics`"),
        ("target = 'ws://h:{{port}}'", "needs a server to start"),
        ("launch.command = 'server'", "has no {{port}}"),
        ("launch.command = 'server {{port}} {{ env.KEY }}'", "write $NAME"),
        ("launch = { command = 'server {{port}}', dir = 'absent' }", "is no folder"),
        ("telemetry.tick_rate = 60", "`server.tick_rate`"),
        ("driver.kind = 'quake3'", "target: the quake3 driver needs each server as quake3://HOST:PORT"),
        ("target = ['quake3://h:1', 'udp://h:2']", "s.toml:1: target: the quake3 driver needs"),
        ("target = 'quake3://h:1'\ndriver.kind = 'json'", "s.toml:2: driver.kind: a quake3:// target needs"),
        ("target = 'quake3://h:1'\ndriver = { kind = 'quake3', timeout = '1s' }", "driver.timeout: this key needs kind = \"json\""),
        ("target = 'quake3://h:1'\ndriver = { kind = 'quake3', map = 'Cargo.toml' }", "s.toml:2: driver.map: cannot read Cargo.toml: it is not a Quake 3 map"),
        ("target = 'quake3://h:1'\ndriver = { kind = 'quake3', input_rate = 0 }", "driver.input_rate: it must be from 10 to 125"),
        ("target = 'quake3://h:1'\ndriver = { kind = 'quake3', password = 'a;b' }", "driver.password: the protocol carries"),
        ("driver = { kind = 'shooter', map = 'a.bsp' }", "driver.map: this key needs kind = \"quake3\""),
        ("format = 2\nfuture = 1", "s.toml:1: this scenario has format 2, but this lagswarm reads format 1"),
    ];
    for (text, expected) in cases {
        let message = refusal(text, &[]);
        assert!(message.contains(expected), "{text}\n{message}");
        assert_eq!(message.lines().count(), 1, "{message}");
    }
}

#[test]
fn a_quake3_target_brings_its_driver_and_a_ramp_that_its_server_allows() {
    let flags = ["--target", "quake3://game.example:27960", "--bots", "18"];
    let paced = resolve("", &flags).unwrap();
    assert!(matches!(paced.driver, DriverChoice::Quake3(_)));
    assert_eq!(paced.plan.ramp, Duration::from_secs(11));
    let hurried = resolve("ramp = '2s'", &flags).unwrap();
    assert!(hurried.warnings.concat().contains("18 bots in over 11s"));
}

#[test]
fn a_mistake_in_a_flag_is_not_blamed_on_the_file() {
    let message = refusal("[server]\nmatch_size = 8", &["--match-size", "1"]);
    assert!(
        message.starts_with("--match-size: 1 is out of range"),
        "{message}"
    );
}

fn set_flags<'a>(keys: &[&'a str]) -> Vec<&'a str> {
    keys.iter().flat_map(|key| ["--set", key]).collect()
}

#[test]
fn set_gives_what_the_file_would() {
    let json = "target = 'ws://h'\ndriver.kind = 'json'\n";
    #[rustfmt::skip]
    let cases: [(&str, &[&str], &str); 10] = [
        ("", &["server.snapshot_rate=30", "server.rifle.range=9", "virtual=true"], "virtual = true\nserver = { snapshot_rate = 30, rifle.range = 9.0 }"),
        ("", &[" shooter.interpolation = 0 ", "name=1.50"], "name = '1.50'\nshooter.interpolation = '0s'"),
        ("", &["name='a b'", "server.rewind=half-rtt"], "name = 'a b'\nserver.rewind = 'half-rtt'"),
        ("", &["profiles=rtt=80ms,loss=1%"], "profiles = ['rtt=80ms,loss=1%']"),
        ("", &["profiles=[4g:3, 'rtt=80ms,loss=1%']"], "profiles = ['4g:3', 'rtt=80ms,loss=1%']"),
        ("", &["source_addresses=127.0.0.2", "thresholds=[]"], "source_addresses = ['127.0.0.2']\nthresholds = []"),
        ("", &["churn.pause=2s", "churn.session=5s"], "churn = { session = '5s', pause = '2s' }"),
        ("", &["stage.0.duration=1s", "stage[1]={duration='2s',bots=9}"], "stage = [{ duration = '1s' }, { duration = '2s', bots = 9 }]"),
        ("", &["profile.far.up.loss=1%", "profile.far.burst=2"], "profile.far = { up.loss = '1%', burst = 2 }"),
        (json, &["driver.send.0.name=a", "driver.send.0.rate=2", r#"driver.send.0.text=["a",1]"#], r#"driver.send = [{ name = 'a', rate = 2, text = '["a",1]' }]"#),
    ];
    for (text, keys, same) in cases {
        let stored = |text: &str, flags: &[&str]| resolve(text, flags).unwrap().info.scenario;
        let expected = stored(&format!("{text}{same}"), &[]);
        assert_eq!(stored(text, &set_flags(keys)), expected, "{keys:?}");
    }
    let flags = ["--duration", "4s", "--set", "storm.0.at=3s"];
    let plan = resolve(&published("spike.toml"), &flags).unwrap().plan;
    assert_eq!(plan.storms[0].at, Duration::from_secs(3));
}

#[test]
fn a_mistake_in_set_names_the_flag_and_the_key() {
    #[rustfmt::skip]
    let cases: [(&[&str], &str); 15] = [
        (&["bots"], "--set: write it as KEY=VALUE"),
        (&["sever.tick_rate=1"], "--set sever.tick_rate: unknown key; did you mean `server.tick_rate`?"),
        (&["server.tickrate=1"], "--set server.tickrate: unknown key; did you mean `server.tick_rate`?"),
        (&["max-rewind=1s"], "--set max-rewind: unknown key; did you mean `server.max_rewind`?"),
        (&["bots.x=1"], "--set bots.x: `bots` has no such key within it"),
        (&["bots=many", "seed=2"], "--set bots: invalid type: string \"many\", expected a whole number, 0 or more"),
        (&["ramp=1s", "duration=30"], "--set duration: `30` needs a unit"),
        (&["server.max_rewind=5s"], "--set server.max_rewind: 5000ms is out of range"),
        (&["stage.duration=1s"], "--set stage.duration: `stage` is a list, counted from 0; write `stage.0.duration`"),
        (&["stage.1.duration=1s"], "--set stage.1.duration: `stage` has 0 so far"),
        (&["stage.0.duration=1s", "stage.1.duration=0s"], "--set stage.1.duration: it must be at least 1ms"),
        (&["churn.pause=1s"], "--set churn.pause: churn: missing key `session`"),
        (&["format=2"], "--set format: this is the version"),
        (&["profile.4g.loss=1%"], "--set profile.4g.loss: this makes a new network from nothing"),
        (&["ramp=1s", "ramp=2s"], "--set ramp: --set ramp sets this too"),
    ];
    for (keys, expected) in cases {
        let message = refusal("", &set_flags(keys));
        assert!(message.starts_with(expected), "{keys:?}\n{message}");
    }
    let both = refusal("", &["--tick-rate", "30", "--set", "server.tick_rate=60"]);
    assert!(both.contains("--tick-rate sets this too"), "{both}");
    let unused = set_flags(&[
        "target=ws://h",
        "server.health=5",
        "profiles=lan",
        "profile.far.rtt=1s",
    ]);
    let warnings = resolve("", &unused).unwrap().warnings.concat();
    for key in ["server.health", "profile.far.rtt"] {
        assert!(
            warnings.contains(&format!("--set {key} has no effect")),
            "{warnings}"
        );
    }
}

#[test]
fn set_keeps_secrets_out_of_what_is_stored() {
    let keys = [
        "target=ws://h/?key=hunter2a",
        "connection.headers.Authorization=Bearer hunter2b",
        "telemetry.token=hunter2c",
    ];
    let run = resolve("", &set_flags(&keys)).unwrap();
    assert_eq!(run.secrets.moved.len(), 3);
    assert!(!run.info.scenario.contains("hunter2"));
    assert!(!refusal("", &["--set", "Authorization: hunter2=="]).contains("hunter2"));
}

#[test]
fn a_list_of_values_splits_outside_quotes_and_brackets() {
    let labels = |text: &str| -> anyhow::Result<Vec<_>> {
        let values = KeyValue::parse("--vary", text)?.split()?;
        Ok(values.iter().map(KeyValue::label).collect())
    };
    assert_eq!(
        labels(r#"k=a, [b,"c]"],"d,\"e",{f=1,g=2},it's"#).unwrap(),
        ["a", r#"[b,"c]"]"#, r#"d,"e"#, "{f=1,g=2}", "it's"]
    );
    for wrong in ["k=", "k=a,,b", "k=[a,b", "k=a]", "k='a,b"] {
        assert!(labels(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn flags_override_the_file_and_the_file_its_preset() {
    let text = "bots = 5\nprofiles = '3g'\n[server]\npreset = 'classic'\nhigh_ping = '80 ms'\n\
                rewind = 'off'\nshotgun.pellets = 12";
    let flags = ["--bots", "7", "--profile", "4G", "--rewind", "view"];
    let run = resolve(text, &flags).unwrap();
    assert_eq!((run.plan.bots, &*run.plan.profiles[0].name), (7, "4g"));
    let mut expected = Settings::classic();
    (expected.high_ping_ms, expected.rewind) = (80, RewindMode::View);
    expected.rules.weapons[Weapon::Shotgun as usize].pellets = 12;
    assert_eq!(run.server.unwrap().settings, expected);
}

#[test]
fn bots_and_duration_scale_the_stages() {
    let flags = ["--bots", "50", "--duration", "4s"];
    let plan = resolve(&published("spike.toml"), &flags).unwrap().plan;
    let stages = plan.stages.iter();
    let stages = stages.map(|stage| (stage.bots, stage.duration.as_millis()));
    assert_eq!(
        stages.collect::<Vec<_>>(),
        [(10, 1000), (50, 1500), (10, 500), (10, 1000)]
    );
    assert_eq!(
        (plan.bots, plan.storms[0].at),
        (10, Duration::from_millis(1800))
    );
}

#[test]
fn a_profile_table_has_separate_directions_and_takes_changes() {
    let text = "profiles = ['Far:3,loss=2%', 'lan']\n\
                [profile.far]\nloss = '1%'\nup.delay = '10ms'\ndown.delay = '70ms'";
    let far = resolve(text, &[]).unwrap().plan.profiles.remove(0);
    assert_eq!((&*far.name, far.weight, far.up.loss), ("far", 3, 0.02));
    assert_eq!(
        (far.up.delay.as_millis(), far.down.delay.as_millis()),
        (10, 70)
    );
}

#[test]
fn a_resolved_scenario_resolves_to_itself() {
    let files = fs::read_dir(SCENARIOS).unwrap();
    let files = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    for file in files.filter(|file| file.ends_with(".toml")) {
        let first = resolve(&published(&file), &["--seed", &u64::MAX.to_string()]).unwrap();
        let second = resolve(&first.info.scenario, &[]).unwrap();
        assert_eq!(first.info.scenario, second.info.scenario, "{file}");
        assert_eq!(first.plan.stages, second.plan.stages);
        let [first, second] = [first, second].map(|run| run.server.unwrap().settings);
        assert_eq!(first, second);
    }
}

#[test]
fn text_is_decoded_by_its_byte_order_mark_or_refused_with_its_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        read_text(file.path(), 8).unwrap_or_else(|error| error.to_string())
    };
    assert_eq!(read(b"\xFE\xFF\0\xE9"), "é");
    assert!(read(b"a\n\xE9").starts_with("line 2 is not UTF-8;"));
    assert!(read(b"\xFF\xFE\0\xD8a\0").starts_with("line 1 is not UTF-16LE;"));
}

#[test]
fn a_gzipped_file_is_unpacked_within_the_limit() {
    let file = tempfile::NamedTempFile::with_suffix(".gz").unwrap();
    let mut packed = Vec::new();
    let mut packer = flate2::read::GzEncoder::new(&[b'1'; 100][..], flate2::Compression::fast());
    packer.read_to_end(&mut packed).unwrap();
    fs::write(&file, &packed).unwrap();
    assert_eq!(read_text(file.path(), 100).unwrap(), "1".repeat(100));
    assert!(read_text(file.path(), 99).is_err());
    fs::write(&file, &packed[..packed.len() - 4]).unwrap();
    assert!(read_text(file.path(), 100).is_err());
}

#[test]
fn only_shooters_run_on_the_virtual_clock() {
    let cause = "--virtual: only the built-in shooters have a server on the virtual clock";
    for target in ["", "target = 'ws://h:1'\n"] {
        let message = refusal(&format!("{target}driver.kind = 'json'"), &["--virtual"]);
        assert!(message.starts_with(cause), "{message}");
    }
    let none = DeclaredNames {
        metrics: Vec::new(),
        counters: Vec::new(),
    };
    let source = ScenarioSource::new("s.toml".into(), "s", "".as_ref(), "virtual = true");
    let custom = LoadedScenario::from_source(source)
        .unwrap()
        .resolve(&ExternalNames {
            server: none.clone(),
            custom_driver: Some(none),
        });
    assert!(
        custom
            .err()
            .unwrap()
            .to_string()
            .contains("needs a live run")
    );
}

#[test]
fn the_tick_rate_reaches_the_report() {
    let run = resolve("target = 'ws://h:1'\ntelemetry.tick_rate = 30", &[]).unwrap();
    assert_eq!(run.info.tick_rate, Some(30.0));
}

#[test]
fn every_setting_of_the_server_has_a_key() {
    fn leaves(value: &Value) -> usize {
        match value {
            Value::Object(fields) => fields.values().map(leaves).sum(),
            Value::Array(items) => items.iter().map(leaves).sum(),
            leaf => usize::from(!leaf.is_null()),
        }
    }
    let scenario = resolve("server.history = 'on-demand'", &[])
        .unwrap()
        .scenario;
    let keys = serde_json::to_value(scenario.server).unwrap();
    let fields = serde_json::to_value(Settings::default()).unwrap();
    assert_eq!(leaves(&keys), leaves(&fields));
}

#[test]
fn secrets_are_sent_but_not_stored() {
    let text = "target = 'ws://h:1/play?room=7&key=hunter%202'\n[telemetry]\ntoken = 'swordfish'\n\
                [connection.headers]\nAuthorization = 'Bearer opensesame'\nOrigin = 'https://a'";
    let run = resolve(text, &[]).unwrap();
    let network = &run.plan.network;
    assert_eq!(network.targets, ["ws://h:1/play?room=7&key=hunter%202"]);
    assert_eq!(network.headers[0].1, "Bearer opensesame");
    assert_eq!(network.telemetry.urls, ["ws://h:1/telemetry"]);
    assert_eq!(network.telemetry.token.as_deref(), Some("swordfish"));
    let stored = format!("{:?}", run.info);
    for secret in ["hunter", "swordfish", "opensesame"] {
        assert!(!stored.contains(secret), "{stored}");
    }
    assert!(
        stored.contains("room=7&key={{env.LAGSWARM_QUERY_KEY}}") && stored.contains("https://a")
    );
}

#[test]
fn each_port_is_the_same_wherever_it_stands_and_is_not_stored() {
    let text = "launch.command = 'server {{port}} {{ port.web }}'\n\
        telemetry = { url = 'http://127.0.0.1:{{port.web}}/m', metrics.tick = 't' }";
    let [run, again] = [text; 2].map(|text| resolve(text, &[]).unwrap());
    let command = run.launch.unwrap().command;
    let [_, game, web] = command.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{command}");
    };
    assert_ne!(game, web);
    assert_eq!(run.plan.network.targets, [format!("ws://127.0.0.1:{game}")]);
    assert_eq!(
        run.plan.network.telemetry.urls,
        [format!("http://127.0.0.1:{web}/m")]
    );
    assert_ne!(again.plan.network.targets, run.plan.network.targets);
    assert_eq!(again.info.scenario, run.info.scenario);
}

#[test]
fn a_threshold_may_name_any_series_of_the_page() {
    let text = "target = 'udp://h:1'\ntelemetry.metrics.rtts = 'x_seconds'\nthresholds = [\
        'rtts.p99 < 1s', 'step_seconds.mean < 1ms abort', 'rooms.max{window=2s} < 9', 'a_total / b_total < 1%']";
    let run = resolve(text, &[]).unwrap();
    let telemetry = &run.plan.network.telemetry;
    assert_eq!(telemetry.urls, ["http://h:1/metrics"]);
    let names: Vec<_> = telemetry.names().collect();
    assert_eq!(
        names,
        ["rtts", "step_seconds", "rooms", "a_total", "b_total"]
    );
    assert_eq!(run.info.server_metrics, ["rtts", "step_seconds"]);
    assert_eq!(run.info.server_gauges, ["rooms"]);
}

#[test]
fn the_template_is_valid_with_its_examples_switched_on() {
    resolve(TEMPLATE, &[]).unwrap();
    let lines = TEMPLATE.replace("duration = \"30s\"\n", "");
    let lines = lines.lines().map(|line| match line.strip_prefix('#') {
        Some(example) if !example.starts_with(' ') => example,
        _ => line,
    });
    let text = lines.collect::<Vec<_>>().join("\n");
    let plan = resolve(&text, &[]).unwrap().plan;
    assert_eq!((plan.peak_bots(), plan.storms.len()), (900, 1));
}

#[test]
fn a_framing_with_pings_waits_for_the_next_one_unless_told_otherwise() {
    for (keys, seconds) in [
        ("framing = 'lines'", 5),
        ("framing = 'socket.io'", 45),
        (
            "framing = 'signalr'\n[connection]\nsilence_timeout = '2s'",
            2,
        ),
    ] {
        let text = format!("target = 'ws://h'\n[driver]\nkind = 'json'\nsnapshot = '/a'\n{keys}");
        let silence = resolve(&text, &[]).unwrap().plan.timeouts.silence;
        assert_eq!(silence, Some(Duration::from_secs(seconds)));
    }
}

#[test]
fn the_published_schema_is_current() {
    let published: Value = serde_json::from_str(&published("schema.json")).unwrap();
    assert!(
        published == schema(),
        "run: cargo run -- init --schema > scenarios/schema.json"
    );
}

#[test]
fn a_json_driver_is_checked_in_place_and_stored_without_its_secrets() {
    let text = "target = 'ws://h:1/{{captured.room}}'\n[driver]\nkind = 'json'\n\
                [[driver.send]]\nname = 'move'\nrate = 10\ntext = '[{{seq}}]'\nreply = '/ack'\n\
                [driver.login]\nurl = '/in'\ncapture.room = '/room'\n";
    let run = resolve(text, &["--threshold", "reply.move.p99 < 1s"]).unwrap();
    let again = resolve(&run.info.scenario, &[]).unwrap();
    assert_eq!(again.info.scenario, run.info.scenario);

    let secretive = format!("{text}body = 'password=hunter2'\nheaders.X-Key = 'swordfish'");
    let stored = resolve(&secretive, &[]).unwrap().info.scenario;
    assert!(
        stored.contains("password={{env.LAGSWARM_FIELD_PASSWORD}}"),
        "{stored}"
    );
    assert!(!stored.contains("hunter2") && !stored.contains("swordfish"));

    #[rustfmt::skip]
    let cases = [
        ("'/ack'", "'ack'", "s.toml:8: driver.send.reply: `ack` is no JSON pointer"),
        ("captured.room", "captured.rom", "s.toml:1: target: nothing captures `rom`"),
        ("'json'", "'json'\naccounts = 'no.csv'", "s.toml:4: driver.accounts: cannot read no.csv"),
        ("'json'", "'shooter'", "this key needs kind = \"json\""),
    ];
    for (right, wrong, expected) in cases {
        let message = refusal(&text.replace(right, wrong), &[]);
        assert!(message.contains(expected), "{message}");
    }
}
