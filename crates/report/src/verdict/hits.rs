//! Findings about shots: whether they registered, and whether the server kept the rules.

use lagswarm_metrics::Measurements;
use lagswarm_metrics::names::{
    BOTS_JOINED, HONEST_REFUSED, LINK_DELAY, RULE_BREAKS_ACCEPTED, RULE_BREAKS_SENT, SHOTS_DENIED,
    SHOTS_FIRED, SHOTS_UNCHECKED,
};

use super::evidence::Evidence;
use super::finding::Findings;
use super::outcome::FailureSource;
use super::quake3;
use super::rewind_error::{self, RewindError};
use crate::analysis::audit::AuditCounts;
use crate::analysis::offset::NoOffset;
use crate::format::{count, counted, percent};

const MISMATCH: &str = "mismatch";
const NOTABLE_MISMATCH_RATE: f64 = 0.01;
/// A smaller offset explains few mismatches.
const RIGHT_OFFSET_MS: f64 = 5.0;
const NOTABLE_DENIAL_RATE: f64 = 0.1;
/// A share of fewer shots than this may be chance.
const FEWEST_SHOTS: u64 = 10;
/// Servers do not make up for a link that is this slow one time in ten.
const SLOW_LINK_NS: f64 = 250e6;
const MAX_PROFILES_NAMED: usize = 3;
/// Every game with latency has these denials.
const ORDINARY: [&str; 2] = ["stale", "shooter_dead"];

/// Causes of denial: the name, whether a slow link explains it, what it means, and what to try.
const DENIALS: [(&str, bool, &str, &str); 8] = [
    (
        "too_old",
        true,
        "reached back too far",
        "raise the server's rewind limit (--max-rewind) above the round trip plus --interpolation, \
         or lower --interpolation",
    ),
    (
        "high_ping",
        true,
        "were not rewound",
        "raise the server's ping limit (--high-ping) above these players' round trip, if their \
         hits should count",
    ),
    (
        "late",
        true,
        "came too late or in a burst",
        "look for stalls in the link or the server; to allow for them, raise `server.slack`",
    ),
    (
        "displaced",
        true,
        "started too far from a pushed shooter",
        "lower the weapon's `push`, as in `server.launcher.push`",
    ),
    (
        "not_in_progress",
        false,
        "came after the match had ended",
        "raise `server.play`, so that fewer shots cross the end of a match",
    ),
    (
        "wrong_weapon",
        false,
        "named a weapon that the player no longer held",
        "check that the server runs pick-ups and shots in the order of their numbers",
    ),
    (
        "future",
        false,
        "named a moment that the server had not reached",
        "check that the server's pongs and its ticks follow the same clock",
    ),
    (
        "unverified",
        false,
        "missed, perhaps at a wall that the bots do not know",
        "give the driver the level's walls, so that it can tell these from mismatches",
    ),
];

pub(super) fn judge(run: Evidence<'_>, findings: &mut Findings) {
    let audit = AuditCounts::of(&run.totals.overall, None);
    let scenario = run.info.scenario.parse().unwrap_or_default();
    judge_activity(run, &audit, &scenario, findings);
    let error = rewind_error::diagnose(run);
    if audit.denied_as(MISMATCH) > 0 {
        judge_mismatches(run, &audit, &scenario, error, findings);
    } else if let Some(RewindError { text, advice }) = error {
        findings.warn(text, advice);
    }
    if run.totals.rewind_offset() == Err(NoOffset::Motionless) {
        findings.note(
            format!(
                "the shots cannot tell whether the rewind is right: {}",
                NoOffset::Motionless.why()
            ),
            "make the bots move across each other's line of fire",
        );
    }
    for (cause, _) in run.totals.overall.family(SHOTS_DENIED) {
        if cause != MISMATCH && !ORDINARY.contains(&cause) {
            judge_denials(run, &audit, cause, findings);
        }
    }
    let unchecked = run.totals.share(SHOTS_UNCHECKED, SHOTS_FIRED);
    if let Some(share) = unchecked.filter(|&share| share >= NOTABLE_DENIAL_RATE) {
        findings.warn(
            format!("{} of the shots were not checked, because the screen was empty or late, or the swarm was", percent(share)),
            "look at `generator_lag` and `snapshot_gap`; a Rust driver must give the audit two snapshots before it fires",
        );
    }
    if run.completed && audit.accounted() > 0 && audit.accounted() != audit.fired {
        let (fired, accounted) = (count(audit.fired), count(audit.accounted()));
        findings.warn(
            format!("{fired} shots were fired, but {accounted} are accounted for"),
            "the driver must count each shot as answered, unclaimed, lost or in flight; until \
             then, do not trust the audit's shares",
        );
    }
    for (counter, what, advice) in [
        (
            HONEST_REFUSED,
            "honest shots were refused as rule breaks",
            "see the denials by cause; for `backdated`, raise `server.slack` to 150ms or more",
        ),
        (
            RULE_BREAKS_ACCEPTED,
            "rule-breaking shots were accepted",
            "make the server check each shot's origin, age, number and cooldown; \
             `rule_breaks_refused` shows which checks work",
        ),
    ] {
        if let times @ 1.. = run.totals.counter(counter) {
            findings.warn(format!("{} {what}", count(times)), advice);
        }
    }
}

