//! `lagswarm proxy`, between plain sockets.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::thread;
use std::time::{Duration, Instant};

use crate::harness::{BINARY, Running, Sandbox, family, number};

const WAIT: Option<Duration> = Some(Duration::from_secs(60));

fn start(sandbox: &Sandbox, target: &str, flags: &str) -> (Running, String) {
    sandbox.write(
        "proxy.toml",
        "generator_lag = { warn = '1h', invalid = '1h' }",
    );
    let scheme = &target[..3];
    sandbox.proxy(&format!(
        "proxy.toml --listen {scheme}://127.0.0.1:0 --target {target} --out run {flags}"
    ))
}

fn udp_socket(address: &str) -> UdpSocket {
    let socket = UdpSocket::bind(address).unwrap();
    socket.set_read_timeout(WAIT).unwrap();
    socket
}

/// Sends through the proxy and back. Returns the round trip, and whom the server saw.
fn echo(client: &UdpSocket, server: &UdpSocket, datagram: &[u8]) -> (Duration, String) {
    let (start, mut buffer) = (Instant::now(), vec![0; 65_536]);
    client.send(datagram).unwrap();
    let (length, sender) = server.recv_from(&mut buffer).unwrap();
    server.send_to(&buffer[..length], sender).unwrap();
    let length = client.recv(&mut buffer).unwrap();
    assert_eq!(&buffer[..length], datagram);
    (start.elapsed(), sender.to_string())
}

#[cfg(unix)]
#[test]
fn each_udp_client_has_its_own_link_and_the_folder_renders_again() {
    let (sandbox, server) = (Sandbox::new(), udp_socket("127.0.0.1:0"));
    let target = format!("udp://{}", server.local_addr().unwrap());
    let profiles = "--profile name=far,rtt=200ms --profile lan";
    let flags = format!("{profiles} --threshold 'link_delay.max{{profile=lan}} < 2ms'");
    let (proxy, address) = start(&sandbox, &target, &flags);
    let [far, near] = [0, 1].map(|_| udp_socket("127.0.0.1:0"));
    [&far, &near]
        .iter()
        .for_each(|it| it.connect(&address).unwrap());
    let (round_trip, seen_far) = echo(&far, &server, b"");
    assert!(round_trip >= Duration::from_millis(200));
    assert_ne!(echo(&near, &server, &[7; 9000]).1, seen_far);
    assert_eq!(echo(&far, &server, b"again").1, seen_far);
    proxy.ctrl_c();
    let named = format!("client 2 is {}, on lan", near.local_addr().unwrap());
    let finished = proxy.finish().exits(0).prints("PASSED").complains(&named);
    assert!(!finished.stderr.contains("warning"), "{}", finished.stderr);
    let summary = sandbox.summary("run");
    assert_eq!(
        number(&summary, "/profiles/far/counters/messages_sent"),
        2.0
    );
    assert_eq!(number(&summary, "/counters/sizes_received.over_1472"), 1.0);
    sandbox.run("report run").exits(0);
    assert_eq!(sandbox.summary("run"), summary);
}

#[cfg(target_os = "linux")]
#[test]
fn a_udp_client_outlives_a_restart_of_its_server() {
    // No other test uses this address, so none can take the port meanwhile.
    let (sandbox, server) = (Sandbox::new(), udp_socket("127.0.18.1:0"));
    let port = server.local_addr().unwrap().to_string();
    let (proxy, address) = start(&sandbox, &format!("udp://{port}"), "--profile lan");
    let client = udp_socket("127.0.0.1:0");
    client.connect(&address).unwrap();
    let seen = echo(&client, &server, b"before").1;
    drop(server);
    client.send(b"lost").unwrap();
    crate::harness::eventually("the refusal", || {
        let intervals = sandbox.intervals("run");
        (intervals.into_iter()).find(|it| it.to_string().contains("target_lost.refused"))
    });
    assert_eq!(echo(&client, &udp_socket(&port), b"after").1, seen);
    proxy.ctrl_c();
    proxy.finish().exits(1).prints("could not reach it");
}

