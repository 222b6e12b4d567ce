//! Quantities as people write them: `1.5s`, `120 ms`, `1m30s`, `0.5%`, `10 Mbit/s`.

use std::time::Duration;

/// The longest duration that is accepted: 100 days.
pub const MAX_DURATION: Duration = Duration::from_secs(100 * 86_400);

/// A quantity that could not be read. It quotes the text and says what is allowed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnitError(String);

fn refuse<T>(text: &str, problem: &str) -> Result<T, UnitError> {
    Err(UnitError(format!("`{}` {problem}", text.escape_debug())))
}

/// Splits off the leading number. What follows it is trimmed.
fn number_and_unit(text: &str) -> Option<(f64, &str)> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (number, unit) = text.split_at(text.find(|c| !is_numeric(c)).unwrap_or(text.len()));
    Some((number.parse().ok()?, unit.trim()))
}

/// Reads a duration. Only zero may go without a unit.
///
/// # Errors
/// The text is no duration, is negative, or is over [`MAX_DURATION`].
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    let text = text.trim();
    match number_and_unit(text) {
        Some((0.0, "")) => return Ok(Duration::ZERO),
        Some((_, "")) => {
            return refuse(text, &format!("needs a unit, such as {text}ms or {text}s"));
        }
        _ if text.starts_with('-') => return refuse(text, "is negative"),
        _ => {}
    }
    // The text is put in lower case because humantime takes `M` for months.
    let mut plain = text.to_lowercase().replace(['µ', 'μ'], "u");
    if plain.starts_with('.') {
        plain.insert(0, '0');
    }
    match humantime::parse_duration(&plain) {
        Ok(duration) if duration > MAX_DURATION => refuse(text, "is longer than 100 days"),
        Ok(duration) if !has_split_number(&plain) => Ok(duration),
        _ => refuse(
            text,
            "is not a duration; write one like 120ms, 1.5s or 1m30s",
        ),
    }
}

/// humantime would read `1 20ms` as 120 ms.
fn has_split_number(text: &str) -> bool {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let words = text.split_whitespace();
    let mut neighbours = words.clone().zip(words.skip(1));
    neighbours.any(|(left, right)| left.ends_with(is_numeric) && right.starts_with(is_numeric))
}

/// Reads a percentage, and gives it as a fraction from 0 to 1. Only zero may go without `%`.
///
/// # Errors
/// The text is no percentage, or is over 100%.
pub fn parse_percent(text: &str) -> Result<f64, UnitError> {
    let text = text.trim();
    match number_and_unit(text) {
        Some((0.0, "")) => Ok(0.0),
        Some((_, "")) => refuse(text, "needs a percent sign, as in 1% or 0.5%"),
        Some((percent, "%")) if percent <= 100.0 => Ok(percent / 100.0),
        _ => refuse(text, "is not a percentage from 0% to 100%"),
    }
}

/// Reads a rate such as `512kbit`, `10 Mbps` or `2MB/s`, and gives bits a second.
///
/// # Errors
/// The text is no rate, or is outside 1 bit to 1 Tbit a second.
pub fn parse_bit_rate(text: &str) -> Result<u64, UnitError> {
    let text = text.trim();
    let rate = match number_and_unit(text) {
        Some((_, "")) => {
            return refuse(
                text,
                &format!("needs a unit, such as {text}kbit or {text}Mbit"),
            );
        }
        Some((number, unit)) => bits_in(unit).map(|bits| number * bits),
        None => None,
    };
    match rate {
        Some(rate) if (1.0..=1e12).contains(&rate) => Ok(rate.round() as u64),
        Some(_) => refuse(text, "is outside 1bit to 1000Gbit a second"),
        None => refuse(text, "is not a bit rate; write one like 512kbit or 10Mbit"),
    }
}

fn bits_in(unit: &str) -> Option<f64> {
    let scales = [(['k', 'K'], 1e3), (['m', 'M'], 1e6), (['g', 'G'], 1e9)];
    let scaled = |(prefix, scale)| Some((unit.strip_prefix::<[char; 2]>(prefix)?, scale));
    let (rest, scale) = scales.into_iter().find_map(scaled).unwrap_or((unit, 1.0));
    match rest {
        "B/s" | "Bps" => Some(scale * 8.0),
        "bit" | "bits" | "bit/s" | "Bit" | "Bit/s" | "bps" | "b/s" => Some(scale),
        _ => None,
    }
}

