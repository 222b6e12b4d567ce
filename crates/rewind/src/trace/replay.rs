//! Judges every shot of a trace.

use std::fmt;
use std::io::{self, BufRead, Write};
use std::time::Instant;

use glam::Vec3;
use lagswarm_metrics::{Measurements, MetricsRecorder};
use serde::Serialize;
use serde_json::Value;

use super::event::{TraceEvent, TraceShot};
use super::header::TraceHeader;
use super::held_poses::HeldPoses;
use super::lines::TraceError;
use super::notes::TraceNotes;
use super::outcome::{StatedVerdict, TOLERANCE_M, VerdictKind};
use super::path::ShotPath;
use super::reader::TraceReader;
use crate::history::History;
use crate::verdict::Verdict;

const SHOT_KINDS: [&str; 3] = ["rays", "pellet shots", "projectiles"];
/// Where an `f32` has a coarser step than this, its rounding counts in a comparison.
const FINE_STEP_M: f32 = 0.0002;

/// Why a replay stopped. The verdicts before that point have been written.
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    /// The trace is at fault.
    #[error(transparent)]
    Trace(#[from] TraceError),
    /// The output could not be written.
    #[error("cannot write the verdicts")]
    Output(#[from] io::Error),
}

/// A shot that the recording server judged differently.
#[derive(Debug)]
pub struct Disagreement<'a> {
    line: u64,
    shot: &'a TraceShot,
    ours: &'a StatedVerdict,
}

impl fmt::Display for Disagreement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, shot, ours } = self;
        let (id, theirs) = (&shot.id, &shot.stated);
        write!(
            f,
            "line {line}: shot {id}: its server said {theirs}, the replay says {ours}"
        )
    }
}

/// The totals of a replay.
#[derive(Debug, Default)]
pub struct ReplaySummary {
    /// Frames read.
    pub frames: u64,
    /// Shots judged.
    pub shots: u64,
    /// Shots that carried their own server's verdict.
    pub compared: u64,
    /// Those of them on which the replay disagrees.
    pub disagreements: u64,
    /// What may make the verdicts differ from what the trace's writer meant.
    pub notes: TraceNotes,
    /// Shots by verdict, in the order of [`VerdictKind`].
    verdicts: [u64; 5],
    /// The time to judge a shot, by the names in [`SHOT_KINDS`].
    costs: Measurements,
}

#[derive(Serialize)]
struct VerdictLine<'a> {
    id: &'a Value,
    #[serde(flatten)]
    ours: &'a StatedVerdict,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    clamped: bool,
}