fn setting<'a>(scenario: &'a toml::Table, table: &str, key: &str) -> Option<&'a toml::Value> {
    scenario.get(table)?.get(key)
}

/// Warns of shooters that gave the audit nothing to check.
fn judge_activity(
    run: Evidence<'_>,
    audit: &AuditCounts,
    scenario: &toml::Table,
    findings: &mut Findings,
) {
    let behaviours = setting(scenario, "shooter", "behaviours").and_then(toml::Value::as_array);
    let mut behaviours = behaviours
        .into_iter()
        .flatten()
        .filter_map(|it| it.as_str());
    let should_hit = run.info.counters.iter().any(|name| name == SHOTS_FIRED)
        && behaviours.any(|it| !it.starts_with("idle") && !it.starts_with("rule-breaker"));
    // A run that broke down has a finding for that already.
    let has_broken_down = findings.sources().any(|it| it != FailureSource::Threshold);
    if !should_hit || !run.completed || has_broken_down || audit.seen_hit > 0 {
        return;
    }
    let bots = counted(run.totals.counter(BOTS_JOINED), "bot");
    match (audit.fired).saturating_sub(run.totals.counter(RULE_BREAKS_SENT)) {
        0 => findings.warn(
            format!("{bots} joined but none fired, so no hit was tested"),
            "run for longer than `server.warmup` with --duration, and with at least 2 --bots",
        ),
        fired => findings.warn(
            format!(
                "shooters fired {} but saw no hit, so none was tested",
                counted(fired, "shot")
            ),
            "run for longer with --duration, lower `shooter.aim_error_degrees`, or raise the \
             weapon's `range`",
        ),
    }
}

/// A rewind's `error` causes mismatches, so the two make one finding.
fn judge_mismatches(
    run: Evidence<'_>,
    audit: &AuditCounts,
    scenario: &toml::Table,
    error: Option<RewindError>,
    findings: &mut Findings,
) {
    let is_notable = |audit: &AuditCounts| share(audit, MISMATCH) >= NOTABLE_MISMATCH_RATE;
    let profiles = affected(run, MISMATCH, is_notable);
    let kinds = audit.mismatched.map_or(String::new(), |it| {
        let [victim, hitbox] = [it.victim, it.hitbox].map(count);
        format!(": {victim} hit another player or nobody, and {hitbox} another box")
    });
    let text = format!(
        "the server disagreed with {} of the {} that shooters saw{kinds}{}",
        percent(share(audit, MISMATCH)),
        counted(audit.seen_hit, "hit"),
        for_whom(run, &profiles)
    );
    let own = |key| setting(scenario, "server", key).filter(|_| run.info.target.is_none());
    let word = |key| own(key).and_then(toml::Value::as_str);
    let number = |key| own(key).and_then(toml::Value::as_integer);
    let is_other_method = word("rewind").is_some_and(|method| method != "view");
    let advice = if is_other_method {
        "try --rewind view, which judges each shot at the moment that was on the shooter's screen"
    } else if word("which_box") == Some("head-first") {
        "try --which-box nearest: shooters see the nearest box, and not the head behind it"
    } else if number("match_size") > number("snapshot_players").map(|most| most.saturating_add(1)) {
        "raise `server.snapshot_players`: a player who is left out of a snapshot can be in the way"
    } else if quake3::is_played(run) {
        "see them in the shot inspector in report.html; bots do not know curved walls, doors or \
         platforms, and those stop shots too"
    } else {
        "rewind to the moment on the shooter's screen, interpolation included; the shot inspector \
         in report.html draws both poses"
    };
    if let Some(error) = error {
        let advice = if is_other_method {
            advice
        } else {
            &error.advice
        };
        findings.warn(format!("{}; {text}", error.text), advice);
    } else if is_notable(audit) || !profiles.is_empty() {
        let timing = match run.totals.rewind_offset() {
            Ok(offset) if offset.ms.abs() < RIGHT_OFFSET_MS => {
                "; the rewind's moment is right on average".into()
            }
            Ok(offset) => format!("; the rewind's offset is {:.0} ms on average", offset.ms),
            Err(NoOffset::NotRetraced | NoOffset::Motionless) => String::new(),
            Err(none) => format!("; the rewind's offset is unknown, since {}", none.why()),
        };
        findings.warn(text + &timing, advice);
    } else {
        findings.note(text, advice);
    }
}

