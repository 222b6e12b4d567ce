//! Findings about a proxy's clients and its target.

use lagswarm_metrics::names::{
    CLIENTS_ADMITTED, CLIENTS_ANSWERED, CLIENTS_IGNORED, FLOOD_DROPPED, LOCAL_FAILURES,
    OVER_CLIENT_LIMIT, TARGET_LOST, TARGET_UNREACHED,
};

use super::connections::causes;
use super::evidence::Evidence;
use super::finding::Findings;
use super::outcome::FailureSource;
use crate::format::counted;

pub(super) fn judge(run: Evidence<'_>, findings: &mut Findings) {
    if !run.info.is_proxy {
        return;
    }
    let totals = run.totals;
    let clients = |counter| counted(totals.counter(counter), "client");
    let causes = |family| causes(totals, family, &totals.overall.family(family));
    let has = |counter| totals.counter(counter) > 0;
    if !has(CLIENTS_ADMITTED) {
        let advice = "point the game's client at the address of --listen, not at the server";
        return findings.fail(FailureSource::Setup, "no client came to the proxy", advice);
    }
    if !has(CLIENTS_ANSWERED) && !has(LOCAL_FAILURES) {
        let target = run.info.target.as_deref().unwrap_or("the target");
        let text = format!("{target} never answered{}", causes(TARGET_UNREACHED));
        let advice = "check that the server listens there, and that a client can join it directly";
        return findings.fail(FailureSource::Setup, text, advice);
    }
    if totals.measured_us == 0 && run.completed {
        let text = "nothing was measured, because the proxy was stopped in its ramp";
        findings.fail(FailureSource::Setup, text, "use a shorter --ramp");
    }
    if has(TARGET_LOST) {
        findings.fail(
            FailureSource::Server,
            format!(
                "after the server had answered, clients could not reach it{}",
                causes(TARGET_LOST)
            ),
            "look in the server's log for a crash or a restart; end the proxy before the server",
        );
    }
    if has(TARGET_UNREACHED) {
        let (clients, causes) = (clients(TARGET_UNREACHED), causes(TARGET_UNREACHED));
        let text = format!("{clients} came before the server could be reached{causes}");
        findings.note(text, "start the server first, or let [launch] start it");
    }
    if has(CLIENTS_IGNORED) {
        findings.warn(
            format!("{} kept sending for 3 s without a packet from the server", clients(CLIENTS_IGNORED)),
            "if the protocol should have answered, look for a stall; --threshold 'clients_ignored == 0' fails such a run",
        );
    }
    if has(OVER_CLIENT_LIMIT) {
        let attempts = counted(totals.counter(OVER_CLIENT_LIMIT), "attempt");
        findings.warn(
            format!("the proxy was full, and turned away {attempts} of new clients"),
            "raise --max-clients, or lower --idle-timeout so that those who left make room",
        );
    }
    if has(FLOOD_DROPPED) {
        let datagrams = counted(totals.counter(FLOOD_DROPPED), "datagram");
        findings.warn(
            format!("the proxy dropped {datagrams} as a flood, which is loss on top of the profile's"),
            "one client may have 10,000 packets a second and 1 MiB in flight, each way, and clients that the server never answers share one such rate; look for a loop that sends without pause",
        );
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{DETAILS, SERVER, Second, assert_has, info, judge, second};
    use crate::{Report, RunInfo, RunOutcome, html, render};

    fn judge_proxy(threshold: &str, change: impl Fn(Second, u64) -> Second) -> Report {
        let words = |text: &str| text.split(' ').map(String::from).collect();
        let info = RunInfo {
            is_proxy: true,
            is_udp: true,
            stages: Vec::new(),
            metrics: words("server_packet_gap delivered_packet_gap generator_lag link_delay"),
            counters: words("clients_admitted bytes_sent bytes_received messages_sent"),
            scenario: String::new(),
            ..info(&[threshold])
        };
        let seconds = (0..8).map(|index| {
            let blank = second(index).with(|it| it.profiles.clear());
            let joins = if index == 0 { 10 } else { 0 };
            let busy = (blank.count("4g", "clients_admitted", joins))
                .count("4g", "clients_answered", joins)
                .count("4g", "bytes_sent", 9000)
                .count("4g", "messages_sent", 300)
                .count("4g", "sizes_sent.to_32", 300)
                .sample("4g", "link_delay", 53.0, 200)
                .sample("4g", "generator_lag", 0.2, 500)
                .sample("4g", "server_packet_gap", 50.0, 200);
            change(busy, index)
        });
        judge(info, seconds)
    }

    #[test]
    fn blames_whom_it_should_and_never_speaks_of_bots_or_shots() {
        use RunOutcome::{Failed, Invalid, Passed};
        type Change = fn(Second, u64) -> Second;
        let gap = "server_packet_gap.max < 100ms";
        fn stall(run: Second, index: u64) -> Second {
            run.sample(
                "4g",
                "server_packet_gap",
                if index == 4 { 400.0 } else { 50.0 },
                10,
            )
        }
        let cases: [(&str, Change, _, _); 11] = [
            (gap, |run, _| run, Passed, "10  at most 10 at once"),
            (gap, stall, Failed, "failed: 400 ms"),
            (
                gap,
                |run, index| {
                    let lag = if index == 4 { 400.0 } else { 0.2 };
                    stall(run, index).sample("4g", "generator_lag", lag, 10)
                },
                Invalid,
                "the proxy ran up to 400 ms late",
            ),
            (
                gap,
                |run, _| run.sample("4g", "generator_lag", 40.0, 500),
                Invalid,
                "the proxy could not keep up",
            ),
            (
                gap,
                |run, _| run.with(|it| it.profiles.clear()),
                Invalid,
                "no client came",
            ),
            (
                gap,
                |run, _| run.count("4g", "clients_answered", 0),
                Invalid,
                "never answered",
            ),
            (
                gap,
                |run, _| run.count("4g", "target_lost.refused", 1),
                Failed,
                "8 refused",
            ),
            (
                gap,
                |run, _| run.count("4g", "local_failures.open_files", 1),
                Invalid,
                "ulimit",
            ),
            (
                gap,
                |run, _| run.count("4g", "kernel_dropped", 1),
                Passed,
                "the proxy's kernel",
            ),
            ("tick.p99 < 1ms", |run, _| run, Failed, "no telemetry"),
            (
                gap,
                |run, _| {
                    run.count(SERVER, "ticks", 30)
                        .sample(SERVER, "tick", 30.0, 30)
                },
                Failed,
                "with 10 clients: the server ticked at 30 Hz",
            ),
        ];
        for (threshold, change, verdict, expected) in cases {
            let report = judge_proxy(threshold, change);
            let terminal = report.terminal(DETAILS);
            assert_eq!(report.verdict(), verdict, "{terminal}");
            assert_has(&terminal, expected);
            let (page, junit) = (html::run_page(&report), render::junit::xml(&report));
            let all = [terminal, page, junit, render::markdown::summary(&report)].concat();
            let all = all.to_lowercase();
            // The style sheet is that of every page.
            let (head, rest) = all.split_once("<style").unwrap();
            let text = [head, rest.split_once("</style>").unwrap().1].concat();
            let words: Vec<_> = text.split(|c: char| !c.is_alphabetic()).collect();
            for word in [
                "bot",
                "bots",
                "shot",
                "shots",
                "swarm",
                "rewind",
                "websocket",
            ] {
                assert!(!words.contains(&word), "{expected}: {word}");
            }
        }
    }
}
