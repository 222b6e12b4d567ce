//! Findings about the server's ticks: whether it kept to its budget and held its rate.

use super::evidence::Evidence;
use super::finding::Findings;
use crate::format::{self, percent};

/// Servers may report once a second, so a shorter silence means nothing.
const TELEMETRY_SILENCE_US: u64 = 3_000_000;
const NOTABLE_OVERRUN_RATE: f64 = 0.01;

pub(super) fn judge(run: Evidence<'_>, findings: &mut Findings) {
    let (totals, _) = (run.totals, run.info);
    if let Some(rate @ NOTABLE_OVERRUN_RATE..) = totals.overrun_rate() {
        findings.warn(format!("{} of ticks overran", percent(rate)), "");
    }
    if totals.has_telemetry() && totals.longest_silence_us >= TELEMETRY_SILENCE_US {
        let silence = format::micros(totals.longest_silence_us);
        let text = format!(
            "no telemetry came for {silence} in a row, so the server's figures may have a gap"
        );
        findings.warn(text, "");
    }
}
