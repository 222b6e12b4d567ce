//! Writes a run's folder while the run goes on.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use lagswarm_metrics::{Interval, RunPhase};

use super::rendered::{RENDERED, render_files};
use crate::builder::ReportBuilder;
use crate::error::ReportError;
use crate::info::RunInfo;
use crate::layout::{HEADER, HLOG, JOURNAL, SCENARIO};
use crate::report::Report;
use crate::store::converter::IntervalConverter;
use crate::store::header::RunHeader;
use crate::store::hlog::HistogramLog;
use crate::store::interval::StoredInterval;
use crate::store::journal::JournalLine;
use crate::store::lines::LineFile;
use crate::store::run_end::RunEnd;
use crate::{format, naming};

/// How many runs of one name may begin within a second.
const MAX_SAME_NAME: u32 = 1000;
const MAX_FOLDER_NAME_CHARS: usize = 40;

/// Whether a run should go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum RunControl {
    /// The run may go on.
    Continue,
    /// A threshold marked `abort` was breached, or the results can no longer be written. The writer
    /// remembers which, and still accepts the intervals that follow.
    Stop,
}

/// The folder of a run in progress.
#[derive(Debug)]
pub struct RunWriter {
    pub(super) dir: PathBuf,
    made_dir: bool,
    converter: IntervalConverter,
    builder: ReportBuilder,
    pub(super) journal: LineFile,
    hlog: HistogramLog,
    aborted: Option<String>,
    warnings: Vec<RunEnd>,
    write_error: Option<ReportError>,
}

impl RunWriter {
    /// Starts a run's files in `dir`, which is made if need be.
    ///
    /// # Errors
    /// A threshold or a name is wrong, or `dir` holds a run's file or is not writable.
    pub fn create(dir: &Path, info: RunInfo) -> Result<Self, ReportError> {
        Self::start(dir, ReportBuilder::new(info)?, false)
    }

    /// Starts a run's files in a new folder within `parent`, named for its time and scenario.
    ///
    /// # Errors
    /// A threshold or a name is wrong, or `parent` is not writable.
    pub fn create_under(parent: &Path, info: RunInfo) -> Result<Self, ReportError> {
        let builder = ReportBuilder::new(info)?;
        let dir = new_folder(parent, &builder.info)?;
        let started = Self::start(&dir, builder, false).inspect_err(|_| remove_files(&dir, true));
        started.map(|writer| Self {
            made_dir: true,
            ..writer
        })
    }

    pub(super) fn start(
        dir: &Path,
        builder: ReportBuilder,
        is_copy: bool,
    ) -> Result<Self, ReportError> {
        if let Some(name) = naming::reserved_name(&builder.info) {
            return Err(ReportError::ReservedName(name.clone()));
        }
        let made_dir = !dir.exists();
        fs::create_dir_all(dir).map_err(ReportError::writing(dir))?;
        if let Some(taken) = file_paths(dir).find(|path| path.symlink_metadata().is_ok()) {
            return Err(ReportError::AlreadyExists(taken));
        }
        // Of two runs that race for one folder, only one makes this file.
        let journal = LineFile::create(dir.join(JOURNAL))?;
        journal.claim();
        let hlog = begin_files(dir, &builder.info, is_copy);
        Ok(Self {
            hlog: hlog.inspect_err(|_| remove_files(dir, made_dir))?,
            dir: dir.into(),
            made_dir,
            converter: IntervalConverter::new(&builder.info),
            builder,
            journal,
            aborted: None,
            warnings: Vec::new(),
            write_error: None,
        })
    }

    /// The run's folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Removes the files of a run that never began.
    pub fn discard(self) {
        // Windows may keep the folder of an open file.
        drop((self.journal, self.hlog));
        remove_files(&self.dir, self.made_dir);
    }

    /// Stores an interval, in a way that outlives a killed process.
    pub fn append(&mut self, interval: &Interval) -> RunControl {
        let stored = self.converter.convert(interval);
        self.append_stored(&stored);
        // In the drain the run is over already, so there is nothing left to abort.
        if self.aborted.is_none() && interval.phase != RunPhase::Drain {
            self.aborted = self.builder.abort_reason();
        }
        if self.aborted.is_some() || self.write_error.is_some() {
            RunControl::Stop
        } else {
            RunControl::Continue
        }
    }

    pub(super) fn append_stored(&mut self, interval: &StoredInterval) {
        let counted = self.builder.add(interval);
        // After one failure nothing more is written: a record with a hole would mislead.
        if self.write_error.is_none() {
            let written = self.journal.append(&JournalLine::Interval(interval).line());
            let written = written.and_then(|()| self.hlog.append(interval, &counted));
            self.write_error = written.err();
        }
    }

    /// Keeps a warning with the run's results.
    pub fn warn(&mut self, text: impl Into<String>) {
        self.warnings.push(RunEnd::Warning(text.into()));
    }

    /// Judges the run and writes the rest of its files. If they cannot be written, the report
    /// still has every figure, and is invalid.
    pub fn finish(mut self, ending: RunEnd) -> Report {
        let mut endings = vec![ending];
        endings.extend(self.aborted.take().map(RunEnd::Aborted));
        endings.append(&mut self.warnings);
        self.close(endings)
    }

    pub(super) fn close(mut self, mut endings: Vec<RunEnd>) -> Report {
        let had_failed = self.write_error.is_some();
        let failure = self.write_error.map(|error| error.to_string());
        endings.extend(failure.map(RunEnd::Invalid));
        let closed = self
            .journal
            .append(&JournalLine::End(endings.clone()).line());
        let mut report = self.builder.finish(&endings, &self.dir);
        if let Err(error) = closed.and_then(|()| self.journal.sync())
            && !had_failed
        {
            report.assessment.fail_to_write(error.to_string());
        }
        render_files(&mut report);
        report
    }
}

fn begin_files(dir: &Path, info: &RunInfo, is_copy: bool) -> Result<HistogramLog, ReportError> {
    let header = serde_json::to_string_pretty(&RunHeader::new(info.clone(), is_copy))
        .expect("every key in a header is a string");
    LineFile::create(dir.join(HEADER))?.append((header + "\n").as_bytes())?;
    LineFile::create(dir.join(SCENARIO))?.append(info.scenario.as_bytes())?;
    HistogramLog::create(dir.join(HLOG), info)
}

fn file_paths(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let names = [HEADER, JOURNAL, HLOG, SCENARIO].into_iter();
    let names = names.chain(RENDERED.map(|file| file.0));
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

/// Makes a new folder such as `20260131-094500-smoke`, which no other run uses.
pub(super) fn new_folder(parent: &Path, info: &RunInfo) -> Result<PathBuf, ReportError> {
    fs::create_dir_all(parent).map_err(ReportError::writing(parent))?;
    let time = format::utc(info.started_unix_ms).strftime("%Y%m%d-%H%M%S");
    let name: String = info.name.chars().take(MAX_FOLDER_NAME_CHARS).collect();
    let stem = format!("{time}-{name}").replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let mut stem = stem.trim_end_matches('-').to_owned();
    stem.extend(info.shard.map(|shard| format!("-shard{}", shard.index)));
    for attempt in 1..=MAX_SAME_NAME {
        let dir = match attempt {
            1 => parent.join(&stem),
            _ => parent.join(format!("{stem}-{attempt}")),
        };
        match fs::create_dir(&dir) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
            made => {
                return made
                    .map_err(ReportError::writing(&dir))
                    .map(|()| dir.clone());
            }
        }
    }
    Err(ReportError::AlreadyExists(parent.join(stem)))
}
