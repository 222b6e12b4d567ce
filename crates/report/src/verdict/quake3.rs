//! Findings about what the OpenArena bots lacked: the right map, or anything to fire.

use lagswarm_metrics::names::{BOTS_JOINED, DISCONNECTS, MAPS_UNKNOWN, SHOTS_FIRED};

use super::evidence::Evidence;
use super::finding::{Findings, Severity};

const WITHOUT_WALLS: &str = "so walls may explain mismatches: they count as `unverified`, and not \
                             in `mismatch_rate`";

pub(super) fn is_played(run: Evidence<'_>) -> bool {
    run.info.counters.iter().any(|it| it == MAPS_UNKNOWN)
}

pub(super) fn judge(run: Evidence<'_>, findings: &mut Findings) {
    let totals = run.totals;
    if !is_played(run) || totals.counter(BOTS_JOINED) == 0 {
        return;
    }
    let scenario: toml::Table = run.info.scenario.parse().unwrap_or_default();
    let map = scenario.get("driver").and_then(|table| table.get("map"));
    if totals.counter(SHOTS_FIRED) == 0 {
        // A run that broke down has a finding for that already.
        if run.completed && totals.counter(DISCONNECTS) == 0 {
            findings.warn(
                "no bot fired, so no hit was tested",
                "give everyone the railgun with `+set g_instantgib 1`, and play at least 2 bots for \
                 a few seconds; --dry-run says why a bot holds fire",
            );
        }
    } else if totals.counter(MAPS_UNKNOWN) > 0 {
        let why = totals.causes.get(MAPS_UNKNOWN).map_or("", String::as_str);
        findings.warn(
            format!("{why}; bots played it without a map, {WITHOUT_WALLS}"),
            "give `driver.map` the server's own file, and keep the server on it with `fraglimit 0` \
             and `timelimit 0`; for a file that was renamed, set `driver.map_name`",
        );
    } else if map.is_none() {
        // Such a threshold cannot fail.
        let severity = match run.info.thresholds.iter().any(|it| it.contains("mismatch")) {
            true => Severity::Warning,
            false => Severity::Note,
        };
        findings.add(
            severity,
            format!("bots had no map, {WITHOUT_WALLS}"),
            "set `driver.map` to the `.bsp` file that the server plays".into(),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::RunInfo;
    use crate::testing::{Second, assert_has, info, judge, second};

    const WITH_MAP: &str = "driver.map = 'room.bsp'";

    fn findings(scenario: &str, threshold: &str, second: Second) -> Vec<(Severity, String)> {
        let mut info = RunInfo {
            scenario: scenario.into(),
            ..info(&[threshold])
        };
        info.counters.push(MAPS_UNKNOWN.into());
        let report = judge(info, [second]);
        let findings = report.findings().iter();
        findings.map(|it| (it.severity, it.text.clone())).collect()
    }

    fn fired() -> Second {
        let counters = [
            "shots_fired",
            "shots_answered",
            "shots_seen_hit",
            "shots_confirmed",
        ];
        (counters.iter()).fold(second(0), |second, name| second.count("lan", name, 100))
    }

    #[test]
    fn a_run_without_the_right_map_says_so() {
        let (harmless, empty) = ("bots_dropped == 0", "mismatch_rate <= 1%");
        assert_eq!(findings(WITH_MAP, empty, fired()), []);
        for (scenario, threshold, second, severity) in [
            ("", harmless, fired(), Severity::Note),
            ("", empty, fired(), Severity::Warning),
            (
                WITH_MAP,
                harmless,
                fired().count("lan", MAPS_UNKNOWN, 1),
                Severity::Warning,
            ),
        ] {
            let found = findings(scenario, threshold, second);
            assert_eq!((found.len(), found[0].0), (1, severity));
            assert_has(&found[0].1, "walls may explain mismatches");
        }
    }

    #[test]
    fn bots_that_never_fire_are_a_warning() {
        let found = findings(WITH_MAP, "bots_dropped == 0", second(0));
        assert_has(&found[0].1, "no bot fired");
    }
}
