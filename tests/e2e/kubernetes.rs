//! The manifests and the way back for results. scripts/kubernetes/run tries them on a cluster.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::harness::Sandbox;

/// The container of the Job, which is the last document.
fn container(manifests: &str) -> Value {
    let documents: Vec<Value> = serde_saphyr::from_multiple(manifests).unwrap();
    documents.last().unwrap()["spec"]["template"]["spec"]["containers"][0].clone()
}

#[test]
fn manifests_hold_the_job_the_scenario_and_a_server_only_when_needed() {
    let sandbox = Sandbox::new();
    let own = sandbox
        .run("k8s smoke --shards 4 --bots 100 --start-at 4000000000")
        .exits(2);
    own.complains("100 days");
    let own = sandbox.run("k8s smoke --shards 4 --bots 100").exits(0);
    own.prints("completionMode: Indexed")
        .prints("completions: 4")
        .prints("- $(JOB_COMPLETION_INDEX)/4\n")
        .prints("    bots = 100")
        .prints("kind: Deployment")
        .prints("- ws://lagswarm-smoke-server:9000\n")
        .prints("LAGSWARM_TOKEN");

    sandbox.write("tests/link.trace", "10\n");
    sandbox.write(
        "tests/far.toml",
        "target = 'ws://127.0.0.1:1/?key=hush-hush'\nprofile.far.trace = 'link.trace'",
    );
    let far = sandbox
        .run("k8s tests/far.toml --shards 2 --results-claim shared")
        .exits(0);
    let far = far
        .prints("trace = \"file-1.trace\"")
        .prints("file-1.trace: MTAK\n");
    let far = far
        .prints("claimName: shared\n")
        .prints("LAGSWARM_QUERY_KEY")
        .complains("secrets");
    for absent in ["Deployment", "hush", "source_dir", "--print-folder"] {
        assert!(!far.stdout.contains(absent), "{absent}");
    }
}

#[test]
fn a_game_s_token_and_the_telemetry_s_travel_apart() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "json.toml",
        r#"target = "ws://127.0.0.1:1"
        telemetry.url = "/telemetry"
        driver = { kind = "json", join = [{ text = '{"token":"for-game"}' }] }"#,
    );
    let manifests = |flags| {
        let arguments = format!("k8s json.toml --shards 2 {flags}");
        let printing = sandbox.start_after("export LAGSWARM_TOKEN=for-telemetry", &arguments);
        printing.finish().exits(0).complains("secrets")
    };
    let [game, telemetry] = ["for-game", "for-telemetry"].map(|text| BASE64_STANDARD.encode(text));
    manifests("")
        .prints(&format!("LAGSWARM_FIELD_TOKEN: {game}\n"))
        .prints(&format!("LAGSWARM_TOKEN: {telemetry}\n"));
    let own = manifests("--secret mine").stdout;
    assert!(!own.contains(&telemetry));
    assert_eq!(container(&own)["envFrom"][1]["secretRef"]["name"], "mine");
}

#[test]
fn any_text_stays_text() {
    for text in ["no", "1e3", "a\"\\\n\u{2028}---\nb: #"] {
        let flags = format!("k8s smoke --shards 1 --image '{text}' --results-claim '{text}'");
        let manifests = Sandbox::new().run(&flags).exits(0).stdout;
        assert_eq!(container(&manifests)["image"], text);
    }
}

#[test]
fn results_come_back_through_a_log() {
    let sandbox = Sandbox::new();
    let logs = [0, 1].map(|index| {
        let run =
            format!("run live.toml --virtual --shard {index}/2 --print-folder --out s{index}");
        sandbox.run(&run).exits(0).stdout
    });
    sandbox.write("log", logs.concat());
    sandbox.run("collect --out back < log").exits(0);
    assert_eq!(
        sandbox.read("back/shard-1/summary.json"),
        sandbox.read("s1/summary.json")
    );
    sandbox.run("report back/shard-* --out all").exits(0);
    assert_eq!(sandbox.summary("all")["bots"]["joined"], 4);
    sandbox
        .run("collect --out back < log")
        .exits(2)
        .complains("already exists");

    let lines: Vec<_> = logs[1].lines().collect();
    sandbox.write(
        "rotated",
        logs[0].clone() + &lines[lines.len() - 2..].join("\n"),
    );
    sandbox
        .run("collect --out part < rotated")
        .exits(3)
        .complains("shard-1")
        .prints("shard-0");
}
