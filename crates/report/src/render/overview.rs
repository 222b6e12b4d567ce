//! What every form of a report opens with: the verdict, the findings and the headline figures.

use lagswarm_metrics::Samples;
use lagswarm_metrics::catalogue::member;
use lagswarm_metrics::names::{
    BOTS_DROPPED, BOTS_JOINED, GENERATOR_LAG, REQUESTS_ANSWERED, REQUESTS_SENT, REWIND,
    SHOTS_DENIED_MISMATCH, TICK, UNANSWERED,
};

use super::datagrams;
use super::table::Tone;
use crate::analysis::audit::{AuditCounts, frozen_view_rate};
use crate::analysis::offset::NoOffset;
use crate::format::{count, counted, offset, or_none, percent, round_time, time, time_between};
use crate::report::Report;
use crate::threshold::monitor::ThresholdResult;
use crate::verdict::finding::{Finding, Severity};
use crate::verdict::outcome::RunOutcome;

const MAX_LATENCIES: usize = 2;

/// The verdict for people, who must be able to tell a pass with warnings from a clean one.
pub(crate) fn verdict(report: &Report) -> (&'static str, Tone) {
    match report.verdict() {
        RunOutcome::Passed if !report.warnings().is_empty() => {
            ("passed with warnings", Tone::Warning)
        }
        outcome => (outcome.name(), outcome.into()),
    }
}

/// A finding's severity as `summary.json` spells it, and its tone.
pub(crate) fn severity(finding: &Finding) -> (&'static str, Tone) {
    match finding.severity {
        Severity::Failure(_) => ("failure", Tone::Bad),
        Severity::Warning => ("warning", Tone::Warning),
        Severity::Note => ("note", Tone::Plain),
    }
}

/// How many findings there are of each severity: `3 failures, 1 note`.
pub(crate) fn count_by_severity(findings: &[Finding]) -> String {
    let groups = findings.chunk_by(|a, b| severity(a) == severity(b));
    let counts = groups.map(|group| counted(group.len() as u64, severity(&group[0]).0));
    counts.collect::<Vec<_>>().join(", ")
}

/// How many of the first items fit in `room`, given the height of each.
pub(crate) fn count_fitting(heights: impl Iterator<Item = usize>, room: usize) -> usize {
    let rooms_left = heights.scan(room, |room, height| {
        *room = room.checked_sub(height)?;
        Some(())
    });
    rooms_left.count()
}

/// The thresholds that failed, and then those that passed.
pub(crate) fn thresholds(report: &Report) -> Vec<&ThresholdResult> {
    let mut thresholds: Vec<_> = report.thresholds.iter().collect();
    thresholds.sort_by_key(|judged| judged.passed);
    thresholds
}

/// One of the few figures that most readers came for.
pub(crate) struct HeadlineFigure {
    pub(crate) name: String,
    pub(crate) value: String,
    pub(crate) remark: String,
    pub(crate) tone: Tone,
}

impl HeadlineFigure {
    fn new(name: impl Into<String>, value: impl Into<String>, remark: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            value: value.into(),
            remark: remark.into(),
            tone: Tone::Plain,
        }
    }

    fn with_tone_if(mut self, applies: bool, tone: Tone) -> Self {
        if applies {
            self.tone = tone;
        }
        self
    }
}

/// The count of thresholds comes last, so that their list can follow it.
pub(crate) fn figures(report: &Report) -> Vec<HeadlineFigure> {
    let latencies = report.latencies().into_iter().take(MAX_LATENCIES);
    let mut figures = vec![Some(bots(report))];
    figures.extend(latencies.map(|metric| p99(report, metric)));
    figures.extend([
        requests(report),
        Some(tick(report)),
        p99(report, REWIND),
        hit_agreement(report),
        rewind_offset(report),
        frozen_view(report),
        report.info.is_udp.then(|| link(report)),
        swarm_lag(report),
        Some(threshold_count(report)),
    ]);
    figures.into_iter().flatten().collect()
}

fn bots(report: &Report) -> HeadlineFigure {
    let [joined, dropped] = [BOTS_JOINED, BOTS_DROPPED].map(|name| report.totals.counter(name));
    let asked = count(report.info.bots.into());
    let remark = format!("of {asked} requested, {} dropped", count(dropped));
    HeadlineFigure::new("bots joined", count(joined), remark).with_tone_if(dropped > 0, Tone::Bad)
}

/// A percentile holds only what came back, so the rest is counted beside it.
fn p99(report: &Report, metric: &str) -> Option<HeadlineFigure> {
    let samples = report.metric(metric)?;
    if samples.is_coarse() {
        return coarse_mean(metric, samples);
    }
    let at = |percent| samples.percentile(percent);
    let mut remark = format!("median {}", time(at(50.0)?));
    let unanswered = report.totals.counter(&member(UNANSWERED, metric));
    if unanswered > 0 {
        remark += &format!(", leaving out {} unanswered", count(unanswered));
    }
    let figure = HeadlineFigure::new(format!("{metric} p99"), time(at(99.0)?), remark);
    Some(figure.with_tone_if(unanswered > 0, Tone::Warning))
}

