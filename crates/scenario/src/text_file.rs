//! Reads the text files that users write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};

/// Reads UTF-8, or the UTF-16 that Windows tools write, without its byte-order mark.
pub(crate) fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take(max_bytes + 1);
    if file.read_to_end(&mut bytes)? as u64 > max_bytes {
        bail!("it may have at most {max_bytes} bytes");
    }
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let valid = text.chars().take_while(|&c| c != '\u{FFFD}');
        let (line, name) = (valid.filter(|&c| c == '\n').count() + 1, encoding.name());
        bail!("line {line} is not {name}; save the file as UTF-8");
    }
    Ok(text.trim_start_matches('\u{FEFF}').into())
}
