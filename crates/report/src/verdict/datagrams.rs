//! Findings about lost datagrams, and where they were lost.

use lagswarm_metrics::catalogue::member;
use lagswarm_metrics::names::{
    BOTS_JOINED, ENET_DISCARDED, ENET_UNREADABLE, KERNEL_DROPPED, LINK_DROPPED, LINK_REORDERED,
    LOCAL_FAILURES, REPLIES_DROPPED, REQUESTS_DROPPED, REQUESTS_IN_SILENCE, REQUESTS_SENT,
    SERVER_KERNEL_DROPPED, SESSIONS_SILENT, SNAPSHOTS_EXPECTED, SNAPSHOTS_LOST,
};
use lagswarm_metrics::saturating_sum;

use super::evidence::Evidence;
use super::finding::Findings;
use crate::analysis::lateness::LateSeconds;
use crate::analysis::totals::RunTotals;
use crate::format::{count, counted, percent};

/// Fewer unexplained losses than this, or than one in a hundred, are not worth a warning.
const NOTABLE_LOST_SNAPSHOTS: u64 = 10;

pub(super) fn judge(run: Evidence<'_>, dropping: &LateSeconds, findings: &mut Findings) {
    let (totals, words) = (run.totals, run.info.words());
    let sum = |names: &[&str]| saturating_sum(names.iter().map(|name| totals.counter(name)));
    if !dropping.is_empty() {
        let dropping = dropping.describe(words);
        let text = format!("{dropping}, which is loss on top of the profile's");
        findings.warn(text, words.to_stop_drops);
    }
    if let drops @ 1.. = totals.counter(SERVER_KERNEL_DROPPED) {
        let datagrams = counted(drops, "datagram");
        findings.warn(
            format!("the server's kernel dropped {datagrams} that the server did not read in time"),
            "raise `net.core.rmem_max` on the server's machine, or give the server more threads",
        );
    }
    let lost = totals.counter(SNAPSHOTS_LOST);
    let explained = sum(&[LINK_DROPPED, LINK_REORDERED, KERNEL_DROPPED]);
    let notable = NOTABLE_LOST_SNAPSHOTS.max(totals.counter(SNAPSHOTS_EXPECTED) / 100);
    if lost.saturating_sub(explained) >= notable {
        let (lost, explained) = (counted(lost, "snapshot"), count(explained));
        findings.warn(
            format!("{lost} were lost, but this machine explains at most {explained}; the real network or a kernel lost the others"),
            "look for drops on the way with `nstat -a` and `ip -s link`, on both machines",
        );
    }
    if let dropped @ 1.. = sum(&[REQUESTS_DROPPED, REPLIES_DROPPED]) {
        let share = percent(dropped as f64 / totals.counter(REQUESTS_SENT).max(dropped) as f64);
        let cause = match totals.counter(ENET_DISCARDED) {
            0 => "the emulated link dropped",
            _ => "the emulated link dropped, or ENet discarded,",
        };
        findings.note(
            format!("for {share} of the requests, {cause} the request or its reply"),
            "that is the profile's loss, so latencies and thresholds leave them out",
        );
    }
    // If bots failed over it, their finding has said so.
    if let unreadable @ 1.. = totals.counter(ENET_UNREADABLE)
        && totals.counter(BOTS_JOINED) > 0
        && totals.counter(&member(LOCAL_FAILURES, "compression")) == 0
    {
        let datagrams = counted(unreadable, "datagram");
        let cause = totals
            .causes
            .get(ENET_UNREADABLE)
            .map(|it| format!(": {it}"));
        findings.warn(
            format!(
                "bots could not read {datagrams}{}",
                cause.unwrap_or_default()
            ),
            "check that `connection.checksum` and `connection.compression` are as on the server",
        );
    }
}

/// Whether the kernel dropped enough to account for all that silent sessions waited for.
pub(super) fn kernel_explains_silence(totals: &RunTotals) -> bool {
    let missing = (totals.counter(REQUESTS_IN_SILENCE)).max(totals.counter(SESSIONS_SILENT));
    (1..=totals.counter(KERNEL_DROPPED)).contains(&missing)
}

#[cfg(test)]
mod tests {
    use crate::testing::{DETAILS, SERVER, assert_has, info, judge, second};
    use crate::{RunComparison, RunInfo, RunOutcome};

    #[test]
    fn the_kernel_s_drops_excuse_only_what_they_can_explain() {
        use RunOutcome::{Failed, Invalid, Passed};
        for (slow_second, unanswered, silent, verdict) in [
            (99, 0, 0, Passed),
            (1, 0, 0, Invalid),
            (6, 0, 0, Failed),
            (99, 50, 0, Invalid),
            (99, 51, 0, Failed),
            (99, 0, 50, Invalid),
            (99, 0, 51, Failed),
        ] {
            let seconds = (0..8).map(|index| {
                let at = |when, total: u64| if index == when { total } else { 0 };
                let millis = if index == slow_second { 900.0 } else { 20.0 };
                (second(index).sample("lan", "rtt", millis, 100))
                    .count("lan", "kernel_dropped", at(1, 50))
                    .count("lan", "unanswered.rtt", at(7, unanswered))
                    .count("lan", "snapshots", 100)
                    .count("lan", "sessions_silent.snapshot_gap", at(7, silent))
            });
            let report = judge(info(&["rtt.max < 100ms"]), seconds);
            assert_eq!(report.verdict(), verdict, "{:?}", report.findings());
            assert_has(&report.warnings().concat(), "kernel dropped 50 datagrams");
            if verdict == Invalid {
                assert_has(&report.reasons()[0].advice, "net.core.rmem_max");
            }
        }
    }

    #[test]
    fn a_local_loss_does_not_outweigh_a_failure_of_the_server() {
        for cause in ["local_failures.link_loss", "local_failures.kernel_drops"] {
            for (ignored, verdict) in [(0, RunOutcome::Invalid), (3, RunOutcome::Failed)] {
                let run = second(0)
                    .count("lan", cause, 1)
                    .count("lan", "bots_ignored", ignored);
                assert_eq!(judge(info(&[]), [run]).verdict(), verdict);
            }
        }
    }

    #[test]
    fn losses_beyond_this_machine_are_warnings() {
        let warnings = |who, counter, total| {
            let run = second(0).count("lan", "link_dropped", 100);
            judge(info(&[]), [run.count(who, counter, total)])
                .warnings()
                .concat()
        };
        assert_eq!(warnings("lan", "snapshots_lost", 100), "");
        assert_has(&warnings("lan", "snapshots_lost", 300), "the real network");
        assert_has(
            &warnings(SERVER, "server_kernel_dropped", 5),
            "server's kernel dropped 5",
        );
    }

    #[test]
    fn only_a_udp_run_shows_its_datagrams() {
        let [websocket, udp] = [false, true].map(|is_udp| {
            let run = (second(0).count("4g", "link_dropped", 20))
                .count("4g", "messages_sent", 150)
                .count("4g", "messages_received", 50);
            judge(
                RunInfo {
                    is_udp,
                    ..info(&[])
                },
                [run],
            )
        });
        assert!(!websocket.terminal(DETAILS).contains("UDP"));
        assert_has(&udp.terminal(DETAILS), "10.0%  dropped, ");
        assert_has(&udp.terminal(DETAILS), "UDP datagrams");
        let compared = RunComparison::new(websocket, udp, &[]).unwrap();
        assert_has(&compared.warnings().concat(), "differ in transport");
    }
}
