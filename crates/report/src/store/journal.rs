//! `intervals.jsonl`: a line for each interval, and a last one that says how the run ended.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use lagswarm_metrics::RunPhase;
use serde::{Deserialize, Serialize};

use super::interval::StoredInterval;
use super::lines::without_bom;
use super::run_end::RunEnd;
use super::shards::RunFolder;
use crate::error::ReportError;
use crate::format;
use crate::layout::JOURNAL;
use crate::time_range::TimeRange;

const MAX_LINE_BYTES: u64 = 256 << 20;
const READ_BYTES: usize = 64 << 10;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum JournalLine<S> {
    Interval(S),
    End(Vec<RunEnd>),
}

impl JournalLine<&StoredInterval> {
    pub(crate) fn line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("every key in an entry is a string");
        line.push(b'\n');
        line
    }
}

/// Reads a journal one interval at a time, and as much of a damaged one as it can.
#[derive(Debug)]
pub(crate) struct JournalReader {
    path: PathBuf,
    input: BufReader<File>,
    line_number: u64,
    damage: Option<String>,
    endings: Option<Vec<RunEnd>>,
    /// The start, end and phase of the last interval.
    last: Option<(u64, u64, RunPhase)>,
    /// The latest end so far. In a record that was merged from shards, intervals can overlap.
    covered_us: u64,
    /// Whether more must follow, if the run went on to its planned end.
    is_unfinished: bool,
    has_plan: bool,
}

impl JournalReader {
    pub(crate) fn open(folder: &RunFolder) -> Result<Self, ReportError> {
        let has_plan = !folder.info.planned.is_zero();
        let path = folder.dir.join(JOURNAL);
        Ok(Self {
            input: BufReader::with_capacity(
                READ_BYTES,
                File::open(&path).map_err(ReportError::reading(&path))?,
            ),
            path,
            line_number: 0,
            damage: None,
            endings: None,
            last: None,
            covered_us: 0,
            is_unfinished: has_plan,
            has_plan,
        })
    }

    pub(crate) fn next_interval(&mut self) -> Result<Option<StoredInterval>, ReportError> {
        let mut line = Vec::with_capacity(READ_BYTES);
        loop {
            line.clear();
            let mut input = self.input.by_ref().take(MAX_LINE_BYTES);
            let read = input.read_until(b'\n', &mut line);
            if read.map_err(ReportError::reading(&self.path))? == 0 {
                return Ok(None);
            }
            self.line_number += 1;
            // Checking the whole line's UTF-8 is faster than checking each string's.
            let text = str::from_utf8(without_bom(&line)).unwrap_or_default();
            match serde_json::from_str(text) {
                Ok(JournalLine::Interval(interval)) => {
                    if self.admit(&interval) {
                        return Ok(Some(interval));
                    }
                }
                Ok(JournalLine::End(endings)) => self.endings = Some(endings),
                // A kill can cut the last line short. The missing end record reports that.
                Err(_) if line.trim_ascii().is_empty() || !line.ends_with(b"\n") => {}
                Err(_) => self.note_damage("is damaged, and was left out"),
            }
        }
    }

    /// Checks that an interval follows the one before it. Returns false if it is to be left out.
    fn admit(&mut self, interval: &StoredInterval) -> bool {
        let place = (interval.start_us, interval.end_us, interval.phase);
        let range = interval.time_range();
        if (self.last).is_some_and(|last| place == last || interval.start_us < last.0) {
            self.note_damage(&format!(
                "({range}) is doubled or out of order, and was left out"
            ));
            return false;
        }
        if interval.start_us > self.covered_us {
            let gap = TimeRange {
                from_s: self.covered_us as f64 / 1e6,
                to_s: range.from_s,
            };
            self.note_damage(&format!("follows a gap: {gap} is missing or out of order"));
        }
        self.last = Some(place);
        self.covered_us = self.covered_us.max(interval.end_us);
        // Every run ends with a drain, which lasts until the last bot has left.
        self.is_unfinished =
            self.has_plan && (interval.phase != RunPhase::Drain || interval.bots > 0);
        true
    }

    fn note_damage(&mut self, what: &str) {
        let (line, path) = (self.line_number, self.path.display());
        (self.damage).get_or_insert_with(|| format!("line {line} of {path} {what}"));
    }

    /// How the run ended, once every interval has been read.
    pub(crate) fn endings(mut self) -> Vec<RunEnd> {
        let mut endings = self.endings.take().unwrap_or(vec![RunEnd::Unclosed]);
        let is_explained = endings.iter().any(|end| matches!(end, RunEnd::Invalid(_)));
        if self.is_unfinished && endings.contains(&RunEnd::Completed) && !is_explained {
            let covered = format::micros(self.covered_us);
            self.note_damage(&format!(
                "follows a gap: everything after {covered} is missing"
            ));
        }
        endings.extend(self.damage.map(RunEnd::Invalid));
        endings
    }
}
