//! Writes a run's folder while the run goes on.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use lagswarm_metrics::{Interval, Phase};

use super::header::Header;
use super::hlog::Hlog;
use super::journal::Entry;
use super::lines::LineFile;
use super::{HEADER, HLOG, JOURNAL, RENDERED, SCENARIO, render_files};
use crate::analysis::Analysis;
use crate::error::Error;
use crate::info::RunInfo;
use crate::naming;
use crate::render::format;
use crate::report::Report;
use crate::slice::{Intake, Slice};
use crate::verdict::{Blame, Ending};

/// How many runs of one name may begin within a second.
const MAX_NAMESAKES: u32 = 1000;
const MAX_FOLDER_NAME_CHARS: usize = 40;

/// Whether a run should go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Flow {
    /// Nothing stands in its way.
    Continue,
    /// A threshold marked `abort` was breached, or the results can no longer be written. The
    /// recording remembers which, and still takes the intervals that follow.
    Stop,
}

/// The folder of a run in progress.
#[derive(Debug)]
pub struct Recording {
    pub(super) dir: PathBuf,
    made_dir: bool,
    intake: Intake,
    analysis: Analysis,
    pub(super) journal: LineFile,
    hlog: Hlog,
    aborted: Option<String>,
    warnings: Vec<Ending>,
    write_error: Option<Error>,
}

impl Recording {
    /// Starts a run's files in `dir`, which is made if need be.
    ///
    /// # Errors
    /// A threshold or a name is wrong, or `dir` holds a run's file or is not writable.
    pub fn create(dir: &Path, info: RunInfo) -> Result<Self, Error> {
        Self::start(dir, Analysis::new(info)?, false)
    }

    /// Starts a run's files in a new folder within `parent`, named for its time and scenario.
    ///
    /// # Errors
    /// A threshold or a name is wrong, or `parent` is not writable.
    pub fn create_under(parent: &Path, info: RunInfo) -> Result<Self, Error> {
        let analysis = Analysis::new(info)?;
        let dir = new_folder(parent, &analysis.info)?;
        let started = Self::start(&dir, analysis, false).inspect_err(|_| remove_files(&dir, true));
        started.map(|recording| Self {
            made_dir: true,
            ..recording
        })
    }

    pub(super) fn start(dir: &Path, analysis: Analysis, is_copy: bool) -> Result<Self, Error> {
        if let Some(name) = naming::usurped(&analysis.info) {
            return Err(Error::UsurpedName(name.clone()));
        }
        let made_dir = !dir.exists();
        fs::create_dir_all(dir).map_err(Error::writing(dir))?;
        if let Some(taken) = file_paths(dir).find(|path| path.symlink_metadata().is_ok()) {
            return Err(Error::Occupied(taken));
        }
        // Of two runs that race for one folder, only one makes this file.
        let journal = LineFile::create(dir.join(JOURNAL))?;
        journal.claim();
        let hlog = begin_files(dir, &analysis.info, is_copy);
        Ok(Self {
            hlog: hlog.inspect_err(|_| remove_files(dir, made_dir))?,
            dir: dir.into(),
            made_dir,
            intake: Intake::new(&analysis.info),
            analysis,
            journal,
            aborted: None,
            warnings: Vec::new(),
            write_error: None,
        })
    }

    /// Removes the files of a run that never began.
    pub fn discard(self) {
        remove_files(&self.dir, self.made_dir);
    }

    /// Stores an interval, in a way that outlives a killed process.
    pub fn append(&mut self, interval: &Interval) -> Flow {
        let slice = self.intake.slice(interval);
        self.append_slice(slice);
        // In the drain the run is over already, and its thresholds speak for themselves.
        if self.aborted.is_none() && interval.phase != Phase::Drain {
            self.aborted = self
                .analysis
                .watches
                .iter()
                .find_map(|watch| watch.abort_reason());
        }
        if self.aborted.is_some() || self.write_error.is_some() {
            Flow::Stop
        } else {
            Flow::Continue
        }
    }

    pub(super) fn append_slice(&mut self, mut slice: Slice) {
        let counted = self.analysis.add(&mut slice);
        // After one failure nothing more is written: a record with a hole would mislead.
        if self.write_error.is_none() {
            let written = self.journal.append(&Entry::Interval(&slice).line());
            self.write_error = written
                .and_then(|()| self.hlog.append(&slice, &counted))
                .err();
        }
    }

    /// Keeps a warning with the run's results.
    pub fn warn(&mut self, text: impl Into<String>) {
        self.warnings.push(Ending::Warning(text.into()));
    }

    /// Judges the run and writes the rest of its files. If they cannot be written, the report
    /// still has every figure, and is invalid.
    pub fn finish(mut self, ending: Ending) -> Report {
        let aborted = self.aborted.take().map(Ending::Aborted);
        let warnings = std::mem::take(&mut self.warnings);
        self.close(
            [ending]
                .into_iter()
                .chain(aborted)
                .chain(warnings)
                .collect(),
        )
    }

    pub(super) fn close(mut self, mut endings: Vec<Ending>) -> Report {
        let had_failed = self.write_error.is_some();
        endings.extend(
            self.write_error
                .map(|error| Ending::Invalid(error.to_string())),
        );
        let closed = self.journal.append(&Entry::End(endings.clone()).line());
        let mut report = Report::new(self.analysis, &endings, &self.dir);
        if let Err(error) = closed.and_then(|()| self.journal.sync())
            && !had_failed
        {
            report.judgement.blame(Blame::Setup, error.to_string());
        }
        render_files(&mut report);
        report
    }
}

fn begin_files(dir: &Path, info: &RunInfo, is_copy: bool) -> Result<Hlog, Error> {
    let header = serde_json::to_string_pretty(&Header::new(info.clone(), is_copy))
        .expect("every key in a header is a string");
    LineFile::create(dir.join(HEADER))?.append((header + "\n").as_bytes())?;
    LineFile::create(dir.join(SCENARIO))?.append(info.scenario.as_bytes())?;
    Hlog::create(dir.join(HLOG), info)
}

fn file_paths(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let names = [HEADER, JOURNAL, HLOG, SCENARIO]
        .into_iter()
        .chain(RENDERED.map(|file| file.0));
    names.map(|name| dir.join(name))
}

/// Removes a run's own files, and no others.
pub(super) fn remove_files(dir: &Path, with_dir: bool) {
    for path in file_paths(dir) {
        let _ = fs::remove_file(path);
    }
    if with_dir {
        let _ = fs::remove_dir(dir);
    }
}

/// Makes a folder such as `20260131-094500-smoke`, which nobody else has.
pub(super) fn new_folder(parent: &Path, info: &RunInfo) -> Result<PathBuf, Error> {
    fs::create_dir_all(parent).map_err(Error::writing(parent))?;
    let time = format::date(info.started_unix_ms)
        .replace(['-', ':'], "")
        .replace(" UTC", "");
    let shard = info
        .shard
        .map_or(String::new(), |shard| format!("-shard{}", shard.index));
    let label = format!("{time} {}", info.name);
    let safe = label
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' });
    let stem: String = safe.take(time.len() + 1 + MAX_FOLDER_NAME_CHARS).collect();
    let stem = format!("{}{shard}", stem.trim_end_matches('-'));
    for attempt in 1..=MAX_NAMESAKES {
        let dir = parent.join(if attempt == 1 {
            stem.clone()
        } else {
            format!("{stem}-{attempt}")
        });
        match fs::create_dir(&dir) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
            made => return made.map_err(Error::writing(&dir)).map(|()| dir.clone()),
        }
    }
    Err(Error::Occupied(parent.join(stem)))
}