/// Of coarse samples, only the mean is exact.
fn coarse_mean(metric: &str, samples: &Samples) -> Option<HeadlineFigure> {
    let remark = format!("p99 {}", time_between(samples.percentile_range(99.0, 0)?));
    let mean = time(samples.mean()?);
    Some(HeadlineFigure::new(format!("{metric} mean"), mean, remark))
}

fn requests(report: &Report) -> Option<HeadlineFigure> {
    let totals = &report.totals;
    let share = percent(totals.share(REQUESTS_ANSWERED, REQUESTS_SENT)?);
    let remark = format!("of {}", counted(totals.counter(REQUESTS_SENT), "request"));
    Some(HeadlineFigure::new("answered", share, remark))
}

fn tick(report: &Report) -> HeadlineFigure {
    let coarse = report.metric(TICK).filter(|samples| samples.is_coarse());
    if let Some(figure) = coarse.and_then(|samples| coarse_mean(TICK, samples)) {
        return figure;
    }
    let name = format!("{TICK} p99");
    let Some(p99) = report.totals.percentile(TICK, 99.0) else {
        return HeadlineFigure::new(name, "unavailable", "not reported by the server");
    };
    let Some(budget) = report.totals.tick_budget_ns.map(|budget| budget as f64) else {
        return HeadlineFigure::new(name, time(p99), "no budget reported");
    };
    let remark = format!("{} of its {} budget", percent(p99 / budget), time(budget));
    HeadlineFigure::new(name, time(p99), remark).with_tone_if(p99 > budget, Tone::Warning)
}

fn hit_agreement(report: &Report) -> Option<HeadlineFigure> {
    let audit = AuditCounts::of(&report.totals.overall, None);
    let mismatches = report.totals.counter(SHOTS_DENIED_MISMATCH);
    let remark = match mismatches {
        0 => format!("of {}, none mismatched", counted(audit.seen_hit, "hit")),
        _ => {
            let share = or_none(audit.mismatch_rate, percent);
            format!("{} mismatched ({share})", counted(mismatches, "hit"))
        }
    };
    let figure = HeadlineFigure::new("hit agreement", percent(audit.hit_agreement?), remark);
    Some(figure.with_tone_if(mismatches > 0, Tone::Warning))
}

fn rewind_offset(report: &Report) -> Option<HeadlineFigure> {
    let (value, remark) = match report.totals.rewind_offset().map(|it| it.ms.round()) {
        Err(NoOffset::NotRetraced) => return None,
        Err(_) => ("unknown".into(), "the shots cannot tell"),
        Ok(0.0) => (offset(0.0), "from the shooter's screen"),
        Ok(ms @ 0.0..) => (offset(ms), "later than the screen"),
        Ok(ms) => (offset(ms), "earlier than the screen"),
    };
    Some(HeadlineFigure::new(
        "rewind offset",
        value,
        remark.to_owned(),
    ))
}

/// The two costs of a delay share a line, since each means little without the other.
fn frozen_view(report: &Report) -> Option<HeadlineFigure> {
    let overall = &report.totals.overall;
    let frozen = percent(frozen_view_rate(overall)?);
    let remark = match AuditCounts::of(overall, None).behind_cover_rate {
        Some(rate) => format!("of the time; {} of hits behind cover", percent(rate)),
        None => "of the time".into(),
    };
    Some(HeadlineFigure::new("frozen view", frozen, remark))
}

fn link(report: &Report) -> HeadlineFigure {
    let [_, dropped, duplicated, reordered] = datagrams::figures(&report.totals.overall);
    let remark = format!("dropped, {duplicated} duplicated, {reordered} reordered");
    HeadlineFigure::new("UDP link", dropped, remark)
}

fn swarm_lag(report: &Report) -> Option<HeadlineFigure> {
    let p99 = report.totals.percentile(GENERATOR_LAG, 99.0);
    let p99 = time(p99.filter(|_| !report.info.is_virtual)?);
    let limit = round_time(report.info.lag_limits.invalid.as_nanos() as f64);
    let remark = format!("invalid over {limit}");
    Some(HeadlineFigure::new("swarm lag p99", p99, remark))
}

fn threshold_count(report: &Report) -> HeadlineFigure {
    let all = report.thresholds.len();
    let undecided = report
        .thresholds
        .iter()
        .filter(|it| it.is_undecided)
        .count();
    let failed = report.thresholds.iter().filter(|it| !it.passed).count() - undecided;
    let (value, remark) = match (all, failed) {
        (_, 0) if undecided > 0 => (format!("{undecided} undecided"), format!("of {all}")),
        (0, _) => ("none".into(), "nothing was asked of this run".into()),
        (_, 0) => (format!("{all} passed"), format!("of {all}")),
        _ => (format!("{failed} failed"), format!("of {all}")),
    };
    HeadlineFigure::new("thresholds", value, remark).with_tone_if(failed > 0, Tone::Bad)
}