fn judge_denials(run: Evidence<'_>, audit: &AuditCounts, cause: &str, findings: &mut Findings) {
    let is_notable = |own: &AuditCounts| {
        share(own, cause) >= NOTABLE_DENIAL_RATE
            && (own.denied_as(cause) >= FEWEST_SHOTS || audit.confirmed == 0)
    };
    let profiles = affected(run, cause, is_notable);
    let (is_of_slow_links, what, advice) = match DENIALS.iter().find(|known| known.0 == cause) {
        _ if profiles.is_empty() && !is_notable(audit) => return,
        Some(&(_, is_of_slow_links, what, advice)) => (is_of_slow_links, what, advice),
        // The other refusals are for rule breaks, and have their own finding.
        None if run.totals.counter(HONEST_REFUSED) > 0 => return,
        None => (
            false,
            "were refused",
            "look up this reason in the server's log",
        ),
    };
    let lead = match audit.confirmed {
        0 => "no hit was confirmed: ",
        _ => "",
    };
    let text = format!(
        "{lead}{} of the {} that shooters saw {what} (`{cause}`){}",
        percent(share(audit, cause)),
        counted(audit.seen_hit, "hit"),
        for_whom(run, &profiles)
    );
    let are_slow = !profiles.is_empty() && profiles.iter().all(|profile| profile.is_slow);
    if is_of_slow_links && are_slow && audit.confirmed > 0 {
        findings.note(text, format!("that is usual on so slow a link; {advice}"));
    } else {
        findings.warn(text, advice);
    }
}

fn share(audit: &AuditCounts, cause: &str) -> f64 {
    audit.denied_as(cause) as f64 / audit.seen_hit.max(1) as f64
}

/// A profile that loses a notable share of its hits to one cause.
struct AffectedProfile<'a> {
    name: &'a str,
    share: f64,
    is_slow: bool,
}

/// The worst comes first.
fn affected<'a>(
    run: Evidence<'a>,
    cause: &str,
    is_notable: impl Fn(&AuditCounts) -> bool,
) -> Vec<AffectedProfile<'a>> {
    let assess = |(name, measured): (&'a String, &Measurements)| {
        let audit = AuditCounts::of(measured, None);
        let delay = measured
            .metric(LINK_DELAY)
            .and_then(|it| it.percentile(90.0));
        is_notable(&audit).then(|| AffectedProfile {
            name,
            share: share(&audit, cause),
            is_slow: delay > Some(SLOW_LINK_NS),
        })
    };
    let profiles = run.totals.by_source.profiles.iter();
    let mut profiles: Vec<_> = profiles.filter_map(assess).collect();
    profiles.sort_by(|a, b| b.share.total_cmp(&a.share));
    profiles
}