/// Writes a line to `output` for each shot of `input`, in memory bounded by the history's window.
pub fn replay(
    input: impl BufRead,
    mut output: impl Write,
    mut on_disagreement: impl FnMut(Disagreement<'_>),
) -> Result<ReplaySummary, ReplayError> {
    let mut reader = TraceReader::new(input)?;
    let mut history = History::new(&reader.header().config).map_err(|error| reader.error(error))?;
    let (mut summary, mut costs) = (ReplaySummary::default(), MetricsRecorder::default());
    let (mut held, mut roughly_agreed) = (HeldPoses::new(history.storage.space.teleport), 0);
    let mut unmatched_views = 0;
    while let Some(event) = reader.next_event()? {
        match event {
            TraceEvent::Frame(frame) => {
                frame
                    .record(&mut history)
                    .map_err(|error| reader.error(error))?;
                held.add(&frame, reader.line());
                summary.frames += 1;
            }
            TraceEvent::Shot(shot) => {
                let (ours, clamped) = summary.judge(&shot, &history, reader.header(), &mut costs);
                let mut views = shot.path.views().iter();
                unmatched_views +=
                    u64::from(views.any(|&it| history.storage.ring.lacks_frames_of(it)));
                let line = VerdictLine {
                    id: &shot.id,
                    ours: &ours,
                    clamped,
                };
                serde_json::to_writer(&mut output, &line).map_err(io::Error::from)?;
                output.write_all(b"\n")?;
                summary.compared += u64::from(shot.stated.is_given());
                let tolerance = TOLERANCE_M / f64::from(reader.header().config.unit_m);
                if shot.stated.is_among(std::slice::from_ref(&ours), tolerance) {
                    continue;
                }
                if shot.stated.is_among(
                    &verdicts_within_rounding(&shot, &history, reader.header()),
                    tolerance,
                ) {
                    roughly_agreed += 1;
                } else {
                    summary.disagreements += 1;
                    on_disagreement(Disagreement {
                        line: reader.line(),
                        shot: &shot,
                        ours: &ours,
                    });
                }
            }
        }
    }
    output.flush()?;
    (summary.costs, summary.notes) = (costs.take(), reader.into_notes());
    held.add_note(&mut summary.notes);
    if unmatched_views > 0 {
        summary.notes.add(format!(
            "a view's `older_us` or `newer_us` is the time of no frame, so its blended time was used (such shots: {unmatched_views})"
        ));
    }
    if roughly_agreed > 0 {
        summary.notes.add(format!(
            "{roughly_agreed} verdicts agree only to the precision of 32-bit floats, this far from the origin"
        ));
    }
    Ok(summary)
}

/// Far from the origin, reading a trace rounds both the shot and its target. This gives the
/// verdicts on the shot as it is moved by that much each way, or none if it is near the origin.
fn verdicts_within_rounding(
    shot: &TraceShot,
    history: &History,
    header: &TraceHeader,
) -> Vec<StatedVerdict> {
    let (mut moved, mut verdicts) = (shot.clone(), vec![Verdict::Miss; shot.verdict_count()]);
    let origin = *moved.path.origin_mut();
    // The target may lie past the next power of two, where the step doubles.
    let step = (origin.abs() * 1.05).map(|value| value.next_up() - value);
    if step.max_element() * header.config.unit_m < FINE_STEP_M {
        return Vec::new();
    }
    let shifts = (0..27_u8)
        .map(|index| Vec3::from([index % 3, index / 3 % 3, index / 9].map(f32::from)) - 1.0);
    let judged = shifts.map(|shift| {
        *moved.path.origin_mut() = origin + shift * step;
        moved.judge(history, &mut verdicts);
        StatedVerdict::of(&moved.path, &verdicts, header)
    });
    judged.collect()
}

impl ReplaySummary {
    /// Judges and counts a shot. Gives its verdict, and whether it was clamped.
    fn judge(
        &mut self,
        shot: &TraceShot,
        history: &History,
        header: &TraceHeader,
        costs: &mut MetricsRecorder,
    ) -> (StatedVerdict, bool) {
        let mut verdicts = vec![Verdict::Miss; shot.verdict_count()];
        let start = Instant::now();
        let reach = shot.judge(history, &mut verdicts);
        let cost = start.elapsed();
        let ours = StatedVerdict::of(&shot.path, &verdicts, header);
        let kind = match shot.path {
            ShotPath::Ray { .. } => 0,
            ShotPath::Pellets { .. } => 1,
            ShotPath::Projectile { .. } => 2,
        };
        costs.record(SHOT_KINDS[kind], cost);
        self.shots += 1;
        let kind = ours
            .whole
            .as_ref()
            .map_or(VerdictKind::Miss, |whole| whole.verdict);
        self.verdicts[kind as usize] += 1;
        (ours, reach.clamped)
    }
}

impl fmt::Display for ReplaySummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [hit, stale, blocked, miss, rejected] = self.verdicts;
        write!(
            f,
            "{}{} frames, {} shots: {hit} hit, {stale} stale, {blocked} blocked, {miss} miss, {rejected} rejected",
            self.notes, self.frames, self.shots
        )?;
        for kind in SHOT_KINDS {
            if let Some(costs) = self.costs.metrics.get(kind) {
                let [p50, p99, max] = [0.5, 0.99, 1.0].map(|q| costs.quantile(q).unwrap_or(0));
                let count = costs.count();
                write!(
                    f,
                    "\ncost of {count} {kind}: p50 {p50} ns, p99 {p99} ns, max {max} ns"
                )?;
            }
        }
        if self.compared > 0 {
            let (differ, compared) = (self.disagreements, self.compared);
            write!(
                f,
                "\n{differ} of the {compared} verdicts that the trace carries disagree"
            )?;
        }
        Ok(())
    }
}
