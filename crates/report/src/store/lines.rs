//! A file that grows by whole lines.

use std::fs::File;
use std::io::{ErrorKind, Seek, SeekFrom, Write};
use std::path::PathBuf;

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
        // Windows cannot shorten a file that was opened for appending.
        match File::options().write(true).create_new(true).open(&path) {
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
            let _ = self.file.seek(SeekFrom::Start(self.length));
            return Err(ReportError::Write(self.path.clone(), cause));
        }
        self.length += lines.len() as u64;
        Ok(())
    }

    /// Shows others that the file is still being written, until it is closed.
    pub(crate) fn claim(&self) {
        lagswarm_system::claim_file(&self.file);
    }

    /// Waits for the disk. Some file systems report only now that they are full.
    pub(crate) fn sync(&self) -> Result<(), ReportError> {
        self.file
            .sync_data()
            .map_err(ReportError::writing(&self.path))
    }

    /// From now on, every write fails, as on a full disk.
    #[cfg(test)]
    pub(crate) fn fill_disk(&mut self) {
        self.file = File::open(&self.path).unwrap();
    }
}

/// Some editors and archivers put a byte-order mark before text.
pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
