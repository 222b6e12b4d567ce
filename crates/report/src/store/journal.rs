//! `intervals.jsonl`: a line for each interval, and a last one that says how the run ended.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::interval::StoredInterval;
use super::lines::without_bom;
use super::run_end::RunEnd;
use crate::error::ReportError;
use crate::layout::JOURNAL;

const MAX_LINE_BYTES: u64 = 256 << 20;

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
}

impl JournalReader {
    pub(crate) fn open(dir: &Path) -> Result<Self, ReportError> {
        let path = dir.join(JOURNAL);
        Ok(Self {
            input: BufReader::new(File::open(&path).map_err(ReportError::reading(&path))?),
            path,
            line_number: 0,
            damage: None,
            endings: None,
        })
    }

    pub(crate) fn next_interval(&mut self) -> Result<Option<StoredInterval>, ReportError> {
        let mut line = Vec::new();
        loop {
            line.clear();
            let mut input = self.input.by_ref().take(MAX_LINE_BYTES);
            let read = input.read_until(b'\n', &mut line);
            if read.map_err(ReportError::reading(&self.path))? == 0 {
                return Ok(None);
            }
            self.line_number += 1;
            match serde_json::from_slice(without_bom(&line)) {
                Ok(JournalLine::Interval(interval)) => return Ok(Some(interval)),
                Ok(JournalLine::End(endings)) => self.endings = Some(endings),
                // A kill can cut the last line short. The missing end record reports that.
                Err(_) if line.trim_ascii().is_empty() || !line.ends_with(b"\n") => {}
                Err(_) => {
                    let place = format!("line {} of {}", self.line_number, self.path.display());
                    let damage = format!("{place} is damaged, and was left out");
                    self.damage.get_or_insert(damage);
                }
            }
        }
    }

    /// How the run ended, once every interval has been read.
    pub(crate) fn endings(self) -> Vec<RunEnd> {
        let mut endings = self.endings.unwrap_or_else(|| vec![RunEnd::Unclosed]);
        endings.extend(self.damage.map(RunEnd::Invalid));
        endings
    }
}