/// `; 80.0% on geo, 12.0% on bad`. A run's only profile needs no figure of its own.
fn for_whom(run: Evidence<'_>, profiles: &[AffectedProfile<'_>]) -> String {
    let named = profiles.iter().take(MAX_PROFILES_NAMED);
    let named = named.map(|it| format!("{} on {}", percent(it.share), it.name));
    let named = named.collect::<Vec<_>>().join(", ");
    match profiles {
        [] => String::new(),
        [only] if run.totals.by_source.profiles.len() == 1 => format!(", on {}", only.name),
        _ if profiles.len() <= MAX_PROFILES_NAMED => format!("; {named}"),
        _ => format!(
            "; {named}, and {}",
            counted((profiles.len() - MAX_PROFILES_NAMED) as u64, "more profile")
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::super::finding::Severity::{self, Note, Warning};
    use crate::RunInfo;
    use crate::testing::{Second, assert_has, info, judge, second};

    const SHOOTERS: &str = "shooter.behaviours = ['idle', 'camper:2']";

    /// `lan` sees 1,000 hits and has them confirmed. `4g` sees 100, and loses some to one cause.
    fn denied(cause: &str, shots: u64, link_ms: f64) -> Second {
        second(0)
            .count("lan", "shots_seen_hit", 1000)
            .count("lan", "shots_confirmed", 1000)
            .count("4g", "shots_seen_hit", 100)
            .count("4g", "shots_confirmed", 100 - shots)
            .count("4g", &format!("shots_denied.{cause}"), shots)
            .sample("4g", "link_delay", link_ms, 10)
    }

    /// The only finding about hits, with its advice.
    fn finding(scenario: &str, second: Second) -> Option<(Severity, String)> {
        let info = RunInfo {
            scenario: scenario.into(),
            ..info(&["bots_dropped == 0"])
        };
        let report = judge(info, [second]);
        assert_eq!(report.exit_code(), 0);
        assert!(report.findings().len() <= 1, "{:?}", report.findings());
        let found = report.findings().first()?;
        Some((found.severity, format!("{} | {}", found.text, found.advice)))
    }

    #[test]
    fn one_profiles_denials_warn_unless_its_link_explains_them() {
        for (cause, shots, link_ms, severity, advice) in [
            ("too_old", 60, 50.0, Warning, "--max-rewind"),
            ("high_ping", 60, 50.0, Warning, "--high-ping"),
            ("high_ping", 60, 630.0, Note, "--high-ping"),
            ("late", 10, 50.0, Warning, "server.slack"),
            ("not_in_progress", 60, 630.0, Warning, "server.play"),
            ("banned", 60, 50.0, Warning, "server's log"),
        ] {
            let found = finding(SHOOTERS, denied(cause, shots, link_ms)).unwrap();
            assert_eq!(found.0, severity, "{}", found.1);
            assert_has(&found.1, &format!("(`{cause}`); {shots}.0% on 4g |"));
            assert_has(&found.1, advice);
        }
        for (cause, shots) in [("stale", 90), ("shooter_dead", 90), ("too_old", 9)] {
            assert_eq!(finding(SHOOTERS, denied(cause, shots, 50.0)), None);
        }
        let backdated = denied("backdated", 60, 50.0).count("4g", "honest_refused", 60);
        assert_has(&finding(SHOOTERS, backdated).unwrap().1, "60 honest shots");
    }

    #[test]
    fn mismatches_are_told_apart_only_where_they_were_counted_apart() {
        let whole = || denied("mismatch", 30, 50.0);
        let split = whole().count("4g", "shots_mismatched.victim", 10).count(
            "4g",
            "shots_mismatched.box",
            20,
        );
        let (severity, said) = finding("server.which_box = 'head-first'", split).unwrap();
        assert_eq!(severity, Warning);
        assert_has(
            &said,
            "10 hit another player or nobody, and 20 another box; 30.0% on 4g",
        );
        assert_has(&said, "--which-box nearest");
        let (_, said) = finding("server.rewind = 'off'", whole()).unwrap();
        assert_has(&said, "that shooters saw; 30.0% on 4g | try --rewind view");
    }

    #[test]
    fn shooters_that_test_no_hit_are_a_warning_unless_they_were_told_not_to() {
        let missed = || second(0).count("lan", "shots_fired", 40);
        assert_has(&finding(SHOOTERS, second(0)).unwrap().1, "none fired");
        assert_has(
            &finding(SHOOTERS, missed()).unwrap().1,
            "40 shots but saw no hit",
        );
        let harmless = "shooter.behaviours = ['idle:3', 'rule-breaker']";
        assert_eq!(finding(harmless, missed()), None);
    }
}
