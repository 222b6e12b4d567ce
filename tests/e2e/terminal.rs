//! The live view, on a pseudo-terminal.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::thread;

use rustix::fs::OFlags;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::tcgetattr;

use crate::harness::{Finished, Running, Sandbox};

/// Runs with standard error on a terminal, checks that its settings are left as they were, and
/// gives all that it was sent.
fn on_terminal(
    sandbox: &Sandbox,
    environment: &str,
    arguments: &str,
    end: impl FnOnce(Running) -> Finished,
) -> String {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    pty::grantpt(&master).unwrap();
    pty::unlockpt(&master).unwrap();
    let path = pty::ptsname(&master, Vec::new()).unwrap();
    let path = path.to_str().unwrap();
    let mut options = File::options();
    options
        .write(true)
        .custom_flags(OFlags::NOCTTY.bits() as i32);
    let terminal = options.open(path).unwrap();
    let modes = || tcgetattr(&terminal).map(|modes| (modes.local_modes, modes.output_modes));
    let before = modes().unwrap();
    let reader = thread::spawn(|| {
        let mut shown = Vec::new();
        // Linux reports the other end's closing as an error.
        let _ = File::from(master).read_to_end(&mut shown);
        shown
    });

    let setup = format!("unset NO_COLOR; export TERM=xterm {environment}");
    end(sandbox.start_after(&setup, &format!("{arguments} 2>{path}")));
    assert_eq!(modes().unwrap(), before);
    drop(terminal);
    String::from_utf8_lossy(&reader.join().unwrap()).into()
}

fn has_colour(shown: &str) -> bool {
    shown.contains("\x1b[38;")
}

#[test]
fn the_live_view_shows_the_run_and_is_gone_after_ctrl_c() {
    let sandbox = Sandbox::new();
    let arguments = "run live.toml --duration 10m --profile name=nearby --out run";
    let shown = on_terminal(&sandbox, "", arguments, |run| {
        sandbox.await_bots("run", 4);
        run.ctrl_c();
        run.finish().exits(130)
    });
    for part in ["nearby", "bots", "tick", "swarm"] {
        assert!(
            shown.to_lowercase().contains(part),
            "no `{part}` in {shown}"
        );
    }
    assert!(has_colour(&shown));
    assert!(shown.ends_with("\x1b[J"), "{shown:?}");
}

#[test]
fn no_color_and_quiet_are_honoured() {
    let sandbox = Sandbox::new();
    let passes = |run: Running| run.finish().exits(0);
    let plain = on_terminal(&sandbox, "NO_COLOR=1", "run live.toml --virtual", passes);
    assert!(plain.contains("bots") && !has_colour(&plain), "{plain:?}");
    assert_eq!(
        on_terminal(&sandbox, "", "run live.toml --virtual --quiet", passes),
        ""
    );
}
