use std::io::{BufRead, BufReader, Read};
use std::process::{self, Command, Stdio};
use std::sync::mpsc;
use std::{env, fs};

use super::*;
use crate::figures::process_figures;
use crate::{process_usage, watch_signals};

const PATIENCE: Duration = Duration::from_secs(60);
const SHORT_GRACE: Duration = Duration::from_millis(200);
const ROLE: &str = "LAGSWARM_TEST_ROLE";
const ONLY_PLAY: [&str; 3] = ["plays_a_role", "--ignored", "--nocapture"];

/// The tests run this program again, in place of a server.
#[test]
#[ignore = "the other tests start it"]
fn plays_a_role() {
    match env::var(ROLE).unwrap_or_default().as_str() {
        "owner" => {
            let (_tree, mut output) = spawn("stubborn");
            println!("\n{}", read_id(&mut output));
            thread::sleep(PATIENCE);
        }
        "launcher" => drop(player("stubborn").spawn()),
        "stubborn" => {
            let (sender, signals) = mpsc::channel();
            watch_signals(move |signal| sender.send(signal).unwrap()).unwrap();
            while process_usage().unwrap().cpu_s < 0.3 {}
            println!("\n{}", process::id());
            while signals.recv_timeout(PATIENCE).is_ok() {}
        }
        _ => {}
    }
}

fn player(role: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(ONLY_PLAY).env(ROLE, role);
    command
}

fn spawn(role: &str) -> (ProcessTree, BufReader<PipeReader>) {
    let (program, flags) = (env::current_exe().unwrap(), ONLY_PLAY.join(" "));
    let command = format!(r#"set "{ROLE}={role}"&& "{}" {flags}"#, program.display());
    let spawned = ProcessTree::spawn_with_grace(&command, Path::new("."), SHORT_GRACE);
    spawned.map(|it| (it.0, BufReader::new(it.1))).unwrap()
}

fn read_id(output: impl BufRead) -> u32 {
    let id = output.lines().find_map(|line| line.unwrap().parse().ok());
    assert!(is_running(id.unwrap()));
    id.unwrap()
}

fn is_running(id: u32) -> bool {
    !process_figures(&[id]).is_empty()
}

fn wait(tree: &mut ProcessTree) -> ExitStatus {
    assert!(wait_until(PATIENCE, || tree.try_wait().unwrap().is_some()));
    tree.try_wait().unwrap().unwrap()
}

#[test]
fn a_command_runs_in_its_folder_and_gives_its_output_and_status() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a b"), "out\r\n").unwrap();
    let command = r#"type "a b"& echo err 1>&2& exit 3"#;
    let (mut tree, mut output) = ProcessTree::spawn(command, folder.path()).unwrap();
    let mut text = String::new();
    output.read_to_string(&mut text).unwrap();
    assert_eq!(text.split_whitespace().collect::<Vec<_>>(), ["out", "err"]);
    assert_eq!(wait(&mut tree).code(), Some(3));
    assert!(ProcessTree::spawn("exit", &folder.path().join("missing")).is_err());
}

#[test]
fn an_orphan_is_measured_and_ended() {
    let (mut tree, mut output) = spawn("launcher");
    let id = read_id(&mut output);
    assert!(wait(&mut tree).success());
    let usage = tree.usage().unwrap();
    assert!(usage.cpu_s >= 0.3 && usage.rss_bytes > 0, "{usage:?}");
    tree.end();
    assert!(wait_until(PATIENCE / 2, || !is_running(id)));
}

#[test]
fn a_process_that_ignores_the_request_is_killed() {
    let (tree, mut output) = spawn("stubborn");
    let id = read_id(&mut output);
    drop(tree);
    assert!(wait_until(PATIENCE / 2, || !is_running(id)));
}

#[test]
fn no_process_outlives_an_owner_that_is_killed() {
    let mut owner = player("owner").stdout(Stdio::piped()).spawn().unwrap();
    let id = read_id(BufReader::new(owner.stdout.as_mut().unwrap()));
    owner.kill().unwrap();
    owner.wait().unwrap();
    assert!(wait_until(PATIENCE / 2, || !is_running(id)));
}