#[cfg(unix)]
#[test]
fn tcp_passes_bytes_half_closes_and_resets() {
    let (sandbox, server) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let target = format!("tcp://{}", server.local_addr().unwrap());
    let flags = "--profile rtt=20ms,jitter=5ms,loss=0.5% --max-clients 1";
    let (proxy, address) = start(&sandbox, &target, flags);
    let connect = || {
        let client = TcpStream::connect(&address).unwrap();
        client.set_read_timeout(WAIT).unwrap();
        client
    };
    let read_all = |mut stream: &TcpStream| {
        let mut bytes = Vec::new();
        let outcome = stream.read_to_end(&mut bytes);
        outcome.map(|_| bytes).map_err(|error| error.kind())
    };
    let mut rng = fastrand::Rng::with_seed(1);
    let bytes: Vec<_> = (0..3_000_000).map(|_| rng.u8(..)).collect();
    let (mut client, mut accepted) = (connect(), server.accept().unwrap().0);
    assert_eq!(read_all(&connect()), Err(ErrorKind::ConnectionReset));
    thread::scope(|scope| {
        // The server answers only once the client's half has closed.
        scope.spawn(move || accepted.write_all(&read_all(&accepted).unwrap()).unwrap());
        client.write_all(&bytes).unwrap();
        client.shutdown(Shutdown::Write).unwrap();
        assert!(read_all(&client).unwrap() == bytes);
    });

    let (client, accepted) = (connect(), server.accept().unwrap().0);
    let linger = socket2::SockRef::from(&accepted).set_linger(Some(Duration::ZERO));
    drop((linger.unwrap(), accepted));
    assert_eq!(read_all(&client), Err(ErrorKind::ConnectionReset));
    proxy.ctrl_c();
    proxy.finish().exits(0).prints("the proxy was full");
    let summary = sandbox.summary("run");
    assert_eq!(family(&summary, "clients_ended.closed"), 1);
    assert_eq!(family(&summary, "clients_ended.target_reset"), 1);
    assert_eq!(family(&summary, "bytes_received"), 3_000_000);
}

#[test]
fn bad_input_starts_nothing_and_an_empty_run_is_invalid() {
    let (sandbox, server) = (Sandbox::new(), udp_socket("127.0.0.1:0"));
    let target = format!("udp://{}", server.local_addr().unwrap());
    let base = format!("proxy --listen udp://127.0.0.1:0 --target {target}");
    for (arguments, expected) in [
        (
            "proxy --listen udp://127.0.0.1:0".into(),
            "needs one server",
        ),
        (
            format!("{base} --threshold 'rtt.p99 < 1s'"),
            "unknown metric `rtt`",
        ),
        (
            format!("{base} --set connection.ca=live.toml"),
            "certificate",
        ),
        (format!("{base} --idle-timeout 0s"), "at least 1s"),
        (
            format!("proxy --listen {target} --target {target}"),
            "the proxy itself",
        ),
    ] {
        sandbox.run(&arguments).exits(2).complains(expected);
    }
    assert!(!sandbox.path("runs").exists());
    let exposed = format!("proxy live.toml --listen udp://0.0.0.0:0 --target {target}");
    let finished = sandbox.run(&format!("{exposed} --duration 10ms")).exits(3);
    (finished.complains("0.0.0.0 is not loopback"))
        .complains("no use for these keys: bots, connection, server")
        .complains("no client came");
}

#[cfg(unix)]
#[test]
fn a_launched_server_s_ticks_are_judged_while_the_swarm_plays_through() {
    let sandbox = Sandbox::new();
    let scenario = format!(
        r#"
        profiles = ["rtt=80ms"]
        thresholds = ["tick.count > 10", "server_connections >= 4", "server_memory_mb.max < 1"]
        generator_lag = {{ warn = "1h", invalid = "1h" }}
        launch.command = "'{BINARY}' serve --listen 127.0.0.1:{{{{port}}}}"
        telemetry.url = "/telemetry"
        "#
    );
    sandbox.write("proxy.toml", scenario);
    let (proxy, address) = sandbox.proxy("proxy.toml --listen tcp://127.0.0.1:0 --out run");
    let swarm =
        format!("run live.toml --target ws://{address} --ramp 1s --duration 2s --out swarm");
    sandbox.run(&swarm).exits(0);
    assert!(number(&sandbox.summary("swarm"), "/metrics/rtt/min") >= 80.0);
    proxy.ctrl_c();
    proxy.finish().exits(1);
    let summary = sandbox.summary("run");
    let passed = [0, 1, 2].map(|index| summary["thresholds"][index]["passed"] == true);
    assert_eq!(passed, [true, true, false]);
    assert!(sandbox.read("run/server.log").contains("ws://127.0.0.1:"));
}
