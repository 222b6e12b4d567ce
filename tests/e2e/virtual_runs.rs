//! What a virtual clock makes exact: seeds, shards and the method settings.

use serde_json::Value;

use crate::harness::{Sandbox, number};

fn summary(sandbox: &Sandbox, name: &str, flags: &str) -> Value {
    sandbox
        .run(&format!("run --virtual --out {name} {flags}"))
        .exits(0);
    sandbox.summary(name)
}

#[test]
fn one_seed_gives_one_result_whatever_the_threads() {
    let sandbox = Sandbox::new();
    let run = |name, flags| {
        summary(
            &sandbox,
            name,
            &format!("--bots 24 --match-size 8 --duration 3s {flags}"),
        )
    };
    let (first, again) = (
        run("a", "--seed 5 --workers 1"),
        run("b", "--seed 5 --workers 2"),
    );
    assert_eq!(first["virtual"], true);
    assert!(number(&first, "/counters/shots_confirmed") > 0.0);
    assert_eq!(first["profiles"], again["profiles"]);
    for pointer in [
        "/counters/kills",
        "/counters/shots_judged",
        "/metrics/rewind_depth",
    ] {
        assert_eq!(
            first.pointer(pointer).unwrap(),
            again.pointer(pointer).unwrap()
        );
    }
    assert_ne!(first["profiles"], run("c", "--seed 6")["profiles"]);
}

#[test]
fn a_history_that_poses_on_demand_gives_the_same_audit() {
    let sandbox = Sandbox::new();
    for preset in ["default", "classic"] {
        let [boxes, on_demand] = ["boxes", "on-demand"].map(|history| {
            let server = format!(
                "preset = '{preset}', history = '{history}', history_window = '5s', warmup = '1s'"
            );
            sandbox.write("history.toml", format!("server = {{ {server} }}"));
            summary(
                &sandbox,
                &format!("{preset}-{history}"),
                "history.toml --bots 32 --duration 8s",
            )
        });
        assert!(number(&boxes, "/counters/shots_confirmed") > 50.0);
        assert_eq!(boxes["profiles"], on_demand["profiles"]);
        for counter in [
            "kills",
            "shots_judged",
            "shots_confirmed",
            "hits_behind_cover",
        ] {
            assert_eq!(
                boxes["counters"].get(counter).unwrap(),
                &on_demand["counters"][counter]
            );
        }
    }
    for (server, error) in [
        ("history = 'ondemand'", "on-demand"),
        (
            "history = '1s', history_window = '2s'",
            "`history_window`, which is set too",
        ),
        ("history_window = '1m'", "server.history_window"),
    ] {
        sandbox.write("history.toml", format!("server = {{ {server} }}"));
        sandbox
            .run("run history.toml --virtual")
            .exits(2)
            .complains(error);
    }
}

#[test]
fn the_rewind_flag_decides_whether_shots_register() {
    let sandbox = Sandbox::new();
    let [view, off] = ["view", "off"].map(|method| {
        let flags = format!("--bots 16 --duration 5s --profile rtt=140ms --rewind {method}");
        number(&summary(&sandbox, method, &flags), "/rates/mismatch_rate")
    });
    assert!(view < 0.01 && off > 0.2, "{view} and {off}");
}

#[test]
fn behaviours_and_weapons_follow_their_flags() {
    let sandbox = Sandbox::new();
    let flags =
        "--bots 8 --duration 3s --weapon shotgun --behaviour rusher --behaviour rule-breaker";
    let summary = summary(&sandbox, "run", flags);
    assert!(number(&summary, "/counters/rule_breaks_sent") > 0.0);
    assert!(number(&summary, "/metrics/rewind.shotgun/count") > 0.0);
    assert_eq!(number(&summary, "/metrics/rewind.launcher/count"), 0.0);
}

#[test]
fn shards_take_exact_shares_and_merge_only_when_all_are_there() {
    let sandbox = Sandbox::new();
    let flags = "--bots 10 --duration 2s --profile lan:7 --profile 4g:3";
    let shards = [0, 1, 2].map(|index| {
        summary(
            &sandbox,
            &format!("s{index}"),
            &format!("{flags} --shard {index}/3"),
        )
    });
    assert_eq!(
        shards.each_ref().map(|shard| number(shard, "/bots/joined")),
        [4.0, 3.0, 3.0]
    );

    sandbox.run("report s2 s0 s1 --out all").exits(0);
    let all = sandbox.summary("all");
    assert_eq!(
        (&all["bots"]["requested"], &all["bots"]["joined"]),
        (&10.into(), &10.into())
    );
    assert_eq!(all["profiles"]["4g"]["counters"]["bots_joined"], 3);
    let samples = |summary| number(summary, "/metrics/rtt/count");
    assert_eq!(samples(&all), shards.iter().map(samples).sum::<f64>());

    sandbox
        .run("report s0 s2 --out no")
        .exits(3)
        .complains("1/3");
    sandbox
        .run("report s0 s1 s1 s2 --out no")
        .exits(2)
        .complains("1/3 is repeated");
    summary(&sandbox, "other", &format!("{flags} --shard 1/3 --seed 9"));
    sandbox
        .run("report s0 other s2 --out no")
        .exits(2)
        .complains("other is not a shard");
}

#[test]
fn a_flag_s_path_starts_at_the_current_folder_and_keeps_no_shards_apart() {
    let sandbox = Sandbox::new();
    let flags = "--virtual --bots 2 --duration 1s --profile trace=link.trace";
    for index in 0..2 {
        sandbox.write(&format!("machine{index}/link.trace"), "1\n");
        let shard = format!("run {flags} --shard {index}/2 --out ../s{index}");
        let folder = sandbox.path(&format!("machine{index}"));
        let run = sandbox.start_with(&shard, |it| it.current_dir(folder));
        run.finish().exits(0);
    }
    sandbox.run("report s0 s1 --out all").exits(0);
    sandbox.run("run s0/scenario.toml").exits(0);
    let elsewhere = sandbox.start_with(&format!("run ../live.toml {flags}"), |it| {
        it.current_dir(sandbox.path("machine0"))
    });
    elsewhere.finish().exits(0);
}

#[test]
fn results_go_to_standard_output_and_progress_to_standard_error() {
    let sandbox = Sandbox::new();
    let plain = sandbox
        .run("run live.toml --virtual")
        .exits(0)
        .prints("PASSED")
        .complains("bots");
    assert!(!(plain.stdout + &plain.stderr).contains('\x1b'));

    let quiet = sandbox
        .run("run live.toml --virtual --quiet --json --out run")
        .exits(0);
    assert_eq!(quiet.stderr, "");
    assert_eq!(quiet.stdout, sandbox.read("run/summary.json"));
}

#[test]
fn a_stored_run_renders_again() {
    let sandbox = Sandbox::new();
    let first = summary(&sandbox, "run", "--bots 4 --duration 1s --name '<b>mine'");
    sandbox.run("report run --out again").exits(0);
    assert_eq!(sandbox.summary("again"), first);
    let page = sandbox.read("again/report.html");
    assert!(page.contains("&lt;b&gt;mine") && !page.contains("<b>mine"));
    assert!(sandbox.read("again/histograms.hlog").contains("Tag=rtt,"));
}
