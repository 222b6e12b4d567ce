//! Any bytes as datagrams to both ends of an open UDP connection, as they are and with a right checksum.
#![no_main]

use std::time::Duration;

use lagswarm_base::time::Time;
use lagswarm_net::{ConnectionId, Outbox, ServerCore};
use lagswarm_server::datagram::InProcessUdp;
use lagswarm_server::match_manager::MatchManager;
use lagswarm_shared::codec::decode_server;
use lagswarm_shared::datagram::{ClientEvent, DatagramClient, HandshakePacket, MAX_DATAGRAM_BYTES};
use lagswarm_shared::settings::Settings;

const SEPARATOR: u8 = 0xee;

/// Holds the server's last datagram.
struct Last(Vec<u8>);

impl Outbox for Last {
    fn send(&mut self, _: ConnectionId, parts: &[&[u8]]) {
        self.0 = parts.concat();
        assert!(self.0.len() <= MAX_DATAGRAM_BYTES);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut settings = Settings {
        history_ms: 500,
        ..Settings::default()
    };
    settings.rules.match_size = 2;
    let mut server = InProcessUdp::new(MatchManager::new(settings, 1, 0));
    let (mut client, mut last) = (DatagramClient::new(1), Last(Vec::new()));
    let (mut now, mut buffer) = (Time::ZERO + Duration::from_secs(100), Vec::new());
    for _ in 0..2 {
        client.flush(&[], &mut buffer, |it| {
            _ = server.handle_message(now, ConnectionId(0), it, &mut last)
        });
        client
            .receive(&last.0, &mut buffer)
            .expect("the handshake works");
    }
    let key = HandshakePacket::decode(&last.0)
        .expect("it is the accept")
        .value as u32;
    for raw in bytes.split(|&byte| byte == SEPARATOR) {
        let mut hasher = crc32fast::Hasher::new_with_initial(key);
        hasher.update(raw);
        let sealed = [raw, &hasher.finalize().to_le_bytes()].concat();
        for datagram in [raw, &sealed] {
            let _ = server.handle_message(now, ConnectionId(0), datagram, &mut last);
            if let Ok(ClientEvent::Received(messages)) = client.receive(datagram, &mut buffer) {
                messages.for_each(|message| _ = decode_server(message));
            }
        }
        now += Duration::from_millis(100);
        server.handle_deadline(now, &mut last);
    }
});
