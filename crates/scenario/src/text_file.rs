//! Reads the files that a scenario names.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};
use flate2::read::MultiGzDecoder;

/// A file whose name ends in `.gz` is unpacked, and the limit holds for what it unpacks to.
pub(crate) fn read_bytes(path: &Path, max_bytes: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut file: Box<dyn Read> = Box::new(File::open(path)?);
    if path.extension().is_some_and(|extension| extension == "gz") {
        file = Box::new(MultiGzDecoder::new(file));
    }
    if file.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        bail!("it may have at most {max_bytes} bytes");
    }
    Ok(bytes)
}

/// Reads UTF-8, or the UTF-16 that Windows tools write, without its byte-order mark.
pub(crate) fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let bytes = read_bytes(path, max_bytes)?;
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let valid = text.chars().take_while(|&c| c != '\u{FFFD}');
        let (line, name) = (valid.filter(|&c| c == '\n').count() + 1, encoding.name());
        bail!("line {line} is not {name}; save the file as UTF-8");
    }
    Ok(text.trim_start_matches('\u{FEFF}').into())
}
