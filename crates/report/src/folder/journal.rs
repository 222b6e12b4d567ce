//! `intervals.jsonl`: a line for each slice, and a last one that says how the run ended.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::JOURNAL;
use crate::error::Error;
use crate::slice::Slice;
use crate::verdict::Ending;

const MAX_LINE_BYTES: u64 = 256 << 20;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Entry<S> {
    Interval(S),
    End(Vec<Ending>),
}

impl Entry<&Slice> {
    pub(super) fn line(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(self).expect("every key in an entry is a string");
        line.push(b'\n');
        line
    }
}

/// Reads a journal one slice at a time, and as much of a damaged one as it can.
#[derive(Debug)]
pub(super) struct JournalReader {
    path: PathBuf,
    input: BufReader<File>,
    line_number: u64,
    damage: Option<String>,
    endings: Option<Vec<Ending>>,
}

impl JournalReader {
    pub(super) fn open(dir: &Path) -> Result<Self, Error> {
        let path = dir.join(JOURNAL);
        Ok(Self {
            input: BufReader::new(File::open(&path).map_err(Error::reading(&path))?),
            path,
            line_number: 0,
            damage: None,
            endings: None,
        })
    }

    pub(super) fn next_slice(&mut self) -> Result<Option<Slice>, Error> {
        let mut line = Vec::new();
        loop {
            line.clear();
            let read = self
                .input
                .by_ref()
                .take(MAX_LINE_BYTES)
                .read_until(b'\n', &mut line);
            if read.map_err(Error::reading(&self.path))? == 0 {
                return Ok(None);
            }
            self.line_number += 1;
            match serde_json::from_slice(super::without_bom(&line)) {
                Ok(Entry::Interval(slice)) => return Ok(Some(slice)),
                Ok(Entry::End(endings)) => self.endings = Some(endings),
                // A kill can cut the last line short, and the missing end tells of that.
                Err(_) if line.trim_ascii().is_empty() || !line.ends_with(b"\n") => {}
                Err(_) => {
                    let place = format!("line {} of {}", self.line_number, self.path.display());
                    self.damage
                        .get_or_insert(format!("{place} is damaged, and was left out"));
                }
            }
        }
    }

    /// How the run ended, once every slice has been read.
    pub(super) fn endings(self) -> Vec<Ending> {
        let mut endings = self.endings.unwrap_or_else(|| vec![Ending::Unclosed]);
        endings.extend(self.damage.map(Ending::Invalid));
        endings
    }
}
