//! Mahimahi's bandwidth traces: each line is a millisecond at which 1,500 bytes may pass.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The largest trace file.
pub const MAX_TRACE_BYTES: u64 = 64 << 20;

/// A recording of what a link carried. It starts again after its last line.
#[derive(Debug, PartialEq, Eq)]
pub struct Trace {
    path: String,
    /// In rising order; the last is above 0.
    millis: Vec<u32>,
}

/// Reads the text of a trace.
///
/// # Errors
/// The file cannot be read, is not UTF-8, or is over [`MAX_TRACE_BYTES`].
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

impl Trace {
    pub(super) fn parse(path: &str, text: &str) -> Result<Self, String> {
        let mut millis = Vec::new();
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        for (line, number) in text.split(['\n', '\r']).map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let Ok(time) = line.parse() else {
                let start: String = line.escape_debug().take(40).collect();
                return Err(format!(
                    "line {number}: `{start}` is not a whole number of milliseconds"
                ));
            };
            if millis.last().is_some_and(|&last| time < last) {
                return Err(format!("line {number}: time goes backwards"));
            }
            millis.push(time);
        }
        if millis.last().is_none_or(|&last| last == 0) {
            return Err("a trace needs at least one time above 0".into());
        }
        let path = path.into();
        Ok(Self { path, millis })
    }

    /// Where it came from, as the profile wrote it.
    pub fn path(&self) -> &str {
        &self.path
    }

    pub(super) fn period_us(&self) -> u64 {
        self.millis.last().map_or(1, |&last| u64::from(last) * 1000)
    }

    /// When the numbered packet may pass, counting on through the repeats.
    pub(super) fn time_us(&self, packet: u64) -> u64 {
        let lines = self.millis.len() as u64;
        let within = u64::from(self.millis[(packet % lines) as usize]) * 1000;
        (packet / lines)
            .saturating_mul(self.period_us())
            .saturating_add(within)
    }

    /// The first packet that may pass at or after a time.
    pub(super) fn packet_at(&self, time_us: u64) -> u64 {
        // The last line of a repeat falls on the first moment of the next.
        let repeats = time_us.saturating_sub(1) / self.period_us();
        let within = time_us - repeats * self.period_us();
        let line = self
            .millis
            .partition_point(|&ms| u64::from(ms) * 1000 < within);
        repeats * self.millis.len() as u64 + line as u64
    }
}
