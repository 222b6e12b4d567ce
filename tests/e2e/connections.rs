//! Logins, Close frames and local addresses, against servers that the tests script.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use flate2::{Compression, read::GzEncoder};
use lagswarm_net::tungstenite::{self, Message};

use crate::harness::{Sandbox, number};

const DRIVER: &str = r#"
[driver]
kind = "json"
send = [{ name = "move", rate = 10, text = '{"n":{{seq}}}' }]
"#;

/// Serves each connection on a thread of its own, and gives the address.
fn listen(serve: impl Fn(TcpStream) + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(stream));
        }
    });
    address
}

/// A sandbox whose `json.toml` has these further keys in its `[driver]` table.
fn json_sandbox(keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let live = sandbox.read("live.toml").replace("server =", "# server =");
    sandbox.write("json.toml", format!("{live}{DRIVER}{keys}"));
    sandbox
}

#[test]
fn a_login_form_that_redirects_admits_only_with_its_cookie() {
    let game = listen(|stream| {
        let mut socket = tungstenite::accept(stream).unwrap();
        while let Ok(message) = socket.read() {
            let _ = socket.send(message);
        }
    });
    let run = |cookie: &'static str, code| {
        let form = listen(move |mut stream| {
            let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
            lines.find(String::is_empty);
            let head = format!("HTTP/1.1 302 Found\r\nSet-Cookie: {cookie}\r\n");
            let mut answer = (head + "Content-Encoding: gzip\r\n\r\n").into_bytes();
            let mut body = GzEncoder::new("\u{feff}{\"room\":7}".as_bytes(), Compression::fast());
            body.read_to_end(&mut answer).unwrap();
            stream.write_all(&answer).unwrap();
        });
        let capture = "{ sid = 'cookie:sid', room = '/room' }";
        let login = format!("login = {{ url = 'http://{form}/', capture = {capture} }}");
        let sandbox = json_sandbox(&login);
        let finished = sandbox.run(&format!("run json.toml --target ws://{game} --out run"));
        finished.exits(code);
        sandbox.summary("run")
    };
    assert_eq!(number(&run("sid=abc", 0), "/bots/joined"), 4.0);
    let refused = run("flash=wrong", 1).to_string();
    let why = "no cookie sid; it is a redirect (HTTP 302)";
    assert!(refused.contains(why), "{refused}");
}

#[test]
fn a_bot_ends_a_connection_with_the_right_close_code() {
    for (frame, code) in [
        (&b"\x88\x02\x03\xf6"[..], 1014_u16),
        (b"\x81\x01\xff", 1007),
        (b"\x82\x7f\0\0\x01\0\0\0\0\0", 1009),
        (b"\x83\x00", 1002),
    ] {
        let (sender, codes) = channel();
        let game = listen(move |stream| {
            let mut socket = tungstenite::accept(stream).unwrap();
            socket.get_mut().write_all(frame).unwrap();
            // With a Close frame of its own sent, tungstenite leaves the code of ours unchanged.
            socket.close(None).unwrap();
            while let Ok(message) = socket.read() {
                if let Message::Close(Some(frame)) = message {
                    let _ = sender.send(u16::from(frame.code));
                }
            }
        });
        let sandbox = json_sandbox("");
        let _run = sandbox.start(&format!("run json.toml --target ws://{game} --duration 2m"));
        assert_eq!(codes.recv_timeout(Duration::from_secs(120)), Ok(code));
    }
}

#[cfg(unix)]
#[test]
fn a_machine_without_ipv6_says_so() {
    let isolated = Command::new("unshare").args(["-rn", "true"]).status();
    if !isolated.is_ok_and(|status| status.success()) {
        return eprintln!("SKIPPED: this machine allows no network namespace");
    }
    // A new network namespace has no address at all.
    let run = r#"exec unshare -rn "$0" run live.toml --target 'ws://[::1]:9' --out run"#;
    let finished = Sandbox::new().start_after(run, "").finish();
    let printed = finished.stdout + &finished.stderr;
    assert!(printed.contains("IPv6"), "{printed}");
    assert!(!printed.contains("no local port"), "{printed}");
}
