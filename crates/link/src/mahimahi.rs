//! Mahimahi's bandwidth traces: each line is a millisecond at which 1,500 bytes may pass.

use std::fs::File;
use std::io::{self, Read};
use std::num::IntErrorKind;
use std::path::Path;
use std::time::Duration;

const MAX_TRACE_BYTES: u64 = 64 << 20;

/// A recording of what a link carried. It starts again after its last line.
#[derive(Debug, PartialEq, Eq)]
pub struct BandwidthTrace {
    /// The path as the profile wrote it.
    pub(crate) path: String,
    /// The times never fall, and the last is above 0.
    millis: Vec<u32>,
    /// The longest time in which nothing passes.
    pub(crate) longest_gap: Duration,
}

/// Reads the text of a trace.
///
/// # Errors
/// The file cannot be read, is not UTF-8, or is too large.
pub fn read_trace_file(path: &Path) -> io::Result<String> {
    let text = io::read_to_string(File::open(path)?.take(MAX_TRACE_BYTES + 1))?;
    if text.len() as u64 > MAX_TRACE_BYTES {
        return Err(io::Error::other(format!(
            "larger than {} MiB",
            MAX_TRACE_BYTES >> 20
        )));
    }
    Ok(text)
}

impl BandwidthTrace {
    pub(crate) fn parse(path: &str, text: &str) -> Result<Self, String> {
        let (mut millis, mut longest_gap) = (Vec::new(), Duration::ZERO);
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        for (line, number) in text.split(['\n', '\r']).map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let time = line.parse::<u32>().map_err(|error| {
                let start: String = line.escape_debug().take(40).collect();
                let why = match error.kind() {
                    IntErrorKind::PosOverflow => "is over 49 days; count from the trace's start",
                    _ => "is not a whole number of milliseconds",
                };
                format!("line {number}: `{start}` {why}")
            })?;
            let Some(gap) = time.checked_sub(millis.last().copied().unwrap_or(0)) else {
                return Err(format!("line {number}: time goes backwards"));
            };
            longest_gap = longest_gap.max(Duration::from_millis(gap.into()));
            millis.push(time);
        }
        if longest_gap.is_zero() {
            return Err("a trace needs at least one time above 0".into());
        }
        Ok(Self {
            path: path.into(),
            millis,
            longest_gap,
        })
    }

    pub(crate) fn period_us(&self) -> u64 {
        self.millis.last().map_or(1, |&last| u64::from(last) * 1000)
    }

    /// Returns when the numbered packet may pass, counting on through the repeats.
    pub(crate) fn time_us(&self, packet: u64) -> u64 {
        let lines = self.millis.len() as u64;
        let within = u64::from(self.millis[(packet % lines) as usize]) * 1000;
        (packet / lines)
            .saturating_mul(self.period_us())
            .saturating_add(within)
    }

    /// Returns the whole length of the longest gap that overlaps a span of time.
    pub(crate) fn longest_gap_us(&self, from_us: u64, to_us: u64) -> u64 {
        let time_before = |packet: u64| packet.checked_sub(1).map_or(0, |it| self.time_us(it));
        let packets = self.packet_at(from_us)..=self.packet_at(to_us);
        let gaps = packets.map(|packet| self.time_us(packet) - time_before(packet));
        gaps.take(self.millis.len()).max().unwrap_or(0)
    }

    /// Returns the first packet that may pass at or after a time.
    pub(crate) fn packet_at(&self, time_us: u64) -> u64 {
        // The last line of a repeat falls on the first moment of the next.
        let repeats = time_us.saturating_sub(1) / self.period_us();
        let within = time_us - repeats * self.period_us();
        let line = self
            .millis
            .partition_point(|&ms| u64::from(ms) * 1000 < within);
        repeats * self.millis.len() as u64 + line as u64
    }
}
