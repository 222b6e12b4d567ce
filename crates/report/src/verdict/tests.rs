use lagswarm_metrics::RunPhase;

use super::outcome::RunOutcome::{Failed, Invalid, Passed};
use crate::testing::{SERVER, Second, assert_has, info, judge, second};

fn nobody_joined() -> Second {
    second(0).count("lan", "bots_joined", 0)
}

#[test]
fn each_fault_has_its_verdict_and_its_reason() {
    let lag = |millis| second(0).sample("lan", "generator_lag", millis, 100);
    let reset = second(0)
        .count("4g", "bots_dropped", 2)
        .count("4g", "disconnects.reset", 2)
        .with(|i| i.causes = [("disconnects.reset".into(), "peer reset".into())].into());
    for (second, verdict, said) in [
        (lag(4.0), Passed, ""),
        (
            second(0).count("lan", "requests_timed_out.move", 3),
            Passed,
            "3 requests timed out",
        ),
        (lag(6.0), Passed, "the swarm ran late"),
        (lag(26.0), Invalid, "generator_lag p99 is 26.0 ms, over 25"),
        (
            lag(26.0).count("lan", "bots_dropped", 1),
            Invalid,
            "the server dropped 1 bot",
        ),
        (reset, Failed, "dropped 2 bots: 2 reset (peer reset)"),
        (
            nobody_joined().count("lan", "bots_ignored", 10),
            Failed,
            "ignored 10 bots",
        ),
        (
            nobody_joined().count("lan", "connect_failures.rejected", 10),
            Failed,
            "turned away 10",
        ),
        (
            nobody_joined().count("lan", "connect_failures.refused", 10),
            Invalid,
            "could not be reached",
        ),
        (
            second(0).count("lan", "connect_failures.refused", 1),
            Failed,
            "turned away 1 connection",
        ),
        (
            second(0).count("lan", "local_failures.ports", 1),
            Invalid,
            "not the server",
        ),
        (nobody_joined(), Invalid, "nothing was measured"),
        (
            second(0).during(RunPhase::Ramp),
            Invalid,
            "nothing was measured",
        ),
        (
            second(0)
                .during(RunPhase::Ramp)
                .count("lan", "bots_dropped", 10),
            Failed,
            "dropped 10",
        ),
        (
            second(0)
                .sample("lan", "rtt", 9000.0, 9)
                .count(SERVER, "ticks", 10)
                .count(SERVER, "tick_overruns", 5),
            Passed,
            "50.0% of ticks overran",
        ),
        (
            second(0)
                .count("lan", "shots_fired", 5)
                .count("lan", "shots_answered", 4),
            Passed,
            "but 4 are accounted for",
        ),
    ] {
        let report = judge(info(&[]), [second]);
        let reasons = report.reasons().iter().map(|reason| &reason.text);
        let all: String = reasons.cloned().chain(report.warnings()).collect();
        assert_eq!(
            (report.verdict(), all.is_empty()),
            (verdict, said.is_empty()),
            "{all}"
        );
        assert_has(&all, said);
    }
}

#[test]
fn lag_in_the_ramp_spoils_only_a_verdict_on_joining() {
    for (threshold, verdict) in [
        ("join_time.max < 2s", Passed),
        ("generator_lag.max < 1ms", Failed),
        ("join_time.max < 1s", Invalid),
        ("join_time.max < 100ms", Failed),
        ("join_time.count < 5", Failed),
    ] {
        let ramp = second(0)
            .during(RunPhase::Ramp)
            .sample("lan", "generator_lag", 900.0, 100)
            .sample("lan", "join_time", 1100.0, 10);
        let measured = second(1).sample("lan", "generator_lag", 2.0, 1);
        let report = judge(info(&[threshold]), [ramp, measured]);
        assert_eq!(report.verdict(), verdict, "{threshold}");
        let reported = format!("{:?}{:?}", report.reasons(), report.warnings());
        assert_has(&reported, "late in the ramp");
    }
}
