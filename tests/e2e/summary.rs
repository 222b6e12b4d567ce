//! The summary gives the answer first, and `--details` gives the rest.

use crate::harness::Sandbox;

const RUN: &str = "run --virtual --bots 16 --duration 3s";

#[test]
fn the_summary_is_short_and_the_details_have_the_tables() {
    let sandbox = Sandbox::new();
    let short = sandbox
        .run(&format!("{RUN} --out run"))
        .exits(0)
        .prints("nothing was asked")
        .prints("rtt, ")
        .prints("over budget")
        .stdout;
    assert!(short.starts_with("PASSED"), "{short}");
    assert!(short.lines().count() <= 40, "{short}");
    assert!(!short.contains("Hit audit"), "{short}");
    assert_eq!(sandbox.run("report run").exits(0).stdout, short);
    for command in [RUN, "report run"] {
        let details = sandbox.run(&format!("{command} --details")).exits(0);
        details.prints("Hit audit").prints("p99.9");
    }
}

#[test]
fn mismatches_alone_exit_0_but_do_not_look_like_a_clean_pass() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&format!("{RUN} --rewind half-rtt --out run"));
    let run = run.exits(0).prints("PASSED WITH WARNINGS");
    let summary = sandbox.summary("run");
    assert_eq!(summary["verdict"], "passed");
    let worst = &summary["findings"][0];
    assert_eq!(worst["severity"], "warning");
    assert_eq!(worst["text"], summary["warnings"][0]);
    run.prints(worst["text"].as_str().unwrap())
        .prints(worst["advice"].as_str().unwrap());
    assert!(sandbox.read("run/summary.md").contains("**warning:**"));
    assert!(sandbox.read("run/junit.xml").contains("<skipped"));
}
