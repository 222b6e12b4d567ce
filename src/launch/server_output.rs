//! Keeps a launched server's output in a file of bounded size, and its last lines in memory.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use lagswarm_net::{printable, redact};
use regex::bytes::Regex;

/// At this size the log becomes `server.log.1`, and a new one begins.
const MAX_LOG_BYTES: u64 = 32 << 20;
/// A longer line is taken in pieces.
const MAX_LINE_BYTES: u64 = 64 << 10;
const LAST_LINES: usize = 20;
/// How long to wait for the pipe to close, once the server has ended.
const CLOSE_WAIT: Duration = Duration::from_secs(2);

pub(super) struct ServerOutput {
    seen: Arc<Mutex<SeenOutput>>,
    /// Brings the outcome of writing, when the pipe has closed.
    closed: Receiver<io::Result<()>>,
}

#[derive(Default)]
struct SeenOutput {
    last_lines: VecDeque<String>,
    has_said_ready: bool,
}

struct RotatingLog {
    path: PathBuf,
    file: File,
    room: u64,
}

impl ServerOutput {
    /// Secrets are redacted, but not in the lines of the file that telemetry reads by `patterns`.
    pub(super) fn follow(
        pipe: impl Read + Send + 'static,
        log: &Path,
        (ready, patterns): (Option<Regex>, Vec<Regex>),
        secrets: Vec<String>,
    ) -> io::Result<Self> {
        let (mut log, mut pipe) = (RotatingLog::open(log)?, BufReader::new(pipe));
        let ((sender, closed), seen) = (sync_channel(1), Arc::<Mutex<SeenOutput>>::default());
        let shared = Arc::clone(&seen);
        thread::Builder::new()
            .name("server-output".into())
            .spawn(move || {
                let (mut bytes, mut written) = (Vec::new(), Ok(()));
                // Reading goes on after a failure to write, or the server would stall.
                while let Ok(1..) = (&mut pipe)
                    .take(MAX_LINE_BYTES)
                    .read_until(b'\n', &mut bytes)
                {
                    let line = redact(&String::from_utf8_lossy(&bytes), &secrets);
                    let is_read = || {
                        patterns
                            .iter()
                            .any(|it| it.is_match(bytes.trim_ascii_end()))
                    };
                    let is_whole = line.as_bytes() == bytes || is_read();
                    let kept = if is_whole { &bytes } else { line.as_bytes() };
                    written = written.and_then(|()| log.write(kept));
                    let mut seen = lock(&shared);
                    seen.has_said_ready = seen.has_said_ready
                        || ready
                            .as_ref()
                            .is_some_and(|it| it.is_match(bytes.trim_ascii_end()));
                    if seen.last_lines.len() == LAST_LINES {
                        seen.last_lines.pop_front();
                    }
                    seen.last_lines.push_back(line);
                    bytes.clear();
                }
                let _ = sender.send(written);
            })?;
        Ok(Self { seen, closed })
    }

    pub(super) fn has_said_ready(&self) -> bool {
        lock(&self.seen).has_said_ready
    }

    /// They are safe to print on a terminal.
    pub(super) fn last_lines(&self) -> Vec<String> {
        let seen = lock(&self.seen);
        (seen.last_lines.iter().map(|it| printable(it.trim_end()))).collect()
    }

    /// Waits for the rest, and returns what kept it from being written, if anything did.
    pub(super) fn finish(&self) -> Option<io::Error> {
        self.closed.recv_timeout(CLOSE_WAIT).ok()?.err()
    }
}

fn lock(seen: &Mutex<SeenOutput>) -> MutexGuard<'_, SeenOutput> {
    seen.lock().unwrap_or_else(PoisonError::into_inner)
}

impl RotatingLog {
    /// The output of an earlier start that failed is kept.
    fn open(path: &Path) -> io::Result<Self> {
        Ok(Self {
            file: File::options().append(true).create(true).open(path)?,
            path: path.into(),
            room: MAX_LOG_BYTES,
        })
    }

    fn write(&mut self, line: &[u8]) -> io::Result<()> {
        self.file.write_all(line)?;
        self.room = self.room.saturating_sub(line.len() as u64);
        if self.room == 0 {
            fs::rename(&self.path, self.path.with_added_extension("1"))?;
            *self = Self::open(&self.path)?;
        }
        Ok(())
    }
}
