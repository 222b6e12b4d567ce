//! Any bytes as the datagrams that an OpenArena bot gets, from its handshake on.
#![no_main]

#[path = "../../drivers/quake3/tests/replay/mod.rs"]
mod replay;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    replay::replay(bytes);
});
