//! The value of `--start-at`.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use lagswarm_base::units::MAX_DURATION;

/// Reads Unix seconds, or RFC 3339. A time without a zone is refused: machines differ in theirs.
pub(crate) fn parse(text: &str) -> Result<SystemTime, String> {
    let text = text.trim().to_uppercase();
    let advice = "write Unix seconds, or a time with its zone, as 2030-01-31T12:00:00Z or \
                  2030-01-31T13:00:00+01:00";
    let time = unix_seconds(&text).or_else(|| rfc_3339(&text));
    time.ok_or_else(|| advice.into())
}

fn unix_seconds(text: &str) -> Option<SystemTime> {
    let seconds = text.trim_start_matches('@').parse().ok()?;
    UNIX_EPOCH.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
}

/// jiff takes no space before the zone, no empty fraction and no digits beyond nanoseconds.
fn rfc_3339(text: &str) -> Option<SystemTime> {
    let (local, zone) = text.split_at(text.rfind(['+', '-', 'Z'])?);
    let local = local.trim().trim_end_matches('Z');
    let (seconds, fraction) = local.split_once('.').unwrap_or((local, ""));
    let fraction = Some(fraction).filter(|digits| digits.chars().all(|c| c.is_ascii_digit()))?;
    let time: Timestamp = format!("{seconds}.{fraction:0<9.9}{zone}").parse().ok()?;
    time.try_into().ok()
}

/// The time left until `start`; zero if it has passed.
pub(crate) fn wait_until(start: SystemTime) -> Result<Duration> {
    let wait = start.duration_since(SystemTime::now()).unwrap_or_default();
    ensure!(
        wait <= MAX_DURATION,
        "--start-at is over 100 days away; a Unix time must be in seconds"
    );
    Ok(wait)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_moment() {
        let expected = UNIX_EPOCH + Duration::from_secs(1_896_091_200);
        for text in [
            "1896091200",
            "@1896091200.0",
            "2030-01-31T12:00:00Z",
            "2030-01-31t12:00:00.000z",
            "2030-01-31 12:00:00+00:00",
            "2030-01-31T17:30:00+05:30",
            "2030-01-31 13:00:00.0000000000 +0100",
            "2030-01-31T04:00:00-0800",
        ] {
            assert_eq!(parse(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_time_is_refused() {
        for text in ["2030-01-31T12:00:00", "12:00", "-5", "NaN", "1e300", ""] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
