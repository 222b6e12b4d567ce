//! A file that grows by whole lines.

use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::Error;

/// Nothing is held back in a buffer, so what was appended outlives a killed process.
#[derive(Debug)]
pub(super) struct LineFile {
    path: PathBuf,
    file: File,
    length: u64,
}

impl LineFile {
    /// Refuses a file that exists.
    pub(super) fn create(path: PathBuf) -> Result<Self, Error> {
        match File::options().append(true).create_new(true).open(&path) {
            Ok(file) => Ok(Self {
                path,
                file,
                length: 0,
            }),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Err(Error::Occupied(path)),
            Err(cause) => Err(Error::Write(path, cause)),
        }
    }

    /// When the disk fills part way, the file is cut back to its last whole line.
    pub(super) fn append(&mut self, lines: &[u8]) -> Result<(), Error> {
        if let Err(cause) = self.file.write_all(lines) {
            let _ = self.file.set_len(self.length);
            return Err(Error::Write(self.path.clone(), cause));
        }
        self.length += lines.len() as u64;
        Ok(())
    }

    /// Tells [`is_claimed`] that this process is still writing, until it ends in any way. Not
    /// every file system can, and a run must not depend on it.
    pub(super) fn claim(&self) {
        let _ = self.file.try_lock();
    }

    /// Waits for the disk. Some file systems report only now that they are full.
    pub(super) fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().map_err(Error::writing(&self.path))
    }

    /// From now on, every write finds the disk full.
    #[cfg(test)]
    pub(super) fn fill_disk(&mut self) {
        self.file = File::options().write(true).open("/dev/full").unwrap();
    }
}

pub(super) fn is_claimed(path: &Path) -> bool {
    let locked = File::open(path).map(|file| file.try_lock_shared());
    matches!(locked, Ok(Err(TryLockError::WouldBlock)))
}
