//! A file that grows by whole lines.

use std::fs::{File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::ReportError;

/// Nothing is held back in a buffer, so what was appended outlives a killed process.
#[derive(Debug)]
pub(crate) struct LineFile {
    pub(crate) path: PathBuf,
    file: File,
    length: u64,
}

impl LineFile {
    /// Refuses a file that exists.
    pub(crate) fn create(path: PathBuf) -> Result<Self, ReportError> {
        match File::options().append(true).create_new(true).open(&path) {
            Ok(file) => Ok(Self {
                path,
                file,
                length: 0,
            }),
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                Err(ReportError::AlreadyExists(path))
            }
            Err(cause) => Err(ReportError::Write(path, cause)),
        }
    }

    /// When the disk fills part way, the file is cut back to its last whole line.
    pub(crate) fn append(&mut self, lines: &[u8]) -> Result<(), ReportError> {
        if let Err(cause) = self.file.write_all(lines) {
            let _ = self.file.set_len(self.length);
            return Err(ReportError::Write(self.path.clone(), cause));
        }
        self.length += lines.len() as u64;
        Ok(())
    }

    /// Locks the file until this process ends, to show that it is still writing. Not every file
    /// system has locks, so a failure is ignored.
    pub(crate) fn lock(&self) {
        let _ = self.file.try_lock();
    }

    /// Waits for the disk. Some file systems report only now that they are full.
    pub(crate) fn sync(&self) -> Result<(), ReportError> {
        self.file
            .sync_data()
            .map_err(ReportError::writing(&self.path))
    }

    /// From now on, every write finds the disk full.
    #[cfg(test)]
    pub(crate) fn fill_disk(&mut self) {
        self.file = File::options().write(true).open("/dev/full").unwrap();
    }
}

pub(crate) fn is_locked(path: &Path) -> bool {
    let locked = File::open(path).map(|file| file.try_lock_shared());
    matches!(locked, Ok(Err(TryLockError::WouldBlock)))
}

/// Some editors and archivers put a byte-order mark before text.
pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
