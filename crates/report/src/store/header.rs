//! `run.json`: the format's version and the run's description.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::lines::without_bom;
use crate::error::ReportError;
use crate::info::RunInfo;
use crate::layout::{EXACT_FORMAT, FORMAT, HEADER};

const MAX_HEADER_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunHeader {
    format: u64,
    /// The release that wrote it.
    lagswarm: String,
    /// Whether this record was made from other folders, and so can be made again.
    pub(crate) is_copy: bool,
    pub(crate) run: RunInfo,
}

impl RunHeader {
    pub(crate) fn new(run: RunInfo, is_copy: bool) -> Self {
        Self {
            format: if run.is_scraped { FORMAT } else { EXACT_FORMAT },
            lagswarm: env!("CARGO_PKG_VERSION").into(),
            is_copy,
            run,
        }
    }

    pub(crate) fn read(dir: &Path) -> Result<Self, ReportError> {
        #[derive(Deserialize)]
        struct HeaderVersion {
            format: u64,
        }

        let path = dir.join(HEADER);
        let not_a_run = |why: String| ReportError::NotARun(dir.into(), why);
        let file = File::open(&path).map_err(|cause| match cause.kind() {
            ErrorKind::NotADirectory => not_a_run("it is a file".into()),
            ErrorKind::NotFound if dir.exists() => not_a_run(format!("it has no {HEADER}")),
            ErrorKind::NotFound => not_a_run("it does not exist".into()),
            _ => ReportError::Read(path.clone(), cause),
        })?;
        let mut bytes = Vec::new();
        let read = file.take(MAX_HEADER_BYTES).read_to_end(&mut bytes);
        read.map_err(ReportError::reading(&path))?;
        let bytes = without_bom(&bytes);
        let damaged = |cause| not_a_run(format!("its {HEADER} is damaged: {cause}"));
        let HeaderVersion { format } = serde_json::from_slice(bytes).map_err(damaged)?;
        if format > FORMAT {
            return Err(ReportError::NewerFormat(dir.into(), format));
        }
        serde_json::from_slice(bytes).map_err(damaged)
    }
}
