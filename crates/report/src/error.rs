//! Why a run's folder could not be made, read or merged.

use std::io;
use std::path::{Path, PathBuf};

use crate::format::printable;
use crate::info::ShardInfo;
use crate::layout::FORMAT;

/// A failure to write, read or merge results.
#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    /// A threshold is malformed, or names something unknown.
    #[error(transparent)]
    Threshold(#[from] ThresholdError),
    /// The driver declares a name that is reserved for the server's ticks.
    #[error("the driver records `{0}`, which is the server's name for its ticks: choose another")]
    ReservedName(String),
    /// The folder holds a file that a run would write.
    #[error("{0} already exists, and results are never overwritten: choose another --out")]
    AlreadyExists(PathBuf),
    /// The folder's run has not ended, and its files must not be replaced under it.
    #[error("the run in {0} is still going: give --out to see its results so far")]
    InProgress(PathBuf),
    /// A file or folder could not be written.
    #[error("cannot write {0}: {1}")]
    Write(PathBuf, io::Error),
    /// A file could not be read.
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    /// The folder is not a run's.
    #[error("{0} is not a run's folder: {1}")]
    NotARun(PathBuf, String),
    /// No kept shot has the id that was asked for.
    #[error("this run {0}: without --id, `lagswarm shots` lists those that it has")]
    NoSuchShot(String),
    /// The folder comes from a later release.
    #[error("{0} has format {1}, and this release reads up to {FORMAT}: upgrade lagswarm")]
    NewerFormat(PathBuf, u64),
    /// Some of a run's shards were not given.
    #[error("{0} missing: `lagswarm report` needs every shard's folder, or --partial")]
    MissingShards(String),
    /// One shard was given twice.
    #[error("{shard} is repeated: in {first} and in {second}")]
    RepeatedShard {
        /// Which shard.
        shard: ShardInfo,
        /// The first folder that holds it.
        first: PathBuf,
        /// The second folder that holds it.
        second: PathBuf,
    },
    /// A folder belongs to another run than the rest.
    #[error("{foreign} is not a shard of the same run as {reference}: {difference}")]
    ForeignShard {
        /// The folder that differs.
        foreign: PathBuf,
        /// One of the other folders.
        reference: PathBuf,
        /// The first difference that was found.
        difference: String,
    },
}

impl ReportError {
    /// Returns 3 when results cannot be written or a shard is missing, and 2 for bad input.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Write(..) | Self::MissingShards(_) => 3,
            _ => 2,
        }
    }

    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Write(path.into(), cause)
    }

    pub(crate) fn reading(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Read(path.into(), cause)
    }
}

/// A threshold that cannot be used, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{}`: {}", printable(text), printable(problem))]
pub struct ThresholdError {
    /// The threshold as written.
    pub text: String,
    /// What is wrong with it, and what may have been meant.
    pub problem: String,
}
