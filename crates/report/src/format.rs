//! Numbers and names as people read them.

use std::time::Duration;

use jiff::civil::{self, DateTime};
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

/// Stands for a figure that does not exist.
pub(crate) const NONE: &str = "–";

/// Rounds to three significant digits, but keeps every digit of a larger whole number.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 => 0,
        999.5.. if value < 0.0 => return format!("-{}", number(-value)),
        999.5.. => return count(value.round() as u64),
        99.95.. => 0,
        9.995.. => 1,
        0.9995.. => 2,
        small => (2.0 - small.log10().floor()).min(9.0) as usize,
    };
    format!("{value:.decimals$}")
}

/// Like [`number`], without trailing zeros: for limits and axes, which are exact.
pub(crate) fn round_number(value: f64) -> String {
    let text = number(value);
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.').into()
    } else {
        text
    }
}

/// `12,345`.
pub fn count(value: u64) -> String {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev();
    let groups: Vec<_> = groups.map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `1 bot`, `2 bots`.
pub fn counted(value: u64, noun: &str) -> String {
    let plural = if value == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", count(value))
}

/// `850 µs`, `12.3 ms`.
pub fn time(nanos: f64) -> String {
    scaled_time(nanos, number)
}

/// A time of which only two ends may be known: `12.3 ms`, `2.5–5 ms`, `under 5 ms`, `over 1 s`.
pub fn time_between([low, high]: [f64; 2]) -> String {
    let [from, to] = [low, high].map(round_time);
    match (low, high) {
        _ if low == high => time(low),
        (0.0, f64::INFINITY) => "unknown".into(),
        (0.0, _) => format!("under {to}"),
        (_, f64::INFINITY) => format!("over {from}"),
        _ => match from.split_once(' ') {
            Some((digits, unit)) if to.ends_with(&format!(" {unit}")) => format!("{digits}–{to}"),
            _ => format!("{from}–{to}"),
        },
    }
}

pub(crate) fn round_time(nanos: f64) -> String {
    scaled_time(nanos, round_number)
}

fn scaled_time(nanos: f64, digits: fn(f64) -> String) -> String {
    let (scale, unit) = match nanos.abs() {
        0.0 => return "0".into(),
        ..999.5 => return format!("{nanos:.0} ns"),
        ..999_500.0 => (1e3, "µs"),
        ..999_500_000.0 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    format!("{} {unit}", digits(nanos / scale))
}

/// A fraction of 1. Only none is `0%`, and only all is `100%`.
pub fn percent(fraction: f64) -> String {
    let percent = fraction * 100.0;
    if percent > 99.0 && percent < 100.0 {
        let decimals = (1.0 - (100.0 - percent).log10().floor()).min(9.0) as usize;
        return format!("{percent:.decimals$}%");
    }
    format!("{}%", number(percent))
}

/// `45 s`, `2m 05s`, `3h 20m 00s`.
pub fn seconds(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    let (hours, minutes, rest) = (whole / 3600, whole / 60 % 60, whole % 60);
    match whole {
        ..120 => format!("{} s", round_number((seconds * 10.0).round() / 10.0)),
        120..3600 => format!("{minutes}m {rest:02}s"),
        _ => format!("{hours}h {minutes:02}m {rest:02}s"),
    }
}

/// Like [`seconds`], for a time in microseconds.
pub(crate) fn micros(micros: u64) -> String {
    seconds(micros as f64 / 1e6)
}

/// `1.25 MB`, in powers of 1,000.
pub fn bytes(bytes: f64) -> String {
    scaled_bytes(bytes, number)
}

pub(crate) fn round_bytes(bytes: f64) -> String {
    scaled_bytes(bytes, round_number)
}

fn scaled_bytes(bytes: f64, digits: fn(f64) -> String) -> String {
    let units = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    let (scale, unit) = units
        .into_iter()
        .find(|unit| bytes >= unit.0 * 0.9995)
        .unwrap_or((1.0, "B"));
    format!("{} {unit}", digits(bytes / scale))
}

/// `2026-01-31 09:45:00 UTC`.
pub(crate) fn date(unix_ms: u64) -> String {
    utc(unix_ms).strftime("%F %T UTC").to_string()
}

/// The date and time in UTC. A time past the year 9999 becomes the end of that year.
pub(crate) fn utc(unix_ms: u64) -> DateTime {
    DateTime::from(civil::date(1970, 1, 1)).saturating_add(Duration::from_millis(unix_ms))
}

/// A figure in some form, or a dash.
pub fn or_none<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or_else(|| NONE.into(), show)
}

/// Replaces the characters in outside text that could control a terminal, reorder a line or make
/// XML ill-formed.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.replace(is_unsafe, "\u{fffd}")
}

/// The text in at most `width` columns. An ellipsis marks a cut.
pub(crate) fn clipped(text: &str, width: usize) -> String {
    match text.width() <= width {
        true => text.into(),
        false => format!("{}…", text.unicode_truncate(width.saturating_sub(1)).0),
    }
}

/// The pieces of a text, each with whether it stood in backquotes. A quoted message can hold a
/// backquote without a partner, and then the text is left whole.
pub(crate) fn code_spans(text: &str) -> impl Iterator<Item = (&str, bool)> {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    let pieces = text.split(move |c| c == '`' && is_paired);
    pieces.zip([false, true].into_iter().cycle())
}

/// A time in milliseconds that may be negative, with its sign.
pub(crate) fn offset(ms: f64) -> String {
    match ms.round() {
        0.0 => "0 ms".into(),
        whole => format!("{whole:+} ms"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_to_three_digits_without_hiding_a_shortfall() {
        for (shown, expected) in [
            (time(999.0), "999 ns"),
            (time(999_600.0), "1.00 ms"),
            (time(16_666_667.0), "16.7 ms"),
            (time(-2_500_000.0), "-2.50 ms"),
            (round_time(25e6), "25 ms"),
            (percent(1.0), "100%"),
            (percent(0.999_996), "99.99960%"),
            (percent(0.000_001_23), "0.000123%"),
            (percent(0.0), "0%"),
            (count(1_234_567), "1,234,567"),
            (number(-1234.6), "-1,235"),
            (bytes(1_250_000.0), "1.25 MB"),
            (seconds(15.0), "15 s"),
            (seconds(12_005.0), "3h 20m 05s"),
            (date(1_769_852_700_000), "2026-01-31 09:45:00 UTC"),
            (date(u64::MAX), "9999-12-31 23:59:59 UTC"),
            (clipped("日本語", 6), "日本語"),
            (clipped("日本語", 4), "日…"),
            (printable("a\x1b[2Jb\n"), "a\u{fffd}[2Jb\u{fffd}"),
        ] {
            assert_eq!(shown, expected);
        }
    }
}
