//! Opens a stored run, to judge it or to render it again.

use std::fs;
use std::path::{Path, PathBuf};

use super::rendered::{render_files, replace_file};
use super::stored_shots::{ShotFilter, StoredShots};
use super::writer::{RunWriter, new_folder, remove_files};
use crate::builder::ReportBuilder;
use crate::error::ReportError;
use crate::format;
use crate::info::RunInfo;
use crate::layout::{HLOG, JOURNAL, SCENARIO};
use crate::report::Report;
use crate::store::header::RunHeader;
use crate::store::hlog::HistogramLog;
use crate::store::interval::StoredInterval;
use crate::store::merge::MergedJournals;
use crate::store::run_end::RunEnd;
use crate::store::shards::{self, RunFolder};

const NOTABLE_STAGGER_MS: u64 = 1000;

/// One run on disk: a folder, or the folders of its shards.
#[derive(Debug)]
pub struct StoredRun {
    /// At least one, in the order of their shards.
    parts: Vec<RunFolder>,
    info: RunInfo,
    /// The absent shards, as the subject of a sentence.
    missing: Option<String>,
}

impl StoredRun {
    /// Opens a run's folder, or those of its shards. With `partial`, shards may be missing, and
    /// the verdict is then `invalid`.
    ///
    /// # Errors
    /// A folder is not a run's or is too new, or a shard is missing, repeated or foreign.
    pub fn open(dirs: &[PathBuf], partial: bool) -> Result<Self, ReportError> {
        let mut parts = Vec::new();
        for dir in dirs.iter().cloned() {
            let info = RunHeader::read(&dir)?.run;
            parts.push(RunFolder { dir, info });
        }
        let missing = match shards::check(&parts)? {
            Some(missing) if !partial => return Err(ReportError::MissingShards(missing)),
            missing => missing,
        };
        parts.sort_by_key(|part| part.info.shard.map(|shard| shard.index));
        let first = parts
            .first()
            .ok_or_else(|| ReportError::MissingShards("every folder is".into()))?;
        let mut info = first.info.clone();
        for RunFolder { info: other, .. } in &parts[1..] {
            info.shard = None;
            info.bots = info.bots.saturating_add(other.bots);
            info.started_unix_ms = info.started_unix_ms.min(other.started_unix_ms);
        }
        Ok(Self {
            parts,
            info,
            missing,
        })
    }

    /// Judges the run, and writes nothing.
    ///
    /// # Errors
    /// Its record cannot be read.
    pub fn load(&self) -> Result<Report, ReportError> {
        let (mut builder, merge) = self.begin()?;
        let endings = self.replay(merge, |interval| drop(builder.add(interval)))?;
        Ok(builder.finish(&endings, &self.parts[0].dir))
    }

    /// Reads the kept shots that match a filter. The run may still be going.
    ///
    /// # Errors
    /// Its record cannot be read.
    pub fn shots(&self, filter: ShotFilter) -> Result<StoredShots, ReportError> {
        let mut shots = StoredShots::new(filter);
        let mut merge = MergedJournals::open(&self.parts)?;
        merge.for_each(|interval| shots.add(interval), &self.parts[0].dir)?;
        let caveats = merge.endings().into_iter().filter_map(|end| match end {
            RunEnd::Invalid(why) => Some(format!("the run is invalid: {why}")),
            RunEnd::Unclosed => Some("the run is still going, or was killed".into()),
            _ => None,
        });
        let missing = self
            .missing
            .iter()
            .map(|them| format!("{them} not included"));
        shots.caveats = caveats.chain(missing).collect();
        Ok(shots)
    }

    /// Writes the run's files into `out`. Without `out`, a single folder is rendered where it
    /// is, and shards are merged into a new folder within `parent`.
    ///
    /// # Errors
    /// The record cannot be read, or `out` is unwritable or holds another run.
    pub fn render(&self, out: Option<&Path>, parent: &Path) -> Result<Report, ReportError> {
        let is_same = |a: &Path, b: &Path| {
            a.canonicalize()
                .is_ok_and(|a| b.canonicalize().ok() == Some(a))
        };
        match (out, self.parts.as_slice()) {
            (None, [only]) => self.render_in_place(&only.dir),
            (Some(out), [only]) if is_same(out, &only.dir) => self.render_in_place(out),
            _ => self.render_copy(out, parent),
        }
    }

