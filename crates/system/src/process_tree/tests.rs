use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::{env, fs};

use super::*;
use crate::SIGTERM;
use crate::figures::process_figures;

const PATIENCE: Duration = Duration::from_secs(30);
const SHORT_GRACE: Duration = Duration::from_millis(200);

/// Prints the ids of four processes: a child, one in a group of its own, an orphan that ignores
/// SIGTERM and has a session of its own on Linux, and one that is stopped.
const FAMILY: &str = r#"
    sleep 60 & echo $!
    bash -c 'set -m; sleep 60 & echo $!; wait' &
    ($(command -v setsid) env -i sh -c 'trap "" TERM; echo $$; exec sleep 60' &)
    sh -c 'echo $$; kill -s STOP $$' &
    wait"#;

fn spawn(command: &str, grace: Duration) -> (ProcessTree, BufReader<PipeReader>) {
    let (tree, output) = ProcessTree::spawn_with_grace(command, Path::new("."), grace).unwrap();
    (tree, BufReader::new(output))
}

fn read_ids(output: impl BufRead, count: usize) -> Vec<u32> {
    let ids = output.lines().filter_map(|line| line.unwrap().parse().ok());
    let ids: Vec<u32> = ids.take(count).collect();
    assert_eq!(process_figures(&ids).len(), count);
    ids
}

fn read_rest(mut output: impl Read) -> String {
    let mut text = String::new();
    output.read_to_string(&mut text).unwrap();
    text
}

fn wait(tree: &mut ProcessTree) -> ExitStatus {
    assert!(wait_until(PATIENCE, || tree.try_wait().unwrap().is_some()));
    tree.try_wait().unwrap().unwrap()
}

#[test]
fn a_command_runs_in_its_folder_and_gives_its_output_and_status() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a b"), "out\n").unwrap();
    let command = "cat - 'a b'; echo \"err\" >&2; exit 3";
    let (mut tree, output) = ProcessTree::spawn(command, folder.path()).unwrap();
    assert_eq!(read_rest(output), "out\nerr\n");
    assert_eq!(wait(&mut tree).code(), Some(3));
    tree.end();
    assert_eq!(wait(&mut tree).code(), Some(3));
    assert!(ProcessTree::spawn("true", &folder.path().join("missing")).is_err());
}

#[test]
fn a_failure_shows_in_the_status() {
    for (command, code, signal) in [
        ("./no-such-server", Some(127), None),
        ("if", Some(2), None),
        ("kill -s KILL $$", None, Some(9)),
        ("kill -s TERM 0", None, Some(SIGTERM)),
        ("kill -s KILL 0", None, Some(9)),
    ] {
        let (mut tree, _output) = spawn(command, PATIENCE);
        let status = wait(&mut tree);
        assert_eq!(
            (status.code(), status.signal()),
            (code, signal),
            "{command}"
        );
    }
}

#[test]
fn ending_asks_first_and_waits() {
    let command =
        "trap 'sleep 0.2; echo saved; exit 7' TERM; sh -c 'echo $$; exec sleep 60' & wait";
    let (mut tree, mut output) = spawn(command, PATIENCE);
    read_ids(&mut output, 1);
    assert_eq!(tree.try_wait().unwrap(), None);
    tree.end();
    assert_eq!(read_rest(output), "saved\n");
    assert_eq!(wait(&mut tree).code(), Some(7));
    assert_eq!(tree.usage(), None);
}

#[test]
fn a_tree_can_be_ended_at_once() {
    let (mut tree, output) = spawn("exec sleep 60", SHORT_GRACE);
    tree.end();
    assert_eq!(read_rest(output), "");
    assert!(wait(&mut tree).signal().is_some());
}

#[test]
fn dropping_leaves_no_process_and_spares_another_tree() {
    let (mut other, _output) = spawn("sleep 60", SHORT_GRACE);
    let (tree, mut output) = spawn(FAMILY, SHORT_GRACE);
    let ids = read_ids(&mut output, 4);
    drop(tree);
    assert!(process_figures(&ids).is_empty());
    assert_eq!(other.try_wait().unwrap(), None);
}

#[test]
fn what_outlives_the_command_is_ended_too() {
    let (mut tree, mut output) = spawn("sleep 60 & echo $!", PATIENCE);
    assert!(wait(&mut tree).success());
    let ids = read_ids(&mut output, 1);
    assert!(tree.usage().unwrap().rss_bytes > 0);
    tree.end();
    assert!(process_figures(&ids).is_empty());
}

#[test]
fn no_process_outlives_an_owner_that_is_killed() {
    const IS_OWNER: &str = "LAGSWARM_TEST_OWNER";
    if env::var_os(IS_OWNER).is_some() {
        let (_tree, mut output) = spawn(FAMILY, SHORT_GRACE);
        for id in read_ids(&mut output, 4) {
            println!("\n{id}");
        }
        return thread::sleep(PATIENCE);
    }
    let mut owner = Command::new(env::current_exe().unwrap())
        .args(["no_process_outlives_an_owner", "--nocapture"])
        .env(IS_OWNER, "1")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let ids = read_ids(BufReader::new(owner.stdout.as_mut().unwrap()), 4);
    owner.kill().unwrap();
    owner.wait().unwrap();
    assert!(wait_until(PATIENCE, || process_figures(&ids).is_empty()));
}

#[test]
fn cpu_time_includes_a_grandchild_and_stays_when_it_ends() {
    let busy = "(sh -c 'echo $$; ulimit -c 0; ulimit -t 1; while :; do :; done' &); sleep 60";
    let (mut tree, mut output) = spawn(busy, SHORT_GRACE);
    let ids = read_ids(&mut output, 1);
    let mut last = ProcessUsage::default();
    assert!(wait_until(PATIENCE, || {
        let has_ended = process_figures(&ids).is_empty();
        let usage = tree.usage().unwrap();
        assert!(usage.cpu_s >= last.cpu_s);
        last = usage;
        has_ended
    }));
    assert!((0.8..1.2).contains(&last.cpu_s), "{last:?}");
    assert!(
        (1..last.peak_rss_bytes).contains(&last.rss_bytes),
        "{last:?}"
    );
}
