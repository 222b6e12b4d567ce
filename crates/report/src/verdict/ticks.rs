//! Findings about the server's ticks: whether it kept to its budget and held its rate.

use super::evidence::Evidence;
use super::finding::Findings;
use super::outcome::FailureSource;
use crate::analysis::rates::{RateLoss, RateMonitor, RateSymptom, TELEMETRY_SILENCE_US};
use crate::format::{self, counted, percent, round_number, time};
use crate::load_sample::LoadSample;

const NOTABLE_OVERRUN_RATE: f64 = 0.01;
const MORE_THREADS: &str =
    "spread the rooms over more threads, make ticks cheaper, or put fewer players on each server";
const SEND_LATENESS: &str =
    "to settle it, send `tick_late` or `ticks_skipped` in the telemetry, or use a longer --ramp";

pub(super) fn judge(run: Evidence<'_>, findings: &mut Findings) {
    let totals = run.totals;
    judge_rate(run, findings);
    // Overruns that cost the rate are the same finding.
    if let Some(rate @ NOTABLE_OVERRUN_RATE..) = totals.overrun_rate()
        && rate_loss(run).is_none_or(|loss| !loss.is_certain)
    {
        findings.warn(
            format!("{} of ticks overran", percent(rate)),
            "see `tick` and `tick_late` in the report; --threshold 'tick_overrun_rate < 1%' fails such a run",
        );
    }
    if totals.has_telemetry() && totals.longest_silence_us >= TELEMETRY_SILENCE_US {
        let silence = format::micros(totals.longest_silence_us);
        let text = format!(
            "no telemetry came for {silence} in a row, so the server's figures may have a gap"
        );
        let advice =
            "look for a stall in the server's log, and have it answer each `flush` within 400 ms";
        findings.warn(text, advice);
    }
}

fn rate_loss(run: Evidence<'_>) -> Option<RateLoss> {
    let measured_s = run.totals.measured_us as f64 / 1e6;
    run.totals.rates.loss(run.info, measured_s)
}

fn judge_rate(run: Evidence<'_>, findings: &mut Findings) {
    let Some(loss) = rate_loss(run).filter(|loss| loss.stretch.was_on_time()) else {
        return;
    };
    let (rate, seen, advice) = describe(&loss, &run.totals.rates);
    let (range, load) = (loss.stretch.range, loss.stretch.mean.bots.round() as u64);
    let load = counted(load, run.info.words().client);
    let text = |claim| format!("the {rate} rate {claim} in {range}, with {load}: {seen}");
    match loss.is_certain {
        true => findings.fail(FailureSource::Server, text("is not held"), advice),
        false => findings.warn(text("may not be held"), advice),
    }
}

/// A rate that was lost in late seconds makes the run invalid, unless the server failed in others.
pub(super) fn judge_late_rate(
    run: Evidence<'_>,
    is_server_at_fault: bool,
    findings: &mut Findings,
) {
    let Some(loss) = rate_loss(run).filter(|it| it.is_certain && !it.stretch.was_on_time()) else {
        return;
    };
    let (rate, range) = (describe(&loss, &run.totals.rates).0, loss.stretch.range);
    let generator = run.info.words().generator;
    let text = format!(
        "the {rate} rate fell in {range}, but the {generator} was late or this machine was busy"
    );
    let advice = format!(
        "stop other programs, lessen the load, or give the {generator} a machine of its own"
    );
    if is_server_at_fault {
        findings.warn(text, advice);
    } else if findings.sources().all(|it| it != FailureSource::Swarm) {
        findings.fail(FailureSource::Swarm, text, advice);
    }
}

/// Which rate was lost, what was seen, and what to try.
fn describe(loss: &RateLoss, rates: &RateMonitor) -> (&'static str, String, &'static str) {
    let now = &loss.stretch.mean;
    let hertz = |rate: f64| round_number((rate * 10.0).round() / 10.0);
    let tick_rate = rates.tick_rate.map(hertz).unwrap_or_default();
    let noun = if rates.sees_snapshots {
        "snapshots"
    } else {
        "updates"
    };
    let updates = format!("a bot got {} {noun} a second", hertz(now.updates));
    let fall = |before: &LoadSample| {
        format!(
            "{updates}, down from {} with {}",
            hertz(before.updates),
            bots(before)
        )
    };
    let full = format!("ticks took {} of a thread's time", percent(now.threads));
    match &loss.symptom {
        RateSymptom::Skipped(run) => {
            let seen = format!("the server skipped {} of its ticks", percent(1.0 - run));
            ("tick", seen, MORE_THREADS)
        }
        RateSymptom::Late(late) => {
            let seen = format!(
                "most ticks began {} late or more, at {tick_rate} Hz",
                time(*late)
            );
            ("tick", seen, MORE_THREADS)
        }
        RateSymptom::TooFewTicks => (
            "tick",
            format!(
                "the server ticked at {} Hz of {tick_rate}",
                hertz(now.ticks)
            ),
            "find what holds up the tick loop; if a room is meant to tick more slowly, set `telemetry.tick_rate`",
        ),
        RateSymptom::MissingSnapshots(share) => (
            "snapshot",
            format!(
                "bots got {} of the snapshots that the server promised",
                percent(*share)
            ),
            "see `tick_late` and `snapshot_gap` in the report, and give the server more threads or fewer players",
        ),
        RateSymptom::Slowed(before) if before.updates < 1.0 => {
            let share = now.ticks / now.bots / (before.ticks / before.bots);
            let (share, before) = (percent(share), bots(before));
            let seen = format!(
                "{full}, and the ticks for each bot fell to {share} of those with {before}"
            );
            ("tick", seen, MORE_THREADS)
        }
        RateSymptom::Slowed(before) => (
            "tick",
            format!("{full}, and {}", fall(before)),
            MORE_THREADS,
        ),
        RateSymptom::FewerUpdates(before) => ("snapshot", fall(before), SEND_LATENESS),
        RateSymptom::Saturated => {
            let seen =
                format!("{full}, and {updates} from rooms that should tick at {tick_rate} Hz");
            ("tick", seen, MORE_THREADS)
        }
        RateSymptom::FullThread => (
            "tick",
            format!("{full}, which is too much if the rooms share one"),
            SEND_LATENESS,
        ),
    }
}

fn bots(load: &LoadSample) -> String {
    counted(load.bots.round() as u64, "bot")
}

#[cfg(test)]
mod tests;
