//! `run --record`: the trace of the reference server's first match.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use lagswarm_rewind::trace::{TraceRecorder, TraceRecording};
use lagswarm_system::{claim_file, is_file_claimed};

/// Refuses a path that cannot be written or that holds something.
///
/// Keep the file open until the trace is finished: it shuts other runs out, and the reader of a
/// named pipe would take its closing for the end.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let was_taken = path.is_file() && is_file_claimed(path);
    let file = open(path)?;
    if file.metadata()?.is_file() {
        ensure!(
            !was_taken && claim_file(&file) && file.metadata()?.len() == 0,
            "{} already exists and is never overwritten; name another file for --record",
            path.display()
        );
    }
    Ok(file)
}

/// Starts writing the trace, if there is a path. Call it in the process that holds the matches.
pub(crate) fn start(path: Option<&Path>) -> Result<Option<(TraceRecording, TraceRecorder)>> {
    let start = |path| Ok(TraceRecording::start(open(path)?)?);
    path.map(start).transpose()
}

/// Writes the rest of the trace.
pub(crate) fn finish(recording: Option<TraceRecording>) -> Result<()> {
    let finished = recording.map(TraceRecording::finish).transpose();
    finished.map(drop).context("the trace is incomplete")
}

fn open(path: &Path) -> Result<File> {
    let file = File::options().append(true).create(true).open(path);
    file.with_context(|| format!("cannot write the trace {}", path.display()))
}
