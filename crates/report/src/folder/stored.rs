//! Opens a stored run, to judge it or to render it again.

use std::fs;
use std::path::{Path, PathBuf};

use super::header::Header;
use super::hlog::Hlog;
use super::lines::is_claimed;
use super::merge::Merge;
use super::recording::{Recording, new_folder, remove_files};
use super::shards::{self, Part};
use super::{HLOG, JOURNAL, SCENARIO, render_files, replace_file};
use crate::analysis::Analysis;
use crate::error::Error;
use crate::info::RunInfo;
use crate::render::format;
use crate::report::Report;
use crate::slice::Slice;
use crate::verdict::{Blame, Ending};

const NOTABLE_STAGGER_MS: u64 = 1000;

/// One run on disk: a folder, or the folders of its shards.
#[derive(Debug)]
pub struct StoredRun {
    /// At least one, in the order of their shards.
    parts: Vec<Part>,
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
    pub fn open(dirs: &[PathBuf], partial: bool) -> Result<Self, Error> {
        let read = |dir: &PathBuf| {
            Header::read(dir).map(|header| Part {
                dir: dir.clone(),
                info: header.run,
            })
        };
        let mut parts = dirs.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        let missing = match shards::check(&parts)? {
            Some(missing) if !partial => return Err(Error::MissingShards(missing)),
            missing => missing,
        };
        parts.sort_by_key(|part| part.info.shard.map(|shard| shard.index));
        let first = parts
            .first()
            .ok_or_else(|| Error::MissingShards("every folder is".into()))?;
        let mut info = first.info.clone();
        for Part { info: other, .. } in &parts[1..] {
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
    pub fn load(&self) -> Result<Report, Error> {
        let (mut analysis, merge) = self.begin()?;
        let endings = self.replay(merge, |mut slice| drop(analysis.add(&mut slice)))?;
        Ok(Report::new(analysis, &endings, &self.parts[0].dir))
    }

    /// Writes the run's files into `out`. Without `out`, a single folder is rendered where it
    /// is, and shards are merged into a new folder within `parent`.
    ///
    /// # Errors
    /// The record cannot be read, or `out` is unwritable or holds another run.
    pub fn render(&self, out: Option<&Path>, parent: &Path) -> Result<Report, Error> {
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

    /// Leaves the record as it is. The log is made again, since a kill may have cut it short.
    fn render_in_place(&self, dir: &Path) -> Result<Report, Error> {
        if is_claimed(&dir.join(JOURNAL)) {
            return Err(Error::InProgress(dir.into()));
        }
        let (mut analysis, merge) = self.begin()?;
        let (path, draft) = (dir.join(HLOG), dir.join(HLOG).with_added_extension("draft"));
        let _ = fs::remove_file(&draft);
        let mut hlog = Hlog::create(draft.clone(), &self.info);
        let endings = self.replay(merge, |mut slice| {
            let counted = analysis.add(&mut slice);
            if let Ok(Err(error)) = hlog.as_mut().map(|hlog| hlog.append(&slice, &counted)) {
                hlog = Err(error);
            }
        });
        let replace = |_| fs::rename(&draft, &path).map_err(Error::writing(&path));
        let replaced = endings.map(|endings| (endings, hlog.and_then(replace)));
        let _ = fs::remove_file(&draft);
        let (endings, replaced) = replaced?;
        let mut report = Report::new(analysis, &endings, dir);
        // One that is there may have been edited, to be run again.
        let scenario = dir.join(SCENARIO);
        let replaced = replaced.and_then(|()| match scenario.exists() {
            true => Ok(()),
            false => replace_file(&scenario, &self.info.scenario),
        });
        match replaced {
            Ok(()) => render_files(&mut report),
            Err(error) => {
                let text = format!("{error}; give --out to render the run elsewhere");
                report.judgement.blame(Blame::Setup, text);
            }
        }
        Ok(report)
    }

    fn render_copy(&self, out: Option<&Path>, parent: &Path) -> Result<Report, Error> {
        let (analysis, merge) = self.begin()?;
        let out = &out.map_or_else(|| new_folder(parent, &self.info), |out| Ok(out.into()))?;
        // An earlier rendering of this very run is the one thing that may be replaced.
        if Header::read(out).is_ok_and(|there| there.is_copy && there.run == self.info) {
            remove_files(out, false);
        }
        let mut recording = Recording::start(out, analysis, true)?;
        match self.replay(merge, |slice| recording.append_slice(slice)) {
            Ok(endings) => Ok(recording.close(endings)),
            Err(error) => {
                recording.discard();
                Err(error)
            }
        }
    }

    /// Finds out whether the record can be read, before anything is written or removed.
    fn begin(&self) -> Result<(Analysis, Merge), Error> {
        Ok((Analysis::new(self.info.clone())?, Merge::open(&self.parts)?))
    }

    fn replay(&self, mut merge: Merge, mut take: impl FnMut(Slice)) -> Result<Vec<Ending>, Error> {
        while let Some(slice) = merge.next_slice()? {
            take(slice);
        }
        let mut endings = merge.endings();
        endings.extend(
            self.missing
                .iter()
                .map(|missing| Ending::Invalid(format!("{missing} missing"))),
        );
        endings.extend(self.stagger_warning().map(Ending::Warning));
        Ok(endings)
    }

    /// Shards are merged by the time since their own starts.
    fn stagger_warning(&self) -> Option<String> {
        let last_start = self
            .parts
            .iter()
            .map(|part| part.info.started_unix_ms)
            .max()?;
        let apart_ms = last_start - self.info.started_unix_ms;
        (self.info.target.is_some() && apart_ms > NOTABLE_STAGGER_MS).then(|| {
            let apart = format::seconds(apart_ms as f64 / 1e3);
            format!("the shards began {apart} apart, so the server did not meet the load shown: give them one --start-at")
        })
    }
}
