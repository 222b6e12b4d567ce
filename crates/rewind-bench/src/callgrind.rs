//! Counts instructions by playing the workloads again under valgrind's callgrind.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::measure::{COUNTED_FUNCTION, END_FUNCTION};
use crate::results::BenchResults;

/// Callgrind runs about fifty times slower than the processor, and a user's trace may be long.
const MAX_WAIT: Duration = Duration::from_secs(1800);

/// Why there are no instruction counts.
#[derive(Debug, thiserror::Error)]
pub enum CallgrindError {
    /// Valgrind is not on the `PATH`.
    #[error(
        "valgrind is not installed, so instructions are not counted. Get it with `apt-get install valgrind` or `dnf install valgrind`, or from valgrind.org"
    )]
    NotInstalled,
    /// It could not be run, or its files could not be read.
    #[error("cannot run valgrind")]
    Io(#[from] io::Error),
    /// It ran and gave nothing usable.
    #[error("callgrind gave no counts: {0}")]
    Failed(String),
}

/// Fills in the instruction counts of `results`. `command` must print what
/// [`play_for_callgrind`](super::play_for_callgrind) gives for the same workloads.
pub fn count_instructions(
    command: &[OsString],
    results: &mut BenchResults,
) -> Result<(), CallgrindError> {
    let folder = tempfile::tempdir()?;
    let played = run(command, folder.path())?;
    if played.lines().count() != results.workloads.len() {
        return Err(CallgrindError::Failed("it played other workloads".into()));
    }
    for (index, line) in played.lines().enumerate() {
        let code_path = &results.code_path;
        let mut workloads = results.workloads.iter_mut();
        let same = workloads.find(|(name, measured)| {
            line == format!("{name} {code_path} {}", measured.verdict_hash)
        });
        let Some((name, measured)) = same else {
            let cause = format!("under valgrind the code path or the verdicts differ ({line})");
            return Err(CallgrindError::Failed(cause));
        };
        let dump = fs::read(folder.path().join(format!("counts.{}", index + 1)));
        let total = dump
            .ok()
            .and_then(|dump| total_in(&String::from_utf8_lossy(&dump)));
        let total = total.filter(|&total| total > 0).ok_or_else(|| {
            CallgrindError::Failed(format!(
                "it counted nothing for {name}; is the binary stripped of its symbols?"
            ))
        })?;
        measured.instructions_per_shot =
            Some((total as f64 / measured.count as f64 * 10.0).round() / 10.0);
    }
    Ok(())
}

/// Gives what the command printed.
fn run(command: &[OsString], folder: &Path) -> Result<String, CallgrindError> {
    let (printed, log) = (folder.join("printed"), folder.join("log"));
    let mut out_file = OsString::from("--callgrind-out-file=");
    out_file.push(folder.join("counts"));
    let spawned = Command::new("valgrind")
        .args([
            "--command-line-only=yes",
            "--tool=callgrind",
            "--quiet",
            "--collect-atstart=no",
        ])
        .arg(format!("--toggle-collect={COUNTED_FUNCTION}"))
        .arg(format!("--dump-after={END_FUNCTION}"))
        .arg(out_file)
        .args(command)
        .stdin(Stdio::null())
        .stdout(File::create(&printed)?)
        .stderr(File::create(&log)?)
        .spawn();
    let child = spawned.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => CallgrindError::NotInstalled,
        _ => error.into(),
    })?;
    let status = wait(child)?;
    if !status.success() {
        let log = fs::read(log)?;
        let said = String::from_utf8_lossy(&log);
        return Err(CallgrindError::Failed(format!(
            "valgrind ended with {status}\n{}",
            said.trim()
        )));
    }
    Ok(fs::read_to_string(printed)?)
}

fn wait(mut child: Child) -> Result<ExitStatus, CallgrindError> {
    let start = Instant::now();
    while start.elapsed() < MAX_WAIT {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(20));
    }
    child.kill()?;
    child.wait()?;
    Err(CallgrindError::Failed(format!(
        "it took over {} s",
        MAX_WAIT.as_secs()
    )))
}

fn total_in(dump: &str) -> Option<u64> {
    let total = dump.lines().find_map(|line| line.strip_prefix("totals:"))?;
    total.trim().parse().ok()
}
