//! A run's folder as lines of text, so that it can be fetched from a pod's log.
//!
//! Each line is `lagswarm-parcel 1 FOLDER FILE DATA`. A file's lines together are its gzip in
//! base64, and gzip's checksum reveals a log that has lost lines. A last line, with `.` for FILE,
//! gives the number of files.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::io::{self, BufRead, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};

const LINE_PREFIX: &str = "lagswarm-parcel ";
const FORMAT: &str = "1";
/// Container runtimes split lines at 16 KiB.
const BYTES_PER_LINE: usize = 6 << 10;
const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_PACKED_BYTES: usize = 2 << 30;
const MAX_FILE_BYTES: u64 = 4 << 30;

/// The lines that carry the files in `dir`, to be unpacked as `folder`.
pub(crate) fn pack(dir: &Path, folder: &str) -> io::Result<String> {
    let (mut lines, mut count) = (String::new(), 0);
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !entry.file_type()?.is_file() || !is_plain_name(&name) {
            continue;
        }
        let mut packed = Vec::new();
        GzEncoder::new(File::open(entry.path())?, Compression::default())
            .read_to_end(&mut packed)?;
        for chunk in packed.chunks(BYTES_PER_LINE) {
            let data = BASE64_STANDARD.encode(chunk);
            lines += &format!("{LINE_PREFIX}{FORMAT} {folder} {name} {data}\n");
        }
        count += 1;
    }
    Ok(format!("{lines}{LINE_PREFIX}{FORMAT} {folder} . {count}\n"))
}

/// One folder's files, still compressed.
#[derive(Default)]
pub(crate) struct LogArchive {
    files: BTreeMap<String, Vec<u8>>,
    declared_files: Option<usize>,
}

/// Finds the archives in a log, by folder. Other lines, and prefixes such as times, are skipped.
pub(crate) fn read(mut log: impl BufRead) -> Result<BTreeMap<String, LogArchive>> {
    let (mut archives, mut total, mut line) = (BTreeMap::new(), 0, Vec::new());
    while (&mut log)
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)?
        > 0
    {
        if let Some((_, fields)) = String::from_utf8_lossy(&line).split_once(LINE_PREFIX) {
            total += fields.len();
            ensure!(total <= MAX_PACKED_BYTES, "the log holds over 2 GiB");
            add_line(&mut archives, fields)?;
        }
        line.clear();
    }
    Ok(archives)
}

fn add_line(archives: &mut BTreeMap<String, LogArchive>, fields: &str) -> Result<()> {
    let fields: Vec<_> = fields.split_whitespace().collect();
    let (folder, file, data) = match fields[..] {
        [FORMAT, folder, file, data] => (folder, file, data),
        [FORMAT, ..] | [] => bail!("a line of results is cut off"),
        [format, ..] => bail!("results in format {format:?} need a newer lagswarm"),
    };
    ensure!(is_plain_name(folder), "{folder:?} is not a folder's name");
    let archive = match archives.entry(folder.into()) {
        Entry::Occupied(entry) if entry.get().declared_files.is_some() => {
            bail!("{folder} is in the log twice; collect one run at a time")
        }
        entry => entry.or_default(),
    };
    let damaged = || format!("a line of {folder} is damaged");
    if file == "." {
        archive.declared_files = Some(data.parse().with_context(damaged)?);
        return Ok(());
    }
    ensure!(is_plain_name(file), "{file:?} is not a file's name");
    let bytes = archive.files.entry(file.into()).or_default();
    BASE64_STANDARD
        .decode_vec(data, bytes)
        .with_context(damaged)
}

fn is_plain_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    !name.starts_with('.') && name.chars().all(is_allowed) && !is_device_name(name)
}

/// On Windows these open a device, such as the console, in any folder and with any extension.
fn is_device_name(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    let is_port = matches!(
        stem.as_bytes(),
        [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9']
    );
    is_port || ["aux", "con", "nul", "prn"].contains(&&*stem)
}

impl LogArchive {
    /// Checks that nothing was lost on the way.
    pub(crate) fn verify(&self) -> Result<()> {
        ensure!(
            self.declared_files == Some(self.files.len()),
            "some of its files are missing from the log"
        );
        for (name, packed) in &self.files {
            let mut content = GzDecoder::new(&packed[..]).take(MAX_FILE_BYTES);
            let size = io::copy(&mut content, &mut io::sink())
                .with_context(|| format!("part of {name} is missing from the log"))?;
            ensure!(size < MAX_FILE_BYTES, "{name} is over 4 GiB");
        }
        Ok(())
    }

    /// Writes the files to a new folder.
    pub(crate) fn unpack(&self, dir: PathBuf) -> io::Result<PathBuf> {
        fs::create_dir(&dir)?;
        for (name, packed) in &self.files {
            let mut file = File::create_new(dir.join(name))?;
            io::copy(&mut GzDecoder::new(&packed[..]), &mut file)?;
        }
        Ok(dir)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise() -> Vec<u8> {
        let bytes = (0..20_000).map(|index| lagswarm_base::seed::derive(1, index) as u8);
        bytes.collect()
    }

    fn packed_noise() -> String {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("noise.bin"), noise()).unwrap();
        fs::write(dir.path().join("empty"), "").unwrap();
        pack(dir.path(), "shard-0").unwrap()
    }

    #[test]
    fn files_survive_prefixes_and_other_lines() {
        let lines =
            packed_noise().replace(LINE_PREFIX, &format!("progress\r\n[pod/a] {LINE_PREFIX}"));
        let archives = read(lines.as_bytes()).unwrap();
        archives["shard-0"].verify().unwrap();
        let parent = tempfile::tempdir().unwrap();
        let dir = archives["shard-0"].unpack(parent.path().join("a")).unwrap();
        assert_eq!(fs::read(dir.join("noise.bin")).unwrap(), noise());
        assert_eq!(fs::read(dir.join("empty")).unwrap(), b"");
    }

    #[test]
    fn any_lost_line_is_noticed() {
        let packed = packed_noise();
        for lost in 0..packed.lines().count() {
            let mut lines: Vec<_> = packed.lines().collect();
            lines.remove(lost);
            let archives = read(lines.join("\n").as_bytes()).unwrap();
            assert!(archives["shard-0"].verify().is_err(), "line {lost}");
        }
    }

    #[test]
    fn names_cannot_leave_the_folder() {
        for line in [
            "1 .. a AAAA",
            "1 a ../b AAAA",
            "1 a /b AAAA",
            r"1 a ..\b AAAA",
            "1 C: b AAAA",
            "1 a Con.txt AAAA",
            "1 lpt1 b AAAA",
            "2 a b AAAA",
        ] {
            assert!(
                read(format!("{LINE_PREFIX}{line}").as_bytes()).is_err(),
                "{line}"
            );
        }
    }
}
