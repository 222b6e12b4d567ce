//! Any bytes as a trace to replay.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(error) = lagswarm_rewind::trace::replay(bytes, std::io::sink(), |_| {}) {
        assert!(!error.to_string().is_empty());
    }
});
