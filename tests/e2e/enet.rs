//! ENet's keys in a scenario. `.ci/checks/enet` plays real servers.

use std::net::UdpSocket;

use crate::harness::Sandbox;

const DRIVER: &str = "[driver]\nkind = 'json'\nsend = [{ name = 'move', rate = 1, text = '1' }]";

#[test]
fn a_wrong_key_is_refused_by_name() {
    let sandbox = Sandbox::new();
    for (scheme, key, driver, complaint) in [
        ("udp", "checksum = true", DRIVER, "checksum: only ENet"),
        ("ws", "channel = 0", DRIVER, "channel: only ENet"),
        ("enet", "channels = 0", DRIVER, "from 1 to 255"),
        ("enet", "channels = 256", DRIVER, "to 255"),
        ("enet", "channel = 1", DRIVER, "`channels` is 1"),
        ("enet", "connect_data = -1", DRIVER, "to 4294967295"),
        ("enet", "connect_data = '{{bot}}'", "", "only the JSON"),
        ("enet", "headers.A = 'b'", DRIVER, "only a WebSocket"),
    ] {
        let scenario = format!("target = '{scheme}://127.0.0.1:9'\nconnection.{key}\n{driver}");
        sandbox.write("enet.toml", scenario);
        sandbox.run("run enet.toml").exits(2).complains(complaint);
    }
}

#[test]
fn an_unanswered_handshake_is_invalid_long_before_the_run_s_end() {
    let (sandbox, socket) = (Sandbox::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let scenario = format!(
        "target = 'enet://{}'\nbots = 2\nduration = '1h'\n\
         connection = {{ connect_timeout = '500ms', connect_data = 0x01020304 }}\n{DRIVER}",
        socket.local_addr().unwrap()
    );
    sandbox.write("enet.toml", scenario);
    let run = sandbox.run("run enet.toml --out run");
    run.exits(3)
        .complains("nothing had answered ENet's handshake");
    let mut request = [0; 100];
    let len = socket.recv(&mut request).unwrap();
    assert!(request[..len].ends_with(&[1, 2, 3, 4]));
}
