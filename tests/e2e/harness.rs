//! Runs the binary in a folder of its own. Tests wait for events, never for a set time to be enough.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_lagswarm");
const DEADLINE: Duration = Duration::from_secs(120);

/// `live.toml`: a small live run whose verdict does not depend on how busy the machine is.
const LIVE: &str = r#"
bots = 4
ramp = "100ms"
duration = "1s"
profiles = ["lan"]
generator_lag = { warn = "1h", invalid = "1h" }
connection = { connect_timeout = "1m", join_timeout = "1m", silence_timeout = "1m" }
server = { warmup = "0s" }
"#;

/// Polls until `probe` gives something.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

#[cfg(unix)]
fn shell_command(setup: &str, arguments: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("{setup}; exec \"$0\" {arguments}"), BINARY])
        .stdin(Stdio::null());
    command
}

/// A temporary current folder for the binary.
pub(crate) struct Sandbox {
    dir: TempDir,
    processes: AtomicU32,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        let sandbox = Self {
            dir: tempfile::tempdir().unwrap(),
            processes: AtomicU32::new(0),
        };
        sandbox.write("live.toml", LIVE);
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    #[track_caller]
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    #[track_caller]
    pub(crate) fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).expect(name)
    }

    #[track_caller]
    pub(crate) fn summary(&self, run: &str) -> Value {
        self.json(&format!("{run}/summary.json"))
    }

    /// Runs `lagswarm ARGUMENTS` to its end. A shell reads them, so quotes and `<` work.
    pub(crate) fn run(&self, arguments: &str) -> Finished {
        self.start(arguments).finish()
    }

    pub(crate) fn start(&self, arguments: &str) -> Running {
        self.start_with(arguments, |command| command)
    }

    /// Starts the binary with a change, such as another folder or a variable.
    pub(crate) fn start_with(
        &self,
        arguments: &str,
        change: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Running {
        #[cfg(unix)]
        let command = shell_command(":", arguments);
        #[cfg(windows)]
        let command = self.plain_command(arguments);
        self.spawn(command, change)
    }

    /// Does a shell's part: quotes, and `<` at the end.
    #[cfg(windows)]
    fn plain_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        let words = shlex::split(arguments).unwrap();
        match &words[..] {
            [words @ .., sign, file] if sign == "<" => command
                .args(words)
                .stdin(File::open(self.path(file)).unwrap()),
            words => command.args(words).stdin(Stdio::null()),
        };
        command
    }

    /// Starts the binary after a shell command such as `ulimit -n 64`.
    #[cfg(unix)]
    pub(crate) fn start_after(&self, setup: &str, arguments: &str) -> Running {
        self.spawn(shell_command(setup, arguments), |command| command)
    }

    fn spawn(
        &self,
        mut command: Command,
        change: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Running {
        let number = self.processes.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] = ["out", "err"].map(|kind| self.path(&format!("{number}.{kind}")));
        command
            .current_dir(self.dir.path())
            .env_remove("LAGSWARM_TOKEN")
            .stdout(File::create(&stdout).unwrap())
            .stderr(File::create(&stderr).unwrap());
        lagswarm_system::shield_from_ctrl_c(change(&mut command));
        Running {
            process: command.spawn().unwrap(),
            stdout,
            stderr,
        }
    }

    /// Starts `lagswarm serve`, and gives its URL once it listens.
    pub(crate) fn serve(&self, arguments: &str) -> (Running, String) {
        let mut server = self.start(&format!("serve live.toml {arguments}"));
        let url = eventually("the server to listen", || {
            let has_ended = server.has_ended();
            assert!(!has_ended, "{:?}", fs::read_to_string(&server.stderr));
            let printed = fs::read_to_string(&server.stdout).unwrap();
            Some(printed.split_once('\n')?.0.to_owned())
        });
        (server, url)
    }

    /// The intervals that a run has stored so far.
    pub(crate) fn intervals(&self, run: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.path(&format!("{run}/intervals.jsonl")));
        let text = text.unwrap_or_default();
        let records = text
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        records
            .filter_map(|record| record.get("interval").cloned())
            .collect()
    }

    /// Waits until a run stores another measured interval with so many bots in the game.
    #[track_caller]
    pub(crate) fn await_bots(&self, run: &str, bots: u32) {
        let seen = self.intervals(run).len();
        eventually(&format!("{bots} bots in the game"), || {
            let mut new = self.intervals(run).into_iter().skip(seen);
            new.find(|interval| interval["bots"] == bots && interval["phase"] == "measured")
        });
    }
}

/// A process, which is killed when this is dropped.
pub(crate) struct Running {
    process: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

#[cfg(unix)]
impl Running {
    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// What a terminal does on Ctrl-C: it signals the whole group.
    pub(crate) fn ctrl_c(&self) {
        rustix::process::kill_process_group(self.pid(), Signal::INT).unwrap();
    }
}

impl Running {
    fn has_ended(&mut self) -> bool {
        self.process.try_wait().unwrap().is_some()
    }

    pub(crate) fn finish(mut self) -> Finished {
        let status = eventually("the process to end", || self.process.try_wait().unwrap());
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
        Finished {
            code: status.code(),
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub(crate) struct Finished {
    /// `None` when a signal killed it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        let stdout = &self.stdout;
        assert!(stdout.contains(text), "no `{text}` in:\n{stdout}");
        self
    }

    #[track_caller]
    pub(crate) fn complains(self, text: &str) -> Self {
        let stderr = &self.stderr;
        assert!(stderr.contains(text), "no `{text}` in:\n{stderr}");
        self
    }
}

/// The number at a JSON pointer.
#[track_caller]
pub(crate) fn number(json: &Value, pointer: &str) -> f64 {
    json.pointer(pointer)
        .and_then(Value::as_f64)
        .expect(pointer)
}

/// The sum of a summary's counters whose names start with `prefix`.
pub(crate) fn family(summary: &Value, prefix: &str) -> u64 {
    let counters = summary["counters"].as_object().unwrap().iter();
    let members = counters.filter(|(name, _)| name.starts_with(prefix));
    members.map(|(_, count)| count.as_u64().unwrap()).sum()
}