/// Writes a duration, to the microsecond, so that [`parse_duration`] reads it back.
pub fn format_duration(duration: Duration) -> String {
    let micros = crate::time::micros(duration);
    match micros {
        1..1_000_000 => format!("{}ms", micros as f64 / 1e3),
        60_000_000.. if micros.is_multiple_of(60_000_000) => format!("{}m", micros / 60_000_000),
        _ => format!("{}s", micros as f64 / 1e6),
    }
}

/// Writes a fraction as a percentage, to six decimals.
pub fn format_percent(fraction: f64) -> String {
    format!("{}%", (fraction * 1e8).round() / 1e6)
}

/// Writes bits a second so that [`parse_bit_rate`] reads them back.
pub fn format_bit_rate(bits_per_second: u64) -> String {
    let rate = bits_per_second as f64;
    match bits_per_second {
        1_000_000_000.. => format!("{}Gbit", rate / 1e9),
        1_000_000.. => format!("{}Mbit", rate / 1e6),
        1_000.. => format!("{}kbit", rate / 1e3),
        _ => format!("{rate}bit"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_durations_as_people_write_them() {
        let cases = [
            ("1.5s", 1_500_000),
            (" 120 ms ", 120_000),
            ("120\u{a0}MS", 120_000),
            ("1m30s", 90_000_000),
            ("1M 30S", 90_000_000),
            ("2 minutes", 120_000_000),
            (".5s", 500_000),
            ("0.25ms", 250),
            ("250µs", 250),
            ("0", 0),
        ];
        for (text, micros) in cases {
            assert_eq!(
                parse_duration(text),
                Ok(Duration::from_micros(micros)),
                "{text}"
            );
        }
    }

    #[test]
    fn reads_percentages_and_rates() {
        assert_eq!(parse_percent("0.5 %"), Ok(0.005));
        assert_eq!(parse_percent("0"), Ok(0.0));
        assert_eq!(parse_bit_rate("1.5 Mbit/s"), Ok(1_500_000));
        assert_eq!(parse_bit_rate("512kbps"), Ok(512_000));
        assert_eq!(parse_bit_rate("2MB/s"), Ok(16_000_000));
    }

    #[test]
    fn a_refusal_names_the_cause() {
        let cases = [
            (parse_duration("30").err(), "30ms or 30s"),
            (parse_duration("-1s").err(), "negative"),
            (parse_duration("1,5s").err(), "not a duration"),
            (parse_duration("1 20ms").err(), "not a duration"),
            (parse_duration("1m30").err(), "not a duration"),
            (parse_duration("").err(), "not a duration"),
            (parse_duration("9years").err(), "100 days"),
            (parse_percent("0.01").err(), "percent sign"),
            (parse_percent("101%").err(), "0% to 100%"),
            (parse_percent("NaN%").err(), "0% to 100%"),
            (parse_bit_rate("10").err(), "10kbit or 10Mbit"),
            (parse_bit_rate("10MB").err(), "not a bit rate"),
            (parse_bit_rate("0kbit").err(), "outside"),
        ];
        for (error, expected) in cases {
            let message = error.expect(expected).to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_is_written_reads_back(number in 1..1_000_000_000_000_u64, shift in 0..30_u32) {
            let number = (number >> shift).max(1);
            let duration = Duration::from_micros(number);
            prop_assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
            prop_assert_eq!(parse_bit_rate(&format_bit_rate(number)), Ok(number));
        }

        #[test]
        fn any_duration_is_bounded_or_refused(text in "([0-9]{0,22}\\.?[0-9]{0,12} ?(ns|ms|s|m|h|y|é)?){0,3}") {
            match parse_duration(&text) {
                Ok(duration) => prop_assert!(duration <= MAX_DURATION),
                Err(error) => prop_assert!(error.to_string().contains(text.trim())),
            }
        }
    }
}
