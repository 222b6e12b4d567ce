//! `run --record`: the trace of the reference server's first match.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use lagswarm_server::trace::Recording;

use crate::child::Setup;

/// Makes the file, so that a path which cannot be written is refused before the run.
pub(crate) fn prepare(setup: Option<&mut Setup>, path: &Path) -> Result<()> {
    let setup = setup.context("--record needs the run's own reference server, not a target")?;
    create(path)?;
    setup.record = Some(path.into());
    Ok(())
}

/// In the process that holds the matches: starts writing, if the setup asks for a trace.
pub(crate) fn start(setup: &mut Setup) -> Result<Option<Recording>> {
    let Some(path) = &setup.record else {
        return Ok(None);
    };
    let (recording, recorder) = Recording::start(create(path)?)?;
    setup.recorder = Some(recorder);
    Ok(Some(recording))
}

/// Writes the rest of the trace.
pub(crate) fn finish(recording: Option<Recording>) -> Result<()> {
    let finished = recording.map(Recording::finish).transpose();
    finished.map(drop).context("the trace is incomplete")
}

fn create(path: &Path) -> Result<File> {
    File::create(path).with_context(|| format!("cannot write the trace {}", path.display()))
}
