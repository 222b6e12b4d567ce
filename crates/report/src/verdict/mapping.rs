//! Findings about a `[driver.shooter]` table whose keys did not find what they should.

use lagswarm_metrics::catalogue::member;
use lagswarm_metrics::names::{
    BOTS_JOINED, REJOINS, SESSIONS_UNMAPPED, SHOTS_ANSWERED, SHOTS_CONFIRMED, SHOTS_DENIED,
    SHOTS_FIRED, SHOTS_SEEN_HIT, SHOTS_UNSEEN_HIT, SNAPSHOTS_UNMAPPED, VICTIMS_UNKNOWN,
};
use lagswarm_metrics::saturating_sum;

use super::evidence::Evidence;
use super::finding::Findings;
use super::outcome::FailureSource;
use crate::format::{count, counted};

/// A server may by chance deny every one of fewer hits than this.
const FEWEST_DENIALS: u64 = 10;
const ADVICE: &str = "compare the key with that message; --dry-run shows what the bots understand";
const VICTIM_ADVICE: &str = "`victim` must point at an id as the snapshots write it; if a value \
                             such as -1 means a miss, add hit = \"/victim != -1\"";

/// Returns false if the mapping is so wrong that the audit says nothing about the server.
pub(super) fn judge(run: Evidence<'_>, findings: &mut Findings) -> bool {
    if !run.info.counters.iter().any(|it| it == SNAPSHOTS_UNMAPPED) {
        return true;
    }
    let totals = run.totals;
    let cause = |counter: &str| totals.causes.get(counter).map_or("", String::as_str);
    let [fired, confirmed, unseen, unknown] = [
        SHOTS_FIRED,
        SHOTS_CONFIRMED,
        SHOTS_UNSEEN_HIT,
        VICTIMS_UNKNOWN,
    ]
    .map(|name| totals.counter(name));
    let sessions = saturating_sum([BOTS_JOINED, REJOINS].map(|name| totals.counter(name)));
    let mut keys = totals.overall.family(SESSIONS_UNMAPPED);
    // Where a game starts empty, `players` lacks something too, but the later key is the cause.
    keys.sort_by_key(|&(key, lacking)| (std::cmp::Reverse(lacking), key == "players"));
    for (key, lacking) in keys {
        let why = cause(&member(SESSIONS_UNMAPPED, key));
        let text = format!("`driver.shooter.{key}` {why}");
        let (is_fatal, advice) = match key {
            "victim" | "hit" => {
                let denials = totals.counter(&member(SHOTS_DENIED, "mismatch"));
                if confirmed > 0 || unseen > 0 || denials < FEWEST_DENIALS {
                    continue;
                }
                let advice = "no verdict had one, though bots saw hits: correct the key or, if it \
                              is right, see why the server denies every shot";
                (true, advice)
            }
            "time_unit" => {
                let advice = "correct `time` or `time_unit`; if they are right, the server's clock \
                              is not steady, as when an overloaded server counts ticks";
                (fired == 0, advice)
            }
            "verdicts" => (true, ADVICE),
            _ => (fired == 0 || lacking > sessions / 2, ADVICE),
        };
        if is_fatal {
            findings.fail(FailureSource::Scenario, text, advice);
            return false;
        }
        // A few sessions may be too short, or their networks too wild.
        if lacking > sessions / 10 {
            let (some, all) = (count(lacking), counted(sessions, "session"));
            findings.warn(format!("in {some} of {all}, {text}"), advice);
        }
    }
    if unknown > 0 {
        let text = format!(
            "in {}, `driver.shooter.victim` finds a player whom no snapshot has shown: {}",
            counted(unknown, "verdict"),
            cause(VICTIMS_UNKNOWN)
        );
        if confirmed == 0 || unknown > totals.counter(SHOTS_ANSWERED) / 10 {
            findings.fail(FailureSource::Scenario, text, VICTIM_ADVICE);
            return false;
        }
        findings.warn(text, VICTIM_ADVICE);
    }
    if let snapshots @ 1.. = totals.counter(SNAPSHOTS_UNMAPPED) {
        let (snapshots, why) = (counted(snapshots, "snapshot"), cause(SNAPSHOTS_UNMAPPED));
        findings.warn(
            format!("{snapshots} could not be read whole: {why}"),
            "each snapshot must have the time and every player's position; `driver.snapshot` \
             leaves out other messages, and `driver.shooter.dead` other players",
        );
    }
    // A run that broke down has a finding for that already.
    if run.completed && sessions > 0 && findings.sources().next().is_none() {
        if fired == 0 {
            findings.fail(
                FailureSource::Scenario,
                "`driver.shooter` fired no shot, since no bot had anybody to aim at",
                "play at least 2 bots in one room for a few seconds, apart from each other and \
                 within `range`; --dry-run says why a bot holds fire",
            );
        } else if totals.counter(SHOTS_SEEN_HIT) == 0 {
            let shots = counted(fired, "shot");
            findings.warn(
                format!("bots fired {shots} but saw no hit, so none was tested"),
                "run for longer, or lower `driver.shooter.aim_error_degrees`",
            );
        }
    }
    true
}
