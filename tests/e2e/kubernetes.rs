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
        let printing =
            sandbox.start_with(&arguments, |it| it.env("LAGSWARM_TOKEN", "for-telemetry"));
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
        let flags = format!("k8s smoke --shards 1 --image '{text}'");
        let manifests = Sandbox::new().run(&flags).exits(0).stdout;
        assert_eq!(container(&manifests)["image"], text);
    }
}

#[test]
fn names_that_kubernetes_would_refuse_are_refused() {
    let sandbox = Sandbox::new();
    for flag in ["--secret My_Secret", "--results-claim 'a\nb: #'"] {
        let refused = sandbox.run(&format!("k8s smoke --shards 1 {flag}"));
        refused.exits(2).complains("a Kubernetes name");
    }
    let quoted = sandbox.run("k8s smoke --shards 1 --secret 1e3").exits(0);
    assert_eq!(
        container(&quoted.stdout)["envFrom"][1]["secretRef"]["name"],
        "1e3"
    );
}

#[test]
fn pods_ask_for_memory_by_their_bots() {
    let memory = |flags: &str| -> Vec<u64> {
        let manifests = Sandbox::new()
            .run(&format!("k8s smoke {flags}"))
            .exits(0)
            .stdout;
        let lines = manifests
            .lines()
            .filter_map(|line| line.trim().strip_prefix("memory: "));
        lines
            .map(|size| size.trim_end_matches("Mi").parse().unwrap())
            .collect()
    };
    let [few, many, split] = ["100 --shards 1", "20000 --shards 1", "20000 --shards 200"]
        .map(|size| memory(&format!("--bots {size}")));
    // A thousand bots were measured at 106 MiB in the server, which comes first, and 33 in the swarm.
    assert!(many[0] > 20 * 106 && many[1] > 20 * 33, "{many:?}");
    assert_eq!(split, [many[0], few[1]]);
}

#[test]
fn large_files_travel_gzipped_and_work_in_the_pod() {
    let sandbox = Sandbox::new();
    let trace: String = (0..300_000)
        .map(|line| format!("{}\n", 10_000 + line / 4))
        .collect();
    let accounts: String = (0..100_000).map(|row| format!("player-{row}\n")).collect();
    assert!(trace.len().min(accounts.len()) > 1 << 20);
    sandbox.write("lte.down", trace);
    sandbox.write("accounts.csv", format!("user\n{accounts}"));
    sandbox.write(
        "big.toml",
        r#"target = "ws://127.0.0.1:1"
        bots = 100000
        profile.lte.down.trace = "lte.down"
        driver = { kind = "json", accounts = "accounts.csv", join = [{ text = '"{{account.user}}"' }] }"#,
    );
    let manifests = sandbox.run("k8s big.toml --shards 8").exits(0).stdout;
    let documents: Vec<Value> = serde_saphyr::from_multiple(&manifests).unwrap();
    let scenario = documents[0]["data"]["scenario.toml"].as_str().unwrap();
    sandbox.write("pod/scenario.toml", scenario);
    for (name, data) in documents[1]["data"].as_object().unwrap() {
        let bytes = BASE64_STANDARD.decode(data.as_str().unwrap()).unwrap();
        sandbox.write(&format!("pod/{name}"), bytes);
    }
    // Checking the scenario reads the trace, and finds an account for every bot.
    sandbox.run("k8s pod/scenario.toml --shards 8").exits(0);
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