    /// Leaves the record as it is. The log takes most of the time to write, so a second pass
    /// makes it again only if it is not whole, as after a kill.
    fn render_in_place(&self, dir: &Path) -> Result<Report, ReportError> {
        if lagswarm_system::is_file_claimed(&dir.join(JOURNAL)) {
            return Err(ReportError::InProgress(dir.into()));
        }
        let (mut builder, merge) = self.begin()?;
        let mut log_lines = 0;
        let endings = self.replay(merge, |interval| {
            log_lines += HistogramLog::line_count(&builder.add(interval));
        })?;
        let replaced = self.restore_log(&dir.join(HLOG), log_lines);
        let mut report = builder.finish(&endings, dir);
        // An existing scenario file is kept, because the user may have edited it to run again.
        let scenario = dir.join(SCENARIO);
        let replaced = replaced.and_then(|()| match scenario.exists() {
            true => Ok(()),
            false => replace_file(&scenario, &self.info.scenario),
        });
        match replaced {
            Ok(()) => render_files(&mut report),
            Err(error) => {
                let text = format!("{error}; give --out to render the run elsewhere");
                report.assessment.fail_to_write(text);
            }
        }
        Ok(report)
    }

    fn restore_log(&self, path: &Path, lines: usize) -> Result<(), ReportError> {
        let draft = path.with_added_extension("draft");
        let _ = fs::remove_file(&draft);
        let restored = HistogramLog::create(draft.clone(), &self.info).and_then(|mut hlog| {
            if hlog.is_whole_at(path, lines).unwrap_or(false) {
                return Ok(());
            }
            let (mut builder, mut merge) = self.begin()?;
            while let Some(interval) = merge.next_interval()? {
                let counted = builder.add(&interval);
                hlog.append(&interval, &counted)?;
            }
            fs::rename(&draft, path).map_err(ReportError::writing(path))
        });
        let _ = fs::remove_file(&draft);
        restored
    }

    fn render_copy(&self, out: Option<&Path>, parent: &Path) -> Result<Report, ReportError> {
        let (builder, merge) = self.begin()?;
        let out = &out.map_or_else(|| new_folder(parent, &self.info), |out| Ok(out.into()))?;
        // An earlier rendering of this very run is the one thing that may be replaced.
        if RunHeader::read(out).is_ok_and(|there| there.is_copy && there.run == self.info) {
            remove_files(out, false);
        }
        let mut writer = RunWriter::start(out, builder, true)?;
        match self.replay(merge, |interval| writer.append_stored(interval)) {
            Ok(endings) => Ok(writer.close(endings)),
            Err(error) => {
                writer.discard();
                Err(error)
            }
        }
    }

    /// Finds out whether the record can be read, before anything is written or removed.
    fn begin(&self) -> Result<(ReportBuilder, MergedJournals), ReportError> {
        Ok((
            ReportBuilder::new(self.info.clone())?,
            MergedJournals::open(&self.parts)?,
        ))
    }

    fn replay(
        &self,
        mut merge: MergedJournals,
        take: impl FnMut(&StoredInterval),
    ) -> Result<Vec<RunEnd>, ReportError> {
        merge.for_each(take, &self.parts[0].dir)?;
        let mut endings = merge.endings();
        if let Some(missing) = &self.missing {
            endings.push(RunEnd::Invalid(format!("{missing} missing")));
        }
        endings.extend(self.stagger_warning().map(RunEnd::Warning));
        Ok(endings)
    }

    /// Shards are merged by the time since their own starts.
    fn stagger_warning(&self) -> Option<String> {
        let starts = self.parts.iter().map(|part| part.info.started_unix_ms);
        let apart_ms = starts.max()? - self.info.started_unix_ms;
        (self.info.target.is_some() && apart_ms > NOTABLE_STAGGER_MS).then(|| {
            let apart = format::seconds(apart_ms as f64 / 1e3);
            format!("the shards began {apart} apart, so the server did not meet the load shown: give them one --start-at")
        })
    }
}
