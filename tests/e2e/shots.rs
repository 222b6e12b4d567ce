//! What the hit audit tells the user.

use crate::harness::{Sandbox, number};

const AUTOFIRE: &str = r#"
virtual = true
bots = 4
ramp = "0s"
duration = "62s"
profiles = ["lan"]
shooter = { behaviours = ["camper"], weapons = ["rifle"] }
[server]
health = 1000000
tick_rate = 100
play = "1h"
rifle = { cooldown = "70ms", magazine = 10000 }
"#;

#[test]
fn a_weapon_keeps_its_rate_between_packets() {
    let sandbox = Sandbox::new();
    sandbox.write("autofire.toml", AUTOFIRE);
    sandbox.run("run autofire.toml --out run").exits(0);
    let summary = sandbox.summary("run");
    let count = |name| number(&summary, &format!("/counters/{name}"));
    assert!((count("shots_fired") - 3428.0).abs() <= 8.0);
    assert!((count("inputs_sent") - 4.0 * 62.0 * 30.0).abs() <= 8.0);
    assert_eq!(count("honest_refused"), 0.0);
}

#[test]
fn mismatches_are_split_by_kind_and_only_warn() {
    let sandbox = Sandbox::new();
    sandbox
        .run("run --virtual --bots 32 --duration 5s --rewind half-rtt --out run")
        .exits(0);
    let summary = sandbox.summary("run");
    assert!(
        summary["warnings"]
            .to_string()
            .contains("another player or nobody")
    );
    for prefix in ["", "weapon.rifle."] {
        let [victim, hitbox, all] = ["mismatched.victim", "mismatched.box", "denied.mismatch"]
            .map(|name| number(&summary, &format!("/counters/{prefix}shots_{name}")));
        assert!(victim > 0.0 && hitbox > 0.0 && victim + hitbox == all);
    }
    assert!(sandbox.read("run/report.html").contains("mismatch: box"));
}

#[test]
fn a_run_in_which_no_hit_counts_says_so() {
    let sandbox = Sandbox::new();
    for (name, flags, said) in [
        (
            "old",
            "--bots 32 --interpolation 100ms --max-rewind 100ms",
            "no hit was confirmed",
        ),
        ("alone", "--bots 1", "none fired"),
    ] {
        let command = format!("run --virtual --duration 3s --out {name} {flags}");
        sandbox.run(&command).exits(0);
        assert!(sandbox.summary(name)["warnings"].to_string().contains(said));
    }
}
