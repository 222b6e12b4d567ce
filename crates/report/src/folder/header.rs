//! `run.json`: the format's version and the run's description.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{FORMAT, HEADER};
use crate::error::Error;
use crate::info::RunInfo;

const MAX_HEADER_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Header {
    format: u64,
    /// The release that wrote it.
    lagswarm: String,
    /// Whether this record was made from other folders, and so can be made again.
    pub(super) is_copy: bool,
    pub(super) run: RunInfo,
}

impl Header {
    pub(super) fn new(run: RunInfo, is_copy: bool) -> Self {
        Self {
            format: FORMAT,
            lagswarm: env!("CARGO_PKG_VERSION").into(),
            is_copy,
            run,
        }
    }

    pub(super) fn read(dir: &Path) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }

        let path = dir.join(HEADER);
        let not_a_run = |why: String| Error::NotARun(dir.into(), why);
        let file = File::open(&path).map_err(|cause| match cause.kind() {
            ErrorKind::NotADirectory => not_a_run("it is a file".into()),
            ErrorKind::NotFound if dir.exists() => not_a_run(format!("it has no {HEADER}")),
            ErrorKind::NotFound => not_a_run("it does not exist".into()),
            _ => Error::Read(path.clone(), cause),
        })?;
        let mut bytes = Vec::new();
        file.take(MAX_HEADER_BYTES)
            .read_to_end(&mut bytes)
            .map_err(Error::reading(&path))?;
        let bytes = super::without_bom(&bytes);
        let damaged = |cause| not_a_run(format!("its {HEADER} is damaged: {cause}"));
        let Version { format } = serde_json::from_slice(bytes).map_err(damaged)?;
        if format > FORMAT {
            return Err(Error::Newer(dir.into(), format));
        }
        serde_json::from_slice(bytes).map_err(damaged)
    }
}
