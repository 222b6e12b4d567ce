//! Follows a file as it grows, is cut short or is replaced.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use same_file::Handle;

/// The most that one call reads. The rest is left for the next.
pub(super) const MAX_READ_BYTES: usize = 16 << 20;
/// A longer line is cut into pieces.
const MAX_LINE_BYTES: usize = 64 << 10;

pub(super) struct FileTail {
    path: PathBuf,
    open: Option<Handle>,
    /// The last line, if its end has not been written yet.
    unfinished: Vec<u8>,
}

impl FileTail {
    /// Starts at the file's end. A file that appears later is read from its start.
    pub(super) fn new(path: PathBuf) -> Self {
        let mut tail = Self {
            path,
            open: None,
            unfinished: Vec::new(),
        };
        let at_end = |mut file: Handle| file.as_file_mut().seek(SeekFrom::End(0)).map(|_| file);
        tail.open = tail.open_anew().and_then(at_end).ok();
        tail
    }

    /// The whole lines that were written since the last call.
    pub(super) fn read(&mut self) -> io::Result<Vec<u8>> {
        // Looking first ensures that a file which has been replaced is read to its very end.
        let latest = self.open_anew();
        let mut bytes = std::mem::take(&mut self.unfinished);
        self.read_into(&mut bytes)?;
        match latest {
            Ok(latest) if self.open.as_ref() != Some(&latest) && bytes.len() < MAX_READ_BYTES => {
                self.open = Some(latest);
                self.read_into(&mut bytes)?;
            }
            Err(error) if self.open.is_none() => return Err(error),
            _ => {}
        }
        let end = bytes.iter().rposition(|&byte| byte == b'\n');
        let end = end.map_or(0, |newline| newline + 1);
        if bytes.len() - end <= MAX_LINE_BYTES {
            self.unfinished = bytes.split_off(end);
        }
        Ok(bytes)
    }

    fn open_anew(&self) -> io::Result<Handle> {
        // Opening a named pipe would wait for ever.
        match self.path.metadata()?.is_file() {
            true => Handle::from_path(&self.path),
            false => Err(io::Error::other("it is not a regular file")),
        }
    }

    fn read_into(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let Some(file) = self.open.as_mut().map(Handle::as_file_mut) else {
            return Ok(());
        };
        if file.stream_position()? > file.metadata()?.len() {
            file.rewind()?;
        }
        let room = MAX_READ_BYTES.saturating_sub(bytes.len());
        file.take(room as u64).read_to_end(bytes).map(drop)
    }
}
